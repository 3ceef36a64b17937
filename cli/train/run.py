"""Runs a training job: first everything that may refuse it, then the learning, with progress and a clean stop."""

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from ...common.errors import VersionConflict
from ...ctr import PublishingTrainer, Trainer
from ...ctr.blobs import MODEL_BLOB
from ...ctr.serving.published import Published
from ...ctr.sources import Reports, Source, StoredProgress
from ...ctr.sources.examples import ExampleFeaturizer
from ...ctr.sources.feedback import FeedbackSource
from ...ctr.sources.files import FileSource
from ...ctr.sources.live import Feed, LiveSource, StandardInput
from ...ctr.sources.waiting import OutageWaiter
from ...ctr.training.history import SCAN_LIMIT
from ...ctr.training.live import LiveLearner, NeedsNewTrainer, Surroundings
from ...ctr.training.loop import BATCH_ROWS, batch_size_for_files, learn_all
from ...ctr.training.new_slots import added_slots
from ...ctr.training.snapshots import Snapshots
from ...featurizer import InputError, Spec
from ...store import Store, open_store
from ...store.open import is_in_memory
from .job import Job
from .predictions import PredictionsFile
from .progress import Progress
from .reporting import Result, TaskScores
from .signals import stopping_on_signal
from .trainers import Trainers
from .workers import Workers


def run(job: Job, workers: Workers | None = None) -> Result:
    with ExitStack() as stack:
        training = _Training(job, workers or Workers(), stack)
        return training.learn_live() if job.is_live else training.learn_files()


class _Training:
    """Owns what one job has open, on `stack`. Nothing is written to the store before `_start`."""

    def __init__(self, job: Job, workers: Workers, stack: ExitStack) -> None:
        self._job = job
        self._workers = workers
        self._stack = stack
        self._stop = threading.Event()
        workers.join(self._stop)
        self._progress = Progress()
        self._waiter = OutageWaiter(self._stop, self._progress.notice) if job.is_live else None
        self._existing_store = job.open_existing_store()
        if self._existing_store is not None:
            stack.enter_context(self._existing_store)
        stored_spec = self._existing_store.spec if self._existing_store else None
        self._feed = self._open_feed(stored_spec)
        if self._feed is not None:
            stack.callback(self._feed.close)
        self._spec = job.find_spec(stored_spec, self._feed)
        job.check_spec(self._spec)
        _check_trainer_options(job, self._spec)
        self._predictions = stack.enter_context(closing(PredictionsFile(job.predictions, len(self._spec.targets) or 1)))
        skip = self._progress.skip if job.skip_bad_rows else None
        self._reports = Reports(self._predictions.write, skip, self._progress.notice)
        self._started = 0.0

    def _open_feed(self, stored_spec: Spec | None) -> Feed | None:
        job = self._job
        if self._waiter is None or job.feedback:
            return None
        if job.is_kafka:
            from ...ctr.sources.live.kafka import KafkaTopic

            return KafkaTopic(job.sources[0], self._waiter, self._progress.notice, again=job.again)
        if job.stream is None:
            return StandardInput()
        from ...ctr.sources.live.redis_stream import RedisStream

        namespace = stored_spec.name if stored_spec else job.namespace() or "default"
        return RedisStream(job.sources[0], job.stream, namespace, self._waiter, self._progress.notice, again=job.again)

    def _start(self) -> tuple[Store, Trainers]:
        """Create the store if there is none. From now on a signal asks for a clean stop."""
        self._predictions.open()
        store = self._existing_store
        if store is None:
            store = self._stack.enter_context(open_store(self._job.store, self._spec, shards=self._workers.shards))
        self._stack.enter_context(stopping_on_signal(self._stop))
        self._started = time.perf_counter()
        return store, Trainers(self._job, store, self._waiter, self._stop, self._progress.notice)

    def learn_files(self) -> Result:
        job = self._job
        existing = self._existing_store
        slots = self._spec.slots_but(job.hide) if job.hide else _slots_to_go_on_with(job, existing)
        source = self._open_files(self._spec, slots)
        source.resume(StoredProgress.read(existing) if existing else StoredProgress())  # this checks the files

        store, trainers = self._start()
        with trainers.next() as trainer:
            self._started = time.perf_counter()
            if trainer.network.design.slots != list(slots or self._spec.features.names):  # they changed during a wait
                source = self._open_files(store.spec, trainer.network.design.slots)
                source.resume(StoredProgress.read(store))
            self._workers.lead(trainer, self._progress.notice)
            if source.learned_before:
                self._progress.notice(
                    f"This store has already learned {source.learned_before:,} of these rows, and passes over them."
                )
            count = self._workers.count
            learning = learn_all(
                trainer, source, lambda: count * (job.batch_size or batch_size_for_files(trainer, count))
            )
            self._show(learning, trainer, source)
            if not (self._progress.learned or self._progress.skipped or source.learned_before or self._stop.is_set()):
                raise InputError(f"{job.sources[0]} has no rows.")
            return self._result(trainer, source)

    def _open_files(self, spec: Spec, slots: list[str] | None) -> FileSource:
        job = self._job
        source = FileSource(
            job.files,
            ExampleFeaturizer(job.reading_spec(spec), slots, now=time.time()),
            self._reports,
            self._stop,
            again=job.again,
            throwaway=is_in_memory(job.store),
            helpers=self._workers.helpers,
        )
        return self._stack.enter_context(closing(source))

    def learn_live(self) -> Result:
        job = self._job
        notice = self._progress.notice
        if job.snapshots is not None:
            job.snapshots.mkdir(parents=True, exist_ok=True)
        store, trainers = self._start()
        snapshots = None
        if job.snapshots is not None:
            snapshots = self._stack.enter_context(
                closing(Snapshots(store, job.snapshots, job.snapshot_seconds, notice))
            )
        # Nothing is served from memory://, and no operator could reach it to end a pause.
        guards_labels = job.label_guard and not is_in_memory(job.store)
        surroundings = Surroundings(self._stop, notice, lambda: self._progress.skipped, guards_labels, snapshots)
        while True:
            try:
                with trainers.next() as trainer:
                    return self._learn_live_with(trainer, surroundings)
            except NeedsNewTrainer:
                continue
            except VersionConflict as error:
                if not job.standby:
                    self._set_standard_input_aside()
                    raise
                notice(str(error))

    def _learn_live_with(self, trainer: PublishingTrainer, surroundings: Surroundings) -> Result:
        featurizer = ExampleFeaturizer(self._job.reading_spec(trainer.featurizer.spec), trainer.network.design.slots)
        if self._feed is None:
            source = FeedbackSource(trainer.store, featurizer, self._reports, self._stop, self._waiter)
        else:
            source = LiveSource(self._feed, featurizer, self._reports, self._stop)
        self._workers.lead(trainer, self._progress.notice)
        learner = LiveLearner(trainer, source, surroundings)
        self._show(learner.learn(lambda: self._workers.count * (self._job.batch_size or BATCH_ROWS)), trainer, source)
        if learner.pause is not None:
            self._set_standard_input_aside()
        return self._result(trainer, source)

    def _set_standard_input_aside(self) -> None:
        """It cannot be read again, so what was not learned goes to a new file in the current folder."""
        if not isinstance(self._feed, StandardInput):
            return
        with tempfile.NamedTemporaryFile(prefix="fidstore-unlearned-", suffix=".jsonl", dir=".", delete=False) as file:
            count = self._feed.set_aside(file.file)
        if count:
            self._progress.notice(f"{count:,} lines of standard input were not learned. They are in {file.name}.")
        else:
            Path(file.name).unlink()

    def _show(self, learning: Iterator[int], trainer: PublishingTrainer, source: Source) -> None:
        with self._progress.showing(source.examples_to_learn):
            for examples in learning:
                self._progress.advance(examples, trainer.metrics)

    def _result(self, trainer: PublishingTrainer, source: Source) -> Result:
        job = self._job
        version = trainer.publish()
        seconds = time.perf_counter() - self._started
        trainer.report_health(skipped=self._progress.skipped)
        scoreboard = trainer.scoreboard
        metrics = scoreboard.metrics
        stats = trainer.history.live_stats(SCAN_LIMIT if job.is_live else None)  # a live learner must stop promptly
        return Result(
            name=self._spec.name,
            title=_title(job.files) or self._spec.name,
            model=trainer.network.design.model,
            model_version=version,
            model_bytes=trainer.publication.model_bytes,
            examples=metrics.examples,
            tasks={task: TaskScores(each.loss, each.whole(), each.recent()) for task, each in metrics.by_task.items()},
            health=scoreboard.health() if metrics.examples else trainer.heartbeat.latest.tasks,
            learned_before=source.learned_before,
            relearned=scoreboard.history.relearns,
            skipped=self._progress.skipped,
            trimmed=source.trimmed,
            bounded_weights=trainer.bounded_weights,
            spec=trainer.store.spec,
            stats=stats,
            seconds=seconds,
            interrupted=self._stop.is_set(),
            is_live=job.is_live,
            is_feedback=job.feedback,
            charts=trainer.describe(trainer.network.design.model),
            example=trainer.featurizer.spec.example_row(),
        )


def _title(files: list[Path]) -> str:
    names = [path.absolute().name for path in files]
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} to {names[-1]} ({len(names):,} files)"


def _slots_to_go_on_with(job: Job, store: Store | None) -> list[str] | None:
    """Return the published model's slots and those added since, or None for all the spec's."""
    blob = store.get_blob(MODEL_BLOB) if store and not job.new_model else None
    if store is None or blob is None:
        return None
    design = Published.parse(blob.data).design
    return list(store.spec.pick([*design.slots, *added_slots(store, design)]).names)


def _check_trainer_options(job: Job, spec: Spec) -> None:
    """Build a trainer on a scratch store, so that a bad option creates no lasting one."""
    with open_store("memory://", spec) as scratch:
        given = {key: value for key, value in job.trainer_options.items() if value is not None}
        Trainer(scratch, slots=spec.slots_but(job.hide), **given)
