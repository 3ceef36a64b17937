"""A trainer that owns its namespace, goes on from the published model, and publishes its own."""

import time
from types import TracebackType
from typing import Any, Self

import numpy as np
import orjson

from ...common.errors import InputError, StoreError, quote
from ...store import Mark, Store
from ..serving.published import MODEL_BLOB, Published
from .history import HISTORY_BLOB
from .lease import Lease
from .trainer import Trainer

PUBLISH_SECONDS = 5.0


class PublishingTrainer(Trainer):
    """Publishes after its first batch, every few seconds, and when closed. A second one on a namespace is refused.

    It goes on from the published model, whose `model`, `slots` and `negative_rate` cannot change. With `new` it starts
    another over the same vectors.
    """

    def __init__(self, store: Store, *, new: bool = False, **options: Any) -> None:
        self._lease = Lease(store)
        try:
            blob = store.get_blob(MODEL_BLOB)
            published = Published.parse(blob.data) if blob and not new else None
            design: dict[str, Any] = published.design.model_dump() if published else {}
            options = {key: given for key, given in options.items() if given is not None}
            if "slots" in options:
                options["slots"] = [feature.name for feature in store.spec.pick(options["slots"])]
            for key in (key for key in design if options.get(key, design[key]) != design[key]):
                raise InputError(
                    f"{quote(store.spec.name)} was learned with {key} {quote(design[key])}, not {quote(options[key])}. "
                    "Go on with that, replace it with --new-model, or train under another name."
                )
            super().__init__(store, **design | options)
            if published:
                self.restore(published.state)
        except BaseException:
            self._lease.release()
            raise
        self.version = blob.version if blob else 0
        self._published_rows, self._due = self.network.base_rate.rows, 0.0

    def learn(self, rows: Any, *, mark: Mark | None = None) -> np.ndarray:
        self._lease.confirm()
        predicted = super().learn(rows, mark=mark)
        self.publish_if_due()
        return predicted

    def publish_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.publish()

    def publish(self) -> int:
        """Publish the model if it has learned since the last time, and return its version."""
        if self.network.base_rate.rows != self._published_rows:
            self._lease.confirm()
            data = Published(self.network.design, self.state()).pack()
            self.version = self.store.put_blob(MODEL_BLOB, data, replaces=self.version)
            self.store.put_blob(HISTORY_BLOB, orjson.dumps({"title": "", "curve": self.history.curve()}))
            self._published_rows, self._due = self.network.base_rate.rows, time.monotonic() + PUBLISH_SECONDS
        return self.version

    def close(self) -> None:
        try:
            self.publish()
        finally:
            self._lease.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, StoreError):  # publishing would fail too, and hide the cause
            self._lease.release()
        else:
            self.close()
