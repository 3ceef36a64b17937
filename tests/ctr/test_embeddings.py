import copy

import numpy as np
import pytest
import torch

from fidstore.ctr import RemoteEmbeddings, StepForgotten
from fidstore.featurizer import fid
from fidstore.store import StoreUnavailable, open_store

from ..conftest import make_spec
from ..store.rows import EXACT, level

ROWS = [{"user": "a", "item": ["x", "y"]}, {"user": "a", "item": "x"}]
FIDS = [fid(1, "a"), fid(2, "x"), fid(2, "y")]


def total(vectors):
    return -sum(tensor.sum(1) for tensor in vectors.values())


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_store_gets_the_gradients_of_the_summed_loss(new_store, reduction):
    store = new_store(**EXACT)
    embeddings = RemoteEmbeddings(store, loss_reduction=reduction)
    getattr(total(embeddings(ROWS)), reduction)().backward()
    embeddings.step()
    assert level(store, FIDS) == [2, 1.5, 0.5]
    assert embeddings.step() is None


def test_calls_and_backward_passes_accumulate_into_one_update(memory_store):
    store = memory_store(min_count=3, **EXACT)
    embeddings = RemoteEmbeddings(store, slots=["user"], loss_reduction="sum")
    loss = total(embeddings(ROWS)).sum() + total(embeddings([{"user": "b"}, {"user": "b"}])).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    total(embeddings(ROWS[:1])).sum().backward()
    assert embeddings.step().fids == 5
    assert level(store, [fid(1, "a"), fid(1, "b")]) == [5, 0]


def test_eval_and_no_grad_record_nothing(memory_store):
    embeddings = RemoteEmbeddings(memory_store(label="y"), max_pending=2)
    for _ in range(5):
        embeddings(ROWS)
        with torch.no_grad():
            assert not embeddings(ROWS)["user"].requires_grad
    assert not embeddings.eval()([{"y": None}])["user"].requires_grad
    assert embeddings.step() is None


def test_forgotten_step_is_reported(memory_store):
    embeddings = RemoteEmbeddings(memory_store())
    with pytest.raises(StepForgotten, match="step"):
        for _ in range(100):
            total(embeddings(ROWS)).mean().backward()
    with pytest.warns(UserWarning, match="never sent"):
        embeddings.__del__()
    embeddings.discard()


def test_rows_or_step_give_labels_and_time(memory_store):
    store = memory_store(label="y", weight="w", time="t", counts=True, half_lives=[10**12])
    embeddings = RemoteEmbeddings(store)
    total(embeddings([row | {"y": 1, "t": 10, "w": 2} for row in ROWS])).mean().backward()
    embeddings.step()
    total(embeddings(ROWS)).mean().backward()
    embeddings.step(time=20, labels=torch.tensor([0.0, 1.0]))
    assert (store.stats().clock, store.lookup(FIDS, counts=True)[1][0].tolist()) == (20, [[6], [5]])


def test_module_follows_its_dtype_and_gives_sequence_lengths(memory_store):
    embeddings = RemoteEmbeddings(memory_store({"item": {"id": 1, "pooling": "none"}})).double()
    vectors = embeddings(ROWS)
    assert (vectors["item"].dtype, vectors["item"].shape) == (torch.float64, (2, 2, 4))
    assert vectors.lengths["item"].tolist() == [2, 1]
    vectors["item"].sum().backward()
    assert embeddings.step().rows_created == 2


def test_step_that_failed_is_sent_again_by_the_next(start_redis, stack):
    redis = start_redis()
    store = stack.enter_context(open_store(redis.url, make_spec(**EXACT)))
    embeddings = RemoteEmbeddings(store)
    total(embeddings(ROWS)).mean().backward()
    redis.kill()
    with pytest.raises(StoreUnavailable):
        embeddings.step()
    redis.start()
    embeddings.step()
    np.testing.assert_array_equal(level(store, FIDS), [2, 1.5, 0.5])


def test_vectors_may_be_changed_in_place_and_the_module_copied(memory_store):
    store = memory_store(**EXACT)
    embeddings = RemoteEmbeddings(store)
    vectors = embeddings(ROWS)
    vectors["user"].mul_(3)
    total(vectors).mean().backward()
    twin = copy.deepcopy(embeddings)
    assert (twin.store, twin.step()) == (store, None)
    embeddings.step()
    assert level(store, FIDS) == [6, 1.5, 0.5]
