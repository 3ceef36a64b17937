"""Stops glibc's malloc from giving each batch's arrays back to the operating system.

Every batch allocates and frees arrays of a few megabytes. By default glibc returns such memory to the system at once,
and the next batch pays a page fault for every 4 KB of it. What this module buys is steps without those page faults.

glibc raises its thresholds for returning memory when it frees a large block, up to a block of 32 MiB: see "dynamic
mmap threshold" in mallopt(3). So one such block is allocated and freed. It is never written to, and so takes no
physical memory. Other allocators are not affected.
"""

import numpy as np

_BLOCK_BYTES = 32_000_000  # just under the largest block that still raises the thresholds


def keep_freed_memory() -> None:
    np.empty(_BLOCK_BYTES, np.uint8)
