"""One update from the gradients of several calls, and its delivery to the store."""

import secrets
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...common.arrays import Float32Array, Int64Array, joined
from ...common.errors import InputError, quote
from ...featurizer import Batch, Spec
from ...store import Applied, Mark, Store
from ...store.batches import join_batches
from ...store.validation import check_labels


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
    mark: Mark | None = None


def with_labels(spec: Spec, batches: list[Batch], labels: Any) -> list[Batch]:
    """Share out the labels of each row among the batches, in order."""
    ends = np.cumsum([len(batch) for batch in batches])
    checked = check_labels(labels, int(ends[-1]), spec, "The labels, one for each row,")
    assert checked is not None
    return [replace(batch, labels=own) for batch, own in zip(batches, np.split(checked, ends[:-1]), strict=True)]


def join_update(spec: Spec, batches: list[Batch], gradients: list[Float32Array], time: Any) -> JoinedUpdate:
    """Join batches, of which there may be none. Without `time`, the update has the times of their rows."""
    request_id = secrets.token_hex(16)
    if not batches:
        return JoinedUpdate(np.zeros(0, np.int64), np.zeros((0, spec.width), np.float32), request_id, time)
    update = JoinedUpdate(gradients=joined(gradients), request_id=request_id, **join_batches(spec, batches)._asdict())
    if time is not None:
        update.time = time
    if update.time is None and spec.time is not None and len(update.fids):
        raise InputError(
            f"This store runs on event time, and the rows had no {quote(spec.time)}. "
            "The gradients are kept: call step(time=...)."
        )
    return update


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
