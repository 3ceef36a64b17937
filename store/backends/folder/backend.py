"""The shards of a namespace in one SQLite file. An append to several shards is one transaction, and one sync."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import numpy as np
import orjson

from ....common.arrays import Int64Array
from ...table.records import Records
from ...types import Blob, BlobFlags
from ..base import (
    COMPACTION_LEASE_SECONDS,
    HOLD_SECONDS,
    PAGE_BYTES,
    PAGE_ENTRIES,
    PAGE_ROWS,
    REQUEST_ID_SECONDS,
    Append,
    Backend,
    Entry,
    LogPosition,
    Outcome,
    ReadReply,
    ReadRequest,
    Repeated,
    Status,
    digest,
    new_token,
)
from .database import DISK_PAGE_BYTES, Database
from .tables import log_key, request_key

_RESERVE_BYTES = 16_000_000  # of the disk, for erasing and sweeping
_COMPACTION_ROWS = 16_384  # in one transaction
_CONTENDED_SECONDS = 1  # after a conflict, a writer takes the lock before it computes for this long


class FolderBackend(Backend):
    def __init__(self, database: Database) -> None:
        self._database = database
        self._held_until: dict[bytes, float] = {}
        self._contended_until = 0.0
        with database.reading() as sql:
            (self.shards,) = sql.execute("SELECT count(*) FROM head").fetchone()

    def document(self) -> bytes:
        with self._database.reading() as sql:
            return sql.execute("SELECT document FROM document").fetchone()[0]

    def metadata(self) -> tuple[list[bytes], int]:
        with self._database.reading() as sql:
            found = sql.execute("SELECT ledger FROM head ORDER BY rowid").fetchall()
        return [metadata for (metadata,) in found], time.time_ns() // 10**6

    def read(self, reads: Sequence[ReadRequest]) -> list[ReadReply]:
        with self._database.reading() as sql:
            return [_read(sql, read) for read in reads]

    def append(self, appends: Sequence[Append], needs_room: bool) -> list[Outcome]:
        size = sum(append.records.words.nbytes for append in appends)
        with self._database.writing(size) as sql:
            outcomes = [_outcome(sql, append) for append in appends]
            if any(outcome is not Status.APPENDED for outcome in outcomes):  # all or nothing
                return [Status.CONFLICT if outcome is Status.APPENDED else outcome for outcome in outcomes]
            if needs_room:
                # A compaction will write the log's rows to SQLite's own log, and from there to the database.
                (log_bytes,) = sql.execute("SELECT sum(unfolded_bytes) FROM head").fetchone()
                self._database.require_room(_RESERVE_BYTES + 4 * (log_bytes + size))
            for append in appends:
                _append(sql, append)
            _remember_requests(sql, appends)
        return outcomes

    @contextmanager
    def write_lock(self, shard: int, conflicts: int) -> Iterator[bool]:
        if conflicts:
            self._contended_until = time.monotonic() + _CONTENDED_SECONDS
        if conflicts or time.monotonic() < self._contended_until:
            with self._database.write_lock():
                yield True
        else:
            yield False

    def arrange(self, keys: Int64Array) -> Int64Array:
        return np.sort(keys)

    def compact(self, shard: int, head: LogPosition, records: Records, keep_from: int) -> bool:
        """It goes a page at a time: SQLite logs each disk page that a transaction touches, and writers wait for it."""
        lease = new_token()
        # At worst each row lies on a disk page of its own, and that must not take the room that is left.
        row_cost = 4 * (DISK_PAGE_BYTES + 4 * int(records.sizes.max(initial=0)))
        start = 0
        while True:
            size = min(_COMPACTION_ROWS, 1 + self._database.free_bytes() // row_cost)
            stop = min(start + size, len(records.keys))
            page = records.take(np.arange(start, stop))
            with self._database.writing(page.words.nbytes) as sql:
                if not _renew_lease(sql, shard, lease, head, first=start == 0):
                    return False
                _write_rows(sql, page)
                if stop == len(records.keys):
                    _finish_compaction(sql, shard, head, keep_from)
                    break
            start = stop
        if keep_from > head.number:
            self._database.shrink()
        return True

    def hold_log(self, shard: int, holder: bytes, number: int | None) -> None:
        holder = request_key(shard, holder)
        now = time.time()
        if number is not None and self._held_until.get(holder, 0) > now + HOLD_SECONDS - 1:
            return  # a write for each page of an export would wait for the disk each time
        with self._database.writing() as sql:
            sql.execute("DELETE FROM holds WHERE holder = ? OR ends < ?", (holder, now))
            self._held_until.pop(holder, None)
            if number is not None:
                sql.execute("INSERT INTO holds VALUES (?, ?, ?)", (holder, log_key(shard, number), now + HOLD_SECONDS))
                self._held_until[holder] = now + HOLD_SECONDS

    def scan(self, shards: Sequence[int]) -> Iterator[bytes]:
        first = -(2**63)
        while first < 2**63:
            with self._database.reading() as sql:
                query = "SELECT key, record FROM rows WHERE key >= ? ORDER BY key LIMIT ?"
                page = sql.execute(query, (first, PAGE_ROWS)).fetchall()
            if not page:
                return
            yield b"".join(record for _, record in page)
            first = page[-1][0] + 1

    def get_blob(self, name: str, unless_tag: str) -> Blob | None:
        with self._database.reading() as sql:
            query = "SELECT version, tag, CASE tag WHEN ? THEN x'' ELSE data END FROM blobs WHERE name = ?"
            found = sql.execute(query, (unless_tag, name)).fetchone()
        return Blob(*found) if found else None

    def put_blob(self, name: str, blob: Blob, flags: BlobFlags, replaces: int | None) -> int | None:
        with self._database.writing(len(blob.data)) as sql:
            (version,) = sql.execute("SELECT version FROM blobs WHERE name = ?", (name,)).fetchone() or (0,)
            if replaces not in (None, version):
                return None
            self._database.require_room(_RESERVE_BYTES + 2 * len(blob.data))
            blob = blob._replace(version=max(version + 1, blob.version))
            sql.execute("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?, ?)", (name, *blob))
            sql.execute("INSERT OR REPLACE INTO blob_flags VALUES (?, ?)", (name, int(flags)))
        return blob.version

    def blob_flags(self, name: str) -> BlobFlags | None:
        with self._database.reading() as sql:
            found = sql.execute("SELECT flags FROM blob_flags WHERE name = ?", (name,)).fetchone()
        return BlobFlags(found[0]) if found else None

    def blob_names(self) -> list[str]:
        with self._database.reading() as sql:
            return [name for (name,) in sql.execute("SELECT name FROM blobs ORDER BY name").fetchall()]


def _read(sql: sqlite3.Connection, read: ReadRequest) -> ReadReply:
    query = "SELECT number, token, folded, digest, ledger FROM head WHERE rowid = ?"
    number, token, compacted, document_digest, metadata = sql.execute(query, (read.shard + 1,)).fetchone()
    head = LogPosition(number, token)
    continues = True
    entries = []
    if read.after != head:
        following = log_key(read.shard, read.after.number + 1)
        previous = sql.execute("SELECT previous FROM log WHERE number = ?", (following,)).fetchone()
        continues = previous == (read.after.token,)
        entries = _entries(sql, read.shard, read.after.number if continues else compacted, head.number)
    rows = b""
    if len(read.keys) and (not entries or entries[-1].position == head):
        wanted = _as_json(np.sort(read.keys))
        found = sql.execute("SELECT record FROM json_each(?) CROSS JOIN rows ON rows.key = value", (wanted,))
        rows = b"".join(record for (record,) in found.fetchall())
    return ReadReply(head, compacted, document_digest, metadata, time.time_ns() // 10**6, continues, entries, rows)


def _entries(sql: sqlite3.Connection, shard: int, after: int, last: int) -> list[Entry]:
    """Return a page of the entries after one number, up to another."""
    entries = []
    size = 0
    query = "SELECT token, records FROM log WHERE number > ? AND number <= ? ORDER BY number LIMIT ?"
    with closing(sql.execute(query, (log_key(shard, after), log_key(shard, last), PAGE_ENTRIES))) as found:
        for number, (token, records) in enumerate(found, after + 1):
            entries.append(Entry(LogPosition(number, token), records))
            size += len(records)
            if size >= PAGE_BYTES:
                break
    return entries


def _outcome(sql: sqlite3.Connection, append: Append) -> Outcome:
    """Return what would become of an append."""
    query = "SELECT 1 FROM requests WHERE id = ?"
    seen = [each for each in append.requests if sql.execute(query, (request_key(append.shard, each),)).fetchall()]
    if seen:
        return Repeated(seen)
    head = sql.execute("SELECT number, token FROM head WHERE rowid = ?", (append.shard + 1,)).fetchone()
    return Status.APPENDED if head == append.previous else Status.CONFLICT


def _append(sql: sqlite3.Connection, append: Append) -> None:
    rowid = append.shard + 1
    words = append.records.words
    sql.execute(
        "UPDATE head SET number = ?, token = ?, unfolded_bytes = unfolded_bytes + ?, ledger = ? WHERE rowid = ?",
        (*append.position, words.nbytes, append.metadata, rowid),
    )
    key = log_key(append.shard, append.position.number)
    sql.execute("INSERT INTO log VALUES (?, ?, ?, ?)", (key, append.previous.token, append.position.token, words.data))
    if append.document:
        sql.execute("UPDATE head SET digest = ? WHERE rowid = ?", (digest(append.document), rowid))
        if append.shard == 0:
            sql.execute("UPDATE document SET document = ?", (append.document,))


def _remember_requests(sql: sqlite3.Connection, appends: Sequence[Append]) -> None:
    """Note the new request ids, and forget a few more than that of the oldest, if they are old enough."""
    now = time.time()
    new = [(request_key(append.shard, request), now) for append in appends for request in append.requests]
    if new:
        sql.executemany("INSERT INTO requests (id, time) VALUES (?, ?)", new)
        sql.execute(
            "DELETE FROM requests WHERE number IN (SELECT number FROM requests ORDER BY number LIMIT ?) AND time < ?",
            (2 * len(new) + 6, now - REQUEST_ID_SECONDS),
        )


def _renew_lease(sql: sqlite3.Connection, shard: int, lease: bytes, head: LogPosition, first: bool) -> bool:
    """The lease is a fence: a compaction that was paused, and lost it to another, writes nothing more."""
    rowid = shard + 1
    holder, ends = sql.execute("SELECT holder, ends FROM lease WHERE rowid = ?", (rowid,)).fetchone()
    if holder != lease:
        (compacted,) = sql.execute("SELECT folded FROM head WHERE rowid = ?", (rowid,)).fetchone()
        token = sql.execute("SELECT token FROM log WHERE number = ?", (log_key(shard, head.number),)).fetchone()
        if not (first and ends < time.time() and compacted < head.number and token == (head.token,)):
            return False
    ends = time.time() + COMPACTION_LEASE_SECONDS
    sql.execute("UPDATE lease SET holder = ?, ends = ? WHERE rowid = ?", (lease, ends, rowid))
    return True


def _write_rows(sql: sqlite3.Connection, page: Records) -> None:
    """One statement takes all records of a size, and cuts them out of one blob. So SQLite works without the GIL."""
    for size in np.unique(page.sizes).tolist():
        part = page.take(np.flatnonzero(page.sizes == size))
        keys = _as_json(part.keys)
        if size == 0:
            sql.execute("DELETE FROM rows WHERE key IN (SELECT value FROM json_each(?))", (keys,))
        else:
            sql.execute(
                "INSERT OR REPLACE INTO rows SELECT value, substr(:records, key * :bytes + 1, :bytes)"
                " FROM json_each(:keys)",
                {"records": part.words.data, "bytes": part.words.nbytes // len(part.keys), "keys": keys},
            )


def _as_json(keys: Int64Array) -> str:
    return orjson.dumps(keys, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _finish_compaction(sql: sqlite3.Connection, shard: int, head: LogPosition, keep_from: int) -> None:
    """Trim the log as far as no export holds it, move the mark of what is compacted, and give the lease up."""
    start = log_key(shard, 0)
    end = log_key(shard + 1, 0)
    query = "SELECT min(number) FROM holds WHERE number >= ? AND number < ? AND ends >= ?"
    (held,) = sql.execute(query, (start, end, time.time())).fetchone()
    first_kept = min(log_key(shard, keep_from), end if held is None else held)
    sql.execute("DELETE FROM log WHERE number >= ? AND number < ?", (start, first_kept))
    query = "SELECT total(length(records)) FROM log WHERE number > ? AND number < ?"
    (log_bytes,) = sql.execute(query, (log_key(shard, head.number), end)).fetchone()
    sql.execute("UPDATE head SET folded = ?, unfolded_bytes = ? WHERE rowid = ?", (head.number, log_bytes, shard + 1))
    sql.execute("UPDATE lease SET ends = 0 WHERE rowid = ?", (shard + 1,))
