"""The learning curve of a run, as plain data for reports and the console."""

from collections.abc import Callable
from contextlib import suppress
from operator import call
from typing import Any

import numpy as np

from ...common.errors import StoreError
from ...store import Store
from ..metrics import Metrics

MAX_POINTS = 120
_FIRST_SPACING = 2000


class History:
    """Makes a point every `spacing` examples, with the scores since the point before and the size of the store.

    When there are too many points, it drops every other one and doubles the spacing.
    `call_store` makes its calls to the store, as `Trainer._call_store` does.
    """

    def __init__(
        self,
        store: Store | None,
        spacing: int = _FIRST_SPACING,
        call_store: Callable[[Callable[[], Any]], Any] = call,
    ) -> None:
        self._store = store
        self._spacing = spacing
        self._call_store = call_store
        self.points: list[dict[str, Any]] = []
        self._examples = 0
        self._begin_interval()

    def _begin_interval(self) -> None:
        self._interval_examples = 0
        # A point needs no fine histogram, and a new one for each would cost more than scoring its examples.
        self._interval_metrics = Metrics(window=2**62, bins=2048)

    def add(self, probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> None:
        """Add a batch. If the store cannot tell its size now, a point that is due waits for the next batch."""
        is_due = self.is_due(len(labels))
        self._interval_metrics.add(probabilities, labels, weights)
        self._interval_examples += len(labels)
        self._examples += len(labels)
        if is_due:
            with suppress(StoreError):  # the batch has been learned, so its caller must not see a failure
                self.points.append(self._point())
                self._begin_interval()
        if len(self.points) > MAX_POINTS:
            self.points = self.points[::2]
            self._spacing *= 2

    def is_due(self, examples: int) -> bool:
        """Whether that many more examples would bring a point."""
        return self._interval_examples + examples >= self._spacing

    def curve(self) -> list[dict[str, Any]]:
        """Return the points. A stream that is too short for two gets one more at its end."""
        if self._interval_examples and len(self.points) < 2:
            return [*self.points, self._point()]
        return list(self.points)

    def _point(self) -> dict[str, Any]:
        scores = self._interval_metrics.whole()
        point = {"rows": self._examples, "auc": scores.auc, "log_loss": scores.log_loss}
        if self._store is not None:
            stats = self._call_store(self._store.stats)
            expired = sum(region.expired for region in stats.regions)
            point |= {"stored": stats.rows, "bytes": stats.bytes, "born": stats.rows + expired, "expired": expired}
        return point
