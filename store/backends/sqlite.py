"""One SQLite file, as the folder backend uses it."""

import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ...common.errors import StoreError, StoreFull, StoreUnavailable

DISK_PAGE_BYTES = 16_384
_BUSY_SECONDS = 30


class Database:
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
            sql.executescript(
                "PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST; PRAGMA cache_size = -32000;"
                "PRAGMA wal_autocheckpoint = 256"
            )
        except sqlite3.Error:
            sql.close()
            raise
        return sql

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._path).free

    def require_room(self, size: int) -> None:
        if (free := self.free_bytes()) < size:
            raise StoreFull(
                f"The disk of {self._path} is full: its last {free:,} bytes are kept for erasing and sweeping. "
                "Nothing was written."
            )

    def shrink(self) -> None:
        """Give free pages back to the disk, as far as that can be done without waiting for another connection."""
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(self._path, 0, isolation_level=None)) as sql:
            sql.executescript("PRAGMA wal_checkpoint(TRUNCATE)")
            for _ in range(0, sql.execute("PRAGMA freelist_count").fetchone()[0], 128):  # moving pages takes room too
                sql.executescript("PRAGMA incremental_vacuum(128); PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def _use_write_ahead_log(sql: sqlite3.Connection) -> None:
    """SQLite does not wait for its lock here, so processes that create one store together must try again."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            if sql.execute("PRAGMA journal_mode").fetchall() != [("wal",)]:  # setting these would wait for a writer
                sql.executescript(
                    f"PRAGMA page_size = {DISK_PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"
                )
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
