"""A trainer's state through refused batches, outages and restarts."""

import numpy as np
import polars as pl
import pytest
import safetensors.numpy

from fidstore.ctr import Trainer
from fidstore.ctr.network import replay
from fidstore.featurizer import InputError
from fidstore.store import StoreUnavailable, VersionConflict, open_store

from ...conftest import make_spec
from ..clicks import CLICKS, EVERYTHING, MODELS, WEIGHTED, learn, weighted
from ..outages import lose_first_reply

ROWS = weighted(CLICKS[:1500], np.random.default_rng(0).integers(1, 4, 1500))


@pytest.fixture(autouse=True)
def _small_replay_buffer(monkeypatch):
    monkeypatch.setattr(replay, "MAX_EXAMPLES", 450)  # so that the ring wraps round


def all_state(trainer):
    return trainer.state(), trainer.resume_state(), trainer.metrics.whole(), trainer.history.curve()


@pytest.mark.parametrize("url", ["memory://", "folder"])  # on a folder, the dense step runs beside the update
@pytest.mark.parametrize(("model", "settings"), [("lr", WEIGHTED), ("fm", WEIGHTED), ("dcn", EVERYTHING)])
@pytest.mark.parametrize("learned", [0, 700])
def test_refused_batch_leaves_no_trace(stack, memory_store, url, model, settings, learned):
    trainer = Trainer(stack.enter_context(open_store(url, make_spec(**settings))), model=model)
    undisturbed = Trainer(memory_store(**settings), model=model)
    for part in ROWS[:learned].iter_slices(100):
        trainer.learn(part)
        undisturbed.learn(part)
    before = all_state(trainer)
    with pytest.raises(InputError, match="future"):
        trainer.learn(ROWS[-300:].with_columns(pl.lit(9e9).alias(settings["time"])))
    np.testing.assert_equal(all_state(trainer), before)
    np.testing.assert_array_equal(learn(trainer, ROWS[learned:], 100), learn(undisturbed, ROWS[learned:], 100))


def test_trainer_with_an_old_fence_is_refused(memory_store):
    store = memory_store(**WEIGHTED)
    old, new = (Trainer(store, model="lr") for _ in range(2))
    old.fence = 1
    new.fence = 2
    new.learn(ROWS[:10])
    with pytest.raises(VersionConflict):
        old.learn(ROWS[:10])
    assert old.network.base_rate.rows == 0


def test_store_that_goes_away_after_the_update_does_not_fail_the_batch(memory_store, monkeypatch):
    trainer = Trainer(memory_store(**WEIGHTED), model="lr")
    trainer.learn(ROWS)
    lose_first_reply(monkeypatch, trainer.store, "stats")
    trainer.learn(ROWS)
    trainer.learn(ROWS[:10])
    assert [point["rows"] for point in trainer.history.points] == [3010]


def test_subclass_that_repeats_a_store_call_learns_the_batch_once(memory_store, monkeypatch):
    class Retrying(Trainer):
        def _call_store(self, call):
            try:
                return call()
            except StoreUnavailable:
                return call()

    retrying = Retrying(memory_store(**WEIGHTED), model="lr")
    for method in ("lookup", "update"):
        lose_first_reply(monkeypatch, retrying.store, method)
    np.testing.assert_array_equal(learn(retrying, ROWS), learn(Trainer(memory_store(**WEIGHTED), model="lr"), ROWS))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("settings", [WEIGHTED, EVERYTHING])
@pytest.mark.parametrize("stop", [100, 1100])
def test_restored_trainer_predicts_as_one_that_never_stopped(memory_store, model, settings, stop):
    expected = learn(Trainer(memory_store(**settings), model=model), ROWS, 100)[stop:]
    first = Trainer(memory_store(**settings), model=model)
    learn(first, ROWS[:stop], 100)
    second = Trainer(first.store, model=model)
    second.restore(safetensors.numpy.load(safetensors.numpy.save(first.state())))
    second.restore_resume_state(safetensors.numpy.load(safetensors.numpy.save(first.resume_state())))
    np.testing.assert_array_equal(learn(second, ROWS[stop:], 100), expected)
