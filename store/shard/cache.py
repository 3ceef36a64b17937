"""The table as an exact copy of part of a backend, kept so by the log. The caller holds the lock."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from ...common.arrays import Int64Array
from ..backends.base import FETCH_ROWS, NOWHERE, PAGE_BYTES, PAGE_ENTRIES, Backend, Entry, Head, digest
from ..schema.schema import Schema
from ..table.probing import MISSING
from ..table.records import NO_KEYS, Records
from ..table.table import Table
from .metadata import Ledger

ASKED_AT = ContextVar[int]("asked_at")
"""When a service's request came, by `time.monotonic_ns`. One read begun later makes all that came before it fresh."""


Activity = Counter[str]
"""Of keys `looked_up`, and those `fetched`; of rows `read`, and those `unknown`; and of `conflicts`."""


class Logged(NamedTuple):
    """A run of entries, up to `number`."""

    number: int
    entries: int
    keys: Int64Array
    size: int


class Cache:
    """`tail` lists the log entries that are not folded. Their rows stay pinned: the backend's copies are older."""

    def __init__(self, backend: Backend, schema: Schema, limit: int) -> None:
        self._backend, self._limit, self._clock_offset = backend, limit, 0
        self.table, self.activity = Table(complete=backend.in_process), Activity()
        self._loaded = NO_KEYS
        self.adopt(schema)
        self._drop()
        self.refresh(opening=True)

    def adopt(self, schema: Schema) -> None:
        self.schema, self.digest, self._layout = schema, digest(schema.packed), schema.layout

    def _drop(self) -> None:
        self.table.clear()
        self._read_at = 0
        self.head, self.tail, self.tail_bytes, self.tail_entries = NOWHERE, deque[Logged](), 0, 0
        self.ledger, self._packed_ledger = Ledger.empty(self._layout), b""
        self._ledger_head: Head | None = None  # differs from `head` after a catch-up that was cut short

    def wall_time(self) -> int:
        """Return milliseconds by the backend's clock, so that processes on different machines agree."""
        return time.time_ns() // 10**6 + self._clock_offset

    def refresh(self, keys: Int64Array = NO_KEYS, opening: bool = False) -> bool:
        """Catch up with the backend and fetch these keys. Return False if what was cached had to be dropped."""
        kept = True
        while True:
            began = time.monotonic_ns()
            reading = self._backend.read(self.head, self.digest, keys)
            if reading.document is not None:
                self._drop()
                if reading.document != self.schema.packed:
                    schema = Schema(reading.document)
                    if not opening:  # it may have been applied; or the store was emptied, and made anew by another
                        self.schema.require_compatible(schema)
                    self.adopt(schema)
                    self._drop()
                kept = False
            self._replay(reading.entries)
            if not reading.entries or self.head == reading.head:
                break
        if reading.ledger != self._packed_ledger:
            self.ledger, self._packed_ledger = Ledger.parse(reading.ledger, self._layout), reading.ledger
        self.head = self._ledger_head = reading.head
        self._clock_offset = reading.now - time.time_ns() // 10**6
        if len(keys) and kept:
            self.table.admit(found := self._layout.parse(reading.rows))
            if len(found.keys) < len(keys):
                self.table.admit(Records.absent(keys))
        self.unpin(reading.folded)
        self._read_at = began
        return kept

    def may_be_stale(self, asked_at: int | None) -> bool:
        """Whether a commit that was acknowledged before the caller asked may be missing."""
        return asked_at is None or self._read_at <= asked_at

    def follow(self) -> None:
        """Catch up in part, so that less is left to do in this writer's turn."""
        last = self.tail[-1] if self.tail else Logged(0, 1, NO_KEYS, PAGE_BYTES // 8)
        self._replay(
            self._backend.follow(self.head, min(1 + PAGE_BYTES * last.entries // (last.size + 1), PAGE_ENTRIES))
        )

    def _replay(self, entries: Sequence[Entry]) -> None:
        if entries:
            records = self._layout.parse(bytearray().join(entry.records for entry in entries))
            self.advance(entries[-1].head, records, entries=len(entries))

    def load(self, keys: Int64Array, fresh: bool) -> Int64Array:
        """Return the refs of distinct keys, fetching those not cached. If `fresh`, they show every commit so far."""
        self.activity["looked_up"] += len(keys)
        if self.table.complete:
            return self.table.find(keys)
        if self.head != self._ledger_head:
            self.refresh()
        if fresh or keys is not self._loaded:  # an update keeps what its lookup fetched
            self.trim()
        self._loaded = keys
        if fresh and self._has_every_record():
            self.refresh()
            fresh = False
        if not fresh and self._has_every_record():
            return self.table.find(keys)
        while True:
            refs, head = self.table.find(keys), self.head
            missed = keys[refs == MISSING]
            if not len(missed) and not fresh:
                return refs
            self.activity["fetched"] += len(missed)
            missed = self._backend.arrange(missed) if len(missed) > FETCH_ROWS else missed
            pages = [missed[start : start + FETCH_ROWS] for start in range(0, max(len(missed), 1), FETCH_ROWS)]
            if all(map(self.refresh, pages)):
                return self.table.find(keys, use=False) if len(missed) or self.head != head else refs

    def trim(self) -> None:
        if not self.table.complete:
            self.table.limit(self._limit)

    def _has_every_record(self) -> bool:
        """If so, a key that is not cached does not exist, and need not be asked for."""
        return self.table.present == self.ledger.records

    def advance(
        self, head: Head, records: Records, ledger: tuple[Ledger, bytes] | None = None, entries: int = 1
    ) -> None:
        """Apply the log's next entry, or several."""
        self.head = NOWHERE  # if this is interrupted, the next read starts afresh
        self.table.write(records)
        if not self.table.complete:
            self.tail.append(Logged(head.number, entries, records.keys.copy(), records.words.nbytes))
            self.tail_bytes += records.words.nbytes
            self.tail_entries += entries
        if ledger is not None:
            (self.ledger, self._packed_ledger), self._ledger_head = ledger, head
        self.head = head

    def tail_keys(self) -> Int64Array:
        return np.concatenate([NO_KEYS, *(entry.keys for entry in self.tail)])

    def unpin(self, folded: int) -> None:
        if self.tail and self.tail[0].number <= folded:
            head, self.head = self.head, NOWHERE
            while self.tail and self.tail[0].number <= folded:
                entry = self.tail.popleft()
                self.tail_bytes -= entry.size
                self.tail_entries -= entry.entries
                self.table.pin(entry.keys, False)
            self.table.pin(self.tail_keys(), True)
            self.head = head
