"""Reading on while the last chunk is in use."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

_Item = TypeVar("_Item")


def ahead(items: Generator[_Item, None, None], depth: int = 3) -> Iterator[_Item]:
    """Yield the same, and raise the same in its place, while another thread makes the next few. None is no item."""
    with closing(items), ThreadPoolExecutor(1, "fidstore-reader") as reader:
        coming = deque(reader.submit(next, items, None) for _ in range(depth))
        while (item := coming.popleft().result()) is not None:
            coming.append(reader.submit(next, items, None))
            yield item
