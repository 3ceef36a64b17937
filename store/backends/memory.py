"""`memory://`: the store's own table holds the rows, so only the head and the recent requests are kept here."""

import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

from ...featurizer.arrays import Int64Array
from ..records import Records
from .base import REQUEST_ID_SECONDS, Append, Backend, Head, Outcome, Reading, Server


class MemoryServer(Server):
    def __str__(self) -> str:
        return "memory://"

    def documents(self) -> dict[str, bytes]:
        return {}

    def open(self, name: str, document: bytes) -> Backend:
        return MemoryBackend()

    def close(self) -> None:
        pass


class MemoryBackend(Backend):
    in_process = True

    def __init__(self) -> None:
        self._head, self._ledger = Head(0, b""), b""
        self._requests: OrderedDict[bytes, float] = OrderedDict()

    def read(self, place: Head, keys: Int64Array) -> Reading:
        return Reading(self._head, self._head.number, self._ledger, time.time_ns() // 10**6, None, (), b"")

    def append(self, append: Append) -> Outcome:
        now = time.monotonic()
        while self._requests and next(iter(self._requests.values())) < now - REQUEST_ID_SECONDS:
            self._requests.popitem(last=False)
        if append.request in self._requests:
            return Outcome.REPEATED
        if append.request:
            self._requests[append.request] = now
        self._head, self._ledger = append.head, append.ledger
        return Outcome.DONE

    def turn(self, seconds: float) -> AbstractContextManager[object]:
        return nullcontext()

    def fold(self, head: Head, records: Records, keep_from: int) -> bool:
        return True

    def scan(self) -> Iterator[bytes]:
        return iter(())
