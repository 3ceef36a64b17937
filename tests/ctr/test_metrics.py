import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from fidstore.common.auc import auc
from fidstore.ctr import Metrics, TaskMetrics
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


def test_each_task_is_scored_on_the_examples_that_have_its_label():
    chances = RANDOM.uniform(0.1, 0.9, 4000)
    values = 1e9 + 10 * chances  # a large mean must cost no precision
    labels = np.stack([RANDOM.random(4000) < chances, values + RANDOM.normal(size=4000)], axis=1)
    labels[RANDOM.random(labels.shape) < 0.3] = np.nan
    weights = RANDOM.random(4000)
    metrics = TaskMetrics({"click": "bce", "seconds": "mse"})
    for part in np.split(np.arange(4000), 40):
        metrics.add(np.stack([chances, values], axis=1)[part], labels[part], weights[part], part.astype(np.uint64) // 5)
    click, seconds = metrics.whole().values()
    has_click, has_seconds = ~np.isnan(labels.T)
    assert (metrics.examples, click.rows, seconds.rows) == (4000, has_click.sum(), has_seconds.sum())
    expected = log_loss(labels[has_click, 0], chances[has_click], sample_weight=weights[has_click])
    assert (click.log_loss, click.rmse, seconds.auc) == (pytest.approx(expected), None, None)
    observed = labels[has_seconds, 1]
    for rmse, predicted in [(seconds.rmse, values[has_seconds]), (seconds.base_rmse, seconds.mean_label)]:
        assert rmse**2 == pytest.approx(np.average((observed - predicted) ** 2, weights=weights[has_seconds]))


@pytest.mark.parametrize(
    ("loss", "guess", "truth", "guessed_rows"),
    [("bce", 0.2, 0.01, 200), ("bce", 0.2, 0.99, 200), ("bce", 0.2, 0.3, 0), ("mse", 0, 0.9, 200), ("mse", 0, 0.1, 0)],
)
def test_blind_guess_is_left_out_of_the_loss_only_if_far_off(loss, guess, truth, guessed_rows):
    labels = (np.arange(200) < 200 * truth).astype(float)
    metrics = Metrics(loss=loss)
    metrics.expects_guess = True
    metrics.add(np.full(200, guess), np.full(200, np.nan))  # which tells the model nothing
    for predicted in (guess, truth):
        metrics.add(np.full(200, predicted), labels)
    scores = metrics.whole()
    assert (scores.rows, scores.guessed_rows) == (400, guessed_rows)
    assert scores.mean_prediction == pytest.approx(truth if guessed_rows else (guess + truth) / 2)
    metrics.add(np.full(200, guess), labels)  # a model that has seen labels answers for its errors
    assert metrics.whole().guessed_rows == guessed_rows
