import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from fidstore.common.auc import auc
from fidstore.ctr import Metrics
from fidstore.featurizer import InputError

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("centre", [0, -6])
def test_scores_match_scikit_learn(centre):
    predicted = 1 / (1 + np.exp(-RANDOM.normal(centre, 1, 50_000)))
    labels = RANDOM.random(50_000) < predicted
    weights = RANDOM.random(50_000)
    metrics = Metrics(window=10_000)
    for part in np.split(np.arange(50_000), 100):
        metrics.add(predicted[part], labels[part], weights[part])
    for scores in (metrics.whole(), metrics.recent()):
        p, y, w = (each[-scores.rows :] for each in (predicted, labels, weights))
        base = log_loss(y, np.full(len(y), np.average(y, weights=w)), sample_weight=w)
        assert scores.auc == pytest.approx(roc_auc_score(y, p, sample_weight=w), abs=1e-4)
        assert scores.log_loss == pytest.approx(log_loss(y, p, sample_weight=w))
        assert scores.normalised_entropy == pytest.approx(scores.log_loss / base)
        assert scores.calibration == pytest.approx(p @ w / (y @ w))
    assert (metrics.whole().rows, metrics.recent().rows) == (50_000, 11_000)


def test_group_auc_is_the_mean_within_groups_that_have_both_labels():
    groups = np.sort(RANDOM.integers(200, size=1000)).astype(np.uint64)
    predicted = RANDOM.integers(1, 6, 1000) / 6
    labels = RANDOM.random(1000) < 0.3
    metrics = Metrics()
    metrics.add(predicted, labels, groups=groups)
    mixed = [rows for rows in (groups == group for group in range(200)) if len(set(labels[rows])) == 2]
    expected = np.average([roc_auc_score(labels[rows], predicted[rows]) for rows in mixed], weights=np.sum(mixed, 1))
    assert metrics.whole().group_auc == pytest.approx(expected)


def test_undefined_scores_are_none():
    metrics = Metrics()
    assert metrics.whole().log_loss is None
    metrics.add(np.array([0.0, 1.0]), np.zeros(2))
    assert (metrics.whole().auc, metrics.whole().calibration) == (None, None)


def test_exact_auc_matches_scikit_learn_with_ties_and_weights():
    predicted = RANDOM.integers(20, size=500)
    labels = RANDOM.random(500) < predicted / 20
    weights = RANDOM.random(500)
    expected = roc_auc_score(labels, predicted, sample_weight=weights)
    assert auc(predicted, weights * labels, weights * ~labels) == pytest.approx(expected)


@pytest.mark.parametrize(
    "arguments",
    [([0.5], [0, 1]), ([[0.5], [0.5]], [0, 1]), ([np.nan], [1]), ([0.5], [1], [1, 1]), ([0.5], [1], None, [7, 7])],
)
def test_misshapen_batch_is_refused_and_not_counted(arguments):
    metrics = Metrics()
    with pytest.raises(InputError, match="each row"):
        metrics.add(*arguments)
    assert metrics.whole().rows == 0
