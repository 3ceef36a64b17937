"""Scores the requests that wait together with one featurizing, one lookup and one forward pass.

Those three cost little more for ten small requests than for one. If a group is refused, each half is tried, down to
single requests. So a request only ever gets its own error, with its own row numbers.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..common.errors import ModelNotGiven, NoModel, StoreUnavailable
from ..ctr import Predictor
from ..ctr.network.base_rate import FIRST_GUESS
from ..ctr.network.network import Network
from ..ctr.serving.watcher import ModelWatcher
from ..featurizer import Batch, Spec
from ..featurizer.context import ContextFeaturizer, pages
from ..store import Store
from . import calls, costs
from .admission import Outgrown, Overloaded, Ticket
from .featurizing import featurize
from .groups import Job, finish_together, outcome_of
from .metrics import Meters

QUICK_BYTES = 16_000_000  # a prediction that needs more is not small
PASS_ROWS = 2048  # in one forward pass
_GROUP_BYTES = 48_000_000
_BUSY_SECONDS = 1.0  # for this long after requests have waited together, none asks the store for a newer model


class Scored(NamedTuple):
    """`outputs` is (rows,) for one task, and (rows, tasks) for several. `model_version` is 0 for the prior.

    `batch` is that of the whole group, of which `rows` are this request's.
    """

    outputs: np.ndarray
    model_version: int
    batch: Batch
    rows: slice


class Answered(NamedTuple):
    """What a call makes of its scores. `shown` are the first task's outputs that count as traffic, if any do."""

    answer: Any
    shown: np.ndarray | None


class Scoring(NamedTuple):
    """What a call leaves to its lane."""

    scorer: "Scorer"
    rows: Any
    context: dict[str, Any] | None
    ticket: Ticket
    answer: Callable[[Scored], Answered]


def score_all(jobs: Sequence[Job]) -> list[Any]:
    """Run jobs that each return a `Scoring` of one service, or an error. Return answers or errors."""
    return finish_together(jobs, Scoring, lambda requests: requests[0].scorer.finish(requests))


class Scorer:
    """Owns the predictor and its watcher. `featurizer` gives the one for some slots, or all. Threads may share it."""

    def __init__(
        self,
        store: Store,
        meters: Meters,
        model: str | None,
        featurizer: Callable[[Sequence[str] | None], ContextFeaturizer],
    ) -> None:
        self._store = store
        self._meters = meters
        self._featurizer = featurizer
        self._predictor = Predictor(store, model=model)
        self.watcher = ModelWatcher(store, self._predictor)
        self._busy_until = 0.0

    def finish(self, requests: list[Scoring]) -> list[Any]:
        if len(requests) > 1:
            self._busy_until = time.monotonic() + _BUSY_SECONDS
        outcomes: dict[int, Any] = {}
        for group in _groups(requests):
            outcomes.update(zip(group, self._finish_group([requests[index] for index in group]), strict=True))
        return [outcomes[index] for index in range(len(requests))]

    def _finish_group(self, group: list[Scoring]) -> list[Any]:
        is_alone = len(group) == 1
        ticket = group[0].ticket if is_alone else group[0].ticket.for_group(_GROUP_BYTES)
        outcomes = outcome_of(partial(self._answer, group, ticket))
        if not is_alone:
            ticket.release()
        if isinstance(outcomes, list):
            return outcomes
        is_everyones = isinstance(outcomes, StoreUnavailable | NoModel) and not isinstance(outcomes, Overloaded)
        if is_alone or is_everyones:
            return [outcomes] * len(group)
        half = len(group) // 2
        return self._finish_group(group[:half]) + self._finish_group(group[half:])

    def _answer(self, group: list[Scoring], ticket: Ticket) -> list[Any]:
        batch, outputs, version = self._score(group, ticket)
        outcomes = []
        shown = []
        start = 0
        for request in group:
            rows = slice(start, start + len(request.rows))
            outcome = outcome_of(partial(request.answer, Scored(outputs[rows], version, batch, rows)))
            start = rows.stop
            if isinstance(outcome, Answered):
                if outcome.shown is not None:
                    shown.append(outcome.shown)
                outcome = outcome.answer
            outcomes.append(outcome)
        if shown:  # last, since a call that outgrows its lane runs twice
            self._meters.count_prediction(batch, np.concatenate(shown))
        return outcomes

    def _score(self, group: list[Scoring], ticket: Ticket) -> tuple[Batch, np.ndarray, int]:
        """Predict with a model and vectors that are from the same side of any rollback."""
        if len(group[0].rows) > PASS_ROWS and ticket.lane_bytes <= QUICK_BYTES:
            raise Outgrown(QUICK_BYTES + 1)
        held = ticket.held
        if time.monotonic() > self._busy_until:
            self.watcher.catch_up()
        while True:
            try:
                network, version, generation = self.watcher.current()
            except ModelNotGiven:
                raise
            except NoModel:
                spec = self._store.refresh_spec()
                if spec.join_window is None:
                    raise
                batch = self._batch(group, None, ticket)
                return batch, _prior(spec, len(batch), ticket), 0
            batch = self._batch(group, network.design.slots, ticket)
            outputs = self._predict_in_pages(network, batch, ticket)
            if self._store.generation == generation:
                return batch, outputs, version
            ticket.hold(held)

    def _batch(self, group: list[Scoring], slots: Sequence[str] | None, ticket: Ticket) -> Batch:
        return self._featurizer(slots)(
            [request.rows for request in group],
            [request.context for request in group],
            run=partial(featurize, ticket=ticket),
            before_joining=lambda shared, own: ticket.take(costs.joining(shared, own)),
        )

    def _predict_in_pages(self, network: Network, batch: Batch, ticket: Ticket) -> np.ndarray:
        spec = self._store.spec
        page_bytes, row_bytes = costs.prediction(network.prepare(batch), spec)
        rows_each = max(1, min(calls.PAGE_BYTES // row_bytes, PASS_ROWS))
        ticket.take(page_bytes + min(rows_each, len(batch)) * row_bytes + costs.outputs(len(batch), spec))
        outputs = []
        for page in pages(batch, rows_each):
            ticket.between_steps()
            outputs.append(self._predictor.predict(network, page))
        return np.concatenate(outputs)


def _groups(requests: list[Scoring]) -> Iterator[list[int]]:
    """Yield the indices of requests that one pass can take: lists of rows, all with a context or all without."""
    for has_context in (False, True):
        group: list[int] = []
        rows = 0
        for index, request in enumerate(requests):
            if bool(request.context) != has_context:
                continue
            if not isinstance(request.rows, list) or not 0 < len(request.rows) <= PASS_ROWS // 2:
                yield [index]
                continue
            if rows + len(request.rows) > PASS_ROWS:
                yield group
                group = []
                rows = 0
            group.append(index)
            rows += len(request.rows)
        if group:
            yield group


def _prior(spec: Spec, rows: int, ticket: Ticket) -> np.ndarray:
    ticket.take(costs.outputs(rows, spec))
    guesses = [FIRST_GUESS if target.loss == "bce" else 0.0 for target in spec.targets]
    return np.tile(guesses, (rows, 1) if len(guesses) > 1 else rows)
