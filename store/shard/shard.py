"""One log and its rows: the lock, the one retry loop, and folding."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ...common.arrays import Int64Array
from ...common.errors import LimitError, StoreUnavailable
from ..backends.base import Append, Backend, Outcome
from ..rows.layout import Layout
from ..rows.stored import StoredRows
from ..schema.schema import Schema
from ..table.deduplicate import deduplicate
from ..table.records import NO_KEYS, Records
from .cache import Cache
from .metadata import Ledger

MAX_UPDATE_BYTES = 256_000_000
FOLD_AT_BYTES = 32_000_000
FOLD_AT_ENTRIES = 4096
_KEEP_BYTES = 2_000_000  # of folded entries, so that a reader who is a little behind keeps its cache
# Handing the turn on costs more than a small update, so a writer that comes straight back keeps it for a while.
_STRAIGHT_BACK_SECONDS = 0.002
_SLICE_SECONDS = 0.04
_TURN_SECONDS = (0.5, 1, 2, 4, 8, 16)

Change = Callable[[StoredRows, Ledger], tuple[Records, Ledger] | None]
"""Computes new records from the current ones, or None to write nothing. It may be called again after a conflict."""


class SchemaChanged(Exception):
    pass


class Commit(NamedTuple):
    before: Ledger
    after: Ledger
    written: bool = False


class Shard:
    def __init__(self, backend: Backend, cache: Cache) -> None:
        self.backend, self.cache, self.event_time = backend, cache, cache.schema.spec.time is not None
        self.wants_fold = False
        self.written_at: float | None = None
        # Taken in this order. A writer who waits for its turn holds only the first, so lookups go on.
        self._writer, self._lock, self._folder = threading.Lock(), threading.Lock(), threading.Lock()
        self._contended, self._asked_at, self._turn_began = False, 0.0, 0.0
        self._outage: tuple[float, str] = (0.0, "")

    @contextmanager
    def locked(self, lock: "threading.Lock | None" = None) -> Iterator[Cache]:
        """Hold the cache. Those who waited behind a call that timed out fail with it, and not one time-out each."""
        arrived = time.monotonic()
        with lock or self._lock:
            if self._outage[0] > arrived:
                raise StoreUnavailable(self._outage[1])
            try:
                yield self.cache
            except StoreUnavailable as error:
                if self._outage[0] <= arrived:
                    self._outage = (time.monotonic(), str(error))
                raise

    def now(self) -> int:
        return self.cache.ledger.clock if self.event_time else self.cache.wall_time()

    @property
    def schema(self) -> Schema:
        return self.cache.schema

    @property
    def layout(self) -> Layout:
        return self.cache.schema.layout

    def view(self, schema: Schema | None, keys: Int64Array, fresh: bool = True) -> StoredRows:
        """Call with the cache locked, and use the view before unlocking it. `schema` is the one that gave the keys."""
        refs = self.cache.load(keys, fresh)
        if schema not in (None, self.schema):
            raise SchemaChanged
        return StoredRows(keys, refs, self.cache.table.arena, self.now())

    def ledger(self) -> Ledger:
        with self.locked() as cache:
            cache.refresh()
            cache.trim()
            return cache.ledger

    def commit(
        self,
        keys: Int64Array,
        change: Change,
        *,
        schema: Schema | None = None,
        request_id: str = "",
        grows: bool = False,
        dry_run: bool = False,
    ) -> Commit:
        """Apply a change to some distinct keys, all or nothing, on top of every commit before it."""
        request = hashlib.blake2b(request_id.encode(), digest_size=16).digest() if request_id else b""

        def attempt(fresh: bool) -> Commit | None:
            changed = change(view := self.view(schema, keys, fresh), before := self.cache.ledger)
            if changed is None and not fresh:  # there will be no append to show that the view was current
                changed = change(view := self.view(schema, keys), before := self.cache.ledger)
            if changed is None:
                return Commit(before, before)
            records, ledger = changed
            if records.words.nbytes > MAX_UPDATE_BYTES:
                raise LimitError(f"This would write {records.words.nbytes:,} bytes; the limit is {MAX_UPDATE_BYTES:,}.")
            if dry_run:
                return Commit(before, before)
            refs = view.refs if records.keys is keys else self.cache.table.find(records.keys)
            return self._append(records, ledger.after(records, refs, self.layout), request, grows)

        if dry_run:
            with self.locked():
                return attempt(False) or Commit(self.cache.ledger, self.cache.ledger)
        return self._retry(attempt)

    def amend(self, change: Callable[[Ledger, int], Ledger]) -> None:
        """Commit a change to the ledger alone. It is given the ledger and the time."""
        self.commit(NO_KEYS, lambda view, ledger: (Records.absent(NO_KEYS), change(ledger, view.now)))

    def replace_schema(self, old: Schema, make: Callable[[int], Schema]) -> None:
        """Commit a new document, made from the time. Other processes meet it with their next call."""

        def attempt(fresh: bool) -> Commit | None:
            new, ledger = make(self.view(old, NO_KEYS).now), self.cache.ledger
            if new.packed == old.packed:
                return Commit(ledger, ledger)
            return self._append(Records.absent(NO_KEYS), ledger.fitted_to(new.layout), b"", False, new)

        self._retry(attempt)

    def _retry(self, attempt: Callable[[bool], Commit | None]) -> Commit:
        while self.backlog() > 3:  # folding has fallen behind, so writers help or wait
            if not self.fold(at_least=1):
                time.sleep(0.02)
        with self.locked(self._writer):
            self._asked_at = time.monotonic()
            if not (self._contended or self.backend.always_in_turn):
                with self.locked():
                    if commit := attempt(False):
                        return commit
            for seconds in _TURN_SECONDS:
                with self.backend.turn(seconds, self._follow), self.locked():
                    self._turn_began = time.monotonic()
                    if commit := attempt(True):
                        return commit
        raise StoreUnavailable("Other writers came first each time, since this update is so slow. Send smaller ones.")

    def _follow(self) -> None:
        with self.locked() as cache:
            cache.follow()

    def _append(
        self, records: Records, after: Ledger, request: bytes, grows: bool, new: Schema | None = None
    ) -> Commit | None:
        cache, before = self.cache, self.cache.ledger
        now, document = time.monotonic(), new.packed if new else b""
        eager = self._asked_at - (self.written_at or 0) < _STRAIGHT_BACK_SECONDS
        busy = now - max(self._asked_at, self._turn_began)
        linger = 2 * (busy + _STRAIGHT_BACK_SECONDS) if eager and now - self._turn_began < _SLICE_SECONDS else 0
        append = Append(cache.head, cache.head.following(), records, after.pack(), request, grows, document, linger)
        outcome = self.backend.append(append)
        if outcome is Outcome.CONFLICT:
            cache.activity["conflicts"] += 1
            return None
        if outcome is Outcome.REPEATED:
            return Commit(before, before)
        if new is not None:
            cache.adopt(new)
        cache.advance(append.head, records, (after, append.ledger))
        self._contended, self.written_at = outcome is Outcome.DONE_OTHERS_WAIT, time.monotonic()
        return Commit(before, after, written=True)

    def backlog(self) -> float:
        """Return the length of the unfolded log, where 1 is due for folding."""
        return max(self.cache.tail_bytes / FOLD_AT_BYTES, self.cache.tail_entries / FOLD_AT_ENTRIES)

    def fold(self, at_least: float = 0, keep_bytes: int = _KEEP_BYTES) -> bool:
        """If the backlog is that long, write each of its rows once and trim the log. False if another process does."""
        with self._folder:
            with self.locked() as cache:
                cache.refresh()
                if not cache.tail or self.backlog() < at_least:
                    return True
                head, records = (
                    cache.head,
                    cache.table.records(self.backend.arrange(deduplicate(cache.tail_keys()).keys)),
                )
                keep_from = head.number + 1
                for entry in reversed(cache.tail):
                    if (keep_bytes := keep_bytes - entry.size - 100 * entry.entries) < 0:
                        break
                    keep_from = entry.number - entry.entries + 1
            done = self.backend.fold(head, records, keep_from)
            self.ledger()  # which unpins what was folded
            return done
