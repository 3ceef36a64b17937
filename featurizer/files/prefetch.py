"""Making the next chunks in a thread while the last one is in use."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

_Item = TypeVar("_Item")


def prefetch(items: Generator[_Item, None, None], depth: int = 3) -> Generator[_Item, None, None]:
    """Yield the items, while another thread makes the next `depth` of them. No item may be None.

    An error that `items` raises is raised here, after the items that came before it.
    """
    with closing(items), ThreadPoolExecutor(1, "fidstore-reader") as reader:
        coming = deque(reader.submit(next, items, None) for _ in range(depth))
        while True:
            item = coming.popleft().result()
            if item is None:
                return
            coming.append(reader.submit(next, items, None))
            yield item
