"""Hashes of a log's examples, by which a log is known whatever its name or format.

All are of the featurized examples, and none depends on how those were cut into batches.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from ....common.arrays import BoolArray, Int32Array, Int64Array, UInt64Array
from ....common.jit import kernel
from ....featurizer import Batch
from ....featurizer.fids.hashing import seeded
from ..scrambling import scramble

_POSITION_STEP = np.uint64(0x9E3779B97F4A7C15)
_DISTINCTIVE_CHANGES = 16  # of the 64 examples in a window, so many must differ from the example before them


class RunningDigest:
    """The number of examples so far, and a digest of their FIDs, labels, times and order. Marks store this digest."""

    def __init__(self, examples: int = 0, digest: int = 0) -> None:
        self.examples = examples
        self.digest = digest

    def advance(self, batch: Batch) -> UInt64Array:
        """Move past a batch. Return the digest before it, and then the digest after each of its examples."""
        positions = np.arange(self.examples + 1, self.examples + len(batch) + 1, dtype=np.uint64)
        hashes = _hash_examples(batch.fids, batch.lengths, _outcomes(batch) + positions * _POSITION_STEP)
        digests = _running_sums(self.digest, hashes)
        self.examples += len(batch)
        self.digest = int(digests[-1])
        return digests


class BatchHashes(NamedTuple):
    """The hashes of one batch, which follows `start` examples.

    `digests` and `value_digests` have one entry more than the batch: entry i covers the log's first `start + i`
    examples. The value digest is of the raw numbers and weights, which the FIDs do not show exactly.
    The others have one entry for each example. `contents` is its own hash. `windows` is a hash of the 64 examples that
    end with it, and `distinctive` says whether those vary enough that no unrelated log would have them too.
    """

    start: int
    digests: UInt64Array
    value_digests: UInt64Array
    contents: UInt64Array
    windows: UInt64Array
    distinctive: BoolArray


class LogHasher:
    """Hashes a log batch by batch. It owns the running hashes that carry over from one batch to the next."""

    def __init__(self) -> None:
        self._running = RunningDigest()
        self._value_digest = 0
        self._window_state = np.zeros(3, np.uint64)

    def advance(self, batch: Batch) -> BatchHashes:
        start = self._running.examples
        digests = self._running.advance(batch)
        value_digests = _running_sums(self._value_digest, _hash_values(batch, seeds=digests[1:]))
        self._value_digest = int(value_digests[-1])
        contents = _hash_examples(batch.fids, batch.lengths, _outcomes(batch))
        windows, changes = _roll_windows(contents, self._window_state)
        distinctive = np.bitwise_count(changes) >= _DISTINCTIVE_CHANGES
        return BatchHashes(start, digests, value_digests, contents, windows, distinctive)


def _outcomes(batch: Batch) -> UInt64Array:
    """Return each example's labels and whole second as one integer. An only label of 0 or 1 counts as itself."""
    labels = batch.task_labels
    assert labels is not None
    bits = np.nan_to_num(labels, nan=np.inf).view(np.uint32)  # NaN has many bit patterns
    codes = np.where((labels == 0) | (labels == 1), labels == 1, bits).astype(np.uint64)
    outcomes = reduce(seeded, codes.T)
    if batch.times is not None:
        outcomes += np.uint64(2) * batch.times.astype(np.uint64)
    return outcomes


def _hash_values(batch: Batch, seeds: UInt64Array) -> UInt64Array:
    """Numbers are rounded to float32, so that a Parquet file agrees with the CSV that was written from it."""
    values = batch.numbers.T if batch.weights is None else np.vstack([batch.numbers.T, batch.weights])
    with np.errstate(over="ignore"):
        rounded = np.nan_to_num(values.astype(np.float32), nan=np.inf, copy=False)
    bits = rounded.view(np.int32).astype(np.int64).ravel()
    return _hash_examples(bits, np.ones(values.shape, np.int32), seeds)


def _running_sums(first: int, hashes: UInt64Array) -> UInt64Array:
    return np.cumsum(np.concatenate([np.array([first], np.uint64), hashes]))


@kernel
def _hash_examples(fids: Int64Array, lengths: Int32Array, seeds: UInt64Array) -> UInt64Array:
    """Return a hash of each example's seed and FIDs."""
    hashes = seeds.copy()
    count = len(seeds)
    first_fid = 0
    for slot in range(len(lengths)):
        if (lengths[slot] == 1).all():  # the same as the other branch, in a form that vectorises
            for example in range(count):
                hashes[example] = scramble(hashes[example]) ^ np.uint64(fids[np.uint64(first_fid + example)])
            first_fid += count
        else:
            for example in range(count):
                for _ in range(lengths[slot, example]):
                    hashes[example] = scramble(hashes[example]) ^ np.uint64(fids[first_fid])
                    first_fid += 1
    for example in range(count):
        hashes[example] = scramble(hashes[example])
    return hashes


@kernel
def _roll_windows(contents: UInt64Array, state: UInt64Array) -> tuple[UInt64Array, UInt64Array]:
    """Return each window's Gear hash, and a bit for each of its examples that differs from the one before.

    Both shift left by one bit for each example, so an example has left them 64 examples later.
    `state` holds the last window, its bits and the last example's hash, and is updated in place.
    """
    windows = np.empty_like(contents)
    changes = np.empty_like(contents)
    for example in range(len(contents)):
        state[0] = (state[0] << np.uint64(1)) + contents[example]
        state[1] = (state[1] << np.uint64(1)) | np.uint64(contents[example] != state[2])
        state[2] = contents[example]
        windows[example] = state[0]
        changes[example] = state[1]
    return windows, changes
