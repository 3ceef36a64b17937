"""Featurized examples as one `bytes` each, so that they can be put in another order and made into batches again.

A packed example is a row of 64-bit words:

    the length of each slot | the numbers | labels, weight, time, group | the FIDs, slot by slot | their codes

The fields that the batch does not have are left out.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...common.arrays import Int32Array, Int64Array
from ...common.jit import kernel
from ...featurizer import Batch

_WORD_TYPES = {"labels": np.float64, "weights": np.float64, "times": np.float64, "groups": np.uint64}


def pack(batch: Batch) -> list[bytes]:
    """Return each example of a batch as bytes."""
    columns = [batch.lengths.T.astype(np.int64), batch.numbers.view(np.int64)]
    for name, width in _outcome_widths(batch).items():
        columns.append(getattr(batch, name).astype(_WORD_TYPES[name]).view(np.int64).reshape(len(batch), width))
    header = np.hstack(columns)
    per_fid = np.stack([batch.fids] if batch.codes is None else [batch.fids, batch.codes])

    sizes = header.shape[1] + len(per_fid) * batch.lengths.sum(axis=0)
    bounds = np.concatenate([[0], np.cumsum(sizes)])
    starts = bounds[:-1]
    words = np.empty(bounds[-1], np.int64)
    words[starts[:, None] + np.arange(header.shape[1])] = header
    words[_fid_positions(batch.lengths, starts + header.shape[1], len(per_fid))] = per_fid
    data = words.tobytes()
    return [data[start:stop] for start, stop in pairwise((bounds * words.itemsize).tolist())]


def unpack(examples: Sequence[bytes], like: Batch) -> Batch:
    """Return packed examples as a batch. `like` is any batch that `pack` was given from the same featurizer."""
    words = np.frombuffer(b"".join(examples), np.int64)
    sizes = np.fromiter(map(len, examples), np.int64, len(examples)) // words.itemsize
    starts = np.cumsum(sizes) - sizes
    widths = _outcome_widths(like)
    numbers_start = len(like.slots)
    outcomes_start = numbers_start + len(like.number_slots)
    header = words[starts[:, None] + np.arange(outcomes_start + sum(widths.values()))]

    lengths = np.ascontiguousarray(header[:, :numbers_start].T, np.int32)
    per_fid = words[_fid_positions(lengths, starts + header.shape[1], 1 if like.codes is None else 2)]
    fields = {"lengths": lengths, "fids": per_fid[0], "codes": None if like.codes is None else per_fid[1]}
    fields["numbers"] = np.asfortranarray(header[:, numbers_start:outcomes_start].view(np.float64))
    column = outcomes_start
    for name, width in widths.items():
        original = getattr(like, name)
        values = header[:, column : column + width].view(_WORD_TYPES[name]).astype(original.dtype)
        fields[name] = values.reshape(len(examples), *original.shape[1:])
        column += width
    return replace(like, **fields)


def _outcome_widths(batch: Batch) -> dict[str, int]:
    """Return how many words each outcome takes that the batch has. Labels take one for each task."""
    fields = {name: getattr(batch, name) for name in _WORD_TYPES}
    return {name: math.prod(values.shape[1:]) for name, values in fields.items() if values is not None}


@kernel
def _fid_positions(lengths: Int32Array, starts: Int64Array, arrays: int) -> Int64Array:
    """Return (arrays, FIDs): where each of a batch's FIDs, and each code, lies among the packed words."""
    positions = np.empty((arrays, lengths.sum()), np.int64)
    next_free = starts.copy()
    for array in range(arrays):
        fid = 0
        for slot in range(lengths.shape[0]):
            for example in range(lengths.shape[1]):
                for _ in range(lengths[slot, example]):
                    positions[array, fid] = next_free[example]
                    next_free[example] += 1
                    fid += 1
    return positions
