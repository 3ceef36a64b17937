"""The batch calls that use the model, or teach it: predictions, impressions and feedback."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..common.arrays import Int64Array
from ..common.errors import InputError, quote, suggest
from ..ctr.serving.predictor import by_task
from ..featurizer import Batch
from ..store import Store
from ..store.impressions import Impression, ImpressionLog, Outcome, not_shown
from ..store.open import direct
from . import costs, schemas
from .admission import Ticket
from .calls import Calls
from .log_lane import LogWrite
from .metrics import Meters
from .replies import Reply, json_reply, outputs_reply
from .scoring import Answered, Scored, Scorer, Scoring


class ModelCalls(Calls):
    """All the batch calls. It also owns the scorer. `model` is the user's class that it may serve."""

    def __init__(self, store: Store, meters: Meters, model: str | None = None) -> None:
        super().__init__(store, meters)
        self._scorer = Scorer(store, meters, model, self._context_featurizer)
        self.watcher = self._scorer.watcher

    def predict(self, request: schemas.PredictRequest, arrow: bool, ticket: Ticket) -> Scoring:
        if request.id is not None:
            self._impression_log()  # which refuses a spec that has none

        def answer(scored: Scored) -> Answered:
            rows = None if request.id is None else self._shown_rows(request, scored, ticket)
            ticket.take(costs.ranking(len(scored.outputs), self.store.spec))
            outputs = by_task(self.store.spec, scored.outputs)
            shown = next(iter(outputs.values()))
            fields: dict[str, Any] = {"model_version": scored.model_version}
            order = None
            if request.top is not None:
                order = np.argsort(-_worth(outputs, request.rank_by), kind="stable")[: min(request.top, len(shown))]
                fields["order"] = order
                shown = shown[order]
            if rows is not None:
                fields["recorded"] = len(rows) > 0
            if not rows:
                return Answered(outputs_reply(outputs, fields, arrow, ticket), shown)

            impression = self._impression(request, rows, order, scored.outputs)
            held = ticket.held
            reply = outputs_reply(outputs, fields, arrow, ticket)

            def reply_without() -> Reply:
                self._meters.unrecorded.inc(len(shown))
                ticket.hold(held)
                return outputs_reply(outputs, fields | {"recorded": False}, arrow, ticket)

            return Answered(LogWrite(impression, lambda outcome: reply, reply_without), shown)

        return Scoring(self._scorer, request.rows, request.context, ticket, answer)

    def impressions(self, request: schemas.ImpressionsRequest, arrow: bool, ticket: Ticket) -> Scoring:
        """The rows are predicted again, so that the served scores cover them too."""
        self._impression_log()  # which refuses a spec that has none

        def reply(outcome: Outcome) -> Reply:
            if outcome == "lost":
                self._meters.unrecorded.inc(len(request.rows))
            return json_reply({"recorded": outcome != "lost", "repeated": outcome == "repeated"})

        def answer(scored: Scored) -> Answered:
            rows = self._shown_rows(request, scored, ticket)
            outputs = scored.outputs if scored.model_version else None  # the caller did not rank by our prior
            return Answered(LogWrite(self._impression(request, rows, None, outputs), reply), None)

        return Scoring(self._scorer, request.rows, request.context, ticket, answer)

    def feedback(self, request: schemas.FeedbackRequest, arrow: bool, ticket: Ticket) -> LogWrite:
        log = self._impression_log()

        def reply(outcome: Outcome) -> Reply:
            if outcome == "not shown":
                raise not_shown(str(request.id), request.row)
            return json_reply({"status": outcome})

        return LogWrite(log.check_feedback(str(request.id), request.row, request.labels), reply)

    def _impression_log(self) -> ImpressionLog:
        if self.store.spec.join_window is None and self.store.refresh_spec().join_window is None:
            raise InputError(
                'Impressions and feedback need a join window. Put join_window = "10m", say, in the spec, '
                "and run fidstore apply."
            )
        return direct(self.store, "given impressions").impression_log

    def _shown_rows(self, request: Any, scored: Scored, ticket: Ticket) -> Batch:
        """Return the rows with every slot, also those that the model lacks, since the next model may have them."""
        spec = self.store.spec
        if scored.batch.slots != spec.features.names or not len(scored.outputs):
            batch = self._batch(request, None, ticket, "shown")
        else:
            ticket.take(costs.FEATURIZING_PER_FID * int(scored.batch.lengths[:, scored.rows].sum()))
            batch = scored.batch[scored.rows]
            if spec.time or spec.weight:  # scoring reads neither
                outcomes = self._batch(request, [spec.features.names[0]], ticket, "shown")
                batch = replace(batch, times=outcomes.times, weights=outcomes.weights)
        ticket.take(costs.impression(batch))
        return batch

    def _impression(self, request: Any, rows: Batch, places: Int64Array | None, outputs: Any) -> Impression:
        return self._impression_log().check_impression(request.id, rows, places, outputs)


def _worth(outputs: dict[str, np.ndarray], rank_by: str | dict[str, float] | None) -> np.ndarray:
    """Return what `top` ranks by: the first task's outputs, another's, or a weighted sum."""
    if rank_by is None:
        return next(iter(outputs.values()))
    weights = {rank_by: 1.0} if isinstance(rank_by, str) else rank_by
    for task in weights.keys() - outputs.keys():
        raise InputError(f"rank_by: there is no task {quote(task)}. {suggest(task, outputs)}")
    return np.sum([weight * outputs[task] for task, weight in weights.items()], axis=0)
