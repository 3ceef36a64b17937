"""Arrays that grow without being copied, since they start with more address space than they will need."""

import math
import mmap
import os
import sys
from contextlib import suppress
from typing import Any

import numpy as np

_COPIED_BYTES = 2**22  # the largest array that grows by copying
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0  # or a fork would be refused; Python names it from 3.13 on


def with_room(array: Any, used: int, length: int) -> Any:
    """Return an array of at least this length that starts with the same `used` items, and then has zeros."""
    if length <= len(array):
        return array
    item_bytes, grown = array.itemsize * math.prod(array.shape[1:]), None
    if length * item_bytes > _COPIED_BYTES:
        items = max(os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // item_bytes, 2 * length)
        # Pages that are never touched cost nothing. A system that counts them all the same refuses.
        # Huge pages are not asked for: a virtual machine can take milliseconds to supply each.
        with suppress(OSError):
            pages = mmap.mmap(-1, items * item_bytes, mmap.MAP_PRIVATE | _NO_RESERVE)
            grown = np.frombuffer(pages, array.dtype).reshape(items, *array.shape[1:])
    grown = np.zeros((2 * length, *array.shape[1:]), array.dtype) if grown is None else grown
    grown[:used] = array[:used]
    return grown
