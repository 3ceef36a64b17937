"""The learning curve of a model, as plain data for reports and the console.

A point has the number of examples learned so far (`rows`), each task's scores over the examples since the point before
(`tasks`), the first task's scores once more under their own names, and the size of the store.

The size is that of the live embedding rows. Under a ttl, counting them scans the store. So that learning is not slowed,
a point goes without a size until the examples since the last count are many enough to pay for the next.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import groupby
from operator import call
from typing import Any

import numpy as np

from ...common.errors import StoreError
from ...featurizer import Spec
from ...store import Stats, Store
from ..metrics import NO_WINDOW, TaskMetrics

Point = dict[str, Any]

MAX_POINTS = 120
SCAN_LIMIT = 2_000_000  # of a store with more records, a point counts those past their ttl too, until they are swept
_FIRST_SPACING = 2000
_SCANNED_PER_EXAMPLE = 4  # records; ten times as many in a store that is in this process
_SCORES = ("auc", "log_loss", "base_log_loss", "rmse", "base_rmse")


class History:
    """Makes a point every `spacing` examples. When there are too many, it merges neighbours and widens the spacing.

    It owns the points, and the scores of the examples since the last one. `losses` has each task's loss.
    `call_store` makes its calls to the store, as `Trainer._call_store` does.
    """

    def __init__(
        self,
        store: Store | None,
        spacing: int = _FIRST_SPACING,
        call_store: Callable[[Callable[[], Any]], Any] = call,
        losses: Mapping[str, str] | None = None,
    ) -> None:
        self._store = store
        self._spacing = spacing
        self._call_store = call_store
        self._losses = losses or {"label": "bce"}
        self.points: list[Point] = []
        self.interval = TaskMetrics(self._losses, NO_WINDOW)
        """The scores of the examples since the last point."""
        self.relearns = False
        """Set this if the examples may have been learned before. Their points are then marked `relearned`."""
        self._examples = 0
        self._stats: Stats | None = None
        self._counted_at = -1  # the number of examples at which `_stats` was taken

    def go_on_from(self, curve: Any) -> None:
        """Start from the curve of an earlier run. Anything that is no curve is ignored."""
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            points = []
            for point in curve:
                before = points[-1]["rows"] if points else 0
                only_task = {next(iter(self._losses)): point | {"labelled": point["rows"] - before}}  # from 0.1.0
                tasks = {task: _merged_scores([scores]) for task, scores in point.get("tasks", only_task).items()}
                points.append(point | {"rows": int(point["rows"]), "tasks": tasks})
            self.points = points
            self._examples = points[-1]["rows"] if points else 0
            self._spacing = max(self._spacing, self._examples // MAX_POINTS)
            self._thin_out()

    def add(self, predicted: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> None:
        """Add a batch. If the store cannot tell its size now, a point that is due waits for the next batch."""
        is_due = self.is_due(len(labels))
        self.interval.add(predicted, labels, weights)
        self._examples += len(labels)
        if is_due:
            with suppress(StoreError):  # the batch has been learned, so its caller must not see a failure
                self.points.append(self._point() | (self._size() if self._can_afford_count() else {}))
                self._begin_interval()
                self._thin_out()

    def _begin_interval(self) -> None:
        ended = self.interval
        self.interval = TaskMetrics(self._losses, NO_WINDOW)
        for task, metrics in self.interval.by_task.items():
            metrics.expects_guess = ended.by_task[task].expects_guess

    def _thin_out(self) -> None:
        if len(self.points) > MAX_POINTS:
            self._spacing = max(self._spacing, math.ceil(2 * self._examples / MAX_POINTS))
            stretches = groupby(self.points, lambda point: (point["rows"] - 1) // self._spacing)
            self.points = [_merged(list(points)) for _, points in stretches]

    def is_due(self, examples: int) -> bool:
        """Whether that many more examples would bring a point."""
        return self.interval.examples + examples >= self._spacing

    def curve(self, *, is_final: bool = True) -> list[Point]:
        """Return the points, up to the last example. A final curve has the store's size there, whatever that costs."""
        points = list(self.points)
        if self.interval.examples:
            points.append(self._point())
            if len(points) > 1 and self.interval.examples < self._spacing / 4:  # too few to be scored on their own
                points[-2:] = [_merged(points[-2:])]
        if points and self._store is not None and (is_final or not _can_forget(self._store.spec)):
            points[-1] = points[-1] | self._size()
        return points

    def live_stats(self, scan_limit: int | None) -> Stats:
        """Return the store's `live_stats`. With a limit, the last count is used again until an example is added."""
        store = self._store
        assert store is not None
        stats = self._stats
        if stats is None or self._counted_at != self._examples or scan_limit is None:
            stats = self._call_store(lambda: store.live_stats(scan_limit) if _can_forget(store.spec) else store.stats())
            self._stats = stats
            self._counted_at = self._examples
        return stats

    def _size(self) -> dict[str, int]:
        if self._store is None:
            return {}
        stats = self.live_stats(SCAN_LIMIT)
        expired = sum(region.expired for region in stats.regions)
        return {"stored": stats.rows, "bytes": stats.bytes, "born": stats.rows + expired, "expired": expired}

    def _can_afford_count(self) -> bool:
        if self._store is None or self._stats is None or not _can_forget(self._store.spec):
            return True
        per_example = _SCANNED_PER_EXAMPLE * (10 if self._store.in_process else 1)
        return self._stats.rows <= per_example * (self._examples - self._counted_at)

    def _point(self) -> Point:
        tasks = {
            task: {"labelled": scores.rows} | {name: getattr(scores, name) for name in _SCORES}
            for task, scores in self.interval.whole().items()
        }
        return _with_tasks({"rows": self._examples, "relearned": self.relearns}, tasks)


def _can_forget(spec: Spec) -> bool:
    slots = spec.features.names
    return any(math.isfinite(spec.setting(slot, "ttl")) or spec.setting(slot, "min_count") > 1 for slot in slots)


def _with_tasks(point: Point, tasks: dict[str, dict[str, Any]]) -> Point:
    first = next(iter(tasks.values()))
    return point | {name: first[name] for name in _SCORES} | {"tasks": tasks}


def _merged(points: list[Point]) -> Point:
    """Return one point in the place of the last of these, with the scores of all their examples."""
    tasks = {
        task: _merged_scores([point["tasks"][task] for point in points if task in point["tasks"]])
        for task in points[-1]["tasks"]
    }
    return _with_tasks(points[-1] | {"relearned": any(point.get("relearned") for point in points)}, tasks)


def _merged_scores(parts: list[dict[str, Any]]) -> dict[str, Any]:
    """Average each score by the parts' examples. That is exact for a loss, and close for the AUC and the bases."""
    merged: dict[str, Any] = {"labelled": sum(part["labelled"] for part in parts)}
    for name in _SCORES:
        power = 2 if name.endswith("rmse") else 1
        scored = [part for part in parts if part.get(name) is not None and part["labelled"] > 0]
        total = sum(part["labelled"] * float(part[name]) ** power for part in scored)
        merged[name] = (total / sum(part["labelled"] for part in scored)) ** (1 / power) if scored else None
    return merged
