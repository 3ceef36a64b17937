import numpy as np
import pytest

from fidstore.ctr import Metrics
from fidstore.ctr.training.verdict import judge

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
