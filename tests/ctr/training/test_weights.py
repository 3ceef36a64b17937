import numpy as np
import pytest

from fidstore.ctr import Trainer
from fidstore.ctr.training.weights import RecentWeights

from ..clicks import CLICKS, WEIGHTED, learn, weighted

ROWS = CLICKS[:3000]


def bounded(labels, weights, size=256):
    recent = RecentWeights()
    parts = []
    for start in range(0, len(labels), size):
        batch = np.float32(weights[start : start + size])
        recent = recent.with_batch(np.float32(labels[start : start + size]), batch)
        parts.append(recent.bound(batch))
    return np.concatenate(parts)


@pytest.mark.parametrize("model", ["lr", "dcn"])
@pytest.mark.parametrize(
    ("usual", "absurd", "places", "size"),
    [
        (1, 1e9, [1500], 256),
        (1, 1e6, [0], 256),
        (1, 1e9, [0], 1),
        (1, 1e4, [3, 4, 5, 6, 7, 2999], 256),
        (1, 1e9, range(2000, 2020), 256),
        (1e-4, 10, [700], 256),
    ],
)
def test_absurd_weights_leave_the_model_counts_and_scores_as_without_them(
    memory_store, model, usual, absurd, places, size
):
    rows = ROWS if size > 1 else ROWS[:40]
    weights = np.full(len(rows), float(usual))
    clean, hit = (Trainer(memory_store(**WEIGHTED), model=model) for _ in range(2))
    expected = learn(clean, weighted(rows, weights), size)
    weights[list(places)] = absurd
    np.testing.assert_array_equal(learn(hit, weighted(rows, weights), size), expected)
    batch = clean.network.featurizer(rows)
    np.testing.assert_array_equal(hit.store.lookup(batch, counts=True)[1], clean.store.lookup(batch, counts=True)[1])
    assert hit.metrics.whole() == clean.metrics.whole()
    assert (hit.bounded_weights, clean.bounded_weights) == (len(places), 0)


@pytest.mark.parametrize("size", [1, 256])
@pytest.mark.parametrize(("negative_share", "negative_weight"), [(0.5, 100), (0.002, 100), (0.04, 1000), (0.9, 0.001)])
def test_weights_of_down_sampling_stay_exact(size, negative_share, negative_weight):
    labels = np.random.default_rng(0).random(3000) >= negative_share
    weights = np.float32(np.where(labels, 1, negative_weight))
    np.testing.assert_array_equal(bounded(labels, weights, size), weights)


def test_large_units_heavy_tails_and_zeros_stay_exact():
    random = np.random.default_rng(0)
    labels = random.random(20_000) < 0.3
    for weights in (np.full(20_000, 1e9), random.lognormal(5, 1.5, 20_000), labels * 1e5, np.zeros(20_000)):
        np.testing.assert_array_equal(bounded(labels, weights), np.float32(weights))


def test_lasting_change_of_unit_is_followed():
    labels = np.random.default_rng(0).random(20_000) < 0.3
    weights = np.where(np.arange(20_000) < 15_000, 1, 1e6)
    np.testing.assert_array_equal(bounded(labels, weights)[16_000:], 1e6)


def test_restored_trainer_still_knows_the_streams_unit(memory_store):
    first = Trainer(memory_store(**WEIGHTED), model="lr")
    learn(first, weighted(ROWS, 1e5))
    second = Trainer(first.store, model="lr")
    second.restore(first.state())
    second.learn(weighted(ROWS[:1], 1e5))
    second.learn(weighted(ROWS[:1], 1e9))
    assert second.bounded_weights == 1
    assert second.network.base_rate.mean_weight == pytest.approx(1e5)
