"""The table as an exact copy of part of a backend, kept so by the log. The caller holds the lock."""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..featurizer.arrays import Int64Array
from .backends.base import NOWHERE, PAGE_ROWS, Backend, Head
from .layout import Layout
from .ledger import Ledger
from .merging import merge
from .records import Records
from .table import MISSING, Table

NO_KEYS = np.zeros(0, np.int64)


class Logged(NamedTuple):
    number: int
    keys: Int64Array
    size: int


class Cache:
    """`tail` lists the log entries that are not folded. Their rows stay pinned: the backend's copies are older."""

    def __init__(self, backend: Backend, layout: Layout, limit: int, check_document: Callable[[bytes], None]) -> None:
        self._backend, self._layout, self._limit, self._check_document = backend, layout, limit, check_document
        self.table = Table(layout.largest_size, complete=backend.in_process)
        self._clock_offset = 0
        self._drop()
        self.refresh()

    def _drop(self) -> None:
        self.table.clear()
        self.head, self.tail, self.tail_bytes = NOWHERE, deque[Logged](), 0
        self.ledger, self._packed_ledger = Ledger.parse(b"", self._layout), b""
        self._ledger_head: Head | None = None  # differs from `head` after a catch-up that was cut short

    def wall_time(self) -> int:
        """Return milliseconds by the backend's clock, so that processes on different machines agree."""
        return time.time_ns() // 10**6 + self._clock_offset

    def refresh(self, keys: Int64Array = NO_KEYS) -> bool:
        """Catch up with the backend and fetch these keys. Return False if what was cached had to be dropped."""
        kept = True
        while True:
            reading = self._backend.read(self.head, keys)
            if reading.document is not None:
                self._drop()
                self._check_document(reading.document)
                kept = False
            for entry in reading.entries:
                self.advance(entry.head, self._layout.parse(entry.records))
            if not reading.entries or self.head == reading.head:
                break
        if reading.ledger != self._packed_ledger:
            self.ledger, self._packed_ledger = Ledger.parse(reading.ledger, self._layout), reading.ledger
        self.head = self._ledger_head = reading.head
        self._clock_offset = reading.now - time.time_ns() // 10**6
        if len(keys):
            self.table.admit(self._layout.parse(reading.rows))
            self.table.admit(Records.absent(keys))
        self.unpin(reading.folded)
        return kept

    def load(self, keys: Int64Array, fresh: bool) -> Int64Array:
        """Return the refs of the keys, fetching those not cached. If `fresh`, they show every commit so far."""
        if self.table.complete:
            return self.table.find(keys)
        if self.head != self._ledger_head:
            self.refresh()
        self.table.limit(self._limit)
        if self._has_every_record():
            if fresh:
                self.refresh()
            if self._has_every_record():
                return self.table.find(keys)
        while True:
            refs, head = self.table.find(keys), self.head
            missed = merge(keys[refs == MISSING]).keys
            if not len(missed) and not fresh:
                return refs
            pages = [missed[start : start + PAGE_ROWS] for start in range(0, max(len(missed), 1), PAGE_ROWS)]
            if all(map(self.refresh, pages)):
                return self.table.find(keys) if len(missed) or self.head != head else refs

    def _has_every_record(self) -> bool:
        """If so, a key that is not cached does not exist, and need not be asked for."""
        return self.table.present == self.ledger.records

    def advance(self, head: Head, records: Records, ledger: tuple[Ledger, bytes] | None = None) -> None:
        """Apply the log's next entry."""
        self.head = NOWHERE  # if this is interrupted, the next read starts afresh
        self.table.write(records)
        if not self.table.complete:
            self.tail.append(Logged(head.number, records.keys.copy(), records.words.nbytes))
            self.tail_bytes += records.words.nbytes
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
                self.table.pin(entry.keys, False)
            self.table.pin(self.tail_keys(), True)
            self.head = head
