"""Each slot's share of missing and of unknown values, estimated from a few examples now and then.

An unknown FID reads as its initial vector, which is the same in every store of one spec. So comparing a lookup with
that of an empty store tells which FIDs have learned nothing, whatever the backend and the mode.
"""

import time

import numpy as np

from ...featurizer import Batch
from ...featurizer.fids.hashing import HASH_MASK, fid
from ...store import Store, open_store
from .status import SlotShares

_SAMPLE_EXAMPLES = 128
_SAMPLE_SECONDS = 1.0
_LONGEST_GAP_SECONDS = 300.0
_TIME_SHARE = 0.005  # samples are spaced so that they take no more of the time than this
_DECAY = 0.9  # of the earlier samples' counts, with each new sample
_EARLY_EXAMPLES = 20_000  # the shares change fast at first, so until then each doubling of the examples is sampled
_MISSING_HASH = fid(0, "")


class SlotSampler:
    """Owns an empty store to compare with, and each slot's decayed counts. One thread may use it at a time."""

    def __init__(self, store: Store) -> None:
        self.shares: dict[str, SlotShares] = {}
        """It is replaced and never changed, so any thread may read it."""
        self._store = store
        self._empty: Store | None = None
        self._counts: dict[str, np.ndarray] = {}  # of values, missing values and unknown values
        self._sample_at = 0.0
        self._examples = 0
        self._examples_at_sample = 0

    def sample_if_due(self, batch: Batch) -> None:
        """Call this before the batch is learned."""
        self._examples += len(batch)
        has_doubled = 2 * self._examples_at_sample <= self._examples <= _EARLY_EXAMPLES
        if not len(batch) or (time.monotonic() < self._sample_at and not has_doubled):
            return
        empty = self._empty_store()
        is_first = not self.shares
        started = time.monotonic()
        self._sample(batch[:_SAMPLE_EXAMPLES], empty)
        # The first sample may wait for code to be compiled, which says nothing of what the next will cost.
        seconds = 0.0 if is_first else time.monotonic() - started
        self._sample_at = time.monotonic() + min(max(_SAMPLE_SECONDS, seconds / _TIME_SHARE), _LONGEST_GAP_SECONDS)

    def _empty_store(self) -> Store:
        if self._empty is None or self._empty.spec != self._store.spec:
            self.close()
            self._empty = open_store("memory://", self._store.spec)
        return self._empty

    def _sample(self, batch: Batch, empty: Store) -> None:
        is_missing = (batch.fids & HASH_MASK) == _MISSING_HASH
        is_unknown = (self._store.read(batch).vectors == empty.read(batch).vectors).all(axis=1) & ~is_missing
        bounds = batch.offsets[:: len(batch)]
        decay = min(_DECAY, self._examples_at_sample / self._examples)
        self._examples_at_sample = self._examples
        counts = {}
        for index, slot in enumerate(batch.slots):
            run = slice(bounds[index], bounds[index + 1])
            empty_sequences = np.count_nonzero(batch.lengths[index] == 0)
            values = run.stop - run.start + empty_sequences
            new = np.array([values, is_missing[run].sum() + empty_sequences, is_unknown[run].sum()], np.float64)
            counts[slot] = decay * self._counts.get(slot, 0.0) + new
        self._counts = counts
        self.shares = {
            slot: SlotShares(missing=missing / values, unknown=unknown / values)
            for slot, (values, missing, unknown) in counts.items()
        }

    def close(self) -> None:
        if self._empty is not None:
            self._empty.close()
            self._empty = None
