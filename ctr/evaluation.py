"""Scoring the published model on a labelled file. Nothing is learned, and no embedding row is renewed.

The file is streamed, so memory does not grow with it. It is read once for the scores; once before that, to find the
most frequent values of the column that they are broken down by; and once after, for the slots' importance.

A slot's importance is how much worse the model scores when each example has that slot's value from a random other
example (permutation importance; Breiman, 2001). The other examples are a uniform sample of the whole file. Shuffling
within a batch would not do, because neighbouring examples often share their user.
"""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from ..common.arrays import Float32Array, Float64Array, Int64Array
from ..common.errors import InputError
from ..featurizer import Batch, Featurizer, Spec
from ..featurizer.files import Skip, read_batches, read_rows
from ..featurizer.parsing.columns import ColumnPicker
from ..featurizer.rebatching import rebatch
from ..store import Store
from .metrics import Metrics, Scores
from .network.network import Network
from .training.weights import RecentWeights

MAX_SEGMENTS = 200  # the other values are scored together
_COUNTED_VALUES = 50_000  # while looking for the most frequent values, the rarest beyond so many are forgotten
_BATCH_EXAMPLES = 2048
_SAMPLE_EXAMPLES = 16_384
_SAMPLE_BYTES = 64_000_000
_NO_WINDOW = 2**62  # with this window, a `Metrics` keeps no tallies of recent examples


@dataclass(frozen=True)
class Importance:
    """How much the AUC falls, and the log-loss rises, when a slot's values are shuffled."""

    slot: str
    auc_loss: float | None
    log_loss_rise: float | None


@dataclass(frozen=True)
class Evaluation:
    """`segments` has the most frequent value first. Its key None stands for all the values beyond `MAX_SEGMENTS`."""

    whole: Scores
    recent: Scores
    bounded_weights: int
    segments: dict[str | None, Scores]
    importance: list[Importance]


def evaluate_file(
    store: Store,
    network: Network,
    path: Path,
    spec: Spec,
    *,
    negative_rate: float,
    by: str | None = None,
    importance: bool = False,
    skip: Skip | None = None,
) -> Evaluation:
    """Score a network on a file that kept `negative_rate` of its negatives.

    `spec` is the store's, with the label, weight and group columns to read. `skip` is that of `read_batches`.
    """
    spec = Spec.from_dict(spec.to_dict() | {"time": None, "time_format": None})  # scoring needs no times
    slots = network.design.slots
    plain = Featurizer(spec, slots=slots, outcomes="required")
    segments = None if by is None else _Segments(spec, slots, by, _frequent_values(path, by))
    metrics = Metrics()
    sample = _Sample()
    batches = _WeightedBatches(path, segments or plain, negative_rate, skip)
    for batch in batches:
        values = _look_up(store, network, batch)
        predicted = _predict(network, batch, values)
        _score(metrics, batch, predicted)
        if segments is not None:
            segments.score(batch, predicted)
        if importance:
            sample.add(values)
    if not metrics.whole().rows:
        raise InputError(f"{path} has no rows.")

    importances = []
    if importance:
        second_pass = _WeightedBatches(path, plain, negative_rate, skip and (lambda already_reported: None))
        importances = _importances(store, network, second_pass, sample)
    by_segment = segments.scores() if segments else {}
    return Evaluation(metrics.whole(), metrics.recent(), batches.bounded_weights, by_segment, importances)


class _WeightedBatches:
    """One pass over a file in batches of whole groups, with the weights that a trainer would score them by."""

    def __init__(self, path: Path, featurizer: Featurizer, negative_rate: float, skip: Skip | None) -> None:
        self.bounded_weights = 0
        self._batches = rebatch(read_batches(path, featurizer, skip=skip), _BATCH_EXAMPLES)
        self._negative_rate = negative_rate

    def __iter__(self) -> Iterator[Batch]:
        recent_weights = RecentWeights()
        for batch in self._batches:
            assert batch.labels is not None
            weights = np.where(batch.labels > 0, 1, 1 / self._negative_rate)
            if batch.weights is not None:
                recent_weights = recent_weights.with_batch(batch.labels, batch.weights)
                bounded = recent_weights.bound(batch.weights)
                self.bounded_weights += int(np.count_nonzero(bounded != batch.weights))
                weights *= bounded
            yield replace(batch.averaged(), weights=weights)


class _Values(NamedTuple):
    """All that a network reads of some examples. The second axis of each array runs over the examples."""

    vectors: Float32Array
    """(slots, examples, dim)"""
    counts: Float32Array
    """(slots, examples, counts), where the last may be 0"""
    numbers: Float64Array
    """(number slots, examples)"""


class _WithoutRenewal:
    """Stands in for a store in a network's lookups."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def lookup(self, batch: Batch, *, dim: int, counts: bool = False) -> Any:
        found = self._store.read(batch, dim=dim, counts=counts, renew=False)
        return (found.vectors, found.counts) if counts else found.vectors


def _look_up(store: Store, network: Network, batch: Batch) -> _Values:
    vectors, counts = network.look_up(cast(Store, _WithoutRenewal(store)), batch)
    shape = (len(batch.slots), len(batch))
    counts = np.zeros((*shape, 0), np.float32) if counts is None else counts.reshape(*shape, -1)
    return _Values(vectors.reshape(*shape, -1), counts, batch.numbers.T)


def _predict(network: Network, batch: Batch, values: _Values) -> Float64Array:
    vectors = values.vectors.reshape(-1, values.vectors.shape[2])
    counts = values.counts.reshape(len(vectors), -1) if values.counts.size else None
    inputs = network.inputs(replace(batch, numbers=values.numbers.T), vectors, counts)
    return network.probabilities(inputs, network.core(inputs))


def _score(metrics: Metrics, batch: Batch, predicted: Float64Array, among: Int64Array | slice = slice(None)) -> None:
    assert batch.labels is not None and batch.weights is not None
    groups = None if batch.groups is None else batch.groups[among]
    metrics.add(predicted[among], batch.labels[among], batch.weights[among], groups)


def _texts(rows: Any, column: str) -> list[str]:
    picked = ColumnPicker([column], [column])(rows)
    cells = picked.by_name.get(column, [None] * picked.rows)
    return ["" if cell is None else str(cell) for cell in (cells.to_list() if isinstance(cells, pl.Series) else cells)]


def _frequent_values(path: Path, column: str) -> list[str]:
    counts: Counter[str] = Counter()
    for rows in read_rows(path, [column]):
        counts.update(_texts(rows, column))
        if len(counts) > 2 * _COUNTED_VALUES:
            counts = Counter(dict(counts.most_common(_COUNTED_VALUES)))
    return [value for value, _ in counts.most_common(MAX_SEGMENTS)]


class _Segments(Featurizer):
    """A featurizer that also notes each example's segment, and scores each segment apart.

    It owns a queue with the segments of the examples that it has featurized and not yet scored, in the file's order.
    """

    def __init__(self, spec: Spec, slots: list[str], column: str, values: list[str]) -> None:
        super().__init__(spec, slots=slots, outcomes="required")
        self._column = column
        self._segment_of = {value: segment for segment, value in enumerate(values)}
        self._metrics = {value: Metrics(window=_NO_WINDOW, bins=2**12) for value in [*values, None]}
        self._unscored: deque[int] = deque()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*super().columns, self._column]))

    def __call__(self, rows: Any, **options: Any) -> Batch:
        batch = super().__call__(rows, **options)
        others = len(self._segment_of)
        self._unscored.extend([self._segment_of.get(text, others) for text in _texts(rows, self._column)])
        return batch

    def score(self, batch: Batch, predicted: Float64Array) -> None:
        segments = np.array([self._unscored.popleft() for _ in range(len(batch))])
        metrics = list(self._metrics.values())
        for segment in np.unique(segments).tolist():
            _score(metrics[segment], batch, predicted, np.flatnonzero(segments == segment))

    def scores(self) -> dict[str | None, Scores]:
        scores = {value: metrics.whole() for value, metrics in self._metrics.items()}
        return {value: each for value, each in scores.items() if each.rows}


class _Sample:
    """Owns a uniform sample of the examples added so far (reservoir sampling), and the generator that draws it."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._kept: list[np.ndarray] = []
        self._capacity = 0
        self._seen = 0

    def add(self, values: _Values) -> None:
        if not self._kept:
            example_bytes = sum(array[:, 0].nbytes for array in values)
            self._capacity = min(_SAMPLE_EXAMPLES, 1 + _SAMPLE_BYTES // example_bytes)
            self._kept = [np.empty((len(each), self._capacity, *each.shape[2:]), each.dtype) for each in values]
        numbers = self._seen + np.arange(values.vectors.shape[1])
        places = np.where(numbers < self._capacity, numbers, self._random.integers(numbers + 1))
        taken = places < self._capacity
        for kept, array in zip(self._kept, values, strict=True):
            kept[:, places[taken]] = array[:, taken]
        self._seen += len(numbers)

    def draw(self, count: int) -> _Values:
        places = self._random.integers(min(self._seen, self._capacity), size=count)
        return _Values(*(kept[:, places] for kept in self._kept))


def _importances(store: Store, network: Network, batches: _WeightedBatches, sample: _Sample) -> list[Importance]:
    """Return the most important slot first. The baseline is scored again, since a trainer may be at work."""
    baseline = Metrics(window=_NO_WINDOW)
    shuffled = {slot: Metrics(window=_NO_WINDOW) for slot in network.design.slots}
    for batch in batches:
        values = _look_up(store, network, batch)
        _score(baseline, batch, _predict(network, batch, values))
        others = sample.draw(len(batch))
        for slot, metrics in shuffled.items():
            _score(metrics, batch, _predict(network, batch, _with_slot_of(others, slot, batch, values)))

    before = baseline.whole()
    importances = []
    for slot, metrics in shuffled.items():
        after = metrics.whole()
        importances.append(Importance(slot, _minus(before.auc, after.auc), _minus(after.log_loss, before.log_loss)))
    return sorted(importances, key=lambda each: -(each.log_loss_rise or 0))


def _with_slot_of(others: _Values, slot: str, batch: Batch, values: _Values) -> _Values:
    """Return a copy of `values` in which one slot has the values of other examples."""
    mixed = _Values(values.vectors.copy(), values.counts.copy(), values.numbers.copy())
    index = batch.slots.index(slot)
    mixed.vectors[index] = others.vectors[index]
    mixed.counts[index] = others.counts[index]
    if slot in batch.number_slots:
        number = batch.number_slots.index(slot)
        mixed.numbers[number] = others.numbers[number]
    return mixed


def _minus(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first - second
