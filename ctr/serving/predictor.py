"""Predictions from the newest published model."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...common.errors import NoModel, StoreError, quote
from ...featurizer import Batch
from ...store import Store
from ..network.core import under
from ..network.network import Network
from .published import MODEL_BLOB, Published

_ROWS_AT_ONCE = 2048


class Prediction(NamedTuple):
    probabilities: np.ndarray
    model_version: int


class Predictor:
    """Each call checks for a newer model first. Threads may share one."""

    def __init__(self, store: Store, *, device: str = "cpu") -> None:
        self._store, self._device, self._lock = store, device, threading.Lock()
        self._network: Network | None = None
        self._tag = ""

    def newest(self) -> tuple[Network, int]:
        with self._lock:
            blob = self._store.get_blob(MODEL_BLOB, unless_tag=self._tag)
            if blob is None:
                raise NoModel(f"{quote(self._store.spec.name)} has no model yet. Run fidstore train on this store.")
            if self._network is None or blob.tag != self._tag:
                design, state = Published.parse(blob.data)
                network = Network(self._store.spec, design, self._device)
                try:
                    network.restore(under("network.", state))
                except (KeyError, ValueError):
                    raise StoreError("The published model does not fit this store's spec.") from None
                self._network, self._tag = network, blob.tag
            return self._network, blob.version

    def __call__(self, rows: Any, *, context: Mapping[str, Any] | None = None) -> Prediction:
        """Take anything that a `Featurizer` takes."""
        network, version = self.newest()
        return Prediction(self.predict(network, network.featurizer(rows, context=context)), version)

    def predict(self, network: Network, batch: Batch) -> np.ndarray:
        if len(batch) <= _ROWS_AT_ONCE:
            return network.predict(self._store, batch)
        pieces = (batch[start : start + _ROWS_AT_ONCE] for start in range(0, len(batch), _ROWS_AT_ONCE))
        return np.concatenate([network.predict(self._store, piece) for piece in pieces])
