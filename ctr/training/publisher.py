"""A trainer that holds its namespace's lease, goes on from the published model, and publishes its own.

The embedding rows are committed with every batch, and the dense model every few seconds. So after a crash the dense
model is a few seconds behind. A clean stop also saves the state that is too bulky to publish so often, and the next
trainer then learns exactly as this one would have. `checkpoint.py` says which blobs hold what.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any, Self, TypeVar

import numpy as np
import orjson

from ...common.errors import InputError, LimitError, StoreError, StoreFull, VersionConflict, quote
from ...featurizer import Batch
from ...store import Mark, Stats, Store
from ..blobs import HIDDEN_BLOB, HISTORY_BLOB, MODEL_BLOB, RUNS_BLOB, STATUS_BLOB
from ..models.custom import require_flag
from ..serving.published import Published
from ..sources.progress import StoredProgress, read_marks
from ..sources.waiting import OutageWaiter
from .checkpoint import Checkpoint
from .heartbeat import HeartbeatWriter
from .history import Point
from .label_rate import LabelRates
from .lease import HEARTBEAT_SECONDS, Lease, commit_nothing
from .new_slots import hidden_blob, with_new_slots
from .rollback import CommittedMarks
from .slot_shares import SlotSampler
from .status import Position, Publication, TaskHealth, read_json
from .trainer import Trainer
from .verdict import FEWEST_EXAMPLES

PUBLISH_SECONDS = 5.0
NEW_MODEL_EXAMPLES = 20_000  # a new model learns this many before it replaces the one in service
_RESTART_SECONDS = 0.1  # in a pause this long between two calls, Redis may have restarted unnoticed

T = TypeVar("T")


class PublishingTrainer(Trainer):
    """Publishes after its first batch, every few seconds, and when closed. A second one on a namespace is refused.

    It goes on from the published model, whose `model` and `negative_rate` cannot change, and whose `slots` can only
    grow. A published class of the user's must be named as `model` again.
    With `new` it starts another over the same vectors, which it publishes once that has learned enough.
    With a `waiter` it waits for a store that is away, instead of raising at once.
    The other options are those of `Trainer`.
    """

    saves_resume_state = True
    """Set this to False if no trainer will go on from this one, to spare writing up to some 64 MB when it is closed."""

    def __init__(self, store: Store, *, new: bool = False, waiter: OutageWaiter | None = None, **options: Any) -> None:
        self._waiter = waiter
        self._owes_resume_state = False
        self._history_lacks_size = False
        self._committed: CommittedMarks | None = None
        self._mark_in_flight: Mark | None = None
        self._current_run: str | None = None
        self._committed_at = 0.0
        self._publish_at = 0.0
        self._lease = Lease(store)
        try:
            predecessor = Position(**read_json(store, STATUS_BLOB))
            fence = self._lease.raise_fence()
            self._checkpoint = Checkpoint(store, self.put_blob)
            stored = None if new else self._checkpoint.load()
            if stored:
                require_flag(stored.design, options.get("model"))
            published = with_new_slots(store, stored, options.get("slots")) if stored else None
            super().__init__(store, **_resume_options(store, published, options))
            self.fence = fence
            if published:
                self.restore(published.state)
            resume_state = self._checkpoint.load_resume_state() if published and published is stored else None
            if resume_state is not None:
                self.restore_resume_state(resume_state)
            history = read_json(store, HISTORY_BLOB)
            self.label_rates = LabelRates.from_json(store.spec.targets, history.get("label_rates"))
            self.publication = Publication.of(history if stored else {})
            """What the store says of the last publication of this trainer's model."""
            if stored:
                self.history.go_on_from(history.get("curve"))
            position = Position(fence=fence, mark=store.stats().mark)
        except BaseException:
            self._lease.release()
            raise
        self._blob_versions = self._checkpoint.versions
        self.version = self._blob_versions[MODEL_BLOB]
        self.new_slots = [slot for slot in self.network.design.slots if stored and slot not in stored.design.slots]
        """The slots that this trainer has added to the published model."""
        self.has_published = False
        self.withholds_model = False
        """While this is set, only `publish` and `close` publish the model."""
        self.mark_before_replace = predecessor.mark if (predecessor.fence or 0) < fence - 1 else None
        """The last trainer's last mark, if the fence has been raised since, as `import --replace` does."""
        self._examples_before_publishing = NEW_MODEL_EXAMPLES if new and self.version else 0
        self._has_unpublished_batches = bool(self.new_slots)
        self._slot_sampler = SlotSampler(store)
        self._report_at = 0.0
        self.heartbeat = HeartbeatWriter(store, self._lease, position)

    def _call_store(self, call: Callable[[], T]) -> T:
        return call() if self._waiter is None else self._waiter.call(call, before_retry=self._rejoin)

    def call_store(self, call: Callable[[], T]) -> T:
        """Make a call to the store, and wait out an outage as the trainer's own calls do."""
        return self._call_store(call)

    def check_fence(self) -> None:
        """Raise `VersionConflict` if another trainer or a rollback has shut this trainer out."""
        self._check_fence(self._call_store(self.store.stats))

    def _check_fence(self, stats: Stats) -> None:
        if self.fence is not None and stats.fence > self.fence:
            self._lease.renew()  # which raises if it was another trainer
            raise VersionConflict(
                f"{quote(self.store.spec.name)} was rolled back by fidstore import --replace, so this trainer's model "
                "is out of date. Start it again to go on from the restored state; with --standby it does so itself."
            )

    def _newest_mark(self) -> Mark | None:
        stats = self.store.stats()
        self._check_fence(stats)
        return stats.mark

    def _rejoin(self) -> None:
        """Check, after an outage, that the namespace is still this trainer's and as it left it."""
        self._lease.renew()
        if self._mark_in_flight is not None and self._committed is not None:
            self._committed.check(self._newest_mark())

    def read_progress(self) -> StoredProgress:
        """Return how far earlier runs came. From now on, `check_for_rollback` compares the store with that."""
        progress = self._call_store(lambda: StoredProgress.read(self.store))
        self._committed = CommittedMarks(progress.marks, self._call_store(self.store.stats).mark)
        return progress

    def check_for_rollback(self) -> None:
        """Raise `RolledBack` if the store has lost an update that this trainer committed with a mark."""
        newest = self._call_store(self._newest_mark)
        if self._committed is not None and self._current_run is not None:
            self._committed.check(newest)

    def learn(self, rows: Any, *, mark: Mark | None = None) -> np.ndarray:
        """Learn as `Trainer` does, and publish if that is due. A mark is committed even if there are no rows."""
        self._call_store(self._lease.renew_if_stale)
        if mark is not None:
            self._prepare_for(mark)
        if not isinstance(rows, Batch):
            rows = self.featurizer(rows)
        with suppress(StoreError):  # the lookup of `learn` will wait for the store, or report it
            self._slot_sampler.sample_if_due(rows)
        self._mark_in_flight = mark
        try:
            predictions = super().learn(rows, mark=mark)
            if mark is not None and not len(predictions):
                self._call_store(lambda: commit_nothing(self.store, self.fence, mark))
        except VersionConflict:
            self.check_fence()  # which says why
            raise
        finally:
            self._mark_in_flight = None
        if mark is not None:
            self.heartbeat.position = Position(fence=self.fence, mark=mark)
        if mark is not None and self._committed is not None:
            self._committed.add(mark)
        self._committed_at = time.monotonic()
        if len(predictions) and rows.task_labels is not None:
            self._has_unpublished_batches = True
            self._examples_before_publishing -= len(predictions)
            self.label_rates.add(rows.task_labels)
        self.publish_if_due()
        if time.monotonic() >= self._report_at:
            self.report_health()
        return predictions

    def report_health(self, **counts: int) -> None:
        """Give the heartbeat the newest scores, and those of its counts that the caller keeps."""
        tasks = self.scoreboard.health()
        first = next(iter(tasks.values()))
        health = first.model_dump(include={"auc", "log_loss", "calibration", "label_rate", "mean_prediction"}) | {
            "learned": self.scoreboard.metrics.examples,
            "bounded_weights": self.bounded_weights,
            "tasks": self._judged(tasks),
            "slots": self._slot_sampler.shares,
        }
        self.heartbeat.latest = self.heartbeat.latest.model_copy(update=health | counts)
        self._report_at = time.monotonic() + HEARTBEAT_SECONDS

    def _judged(self, tasks: dict[str, TaskHealth]) -> dict[str, TaskHealth]:
        """A run that has only begun cannot judge a task, so the published scores stand for it."""
        judged = dict(tasks)
        for task, published in self.publication.tasks.items():
            if task in tasks and tasks[task].rows < min(FEWEST_EXAMPLES, published.rows):
                judged[task] = published
        return judged

    def _prepare_for(self, mark: Mark) -> None:
        if time.monotonic() - self._committed_at > _RESTART_SECONDS:
            self.check_for_rollback()
        if mark.run != self._current_run:  # the new run's marks will hide the last run's, so that one is listed first
            marks = self._call_store(lambda: read_marks(self.store, self.store.stats().mark))
            if marks:
                self.put_blob(RUNS_BLOB, orjson.dumps(marks))
            self._current_run = mark.run

    def put_blob(self, name: str, data: bytes) -> int:
        """Write one of the trainer's blobs, if it still holds the lease, and return the new version."""

        def put() -> int:
            self._lease.renew()
            self._check_fence(self.store.stats())
            try:
                return self.store.put_blob(name, data, replaces=self._blob_versions.get(name, 0), guarded=True)
            except VersionConflict:  # this trainer has not seen the newest version, or the store has rolled back
                newest = self.store.get_blob(name)
                self._lease.renew()
                self._check_fence(self.store.stats())
                return self.store.put_blob(name, data, replaces=newest.version if newest else 0, guarded=True)

        self._blob_versions[name] = self._call_store(put)
        return self._blob_versions[name]

    @property
    def is_ready_to_publish(self) -> bool:
        return not self.withholds_model and self._examples_before_publishing <= 0

    def publish_if_due(self) -> None:
        if time.monotonic() >= self._publish_at:
            self.publish_if_ready()

    def publish_if_ready(self) -> None:
        if self.is_ready_to_publish:
            self.publish()

    def discard_unpublished(self) -> None:
        """Make `close` leave the published model as it is."""
        if self._has_unpublished_batches:
            self._has_unpublished_batches = False
            self._owes_resume_state = False  # the resume state would not be that model's

    def publish(self) -> int:
        """Publish the model if it has learned since the last time, and return its version."""
        if self._has_unpublished_batches:
            self.version, model_bytes = self._checkpoint.publish(Published(self.network.design, self.state()))
            self._owes_resume_state = True
            if not self.has_published:
                self.put_blob(HIDDEN_BLOB, hidden_blob(self.featurizer.spec, self.network.design))
            self.has_published = True
            self._examples_before_publishing = 0
            self.report_health()
            self.publication = Publication(
                model=self.network.design.model,
                model_version=self.version,
                model_bytes=model_bytes,
                published_at=time.time(),
                tasks=self.heartbeat.latest.tasks,
            )
            self._write_history(self.history.curve(is_final=False))
            self._has_unpublished_batches = False
            self._publish_at = time.monotonic() + PUBLISH_SECONDS
        return self.version

    def _write_history(self, curve: list[Point]) -> None:
        history = {"title": "", "curve": curve, "label_rates": self.label_rates.to_json()}
        self.put_blob(HISTORY_BLOB, orjson.dumps(history | self.publication.model_dump()))
        self._history_lacks_size = bool(curve) and "stored" not in curve[-1]

    def close(self) -> None:
        """Publish the model, save what the next trainer needs to go on exactly, and give up the lease."""
        try:
            self.publish()
            if self._owes_resume_state:
                self._owes_resume_state = False
                with suppress(StoreFull, LimitError):  # the next trainer then goes on as it would after a crash
                    self._checkpoint.empty_spare_blob()
                    if self.saves_resume_state:
                        self._checkpoint.save_resume_state(self.resume_state())
                    if self._history_lacks_size:
                        self._write_history(self.history.curve())
        finally:
            self._release()

    def _release(self) -> None:
        self.heartbeat.stop()
        self._slot_sampler.close()
        self._lease.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, StoreError):  # publishing would fail too, and hide the cause
            self._release()
        else:
            self.close()


def _resume_options(store: Store, published: Published | None, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that are not None, with the published design's for the rest. Refuse any that contradict it."""
    given = {name: value for name, value in options.items() if value is not None}
    if "slots" in given:
        given["slots"] = [feature.name for feature in store.spec.pick(given["slots"])]
    design: dict[str, Any] = published.design.model_dump() if published else {}
    for name, value in design.items():
        if given.get(name, value) != value:
            raise InputError(
                f"{quote(store.spec.name)} was learned with {name} {quote(value)}, not {quote(given[name])}. "
                "Go on with that, replace it with --new-model, or train under another name."
            )
    return design | given
