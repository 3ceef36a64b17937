"""A namespace as it is at one moment, read without stopping its writers.

A scan sees each compacted row at some moment or other. The logs are followed from before the scan until after it. So
the scanned rows, overridden by all of those entries in order, are the state at the last entry.
"""

import time
from collections.abc import Iterator
from typing import Literal

from ...common.errors import StoreUnavailable
from ..backends.base import NOWHERE, Backend, ReadRequest, new_token
from .cache import Cache
from .metadata import Metadata, combine

Part = Literal["rows", "changes"]

_PARTS_IN_MEMORY = 256
_SETTLING_SECONDS = 1  # the longest wait for an update that has reached only some shards


class Snapshot:
    """Iterate over it for packed records. After that, `metadata` is that of the state that they give."""

    def __init__(self, backend: Backend, cache: Cache) -> None:
        self._backend = backend
        self._cache = cache
        self._shards = range(backend.shards)
        self._holder = new_token()
        self._positions = [NOWHERE] * backend.shards
        self._metadata = [Metadata.empty(cache.schema.layout)] * backend.shards
        self._held_at = 0.0

    @property
    def metadata(self) -> Metadata:
        whole, _ = self._combined()
        return whole

    def _combined(self) -> tuple[Metadata, object]:
        return combine([metadata.fitted_to(self._cache.schema.layout) for metadata in self._metadata])

    def __iter__(self) -> Iterator[tuple[Part, bytes | memoryview]]:
        return self._copy_table() if self._backend.in_process else self._read_backend()

    def _copy_table(self) -> Iterator[tuple[Part, bytes | memoryview]]:
        with self._cache.table(self._shards) as live_table:
            table = live_table.copy()
            self._metadata = [log.metadata for log in self._cache.logs]
        for part in range(_PARTS_IN_MEMORY):
            yield "rows", table.records(table.keys(part, _PARTS_IN_MEMORY)).words.tobytes()

    def _read_backend(self) -> Iterator[tuple[Part, bytes | memoryview]]:
        yield from self._follow()
        for page in self._backend.scan(self._shards):
            yield "rows", page
            yield from self._follow()
        deadline = time.monotonic() + _SETTLING_SECONDS
        while self._combined()[1] is not None and time.monotonic() < deadline:
            yield from self._follow()
        for shard in self._shards:
            self._backend.hold_log(shard, self._holder, None)

    def _follow(self) -> Iterator[tuple[Part, bytes | memoryview]]:
        """Yield the new entries of every log."""
        behind = list(self._shards)
        while behind:
            self._hold_logs()
            reads = [ReadRequest(shard, self._positions[shard]) for shard in behind]
            behind = []
            for (shard, position, _), reply in zip(reads, self._backend.read(reads), strict=True):
                if not reply.continues and position != NOWHERE:
                    raise StoreUnavailable("The store's log broke off during the export. Run it again.")
                for entry in reply.entries:
                    yield "changes", entry.records
                if reply.entries:
                    self._positions[shard] = reply.entries[-1].position
                elif position == NOWHERE and reply.compacted == reply.head.number:
                    self._positions[shard] = reply.head
                if self._positions[shard] != reply.head:
                    behind.append(shard)
                elif reply.metadata is not None:
                    self._metadata[shard] = Metadata.parse(reply.metadata, self._cache.schema.layout)

    def _hold_logs(self) -> None:
        if time.monotonic() - self._held_at > 1:
            self._held_at = time.monotonic()
            for shard in self._shards:
                self._backend.hold_log(shard, self._holder, self._positions[shard].number + 1)
