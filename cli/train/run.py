"""Runs a training job: checks first, then learns, with progress and a clean stop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import numpy as np

from ...ctr import PublishingTrainer
from ...ctr.serving.published import MODEL_BLOB, Published
from ...ctr.sources import Feed, StandardInput
from ...ctr.training.runs import FileRun, learn_live
from ...ctr.training.trainer import Trainer
from ...featurizer import Featurizer, InputError, Spec
from ...featurizer.files import read_batches
from ...store import Store, open_store
from ...store.open import is_in_memory
from ...store.validation import refuse_future
from .job import Job
from .reporting import PredictionsFile, Progress, Result


def run(job: Job) -> Result:
    with ExitStack() as stack:
        if store := job.open_if_there():
            stack.enter_context(store)
        stored = store.spec if store else None
        feed = stack.enter_context(closing(_feed(job, stored))) if job.is_live else None
        spec = job.find_spec(stored, feed)
        reading = job.reading_spec(spec)
        slots = spec.slots_but(job.hide) if job.hide else None
        rows = _check(job, spec, reading, slots or _published_slots(job, store))
        predictions = stack.enter_context(closing(PredictionsFile(job.predictions)))

        store = store or stack.enter_context(open_store(job.store, spec))
        trainer = stack.enter_context(PublishingTrainer(store, new=job.new_model, slots=slots, **job.trainer))
        featurizer = Featurizer(reading, slots=trainer.network.design.slots, outcomes="required")
        stop, progress = stack.enter_context(_stop_signal()), Progress(trainer.metrics, rows)
        started = time.perf_counter()
        with progress:
            for predicted in _learn(job, trainer, featurizer, feed, progress):
                predictions.write(predicted)
                progress.advance(len(predicted))
                if stop.is_set():
                    break
        if not (job.is_live or progress.done or progress.skipped):
            raise InputError(f"{job.sources[0]} has no rows.")
        return Result(
            name=spec.name,
            model=trainer.network.design.model,
            model_version=trainer.publish(),
            whole=trainer.metrics.whole(),
            recent=trainer.metrics.recent(),
            learned_before=progress.learned_before,
            skipped=progress.skipped,
            stored_rows=len(store),
            seconds=time.perf_counter() - started,
            interrupted=stop.is_set(),
            run=trainer.describe(trainer.network.design.model),
            example=spec.example_row(),
        )


def _feed(job: Job, stored: Spec | None) -> Feed:
    if job.stream is None:
        return StandardInput()
    from ...ctr.sources.redis_stream import RedisStream

    return RedisStream(job.sources[0], job.stream, stored.name if stored else job.namespace() or "default")


def _published_slots(job: Job, store: Store | None) -> list[str] | None:
    blob = store.get_blob(MODEL_BLOB) if store and not job.new_model else None
    return Published.parse(blob.data).design.slots if blob else None


def _check(job: Job, spec: Spec, reading: Spec, slots: list[str] | None) -> int | None:
    """Raise whatever would stop the job, before a lasting store is changed. Return the files' rows, if counted."""
    with open_store("memory://", spec) as scratch:
        Trainer(scratch, **{key: value for key, value in job.trainer.items() if value is not None})
    if job.is_live or is_in_memory(job.store):
        return None
    featurizer, rows = Featurizer(reading, slots=slots, outcomes="required"), 0
    for file in job.files:
        for batch in read_batches(file, featurizer, skip=(lambda error: None) if job.skip_bad_rows else None):
            rows += len(batch)
            if batch.times is not None:
                refuse_future(batch.times, time.time())
    if not rows:
        raise InputError(f"{job.sources[0]} has no rows.")
    return rows


def _learn(
    job: Job,
    trainer: PublishingTrainer,
    featurizer: Featurizer,
    feed: Feed | None,
    progress: Progress,
) -> Iterator[np.ndarray]:
    skip = progress.skip if job.skip_bad_rows else None
    if feed is not None:
        yield from learn_live(trainer, featurizer, feed, job.batch_size, skip)
    for file in job.files:
        file_run = FileRun(trainer, featurizer, file, skip=skip, again=job.again)
        if file_run.learned_before:
            progress.pass_over(file, file_run.learned_before)
        yield from file_run.learn(job.batch_size)


@contextmanager
def _stop_signal() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM lets the batch finish and the model be published. A second one stops at once."""
    stop, earlier = threading.Event(), {}

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler)

    def ask_to_stop(number: int, frame: object) -> None:
        stop.set()
        restore()

    for number in (signal.SIGINT, signal.SIGTERM):
        earlier[number] = signal.signal(number, ask_to_stop)
    try:
        yield stop
    finally:
        restore()
