"""The life of a row, on every kind of store."""

import gc
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fidstore.featurizer import Featurizer, InputError, Spec
from fidstore.store import Mark, SpecMismatch, StoreError, VersionConflict
from fidstore.store.warmup import warm_up

from ..servers import wait_until
from .rows import EXACT, ids, initial, level, push

TIMED = {"time": "t", "ttl": "100s", **EXACT}
CLOCK = ids(999, slot=2)


def test_unknown_fid_reads_the_same_small_vector_everywhere_and_makes_no_row(new_store, memory_store):
    store, fids = new_store(dim=16, seed=5), ids(*range(2000))
    vectors = store.lookup(fids)
    assert (vectors.dtype, vectors.shape, len(store)) == (np.float32, (2000, 16), 0)
    assert vectors.std() == pytest.approx(0.01, rel=0.05)
    assert len(np.unique(vectors, axis=0)) == 2000
    np.testing.assert_array_equal(vectors, memory_store(dim=16, seed=5).lookup(fids))
    assert not np.array_equal(vectors, memory_store(dim=16, seed=6).lookup(fids))


def test_duplicates_are_summed_before_one_step(new_store):
    store = new_store(optimizer={"kind": "adagrad", "lr": 1.0, "initial_accumulator": 0.0})
    applied = store.update(ids(1, 2, 1), [[1.0] * 4, [5.0] * 4, [-3.0] * 4])
    np.testing.assert_allclose(store.lookup(ids(1, 2)) - initial(store, ids(1, 2)), [[1] * 4, [-1] * 4], atol=1e-6)
    assert (applied.fids, applied.rows_created, len(store)) == (3, 2, 2)


def test_narrow_slot_is_padded_with_zeros(new_store):
    store = new_store({"narrow": {"id": 1, "dim": 2}, "wide": {"id": 32_767}}, **EXACT)
    fids = np.array([ids(1)[0], 2**63 - 1])
    push(store, fids)
    assert store.lookup(fids).tolist() == [[1, 1, 0, 0], [1, 1, 1, 1]]


def test_empty_calls_work(new_store):
    store = new_store(**TIMED)
    assert store.lookup([]).shape == (0, 4)
    assert store.update([], []).fids == 0


def test_batch_brings_its_time_and_pooled_gradients(new_store):
    store = new_store(**TIMED)
    batch = Featurizer(store.spec)([{"user": ["a", "b"], "item": "c", "t": 500}])
    store.update(batch, {"user": [[-2.0] * 4], "item": [[-3.0] * 4]})
    assert level(store, batch) == [1, 1, 3]
    assert store.stats().clock == 500


def test_row_is_made_by_the_update_that_reaches_min_count(new_store):
    store = new_store(min_count=3, **EXACT)
    other = new_store.again(store)
    push(store, ids(1, 2, 2, 3, 3, 3))
    assert (level(store, ids(1, 2, 3)), len(store), store.stats().waiting) == ([0, 0, 3], 1, 2)
    push(other, ids(1, 2))
    assert (level(store, ids(1, 2, 3)), len(store), store.stats().waiting) == ([0, 1, 3], 2, 1)


def test_occurrences_expire_and_a_retry_does_not_count_again(new_store):
    store = new_store(min_count=2, **TIMED)
    for _ in range(2):
        push(store, ids(1, 2), time=1000, request_id="once")
    push(store, ids(1), time=1100)
    store.sweep()
    assert (len(store), store.stats().waiting) == (0, 1)


def test_expired_row_reads_as_new_and_learns_from_fresh_state(new_store):
    store = new_store(time="t", ttl="100s", optimizer="adam")
    push(store, ids(1), time=1000)
    after_one_step = store.lookup(ids(1))
    push(store, ids(1), by=-50, time=1000)
    push(store, CLOCK, time=1100)
    np.testing.assert_array_equal(store.lookup(ids(1)), initial(store, ids(1)))
    push(store, ids(1), time=1100)
    np.testing.assert_array_equal(store.lookup(ids(1)), after_one_step)


def test_lookups_from_anywhere_keep_a_row(new_store):
    store = new_store(**TIMED)
    reader = new_store.again(store)
    push(store, ids(1, 2), time=1000)
    for now in (1009, 1089, 1169, 1249):
        push(store, CLOCK, time=now)
        assert level(reader, ids(1)) == [1]
    assert level(store, ids(1, 2)) == [1, 0]


def test_each_slot_has_its_own_ttl_and_the_sweep_frees_the_forgotten(new_store):
    store = new_store({"brief": {"id": 1}, "lasting": {"id": 2, "ttl": "never"}}, **TIMED)
    push(store, np.concatenate([ids(*range(5000)), ids(1, slot=2)]), time=1000)
    store.sweep()
    push(store, ids(7, 6000), time=1050)
    push(store, CLOCK, time=1120)
    store.sweep()
    assert [region.rows for region in new_store.again(store).stats().regions] == [2, 2]
    assert level(store, ids(7, 8)) + level(store, ids(1, slot=2)) == [2, 0, 1]


def test_wall_clock_forgets_and_sweeps_in_the_background(new_store):
    store = new_store(ttl="2s", **EXACT)
    warm_up(store.spec)  # compiling would take longer than the ttl
    push(store, ids(1, 2))
    started = time.monotonic()
    wait_until(lambda: level(store, ids(1)) == [1] and len(store) == 1)
    assert time.monotonic() - started > 1.6
    assert level(store, ids(1, 2)) == [1, 0]


def test_event_clock_follows_the_median_and_never_goes_back(new_store):
    store = new_store(**TIMED)
    push(store, ids(1), time=[1000, 1010, 9_000_000])
    push(store, ids(2), time=[1020, 9_000_000])
    push(store, ids(3), time=5)
    assert (store.stats().clock, level(store, ids(1, 2, 3))) == (1020, [1, 1, 1])


def test_update_is_seen_at_once_by_another_handle_and_applied_once(new_store):
    store = new_store(**EXACT)
    other = new_store.again(store)
    assert level(other, ids(1)) == [0]
    assert not push(store, ids(1), request_id="a {b} \\ é").repeated
    assert level(other, ids(1)) == [1]
    push(store, ids(1))
    assert push(other, ids(1), request_id="a {b} \\ é").repeated
    assert level(store, ids(1)) == [2]


def test_update_not_past_its_runs_mark_is_a_repeat(new_store):
    store = new_store(**EXACT)
    marks = [Mark("a", 5, "note"), Mark("a", 5), Mark("a", 4), Mark("a", 6), Mark("b", 1, "last")]
    assert [push(store, ids(1), mark=mark).repeated for mark in marks] == [False, True, True, False, False]
    assert (level(store, ids(1)), new_store.again(store).stats().mark) == ([3], marks[-1])


def test_threads_on_two_handles_give_the_exact_sum(new_store):
    store = new_store(**EXACT)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda handle: push(handle, ids(1, 2, 1)), [store, new_store.again(store)] * 50))
    assert level(store, ids(1, 2)) == [200, 100]


def test_bad_update_changes_nothing(new_store):
    store = new_store(min_count=2, **TIMED)
    push(store, ids(1, 1), time=1000)
    before, good, ones = store.stats(), ids(1, 2), np.ones((2, 4))
    cases = [
        (good, np.ones((2, 3)), {}, r"shape \(2, 4\)"),
        (good, [[1.0] * 4, [1.0]], {}, "shape"),
        (good, [["1"] * 4] * 2, {}, "numbers"),
        (good, [[1.0] * 4, [np.nan] * 4], {}, "NaN"),
        (good, ones * 1e39, {}, "NaN or infinity"),
        (ids(1, 1), ones * 3e38, {}, "overflow"),
        ([good[0], 3 << 48], ones, {}, "slot id 3"),
        ([good[0], -1], ones, {}, "slot"),
        ([good[0], 2**64], ones, {}, "64-bit"),
        (good.astype(float), ones, {}, "integers"),
        (good, ones, {"time": None}, "event time"),
        (good, ones, {"time": time.time() + 3600}, "future"),
        (good, ones, {"time": "soon"}, "not a time"),
        (good, ones, {"labels": [0, 2]}, "from 0 to 1"),
    ]
    for fids, gradients, options, message in cases:
        with pytest.raises(InputError, match=message):
            store.update(fids, gradients, **{"time": 1050, "request_id": "same"} | options)
    assert (store.stats().clock, store.stats().regions, level(store, good)) == (1000, before.regions, [2, 0])
    assert not push(store, good, time=1050, request_id="same").repeated


def test_step_that_overflows_the_optimizers_state_changes_nothing(new_store):
    store = new_store()
    with pytest.raises(InputError, match="overflow"):
        store.update(ids(1, 2), [[1.0] * 4, [1e30] * 4])
    assert len(store) == 0


def test_wall_clock_store_refuses_an_event_time(new_store):
    with pytest.raises(InputError, match="wall clock"):
        push(new_store(), ids(1), time=1000)


@pytest.mark.parametrize("mode", ["qr", "binary"])
def test_shared_rows_learn_within_their_budget(new_store, mode):
    slots = {"small": {"id": 1, "mode": mode, "budget": "20KB"}, "whole": {"id": 2}}
    store, targets = new_store(slots, optimizer={"lr": 0.3}), np.random.default_rng(0).normal(size=(20, 4))
    fids = np.ravel([ids(*range(10)), ids(*range(10), slot=2)], order="F")
    for _ in range(60):
        store.update(fids, store.lookup(fids) - targets)
    np.testing.assert_allclose(new_store.again(store).lookup(fids), targets, atol=0.05)
    push(store, ids(*range(50_000)))
    assert 15_000 < store.stats().regions[0].bytes <= 20_000


def test_counts_decay_the_same_at_any_batch_size(new_store):
    random = np.random.default_rng(0)
    fids, labels, weights = ids(*random.integers(5, size=300)), random.integers(2, size=300), random.random(300)
    worth = weights * 0.5 ** (np.arange(300)[::-1] / np.array([[20], [1000]]))
    expected = [[worth @ (fids == fid), worth @ (labels * (fids == fid))] for fid in ids(0, 4, 77)]
    for size in (7, 300):
        store = new_store(counts=True, half_lives=[20, 1000])
        for part in (slice(start, start + size) for start in range(0, 300, size)):
            push(store, fids[part], labels=labels[part], weights=weights[part])
        push(store, fids)
        np.testing.assert_allclose(new_store.again(store).lookup(ids(0, 4, 77), counts=True)[1], expected, rtol=1e-5)


def test_counts_are_committed_once_and_forgotten_with_the_row(new_store):
    slots = {"a": {"id": 1}, "b": {"id": 2, "counts": False}, "c": {"id": 3, "mode": "qr"}}
    store, fids = new_store(slots, counts=True, half_lives=[10**12], **TIMED), np.array([1, 2, 3]) << 48
    for _ in range(2):
        push(store, fids, labels=[1, 1, 1], time=1000, request_id="once")
    assert store.lookup(fids, counts=True)[1][:, :, 0].tolist() == [[1, 1], [0, 0], [0, 0]]
    push(store, CLOCK, time=1100)
    assert not store.lookup(fids, counts=True)[1].any()
    push(store, fids, labels=[0, 0, 0], time=1100)
    assert store.lookup(fids, counts=True)[1][0, :, 0].tolist() == [1, 0]


@pytest.mark.parametrize("optimizer", ["rowwise_adagrad", "ftrl"])
def test_assigned_vector_is_served_and_learns_on_from_there(new_store, optimizer):
    store = new_store(min_count=2, optimizer=optimizer)
    push(store, ids(1, 1), by=1000)
    assert store.assign(ids(1, 2, 1), [[9.0] * 4, [2.0] * 4, [2.0] * 4]).rows_created == 1
    assert level(new_store.again(store), ids(1, 2)) == [2, 2]
    push(store, ids(1, 2))
    first, second = level(store, ids(1, 2))
    assert 2.01 < first == second < 2.1


def test_bad_assignment_changes_nothing(new_store):
    store = new_store({"a": {"id": 1}, "b": {"id": 2, "mode": "qr"}}, **TIMED)
    cases = [
        (ids(1), [[np.nan] * 4], "NaN"),
        (ids(1), [[1.0]], "4 numbers"),
        (ids(1, slot=2), [[1.0] * 4], "no lasting row"),
    ]
    for fids, vectors, message in [*cases, (ids(1), [[1.0] * 4], "Give a time")]:
        with pytest.raises(InputError, match=message):
            store.assign(fids, vectors)
    assert len(store) == 0


def test_blobs_have_versions(new_store):
    store, name = new_store(), "a/b ?c#{d}"
    assert store.get_blob(name) is None
    assert [store.put_blob(name, b"one", replaces=0), store.put_blob(name, b"\x00two")] == [1, 2]
    with pytest.raises(VersionConflict):
        store.put_blob(name, b"late", replaces=1)
    blob = new_store.again(store).get_blob(name)
    assert (blob.version, blob.data) == (2, b"\x00two")
    assert store.get_blob(name, unless_tag=blob.tag) == blob._replace(data=b"")


def test_another_spec_is_refused_by_its_keys(new_store):
    store = new_store(ttl="1d")
    same = Spec.from_dict(store.spec.to_dict() | {"ttl": "24h", "optimizer": {"lr": 0.05}})
    assert new_store.again(store, same).spec == store.spec
    if new_store.kind != "memory":
        changed = Spec.from_dict(store.spec.to_dict() | {"dim": 8, "optimizer": {"lr": 0.5}})
        with pytest.raises(SpecMismatch, match=r"dim from 4 to 8; optimizer\.lr"):
            new_store.again(store, changed)


def test_closed_store_says_so(new_store):
    store = new_store()
    store.close()
    with pytest.raises(StoreError, match="closed"):
        store.lookup(ids(1))


def test_update_keeps_no_hold_on_its_gradients(new_store):
    store, gradients = new_store(), np.ones((2, 4), np.float32)
    held = weakref.ref(gradients)
    gc.disable()  # a cycle would keep a large batch's arrays until the next collection
    try:
        store.update(ids(1, 2), gradients)
        del gradients
        assert held() is None
    finally:
        gc.enable()


def test_first_coordinates_alone_are_read_and_learn(new_store):
    store, fids = new_store(**EXACT), ids(1, 2, 1)
    store.update(fids, [[-1, -2]] * 3, dim=2)
    assert store.lookup(fids[:2]).tolist() == [[2, 4, 0, 0], [1, 2, 0, 0]]
    assert store.lookup(fids, dim=1).tolist() == [[2], [1], [2]]
    with pytest.raises(InputError, match="from 1 to 4"):
        store.lookup(fids, dim=5)


def test_array_of_fids_may_be_used_again_for_others(new_store):
    store, fids = new_store(**EXACT), ids(1, 2)
    store.lookup(fids)
    fids[:] = ids(3, 3)
    push(store, fids)
    assert level(store, ids(1, 2, 3)) == [0, 0, 2]
