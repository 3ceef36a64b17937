"""The area under the ROC curve."""

import math

import numpy as np

from .arrays import Float64Array
from .jit import kernel


def auc(predictions: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> float | None:
    """Return the chance that a positive is ranked above a negative, with a tie as half; None without both.

    `positives` and `negatives` are the weights of each label at each prediction.

    >>> labels = np.array([0, 0, 1, 1])
    >>> auc(np.array([0.1, 0.4, 0.35, 0.8]), labels, 1 - labels)
    0.75
    """
    order = np.argsort(predictions, kind="stable")
    area = sorted_auc(*(np.asarray(each, np.float64)[order] for each in (predictions, positives, negatives)))
    return None if math.isnan(area) else area


@kernel
def sorted_auc(predictions: Float64Array, positives: Float64Array, negatives: Float64Array) -> float:
    """Return the AUC of predictions in rising order, or NaN if it is not defined."""
    right_pairs = 0.0
    lower_negatives = 0.0
    tied_positives = 0.0
    tied_negatives = 0.0
    for i in range(len(predictions)):
        tied_positives += positives[i]
        tied_negatives += negatives[i]
        if i + 1 == len(predictions) or predictions[i + 1] != predictions[i]:
            right_pairs += tied_positives * (lower_negatives + tied_negatives / 2)
            lower_negatives += tied_negatives
            tied_positives = 0.0
            tied_negatives = 0.0
    pairs = positives.sum() * lower_negatives
    return right_pairs / pairs if pairs else np.nan
