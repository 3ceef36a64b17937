import numpy as np
import pytest

from fidstore.ctr import Metrics
from fidstore.ctr.training.scoreboard import Scoreboard
from fidstore.ctr.training.verdict import judge
from fidstore.featurizer import Featurizer

RANDOM = np.random.default_rng(0)
CHANCES = RANDOM.uniform(0.02, 0.4, 8000)
LABELS = (RANDOM.random(8000) < CHANCES).astype(float)
VALUES = 100 * CHANCES + RANDOM.normal(size=8000)


@pytest.mark.parametrize(
    ("loss", "predicted", "labels", "level", "words"),
    [
        ("bce", CHANCES, LABELS, "good", "Learning: log-loss is"),
        ("bce", 0.2 + CHANCES / 100, RANDOM.permutation(LABELS), "bad", "No better than the base rate"),
        ("bce", CHANCES / 10, LABELS, "warning", "probabilities are poor"),
        ("bce", CHANCES * 0.7, LABELS, "warning", "times the positives"),
        ("bce", CHANCES[:100], LABELS[:100], "unknown", "only 100 examples"),
        ("bce", CHANCES, LABELS * 0, "unknown", "0 of 8,000"),
        ("mse", 100 * CHANCES, VALUES, "good", "Learning: RMSE is"),
        ("mse", 21 + CHANCES, RANDOM.permutation(VALUES), "bad", "No better than the mean"),
        ("mse", CHANCES, VALUES * 0 + 3, "unknown", "same value"),
    ],
)
def test_verdict_says_whether_the_model_beats_a_constant(loss, predicted, labels, level, words):
    metrics = Metrics(loss=loss)
    metrics.add(predicted, labels)
    verdict = judge(metrics.whole())
    assert verdict.level == level
    assert words in verdict.text


@pytest.mark.parametrize(("rate", "negative_rate"), [(0.0004, 1), (0.1, 0.001)])
def test_very_rare_label_is_judged_too(memory_store, rate, negative_rate):
    store = memory_store({"item": {"id": 1}}, label="click")
    scoreboard = Scoreboard(store, {"click": "bce"}, negative_rate)
    chances = np.tile([0.1, 1.9], 1000) * rate
    odds = negative_rate * chances / (1 - chances)
    random = np.random.default_rng(0)
    for _ in range(round(0.1 / rate)):
        rows = {"item": np.zeros(2000, int), "click": (random.random(2000) < chances).astype(int)}
        scoreboard.add(Featurizer(store.spec)(rows), odds / (1 + odds))
    assert scoreboard.health()["click"].verdict.level == "good"
