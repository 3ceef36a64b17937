"""Counts for several tasks."""

import numpy as np
import pytest

from fidstore.featurizer import Featurizer, InputError, Spec
from fidstore.store import SpecMismatch, open_store
from fidstore.store.ownership import Ownership

from .rows import ids

TASKS = {"click": {}, "like": {}, "seconds": {"loss": "mse"}}
COUNTED = {"counts": True, "half_lives": [5, 200], "tasks": TASKS}
SLOTS = {"user": {"id": 1}, "item": {"id": 2, "mode": "hash", "budget": "30KB"}, "tags": {"id": 3, "dim": 2}}


def examples(count, seed=0):
    """Return FIDs of one slot, and their labels, of which a third are missing."""
    random = np.random.default_rng(seed)
    labels = np.column_stack([random.integers(2, size=(count, 2)), random.normal(0, 50, count)])
    labels[random.random(labels.shape) < 1 / 3] = np.nan
    return ids(*random.integers(4, size=count).tolist()), labels


def counts_by_definition(wanted, fids, labels):
    counts = np.zeros((len(wanted), 3, 2, 2))
    for fid, own in zip(fids, labels, strict=True):
        if not np.isnan(own).all():
            counts *= 0.5 ** (1 / np.array(COUNTED["half_lives"]))
            counts[wanted == fid, :, 0] += ~np.isnan(own)[:, None]
            counts[wanted == fid, :, 1] += np.nan_to_num(own)[:, None]
    return counts


def test_each_task_counts_the_labels_that_it_has(new_store):
    store = new_store(SLOTS, **COUNTED)
    fids, labels = examples(60)
    for part in (slice(0, 7), slice(7, 60)):
        store.update(fids[part], np.zeros((len(fids[part]), 4)), labels=labels[part])
    wanted = ids(0, 1, 2, 3, 4)
    expected = counts_by_definition(wanted, fids, labels)
    np.testing.assert_allclose(store.lookup(wanted, counts=True)[1], expected, rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(store.explain(int(wanted[1])).counts, expected[1], rtol=1e-4, atol=1e-3)


def test_batch_brings_the_labels_of_all_tasks(memory_store):
    store = memory_store(SLOTS, **COUNTED | {"half_lives": [10**12]})
    batch = Featurizer(store.spec)([{"user": "a", "item": "b", "tags": ["c", "d"], "click": 1, "seconds": -3}])
    store.update(batch, np.zeros((4, 4)))
    counted = [[1, 1], [0, 0], [1, -3]]
    assert store.lookup(batch, counts=True)[1][..., 0].tolist() == [counted, [[0, 0]] * 3, counted, counted]


def test_ranks_count_as_one_process_would(memory_store):
    store = memory_store(SLOTS, **COUNTED)
    ownership = Ownership(store, 0, 1)
    fids, labels = examples(40)
    contributions = []
    for part in (slice(0, 25), slice(25, 40)):
        update = store.check_update(fids[part], np.zeros((len(fids[part]), 4)), labels=labels[part])
        contributions.append(ownership.contribution(update, ownership.route(update.fids, None)))
    store.update_all([ownership.own_update(contributions, "step")])
    expected = counts_by_definition(fids, fids, labels)
    np.testing.assert_allclose(store.lookup(fids, counts=True)[1], expected, rtol=1e-4, atol=1e-3)


def test_counts_survive_export_and_import(fidstore):
    fids, labels = examples(20)
    with open_store("first", Spec.from_dict({"dim": 4, "slots": SLOTS, **COUNTED})) as store:
        store.update(fids, np.zeros((20, 4)), labels=labels)
        counts = store.lookup(fids, counts=True)[1]
    fidstore("export", "backup.parquet", "--store", "first")
    fidstore("import", "backup.parquet", "--store", "second")
    with open_store("second") as store:
        assert [target.name for target in store.spec.targets] == list(TASKS)
        np.testing.assert_array_equal(store.lookup(fids, counts=True)[1], counts)


@pytest.mark.parametrize(
    ("labels", "message"),
    [([1], r"shape \(1, 3\)"), ([[0, 2, 0]], '0 to 1 for the task "like"'), ([[0, 0, 1e20]], 'task "seconds"')],
)
def test_wrong_labels_are_refused(memory_store, labels, message):
    with pytest.raises(InputError, match=message):
        memory_store(SLOTS, **COUNTED).update(ids(1), np.zeros((1, 4)), labels=labels)


@pytest.mark.parametrize(
    "tasks",
    [{"click": {}}, dict(reversed(TASKS.items())), TASKS | {"buy": {}}, TASKS | {"like": {"loss": "mse"}}],
    ids=["fewer", "reordered", "more", "another loss"],
)
def test_other_tasks_are_refused_by_apply_and_open(tasks):
    spec = Spec.from_dict({"slots": SLOTS, **COUNTED})
    other = Spec.from_dict(spec.to_dict() | {"tasks": tasks})
    with open_store("data", spec) as store, pytest.raises(SpecMismatch, match="change the tasks"):
        store.apply(other)
    with pytest.raises(SpecMismatch, match="tasks"):
        open_store("data", other)


def test_apply_changes_the_column_of_a_task(memory_store):
    store = memory_store(SLOTS, **COUNTED)
    like = {"column": "rating", "positive": ">=4"}
    store.apply(Spec.from_dict(store.spec.to_dict() | {"tasks": TASKS | {"like": like}}))
    assert store.spec.targets[1].column == "rating"
