"""Several tasks, and squared loss."""

from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

from fidstore.ctr import Trainer
from fidstore.ctr.network.deep import DeepCore
from fidstore.ctr.network.growing import grow
from fidstore.featurizer import InputError

from ..clicks import MODELS, learn
from ..views import SLOTS, SPEC, errors, views

VIEWS = views(10_000)
UNSEEN = views(2000, seed=1)
SECONDS = {"slots": SLOTS, "tasks": {"seconds": {"loss": "mse"}}, "counts": True}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("counts", "worst"), [(True, 0.35), (False, 0.6)])
def test_every_task_is_learned(memory_store, model, counts, worst):
    trainer = Trainer(memory_store(**SPEC | {"counts": counts}), model=model)
    assert learn(trainer, VIEWS).shape == (10_000, 3)
    assert errors(trainer.predict(UNSEEN), UNSEEN).max() < worst


def test_one_lookup_and_one_update_serve_all_tasks(memory_store, monkeypatch):
    trainer = Trainer(memory_store(**SPEC))
    calls = Mock()
    for name in ("lookup", "update"):
        calls.attach_mock(Mock(wraps=getattr(trainer.store, name)), name)
        monkeypatch.setattr(trainer.store, name, getattr(calls, name))
    trainer.learn(VIEWS[:100])
    assert [name for name, _, _ in calls.mock_calls] == ["lookup", "update"]


@pytest.mark.parametrize("dim", [2, 8])  # with 2, there are more tasks than coordinates
def test_linear_model_learns_each_task_as_it_would_in_torch(memory_store, dim):
    plain, in_torch = (Trainer(memory_store(**SPEC, dim=dim), model="lr") for _ in range(2))
    network = in_torch.network
    network.core = DeepCore("lr", network.shape, [], "cpu", 0)
    in_torch.learner = network.core.learner(network.last_layer, network.base_rate, 0)
    np.testing.assert_allclose(learn(plain, VIEWS[:2000]), learn(in_torch, VIEWS[:2000]), atol=1e-4)


@pytest.mark.parametrize(("scale", "offset"), [(1e-8, 0), (1e6, -3e8), (1, 1e4)])
def test_unit_of_a_value_does_not_matter(memory_store, scale, offset):
    predicted = []
    for rows in (VIEWS[:4000], VIEWS[:4000].with_columns(pl.col("seconds") * scale + offset)):
        trainer = Trainer(memory_store(**SECONDS))
        learn(trainer, rows)
        predicted.append(trainer.predict(UNSEEN))
    assert predicted[0].shape == (2000,)
    assert predicted[0].std() > 1
    np.testing.assert_allclose((predicted[1] - offset) / scale, predicted[0], atol=0.15)


@pytest.mark.parametrize("at", [5, 3000])
def test_one_absurd_value_does_not_wreck_its_task(memory_store, at):
    trainer = Trainer(memory_store(**SPEC), model="lr")
    learn(trainer, VIEWS.with_columns(VIEWS["seconds"].clone().scatter(at, 1e11)))
    assert errors(trainer.predict(UNSEEN), UNSEEN).max() < 0.5


def test_value_that_never_varies_is_predicted(memory_store):
    trainer = Trainer(memory_store(**SPEC))
    learn(trainer, VIEWS[:3000].with_columns(seconds=pl.lit(19.99)))
    assert trainer.predict(UNSEEN)[:, 2] == pytest.approx(19.99, rel=1e-4)


@pytest.mark.parametrize("task", ["click", "seconds"])
def test_task_whose_labels_begin_late_is_learned(memory_store, task):
    trainer = Trainer(memory_store(**SPEC))
    learn(trainer, VIEWS.with_columns(pl.when(pl.int_range(10_000) >= 3000).then(task).alias(task)))
    assert trainer.network.base_rate.rows == 10_000
    assert errors(trainer.predict(UNSEEN), UNSEEN).max() < 0.4


def test_down_sampling_by_the_first_task_biases_no_task(memory_store):
    rows = views(20_000).with_columns(pl.col("like").fill_null(0), pl.col("seconds") + 10 * pl.col("click"))
    kept = rows.filter((pl.col("click") == 1) | pl.Series(np.random.default_rng(0).random(len(rows)) < 0.25))
    trainer = Trainer(memory_store(**SPEC), model="lr", negative_rate=0.25)
    learn(trainer, kept)
    means = rows.select("click", "like", "seconds").mean().row(0)
    assert (np.abs(trainer.predict(rows).mean(0) - means) < [0.03, 0.02, 0.4]).all()  # else off by .3, .1 and 3


def test_negative_rate_needs_a_binary_first_task(memory_store):
    with pytest.raises(InputError, match="squared"):
        Trainer(memory_store(**SECONDS), negative_rate=0.5)


def test_weights_count_in_every_task(memory_store):
    rows = pl.DataFrame({"user": ["a"] * 2, "click": [1, 0], "like": [0, 1], "seconds": [10, 20], "w": [900, 100]})
    trainer = Trainer(memory_store(**SPEC | {"slots": {"user": {"id": 1}}}, weight="w"), model="lr")
    learn(trainer, pl.concat([rows] * 2000))
    assert trainer.predict({"user": ["a"]})[0] == pytest.approx([0.9, 0.1, 11], abs=0.05)


@pytest.mark.parametrize("model", ["lr", "deepfm"])
def test_restored_trainer_predicts_every_task_as_one_that_never_stopped(memory_store, model):
    expected = learn(Trainer(memory_store(**SPEC), model=model), VIEWS[:1200], 100)[700:]
    first = Trainer(memory_store(**SPEC), model=model)
    learn(first, VIEWS[:700], 100)
    second = Trainer(first.store, model=model)
    second.restore(first.state())
    second.restore_resume_state(first.resume_state())
    np.testing.assert_array_equal(learn(second, VIEWS[700:1200], 100), expected)


def test_trainer_goes_on_from_the_served_state_alone(memory_store):
    first = Trainer(memory_store(**SPEC))
    learn(first, VIEWS[:8000])
    served = {name: array for name, array in first.state().items() if name.startswith("network.")}
    assert not any("curvature" in name for name in served)
    second = Trainer(first.store, seed=1)
    second.restore(served)
    np.testing.assert_array_equal(second.predict(UNSEEN), first.predict(UNSEEN))
    assert errors(learn(second, VIEWS[8000:]), VIEWS[8000:]).max() < 0.45


@pytest.mark.parametrize("model", [*MODELS, "din"])
def test_added_slots_change_no_tasks_predictions(memory_store, model):
    history = {"share": "item", "pooling": "none", "split": "|", "column": "user"}
    added = {"wide": {"id": 4, "column": "item", "dim": 12}, "liked": history}
    store = memory_store(**SPEC | {"slots": SLOTS | {"seen": history} | added})
    trainer = Trainer(store, model=model, slots=[*SLOTS, "seen"])
    learn(trainer, VIEWS[:2000])
    before = trainer.predict(UNSEEN)
    design, state = grow(store.spec, trainer.network.design, trainer.state(), added)
    wider = Trainer(store, model=model, slots=design.slots)
    wider.restore(state)
    np.testing.assert_allclose(wider.predict(UNSEEN), before, atol=1e-4)
    learn(wider, VIEWS[2000:4000])
    assert (errors(wider.predict(UNSEEN), UNSEEN) < errors(before, UNSEEN)).all()
