"""Predictions from the newest published model."""

import threading
from collections.abc import Mapping
from copy import copy
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...common.errors import FidstoreError, NoModel, quote
from ...featurizer import Batch, Featurizer, Spec
from ...featurizer.context import ContextFeaturizer, pages
from ...store import Store
from ..blobs import MODEL_BLOB
from ..models.custom import require_flag
from ..network.network import Network
from ..network.state import under
from .generations import in_one_generation
from .published import Published

_EXAMPLES_AT_ONCE = 2048  # bounds the memory of one pass through the network


class _Pair(NamedTuple):
    probabilities: np.ndarray
    model_version: int


class Prediction(_Pair):
    """It unpacks as (probabilities, model_version). `probabilities` are the first task's `outputs`."""

    outputs: dict[str, np.ndarray]
    """For each task, (examples,): probabilities, or values if its loss is "mse"."""


def by_task(spec: Spec, outputs: np.ndarray) -> dict[str, np.ndarray]:
    """Name the columns of what `Predictor.predict` returned. A spec with no label has the one task "label"."""
    names = [target.name for target in spec.targets] or ["label"]
    return dict(zip(names, np.ascontiguousarray(outputs.reshape(len(outputs), len(names)).T), strict=True))


class Predictor:
    """Keeps the published network in memory, and checks for a newer one on each call. Threads may share it.

    `model` is "package.module:Class". A published model of that class is served, and one of any other class refused.
    """

    def __init__(self, store: Store, *, model: str | None = None, device: str = "cpu") -> None:
        self._store = store
        self._model = model
        self._device = device
        self._context_featurizer = lru_cache(maxsize=1)(_context_featurizer)
        self._lock = threading.Lock()  # guards the next three
        self._loaded: Network | FidstoreError | None = None  # what came of loading the blob with this tag
        self._tag = ""
        self._spec = store.spec

    def __call__(self, rows: Any, *, context: Mapping[str, Any] | None = None) -> Prediction:
        """Take anything that a `Featurizer` takes. The context is featurized and looked up once."""
        return in_one_generation(self._store, lambda: self._predict_rows(rows, context))

    def _predict_rows(self, rows: Any, context: Mapping[str, Any] | None) -> Prediction:
        network, version = self.newest()
        batch = self._context_featurizer(network.featurizer)([rows], [context])
        outputs = by_task(network.featurizer.spec, self.predict(network, batch))
        prediction = Prediction(next(iter(outputs.values())), version)
        prediction.outputs = outputs
        return prediction

    def newest(self) -> tuple[Network, int]:
        """Return the newest network and its version. It is downloaded only if it has changed, even if it is refused."""
        with self._lock:
            if isinstance(self._loaded, FidstoreError) and self._spec is not self._store.spec:  # it may fit now
                self._tag = ""
            blob = self._store.get_blob(MODEL_BLOB, unless_tag=self._tag)
            if blob is None:
                raise NoModel(f"{quote(self._store.spec.name)} has no model yet. Run fidstore train on this store.")
            if self._loaded is None or blob.tag != self._tag:
                # The model may have come with a rollback, which a cache with `max_staleness` has not met yet.
                self._store.stats()
                self._spec = self._store.spec
                self._loaded = self._load(blob.data)
                self._tag = blob.tag
            if isinstance(self._loaded, FidstoreError):
                raise copy(self._loaded)  # raising the same error again would lengthen its traceback
            return self._loaded, blob.version

    def is_newest(self, version: int) -> bool:
        """Whether this version, which `newest` has given, is still the published one. It never waits for a load."""
        tag = self._tag
        blob = self._store.get_blob(MODEL_BLOB, unless_tag=tag)
        return blob is not None and (blob.version, blob.tag) == (version, tag)

    def _load(self, data: bytes) -> Network | FidstoreError:
        try:
            design, state = Published.parse(data)
            require_flag(design, self._model)
            network = Network(self._spec, design, self._device)
            network.restore(under("network.", state))
        except FidstoreError as error:
            return copy(error)  # without its traceback, which holds the blob
        return network

    def predict(self, network: Network, batch: Batch) -> np.ndarray:
        """Predict a batch that was featurized for a network from `newest`: (examples,), or (examples, tasks)."""
        return np.concatenate([network.predict(self._store, page) for page in pages(batch, _EXAMPLES_AT_ONCE)])


def _context_featurizer(featurizer: Featurizer) -> ContextFeaturizer:
    return ContextFeaturizer(featurizer.spec, featurizer.features.names)
