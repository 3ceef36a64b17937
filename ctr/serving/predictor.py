"""Predictions from the newest published model."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...common.errors import NoModel, quote
from ...featurizer import Batch
from ...store import Store
from ..blobs import MODEL_BLOB
from ..models.custom import require_flag
from ..network.network import Network
from ..network.state import under
from .generations import in_one_generation
from .published import Published

_EXAMPLES_AT_ONCE = 2048  # bounds the memory of one pass through the network


class Prediction(NamedTuple):
    probabilities: np.ndarray
    model_version: int


class Predictor:
    """Keeps the published network in memory, and checks for a newer one on each call. Threads may share it."""

    def __init__(self, store: Store, *, model: str | None = None, device: str = "cpu") -> None:
        self._store = store
        self._model = model
        self._device = device
        self._lock = threading.Lock()  # guards the network and its tag
        self._network: Network | None = None
        self._tag = ""

    def __call__(self, rows: Any, *, context: Mapping[str, Any] | None = None) -> Prediction:
        """Take anything that a `Featurizer` takes."""
        return in_one_generation(self._store, lambda: self._predict_rows(rows, context))

    def _predict_rows(self, rows: Any, context: Mapping[str, Any] | None) -> Prediction:
        network, version = self.newest()
        return Prediction(self.predict(network, network.featurizer(rows, context=context)), version)

    def newest(self) -> tuple[Network, int]:
        """Return the newest network and its version. It is downloaded only if it has changed."""
        with self._lock:
            blob = self._store.get_blob(MODEL_BLOB, unless_tag=self._tag)
            if blob is None:
                raise NoModel(f"{quote(self._store.spec.name)} has no model yet. Run fidstore train on this store.")
            if self._network is None or blob.tag != self._tag:
                # The model may have come with a rollback, which a cache with `max_staleness` has not met yet.
                self._store.stats()
                self._network = self._load(blob.data)
                self._tag = blob.tag
            return self._network, blob.version

    def _load(self, data: bytes) -> Network:
        design, state = Published.parse(data)
        require_flag(design, self._model)
        network = Network(self._store.spec, design, self._device)
        network.restore(under("network.", state))
        return network

    def predict(self, network: Network, batch: Batch) -> np.ndarray:
        """Return the probabilities of a batch that was featurized for a network from `newest`."""
        if len(batch) <= _EXAMPLES_AT_ONCE:
            return network.predict(self._store, batch)
        pieces = (batch[start : start + _EXAMPLES_AT_ONCE] for start in range(0, len(batch), _EXAMPLES_AT_ONCE))
        return np.concatenate([network.predict(self._store, piece) for piece in pieces])
