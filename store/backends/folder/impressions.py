"""The impression log in SQLite: a file of its own in a folder, or a database in memory for `memory://`.

With a file of its own, recording an impression never waits for the learner's commits or for compaction.
"""

import re
import sqlite3
import threading
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import zip_longest
from pathlib import Path

import orjson

from .. import impressions as rules
from ..base import new_token
from ..impressions import (
    Erasure,
    Feedback,
    Impression,
    ImpressionBackend,
    LogState,
    Outcome,
    Settings,
    StoredImpression,
)
from .database import Database
from .tables import has_table

_RESERVED_DISK_BYTES = 256_000_000  # a full disk would refuse the learner's updates, which empty the log
_TABLES = (
    "CREATE TABLE state (state BLOB)",
    "CREATE TABLE impressions (number INTEGER PRIMARY KEY, id BLOB UNIQUE, opened INTEGER, wall INTEGER,"
    " rows_through INTEGER, places BLOB, labels BLOB)",
    "CREATE TABLE data (number INTEGER PRIMARY KEY, data BLOB)",
    "CREATE TABLE early (arrival INTEGER PRIMARY KEY, id BLOB UNIQUE, wall INTEGER, labels BLOB)",
    "CREATE TABLE erasures (serial INTEGER PRIMARY KEY, through INTEGER, fids BLOB)",
)


class SqliteImpressions(ImpressionBackend):
    """Owns the database at `path`, which the first call with settings creates. With no `path` it is in memory."""

    def __init__(self, path: Path | None) -> None:
        self._file = None if path is None else Database(path)
        self._is_set_up = False
        self._memory: sqlite3.Connection | None = None
        self._memory_lock = threading.Lock()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        if self._memory is not None:
            self._memory.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        if self._file is None:
            with self._memory_lock:
                self._memory = self._memory or sqlite3.connect(":memory:", check_same_thread=False)
                with self._memory:
                    yield self._memory
            return
        if not self._is_set_up:
            with suppress(FileExistsError):
                self._file.path.touch(mode=0o600, exist_ok=False)
            self._file.use_write_ahead_log()
            self._is_set_up = True
        with self._file.writing() as sql:
            yield sql

    @contextmanager
    def _step(self, settings: Settings) -> Iterator["_Step"]:
        """Give the log in a transaction, and then save its state if that has changed."""
        with self._transaction() as sql:
            if not has_table(sql, "state"):
                for statement in _TABLES:
                    sql.execute(statement)
                new = LogState(new_token().decode(), settings.window)
                sql.execute("INSERT INTO state VALUES (?)", (orjson.dumps(new),))
            step = _Step(sql, settings.event_time)
            unchanged = orjson.dumps(step.state)  # the wall clock alone is not worth a write to the disk
            yield step
            if orjson.dumps(step.state) != unchanged:
                step.save()

    @contextmanager
    def _if_created(self) -> Iterator[sqlite3.Connection | None]:
        if self._memory is None and not (self._file and self._file.path.exists()):
            yield None
            return
        with self._transaction() as sql:
            yield sql if has_table(sql, "state") else None

    def write(self, settings: Settings, writes: Sequence[Impression | Feedback]) -> list[Outcome]:
        with self._step(settings) as step:
            has_room = self._file is None or self._file.free_bytes() > _RESERVED_DISK_BYTES
            budget = settings.budget if has_room else 0
            return [
                step.feedback(*each) if isinstance(each, Feedback) else step.record(budget, *each) for each in writes
            ]

    def poll(self, settings: Settings) -> tuple[LogState, int]:
        with self._step(settings) as step:
            state = step.state
            state.window = settings.window
            step.expire_early_feedback()
            step.close_windows()
            oldest = max(state.acknowledged, state.trimmed) + 1
            return state, max(step.closed_for(oldest), 0) if oldest <= state.closed else 0

    def read(self, after: int, through: int, rows: int) -> list[StoredImpression]:
        found = []
        with self._if_created() as sql:
            if sql is None:
                return []
            query = (
                "SELECT number, rows_through, data, labels, places FROM data JOIN impressions USING (number)"
                " WHERE number > ? AND number <= ? ORDER BY number"
            )
            for *fields, places in sql.execute(query, (after, through)):
                found.append(StoredImpression(*fields))
                rows -= places.count(b";") - 1
                if rows <= 0:
                    break
        return found

    def acknowledge(self, settings: Settings, through: int, progress: str) -> None:
        with self._step(settings) as step:
            step.state.acknowledged = min(through, step.state.closed)
            step.state.progress = progress
            step.clean(settings.budget)

    def add_erasure(self, fids: bytes) -> None:
        with self._if_created() as sql:
            if sql is None:
                return
            step = _Step(sql, event_time=True)  # which leaves the clock alone
            state = step.state
            if state.recorded > state.trimmed:
                state.erasures += 1
                state.bytes += len(fids)
                sql.execute("INSERT INTO erasures VALUES (?, ?, ?)", (state.erasures, state.recorded, fids))
                step.save()

    def erasures(self, after: int) -> list[Erasure]:
        with self._if_created() as sql:
            found = sql.execute("SELECT * FROM erasures WHERE serial > ? ORDER BY serial", (after,)) if sql else ()
            return [Erasure(*each) for each in found]


def _highest(earlier: bytes, given: bytes) -> bytes:
    """Merge two feedbacks for one row, task by task.

    >>> _highest(b"1.0,,7.0", b",1.0,3.0")
    b'1.0,1.0,7.0'
    """
    pairs = zip_longest(earlier.split(b","), given.split(b","), fillvalue=b"")
    return b",".join(new if new and (not old or float(new) > float(old)) else old for old, new in pairs)


class _Step:
    """The log's rules, within one transaction. It owns a copy of the `state`, which `save` writes back."""

    def __init__(self, sql: sqlite3.Connection, event_time: bool) -> None:
        self._sql = sql
        self._event_time = event_time
        self._now = time.time_ns() // 10**6
        self.state = LogState(**orjson.loads(self._one("SELECT state FROM state")[0]))
        if not event_time:
            self.state.clock = max(self.state.clock, self._now)

    def save(self) -> None:
        self._sql.execute("UPDATE state SET state = ?", (orjson.dumps(self.state),))

    def _one(self, query: str, *values: object) -> tuple:
        """Return the first result, or an empty tuple."""
        return self._sql.execute(query, values).fetchone() or ()

    def closed_for(self, number: int) -> int:
        """Return how long ago, by the log's clock, an impression's window ended. It is negative while that is open."""
        if self._event_time and number > self.state.recorded - 2:
            return -1
        return self.state.clock - self._opened(number) - self.state.window

    def _opened(self, number: int) -> int:
        return self._one("SELECT opened FROM impressions WHERE number = ?", number)[0]

    def record(self, budget: int, id: bytes, places: bytes, rows: int, time: int, data: bytes) -> Outcome:
        state = self.state
        if self._one("SELECT 1 FROM impressions WHERE id = ?", id):
            return "repeated"
        if self._event_time:  # also for an impression that is lost, or a log full of open windows would stay full
            self._follow_event_time(time)
        size = len(data) + len(places) + rules.ID_BYTES
        if state.bytes + size > budget:
            state.lost += rows
            return "lost"
        state.recorded += 1
        state.recorded_rows += rows
        state.bytes += size
        labels = self._adopt_early_feedback(id, places)
        opened = max(state.clock, time + state.offset) if self._event_time else state.clock
        fields = (state.recorded, id, opened, self._now, state.recorded_rows, places, labels)
        self._sql.execute("INSERT INTO impressions VALUES (?, ?, ?, ?, ?, ?, ?)", fields)
        self._sql.execute("INSERT INTO data VALUES (?, ?)", (state.recorded, data))
        if self._event_time and state.recorded > 2:
            self._settle_window(state.recorded - 2)
        return "recorded"

    def _settle_window(self, number: int) -> None:
        state = self.state
        state.last_opened = max(state.last_opened, min(self._opened(number), state.clock))
        self._sql.execute("UPDATE impressions SET opened = ? WHERE number = ?", (state.last_opened, number))

    def _follow_event_time(self, time: int) -> None:
        state = self.state
        state.times = [*state.times[-2:], time]
        if len(state.times) < 3:
            return
        median = sorted(state.times)[1]
        state.behind = state.behind + 1 if median + state.offset < state.clock - state.window else 0
        if state.behind >= rules.BEHIND_IMPRESSIONS:
            state.offset = state.clock - median
        state.clock = max(state.clock, median + state.offset)

    def _adopt_early_feedback(self, id: bytes, places: bytes) -> bytes:
        found = self._one("SELECT labels FROM early WHERE id = ?", id)
        if not found:
            return b""
        self._sql.execute("DELETE FROM early WHERE id = ?", (id,))
        early = re.findall(rb"(;(\d+)=[^;]*)", found[0])
        kept = [text for text, place in early if b";%b;" % place in places]
        self.state.early -= len(early)
        self.state.unmatched += len(early) - len(kept)
        return b"".join(kept)

    def feedback(self, id: bytes, place: int, given: bytes) -> Outcome:
        state = self.state
        impression = self._one("SELECT labels, number, places FROM impressions WHERE id = ?", id)
        if impression and b";%d;" % place not in impression[2]:
            return "not shown"
        labels = (impression or self._one("SELECT labels FROM early WHERE id = ?", id) or (b"",))[0]
        earlier = re.search(rb";%d=([^;]*)" % place, labels)
        merged = _highest(earlier[1], given) if earlier else given
        if earlier and merged == earlier[1]:
            return "repeated"
        others = labels[: earlier.start()] + labels[earlier.end() :] if earlier else labels
        new_labels = others + b";%d=%b" % (place, merged)

        if not impression:
            self._sql.execute(
                "INSERT INTO early VALUES (NULL, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET labels = excluded.labels",
                (id, self._now, new_labels),
            )
            state.early += earlier is None
            self.expire_early_feedback()
            return "early"
        number = impression[1]
        is_late = number <= state.closed or self.closed_for(number) >= 0
        if is_late:
            if b";late%d=" % place in labels:
                return "late"
            new_labels = labels + b";late%d=%b" % (place, given)
            state.late += 1
        self._sql.execute("UPDATE impressions SET labels = ? WHERE number = ?", (new_labels, number))
        return "late" if is_late else "accepted"

    def expire_early_feedback(self) -> None:
        state = self.state
        expired = self._now - max(state.window, rules.SHORTEST_MEMORY_MS)
        for _ in range(rules.CLEANED_PER_CALL):
            oldest = self._one("SELECT arrival, wall, labels FROM early ORDER BY arrival LIMIT 1")
            if not oldest or (state.early <= rules.MAX_EARLY_FEEDBACK and oldest[1] > expired):
                return
            arrival, _, labels = oldest
            state.early -= labels.count(b";")
            state.unmatched += labels.count(b";")
            self._sql.execute("DELETE FROM early WHERE arrival = ?", (arrival,))

    def close_windows(self) -> None:
        """Windows end in the order of their numbers, so the last that has ended is found by bisection."""
        state = self.state
        still_open = range(state.closed + 1, state.recorded + 1)
        ended = bisect_left(still_open, True, key=lambda number: self.closed_for(number) < 0)
        if ended:
            state.closed += ended
            (state.closed_rows,) = self._one("SELECT rows_through FROM impressions WHERE number = ?", state.closed)

    def clean(self, budget: int) -> None:
        state = self.state
        kept_for = rules.KEPT_WINDOWS * state.window
        for number in range(state.trimmed + 1, state.acknowledged + 1)[: rules.CLEANED_PER_CALL]:
            if state.bytes <= budget * 0.5 and self.closed_for(number) < kept_for:
                break
            state.bytes -= self._one("SELECT length(data) FROM data WHERE number = ?", number)[0]
            state.trimmed = number
        for number in range(state.forgotten + 1, state.trimmed + 1)[: rules.CLEANED_PER_CALL]:
            wall, places_bytes = self._one("SELECT wall, length(places) FROM impressions WHERE number = ?", number)
            is_old = wall + rules.SHORTEST_MEMORY_MS <= self._now and self.closed_for(number) >= kept_for
            if state.bytes <= budget * 0.9 and not is_old:
                break
            state.bytes -= places_bytes + rules.ID_BYTES
            state.forgotten = number
        state.bytes -= int(self._one("SELECT total(length(fids)) FROM erasures WHERE through <= ?", state.trimmed)[0])
        self._sql.execute("DELETE FROM erasures WHERE through <= ?", (state.trimmed,))
        self._sql.execute("DELETE FROM data WHERE number <= ?", (state.trimmed,))
        self._sql.execute("DELETE FROM impressions WHERE number <= ?", (state.forgotten,))
