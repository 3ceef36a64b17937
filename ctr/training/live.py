"""The loop of a live learner: it learns a source that never ends, under the label guard and an operator's orders.

    learning --- doubtful labels ---> learning, but not publishing --- implausible labels ---> paused
        ^                                                                                        |
        +------------------------------------- resume -------------------------------------------+
        +---- plausible labels, or the backlog is gone ---- passing over <--------- skip --------+

The batch that trips the guard is not learned, and its mark is not committed, so the source still has it after a
restart. Passing over a batch commits its mark and nothing else. A learner also starts paused after a rollback, if its
source would give it the same examples again.
"""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ...common.errors import VersionConflict
from ...featurizer import Batch
from ...store.impressions import Progress
from ...store.open import direct
from ..sources import MarkedBatch, Source, StoredProgress
from ..sources.feedback import FeedbackSource
from .guard import KNOWN_EXAMPLES, TaskGuards
from .label_rate import LabelRates
from .new_slots import added_slots
from .pause import Pause, read_pause, write_pause
from .publisher import PublishingTrainer
from .rollback import RolledBack
from .snapshots import Snapshots

_CHECK_SECONDS = 1.0
_POLL_SECONDS = 0.2
_LARGEST_UNCHECKED_BATCH = 512  # a larger batch is predicted for the guard before it is learned
_ROLLED_BACK = "The namespace was rolled back, and learning would now read the same input again."


class NeedsNewTrainer(Exception):
    """The caller should close the trainer and go on with another, from the published model."""


@dataclass(frozen=True)
class Surroundings:
    """What outlasts one trainer. `skipped` gives the number of bad examples so far."""

    stop: threading.Event
    notice: Callable[[str], None]
    skipped: Callable[[], int] = lambda: 0
    guards_labels: bool = True
    snapshots: Snapshots | None = None


class LiveLearner:
    """Owns the guard, and `pause`, which is its copy of the stored pause."""

    def __init__(self, trainer: PublishingTrainer, source: Source, surroundings: Surroundings) -> None:
        self.pause: Pause | None = None
        self._pause_version = 0
        self._trainer = trainer
        self._source = source
        self._surroundings = surroundings
        self._notice = surroundings.notice
        self._guard = TaskGuards(trainer.label_rates)
        self._passed_over = 0
        self._check_at = 0.0
        self._needs_snapshot = trainer.version > 0

    def learn(self, next_size: Callable[[], int]) -> Iterator[int]:
        """Yield the number of examples in each batch learned, until the input ends or a stop is asked for."""
        try:
            while True:
                try:
                    yield from self._learn_from_stored_progress(next_size)
                    return
                except RolledBack as error:
                    self._notice(f"{error} Their rows are learned again.")
        finally:
            if self.pause is not None:
                self._trainer.discard_unpublished()
            self._report()

    def _learn_from_stored_progress(self, next_size: Callable[[], int]) -> Iterator[int]:
        trainer = self._trainer
        progress = trainer.read_progress()
        self._read_pause()
        self._pause_if_rolled_back(progress)
        for name, data in self._source.resume(progress).items():
            trainer.put_blob(name, data)
        trainer.heartbeat.lag = self._source.lag
        is_skipping = self.pause is not None and self.pause.order is not None and self.pause.read_through is None
        if self.pause is not None and (self.pause.order == "resume" or not is_skipping) and not self._wait_for_order():
            return

        for marked in self._source.batches(lambda: self._size_within_order(next_size())):
            self._check_if_due()
            if marked is None:
                self._be_idle()
            elif self._is_passed_over(marked, next_size()):
                continue
            elif self._learn_if_plausible(marked):
                yield len(marked.batch)
            else:
                return

    def _be_idle(self) -> None:
        self._trainer.check_for_rollback()
        self._trainer.publish_if_ready()
        if self.pause is not None and self.pause.order == "skip all":
            self._end_skipping()

    def _check_if_due(self) -> None:
        """Do what is done once a second. The batch in hand, if any, has not been touched."""
        if time.monotonic() < self._check_at:
            return
        self._check_at = time.monotonic() + _CHECK_SECONDS
        trainer = self._trainer
        self._report()
        if self.pause is not None:
            self._read_pause()
            if self.pause is not None and self.pause.order == "resume":
                self._resume()
        elif trainer.is_ready_to_publish:
            trainer.call_store(trainer.store.refresh_spec)
            has_changed = trainer.store.spec.features.names != trainer.featurizer.spec.features.names
            if has_changed and self._added_slots():
                raise NeedsNewTrainer
            self._snapshot_if_due()

    def _added_slots(self) -> list[str]:
        return self._trainer.call_store(lambda: added_slots(self._trainer.store, self._trainer.network.design))

    def _snapshot_if_due(self) -> None:
        snapshots = self._surroundings.snapshots
        if snapshots is not None and self._needs_snapshot and snapshots.is_due:
            self._trainer.publish()
            snapshots.take()
            self._needs_snapshot = False

    def _report(self) -> None:
        skipped = self._surroundings.skipped()
        self._trainer.report_health(skipped=skipped, trimmed=self._source.trimmed, passed_over=self._passed_over)

    def _learn_if_plausible(self, marked: MarkedBatch) -> bool:
        """Return False if a stop came while the guard held the batch."""
        trainer = self._trainer
        batch = marked.batch
        is_guarded = self._surroundings.guards_labels and len(batch) > 0
        # Predicting twice is slow. So a small batch is usually judged by the predictions that learning it gives.
        predicts_first = trainer.withholds_model or len(batch) > _LARGEST_UNCHECKED_BATCH
        if is_guarded:
            self._judge(batch, with_predictions=predicts_first)
            self._withhold_model_if_doubtful()
            if self._guard.alarm.level >= 1:
                self._write_pause(Pause(reason=self._guard.alarm.reason, labels_are_bad=True))
                if not self._wait_for_order():
                    return False
        predictions = trainer.learn(batch, mark=marked.mark)
        self._source.learned(predictions)
        self._needs_snapshot |= len(batch) > 0
        if is_guarded and not predicts_first and self._model_can_judge:
            assert batch.task_labels is not None
            self._guard.add_predictions(predictions, batch.task_labels)
            self._withhold_model_if_doubtful()
        return True

    @property
    def _model_can_judge(self) -> bool:
        return self._trainer.network.base_rate.rows >= KNOWN_EXAMPLES

    def _judge(self, batch: Batch, *, with_predictions: bool) -> None:
        assert batch.task_labels is not None
        self._guard.add_labels(batch.task_labels)
        if with_predictions and self._model_can_judge:
            self._guard.add_predictions(self._trainer.predict(batch), batch.task_labels)

    def _withhold_model_if_doubtful(self) -> None:
        trainer = self._trainer
        self._guard.forget_odd_starts()
        if self._guard.is_doubtful:
            trainer.publish_if_ready()  # this is the last good model
        trainer.withholds_model = self._guard.is_doubtful

    def _is_passed_over(self, marked: MarkedBatch, size: int) -> bool:
        """Pass over the batch if an order to skip still covers it."""
        if self.pause is None or not len(marked.batch):
            return False
        impression_rows = self._impression_rows_to_skip()
        if impression_rows is not None:
            is_covered = impression_rows > 0
            is_last = impression_rows <= len(marked.batch)
        elif self.pause.order == "skip all":
            _, waited_seconds = self._trainer.call_store(self._source.lag)
            is_covered = waited_seconds is None or time.time() - waited_seconds <= self.pause.ordered_at
            is_last = waited_seconds is None and len(marked.batch) < size
        else:
            self._judge(marked.batch, with_predictions=True)
            is_covered = not self._guard.is_plausible
            is_last = False
        if is_covered:
            self._trainer.learn(marked.batch[:0], mark=marked.mark)
            self._source.pass_over(len(marked.batch))
            self._passed_over += len(marked.batch)
        if is_last or not is_covered:
            self._end_skipping()
        return is_covered

    def _size_within_order(self, size: int) -> int:
        """End a batch where an order to skip all ends, so that no later example is passed over with it."""
        rows = self._impression_rows_to_skip()
        return min(size, rows) if rows is not None and rows > 0 else size

    def _impression_rows_to_skip(self) -> int | None:
        """Return how many rows of the impression log an order to skip all still covers, or None without such an order.

        They are counted, since the log's lag may be in event time, which cannot be compared with the order's time.
        """
        if self.pause is None or self.pause.order != "skip all" or not isinstance(self._source, FeedbackSource):
            return None
        state = self._trainer.call_store(direct(self._trainer.store, "read for feedback").impression_log.poll)
        closed_rows = self.pause.closed_rows
        if closed_rows is None:  # the order came over HTTP, which does not reach the log
            closed_rows = state.closed_rows
            self._write_pause(self.pause.model_copy(update={"closed_rows": closed_rows}))
        return closed_rows - Progress.of(state).rows

    def _end_skipping(self) -> None:
        self._write_pause(None)
        self._guard = TaskGuards(self._trainer.label_rates)
        self._notice(f"Passed over {self._passed_over:,} examples. Learning goes on.")

    def _pause_if_rolled_back(self, progress: StoredProgress) -> None:
        mark = self._trainer.mark_before_replace
        self._trainer.mark_before_replace = None
        if mark is None or not self._source.replays_after_rollback:
            return
        if any(each.run == mark.run and each.sequence >= mark.sequence for each in progress.marks):
            return
        earlier = self.pause or Pause(reason="")
        pause = earlier.model_copy(update={"reason": _ROLLED_BACK, "read_through": earlier.read_through or mark})
        self._write_pause(pause)

    def _wait_for_order(self) -> bool:
        """Return True when learning is to resume, and False on a stop. An order to skip needs a new trainer."""
        if self.pause is not None and self.pause.order is None:
            self._notice(
                f"Learning is paused, and the last good model stays in service. {self.pause.reason} To go on, run "
                "fidstore learner skip, which passes over that input, or fidstore learner resume, which learns it."
            )
        self._report()
        while self.pause is not None and self.pause.order is None:
            if self._surroundings.stop.is_set():
                return False
            time.sleep(_POLL_SECONDS)
            self._trainer.check_fence()
            self._read_pause()
        if self.pause is None or self.pause.order == "resume":
            self._resume()
            return True
        self._trainer.discard_unpublished()  # it has learned some of the bad examples
        if self.pause.read_through is not None:
            self._trainer.learn([], mark=self._source.mark_for_skipping(self.pause.read_through))
            self._notice("Passed over the input that was read before the rollback.")
            has_more = self.pause.labels_are_bad or self.pause.order == "skip all"
            self._write_pause(self.pause.model_copy(update={"read_through": None}) if has_more else None)
        raise NeedsNewTrainer

    def _resume(self) -> None:
        if self.pause is not None and self.pause.labels_are_bad:  # the operator vouches for these labels
            self._trainer.label_rates = LabelRates(self._trainer.label_rates.targets)
        self._guard = TaskGuards(self._trainer.label_rates)
        self._trainer.withholds_model = False
        self._write_pause(None)
        self._notice("Learning resumes.")

    def _read_pause(self) -> None:
        self.pause, self._pause_version = self._trainer.call_store(lambda: read_pause(self._trainer.store))

    def _write_pause(self, pause: Pause | None) -> None:
        trainer = self._trainer
        while True:
            trainer.check_fence()
            try:
                self._pause_version = trainer.call_store(lambda: write_pause(trainer.store, pause, self._pause_version))
            except VersionConflict:  # an operator has just given another order, which comes too late
                self._read_pause()
            else:
                self.pause = pause
                return
