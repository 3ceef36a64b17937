"""`memory://`: the store's own table holds the rows, so only the heads, recent requests and blobs are kept here."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

from ...common.errors import StoreError
from ..table.records import Records
from ..types import Blob, BlobFlags
from .base import (
    REQUEST_ID_SECONDS,
    Append,
    Backend,
    LogPosition,
    Outcome,
    ReadReply,
    ReadRequest,
    Repeated,
    Server,
    Status,
    digest,
)
from .folder.impressions import SqliteImpressions
from .impressions import ImpressionBackend

_NOTHING_TO_REPLACE = "A store in memory starts empty, so it has no namespace to replace."


class MemoryServer(Server):
    def __init__(self) -> None:
        self._impressions = SqliteImpressions(None)

    def __str__(self) -> str:
        return "memory://"

    def names(self) -> list[str]:
        return []

    def document(self, name: str) -> bytes | None:
        return None

    def open(self, name: str, document: bytes, shards: int | None) -> Backend:
        return MemoryBackend(document, shards or 1)

    def open_replacement(self, name: str, document: bytes, shards: int) -> Backend:
        raise StoreError(_NOTHING_TO_REPLACE)

    def replace(self, name: str, shards: int, generation: int) -> None:
        raise StoreError(_NOTHING_TO_REPLACE)

    def impressions(self, name: str) -> ImpressionBackend:
        return self._impressions

    def drop(self, name: str) -> bool:
        return False

    def close(self) -> None:
        self._impressions.close()


class MemoryBackend(Backend):
    """It has one writer, so an append never conflicts, and it keeps no log."""

    in_process = True

    def __init__(self, document: bytes, shards: int) -> None:
        self.shards = shards
        self._document = document
        self._heads = [LogPosition(0, b"")] * shards
        self._metadata = [b""] * shards
        self._requests: OrderedDict[tuple[int, bytes], float] = OrderedDict()  # by shard and request, oldest first
        self._blobs: dict[str, Blob] = {}
        self._blob_flags: dict[str, BlobFlags] = {}
        self._blob_lock = threading.Lock()

    def document(self) -> bytes:
        return self._document

    def metadata(self) -> tuple[list[bytes], int]:
        return list(self._metadata), time.time_ns() // 10**6

    def read(self, reads: Sequence[ReadRequest]) -> list[ReadReply]:
        return [self._read(read.shard) for read in reads]

    def _read(self, shard: int) -> ReadReply:
        head = self._heads[shard]
        now = time.time_ns() // 10**6
        return ReadReply(head, head.number, digest(self._document), self._metadata[shard], now, True, (), b"")

    def append(self, appends: Sequence[Append], needs_room: bool) -> list[Outcome]:
        now = time.monotonic()
        while self._requests and next(iter(self._requests.values())) < now - REQUEST_ID_SECONDS:
            self._requests.popitem(last=False)
        return [self._append(append, now) for append in appends]

    def _append(self, append: Append, now: float) -> Outcome:
        if seen := [request for request in append.requests if (append.shard, request) in self._requests]:
            return Repeated(seen)
        for request in append.requests:
            self._requests[append.shard, request] = now
        self._heads[append.shard] = append.position
        self._metadata[append.shard] = append.metadata
        self._document = append.document or self._document
        return Status.APPENDED

    def write_lock(self, shard: int, conflicts: int) -> AbstractContextManager[bool]:
        return nullcontext(False)

    def compact(self, shard: int, head: LogPosition, records: Records, keep_from: int) -> bool:
        return True

    def hold_log(self, shard: int, holder: bytes, number: int | None) -> None:
        pass

    def scan(self, shards: Sequence[int]) -> Iterator[bytes]:
        return iter(())

    def get_blob(self, name: str, unless_tag: str) -> Blob | None:
        blob = self._blobs.get(name)
        if blob is not None and blob.tag == unless_tag:
            return blob._replace(data=b"")
        return blob

    def put_blob(self, name: str, blob: Blob, flags: BlobFlags, replaces: int | None) -> int | None:
        with self._blob_lock:
            version = self._blobs[name].version if name in self._blobs else 0
            if replaces not in (None, version):
                return None
            self._blobs[name] = blob._replace(version=max(version + 1, blob.version))
            self._blob_flags[name] = flags
            return self._blobs[name].version

    def blob_flags(self, name: str) -> BlobFlags | None:
        return self._blob_flags.get(name)

    def blob_names(self) -> list[str]:
        return sorted(self._blobs)
