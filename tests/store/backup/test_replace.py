"""Rolling a live namespace back."""

import threading

import numpy as np
import pytest

from fidstore.featurizer import Spec
from fidstore.store import Mark, SpecMismatch, StoreUnavailable, VersionConflict, export_store, import_store, open_store
from fidstore.store.backends.redis import scripts
from fidstore.store.backends.redis.backend import RedisBackend
from fidstore.store.backends.redis.hashes import HASHES
from fidstore.store.backup import restore

from ...conftest import make_spec
from ..rows import EXACT, ids, level, push

FIDS = ids(*range(3000))


def good_then_bad(store):
    push(store, FIDS[:2000], mark=Mark("run", 1), fence=1)
    store.put_blob("model", b"good", guarded=True)
    export_store(store, "good.parquet")
    push(store, FIDS, by=10, mark=Mark("run", 2), fence=1)
    store.compact()
    push(store, FIDS, by=10, mark=Mark("run", 3), fence=1)
    store.put_blob("model", b"bad", guarded=True)


GOOD, BAD = [1] * 2000 + [0] * 1000, [21] * 2000 + [20] * 1000


def test_readers_see_the_old_state_or_the_new_throughout_and_the_trainer_is_fenced(new_lasting_store):
    store = new_lasting_store(**EXACT)
    good_then_bad(store)
    readers, seen, stop = [new_lasting_store.again(store, cache=size) for size in (0, "9MB")], [], threading.Event()

    def keep_reading():
        while not stop.is_set():
            seen.extend(level(reader, FIDS) for reader in readers)

    (thread := threading.Thread(target=keep_reading)).start()
    try:
        import_store("good.parquet", new_lasting_store.url, replace=True).close()
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()
    assert seen and all(each in (GOOD, BAD) for each in seen)
    assert [(level(each, FIDS), each.generation) for each in (store, *readers)] == [(GOOD, 1)] * 3
    assert (len(store), store.stats().mark, store.get_blob("model")[::2]) == (2000, Mark("run", 1), (3, b"good"))
    with pytest.raises(VersionConflict):
        push(store, FIDS, mark=Mark("run", 4), fence=1)
    push(store, FIDS, mark=Mark("run", 2))
    assert set(level(readers[0], FIDS[:2000])) == {2}
    import_store("good.parquet", new_lasting_store.url, replace=True).close()
    assert (level(store, FIDS), store.generation) == (GOOD, 2)


def test_replacement_that_was_cut_off_between_shards_is_finished_by_the_next_reader(start_redis, stack, monkeypatch):
    redis = start_redis()
    store = stack.enter_context(open_store(redis.url, make_spec(**EXACT), shards=4))
    good_then_bad(store)
    store._maintenance.stop()

    def cut_off(self, generation):
        if self._pipeline.run(self._heads[2], scripts.REPLACE, generation, HASHES):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RedisBackend, "finish_replacing", cut_off)
        import_store("good.parquet", redis.url, replace=True)
    assert level(store, FIDS) == GOOD
    assert (store.get_blob("model").data, redis.client.keys("*replacement*")) == (b"good", [])


def test_replacement_that_was_cut_off_while_it_was_filled_changes_nothing(new_lasting_store, monkeypatch):
    store = new_lasting_store(**EXACT)
    good_then_bad(store)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(restore, "_finish", lambda *arguments: 1 / 0)
        import_store("good.parquet", new_lasting_store.url, replace=True)
    assert level(store, FIDS) == BAD
    import_store("good.parquet", new_lasting_store.url, replace=True).close()
    assert level(store, FIDS) == GOOD


def test_rollback_keeps_the_blobs_that_are_not_exported(new_lasting_store):
    store = new_lasting_store(**EXACT)
    good_then_bad(store)
    version = store.put_blob("status", b"paused", exported=False)
    import_store("good.parquet", new_lasting_store.url, replace=True).close()
    assert store.get_blob("status")[::2] == (version, b"paused")


def test_rollback_keeps_a_slot_that_was_added_since_and_refuses_another_spec(stack):
    store = stack.enter_context(open_store("data", make_spec(**EXACT)))
    good_then_bad(store)
    table = store.spec.to_dict()
    store.apply(Spec.from_dict(table | {"slots": table["slots"] | {"city": {"id": 3}}}))
    push(store, ids(1, slot=3))
    import_store("good.parquet", "data", replace=True).close()
    assert level(store, np.concatenate([ids(1), ids(1, slot=3)])) == [1, 0]
    with open_store("memory://", make_spec(name=store.spec.name, dim=2)) as other:
        export_store(other, "other.parquet")
    with pytest.raises(SpecMismatch):
        import_store("other.parquet", "data", replace=True)
    assert len(store) == 2000


def test_running_process_refuses_while_lost_data_is_being_restored(start_redis, stack, monkeypatch):
    redis, real = start_redis(), restore._finish
    store = stack.enter_context(open_store(redis.url, make_spec(**EXACT), shards=3))
    good_then_bad(store)
    redis.client.delete(store._backend._heads[1])

    def finish(*arguments):
        for call in (lambda: store.lookup(FIDS[-9:]), lambda: push(store, FIDS), store.stats):
            with pytest.raises(StoreUnavailable, match="not finished"):
                call()
        real(*arguments)

    monkeypatch.setattr(restore, "_finish", finish)
    import_store("good.parquet", f"{redis.url}?shards=3", replace=True).close()
    assert level(store, FIDS) == GOOD
