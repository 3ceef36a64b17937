"""What the folder and Redis add: rows that outlive a process, behind a cache and a log."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fidstore.store import StoreError, open_store
from fidstore.store.maintenance import forgetting
from fidstore.store.schema import document
from fidstore.store.shard import shard

from ..conftest import make_spec
from ..servers import running, wait_until
from .rows import EXACT, ids, level, push

WRITER = """
import sys
import numpy as np
from fidstore.store import open_store
with open_store(sys.argv[1], name=sys.argv[2]) as store:
    for step in range(int(sys.argv[3])):
        store.update(np.arange(50) + (1 << 48), -np.ones((50, 4)))
        print(step + 1, flush=True)
"""


def writer(places, store, updates):
    command = [sys.executable, "-c", WRITER, places.url, store.spec.name, updates]
    return running(command, stdout=subprocess.PIPE)


def test_reopened_store_goes_on_with_its_optimizer_state(new_lasting_store, memory_store):
    store, reference = new_lasting_store(optimizer="adam"), memory_store(optimizer="adam")
    for step in range(4):
        for each in (store, reference):
            push(each, ids(1, step + 2), by=step - 1.5)
        if step % 2:
            store.compact()
        store.close()
        store = new_lasting_store.again(store)
    np.testing.assert_array_equal(store.lookup(ids(*range(7))), reference.lookup(ids(*range(7))))


def test_table_far_larger_than_its_caches_stays_exact(new_lasting_store, monkeypatch):
    monkeypatch.setattr(shard, "FOLD_AT_BYTES", 100_000)
    first = new_lasting_store(**EXACT)
    handles = [new_lasting_store.again(first, cache=size) for size in ("50KB", 0)]
    first.close()
    random, expected = np.random.default_rng(0), np.zeros(20_000)
    for _ in range(150):
        picks = random.integers(20_000, size=random.choice([5, 600]))
        push(handles[random.integers(2)], ids(*picks))
        np.add.at(expected, picks, 1)
        picks = random.integers(20_000, size=300)
        assert level(handles[random.integers(2)], ids(*picks)) == expected[picks].tolist()
    assert level(handles[0], ids(*range(20_000))) == expected.tolist()
    assert len(handles[1]) == np.count_nonzero(expected)


def test_reader_who_missed_trimmed_entries_does_not_serve_old_rows(new_lasting_store):
    store = new_lasting_store(**EXACT)
    reader = new_lasting_store.again(store)
    push(store, ids(1))
    assert level(reader, ids(1, 2)) == [1, 0]
    push(store, ids(1, 2))
    store.compact()
    push(store, ids(3))
    assert level(reader, ids(1, 2, 3)) == [2, 1, 1]


def test_processes_writing_together_give_the_exact_sum(new_lasting_store, stack):
    store = new_lasting_store(**EXACT)
    for process in [stack.enter_context(writer(new_lasting_store, store, 200)) for _ in range(3)]:
        assert process.wait(120) == 0
    assert level(store, ids(0, 49)) == [600, 600]


def test_acknowledged_updates_survive_a_killed_writer(new_lasting_store):
    store = new_lasting_store(**EXACT)
    with writer(new_lasting_store, store, 100_000) as process:
        wait_until(lambda: int(process.stdout.readline()) > 30, 120)
        process.kill()
        acknowledged = max(map(int, ["31", *process.stdout.read().split()]))
    reached = set(level(store, ids(*range(50))))
    assert reached <= {acknowledged, acknowledged + 1}
    assert len(reached) == 1 or new_lasting_store.kind == "cluster"  # there, an update is atomic shard by shard


def test_deferred_renewal_is_written_by_the_time_of_closing(new_lasting_store, monkeypatch):
    store = new_lasting_store(ttl="1000s", **EXACT)
    push(store, ids(1, 2))
    real = shard.Shard.now

    def later(seconds):
        monkeypatch.setattr(shard.Shard, "now", lambda self: real(self) + seconds * 1000)

    later(500)
    assert level(store, ids(1)) == [1]
    store.close()
    later(1200)
    assert level(new_lasting_store.again(store), ids(1, 2)) == [1, 0]


def test_waiting_fids_are_capped_oldest_first(new_lasting_store, monkeypatch):
    store = new_lasting_store(min_count=2, time="t", **EXACT)
    for second in range(10):
        push(store, ids(*range(100 * second, 100 * second + 100)), time=1000 + second)
    monkeypatch.setattr(forgetting, "MAX_WAITING", 600)
    store.sweep()
    assert store.stats().waiting <= 600
    push(store, ids(0, 999), time=1010)
    assert level(store, ids(0, 999)) == [0, 1]


def test_namespaces_are_apart_whatever_their_names(new_lasting_store):
    names = ["a", "a}:log", "../a", "a*"]
    for by, name in enumerate(names, start=1):
        store = new_lasting_store(name=name, **EXACT)
        push(store, ids(1), by=by)
        store.compact()
    for by, name in enumerate(names, start=1):
        with open_store(new_lasting_store.url, name=name) as store:
            assert level(store, ids(1)) == [by]
    with pytest.raises(StoreError, match="several namespaces"):
        open_store(new_lasting_store.url)
    assert {path.name for path in Path().iterdir()} <= {"data"}


def test_newer_format_is_refused(new_lasting_store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(document, "FORMAT", document.FORMAT + 1)
        store = new_lasting_store()
    with pytest.raises(StoreError, match="Upgrade"):
        new_lasting_store.again(store, store.spec)


def test_folder_that_is_no_store_is_refused_and_left_alone():
    with pytest.raises(StoreError, match="no store yet"):
        open_store("absent")
    Path("file").write_text("text")
    with pytest.raises(StoreError, match="cannot be used"):
        open_store("file", make_spec())
    assert [path.name for path in Path().iterdir()] == ["file"]


def test_idle_reader_keeps_to_its_cache_while_it_follows_the_log(new_lasting_store):
    store = new_lasting_store(**EXACT)
    reader = new_lasting_store.again(store, cache="50KB")
    for start in range(0, 20_000, 2000):
        push(store, ids(*range(start, start + 2000)))
        reader.stats()
        for engine in store.engines:
            engine.shard.fold()
    reader.stats()
    assert sum(len(engine.shard.cache.table) for engine in reader.engines) < 1000
