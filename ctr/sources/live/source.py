"""A feed as a source of batches.

Messages go from the `Feed` through the `Intake`, which featurizes them, into the `ReorderBuffer`, which holds them back
by the `Lateness` that the stream shows. This module decides when to stop waiting for more.
"""

import threading
import time
from collections.abc import Callable, Iterator
from itertools import takewhile

import numpy as np

from ....common.errors import StoreUnavailable
from ....featurizer import Featurizer
from ..base import MarkedBatch, Reports, Source
from ..progress import StoredProgress
from .cursor import Cursor
from .feed import LONGEST_WAIT_SECONDS, QUIET_SECONDS, Feed
from .intake import Intake
from .lateness import MAX_LATENESS_SECONDS, Lateness
from .reorder import Cut, Example, ReorderBuffer

LOOK_AHEAD_EXAMPLES = 50_000  # a stream starts with its early clicks, so its lateness shows only further on
REPLAY_QUIET_SECONDS = 10.0  # a replay of old events has ended when nothing has come for this long


class LiveSource(Source):
    """Owns the intake and the buffer, which `resume` makes afresh from what the store has learned."""

    def __init__(self, feed: Feed, featurizer: Featurizer, reports: Reports, stop: threading.Event) -> None:
        self._feed = feed
        self._featurizer = featurizer
        self._reports = reports
        self._stop = stop
        self.replays_after_rollback = feed.can_be_read_again
        self._last_cut: Cut | None = None
        self._start_at(Cursor(), None)

    def resume(self, progress: StoredProgress) -> dict[str, bytes]:
        self._start_at(*self._feed.resume(progress))
        return {}

    def _start_at(self, cursor: Cursor, partial: Cursor | None) -> None:
        self._cursor = cursor
        self._partial = partial
        self._seen_through = (partial or cursor).seen_through
        self._lateness = Lateness()
        self._intake = Intake(self._feed, self._featurizer, self._lateness, self._reports.skip, self._seen_through)
        self._buffer = ReorderBuffer(self._lateness, cursor, self._feed.order_is_repeatable)
        self._quiet_seconds = 0.0
        self._has_ended = False

    def batches(self, next_size: Callable[[], int]) -> Iterator[MarkedBatch | None]:
        try:
            yield from self._batches(next_size)
        except StoreUnavailable:
            if not self._stop.is_set():  # a stop that ends the wait for the feed's server is a clean stop
                raise
        if self._intake.failure is not None:
            raise self._intake.failure

    def _batches(self, next_size: Callable[[], int]) -> Iterator[MarkedBatch | None]:
        yield from self._restore()
        self._look_ahead()
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while not (self._stop.is_set() and self._feed.can_be_read_again):
            # What cannot be read again is learned before a stop, or it would be lost.
            is_last_round = self._has_ended or self._stop.is_set()
            if is_last_round:
                self._buffer.add(self._intake.close_group())
            allow_short = is_last_round or self._quiet_seconds > 0 or time.monotonic() > deadline
            release_all = is_last_round or self._has_waited_out_lateness()
            cut = self._buffer.next_batch(next_size(), allow_short=allow_short, release_all=release_all)
            if cut is not None:
                yield from self._learn(cut)
                deadline = time.monotonic() + LONGEST_WAIT_SECONDS
            elif is_last_round:
                return
            else:
                if self._quiet_seconds:
                    yield None
                self._buffer.add(self._receive())

    def _restore(self) -> Iterator[MarkedBatch]:
        """Read again what the last run had seen but was still holding back, and finish its partial update."""
        examples: list[Example] = []
        last_id = self._cursor.all_through
        while last_id < self._seen_through and not self._quiet_seconds and not self._has_ended:
            examples += self._receive()
            last_id = examples[-1].id if examples else last_id
        if self._has_ended:
            examples += self._intake.close_group()
        seen = list(takewhile(lambda example: example.id <= self._seen_through, examples))
        cut = self._buffer.restore(seen, self._cursor, self._partial)
        self._buffer.add(examples[len(seen) :])
        if cut is not None:
            yield from self._learn(cut)

    def _look_ahead(self) -> None:
        """Under event time, read what is waiting before anything is learned, to see how late the stream is."""
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        count = 0
        while self._featurizer.spec.time and count < LOOK_AHEAD_EXAMPLES and time.monotonic() < deadline:
            if self._quiet_seconds or self._has_ended:
                return
            examples = self._receive()
            self._buffer.add(examples)
            count += len(examples)

    def _receive(self) -> list[Example]:
        """Return the next whole groups. Only time spent waiting on a healthy feed counts as quiet."""
        messages = self._feed.receive(QUIET_SECONDS)
        self.trimmed = self._feed.trimmed
        if not messages:
            self._has_ended = messages is None
            self._quiet_seconds += QUIET_SECONDS
            return self._intake.close_group()
        self._quiet_seconds = 0.0
        examples = self._intake.take(messages)
        self._has_ended = self._intake.failure is not None
        return examples

    def _has_waited_out_lateness(self) -> bool:
        """Whether the feed has been quiet for so long that no held example can still be overtaken."""
        is_replay = self._lateness.newest < time.time() - MAX_LATENESS_SECONDS
        needed = min(self._lateness.seconds, REPLAY_QUIET_SECONDS) if is_replay else self._lateness.seconds
        return self._quiet_seconds >= needed

    def _learn(self, cut: Cut) -> Iterator[MarkedBatch]:
        self._last_cut = cut
        yield MarkedBatch(self._intake.batch_of(cut.examples), self._feed.mark(cut.cursor))
        self._feed.acknowledge(cut.cursor)

    def lag(self) -> tuple[int | None, float | None]:
        return self._feed.lag()

    def learned(self, predictions: np.ndarray) -> None:
        assert self._last_cut is not None
        for example, prediction in zip(self._last_cut.examples, predictions.tolist(), strict=True):
            example.prediction = prediction
        completed = [example.prediction for example in self._last_cut.completed if example.prediction is not None]
        tasks = len(self._featurizer.spec.targets)
        if tasks > 1:
            completed = [each if isinstance(each, list) else [each] * tasks for each in completed]
        self._reports.predictions(np.array(completed))
