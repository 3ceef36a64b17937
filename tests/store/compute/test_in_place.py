"""In memory, live rows are stepped where they lie. That must give what a folder's staged records give."""

import numpy as np
import pytest

from fidstore.featurizer import InputError
from fidstore.store import open_store
from fidstore.store.compute import plan

from ...conftest import make_spec
from ..rows import ids, push


@pytest.fixture(autouse=True)
def _even_small_updates_in_place(monkeypatch):
    monkeypatch.setattr(plan, "FEWEST_IN_PLACE", 0)


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "rowwise_adagrad"])
def test_memory_and_a_folder_learn_the_same_bits(optimizer, stack):
    slots = {"user": {"id": 1, "min_count": 2}, "item": {"id": 2, "dim": 19}}
    spec = make_spec(slots, optimizer=optimizer, counts=True, ttl="5s", time="t")
    stores = [stack.enter_context(open_store(url, spec)) for url in ("memory://", "data")]
    random = np.random.default_rng(0)
    for second in range(1, 40):
        fids = np.concatenate([ids(*random.integers(60, size=20), slot=slot) for slot in (1, 2)])
        gradients = random.normal(size=(40, 19)).astype(np.float32)
        labels = random.integers(2, size=40)
        for store in stores:
            for _ in range(2):
                store.update(fids, gradients, labels=labels, time=second, request_id=str(second))
        np.testing.assert_equal(*(store.lookup(fids, counts=True) for store in stores))
    assert stores[0].live_stats() == stores[1].live_stats()


@pytest.mark.parametrize("optimizer", [{"kind": "sgd", "lr": 1e18}, "adagrad", "rowwise_adagrad"])
def test_overflow_of_the_last_row_leaves_the_first_as_it_was(memory_store, optimizer):
    store = memory_store(optimizer=optimizer)
    push(store, ids(1, 2))
    before = store.lookup(ids(1, 2))
    with pytest.raises(InputError, match="overflow"):
        store.update(ids(1, 2), [[1.0] * 4, [1e25] * 4])
    np.testing.assert_array_equal(store.lookup(ids(1, 2)), before)
