import math

import numpy as np
import polars as pl
import pytest

from fidstore.ctr import Metrics, Trainer
from fidstore.ctr.network.deep import DeepCore
from fidstore.simulation import ClickStream

from ..clicks import CLICKS, MODELS, SPEC, learn


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("counts", [True, False])
def test_model_gets_most_of_the_way_to_the_truth(memory_store, model, counts):
    trainer, truth = Trainer(memory_store(**SPEC | {"counts": counts}), model=model), Metrics()
    learn(trainer, CLICKS)
    truth.add(CLICKS["probability"].to_numpy(), CLICKS["click"].to_numpy())
    assert 0.6 < (trainer.metrics.whole().auc - 0.5) / (truth.whole().auc - 0.5) < 1
    assert trainer.metrics.whole().calibration == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("model", MODELS)
def test_shuffled_labels_score_a_half(memory_store, model):
    trainer = Trainer(memory_store(**SPEC), model=model)
    learn(trainer, CLICKS.with_columns(pl.col("click").shuffle(seed=0)))
    assert trainer.metrics.whole().auc == pytest.approx(0.5, abs=0.015)
    assert trainer.metrics.whole().normalised_entropy < 1.01


def test_batchs_predictions_do_not_depend_on_its_labels(memory_store):
    rows = CLICKS[:1024]
    flipped = rows.with_columns(click=pl.when(pl.int_range(1024) < 768).then("click").otherwise(1 - pl.col("click")))
    np.testing.assert_array_equal(*(learn(Trainer(memory_store(**SPEC)), each) for each in (rows, flipped)))


def test_every_store_gives_the_same_predictions(new_store, memory_store):
    settings = SPEC | {"ttl": "100s", "min_count": 2}
    np.testing.assert_array_equal(
        *(learn(Trainer(new(**settings)), CLICKS[:3000]) for new in (new_store, memory_store))
    )


@pytest.mark.parametrize("model", ["fm", "deepfm", "dcn"])
def test_interaction_that_no_linear_model_sees_is_learned_from_a_sequence(memory_store, model):
    random = np.random.default_rng(0)
    item, taste = random.integers(2, size=(2, 30_000))
    seen = [[2 + each] * length for each, length in zip(taste.tolist(), random.integers(1, 5, 30_000), strict=True)]
    slots = {"item": {"id": 1}, "seen": {"share": "item", "pooling": "none"}}
    trainer = Trainer(memory_store(slots, label="y"), model=model)
    learn(trainer, pl.DataFrame({"item": item, "seen": seen, "y": item ^ taste}))
    assert trainer.metrics.recent().auc > 0.95


@pytest.mark.parametrize("model", ["lr", "dcn"])
@pytest.mark.parametrize("slot", [{"encoder": name} for name in ("log", "raw", "youtube", "mlp", "field", "autodis")])
def test_encoder_learns_from_awkward_numbers(memory_store, model, slot):
    random = np.random.default_rng(0)
    x = np.round(random.normal(0, 30, 15_000))
    y = random.random(15_000) < np.where(x > 0, 0.7, 0.2)
    x[::10], x[5000:5002] = math.nan, [1e300, -math.inf]
    trainer = Trainer(memory_store({"x": {"id": 1, "type": "number", **slot}}, label="y"), model=model)
    learn(trainer, pl.DataFrame({"x": x, "y": y}))
    low, high = trainer.predict({"x": [-30, 30]})
    assert low < 0.4 < 0.5 < high


def test_linear_model_learns_as_it_would_in_torch(memory_store):
    plain, in_torch = (Trainer(memory_store(**SPEC), model="lr") for _ in range(2))
    network = in_torch.network
    network.core = DeepCore("lr", network.shape, [], "cpu", 0)
    in_torch.learner = network.core.learner(network.last_layer, network.base_rate, 0)
    np.testing.assert_allclose(learn(plain, CLICKS[:5000]), learn(in_torch, CLICKS[:5000]), atol=1e-5)


def test_last_layer_stays_steady_when_a_column_first_appears_late(memory_store):
    random, rows = np.random.default_rng(0), 150_000
    x = np.where(np.arange(rows) < 140_000, np.nan, random.normal(0, 30, rows))
    y = random.random(rows) < np.where(x > 0, 0.7, 0.2)
    trainer = Trainer(memory_store({"x": {"id": 1, "type": "number", "dense": True}}, label="y"), model="lr")
    predicted = learn(trainer, pl.DataFrame({"x": x, "y": y}))[-8000:]
    assert np.abs(predicted - np.where(x > 0, 0.7, 0.2)[-8000:]).mean() < 0.05


def test_weights_say_how_much_a_row_counts(memory_store):
    rows = pl.DataFrame({"user": ["a", "a", "b", "b"], "y": [1, 0, 1, 0], "w": [900, 100, 0, 500]})
    trainer = Trainer(memory_store(label="y", weight="w", counts=True))
    learn(trainer, pl.concat([rows] * 3000))
    assert trainer.predict({"user": ["a", "b"]}) == pytest.approx([0.9, 0], abs=0.03)


def test_predictions_are_those_of_the_stream_before_down_sampling(memory_store):
    kept = CLICKS.filter((pl.col("click") == 1) | pl.Series(np.random.default_rng(0).random(len(CLICKS)) < 0.25))
    trainer = Trainer(memory_store(**SPEC), negative_rate=0.25)
    learn(trainer, kept)
    unseen = pl.concat(ClickStream(users=200, items=100).chunks(22_000))[20_000:]
    assert trainer.predict(unseen).mean() == pytest.approx(unseen["probability"].mean(), rel=0.2)  # else 0.47
    assert trainer.metrics.whole().calibration == pytest.approx(1, abs=0.05)
    assert trainer.metrics.whole().positive_rate == pytest.approx(CLICKS["click"].mean(), rel=0.05)


def test_rare_clicks_are_calibrated_after_the_first_batch(memory_store):
    rare = CLICKS.with_columns(click=pl.Series(np.random.default_rng(0).random(len(CLICKS)) < 0.002))
    predicted = learn(Trainer(memory_store(**SPEC)), rare)
    assert 0.001 < predicted[256:].mean() < 0.004


@pytest.mark.parametrize("size", [1, 5000])
def test_any_batch_size_learns(memory_store, size):
    trainer = Trainer(memory_store(**SPEC))
    learn(trainer, CLICKS if size > 1 else CLICKS[:1500], size)
    assert trainer.metrics.whole().auc > 0.57


def test_base_rate_follows_a_stream_whose_click_rate_falls(memory_store):
    random = np.random.default_rng(0)
    labels = np.concatenate([random.random(200_000) < 0.4, random.random(100_000) < 0.1])
    trainer = Trainer(memory_store(label="y"), model="lr")
    predicted = learn(trainer, pl.DataFrame({"user": random.integers(50, size=len(labels)), "y": labels}), 2048)
    assert trainer.network.base_rate.rows == 300_000
    assert trainer.network.base_rate.rate == pytest.approx(0.1, abs=0.01)  # the whole stream's is 0.3
    assert predicted[240_000:].mean() == pytest.approx(0.1, abs=0.015)
