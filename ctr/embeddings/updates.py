"""One update from the gradients of several calls, and its delivery to the store."""

import secrets
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...common.arrays import Float32Array, Int64Array, joined
from ...common.errors import InputError, quote
from ...featurizer import Batch, Spec
from ...featurizer.batch import as_floats
from ...store import Applied, Store


@dataclass(eq=False)
class JoinedUpdate:
    """The arguments of one `Store.update`. Each array has one entry for each FID."""

    fids: Int64Array
    gradients: Float32Array
    request_id: str
    time: Any
    codes: Int64Array | None = None
    labels: Float32Array | None = None
    weights: Float32Array | None = None


def with_labels(batches: list[Batch], labels: Any) -> list[Batch]:
    """Share out one label for each row among the batches, in order."""
    ends = np.cumsum([len(batch) for batch in batches])
    checked = as_floats(labels, (ends[-1],), "The labels, one for each row,", kinds="fiub")
    if not ((checked >= 0) & (checked <= 1)).all():
        raise InputError("The labels, one for each row, should be from 0 to 1.")
    return [replace(batch, labels=own) for batch, own in zip(batches, np.split(checked, ends[:-1]), strict=True)]


def join_update(spec: Spec, batches: list[Batch], gradients: list[Float32Array], time: Any) -> JoinedUpdate:
    """Join batches, which may have different slots. Without `time`, the update has the times of their rows."""
    row_times = [batch.times for batch in batches if batch.times is not None]
    if time is None and row_times:
        time = joined(row_times)
    fids = joined([batch.fids for batch in batches])
    if time is None and spec.time is not None and len(fids):
        raise InputError(
            f"This store runs on event time, and the rows had no {quote(spec.time)}. "
            "The gradients are kept: call step(time=...)."
        )
    update = JoinedUpdate(fids, joined(gradients), secrets.token_hex(16), time)
    if any(batch.codes is not None for batch in batches):
        update.codes = joined([np.zeros_like(batch.fids) if batch.codes is None else batch.codes for batch in batches])
    if spec.counted and any(batch.labels is not None for batch in batches):
        update.labels, update.weights = map(joined, zip(*map(_labels_and_weights, batches), strict=True))
    return update


def _labels_and_weights(batch: Batch) -> tuple[Float32Array, Float32Array]:
    """Return both for each FID. A batch without labels has weight 0, so it adds nothing to the counts."""
    if batch.labels is None:
        zeros = np.zeros(len(batch.fids), np.float32)
        return zeros, zeros
    weights = np.ones(len(batch), np.float32) if batch.weights is None else batch.weights
    return batch.per_fid(batch.labels), batch.per_fid(weights)


class Outbox:
    """Owns the updates that the store has not acknowledged. Each keeps its request id, so it is applied once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.updates: deque[JoinedUpdate] = deque()

    def send(self) -> Applied | None:
        """Send the updates in order, and return the last result. One that fails stays, unless it is itself at fault."""
        applied = None
        while self.updates:
            try:
                applied = self._store.update(**vars(self.updates[0]))
            except InputError:
                self.updates.popleft()
                raise
            self.updates.popleft()
        return applied
