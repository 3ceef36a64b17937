"""One SQLite file, as the folder backend uses it.

Every write and every checkpoint is made under one lock, on a file beside the database. SQLite's own lock would not do.
It lets one connection checkpoint the write-ahead log while another writes, and before 3.51.3 (or 3.50.7, or 3.44.6)
that can corrupt the database: https://sqlite.org/wal.html#walresetbug. A commit may checkpoint, so the lock is held
until the commit has returned.
"""

import fcntl
import os
import shutil
import sqlite3
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ....common.errors import DamagedData, StoreError, StoreFull, StoreUnavailable

DISK_PAGE_BYTES = 16_384
BUSY_SECONDS = 30  # the longest wait for the write lock
_READERS_SECONDS = 2  # the longest that shrinking waits for readers to leave the write-ahead log
_VACUUM_PAGES = 128
_LARGE_BYTES = 16_000_000
_ERRORS = {
    sqlite3.SQLITE_FULL: StoreFull,
    sqlite3.SQLITE_BUSY: StoreUnavailable,
    sqlite3.SQLITE_CORRUPT: DamagedData,
    sqlite3.SQLITE_NOTADB: DamagedData,
}
# On macOS a plain fsync leaves the data in the drive's cache, and only `fullfsync` survives a power cut.
_SETTINGS = """
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = FAST;
    PRAGMA cache_size = -32000;
    PRAGMA wal_autocheckpoint = 256;
"""


def lock_path(database: Path) -> Path:
    return database.with_name(f"{database.name}-lock")


class Database:
    """Owns a pool of connections to a file that exists, and this process's handle on the write lock."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._idle: list[sqlite3.Connection] = []
        self._thread_lock = threading.RLock()
        self._lock_depth = 0
        self._lock_file: int | None = None

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Give a connection that sees one moment of the database. It never waits for a writer."""
        with self._connection() as sql, sql:
            sql.execute("BEGIN")
            yield sql

    @contextmanager
    def writing(self, size: int = 0, attached: Path | None = None) -> Iterator[sqlite3.Connection]:
        """Give a connection in a transaction, which commits unless the block raises.

        `size` is about how many bytes it will write. A connection keeps a copy of the last values that it was given, so
        one that writes many is not used again. Neither is one that has another database `attached`.
        """
        with self.write_lock(), self._connection(keep=size < _LARGE_BYTES and not attached) as sql, sql:
            if attached is not None:
                sql.execute("ATTACH CAST(? AS TEXT) AS attached", (os.fsencode(attached),))
            sql.execute("BEGIN IMMEDIATE")
            yield sql

    @contextmanager
    def write_lock(self) -> Iterator[None]:
        """Keep other threads and processes from writing. The thread that holds it may take it again."""
        with self._thread_lock:
            if not self._lock_depth:
                self._lock_out_other_processes()
            self._lock_depth += 1
            try:
                yield
            finally:
                self._lock_depth -= 1
                if not self._lock_depth and self._lock_file is not None:
                    fcntl.flock(self._lock_file, fcntl.LOCK_UN)

    def _lock_out_other_processes(self) -> None:
        """flock has no time-out, so this polls."""
        if self._lock_file is None:
            try:
                mode = stat.S_IMODE(self.path.stat().st_mode)
                self._lock_file = os.open(lock_path(self.path), os.O_RDONLY | os.O_CREAT, mode)
            except OSError as error:
                raise StoreError(f"{self.path} cannot be written: {error.strerror}.") from None
        began = time.monotonic()
        while True:
            with suppress(BlockingIOError):
                return fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            waited = time.monotonic() - began
            if waited > BUSY_SECONDS:
                raise StoreUnavailable(
                    f"{self.path} is locked: another process has been writing for {BUSY_SECONDS} seconds. "
                    "If that process is stopped or hung, end it or let it go on."
                )
            time.sleep(0.0002 if waited < 1 else 0.005)

    @contextmanager
    def _connection(self, keep: bool = True) -> Iterator[sqlite3.Connection]:
        sql = None
        try:
            with suppress(IndexError):
                sql = self._idle.pop()
            if sql is None:
                sql = self._connect(BUSY_SECONDS)
            yield sql
        except sqlite3.Error as error:
            kind = _ERRORS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, StoreError)
            raise kind(f"{self.path}: {error}.") from None
        finally:
            if sql is not None and keep:
                self._idle.append(sql)
            elif sql is not None:
                self._idle.append(self._connect(BUSY_SECONDS))  # first, or closing the last one would checkpoint
                sql.close()

    def _connect(self, busy_seconds: float) -> sqlite3.Connection:
        sql = sqlite3.connect(self.path, busy_seconds, isolation_level=None, check_same_thread=False)
        try:
            sql.executescript(_SETTINGS)
        except sqlite3.Error:
            sql.close()
            raise
        return sql

    def use_write_ahead_log(self) -> None:
        """Set a new file up. SQLite does not wait for readers here, so this tries again while there are any."""
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                with self.write_lock(), self._connection() as sql:
                    sql.execute(f"PRAGMA page_size = {DISK_PAGE_BYTES}")
                    sql.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
                return
            except StoreUnavailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def require_room(self, size: int) -> None:
        free = self.free_bytes()
        if free < size:
            raise StoreFull(
                f"The disk of {self.path} is full: its last {free:,} bytes are kept for erasing and sweeping. "
                "Nothing was written."
            )

    def shrink(self) -> None:
        """Give free pages back to the disk, and empty the write-ahead log. Both may hold copies of erased rows."""
        with suppress(sqlite3.OperationalError), closing(self._connect(_READERS_SECONDS)) as sql:
            # Moving pages takes room too, so it is done a few at a time.
            (free_pages,) = sql.execute("PRAGMA freelist_count").fetchone()
            for _ in range(0, free_pages, _VACUUM_PAGES):
                with self.write_lock():
                    sql.executescript(f"PRAGMA wal_checkpoint(TRUNCATE); PRAGMA incremental_vacuum({_VACUUM_PAGES})")
            with self.write_lock():
                sql.executescript("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
        with self._thread_lock:
            if self._lock_file is not None:
                os.close(self._lock_file)
                self._lock_file = None
