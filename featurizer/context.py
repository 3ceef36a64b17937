"""Featurizes requests so that a context is read, looked up and pooled once, however many rows share it.

A slot is "shared" if every column that it reads is in the context. The other slots are the rows' "own"; a cross of
both kinds of column is one of those. Each kind has its own batch, also for several requests together:

    requests    context {history: a b}, rows x y      context {history: c}, rows z
    shared      history: a b | c
    own         item:    x | y | z
    requests    0 0 1
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..common.arrays import Float32Array, Int64Array
from ..common.errors import InputError, quote
from .batch import Batch, as_floats
from .featurizer import Featurizer
from .parsing.columns import ColumnPicker
from .spec.features import Features
from .spec.spec import Spec
from .tally import Admit, FidTally

Context = Mapping[str, Any]
Run = Callable[[Featurizer, Any, Any], Batch]
"""Calls a featurizer on rows and a context. The service's does so a slice at a time, and counts the memory."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ContextBatch(Batch):
    """A batch to look up and pool, but not to learn from. A slice of it is an ordinary batch.

    `fids` and `codes` are those of `shared`, followed by those of `own`. All else is as in an ordinary batch of the
    same rows. `requests` gives, for each example, its context's place in `shared`.
    """

    shared: Batch
    own: Batch
    requests: Int64Array

    @classmethod
    def of(cls, features: Features, shared: Batch, own: Batch, requests: Int64Array) -> "ContextBatch":
        slots = shared.slots + own.slots
        lengths = np.concatenate([shared.lengths.take(requests, axis=1), own.lengths])
        number_slots = shared.number_slots + own.number_slots
        numbers = np.concatenate([shared.numbers.take(requests, axis=0), own.numbers], axis=1)
        ordered_numbers = tuple(filter(set(number_slots).__contains__, features.names))
        codes = None
        if shared.codes is not None or own.codes is not None:
            codes = np.concatenate(
                [np.zeros_like(each.fids) if each.codes is None else each.codes for each in (shared, own)]
            )
        return cls(
            features,
            np.concatenate([shared.fids, own.fids]),
            lengths.take(_places(features.names, slots), axis=0),
            ordered_numbers,
            numbers.take(_places(ordered_numbers, number_slots), axis=1),
            codes=codes,
            shared=shared,
            own=own,
            requests=requests,
        )

    def page(self, rows: slice) -> "ContextBatch":
        """Return some consecutive rows, at least one, with each of their contexts once."""
        requests = self.requests[rows]
        first = int(requests[0])
        return self.of(self.features, self.shared[first : int(requests[-1]) + 1], self.own[rows], requests - first)

    def __getitem__(self, rows: slice) -> Batch:
        requests = self.requests[rows]
        own_starts = len(self.shared.fids) + self.own.offsets[:-1].reshape(self.own.lengths.shape)[:, rows]
        shared_starts = self.shared.offsets[:-1].reshape(self.shared.lengths.shape).take(requests, axis=1)
        order = _places(self.slots, self.shared.slots + self.own.slots)
        starts = np.concatenate([shared_starts, own_starts])[order]
        lengths = np.ascontiguousarray(self.lengths[:, rows])
        ends = lengths.cumsum()
        sources = np.repeat(starts.ravel() - (ends - lengths.ravel()), lengths.ravel()) + np.arange(lengths.sum())
        codes = None if self.codes is None else self.codes[sources]
        return Batch(self.features, self.fids[sources], lengths, self.number_slots, self.numbers[rows], codes=codes)

    def pool_matrix(self, vectors: Any) -> Float32Array:
        vectors = as_floats(vectors, (len(self.fids), None), "The vectors")
        width = vectors.shape[1]
        pooled = np.empty((self._pooled_count(width), width), np.float32)
        targets = self.by_slot(pooled, narrow=False)
        shared, own = self._parts
        for slot, block in shared.by_slot(shared.pool_matrix(vectors[: len(shared.fids)]), narrow=False).items():
            block.take(self.requests, axis=0, out=targets[slot], mode="clip")  # "raise" would write to a copy first
        for slot, block in own.by_slot(own.pool_matrix(vectors[len(shared.fids) :]), narrow=False).items():
            targets[slot][...] = block
        return pooled

    @cached_property
    def _parts(self) -> tuple[Batch, Batch]:
        """`shared` and `own`, pooled as `features` say. A model may have asked for a sequence's mean."""
        if not (self.shared.features.sequences or self.own.features.sequences):
            return self.shared, self.own
        by_name = dict(zip(self.slots, self.features, strict=True))
        return (
            replace(self.shared, features=Features(by_name[slot] for slot in self.shared.slots)),
            replace(self.own, features=Features(by_name[slot] for slot in self.own.slots)),
        )


def pages(batch: Batch, rows_each: int) -> Iterable[Batch]:
    """Cut any batch into pieces of so many rows, to look up one after another."""
    if len(batch) <= rows_each:
        return [batch]
    cut = batch.page if isinstance(batch, ContextBatch) else batch.__getitem__
    return (cut(slice(start, start + rows_each)) for start in range(0, len(batch), rows_each))


@lru_cache(maxsize=512)
def _places(wanted: tuple[str, ...], names: tuple[str, ...]) -> Int64Array:
    place_of = {name: place for place, name in enumerate(names)}
    return np.array([place_of[name] for name in wanted], np.int64)


class _OwnFeaturizer(Featurizer):
    """Makes the rows' own slots. It reads no shared column, so it must look for one that the rows have too."""

    def __init__(self, spec: Spec, slots: list[str], context_columns: frozenset[str], longest: int | None) -> None:
        super().__init__(spec, slots=slots, outcomes="ignored", longest_value=longest)
        self.reads_context = not context_columns.isdisjoint(self.columns)
        self._pick_context_columns = ColumnPicker(sorted(context_columns), spec.known_columns)

    def __call__(
        self, rows: Any, *, context: Context | None = None, held_out: int = 0, admit: Admit | None = None
    ) -> Batch:
        in_both = self._pick_context_columns(rows, None if admit is None else FidTally(admit)).by_name
        if in_both:
            raise InputError(f"Column {quote(min(in_both))} is in both the rows and the context. Give it in one.")
        return super().__call__(rows, context=context, held_out=held_out, admit=admit)


class Split(NamedTuple):
    """The featurizers of the shared slots and of the own ones. One is None if there is no slot of its kind."""

    shared: Featurizer | None
    own: _OwnFeaturizer | None


def _call(featurizer: Featurizer, rows: Any, context: Context | None) -> Batch:
    return featurizer(rows, context=context)


class ContextFeaturizer:
    """Owns the featurizers for the sets of context columns that it has met lately. Threads may share one.

    >>> featurizer = ContextFeaturizer(Spec.for_columns(["history", "item"]))
    >>> batch = featurizer([[{"item": "x"}, {"item": "y"}]], [{"history": ["a", "b", "c"]}])
    >>> len(batch), len(batch.fids), len(batch[:].fids)
    (2, 5, 8)
    """

    def __init__(self, spec: Spec, slots: Iterable[str] | None = None, longest_value: int | None = None) -> None:
        self.whole = Featurizer(spec, slots=slots, outcomes="ignored", longest_value=longest_value)
        self._longest_value = longest_value
        self._pick = ColumnPicker(self.whole.columns, spec.known_columns)
        self._split = lru_cache(maxsize=32)(self._make_split)

    def split(self, contexts: Sequence[Context]) -> Split:
        return self._split(frozenset(self._pick(contexts).by_name))

    def __call__(
        self,
        rows: Sequence[Any],
        contexts: Sequence[Context | None],
        run: Run = _call,
        before_joining: Callable[[Batch, Batch], None] | None = None,
    ) -> Batch:
        """Return one batch of several requests, given the rows and the context of each.

        Several requests must each have a list of rows that is not empty, and either all or none have a context. They
        may be refused together though each is right alone: one's rows may have a column of another's context.
        `before_joining` is shown the shared batch and the own one, and can refuse their memory by raising.
        """
        if not contexts[0]:
            return run(self.whole, _joined(rows), None)
        shared, own = self.split([context or {} for context in contexts])
        if shared is None or own is None:
            return _run_each(run, self.whole, rows, contexts)
        own_batch = _run_each(run, own, rows, contexts) if own.reads_context else run(own, _joined(rows), None)
        shared_batch = run(shared, [{}], contexts[0]) if len(rows) == 1 else run(shared, list(contexts), None)
        if before_joining is not None:
            before_joining(shared_batch, own_batch)
        sizes = [len(own_batch)] if len(rows) == 1 else list(map(len, rows))
        return ContextBatch.of(self.whole.features, shared_batch, own_batch, np.arange(len(sizes)).repeat(sizes))

    def _make_split(self, context_columns: frozenset[str]) -> Split:
        spec = self.whole.spec
        column_of = {feature.name: feature.column for feature in spec.features}
        shared = []
        own = []
        for feature in self.whole.features:
            columns = filter(None, [feature.content, *(column_of[name] for name in feature.inputs)])
            (shared if context_columns.issuperset(columns) else own).append(feature.name)
        longest = self._longest_value
        return Split(
            Featurizer(spec, slots=shared, outcomes="ignored", longest_value=longest) if shared else None,
            _OwnFeaturizer(spec, own, context_columns, longest) if own else None,
        )


def _joined(rows: Sequence[Any]) -> Any:
    return rows[0] if len(rows) == 1 else list(chain.from_iterable(rows))


def _run_each(run: Run, featurizer: Featurizer, rows: Sequence[Any], contexts: Sequence[Context | None]) -> Batch:
    return Batch.concatenate([run(featurizer, *request) for request in zip(rows, contexts, strict=True)])
