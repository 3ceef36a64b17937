"""What one learner, or one variant of a spec, came to; and how the results of several seeds are averaged."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from ..ctr import Scores
from ..ctr.training.history import Point

Run = dict[str, Any]
"""Scores and curves as plain data, in the form that `service.charts` draws and a report keeps."""


@dataclass(frozen=True)
class Outcome:
    """Means over the seeds. `scores` are those of the task that decides, for "all" examples and for kinds of them.

    Every size is read from the run's curve, so that a table and its chart cannot disagree.
    """

    title: str
    budget: int | None
    scores: dict[str, Scores]
    run: Run
    tasks: dict[str, Scores] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The title, with the budget if it has one. It tells the outcome from all others on a page."""
        return self.run["title"]

    @property
    def loss(self) -> float:
        loss = loss_of(self.scores["all"])
        assert loss is not None
        return loss

    @property
    def bytes(self) -> int:
        return self.run["bytes"]

    @property
    def peak_bytes(self) -> int:
        return self.run["peak_bytes"]

    def as_json(self) -> dict[str, Any]:
        """Return all but the curves, which only a report has."""
        return {
            "title": self.title,
            "budget": self.budget,
            **sizes_of(self.run["curve"]),
            "scores": {kind: asdict(scores) for kind, scores in self.scores.items()},
            "tasks": {task: asdict(scores) for task, scores in self.tasks.items()},
        }


def loss_of(scores: Scores) -> float | None:
    """Return the log-loss of a binary task, or the RMSE of a task with a squared loss."""
    return scores.rmse if scores.log_loss is None else scores.log_loss


def sizes_of(curve: Sequence[Point]) -> dict[str, int | None]:
    """Return the live embedding rows and bytes at a curve's end, and the most of each at any of its points."""
    sizes = {}
    for key in ("stored", "bytes"):
        sizes[key] = curve[-1].get(key)
        sizes[f"peak_{key}"] = max((point[key] for point in curve if key in point), default=None)
    return sizes


def mean_over_seeds(by_seed: Sequence[Any]) -> Any:
    """Average plain data of one shape, number by number. What any seed lacks is left out, or None.

    >>> mean_over_seeds([{"rows": 1, "auc": [0.5, None], "bytes": 9}, {"rows": 3, "auc": [0.75, 0.5]}])
    {'rows': 2, 'auc': [0.625, None]}
    """
    first = by_seed[0]
    if None in by_seed:
        return None
    if isinstance(first, dict):
        keys = [key for key in first if all(key in each for each in by_seed)]
        return {key: mean_over_seeds([each[key] for each in by_seed]) for key in keys}
    if isinstance(first, list):
        return [mean_over_seeds(items) for items in zip(*by_seed, strict=True)]
    return round(fmean(by_seed)) if isinstance(first, int) else fmean(by_seed)


def mean_scores(by_seed: Sequence[Scores]) -> Scores:
    return Scores(**mean_over_seeds([asdict(scores) for scores in by_seed]))


def mean_calibration(by_seed: Sequence[list[list[float]]]) -> list[list[float]]:
    """Average calibration curves point by point. Ties shorten a curve, so all are first thinned to the shortest."""
    length = min(map(len, by_seed))
    thinned = []
    for curve in by_seed:
        places = np.linspace(0, len(curve) - 1, length).round().astype(int)
        thinned.append([curve[place] for place in places])
    return mean_over_seeds(thinned)
