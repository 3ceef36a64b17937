"""Large arrays that grow without being copied.

Copying a table of gigabytes would stall one update for seconds, and need twice the memory. So a large array is given as
much address space as the machine has memory. The system supplies a page only when it is first written to.

Where address space cannot be reserved, as on Windows, an array grows in the usual way: it is doubled and copied.
"""

import math
import mmap
import os
import sys
from typing import Any

import numpy as np

_LARGEST_COPIED_BYTES = 2**22  # up to this size, copying is too quick to notice

# Without this flag Linux counts the whole reservation as memory in use, and then refuses to fork.
# Python has the name `mmap.MAP_NORESERVE` only from 3.13.
_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0


def with_room(array: Any, used: int, length: int) -> Any:
    """Return `array` if it has at least `length` items. Otherwise return a longer one: its first `used`, then zeros."""
    if length <= len(array):
        return array
    item_shape = array.shape[1:]
    item_bytes = array.itemsize * math.prod(item_shape)

    pages = _reserve(2 * length, item_bytes) if length * item_bytes > _LARGEST_COPIED_BYTES else None
    if pages is None:
        grown = np.zeros((2 * length, *item_shape), array.dtype)
    else:
        grown = np.frombuffer(pages, array.dtype).reshape(-1, *item_shape)
    grown[:used] = array[:used]
    return grown


def _reserve(fewest_items: int, item_bytes: int) -> mmap.mmap | None:
    """Return zeroed address space for as many items as fit in physical memory, or None if the system offers none."""
    if not (hasattr(os, "sysconf") and hasattr(mmap, "MAP_PRIVATE")):
        return None
    try:
        items = max(os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // item_bytes, fewest_items)
        # Huge pages are not requested, because a virtual machine can take milliseconds to supply each one.
        return mmap.mmap(-1, items * item_bytes, mmap.MAP_PRIVATE | _MAP_NORESERVE)
    except (OSError, ValueError):  # the system forbids overcommitting, or does not know SC_PHYS_PAGES
        return None
