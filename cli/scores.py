"""How the commands name a task's scores, in tables and in JSON."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..ctr import Scores

TITLES = {
    "rows": "rows",
    "positive_rate": "positive rate",
    "auc": "AUC",
    "group_auc": "AUC within groups",
    "log_loss": "log-loss",
    "base_log_loss": "base rate's log-loss",
    "normalised_entropy": "normalised entropy",
    "calibration": "calibration",
    "rmse": "RMSE",
    "base_rmse": "mean's RMSE",
}


def defined_keys(scores: Iterable["Scores"]) -> list[str]:
    """Return the keys of `TITLES` that have a value in any of these."""
    scores = list(scores)
    return [key for key in TITLES if any(getattr(each, key) is not None for each in scores)]


def as_data(whole: "Scores", recent: "Scores") -> dict[str, Any]:
    return asdict(whole) | {"recent": asdict(recent)}
