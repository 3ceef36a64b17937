"""The trainers of one job. A live job replaces its trainer when the model must be loaded anew."""

import threading
import time
from collections.abc import Callable

from typer import Exit

from ...common.errors import VersionConflict
from ...ctr import PublishingTrainer
from ...ctr.sources.waiting import OutageWaiter
from ...store import Store
from ...store.open import is_in_memory
from .job import Job

_STANDBY_SECONDS = 0.2


class Trainers:
    """Owns the last trainer, whose scores the next one carries on."""

    def __init__(
        self, job: Job, store: Store, waiter: OutageWaiter | None, stop: threading.Event, notice: Callable[[str], None]
    ) -> None:
        self._job = job
        self._store = store
        self._waiter = waiter
        self._stop = stop
        self._notice = notice
        self._last: PublishingTrainer | None = None
        self._needs_new_model = job.new_model

    def next(self) -> PublishingTrainer:
        """Return a trainer that holds the lease. The last one must have been closed."""
        last = self._last
        if last is not None and last.has_published:
            self._needs_new_model = False
        trainer = self._wait_for_lease() if self._job.standby or last is not None else self._open()
        trainer.saves_resume_state = not is_in_memory(self._job.store)
        if last is None:
            trainer.history.relearns = self._job.again and trainer.version > 0
        else:
            trainer.history.relearns = last.history.relearns
            trainer.scoreboard.metrics = last.scoreboard.metrics
            trainer.bounded_weights = last.bounded_weights
        if trainer.new_slots:
            self._notice(f"The model takes in the new slots {', '.join(trainer.new_slots)}, and keeps its weights.")
        self._last = trainer
        return trainer

    def _open(self) -> PublishingTrainer:
        job = self._job
        spec = self._store.refresh_spec()
        slots = spec.slots_but(job.hide) if job.hide else None
        new = self._needs_new_model
        return PublishingTrainer(self._store, new=new, waiter=self._waiter, slots=slots, **job.trainer_options)

    def _wait_for_lease(self) -> PublishingTrainer:
        has_waited = False
        while not self._stop.is_set():
            try:
                trainer = self._open() if self._waiter is None else self._waiter.call(self._open)
            except VersionConflict:
                if not has_waited:
                    self._notice("Another trainer is at work. Standing by until it ends.")
                has_waited = True
                time.sleep(_STANDBY_SECONDS)
            else:
                if has_waited:
                    self._notice("The lease is free, and this trainer takes over.")
                return trainer
        raise Exit(0 if self._job.is_live else 130)
