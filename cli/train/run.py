"""Runs a training job: first everything that may refuse it, then the learning, with progress and a clean stop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from ...common.errors import StoreUnavailable
from ...ctr import PublishingTrainer, Trainer
from ...ctr.blobs import MODEL_BLOB
from ...ctr.serving.published import Published
from ...ctr.sources import Reports, Source, StoredProgress
from ...ctr.sources.examples import ExampleFeaturizer
from ...ctr.sources.files import FileSource
from ...ctr.sources.live import Feed, LiveSource, StandardInput
from ...ctr.sources.waiting import OutageWaiter
from ...ctr.training.loop import BATCH_ROWS, batch_size_for_files, learn_all, learn_through_rollbacks
from ...featurizer import InputError, Spec
from ...store import Store, open_store
from ...store.open import is_in_memory
from .job import Job
from .predictions import PredictionsFile
from .progress import Progress
from .reporting import Result
from .workers import Workers


def run(job: Job, workers: Workers | None = None) -> Result:
    workers = workers or Workers()
    stop = threading.Event()
    workers.join(stop)
    progress = Progress()
    waiter = OutageWaiter(stop, progress.notice) if job.is_live else None
    with _explaining_locked_folder(job.store), ExitStack() as stack:
        store = job.open_existing_store()
        if store is not None:
            stack.enter_context(store)
        stored_spec = store.spec if store else None
        feed = stack.enter_context(closing(_open_feed(job, stored_spec, waiter, progress))) if waiter else None
        spec = job.find_spec(stored_spec, feed)
        slots = spec.slots_but(job.hide) if job.hide else _published_slots(job, store)
        featurizer = ExampleFeaturizer(job.reading_spec(spec), slots, now=None if job.is_live else time.time())
        _check_trainer_options(job, spec)

        predictions = stack.enter_context(closing(PredictionsFile(job.predictions)))
        reports = Reports(predictions.write, progress.skip if job.skip_bad_rows else None, progress.notice)
        if feed is not None:
            source = LiveSource(feed, featurizer, reports, stop)
        else:
            source = FileSource(
                job.files,
                featurizer,
                reports,
                stop,
                again=job.again,
                throwaway=is_in_memory(job.store),
                helpers=workers.helpers,
            )
            stack.enter_context(closing(source))
            source.resume(StoredProgress.read(store) if store else StoredProgress())  # this checks the files
        predictions.open()

        # Up to here, nothing has been written to the store.
        store = store or stack.enter_context(open_store(job.store, spec, shards=workers.shards))
        slots = featurizer.features.names
        trainer = PublishingTrainer(store, new=job.new_model, waiter=waiter, slots=slots, **job.trainer_options)
        stack.enter_context(trainer)
        trainer.saves_resume_state = not is_in_memory(job.store)
        workers.lead(trainer, progress.notice)
        stack.enter_context(_stopping_on_signal(stop))
        started = time.perf_counter()
        _learn(job, trainer, source, progress, workers.count)
        return Result(
            name=spec.name,
            model=trainer.network.design.model,
            model_version=trainer.publish(),
            whole=trainer.metrics.whole(),
            recent=trainer.metrics.recent(),
            learned_before=source.learned_before,
            skipped=progress.skipped,
            trimmed=source.trimmed,
            stored_rows=len(store),
            seconds=time.perf_counter() - started,
            interrupted=stop.is_set(),
            charts=trainer.describe(trainer.network.design.model),
            example=spec.example_row(),
        )


def _open_feed(job: Job, stored_spec: Spec | None, waiter: OutageWaiter, progress: Progress) -> Feed:
    if job.stream is None:
        return StandardInput()
    from ...ctr.sources.live.redis_stream import RedisStream

    namespace = stored_spec.name if stored_spec else job.namespace() or "default"
    return RedisStream(job.sources[0], job.stream, namespace, waiter, progress.notice, again=job.again)


def _published_slots(job: Job, store: Store | None) -> list[str] | None:
    """Return the slots of the model that training goes on from, or None for all the spec's."""
    blob = store.get_blob(MODEL_BLOB) if store and not job.new_model else None
    return Published.parse(blob.data).design.slots if blob else None


def _check_trainer_options(job: Job, spec: Spec) -> None:
    """Build a trainer on a scratch store, so that a bad option creates no lasting one."""
    with open_store("memory://", spec) as scratch:
        Trainer(scratch, **{key: value for key, value in job.trainer_options.items() if value is not None})


def _learn(job: Job, trainer: PublishingTrainer, source: Source, progress: Progress, workers: int) -> None:
    if job.is_live:
        learning = learn_through_rollbacks(
            trainer, source, lambda: workers * (job.batch_size or BATCH_ROWS), progress.notice
        )
    else:
        learning = learn_all(trainer, source, lambda: workers * (job.batch_size or batch_size_for_files(trainer)))
    if source.learned_before:
        progress.notice(
            f"This store has already learned {source.learned_before:,} of these rows, and passes over them."
        )
    with progress.showing(source.examples_to_learn):
        for examples in learning:
            progress.advance(examples, trainer.metrics)
    if not (job.is_live or progress.learned or progress.skipped or source.learned_before):
        raise InputError(f"{job.sources[0]} has no rows.")


@contextmanager
def _explaining_locked_folder(store: str) -> Iterator[None]:
    """A folder is unavailable only when another process keeps its SQLite write lock, which cannot be taken from it."""
    try:
        yield
    except StoreUnavailable as error:
        if "://" in store or "locked" not in str(error):
            raise
        raise StoreUnavailable(
            f"Another process holds the write lock of the folder {store} and does not release it. It may be a trainer "
            "that was paused, as with Ctrl-Z or SIGSTOP. Let it continue or end it, and run this command again."
        ) from None


@contextmanager
def _stopping_on_signal(stop: threading.Event) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM sets `stop`, so the batch is finished and published. A second one stops at once."""
    earlier_handlers = {}

    def restore_handlers() -> None:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)

    def ask_to_stop(number: int, frame: object) -> None:
        stop.set()
        restore_handlers()

    for number in (signal.SIGINT, signal.SIGTERM):
        earlier_handlers[number] = signal.signal(number, ask_to_stop)
    try:
        yield
    finally:
        restore_handlers()
