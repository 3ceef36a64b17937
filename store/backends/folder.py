"""A folder, with one SQLite database per namespace. An acknowledged update has been synced to disk."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
import orjson

from ...featurizer.arrays import Int64Array
from ...featurizer.errors import StoreError, StoreFull, StoreUnavailable
from ..records import Records
from ..results import Blob
from .base import (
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
    new_token,
)

_SUFFIX = ".fidstore"
_BUSY_SECONDS = 30
_SCHEMA = (
    "CREATE TABLE head (document BLOB, number INTEGER, token BLOB, folded INTEGER, ledger BLOB)",
    "CREATE TABLE log (number INTEGER PRIMARY KEY, previous BLOB, token BLOB, records BLOB)",
    "CREATE TABLE rows (key INTEGER PRIMARY KEY, record BLOB)",
    "CREATE TABLE requests (number INTEGER PRIMARY KEY, id BLOB UNIQUE, time REAL)",
    "CREATE TABLE blobs (name TEXT PRIMARY KEY, version INTEGER, tag TEXT, data BLOB)",
)


class FolderServer(Server):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._absolute = path.expanduser().absolute()
        self._databases: list[_Database] = []

    def __str__(self) -> str:
        return str(self._path)

    def documents(self) -> dict[str, bytes]:
        documents = {}
        for path in sorted(self._absolute.glob(f"*{_SUFFIX}")):
            with closing(_Database(path)) as database, database.transaction() as sql:
                if _has_schema(sql):
                    documents[unquote(path.stem)] = sql.execute("SELECT document FROM head").fetchone()[0]
        return documents

    def open(self, name: str, document: bytes) -> Backend:
        try:
            self._absolute.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"{self} cannot be used as a store's folder: {error.strerror}.") from None
        self._databases.append(database := _Database(self._absolute / f"{quote(name, safe='')}{_SUFFIX}"))
        with database.transaction(write=True) as sql:
            if not _has_schema(sql):
                for statement in _SCHEMA:
                    sql.execute(statement)
                sql.execute("INSERT INTO head VALUES (?, 0, ?, 0, x'')", (document, new_token()))
        return FolderBackend(database)

    def close(self) -> None:
        for database in self._databases:
            database.close()


def _has_schema(sql: sqlite3.Connection) -> bool:
    return bool(sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'head'").fetchall())


class FolderBackend(Backend):
    def __init__(self, database: "_Database") -> None:
        self._database = database

    def read(self, place: Head, keys: Int64Array) -> Reading:
        with self._database.transaction() as sql:
            number, token, folded, ledger = sql.execute("SELECT number, token, folded, ledger FROM head").fetchone()
            head, document, entries, rows = Head(number, token), None, [], b""
            if place != head:
                after = place.number
                if sql.execute("SELECT previous FROM log WHERE number = ?", (after + 1,)).fetchone() != (place.token,):
                    after, document = folded, sql.execute("SELECT document FROM head").fetchone()[0]
                entries = _entries(sql, after)
            if len(keys) and (not entries or entries[-1].head == head):
                wanted = orjson.dumps(np.sort(keys), option=orjson.OPT_SERIALIZE_NUMPY).decode()
                found = sql.execute("SELECT record FROM json_each(?) CROSS JOIN rows ON rows.key = value", (wanted,))
                rows = b"".join(record for (record,) in found.fetchall())
        return Reading(head, folded, ledger, time.time_ns() // 10**6, document, entries, rows)

    def append(self, append: Append) -> Outcome:
        with self._database.transaction(write=True) as sql:
            if sql.execute("SELECT 1 FROM requests WHERE id = ?", (append.request,)).fetchall():
                return Outcome.REPEATED
            moved = sql.execute(
                "UPDATE head SET number = ?, token = ?, ledger = ? WHERE number = ? AND token = ?",
                (*append.head, append.ledger, *append.previous),
            )
            if not moved.rowcount:
                return Outcome.CONFLICT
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
    def turn(self, seconds: float) -> Iterator[None]:
        with self._database.transaction(write=True):
            yield

    def fold(self, head: Head, records: Records, keep_from: int) -> bool:
        order = np.argsort(records.keys)
        kept, erased = records.take(order[records.sizes[order] > 0]), records.keys[records.sizes == 0]
        rows = zip(kept.keys.tolist(), kept.pieces(), strict=True)
        with self._database.transaction(write=True) as sql:
            claim = (
                "UPDATE head SET folded = :n WHERE folded < :n AND (SELECT token FROM log WHERE number = :n) = :token"
            )
            if not sql.execute(claim, {"n": head.number, "token": head.token}).rowcount:
                return False
            sql.execute("DELETE FROM log WHERE number < ?", (keep_from,))
            sql.executemany("DELETE FROM rows WHERE key = ?", zip(np.sort(erased).tolist()))
            sql.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?)", rows)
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

    def put_blob(self, name: str, tag: str, data: bytes, replaces: int | None) -> int | None:
        with self._database.transaction(write=True) as sql:
            (version,) = sql.execute("SELECT version FROM blobs WHERE name = ?", (name,)).fetchone() or (0,)
            if replaces not in (None, version):
                return None
            sql.execute("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?, ?)", (name, version + 1, tag, data))
        return version + 1


def _entries(sql: sqlite3.Connection, after: int) -> list[Entry]:
    entries, size = [], 0
    query = "SELECT number, token, records FROM log WHERE number > ? ORDER BY number LIMIT ?"
    with closing(sql.execute(query, (after, PAGE_ENTRIES))) as found:
        for number, token, records in found:
            entries.append(Entry(Head(number, token), records))
            if (size := size + len(records)) >= PAGE_BYTES:
                break
    return entries


class _Database:
    """Transactions on a pool of connections. A thread that is in one already goes on in it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle: list[sqlite3.Connection] = []
        self._thread = threading.local()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        if (sql := getattr(self._thread, "sql", None)) is not None:
            yield sql
            return
        try:
            self._thread.sql = sql = self._connection()
            with sql:
                sql.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield sql
        except sqlite3.Error as error:
            kinds = {sqlite3.SQLITE_FULL: StoreFull, sqlite3.SQLITE_BUSY: StoreUnavailable}
            kind = kinds.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, StoreError)
            raise kind(f"{self._path}: {error}.") from None
        finally:
            self._thread.sql = None
            if sql is not None:
                self._idle.append(sql)

    def _connection(self) -> sqlite3.Connection:
        with suppress(IndexError):
            return self._idle.pop()
        sql = sqlite3.connect(self._path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            _use_write_ahead_log(sql)
            sql.executescript("PRAGMA synchronous = FULL; PRAGMA cache_size = -32000; PRAGMA secure_delete = FAST")
        except sqlite3.Error:
            sql.close()
            raise
        return sql

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def _use_write_ahead_log(sql: sqlite3.Connection) -> None:
    """SQLite does not wait for its lock here, so processes that create one store together must try again."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            sql.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
