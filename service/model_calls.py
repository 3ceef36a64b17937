"""The batch calls that use the model, or teach it: predictions, impressions and feedback."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from ..common.arrays import Int64Array
from ..common.errors import InputError, ModelNotGiven, NoModel, quote
from ..ctr import Predictor
from ..ctr.network.base_rate import FIRST_GUESS
from ..ctr.network.network import Network
from ..ctr.serving.generations import in_one_generation
from ..ctr.serving.watcher import ModelWatcher
from ..featurizer import Batch
from ..store import Store
from ..store.impressions import Impression, ImpressionLog, Outcome, not_shown
from ..store.open import direct
from . import calls, costs, schemas
from .admission import Ticket
from .calls import Calls
from .log_lane import LogWrite
from .metrics import Meters
from .replies import Reply, columns_reply, json_reply

_PREDICTED_ROWS = 2048  # at a time


class _Predicted(NamedTuple):
    """`probabilities` is None, and `model_version` 0, before the first model."""

    batch: Batch
    probabilities: np.ndarray | None
    model_version: int


class ModelCalls(Calls):
    """All the batch calls. It also owns the predictor."""

    def __init__(self, store: Store, meters: Meters, model: str | None = None) -> None:
        super().__init__(store, meters)
        self._predictor = Predictor(store, model=model)
        self._watcher = ModelWatcher(store, self._predictor)

    def watching(self) -> AbstractContextManager[None]:
        """Load the model and warm it up, and then watch for new ones until the block ends."""
        return self._watcher.watching()

    def predict(self, request: schemas.PredictRequest, arrow: bool, ticket: Ticket) -> Reply | LogWrite:
        batch, probabilities, version = self._predict(request, ticket)
        if probabilities is None:
            probabilities = np.full(len(batch), FIRST_GUESS)
        fields: dict[str, Any] = {"model_version": version}
        order = None
        if request.top is not None:
            order = np.argsort(-probabilities, kind="stable")[: min(request.top, len(batch))]
            fields["order"] = order
        shown = probabilities if order is None else probabilities[order]
        impression = None
        if request.id is not None:
            fields["recorded"] = len(batch) > 0
            if len(batch):
                impression = self._impression(request, batch, order, probabilities, ticket)

        held = ticket.held
        reply = columns_reply({"probabilities": probabilities}, fields, arrow, ticket)
        self._meters.count_prediction(batch, shown)
        if impression is None:
            return reply

        def reply_without() -> Reply:
            self._meters.unrecorded.inc(len(shown))
            ticket.hold(held)
            return columns_reply({"probabilities": probabilities}, fields | {"recorded": False}, arrow, ticket)

        return LogWrite(impression, lambda outcome: reply, reply_without)

    def impressions(self, request: schemas.ImpressionsRequest, arrow: bool, ticket: Ticket) -> LogWrite:
        """The rows are predicted again, so that the served scores cover them too."""
        batch, probabilities, _ = self._predict(request, ticket)

        def reply(outcome: Outcome) -> Reply:
            if outcome == "lost":
                self._meters.unrecorded.inc(len(batch))
            return json_reply({"recorded": outcome != "lost", "repeated": outcome == "repeated"})

        return LogWrite(self._impression(request, batch, None, probabilities, ticket), reply)

    def feedback(self, request: schemas.FeedbackRequest, arrow: bool, ticket: Ticket) -> LogWrite:
        log = self._impression_log()
        task = self.store.spec.label or ""
        labels = request.labels or {}
        for name in labels:
            if name != task:
                raise InputError(f"labels: {quote(name)} is not the spec's label, which is {quote(task)}.")

        def reply(outcome: Outcome) -> Reply:
            if outcome == "not shown":
                raise not_shown(str(request.id), request.row)
            return json_reply({"status": outcome})

        return LogWrite(log.check_feedback(str(request.id), request.row, float(labels.get(task, 1))), reply)

    def _impression_log(self) -> ImpressionLog:
        if self.store.spec.join_window is None and self.store.refresh_spec().join_window is None:
            raise InputError(
                'Impressions and feedback need a join window. Put join_window = "10m", say, in the spec, '
                "and run fidstore apply."
            )
        return direct(self.store, "given impressions").impression_log

    def _impression(
        self, request: Any, batch: Batch, places: Int64Array | None, probabilities: Any, ticket: Ticket
    ) -> Impression:
        """It has every slot, also those that the model lacks, since the next model may have them."""
        log = self._impression_log()
        if batch.slots != self.store.spec.features.names:
            batch = self._batch(request, None, ticket, "shown")
        ticket.take(costs.impression(batch))
        return log.check_impression(request.id, batch, places, probabilities)

    def _predict(self, request: Any, ticket: Ticket) -> _Predicted:
        """Predict with a model and vectors that are from the same side of any rollback."""
        outcomes = "ignored"
        if request.id is not None:
            self._impression_log()  # which refuses a spec that has none
            outcomes = "shown"
        held = ticket.held

        def attempt() -> _Predicted:
            ticket.hold(held)
            try:
                network, version = self._predictor.newest()
            except ModelNotGiven:
                raise
            except NoModel:
                if self.store.refresh_spec().join_window is None:
                    raise
                return _Predicted(self._batch(request, None, ticket, outcomes), None, 0)
            batch = self._batch(request, network.design.slots, ticket, outcomes)
            return _Predicted(batch, self._predict_in_pages(network, batch, ticket), version)

        predicted = in_one_generation(self.store, attempt)
        ticket.take(costs.ranking(len(predicted.batch)))
        return predicted

    def _predict_in_pages(self, network: Network, batch: Batch, ticket: Ticket) -> np.ndarray:
        longest_row = int(batch.lengths.sum(axis=0).max(initial=0))
        row_bytes = costs.prediction(longest_row, len(batch.slots), self.store.spec)
        rows_each = max(1, min(calls.PAGE_BYTES // row_bytes, _PREDICTED_ROWS))
        ticket.take(min(rows_each, len(batch)) * row_bytes)
        if len(batch) <= rows_each:
            return self._predictor.predict(network, batch)
        pages = (batch[start : start + rows_each] for start in range(0, len(batch), rows_each))
        return np.concatenate([self._predictor.predict(network, page) for page in pages])
