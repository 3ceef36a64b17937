"""Counts of what callers have asked of a store, without the reads that only look into it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IS_TRAFFIC = ContextVar("is_traffic", default=True)


class Activity(Counter[str]):
    """Counts of keys `looked_up` and `fetched`, of rows `read` and `unknown`, and of `conflicts`."""

    def count(self, name: str, amount: int) -> None:
        if _IS_TRAFFIC.get():
            self[name] += amount


@contextmanager
def not_traffic() -> Iterator[None]:
    """Leave this thread's reads out of the counts. It is for explaining a FID, sampling and maintenance."""
    token = _IS_TRAFFIC.set(False)
    try:
        yield
    finally:
        _IS_TRAFFIC.reset(token)
