"""A folder, on a disk that fills and with other processes beside it."""

import fcntl
import os
import shutil
import sqlite3
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from fidstore.store import StoreFull, StoreUnavailable, open_store
from fidstore.store.backends.folder import backend as folder
from fidstore.store.backends.folder import database

from ...conftest import make_spec
from ..rows import EXACT, ids, level, push


def test_nearly_full_disk_refuses_updates_and_still_erases(stack, monkeypatch):
    store = stack.enter_context(open_store("data", make_spec(**EXACT)))
    push(store, ids(*range(50_000)))
    store.compact()
    size = sum(path.stat().st_size for path in Path("data").iterdir())
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(3_000_000))
    with pytest.raises(StoreFull, match="disk"):
        push(store, ids(0, 1))
    assert store.erase(ids(*range(1, 50_000))) == 49_999
    store.close()
    assert sum(path.stat().st_size for path in Path("data").iterdir()) < size / 5
    assert level(stack.enter_context(open_store("data")), ids(0, 1)) == [1, 0]


def test_compaction_leaves_room_on_a_nearly_full_disk(stack, monkeypatch):
    store, fids, logged = stack.enter_context(open_store("data", make_spec(dim=64, **EXACT))), ids(*range(60_000)), []
    push(store, fids)
    store.compact()
    push(store, fids[::20])  # a little on every page of a database of 17 MB
    real = folder._write_rows

    def write_rows(sql, page):
        logged.append(next(Path("data").glob("*-wal")).stat().st_size)
        real(sql, page)

    monkeypatch.setattr(folder, "_write_rows", write_rows)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(16_000_000))
    store.compact()
    assert len(logged) > 5 and max(logged) < 10_000_000
    assert level(stack.enter_context(open_store("data")), fids[19:21]) == [1, 2]


def test_new_folder_and_its_files_are_private(stack):
    stack.callback(os.umask, os.umask(0o022))
    push(stack.enter_context(open_store("data", make_spec())), ids(1))
    assert Path("data").stat().st_mode & 0o777 == 0o700
    assert [path.stat().st_mode & 0o777 for path in Path("data").iterdir()] == [0o600] * 4


def test_every_write_and_checkpoint_is_under_the_lock_and_fully_synced(stack, monkeypatch):
    """SQLite before 3.51.3 can corrupt its log if one connection checkpoints while another writes."""
    statements, real = [], sqlite3.connect

    def is_locked():
        with next(Path("data").glob("*-lock")).open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def connect(*arguments, **options):
        sql, writing = real(*arguments, **options), []

        def trace(statement):
            if "IMMEDIATE" in statement:
                writing.append(True)
            if writing or "wal_checkpoint" in statement or "incremental_vacuum" in statement:
                statements.append((statement.split()[0], is_locked()))
            if statement == "COMMIT":
                writing.clear()

        sql.set_trace_callback(trace)
        return sql

    monkeypatch.setattr(sqlite3, "connect", connect)
    with open_store("data", make_spec()) as store:
        push(store, ids(*range(5000)))
        store.put_blob("note", b"x")
        store.erase(ids(1))
        with store._backend._database.reading() as sql:
            assert sql.execute("PRAGMA fullfsync").fetchall() == [(1,)]
    assert {("COMMIT", True), ("PRAGMA", True)} <= set(statements)
    assert all(locked for _, locked in statements)


def test_stopped_writer_blocks_no_lookup_and_others_are_told_why_they_cannot_write(stack, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.5)
    stopped, store = (stack.enter_context(open_store("data", make_spec(name="a", **EXACT))) for _ in range(2))
    push(store, ids(1))
    with stopped._backend._database.writing(), ThreadPoolExecutor(1) as pool:
        update = pool.submit(push, store, ids(1))
        with closing(open_store("data")) as newcomer:
            assert level(store, ids(1)) == level(newcomer, ids(1)) == [1]
        with pytest.raises(StoreUnavailable, match="stopped or hung"):
            update.result()
