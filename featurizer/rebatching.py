"""Cutting a stream of batches to another size, without splitting a group."""

from collections.abc import Iterable, Iterator
from itertools import repeat

import numpy as np

from ..common.arrays import Int64Array, UInt64Array
from ..common.errors import LimitError
from .batch import MAX_GROUP_ROWS, Batch


def rebatch(chunks: Iterable[Batch], size: int | Iterator[int]) -> Iterator[Batch]:
    """Cut a stream into batches of `size` rows, or of each size in turn. A batch runs on to the end of its last group.

    Raises `LimitError` on reaching a group of more than `MAX_GROUP_ROWS` rows, none of which is yielded.
    """
    sizes = size if isinstance(size, Iterator) else repeat(size)
    wanted = next(sizes)
    pending: list[Batch] = []  # the start of the next batch, from earlier chunks
    pending_rows = 0
    groups = _GroupTracker()
    for chunk in filter(len, chunks):
        # The positions in this chunk at which a batch may end.
        cuts = np.arange(len(chunk) + 1) if chunk.groups is None else groups.find_starts(chunk.groups)
        start = 0
        while True:
            next_cut = cuts.searchsorted(start + wanted - pending_rows)
            if next_cut == len(cuts):
                break
            stop = int(cuts[next_cut])
            yield Batch.concatenate([*pending, chunk[start:stop]])
            start = stop
            pending = []
            pending_rows = 0
            wanted = next(sizes)
        groups.refuse_if_too_long()
        if start < len(chunk):
            pending.append(chunk[start:])
            pending_rows += len(chunk) - start
    if pending:
        yield Batch.concatenate(pending)


class _GroupTracker:
    """Owns the value and the first row of the group that the stream is in. Rows count from the stream's start."""

    def __init__(self) -> None:
        self._value: UInt64Array | None = None
        self._first_row = 0
        self._rows_seen = 0
        self._long_group_row: int | None = None

    def find_starts(self, groups: UInt64Array) -> Int64Array:
        """Return where new groups start in the next chunk, up to the start of any that is too long."""
        previous = groups[:1] if self._value is None else self._value
        starts = np.flatnonzero(np.diff(groups, prepend=previous))
        bounds = np.concatenate([[self._first_row], self._rows_seen + starts, [self._rows_seen + len(groups)]])
        too_long = np.flatnonzero(np.diff(bounds) > MAX_GROUP_ROWS)
        self._value = groups[-1:]
        self._first_row = int(bounds[-2])
        self._rows_seen += len(groups)
        if len(too_long):
            self._long_group_row = int(bounds[too_long[0]])
            return starts[: too_long[0]]
        return starts

    def refuse_if_too_long(self) -> None:
        if self._long_group_row is not None:
            raise LimitError(
                f"The group column has the same value in more than {MAX_GROUP_ROWS:,} rows, which is the limit for a "
                f"group, from row {self._long_group_row + 1:,} of those being learned. A group is one batch, so it "
                'should be small, such as one impression. Give another column as "group" (--group), or none.'
            )
