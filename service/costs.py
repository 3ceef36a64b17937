"""Estimates of the most memory, in bytes, that each step of a call holds at once. They err on the high side."""

import numpy as np

from ..common.arrays import Int64Array
from ..featurizer import Batch, Spec
from ..featurizer.context import ContextBatch

_FLOAT = 4
FEATURIZING_PER_FID = 56  # a cross has several arrays of hashes and indices at once
BATCH_PER_FID = 16  # the FID, and its code under mode semantic
BATCH_PER_SLOT_AND_ROW = 24  # a length, an offset and a number
_MANY_FIDS = 20_000
_SEQUENCE_COPIES = 6  # of a padded sequence, in a model that attends over it


def parsed_json(size: int) -> int:
    """For the Python objects of `size` bytes of JSON. The worst case is a list of `[]` or `{}`."""
    return 32 * size


def batch(rows: Batch) -> int:
    return BATCH_PER_FID * len(rows.fids) + BATCH_PER_SLOT_AND_ROW * rows.lengths.size


def joining(shared: Batch, own: Batch) -> int:
    """For making a `ContextBatch`. Lengths and numbers are repeated for each row, but FIDs are not."""
    return batch(shared) + batch(own) + BATCH_PER_SLOT_AND_ROW * len(shared.slots) * len(own)


def floats(count: int) -> int:
    return _FLOAT * count


def count_floats(spec: Spec) -> int:
    """Return how many numbers the counts of one FID are: shows and clicks, at each half-life, for each task."""
    return spec.count_floats if spec.counted else 0


def read(fids: int, spec: Spec) -> int:
    """For `Store.read`: hash tables, fetched records, and vectors before and after their duplicates are restored."""
    return fids * (100 + 3 * floats(spec.width + count_floats(spec)))


def pooling(rows: Batch, width: int) -> int:
    """For pooling `width` numbers for each FID. Sequences are padded."""
    if _needs_no_pooling(rows):
        return 0
    return 12 * len(rows.fids) + floats(sum(rows.depths) * len(rows) * width)


def unpooling(rows: Batch, width: int) -> int:
    """For the way back, from pooled gradients to one gradient for each FID."""
    gradients = floats(len(rows.fids) * width)
    return gradients if _needs_no_pooling(rows) else 2 * gradients + pooling(rows, width)


def _needs_no_pooling(rows: Batch) -> bool:
    has_one_fid_each = len(rows.fids) == rows.lengths.size == np.count_nonzero(rows.lengths)
    return bool(has_one_fid_each) and not rows.features.sequences


def write(fids: Int64Array, spec: Spec) -> int:
    """For an update or an assignment. Each distinct FID has a record, which is copied on its way out."""
    distinct = len(fids)
    if distinct > _MANY_FIDS:
        distinct = 1 + int(np.count_nonzero(np.diff(np.sort(fids))))
    return len(fids) * 32 + distinct * (100 + 3 * _record(spec))


def erase(fids: int, spec: Spec) -> int:
    """For an erase, which first fetches the records."""
    return fids * (200 + _record(spec))


def _record(spec: Spec) -> int:
    """A record holds a header, a vector, the optimizer's state and the counts."""
    return 32 + floats(2 * spec.width + count_floats(spec))


def prediction(rows: Batch, spec: Spec) -> tuple[int, int]:
    """For reading FIDs and for the dense model's activations: what a page of rows takes once, and for each row."""
    once = 0
    own = rows
    if isinstance(rows, ContextBatch):
        once = read(len(rows.shared.fids), spec)
        own = rows.own
    longest_row = int(own.lengths.sum(axis=0).max(initial=0))
    slots = len(rows.slots)
    activations = 2000 + 2 * floats(slots * (spec.width + count_floats(spec)))
    sequences = _SEQUENCE_COPIES * floats((sum(rows.depths) - slots) * spec.width)
    return once, read(longest_row, spec) + activations + max(sequences, 0)


def outputs(rows: int, spec: Spec) -> int:
    """For the predictions of each page, and of all pages joined."""
    return 16 * rows * max(len(spec.targets), 1)


def ranking(rows: int, spec: Spec) -> int:
    """For the predictions by task, their order, and the reply's copy of both."""
    return 32 * rows + 2 * outputs(rows, spec)


def impression(rows: Batch) -> int:
    """For encoding an impression, and for the copies on its way to the backend."""
    return 4 * batch(rows)


def explanations(count: int, spec: Spec) -> int:
    """For explanations as Python objects, and then as JSON."""
    return count * (2000 + 64 * (spec.width + count_floats(spec)))


def blob(size: int) -> int:
    """For moving a blob to or from a backend, which has two more copies of it for a moment."""
    return 2 * size


def json_numbers(count: int) -> int:
    """For writing numbers as JSON."""
    return 16 * count
