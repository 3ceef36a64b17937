"""The batch calls that need no model, each from a parsed request to its reply.

A call takes memory from its ticket before it allocates, and takes all of it before it writes to the store.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from ..common.arrays import Float32Array, Int64Array, joined
from ..common.errors import InputError
from ..ctr.serving.generations import in_one_generation
from ..featurizer import Batch, Featurizer
from ..featurizer.batch import as_floats
from ..featurizer.context import ContextFeaturizer
from ..featurizer.featurizer import Outcomes
from ..featurizer.parsing.nested import flatten
from ..store import Mark, Store
from ..store.batches import join_codes
from ..store.explain_row import MAX_EXPLAINED
from ..store.types import Update
from ..store.validation import check_codes, check_fids, check_labels
from . import costs, schemas
from .admission import Ticket
from .explaining import explain_values
from .featurizing import featurize
from .metrics import Meters
from .replies import Reply, SlotParts, columns_reply, fids_reply, json_reply, slots_reply

MAX_VALUE_LENGTH = 65_536
PAGE_BYTES = 24_000_000  # of scratch memory in one read from the store, which holds the GIL and the cache's lock

_Outcomes = Outcomes | Literal["shown"]  # rows that were shown may have a time and a weight, but no label or group yet


class Calls:
    """Owns the featurizers for the current spec. Threads may share one.

    In each call, `arrow` says whether the caller accepts an Arrow reply.
    """

    def __init__(self, store: Store, meters: Meters) -> None:
        self.store = store
        self._meters = meters
        self._spec = store.spec
        self._featurizer = lru_cache(maxsize=256)(self._make_featurizer)
        self._cached_context_featurizer = lru_cache(maxsize=32)(self._make_context_featurizer)

    def fids(self, request: schemas.FidsRequest, arrow: bool, ticket: Ticket) -> Reply:
        return fids_reply(self._batch(request, request.slots, ticket), arrow, ticket)

    def embeddings(self, request: schemas.EmbeddingsRequest, arrow: bool, ticket: Ticket) -> Reply:
        if request.rows is None:
            fids = check_fids(request.fids, 1)
            vectors, counts = self._read(fids, check_codes(fids, request.codes, len(fids)), request, ticket)
            columns = {"embeddings": vectors} if counts is None else {"embeddings": vectors, "counts": counts}
            reply = columns_reply(columns, {}, arrow, ticket)
        else:
            fids, (shared, own) = self._pooled(self._shared_and_own(request, ticket), request, ticket)
            reply = slots_reply(own, _first_of_each(shared) if request.context_once else None, arrow, ticket)
        self._meters.count_values(fids)  # last, since a call that outgrows its lane runs twice
        return reply

    def gradients(self, request: schemas.GradientsRequest, arrow: bool, ticket: Ticket) -> Update:
        """Return the checked update. The dispatcher commits it, together with others if they are small."""
        spec = self.store.spec
        arguments: dict[str, Any] = {
            "gradients": request.gradients,
            "request_id": request.request_id,
            "time": request.time,
            "mark": request.mark and Mark(**request.mark.model_dump()),
            "fence": request.fence,
            "codes": request.codes,
        }
        if request.rows is None:
            fids = check_fids(request.fids, 1)
            ticket.take(costs.write(fids, spec) + costs.floats(len(fids) * spec.width))
            return self.store.check_update(fids, labels=request.labels, weights=request.weights, **arguments)

        if not isinstance(request.gradients, dict):
            raise InputError('With "rows", "gradients" should be an object: for each slot, a vector for each row.')
        batch = self._batch(request, request.slots or list(request.gradients), ticket, "optional")
        ticket.take(costs.unpooling(batch, spec.width) + costs.write(batch.fids, spec))
        labels = batch.per_fid(check_labels(request.labels, len(batch), spec, "The labels, one for each row,"))
        weights = _weights_per_fid(batch, request.weights)
        return self.store.check_update(batch, labels=labels, weights=weights, **arguments)

    def assign(self, request: schemas.AssignRequest, arrow: bool, ticket: Ticket) -> Reply:
        fids = check_fids(request.fids, 1)
        ticket.take(costs.write(fids, self.store.spec) + costs.floats(len(fids) * self.store.spec.width))
        return json_reply(self.store.assign(fids, request.embeddings, request_id=request.request_id, time=request.time))

    def erase(self, request: schemas.EraseRequest, arrow: bool, ticket: Ticket) -> Reply:
        fids = check_fids(request.fids, 1)
        ticket.take(costs.erase(len(fids), self.store.spec))
        return json_reply({"erased": self.store.erase(fids)})

    def explain_row(self, request: schemas.ExplainRequest, arrow: bool, ticket: Ticket) -> Reply:
        spec = self.store.spec
        row = {path: cells[0] for path, cells in flatten({key: [value] for key, value in request.row.items()}).items()}
        has_lists = any(isinstance(value, list) for value in row.values())
        may_have_many = has_lists or any(feature.split for feature in spec.features)
        ticket.take(costs.explanations(len(spec.features) * (MAX_EXPLAINED if may_have_many else 1), spec))
        return json_reply(explain_values(self.store, row))

    def _make_featurizer(self, slots: frozenset[str] | None, outcomes: _Outcomes) -> Featurizer:
        spec = self.store.spec
        if outcomes == "shown":
            spec = spec.without("label", "group")
            outcomes = "optional"
        return Featurizer(spec, slots=slots, outcomes=outcomes, longest_value=MAX_VALUE_LENGTH)

    def _make_context_featurizer(self, slots: frozenset[str] | None) -> ContextFeaturizer:
        return ContextFeaturizer(self.store.spec, slots, MAX_VALUE_LENGTH)

    def _follow_spec(self) -> None:
        if self._spec is not self.store.spec:  # a change has been applied
            self._spec = self.store.spec
            self._featurizer.cache_clear()
            self._cached_context_featurizer.cache_clear()

    def _context_featurizer(self, slots: Sequence[str] | None) -> ContextFeaturizer:
        self._follow_spec()
        return self._cached_context_featurizer(None if slots is None else frozenset(slots))

    def _batch(self, request: Any, slots: list[str] | None, ticket: Ticket, outcomes: _Outcomes = "ignored") -> Batch:
        self._follow_spec()
        featurizer = self._featurizer(None if slots is None else frozenset(slots), outcomes)
        return featurize(featurizer, request.rows, request.context, ticket)

    def _shared_and_own(self, request: schemas.EmbeddingsRequest, ticket: Ticket) -> tuple[Batch | None, Batch | None]:
        """Return a batch of one example with the slots to send once, and one with the rest. Either may have none."""
        if not (request.context_once and request.context):
            return None, self._batch(request, request.slots, ticket)
        shared, own = self._context_featurizer(request.slots).split([request.context])
        if shared is None:
            return None, self._batch(request, request.slots, ticket)
        shared_batch = featurize(shared, [{}], request.context, ticket)
        if own is None:
            featurize(shared, request.rows, dict.fromkeys(shared.columns), ticket)  # only to check the rows
            return shared_batch, None
        return shared_batch, featurize(own, request.rows, request.context if own.reads_context else None, ticket)

    def _pooled(
        self, batches: Sequence[Batch | None], request: schemas.EmbeddingsRequest, ticket: Ticket
    ) -> tuple[Int64Array, list[SlotParts]]:
        """Look batches up in one read. Return all their FIDs, and each batch's part of the reply."""
        present = [batch for batch in batches if batch is not None]
        fids = joined([batch.fids for batch in present])
        codes = join_codes([(batch.fids, batch.codes) for batch in present])
        ticket.take(sum(costs.pooling(batch, self._floats_per_fid(request.counts)) for batch in present))
        codes = check_codes(fids, codes if request.codes is None else request.codes, len(fids))
        vectors, counts = self._read(fids, codes, request, ticket)
        replies: list[SlotParts] = []
        start = 0
        for batch in batches:
            parts: SlotParts = {"embeddings": {}}
            if batch is not None:
                run = slice(start, start + len(batch.fids))
                start = run.stop
                parts = {"embeddings": batch.pool(vectors[run]), "lengths": batch.sequence_lengths}
                if counts is not None:
                    parts["counts"] = _pool_counts(batch, counts[run])
            replies.append(parts)
        return fids, replies

    def _floats_per_fid(self, with_counts: bool) -> int:
        spec = self.store.spec
        return spec.width + (costs.count_floats(spec) if with_counts else 0)

    def _read(
        self, fids: Int64Array, codes: Int64Array | None, request: schemas.EmbeddingsRequest, ticket: Ticket
    ) -> tuple[Float32Array, Float32Array | None]:
        """Return vectors and counts. A read of one page leaves its renewal, which may block, to the dispatcher."""
        spec = self.store.spec
        with_counts = request.counts
        page_fids = max(1, PAGE_BYTES // costs.read(1, spec))
        if len(fids) <= page_fids:
            ticket.take(costs.read(len(fids), spec))
            found = self.store.read(
                fids, codes=codes, counts=with_counts, asked_at=ticket.asked_at, renew=request.renew
            )
            ticket.renew = found.renew
            return found.vectors, found.counts

        ticket.take(costs.floats(len(fids) * self._floats_per_fid(with_counts)) + PAGE_BYTES)
        vectors = np.empty((len(fids), spec.width), np.float32)
        counts = np.empty((len(fids), *spec.count_shape), np.float32) if with_counts and spec.counted else None

        def read_pages() -> None:
            for start in range(0, len(fids), page_fids):
                ticket.between_steps()
                page = slice(start, start + page_fids)
                page_codes = None if codes is None else codes[page]
                found = self.store.read(
                    fids[page],
                    codes=page_codes,
                    dim=spec.width,
                    counts=with_counts,
                    asked_at=ticket.asked_at,
                    renew=request.renew,
                )
                if found.renew is not None:
                    found.renew()
                vectors[page] = found.vectors
                if counts is not None:
                    counts[page] = found.counts

        in_one_generation(self.store, read_pages)
        return vectors, counts


def _weights_per_fid(batch: Batch, per_row: Any) -> Float32Array | None:
    if per_row is None:
        return None
    return batch.per_fid(as_floats(per_row, (len(batch),), "The weights, one for each row,", kinds="fiub"))


def _first_of_each(parts: SlotParts) -> SlotParts:
    return {part: {slot: array[0] for slot, array in arrays.items()} for part, arrays in parts.items()}


def _pool_counts(batch: Batch, counts: Float32Array) -> dict[str, Float32Array]:
    """Pool the counts of each FID as their slots pool vectors."""
    flat = counts.reshape(len(counts), math.prod(counts.shape[1:]))
    pooled = batch.by_slot(batch.pool_matrix(flat), narrow=False)
    return {slot: own.reshape(*own.shape[:-1], *counts.shape[1:]) for slot, own in pooled.items()}
