"""The tables of a namespace's SQLite file.

`head` and `lease` have one row per shard, whose rowid is the shard's number plus 1. The shards share the other tables:

- `log` and `holds` put the shard in the high bits of an entry's number (see `log_key`).
- `requests` puts the shard after the request id.
- `rows` needs no shard, since each key belongs to one.

The column `folded` is the number of the last compacted entry, and `ledger` is the shard metadata.
"""

import sqlite3

from ..base import digest, new_token

_SHARD_SHIFT = 48
_TABLES = (
    "CREATE TABLE document (document BLOB)",
    "CREATE TABLE head (digest BLOB, number INTEGER, token BLOB, folded INTEGER, unfolded_bytes INTEGER, ledger BLOB)",
    "CREATE TABLE lease (holder BLOB, ends REAL)",
    "CREATE TABLE holds (holder BLOB PRIMARY KEY, number INTEGER, ends REAL)",
    "CREATE TABLE log (number INTEGER PRIMARY KEY, previous BLOB, token BLOB, records BLOB)",
    "CREATE TABLE rows (key INTEGER PRIMARY KEY, record BLOB)",
    "CREATE TABLE requests (number INTEGER PRIMARY KEY, id BLOB UNIQUE, time REAL)",
    "CREATE TABLE blobs (name TEXT PRIMARY KEY, version INTEGER, tag TEXT, data BLOB)",
)


def log_key(shard: int, number: int) -> int:
    return (shard << _SHARD_SHIFT) + number


def request_key(shard: int, request: bytes) -> bytes:
    return request + str(shard).encode() if shard else request


def has_table(sql: sqlite3.Connection, name: str) -> bool:
    return bool(sql.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall())


def create_tables(sql: sqlite3.Connection, document: bytes, shards: int) -> None:
    """Create whatever is missing. A file of format 1 lacks only `blob_flags`."""
    sql.execute("CREATE TABLE IF NOT EXISTS blob_flags (name TEXT PRIMARY KEY, flags INTEGER)")
    if has_table(sql, "head"):
        return
    for statement in _TABLES:
        sql.execute(statement)
    sql.execute("INSERT INTO document VALUES (?)", (document,))
    for _ in range(shards):
        sql.execute("INSERT INTO head VALUES (?, 0, ?, 0, 0, x'')", (digest(document), new_token()))
        sql.execute("INSERT INTO lease VALUES (NULL, 0)")


def copy_attached_tables(sql: sqlite3.Connection) -> None:
    """Replace the contents of every table by those of the database that is attached."""
    for table in ("document", "head", "lease", "holds", "log", "rows", "requests", "blobs", "blob_flags"):
        sql.execute(f"DELETE FROM main.{table}")
        order = " ORDER BY rowid" if table in ("head", "lease") else ""  # which gives each shard its rowid again
        sql.execute(f"INSERT INTO main.{table} SELECT * FROM attached.{table}{order}")
