"""The run that learns files in event-time order.

A joiner emits a click as soon as it happens, and a non-click only when its window closes. Learned in that order, an
ID's counts would show its clicks before its non-clicks, and the model would learn to read the label from them.

The examples are packed into a temporary SQLite database, whose ORDER BY is an external merge sort in bounded memory.
The order is by time, and among equal times by group, or else by a hash of the position: the input order would again
put the clicks first. It depends only on the files, so a mark needs only to count the examples learned so far.
"""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from ....common.errors import InputError, LimitError, quote
from ....featurizer import Batch, rebatch
from ....featurizer.batch import MAX_GROUP_ROWS
from ....store import Mark
from ..base import MarkedBatch, Reports
from ..packing import pack, unpack
from ..scrambling import scramble_all
from .fingerprint import SORTED_NOTE, Fingerprint
from .log import GroupTimes, Segment
from .runs import Gaps, Run

_CHUNK_EXAMPLES = 16_384
_IN_ORDER = "FROM examples ORDER BY time, tie, position"


class SortedPart(NamedTuple):
    """A segment of a sorted run. One with bad examples only has no fingerprint."""

    segment: Segment
    fingerprint: Fingerprint | None


class SortedRun(Run):
    """Owns the temporary database, and a temporary file of predictions by input position, both until `close`.

    To resume, give `done`, the sequence of the run's last mark; and `partial`, that of an update that reached only
    some shards.
    """

    def __init__(
        self, run_id: str, parts: list[SortedPart], reports: Reports, done: int = 0, partial: int | None = None
    ) -> None:
        self._run_id = run_id
        self._done = done
        self._first_sizes = [] if partial is None else [partial - done]
        self._gaps = Gaps(reports)
        self._bad_examples: list[tuple[int, InputError]] = []
        self._total = 0
        self._like: Batch | None = None
        self._positions = np.zeros(0, np.int64)  # of the examples that have been fetched but not yet learned

        with ExitStack() as stack, _temporary_space():
            self._database = stack.enter_context(closing(sqlite3.connect("")))
            self._database.execute("CREATE TABLE examples (position INTEGER PRIMARY KEY, time, tie, packed)")
            for part in parts:
                self._insert(part)
            spec = parts[0].segment.log.featurizer.spec
            self._refuse_large_groups(spec.group)
            predictions_file = stack.enter_context(tempfile.TemporaryFile())
            tasks = len(spec.targets)
            for start in range(0, self._total, _CHUNK_EXAMPLES):
                predictions_file.write(np.full(min(self._total - start, _CHUNK_EXAMPLES) * tasks, np.nan).tobytes())
            predictions_file.flush()
            self._predictions = np.memmap(predictions_file, np.float64, "r+", shape=(self._total, tasks))
            self._resources = stack.pop_all()

    def _insert(self, part: SortedPart) -> None:
        start = self._total
        group_times = GroupTimes()
        for chunk in part.segment.read(lambda position, error: self._bad_examples.append((start + position, error))):
            positions = np.arange(self._total, self._total + len(chunk), dtype=np.uint64)
            ties = scramble_all(positions) if chunk.groups is None else chunk.groups
            columns = (positions.tolist(), group_times.advance(chunk).tolist(), ties.view(np.int64).tolist())
            self._database.executemany(
                "INSERT INTO examples VALUES (?, ?, ?, ?)", zip(*columns, pack(chunk), strict=True)
            )
            self._total += len(chunk)
            self._like = chunk
        if part.fingerprint is not None:
            # If the last line was cut and has since been completed, it must keep the place that it had.
            group = part.fingerprint.last_group
            tie = None if group is None else int(np.uint64(group).view(np.int64))
            self._database.execute(
                "UPDATE examples SET time = ?, tie = coalesce(?, tie) WHERE position = ?",
                (part.fingerprint.last_time, tie, self._total - 1),
            )

    def _refuse_large_groups(self, column: str | None) -> None:
        """Sorting may bring together a group whose examples were apart in the file."""
        if column is not None:
            for _, examples in groupby(self._database.execute(f"SELECT tie {_IN_ORDER}")):
                if sum(1 for _ in examples) > MAX_GROUP_ROWS:
                    raise LimitError(
                        f"In time order, more than {MAX_GROUP_ROWS:,} consecutive rows have the same {quote(column)}, "
                        "which is the limit for a group. Group by a column such as an impression's ID, or by none."
                    )

    def batches(self, sizes: Iterator[int]) -> Iterator[MarkedBatch]:
        for position, error in self._bad_examples:
            self._gaps.add(position, error)
        for batch in rebatch(self._sorted_chunks(), chain(self._first_sizes, sizes)):
            self._done += len(batch)
            yield MarkedBatch(batch, Mark(self._run_id, self._done, SORTED_NOTE))

    def _sorted_chunks(self) -> Iterator[Batch]:
        assert self._like is not None
        with _temporary_space():
            cursor = self._database.execute(f"SELECT position, packed {_IN_ORDER} LIMIT -1 OFFSET ?", [self._done])
            while found := cursor.fetchmany(_CHUNK_EXAMPLES):
                positions, packed = zip(*found, strict=True)
                self._positions = np.concatenate([self._positions, positions])
                yield unpack(packed, self._like)

    def learned(self, predictions: np.ndarray) -> None:
        by_task = predictions if predictions.ndim == 2 else predictions[:, None]
        self._predictions[self._positions[: len(predictions)]] = by_task
        self._positions = self._positions[len(predictions) :]

    def finish(self) -> None:
        """Report a line for every example. Those that another command learned, or will learn, have NaN."""
        for start in range(0, self._total, _CHUNK_EXAMPLES):
            by_task = np.array(self._predictions[start : start + _CHUNK_EXAMPLES])
            self._gaps.report(by_task[:, 0] if by_task.shape[1] == 1 else by_task)
        self._gaps.report_trailing()

    def close(self) -> None:
        self._resources.close()


@contextmanager
def _temporary_space() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise InputError(
            f"The rows are not in time order, and sorting them in a temporary file failed: {error}. "
            "Set TMPDIR to a folder with more room, or sort the file by its time column."
        ) from None
