"""The batch calls: from a parsed request to its reply."""

from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

from fastapi import Response

from ..common.errors import InputError
from ..featurizer import Batch, Featurizer
from ..featurizer.batch import as_floats
from ..featurizer.featurizer import Outcomes
from ..store import Mark, Store
from ..store.compute.explain import explain_row
from ..store.validation import check_fids
from .bodies import MAX_VALUE_LENGTH, check_reply, fids_reply, json_reply, pooled_reply, reply
from .metrics import Meters
from .schemas import (
    AssignRequest,
    EmbeddingsRequest,
    EraseRequest,
    ExplainRequest,
    FidsRequest,
    GradientsRequest,
    PredictRequest,
)

if TYPE_CHECKING:
    from ..ctr import Predictor


class Calls:
    def __init__(self, store: Store, meters: Meters) -> None:
        self.store, self._meters, self._spec = store, meters, store.spec
        self._featurizer = lru_cache(maxsize=256)(self._make_featurizer)

    def _make_featurizer(self, slots: frozenset[str] | None, outcomes: Outcomes) -> Featurizer:
        return Featurizer(self.store.spec, slots=slots, outcomes=outcomes, longest_value=MAX_VALUE_LENGTH)

    def _batch(self, request: Any, slots: list[str] | None, outcomes: Outcomes = "ignored") -> Batch:
        if self._spec is not self.store.spec:  # a change has been applied
            self._spec = self.store.spec
            self._featurizer.cache_clear()
        featurizer = self._featurizer(None if slots is None else frozenset(slots), outcomes)
        return featurizer(request.rows, context=request.context)

    @cached_property
    def predictor(self) -> "Predictor":
        from ..ctr import Predictor

        return Predictor(self.store)

    def fids(self, request: FidsRequest, arrow: bool) -> Response:
        return fids_reply(self._batch(request, request.slots), arrow)

    def embeddings(self, request: EmbeddingsRequest, arrow: bool) -> Response:
        width = self.store.spec.width
        fids = check_fids(request.fids, width) if request.rows is None else self._batch(request, request.slots)
        check_reply(sum(fids.depths) * len(fids) * width if isinstance(fids, Batch) else len(fids) * width, arrow)
        self._meters.count_values(check_fids(fids, width))
        lookup = partial(self.store.lookup, fids, codes=request.codes)
        vectors, counts = lookup(counts=True) if request.counts else (lookup(), None)
        if isinstance(fids, Batch):
            return pooled_reply(fids, vectors, counts, arrow)
        return reply({"embeddings": vectors} | ({} if counts is None else {"counts": counts}), {}, arrow)

    def gradients(self, request: GradientsRequest, arrow: bool) -> Response:
        fids, counted = request.fids, {"labels": request.labels, "weights": request.weights}
        if request.rows is not None:
            if not isinstance(request.gradients, dict):
                raise InputError('With "rows", "gradients" should be an object: for each slot, a vector for each row.')
            fids = self._batch(request, request.slots or list(request.gradients), "optional")
            counted = {
                name: fids.per_fid(as_floats(values, (len(fids),), f"The {name}, one for each row,", kinds="fiub"))
                for name, values in counted.items()
                if values is not None
            }
        mark = request.mark and Mark(**request.mark.model_dump())
        options = {
            "request_id": request.request_id,
            "time": request.time,
            "mark": mark,
            "fence": request.fence,
            "codes": request.codes,
            **counted,
        }
        return json_reply(self.store.update(fids, request.gradients, **options))

    def assign(self, request: AssignRequest, arrow: bool) -> Response:
        options = {"request_id": request.request_id, "time": request.time}
        return json_reply(self.store.assign(request.fids, request.embeddings, **options))

    def erase(self, request: EraseRequest, arrow: bool) -> Response:
        return json_reply({"erased": self.store.erase(request.fids)})

    def explain_row(self, request: ExplainRequest, arrow: bool) -> Response:
        return json_reply(explain_row(self.store, request.row))

    def predict(self, request: PredictRequest, arrow: bool) -> Response:
        network, version = self.predictor.newest()
        batch = self._batch(request, network.design.slots)
        self._meters.count_values(batch.fids)
        probabilities = self.predictor.predict(network, batch)
        return reply({"probabilities": probabilities}, {"model_version": version}, arrow)
