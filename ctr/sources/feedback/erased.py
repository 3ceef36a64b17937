"""Leaving erased FIDs out of the impressions that were recorded before they were erased."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....common.arrays import Int64Array
from ....featurizer import Batch
from ....store.backends.impressions import Erasure


def fids_of(erasures: Sequence[Erasure]) -> Int64Array:
    return np.frombuffer(b"".join(each.fids for each in erasures), np.int64).copy()


class ErasedFids:
    """Owns the sorted FIDs of the erasures up to `serial`, each with the last impression that must do without it."""

    def __init__(self) -> None:
        self.serial = 0
        self._fids = np.zeros(0, np.int64)
        self._through = np.zeros(0, np.int64)

    def add(self, erasures: Sequence[Erasure], passed: int) -> None:
        """Take in newer erasures, and let go of those that apply only up to impression `passed`."""
        if not erasures:
            return
        self.serial = erasures[-1].serial
        sizes = [len(each.fids) // self._fids.itemsize for each in erasures]
        fids = np.concatenate([self._fids, fids_of(erasures)])
        through = np.concatenate([self._through, np.repeat([each.through for each in erasures], sizes)])
        needed = through > passed
        order = np.argsort(fids[needed], kind="stable")  # so the newest erasure of a FID comes last
        self._fids = fids[needed][order]
        self._through = through[needed][order]

    def removed_from(self, batch: Batch) -> Batch:
        """Return the batch with each erased value missing. Its `groups` are the numbers of its impressions."""
        if not len(self._fids):
            return batch
        assert batch.groups is not None
        cell_of_fid = np.arange(batch.lengths.size).repeat(batch.lengths.ravel())
        impression_of_fid = batch.groups.astype(np.int64)[cell_of_fid % len(batch)]
        found = np.searchsorted(self._fids, batch.fids, side="right") - 1
        kept = (self._fids[found] != batch.fids) | (self._through[found] < impression_of_fid)
        lengths = np.bincount(cell_of_fid[kept], minlength=batch.lengths.size).astype(np.int32)
        codes = None if batch.codes is None else batch.codes[kept]
        return replace(batch, fids=batch.fids[kept], lengths=lengths.reshape(batch.lengths.shape), codes=codes)
