"""What happened during training, as plain data for reports and the console."""

from typing import Any

import numpy as np
import torch

from ..store import Store
from .metrics import Metrics
from .network import Network
from .numeric import AutoDis

HISTORY_BLOB = "history"
MOST_POINTS = 200
_FIRST_SPACING = 2000


class History:
    """A point every so many rows, further apart as the stream grows. Scores are of the rows since the point before."""

    def __init__(self, store: Store | None, spacing: int = _FIRST_SPACING) -> None:
        self._store, self._spacing = store, spacing
        self.points: list[dict[str, Any]] = []
        self._rows, self._since, self._waiting = 0, Metrics(window=2**62), 0

    def add(self, probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> None:
        self._since.add(probabilities, labels, weights)
        self._rows, self._waiting = self._rows + len(labels), self._waiting + len(labels)
        if self._waiting >= self._spacing:
            self.points.append(self._point())
            self._since, self._waiting = Metrics(window=2**62), 0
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
            stats = self._store.stats()
            expired = sum(region.expired for region in stats.regions)
            point |= {"stored": stats.rows, "bytes": stats.bytes, "born": stats.rows + expired, "expired": expired}
        return point


@torch.no_grad()
def soft_buckets(network: Network) -> dict[str, dict[str, list[Any]]]:
    """Return, for each slot under AutoDis, standard scores and each bucket's share at them."""
    found, scores = {}, torch.linspace(-3, 3, 61, device=network.wide.weights.device)
    for module, (_, fields) in zip(network.core.encoders, network.core.places, strict=True):
        if isinstance(module, AutoDis):
            shares = module.soft_buckets(scores[:, None].expand(-1, len(fields)))
            for place, field in enumerate(fields):
                found[network.design.slots[field]] = {"scores": scores.tolist(), "shares": shares[:, place].T.tolist()}
    return found
