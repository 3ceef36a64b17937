"""Marks, fences, and updates that share a commit."""

from contextlib import nullcontext

import numpy as np
import pytest

from fidstore.featurizer import InputError
from fidstore.store import Mark, StoreError, StoreFull, StoreUnavailable, VersionConflict, open_store
from fidstore.store.backends.base import Status
from fidstore.store.shard.commit import MOST_CONFLICTS
from fidstore.store.shard.metadata import REMEMBERED_RUNS

from ...conftest import make_spec
from ..rows import EXACT, ids, level, push

FIDS = ids(*range(40))


def test_mark_of_an_earlier_run_is_still_a_repeat(new_store):
    store = new_store(**EXACT)
    runs = ["a", *(f"other {number}" for number in range(REMEMBERED_RUNS))]
    for run in runs:
        assert not push(store, FIDS, mark=Mark(run, 1)).repeated
    other = new_store.again(store)
    assert push(other, FIDS, mark=Mark("a", 1)).repeated
    assert not push(other, FIDS, mark=Mark("a", 2)).repeated
    assert push(store, FIDS, mark=Mark(runs[-1], 1)).repeated
    assert set(level(store, FIDS)) == {len(runs) + 1}


def test_writer_with_a_lower_fence_is_refused_though_its_cache_is_old(new_store):
    paused = new_store(**EXACT)
    push(paused, FIDS, fence=1)
    successor = new_store.again(paused)
    push(successor, [], fence=successor.stats().fence + 1)
    with pytest.raises(VersionConflict, match="taken this namespace over"):
        push(paused, FIDS, fence=1)
    push(successor, FIDS, fence=2)
    push(paused, FIDS)  # a writer with no fence is not concerned
    assert (set(level(paused, FIDS)), paused.stats().fence) == ({3}, 2)


def test_guarded_blob_is_not_overwritten_by_accident(new_store):
    store = new_store()
    assert [store.put_blob("model", b"mine") for _ in range(2)] == [1, 2]
    store.put_blob("model", b"a trainer's", guarded=True)
    with pytest.raises(InputError, match="guarded"):
        store.put_blob("model", b"mine")
    assert store.get_blob("model").data == b"a trainer's"
    assert store.put_blob("model", b"on purpose", replaces=3) == 4


def random_updates(store):
    random = np.random.default_rng(0)
    for step in range(30):
        fids = ids(*random.integers(20, size=8)) + (random.integers(2, size=8) << 48)
        gradients = random.normal(size=(8, 4))
        if step == 7:
            gradients[0] = np.nan
        if step == 11:
            gradients[:] = 3e38
        request_id = f"request {3 if step == 19 else step}"
        yield store.check_update(fids, gradients, labels=fids % 2, time=1000 + 4 * step, request_id=request_id)


def test_updates_that_share_a_commit_give_what_they_would_one_by_one(new_store, memory_store):
    slots = {"user": {"id": 1, "min_count": 2, "counts": True}, "item": {"id": 2, "mode": "tiered", "budget": "2KB"}}
    together, alone = (make(slots, time="t", ttl="30s", optimizer="adam") for make in (new_store, memory_store))
    first = list(random_updates(together))[5]
    together.update_all([first])  # so that one in the middle of the group is a repeat
    alone.update_all([first])
    results = together.update_all(list(random_updates(together)))
    expected = [alone.update_all([update])[0] for update in random_updates(alone)]
    assert [place for place, result in enumerate(results) if isinstance(result, InputError)] == [7, 11]
    assert [place for place, result in enumerate(results) if getattr(result, "repeated", False)] == [5, 19]
    assert list(map(str, results)) == list(map(str, expected))
    fids = np.concatenate([ids(*range(20)), ids(*range(20), slot=2)])
    for got, wanted in zip(together.lookup(fids, counts=True), alone.lookup(fids, counts=True), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-3, atol=1e-5)
    for store in (together, alone):
        store.sweep()
    assert (len(together), together.stats().waiting) == (len(alone), alone.stats().waiting)


def test_updates_that_wait_together_are_one_log_entry(stack):
    store = stack.enter_context(open_store("data", make_spec(**EXACT)))
    store.update_all([store.check_update(FIDS, -np.ones((40, 4))) for _ in range(50)])
    assert store._cache.logs[0].head.number == 1
    assert set(level(stack.enter_context(open_store("data")), FIDS)) == {50}


@pytest.mark.parametrize("reached", [[0], [1, 3], [0, 1, 2]])
@pytest.mark.parametrize("named", [{"mark": Mark("new", 1)}, {"request_id": "new"}])
def test_update_that_reached_any_shards_is_finished_by_its_mark_or_id(reached, named, shared_redis, stack, monkeypatch):
    spec = make_spec(counts=True, half_lives=[50], **EXACT)
    store, whole = (stack.enter_context(open_store(url, spec, shards=4)) for url in (shared_redis.url, "memory://"))
    real = store._backend.append

    def append(appends, needs_room):
        real([each for each in appends if each.shard in reached], needs_room)
        return [Status.APPENDED if each.shard in reached else StoreError("cut off") for each in appends]

    for each in (store, whole):
        push(each, FIDS, labels=FIDS % 2, mark=Mark("old", 9))
    monkeypatch.setattr(store._backend, "append", append)
    with pytest.raises(StoreError, match="cut off"):
        push(store, FIDS, labels=FIDS % 2, **named)
    store = stack.enter_context(open_store(shared_redis.url, spec))
    assert (store.stats().mark, store.stats().partial_mark) == (Mark("old", 9), named.get("mark"))
    for each in (store, whole):
        push(each, FIDS, labels=FIDS % 2, **named)
    assert (store.stats().mark, store.stats().partial_mark) == (named.get("mark", Mark("old", 9)), None)
    for got, wanted in zip(store.lookup(FIDS, counts=True), whole.lookup(FIDS, counts=True), strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_write_that_changes_nothing_in_its_first_shard_locks_the_one_that_conflicts(shared_redis, stack, monkeypatch):
    store, locked = stack.enter_context(open_store(shared_redis.url, make_spec(), shards=2)), []
    push(store, FIDS[store.shards_of(FIDS) == 1])
    store._maintenance.stop()
    monkeypatch.setattr(store._backend, "append", lambda appends, needs_room: [Status.CONFLICT] * len(appends))
    monkeypatch.setattr(
        store._backend, "write_lock", lambda shard, conflicts: locked.append(shard) or nullcontext(True)
    )
    with pytest.raises(StoreUnavailable, match="write conflicts"):
        store.erase(FIDS)
    assert locked == [0] + [1] * MOST_CONFLICTS


def test_lookup_goes_on_when_only_some_shards_can_take_its_renewal(shared_redis, stack, monkeypatch):
    store = stack.enter_context(open_store(shared_redis.url, make_spec(time="t", ttl="100s", **EXACT), shards=2))
    push(store, FIDS, time=1000)
    push(store, [], time=1050)
    real = store._backend.append
    monkeypatch.setattr(
        store._backend, "append", lambda appends, room: [*real(appends[:1], room), StoreFull("MISCONF")]
    )
    assert set(level(store, FIDS)) == {1}
    monkeypatch.undo()
