import copy

import numpy as np
import pytest
import torch

from fidstore.ctr import RemoteEmbeddings, StepForgotten
from fidstore.featurizer import InputError, fid
from fidstore.store import StoreUnavailable, open_store

from ...conftest import make_spec
from ...store.rows import EXACT, level
from ..outages import lose_first_reply
from .rows import FIDS, ROWS, total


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
    redis = start_redis("--appendonly", "yes", "--appendfsync", "always")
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


def test_step_whose_reply_was_lost_is_applied_once(new_store, monkeypatch):
    store = new_store(**EXACT)
    embeddings = RemoteEmbeddings(store)
    lose_first_reply(monkeypatch, store, "update")
    total(embeddings(ROWS)).mean().backward()
    with pytest.raises(StoreUnavailable):
        embeddings.step()
    assert level(store, FIDS) == [2, 1.5, 0.5]
    embeddings.optimizer.zero_grad()
    assert embeddings.step().repeated
    assert level(store, FIDS) == [2, 1.5, 0.5]


@pytest.mark.parametrize("modules", [1, 2])
@pytest.mark.parametrize("items_first", [False, True])
def test_calls_of_one_mean_loss_share_its_number_of_examples(memory_store, modules, items_first):
    store = memory_store(**EXACT)
    towers = [RemoteEmbeddings(store) for _ in range(modules)]
    calls = {"user": (towers[0], ["a", "b"]), "item": (towers[-1], ["x"] * 10 + ["y"] * 10)}
    vectors = {}
    for slot in sorted(calls, reverse=not items_first):
        tower, values = calls[slot]
        vectors[slot] = tower({slot: values})[slot]
    loss_per_user = -vectors["user"].sum(1) - vectors["item"].reshape(2, -1).sum(1)
    loss_per_user.mean().backward()
    for tower in towers:
        tower.step()
    assert level(store, FIDS) == [1, 10, 10]


def test_accumulated_mean_losses_each_keep_their_own_size(memory_store):
    store = memory_store(**EXACT)
    embeddings = RemoteEmbeddings(store)
    losses = [total(embeddings(ROWS * copies)).mean() for copies in (1, 4)]
    for loss in losses:
        loss.backward()
    embeddings.step()
    assert level(store, FIDS) == [10, 7.5, 2.5]


def test_step_can_be_told_the_number_of_examples(memory_store):
    store = memory_store(**EXACT)
    embeddings = RemoteEmbeddings(store)
    user = embeddings({"user": ["a"]})["user"]
    items = embeddings({"item": ["x", "x", "x", "y"]})["item"]
    (-user - items).sum(1).mean().backward()
    embeddings.step(examples=4)
    assert level(store, FIDS) == [4, 3, 1]


@pytest.mark.parametrize(
    "wrong", [{}, {"time": "soon"}, {"time": 9e9}, {"time": 5, "labels": [1]}, {"time": 5, "labels": [2, 0]}]
)
def test_step_with_a_missing_or_wrong_argument_keeps_the_gradients(memory_store, wrong):
    store = memory_store(time="t", label="y", counts=True, **EXACT)
    embeddings = RemoteEmbeddings(store)
    total(embeddings(ROWS)).mean().backward()
    with pytest.raises(InputError):
        embeddings.step(**wrong)
    embeddings.step(time=5)
    assert level(store, FIDS) == [2, 1.5, 0.5]


def test_gradients_that_are_not_finite_do_not_spoil_later_steps(memory_store):
    store = memory_store(time="t", **EXACT)
    embeddings = RemoteEmbeddings(store)
    (total(embeddings(ROWS)).mean() * torch.nan).backward()
    with pytest.raises(InputError):
        embeddings.step(time=5)
    total(embeddings(ROWS)).mean().backward()
    embeddings.step(time=5)
    assert level(store, FIDS) == [2, 1.5, 0.5]


def test_labelled_calls_are_counted_beside_unlabelled_ones(new_store):
    store = new_store(label="y", counts=True, half_lives=[10**12], **EXACT)
    embeddings = RemoteEmbeddings(store, loss_reduction="sum")
    labelled = embeddings([ROWS[0] | {"y": 1}, ROWS[1] | {"y": 0}])
    (total(labelled).sum() + total(embeddings(ROWS)).sum()).backward()
    embeddings.step()
    assert store.lookup(FIDS, counts=True)[1][:, :, 0].tolist() == [[2, 1], [2, 1], [1, 1]]
    assert level(store, FIDS) == [4, 3, 1]


def test_compiled_model_learns_the_same(memory_store):
    class Model(torch.nn.Module):
        def __init__(self, store):
            super().__init__()
            self.embeddings = RemoteEmbeddings(store)

        def forward(self, rows):
            vectors = self.embeddings(rows)
            return -vectors["user"].sum(1) - vectors["item"].sum((1, 2)) / vectors.lengths["item"]

    store = memory_store({"user": {"id": 1}, "item": {"id": 2, "pooling": "none"}}, **EXACT)
    model = Model(store)
    compiled = torch.compile(model, backend="aot_eager")
    for copies in (1, 1, 2):
        compiled(ROWS * copies).mean().backward()
        model.embeddings.step()
    assert level(store, FIDS) == [8, 6, 2]
