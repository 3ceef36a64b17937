"""The closed impressions of a store's own log, as marked batches.

The store's marks alone say what has been learned. A mark's run names the log, and its note has the last impression of
the batch and the counts so far. It is committed with the update, so no crash can learn an impression twice or pass one
over. The log is told afterwards, only so that it can report the counts and delete what is old.

An ID may be erased while a batch that holds it is on its way to the store. So the note also has the last erasure that
the batch took account of, and later ones are applied again once the batch is in.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import orjson

from ....common.errors import InputError, StoreUnavailable
from ....featurizer import Featurizer
from ....store import Mark, Store
from ....store.backends.impressions import LogState
from ....store.impressions import Progress
from ....store.impressions.encoding import Joined, join
from ....store.sharded import ShardedStore
from ..base import MarkedBatch, Reports, Source
from ..progress import StoredProgress
from ..waiting import OutageWaiter
from .erased import ErasedFids, fids_of
from .served import ServedScores

IDLE_SECONDS = 0.1  # between two looks at a log with no traffic
GATHER_SECONDS = 0.02  # and at one that had a batch within `_BUSY_SECONDS`: a fast replay covers minutes in that time
_BUSY_SECONDS = 1.0
_SCORING_SECONDS = 1.0  # while there is a backlog, the scores are worked out no more often
_ALL_ROWS = 2**53

T = TypeVar("T")


class _Note(NamedTuple):
    """A mark's note: the first four fields of `Progress` once its batch is learned, and the last erasure it knew."""

    through: int
    rows: int
    learned: int
    positives: Sequence[int]
    erasure: int

    @classmethod
    def of(cls, mark: Mark) -> "_Note":
        return cls(*orjson.loads(mark.note))

    def pack(self) -> str:
        return orjson.dumps(tuple(self)).decode()


class FeedbackSource(Source):
    """Yields whole impressions in the order recorded, each as one group, and never ends until `stop` is set.

    `featurizer` says which slots the batches have; a slot that an impression lacks is missing in it. With a `waiter` it
    waits for a store that is away. It owns the learner's position in the log, which `resume` takes from the marks, and
    the `served` scores.

    A batch that is neither `learned` nor passed over is yielded again, and stays in the log for as long as it takes.
    """

    replays_after_rollback = True

    def __init__(
        self,
        store: Store,
        featurizer: Featurizer,
        reports: Reports,
        stop: threading.Event,
        waiter: OutageWaiter | None = None,
    ) -> None:
        if not isinstance(store, ShardedStore):
            raise InputError("Feedback is not learned over HTTP. Give the folder or the Redis that the service uses.")
        self.featurizer = featurizer
        """It may be replaced between batches, as when the model takes in a new slot."""
        self._store = store
        self._log = store.impression_log
        self._reports = reports
        self._stop = stop
        self._waiter = waiter
        self._run = _run_of(self._call(self._log.poll))  # this refuses a spec that has no join_window
        self._scores = ServedScores(store.spec.targets)
        self.served = self._scores.metrics.first
        """The scores of the first task's served predictions, over the examples that this source has seen learned."""
        self._sequence = 0
        self._progress = Progress()
        self._partial: Mark | None = None
        self._erased = ErasedFids()
        self._yielded: tuple[Joined, Mark] | None = None
        self._score_at = 0.0
        self._is_scored = True

    def _call(self, call: Callable[[], T]) -> T:
        return call() if self._waiter is None else self._waiter.call(call)

    def resume(self, progress: StoredProgress) -> dict[str, bytes]:
        state = self._call(self._log.poll)
        self._run = _run_of(state)
        self._yielded = None
        self._erased = ErasedFids()
        self._partial = progress.partial if progress.partial and progress.partial.run == self._run else None
        mark = next((mark for mark in progress.marks if mark.run == self._run), None)
        self._sequence = mark.sequence if mark else 0
        note = _Note.of(mark) if mark else _Note(0, 0, 0, (), state.erasures)
        self._progress = Progress.of(state)
        # The log's counts are the better ones, since a note cannot know that its batch was skipped. But they are of
        # another batch if the last learner died just after a commit, or after a rollback.
        if self._progress.through != note.through or self._progress.learned > note.learned:
            self._progress = self._progress_at(note)
            self._erase_again(note.erasure)
        self._call(partial(self._log.acknowledge, self._progress))
        return {}

    def _progress_at(self, note: _Note) -> Progress:
        counts = {"rows": note.rows, "learned": note.learned, "positives": note.positives}
        return replace(self._progress, through=note.through, **counts)

    def batches(self, next_size: Callable[[], int]) -> Iterator[MarkedBatch | None]:
        busy_until = 0.0
        try:
            while not self._stop.is_set():
                size = next_size()
                marked = self._next_batch(size)
                yield marked
                if marked is None:
                    self._call(partial(self._acknowledge, is_idle=True))
                else:
                    busy_until = time.monotonic() + _BUSY_SECONDS
                if marked is None or len(marked.batch) < size:
                    time.sleep(GATHER_SECONDS if time.monotonic() < busy_until else IDLE_SECONDS)
        except StoreUnavailable:
            if not self._stop.is_set():  # a stop that ends the wait for the store is a clean stop
                raise

    def _next_batch(self, size: int) -> MarkedBatch | None:
        state = self._call(self._log.poll)
        if state.recorded < self._progress.through:  # Redis has restarted without impressions that were read before
            self._progress = replace(self._progress, through=state.recorded, rows=state.recorded_rows)
        progress = self._progress
        through = state.closed
        if self._partial is not None:  # exactly the same impressions must be sent again
            through = min(through, _Note.of(self._partial).through)
            size = _ALL_ROWS
        impressions = []
        if through > progress.through:
            impressions = self._call(partial(self._log.read, progress.through, through, size))
        if not impressions:
            return self._pass_over_missing(state)

        if state.erasures > self._erased.serial:
            self._erased.add(self._call(partial(self._log.erasures, self._erased.serial)), progress.through)
            self._erased.serial = max(self._erased.serial, state.erasures)
        batch, served = join(impressions, self.featurizer([]), self._store.spec.targets)
        batch = self._erased.removed_from(batch)
        if batch.times is not None:  # a stray time must not move the store's clock either, which expires rows
            batch = replace(batch, times=np.minimum(batch.times, (state.clock - state.offset) / 1000))
        assert batch.task_labels is not None
        last = impressions[-1]
        self._report_trimmed(last.rows_through - len(batch))
        positives = (np.count_nonzero(batch.task_labels > 0, axis=0) + np.array(progress.positives or 0)).tolist()
        note = _Note(last.number, last.rows_through, progress.learned + len(batch), positives, self._erased.serial)
        return self._marked(Joined(batch, served), note)

    def _pass_over_missing(self, state: LogState) -> MarkedBatch | None:
        """Return an empty batch if the log no longer has a partial update's impressions, or any that are closed."""
        progress = self._progress
        if self._partial is None and state.trimmed <= progress.through:
            return None
        note = _Note(progress.through, progress.rows, progress.learned, progress.positives, state.erasures)
        if state.trimmed == state.closed > progress.through:
            self._report_trimmed(state.closed_rows)
            note = note._replace(through=state.closed, rows=state.closed_rows)
        return self._marked(Joined(self.featurizer([]), np.zeros(0, np.float32)), note)

    def _report_trimmed(self, rows_before: int) -> None:
        missing = rows_before - self._progress.rows
        if missing > 0:
            self.trimmed += missing
            self._progress = replace(self._progress, rows=rows_before)
            self._reports.notice(f"The store went back further than the impression log: {missing:,} rows are skipped.")

    def _marked(self, joined: Joined, note: _Note) -> MarkedBatch:
        mark = self._partial or Mark(self._run, self._sequence + 1, note.pack())
        self._yielded = (joined, mark)
        return MarkedBatch(joined.batch, mark)

    def learned(self, predictions: np.ndarray) -> None:
        assert self._yielded is not None
        joined, mark = self._yielded
        if not len(predictions):
            self.pass_over(0)
            return
        self._scores.add(joined)
        self._is_scored = False
        self._reports.predictions(predictions)
        self._committed(mark, _Note.of(mark))

    def pass_over(self, examples: int) -> None:
        assert self._yielded is not None
        _, mark = self._yielded
        self._reports.predictions(np.full(examples, np.nan))
        progress = self._progress
        self._committed(mark, _Note.of(mark)._replace(learned=progress.learned, positives=progress.positives))

    def mark_for_skipping(self, mark: Mark) -> Mark:
        note = _Note.of(mark)._replace(learned=self._progress.learned, positives=self._progress.positives)
        return replace(mark, note=note.pack())

    def lag(self) -> tuple[int | None, float | None]:
        counts = self._log.counts()
        return counts.backlog, counts.lag_seconds

    def _committed(self, mark: Mark, note: _Note) -> None:
        self._yielded = None
        self._partial = None
        self._sequence = mark.sequence
        self._progress = self._progress_at(note)
        self._erase_again(note.erasure)
        self._call(partial(self._acknowledge, is_idle=False))

    def _erase_again(self, after: int) -> None:
        """Erase the embedding rows of the erasures that a committed batch did not know of."""
        erasures = self._call(partial(self._log.erasures, after))
        if erasures:
            self._call(partial(self._store.erase_rows, fids_of(erasures)))

    def _acknowledge(self, is_idle: bool) -> None:
        if not self._is_scored and (is_idle or time.monotonic() >= self._score_at):
            self._progress = replace(self._progress, scores=self._scores.recent())
            self._is_scored = True
            self._score_at = time.monotonic() + _SCORING_SECONDS
        self._log.acknowledge(self._progress)


def _run_of(state: LogState) -> str:
    return f"feedback {state.epoch}"
