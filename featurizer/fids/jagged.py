"""The hashes of one slot, and joining the slots of a batch into its FIDs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...common.arrays import Int32Array, Int64Array, UInt64Array
from .hashing import HASH_BITS, HASH_MASK


class Jagged(NamedTuple):
    """The hashes of one slot, row after row, and how many each row has. `lengths` is None when every row has one.

    A value that all rows share, from the context or an absent column, is held as a single row. It stands for every
    row of the batch, as in NumPy's broadcasting, and is repeated only when the FIDs are written.
    """

    hashes: UInt64Array
    lengths: Int32Array | None

    @property
    def rows(self) -> int:
        return len(self.hashes if self.lengths is None else self.lengths)


def join_rows(parts: Sequence[Jagged]) -> Jagged:
    """Return the rows of several parts of one slot, end to end."""
    lengths = [np.ones(part.rows, np.int32) if part.lengths is None else part.lengths for part in parts]
    return Jagged(np.concatenate([part.hashes for part in parts]), np.concatenate(lengths))


def join_slots(slot_ids: Int64Array, slots: Sequence[Jagged], rows: int) -> tuple[Int64Array, Int32Array]:
    """Return the `fids` and `lengths` of a batch."""
    lengths = np.ones((len(slots), rows), np.int32)
    pieces = []
    one_per_row = True
    for position, slot in enumerate(slots):
        if slot.lengths is not None:
            lengths[position] = slot.lengths
            one_per_row = False
        if slot.rows == rows:
            pieces.append(slot.hashes)
        else:
            pieces.append(slot.hashes[None].repeat(rows, axis=0).ravel())
    fids = np.concatenate(pieces).view(np.int64)
    counts = [len(piece) for piece in pieces]
    del pieces
    fids &= HASH_MASK
    if one_per_row:
        by_slot = fids.reshape(lengths.shape)
        by_slot |= (slot_ids << HASH_BITS)[:, None]
    else:
        fids |= np.repeat(slot_ids << HASH_BITS, counts)
    return fids, lengths


def matrix_to_fids(slot_ids: Int64Array, hashes: UInt64Array) -> tuple[Int64Array, Int32Array]:
    """Return the `fids` and `lengths` of a batch with one value in each slot and row. `hashes` is (slots, rows)."""
    fids = hashes.view(np.int64) & HASH_MASK
    fids |= (slot_ids << HASH_BITS)[:, None]
    return fids.ravel(), np.ones(hashes.shape, np.int32)
