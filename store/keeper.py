"""The background thread that folds the log, renews rows and sweeps."""

import logging
import threading
import time
from collections.abc import Iterator

from ..featurizer.errors import FidstoreError
from .forgetting import Renewals, sweep, sweep_is_due
from .shard import Shard

_log = logging.getLogger("fidstore")

_TICK_SECONDS = 0.5
_IDLE_SECONDS = 5
_WORTH_FOLDING = 0.1  # of a full backlog, once writing has stopped


class Keeper:
    def __init__(self, shard: Shard, renewals: Renewals) -> None:
        self._shard, self._renewals = shard, renewals
        self._wake, self._stopping = threading.Event(), False
        self._sweep: Iterator[int] | None = None
        self._thread = threading.Thread(target=self._run, name="fidstore-keeper", daemon=True)
        self._thread.start()

    def notice_write(self) -> None:
        if self._shard.backlog() >= 1:
            self._wake.set()

    def stop(self) -> None:
        """End the thread, and finish what cannot be left to the next process."""
        self._stopping = True
        self._wake.set()
        if threading.current_thread() is self._thread:  # a store that was never closed is collected on any thread
            return
        self._thread.join()
        try:
            self._renewals.flush()
            if self._shard.written_at is not None and self._shard.backlog() >= _WORTH_FOLDING:
                self._shard.fold()
        except FidstoreError as error:
            _log.warning("Closing without tidying up; no update is lost. %s", error)

    def _run(self) -> None:
        pause, failing = _TICK_SECONDS, False
        while True:
            self._wake.wait(pause)
            self._wake.clear()
            if self._stopping:
                return
            try:
                pause, failing = self._tend(), False
            except Exception as error:
                if not failing:
                    _log.warning(
                        "Background work failed, and will be tried again. %s",
                        error,
                        exc_info=not isinstance(error, FidstoreError),
                    )
                pause, failing, self._sweep = _TICK_SECONDS, True, None

    def _tend(self) -> float:
        """Do what is due, and return how long to rest."""
        shard = self._shard
        shard.ledger()  # an idle process follows the log too, or it would lose its cache at the next fold
        self._renewals.flush()
        if shard.written_at is not None:
            enough = _WORTH_FOLDING if time.monotonic() - shard.written_at > _IDLE_SECONDS else 1
            if shard.backlog() >= enough:
                shard.fold(enough)
        if self._sweep is None and sweep_is_due(shard):
            self._sweep = sweep(shard)
        if self._sweep is None:
            return _TICK_SECONDS
        started = time.monotonic()
        if next(self._sweep, None) is None:
            self._sweep = None
            return _TICK_SECONDS
        return min(time.monotonic() - started, _TICK_SECONDS)  # a sweep takes half of the time at most
