"""What the folder and Redis add: rows that outlive a process, behind a cache and a log."""

import subprocess
import sys

import numpy as np
import pytest
from redis import Redis

from fidstore.store import open_store
from fidstore.store.shard import compaction

from ...conftest import make_spec
from ...servers import running, wait_until
from ..rows import EXACT, ids, level, push

WRITER = """
import sys
import numpy as np
import pytest
from redis import Redis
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
    monkeypatch.setattr(compaction, "COMPACT_AT_BYTES", 100_000)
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


@pytest.mark.parametrize(("cache", "settings"), [("1MB", {}), ("256MB", {"mode": "hash", "budget": "500KB"})])
def test_log_is_as_short_as_a_small_cache_or_budget(start_redis, cache, settings):
    server = start_redis()
    with open_store(server.url, make_spec(dim=64, **settings), cache=cache) as store, Redis.from_url(server.url) as raw:
        for _ in range(100):  # some 20 MB of records
            push(store, ids(*range(1000)))
        assert raw.info("memory")["used_memory_peak"] < 12_000_000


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


def test_idle_reader_keeps_to_its_cache_while_it_follows_the_log(new_lasting_store):
    store = new_lasting_store(**EXACT)
    reader = new_lasting_store.again(store, cache="50KB")
    for start in range(0, 20_000, 2000):
        push(store, ids(*range(start, start + 2000)))
        wait_until(lambda: len(reader._cache) >= 2000)
        for shard in range(store.shards):
            store._compactor.compact(shard)
        wait_until(lambda: len(reader._cache) < 1000)
    assert reader.activity()["looked_up"] == 0


def test_idle_reader_has_caught_up_before_its_next_call(new_lasting_store):
    store = new_lasting_store(**EXACT)
    reader = new_lasting_store.again(store)
    for _ in range(20):
        push(store, ids(*range(2000)))
    wait_until(lambda: [log.head for log in reader._cache.logs] == [log.head for log in store._cache.logs])
    replayed = reader._cache.replayed_at
    assert set(level(reader, ids(*range(2000)))) == {20}
    assert (reader._cache.replayed_at, reader.activity()["fetched"]) == (replayed, 0)
