"""What happened during training, as plain data for reports and the console."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...store import Store
from ..metrics import Metrics

HISTORY_BLOB = "history"
MOST_POINTS = 120
_FIRST_SPACING = 2000


def _stretch() -> Metrics:
    """A point on a curve needs no fine histogram, and a fresh one for each would cost more than its rows."""
    return Metrics(window=2**62, bins=2048)


class History:
    """A point every so many rows, further apart as the stream grows. Scores are of the rows since the point before."""

    def __init__(
        self,
        store: Store | None,
        spacing: int = _FIRST_SPACING,
        call_store: Callable[[Callable[[], Any]], Any] = lambda call: call(),
    ) -> None:
        self._call_store = call_store
        self._store, self._spacing = store, spacing
        self.points: list[dict[str, Any]] = []
        self._rows, self._since, self._waiting = 0, _stretch(), 0

    def add(self, probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> None:
        self._since.add(probabilities, labels, weights)
        self._rows, self._waiting = self._rows + len(labels), self._waiting + len(labels)
        if self._waiting >= self._spacing:
            self.points.append(self._point())
            self._since, self._waiting = _stretch(), 0
        if len(self.points) > MOST_POINTS:
            self.points, self._spacing = self.points[::2], 2 * self._spacing

    def is_due(self, rows: int) -> bool:
        """Whether that many more rows bring a point."""
        return self._waiting + rows >= self._spacing

    def curve(self) -> list[dict[str, Any]]:
        """Return the points; a stream too short for two gets one at its end."""
        return [*self.points, self._point()] if self._waiting and len(self.points) < 2 else list(self.points)

    def _point(self) -> dict[str, Any]:
        scores = self._since.whole()
        point = {"rows": self._rows, "auc": scores.auc, "log_loss": scores.log_loss}
        if self._store is not None:
            stats = self._call_store(self._store.stats)
            expired = sum(region.expired for region in stats.regions)
            point |= {"stored": stats.rows, "bytes": stats.bytes, "born": stats.rows + expired, "expired": expired}
        return point
