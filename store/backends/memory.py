"""`memory://`: the store's own table holds the rows, so only the head, recent requests and blobs are kept here."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext

from ...common.arrays import Int64Array
from ..table.records import Records
from ..types import Blob
from .base import REQUEST_ID_SECONDS, Append, Backend, Head, Outcome, Reading, Server


class MemoryServer(Server):
    def __str__(self) -> str:
        return "memory://"

    def names(self) -> list[str]:
        return []

    def document(self, name: str) -> bytes | None:
        return None

    def open(self, name: str, document: bytes) -> list[Backend]:
        return [MemoryBackend()]

    def drop(self, name: str) -> None:
        pass

    def close(self) -> None:
        pass


class MemoryBackend(Backend):
    in_process = True

    def __init__(self) -> None:
        self._head, self._ledger = Head(0, b""), b""
        self._requests: OrderedDict[bytes, float] = OrderedDict()
        self._blobs: dict[str, Blob] = {}
        self._blob_lock = threading.Lock()

    def read(self, place: Head, known: bytes, keys: Int64Array) -> Reading:
        return Reading(self._head, self._head.number, self._ledger, time.time_ns() // 10**6, None, (), b"")

    def hold(self, holder: bytes, number: int | None) -> None:
        pass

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

    def turn(self, seconds: float, meanwhile: Callable[[], object]) -> AbstractContextManager[object]:
        return nullcontext()

    def fold(self, head: Head, records: Records, keep_from: int) -> bool:
        return True

    def scan(self) -> Iterator[bytes]:
        return iter(())

    def get_blob(self, name: str, unless_tag: str) -> Blob | None:
        blob = self._blobs.get(name)
        return blob._replace(data=b"") if blob and blob.tag == unless_tag else blob

    def put_blob(self, name: str, blob: Blob, replaces: int | None) -> int | None:
        with self._blob_lock:
            version = self._blobs[name].version if name in self._blobs else 0
            if replaces not in (None, version):
                return None
            self._blobs[name] = blob._replace(version=max(version + 1, blob.version))
            return self._blobs[name].version

    def blob_names(self) -> list[str]:
        return sorted(self._blobs)
