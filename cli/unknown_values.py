"""Which of a file's values a store has learned, so that `predict` can say when a slot's are suddenly unknown."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ..common.arrays import BoolArray, Int64Array
from ..common.errors import quote
from ..ctr.training.status import read_status
from ..featurizer import Batch, fid
from ..featurizer.fids.hashing import HASH_MASK
from ..store import Store, open_store

_SAMPLED_VALUES = 256  # of each slot, in each batch
_FEWEST_VALUES = 10
_SUDDEN_RISE = 0.25  # in the unknown share, over that of training
_MISSING_HASH = fid(0, "")


class UnknownValues:
    """Owns the counts of each slot's sampled values, and an empty store: an unknown FID reads the same in both."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._empty = open_store("memory://", store.spec)
        self._values: Counter[str] = Counter()
        self._unknown: Counter[str] = Counter()

    def count_known(self, batch: Batch) -> int:
        """Return how many of a batch's distinct values the store has learned."""
        fids = [np.unique(values) for _, values in self._values_by_slot(batch)]
        return int(np.count_nonzero(~self._are_unknown(np.concatenate(fids)))) if fids else 0

    def add(self, batch: Batch) -> None:
        samples = {slot: values[:: len(values) // _SAMPLED_VALUES + 1] for slot, values in self._values_by_slot(batch)}
        if samples:
            unknown = self._are_unknown(np.concatenate(list(samples.values())))
            ends = np.cumsum([len(values) for values in samples.values()])
            for slot, of_slot in zip(samples, np.split(unknown, ends[:-1]), strict=True):
                self._values[slot] += len(of_slot)
                self._unknown[slot] += int(of_slot.sum())

    def warnings(self) -> Iterator[str]:
        """Yield a sentence for each slot whose values are mostly unknown, unless that was so in training too."""
        shares = {slot: self._unknown[slot] / count for slot, count in self._values.items() if count >= _FEWEST_VALUES}
        mostly_unknown = {slot: share for slot, share in shares.items() if share > 0.5}
        in_training = self._shares_in_training() if mostly_unknown else {}
        for slot, share in mostly_unknown.items():
            usual = in_training.get(slot)
            if usual is None or share - usual >= _SUDDEN_RISE:
                against = "" if usual is None else f", against {usual:.0%} in training"
                yield (
                    f"Warning: {share:.0%} of the values of slot {quote(slot)} are unknown to the store{against}. "
                    "Unless they are new, check that this file spells them as the training data did."
                )

    def close(self) -> None:
        self._empty.close()

    def _shares_in_training(self) -> dict[str, float]:
        """Return the share of each slot's values, not counting the missing ones, that was new to the last trainer."""
        slots = read_status(self._store).slots
        shares = {slot: each.unknown / (1 - each.missing) for slot, each in slots.items() if each.missing < 1}
        saw_only_a_new_store = all(share > 0.99 for share in shares.values())
        return {} if saw_only_a_new_store else shares

    def _values_by_slot(self, batch: Batch) -> Iterator[tuple[str, Int64Array]]:
        """Yield the FIDs that are not missing. Where values share embedding rows, a new one cannot be told."""
        bounds = np.append(0, np.cumsum(batch.lengths.sum(axis=1)))
        spec = self._empty.spec
        for index, feature in enumerate(batch.features):
            if not feature.cross and spec.setting(feature.name, "mode").kind in ("full", "tiered"):
                fids = batch.fids[bounds[index] : bounds[index + 1]]
                yield feature.name, fids[(fids & HASH_MASK) != _MISSING_HASH]

    def _are_unknown(self, fids: Int64Array) -> BoolArray:
        return (self._store.read(fids, renew=False).vectors == self._empty.read(fids).vectors).all(axis=1)
