"""A folder, with one SQLite database per namespace. An acknowledged update has been synced to disk."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
import orjson

from ...common.arrays import Int64Array
from ...common.errors import StoreError
from ..table.records import Records
from ..types import Blob
from .base import (
    FOLD_LEASE_SECONDS,
    HOLD_SECONDS,
    PAGE_BYTES,
    PAGE_ENTRIES,
    PAGE_ROWS,
    REQUEST_ID_SECONDS,
    Append,
    Backend,
    Entry,
    Head,
    Outcome,
    Reading,
    Server,
    digest,
    new_token,
)
from .sqlite import DISK_PAGE_BYTES, Database

_SUFFIX = ".fidstore"
_RESERVE_BYTES = 16_000_000
_FOLD_ROWS = 16_384
_SCHEMA = (
    "CREATE TABLE document (document BLOB)",
    "CREATE TABLE head (digest BLOB, number INTEGER, token BLOB, folded INTEGER, unfolded_bytes INTEGER, ledger BLOB)",
    "CREATE TABLE lease (holder BLOB, ends REAL)",
    "INSERT INTO lease VALUES (NULL, 0)",
    "CREATE TABLE holds (holder BLOB PRIMARY KEY, number INTEGER, ends REAL)",
    "CREATE TABLE log (number INTEGER PRIMARY KEY, previous BLOB, token BLOB, records BLOB)",
    "CREATE TABLE rows (key INTEGER PRIMARY KEY, record BLOB)",
    "CREATE TABLE requests (number INTEGER PRIMARY KEY, id BLOB UNIQUE, time REAL)",
    "CREATE TABLE blobs (name TEXT PRIMARY KEY, version INTEGER, tag TEXT, data BLOB)",
)


class FolderServer(Server):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._absolute = path.expanduser().absolute()
        self._databases: list[Database] = []

    def __str__(self) -> str:
        return str(self._path)

    def _file(self, name: str) -> Path:
        return self._absolute / f"{quote(name, safe='')}{_SUFFIX}"

    def names(self) -> list[str]:
        return sorted(unquote(path.name.removesuffix(_SUFFIX)) for path in self._absolute.glob(f"*{_SUFFIX}"))

    def document(self, name: str) -> bytes | None:
        if not self._file(name).is_file():
            return None
        with closing(Database(self._file(name))) as database, database.transaction() as sql:
            return sql.execute("SELECT document FROM document").fetchone()[0] if _has_schema(sql) else None

    def open(self, name: str, document: bytes) -> list[Backend]:
        try:
            self._absolute.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"{self} cannot be used as a store's folder: {error.strerror}.") from None
        self._databases.append(database := Database(self._file(name)))
        with database.transaction(write=True) as sql:
            if not _has_schema(sql):
                for statement in _SCHEMA:
                    sql.execute(statement)
                sql.execute("INSERT INTO head VALUES (?, 0, ?, 0, 0, x'')", (digest(document), new_token()))
                sql.execute("INSERT INTO document VALUES (?)", (document,))
        return [FolderBackend(database)]

    def drop(self, name: str) -> None:
        self.close()  # the last connection to close removes SQLite's side files
        self._file(name).unlink()

    def close(self) -> None:
        for database in self._databases:
            database.close()


def _has_schema(sql: sqlite3.Connection) -> bool:
    return bool(sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'head'").fetchall())


class FolderBackend(Backend):
    always_in_turn = True

    def __init__(self, database: Database) -> None:
        self._database = database
        self._held: dict[bytes, tuple[int | None, float]] = {}

    def read(self, place: Head, known: bytes, keys: Int64Array) -> Reading:
        with self._database.transaction() as sql:
            stored, number, token, folded, _, ledger = sql.execute("SELECT * FROM head").fetchone()
            head, document, entries, rows = Head(number, token), None, [], b""
            if place != head or known != stored:
                after = place.number
                previous = sql.execute("SELECT previous FROM log WHERE number = ?", (after + 1,)).fetchone()
                if previous != (place.token,) or known != stored:
                    after, document = folded, sql.execute("SELECT document FROM document").fetchone()[0]
                entries = _entries(sql, after)
            if len(keys) and (not entries or entries[-1].head == head):
                wanted = orjson.dumps(np.sort(keys), option=orjson.OPT_SERIALIZE_NUMPY).decode()
                found = sql.execute("SELECT record FROM json_each(?) CROSS JOIN rows ON rows.key = value", (wanted,))
                rows = b"".join(record for (record,) in found.fetchall())
        return Reading(head, folded, ledger, time.time_ns() // 10**6, document, entries, rows)

    def hold(self, holder: bytes, number: int | None) -> None:
        if self._held.get(holder, (None, 0))[1] > time.time() + HOLD_SECONDS - 1 and number is not None:
            return  # a write for each page of an export would wait for the disk each time
        self._held[holder] = (number, time.time() + HOLD_SECONDS * (number is not None))
        with self._database.transaction(write=True) as sql:
            sql.execute("INSERT OR REPLACE INTO holds VALUES (?, ?, ?)", (holder, *self._held[holder]))
            sql.execute("DELETE FROM holds WHERE ends < ?", (time.time(),))

    def append(self, append: Append) -> Outcome:
        with self._database.transaction(write=True) as sql:
            if sql.execute("SELECT 1 FROM requests WHERE id = ?", (append.request,)).fetchall():
                return Outcome.REPEATED
            *head, unfolded = sql.execute("SELECT number, token, unfolded_bytes FROM head").fetchone()
            if Head(*head) != append.previous:
                return Outcome.CONFLICT
            unfolded += append.records.words.nbytes
            if append.grows:  # a fold writes the log's rows to SQLite's own log, and from there to the database
                self._database.require_room(_RESERVE_BYTES + 4 * unfolded)
            moved = "UPDATE head SET number = ?, token = ?, unfolded_bytes = ?, ledger = ?"
            sql.execute(moved, (*append.head, unfolded, append.ledger))
            if append.document:
                sql.execute("UPDATE document SET document = ?", (append.document,))
                sql.execute("UPDATE head SET digest = ?", (digest(append.document),))
            entry = (append.head.number, append.previous.token, append.head.token, append.records.words.data)
            sql.execute("INSERT INTO log VALUES (?, ?, ?, ?)", entry)
            if append.request:
                sql.execute("INSERT INTO requests VALUES (?, ?, ?)", (append.head.number, append.request, time.time()))
                sql.execute(
                    "DELETE FROM requests WHERE number IN (SELECT number FROM requests ORDER BY number LIMIT 8) "
                    "AND time < ?",
                    (time.time() - REQUEST_ID_SECONDS,),
                )
            sql.commit()  # also within a turn: the caller is about to trust it
        return Outcome.DONE

    @contextmanager
    def turn(self, seconds: float, meanwhile: Callable[[], object]) -> Iterator[None]:
        with self._database.transaction(write=True):
            yield

    def arrange(self, keys: Int64Array) -> Int64Array:
        return np.sort(keys)

    def fold(self, head: Head, records: Records, keep_from: int) -> bool:
        """A page at a time: SQLite logs each disk page that a transaction touches, and writers wait for it."""
        order, lease, start = np.arange(len(records.keys)), new_token(), 0
        row_cost = 4 * (DISK_PAGE_BYTES + 4 * int(records.sizes.max(initial=0)))
        while True:
            # At worst each row lies on a page of its own, and that must not take the room that is left.
            size = min(_FOLD_ROWS, 1 + self._database.free_bytes() // row_cost)
            with self._database.transaction(write=True) as sql:
                if not _renew_lease(sql, lease, head, first=start == 0):
                    return False
                _write_rows(sql, records.take(order[start : start + size]))
                if (start := start + size) >= len(order):
                    _finish_fold(sql, head, keep_from)
                    break
        if keep_from > head.number:
            self._database.shrink()
        return True

    def scan(self) -> Iterator[bytes]:
        first = -(2**63)
        while first < 2**63:
            with self._database.transaction() as sql:
                query = "SELECT key, record FROM rows WHERE key >= ? ORDER BY key LIMIT ?"
                page = sql.execute(query, (first, PAGE_ROWS)).fetchall()
            if not page:
                return
            yield b"".join(record for _, record in page)
            first = page[-1][0] + 1

    def get_blob(self, name: str, unless_tag: str) -> Blob | None:
        with self._database.transaction() as sql:
            query = "SELECT version, tag, CASE tag WHEN ? THEN x'' ELSE data END FROM blobs WHERE name = ?"
            found = sql.execute(query, (unless_tag, name)).fetchone()
        return found and Blob(*found)

    def put_blob(self, name: str, blob: Blob, replaces: int | None) -> int | None:
        with self._database.transaction(write=True) as sql:
            (version,) = sql.execute("SELECT version FROM blobs WHERE name = ?", (name,)).fetchone() or (0,)
            if replaces not in (None, version):
                return None
            self._database.require_room(_RESERVE_BYTES + 2 * len(blob.data))
            blob = blob._replace(version=max(version + 1, blob.version))
            sql.execute("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?, ?)", (name, *blob))
        return blob.version

    def blob_names(self) -> list[str]:
        with self._database.transaction() as sql:
            return [name for (name,) in sql.execute("SELECT name FROM blobs ORDER BY name").fetchall()]


def _renew_lease(sql: sqlite3.Connection, lease: bytes, head: Head, first: bool) -> bool:
    """The lease is the fence: a fold that was paused, and lost it to another, writes nothing more."""
    holder, ends, folded = sql.execute("SELECT holder, ends, folded FROM lease, head").fetchone()
    in_log = sql.execute("SELECT token FROM log WHERE number = ?", (head.number,)).fetchone() == (head.token,)
    if holder != lease and not (first and ends < time.time() and folded < head.number and in_log):
        return False
    sql.execute("UPDATE lease SET holder = ?, ends = ?", (lease, time.time() + FOLD_LEASE_SECONDS))
    return True


def _write_rows(sql: sqlite3.Connection, page: Records) -> None:
    kept = page.take(np.flatnonzero(page.sizes))
    sql.executemany("DELETE FROM rows WHERE key = ?", zip(page.keys[page.sizes == 0].tolist()))
    sql.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?)", zip(kept.keys.tolist(), kept.pieces(), strict=True))


def _finish_fold(sql: sqlite3.Connection, head: Head, keep_from: int) -> None:
    (held,) = sql.execute("SELECT min(number) FROM holds WHERE ends >= ?", (time.time(),)).fetchone()
    sql.execute("DELETE FROM log WHERE number < ?", (keep_from if held is None else min(held, keep_from),))
    unfolded = "SELECT total(length(records)) FROM log WHERE number > :n"
    sql.execute(f"UPDATE head SET folded = :n, unfolded_bytes = ({unfolded})", {"n": head.number})
    sql.execute("UPDATE lease SET ends = 0")


def _entries(sql: sqlite3.Connection, after: int) -> list[Entry]:
    entries, size = [], 0
    query = "SELECT number, token, records FROM log WHERE number > ? ORDER BY number LIMIT ?"
    with closing(sql.execute(query, (after, PAGE_ENTRIES))) as found:
        for number, token, records in found:
            entries.append(Entry(Head(number, token), records))
            if (size := size + len(records)) >= PAGE_BYTES:
                break
    return entries
