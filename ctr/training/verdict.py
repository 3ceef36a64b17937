"""The one-line verdict on a task's scores: is the model better than a constant, beyond what chance would give?

The constant is the base rate for a binary task, and the mean for a squared loss. The command, its report and the
console all show this verdict.
"""

import math
from typing import Literal

from pydantic import BaseModel

from ..metrics import Scores

FEWEST_EXAMPLES = 500
FEWEST_OF_A_LABEL = 20
_STANDARD_ERRORS = 3
_LEAST_AUC = 0.51
_PROMISING_AUC = 0.55  # with few positives even this may be chance, but it is no sign of failure
_LEAST_GAIN = 0.001  # of the constant's loss
_WORST_CALIBRATION = 1.25


class Verdict(BaseModel, frozen=True):
    level: Literal["good", "warning", "bad", "unknown"]
    text: str


RELEARNED = Verdict(
    level="unknown",
    text="Cannot be judged: with --again the model is scored on examples whose labels it has already learned.",
)


def judge(scores: Scores) -> Verdict:
    """Judge predictions that were made before their examples were learned.

    >>> judge(Scores(rows=9000, rmse=1.2, base_rmse=1.5)).text
    'Learning: RMSE is 20.0% below that of always predicting the mean (1.2 against 1.5).'
    """
    if not scores.rows:
        return Verdict(level="unknown", text="Cannot be judged: there are no scores of labelled examples.")
    if scores.rows - scores.guessed_rows < FEWEST_EXAMPLES:
        return Verdict(level="unknown", text=f"Too early to tell: only {scores.rows:,} examples have a label.")
    if scores.rmse is not None:
        return _judge_values(scores.rmse, scores.base_rmse or 0.0)
    return _judge_probabilities(scores)


def _judge_values(rmse: float, base_rmse: float) -> Verdict:
    if not base_rmse:
        return Verdict(level="unknown", text="Nothing to learn: every label has the same value.")
    loss = (
        f"RMSE is {_against(rmse / base_rmse)} that of always predicting the mean ({rmse:.4g} against {base_rmse:.4g})"
    )
    if rmse / base_rmse < 1 - _LEAST_GAIN:
        return Verdict(level="good", text=f"Learning: {loss}.")
    return Verdict(level="bad", text=f"No better than the mean: {loss}.")


def _judge_probabilities(scores: Scores) -> Verdict:
    positives = scores.positive_rows or 0
    rare = min(positives, scores.rows - positives)
    auc = scores.auc
    ratio = scores.normalised_entropy
    calibration = scores.calibration
    if rare < FEWEST_OF_A_LABEL or auc is None or ratio is None or calibration is None:
        text = f"Too early to tell: {positives:,} of {scores.rows:,} examples are positive."
        return Verdict(level="unknown", text=text)

    # The standard error of a guesser's AUC, from the Mann-Whitney test.
    auc_error = math.sqrt((scores.rows + 1) / (12 * rare * (scores.rows - rare)))
    ranks = auc > max(0.5 + _STANDARD_ERRORS * auc_error, _LEAST_AUC)
    has_lower_loss = ratio < 1 - _LEAST_GAIN
    facts = f"log-loss is {_against(ratio)} the base rate's, and AUC is {auc:.3f}"
    if not ranks and has_lower_loss and auc > _PROMISING_AUC:
        return Verdict(level="unknown", text=f"Too early to tell: {facts}, which chance could give.")
    if not ranks:
        return Verdict(level="bad", text=f"No better than the base rate: {facts}, where guessing scores 0.5.")
    if not has_lower_loss:
        return Verdict(level="warning", text=f"Ranks better than chance, but its probabilities are poor: {facts}.")
    tolerance = max(math.log(_WORST_CALIBRATION), _STANDARD_ERRORS / math.sqrt(positives))
    if abs(math.log(calibration)) > tolerance:
        text = f"Learning, but it predicts {calibration:.2f} times the positives that occur: {facts}."
        return Verdict(level="warning", text=text)
    return Verdict(level="good", text=f"Learning: {facts}.")


def _against(ratio: float) -> str:
    return f"{abs(1 - ratio):.1%} {'below' if ratio < 1 else 'above'}"
