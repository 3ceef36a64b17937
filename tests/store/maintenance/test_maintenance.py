"""Renewals, sweeps and purges."""

import secrets
import threading
from pathlib import Path

import numpy as np
import pytest

from fidstore.store import open_store
from fidstore.store.backends.folder import backend as folder
from fidstore.store.maintenance import sweep
from fidstore.store.shard.cache import Cache

from ...conftest import make_spec
from ..rows import EXACT, ids, level, push


def test_deferred_renewal_is_written_by_the_time_of_closing(new_lasting_store, monkeypatch):
    store = new_lasting_store(ttl="1000s", **EXACT)
    push(store, ids(1, 2))
    real = Cache.wall_time

    def later(seconds):
        monkeypatch.setattr(Cache, "wall_time", lambda self: real(self) + seconds * 1000)

    later(500)
    assert level(store, ids(1)) == [1]
    store.close()
    later(1200)
    assert level(new_lasting_store.again(store), ids(1, 2)) == [1, 0]


def test_waiting_fids_are_capped_oldest_first(new_lasting_store, monkeypatch):
    store = new_lasting_store(min_count=2, time="t", **EXACT)
    for second in range(10):
        push(store, ids(*range(100 * second, 100 * second + 100)), time=1000 + second)
    monkeypatch.setattr(sweep, "MAX_WAITING", 600)
    store.sweep()
    assert store.stats().waiting <= 600
    push(store, ids(0, 999), time=1010)
    assert level(store, ids(0, 999)) == [0, 1]


def on_disk(secret):
    return [path.name for path in Path("data").iterdir() if secret.tobytes() in path.read_bytes()]


@pytest.mark.parametrize("erased", ["before", "during"])
def test_row_erased_around_another_compaction_leaves_no_copy_on_disk(erased, stack, monkeypatch):
    spec, secret = make_spec(**EXACT), np.frombuffer(secrets.token_bytes(4), np.uint8).astype(np.float32)[None] + 0.123
    other, store = (stack.enter_context(open_store("data", spec)) for _ in range(2))
    store.assign(ids(0), secret)
    push(store, ids(*range(1, 100)))
    monkeypatch.setattr(folder, "_COMPACTION_ROWS", 10)
    pages, started, go_on, real = [], threading.Event(), threading.Event(), other._backend._database.free_bytes

    def between_pages():
        pages.append(1)
        if len(pages) == 2:
            started.set()
            go_on.wait()
        return real()

    monkeypatch.setattr(other._backend._database, "free_bytes", between_pages)
    compaction = threading.Thread(target=other._compactor.compact, args=[0])
    assert on_disk(secret)
    if erased == "before":
        with monkeypatch.context() as patch:
            patch.setattr(store._maintenance.purger, "purge", lambda: False)
            store.erase(ids(0))
            go_on.set()
            compaction.start()
            compaction.join()
    else:
        compaction.start()
        started.wait()
        store.erase(ids(0))
        threading.Timer(0.3, go_on.set).start()
    store.close()
    compaction.join()
    assert on_disk(secret) == []
