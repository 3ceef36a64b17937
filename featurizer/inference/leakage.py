"""Whether a column gives the label away, as one that is filled in after the click does."""

import numpy as np

from ...common.arrays import Float32Array, Float64Array
from ...common.auc import auc

_TELLING_AUC = 0.98
_FEWEST_ROWS = 100
_FEWEST_OF_EACH_LABEL = 5
_TRAIN = slice(0, None, 2)
_TEST = slice(1, None, 2)


def gives_label_away(texts: list[str], numbers: Float64Array | None, labels: Float32Array) -> bool:
    """Return whether the column alone ranks the odd examples almost perfectly.

    Three rankings are tried: by the click rate that its value has in the even examples, and by its number either way.
    """
    positives = labels[_TEST].sum()
    negatives = len(labels[_TEST]) - positives
    if len(labels) < _FEWEST_ROWS or min(positives, negatives) < _FEWEST_OF_EACH_LABEL:
        return False
    distinct, value_ids = np.unique(np.fromiter(map(hash, texts), np.int64), return_inverse=True)
    shows = np.bincount(value_ids[_TRAIN], minlength=len(distinct))
    clicks = np.bincount(value_ids[_TRAIN], labels[_TRAIN], minlength=len(distinct))
    click_rates = (clicks + labels.mean()) / (shows + 1)
    rankings = [click_rates[value_ids]]
    if numbers is not None:
        rankings += [np.nan_to_num(sign * numbers, nan=-np.inf) for sign in (1, -1)]
    return any((auc(scores[_TEST], labels[_TEST], 1 - labels[_TEST]) or 0) > _TELLING_AUC for scores in rankings)
