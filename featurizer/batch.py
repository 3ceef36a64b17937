"""A batch of featurized examples, and the pooling of its vectors.

Pooling gives each slot of each example one vector: the mean or the sum of the vectors of its FIDs. A sequence is not
pooled, but padded with zeros to its `depth`. All these vectors lie in one "pooled matrix", slot by slot and then
example by example, and each slot's result is a view of it:

    FIDs             user: ann | bo     history (a sequence of depth 2): a b | c
    pooled matrix    [ann] [bo]         [a] [b] [c] [zeros]
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

from ..common.arrays import Float32Array, Float64Array, Int32Array, Int64Array, UInt64Array
from ..common.errors import InputError, LimitError, quote, suggest
from . import pooling
from .spec.features import Features

MAX_POOLED_FLOATS = 2**29
MAX_GROUP_ROWS = 10_000
_PER_ROW = ("numbers", "labels", "weights", "times", "groups")
_PER_FID = ("fids", "codes")
_Array = TypeVar("_Array")


@dataclass(frozen=True, eq=False)
class Batch:
    """B examples in S slots, with N FIDs in all.

    fids       (N,)    slot by slot in id order, then example by example, as `values` in TorchRec's jagged tensors
    lengths    (S, B)  how many FIDs each slot has in each example
    numbers    (B, len(number_slots))  the raw numbers, NaN where missing
    codes      (N,)    the semantic code of each FID, for mode `semantic`
    labels     (B,) for one task. For T tasks (B, T), NaN where a task has no label
    weights, times, groups  (B,)

    A field that the examples or the spec do not have is None.

    >>> from fidstore.featurizer import Featurizer, Spec
    >>> batch = Featurizer(Spec.for_columns(["user", "tags"], dim=1))(
    ...     [{"user": "ann", "tags": ["a", "b"]}, {"user": "bo", "tags": ["c"]}]
    ... )
    >>> batch.lengths.tolist()
    [[1, 1], [2, 1]]
    >>> batch.pool([[1.0], [2.0], [3.0], [4.0], [5.0]])["tags"].tolist()
    [[3.5], [5.0]]
    """

    features: Features
    fids: Int64Array
    lengths: Int32Array
    number_slots: tuple[str, ...]
    numbers: Float64Array
    labels: Float32Array | None = None
    weights: Float32Array | None = None
    times: Float64Array | None = None
    groups: UInt64Array | None = None
    codes: Int64Array | None = None

    def __len__(self) -> int:
        return self.lengths.shape[1]

    @property
    def slots(self) -> tuple[str, ...]:
        return self.features.names

    @property
    def task_labels(self) -> Float32Array | None:
        """(B, T): the labels with a column for each task, also where there is only one."""
        return self.labels[:, None] if self.labels is not None and self.labels.ndim == 1 else self.labels

    @cached_property
    def offsets(self) -> Int64Array:
        """(S * B + 1,): the FIDs of slot s and example b start at `offsets[s * B + b]`."""
        offsets = np.zeros(self.lengths.size + 1, np.int64)
        np.cumsum(self.lengths, out=offsets[1:])
        return offsets

    def per_fid(self, per_row: Any) -> Any:
        """Repeat each example's value, or row of values, for each of the example's FIDs. None stays None."""
        if per_row is None:
            return None
        by_slot = np.tile(per_row, (len(self.features), 1) if np.ndim(per_row) == 2 else len(self.features))
        return by_slot if self._has_one_each else np.repeat(by_slot, self.lengths.ravel(), axis=0)

    def split(self, per_fid: Sequence[Any]) -> dict[str, list[Any]]:
        """Cut one value per FID into `{slot: [values of each example]}`."""
        runs = [per_fid[start:stop] for start, stop in pairwise(self.offsets.tolist())]
        rows = len(self)
        return {name: runs[slot * rows : (slot + 1) * rows] for slot, name in enumerate(self.slots)}

    def __getitem__(self, rows: slice) -> "Batch":
        start, stop, step = rows.indices(len(self))
        if step != 1:
            raise InputError("A batch is sliced into consecutive rows.")
        stop = max(start, stop)
        lengths = np.ascontiguousarray(self.lengths[:, start:stop])
        fields = {name: value[start:stop] for name, value in self._fields(_PER_ROW)}
        for name, value in self._fields(_PER_FID):
            if self._has_one_each:
                fields[name] = value.reshape(self.lengths.shape)[:, start:stop].ravel()
            else:
                fields[name] = np.concatenate([value[run] for run in self._runs(start, stop)])
        return replace(self, lengths=lengths, **fields)

    def __add__(self, later: "Batch") -> "Batch":
        return Batch.concatenate([self, later])

    @staticmethod
    def concatenate(batches: Sequence["Batch"]) -> "Batch":
        """Return one batch of the rows of several, which have the same slots and fields."""
        first = batches[0]
        if len(batches) == 1:
            return first
        fields = {}
        for name, _ in first._fields(_PER_ROW):
            fields[name] = np.concatenate([getattr(batch, name) for batch in batches])
        for name, _ in first._fields(_PER_FID):
            if all(batch._has_one_each for batch in batches):
                fields[name] = np.hstack([getattr(each, name).reshape(each.lengths.shape) for each in batches]).ravel()
            else:
                by_batch = [[getattr(each, name)[run] for run in each._runs(0, len(each))] for each in batches]
                fields[name] = np.concatenate([piece for by_slot in zip(*by_batch, strict=True) for piece in by_slot])
        return replace(first, lengths=np.hstack([batch.lengths for batch in batches]), **fields)

    def _fields(self, names: tuple[str, ...]) -> list[tuple[str, Any]]:
        """Return the name and value of those among these fields that are not None."""
        return [(name, getattr(self, name)) for name in names if getattr(self, name) is not None]

    def _runs(self, start: int, stop: int) -> list[slice]:
        """Return, for each slot, the slice of `fids` that belongs to the examples from `start` to `stop`."""
        firsts = np.arange(len(self.features)) * len(self)
        return list(map(slice, self.offsets[firsts + start].tolist(), self.offsets[firsts + stop].tolist()))

    @cached_property
    def _has_one_each(self) -> bool:
        """Whether every slot has exactly one FID in every example, so that `fids` is an (S, B) matrix."""
        return len(self.fids) == self.lengths.size == np.count_nonzero(self.lengths)

    @property
    def depths(self) -> list[int]:
        """For each slot, the pooled vectors per example: 1, or a sequence's `max_length`, or its longest here."""
        depths = [1] * len(self.features)
        for slot in self.features.sequences:
            depths[slot] = self.features[slot].max_length or int(self.lengths[slot].max(initial=0))
        return depths

    @property
    def sequence_lengths(self) -> dict[str, Int32Array]:
        return {self.slots[slot]: self.lengths[slot] for slot in self.features.sequences}

    def averaged(self) -> "Batch":
        """Return the batch with each sequence pooled by its mean. The mean of an empty sequence is zero."""
        if not self.features.sequences:
            return self
        pooled = (replace(each, pooling="mean") if each.pooling == "none" else each for each in self.features)
        return replace(self, features=Features(pooled))

    def pool(self, vectors: Any) -> dict[str, Float32Array]:
        """Turn (N, width) vectors into `{slot: (B, dim)}`. A sequence is (B, depth, dim), padded with zeros."""
        return self.by_slot(self.pool_matrix(vectors))

    def unpool(self, gradients: Mapping[str, Any], width: int) -> Float32Array:
        """Turn gradients shaped as `pool`'s result into (N, width): one for each FID."""
        unknown = set(gradients).difference(self.slots)
        if unknown:
            name = min(unknown)
            raise InputError(f"gradients: {quote(name)} is not among the slots. {suggest(name, self.slots)}")
        pooled = np.zeros((self._pooled_count(width), width), np.float32)
        for name, target in self.by_slot(pooled).items():
            if name not in gradients:
                raise InputError(f'gradients: slot {quote(name)} has none. Give them, or leave it out of "slots".')
            target[...] = as_floats(gradients[name], target.shape, f"The gradients of slot {quote(name)}")
        return self.unpool_matrix(pooled)

    def pool_matrix(self, vectors: Any) -> Float32Array:
        """Turn (N, width) vectors into the pooled matrix."""
        vectors = as_floats(vectors, (len(self.fids), None), "The vectors")
        if self._placement is None:
            return vectors
        targets, shares = self._placement
        zeros = np.zeros((self._pooled_count(vectors.shape[1]), vectors.shape[1]), np.float32)
        return pooling.add_up(vectors, targets, shares, zeros)

    def unpool_matrix(self, gradients: Float32Array) -> Float32Array:
        """Turn the gradient of the pooled matrix into (N, width): one for each FID."""
        if self._placement is None:
            return gradients
        targets, shares = self._placement
        return gradients.take(targets, axis=0) * shares[:, None]

    def by_slot(self, pooled: _Array, narrow: bool = True) -> dict[str, _Array]:
        """Return each slot's view of a pooled matrix, NumPy's or torch's. If `narrow`, it is cut to the slot's dim."""
        matrix: Any = pooled
        width = matrix.shape[1]
        uneven = self.features.sequences or (narrow and self.features.narrowest < width)
        if not uneven and isinstance(matrix, np.ndarray):
            blocks: Any = matrix.reshape(len(self.features), len(self), width)
            return dict(zip(self.slots, blocks, strict=True))
        depths = self.depths
        sizes = [depth * len(self) for depth in depths]
        if isinstance(matrix, np.ndarray):
            blocks = [matrix[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
        else:
            # A split has one backward step for all its views, where slices would have one for each slot.
            # The unsafe form lets the caller change a view in place.
            blocks = matrix.unsafe_split_with_sizes(sizes)
        views = {}
        for feature, depth, block in zip(self.features, depths, blocks, strict=True):
            view = block.reshape(len(self), depth, width) if feature.pooling == "none" else block
            views[feature.name] = view[..., : feature.dim] if narrow and feature.dim < width else view
        return views

    def _pooled_count(self, width: int) -> int:
        """Return the number of vectors in the pooled matrix, or raise if it would be too large."""
        count = sum(self.depths) * len(self)
        if count * width > MAX_POOLED_FLOATS:
            raise LimitError(f"These rows pool to more than {MAX_POOLED_FLOATS:,} floats. Send fewer at a time.")
        return count

    @cached_property
    def _placement(self) -> tuple[Int64Array, Float32Array] | None:
        """The pooled vector that each FID adds to, and by what share. None if the FIDs' vectors are the matrix."""
        if self._has_one_each and not self.features.sequences:
            return None
        kinds = np.array([feature.pooling for feature in self.features])
        return pooling.place(self.lengths, np.array(self.depths), kinds == "none", kinds == "mean")


def as_floats(values: Any, shape: tuple[int | None, ...], what: str, kinds: str = "fiu") -> Float32Array:
    """Return a caller's numbers as a contiguous float32 array, or raise an `InputError` that starts with `what`.

    In `shape`, None stands for any length. `kinds` are the NumPy kinds that are accepted.
    """
    try:
        array = np.asarray(values.detach().cpu().float() if hasattr(values, "detach") else values)  # torch
    except (ValueError, TypeError, RuntimeError):
        array = np.array(None)  # which is refused below
    if array.size == 0 and 0 in shape:
        return np.zeros([array.shape[-1] if want is None else want for want in shape], np.float32)
    fits = array.ndim == len(shape) and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True))
    if array.dtype.kind not in kinds or not fits:
        wanted = ", ".join("any" if want is None else str(want) for want in shape)
        got = f"shape {array.shape}" if array.dtype.kind in kinds else "rows of unequal length, or other values"
        raise InputError(f"{what} should be numbers of shape ({wanted}); got {got}.")
    if array.dtype == np.float32 and array.flags.carray:
        return array
    with np.errstate(over="ignore"):
        return np.require(array, np.float32, ["C", "A", "W"])
