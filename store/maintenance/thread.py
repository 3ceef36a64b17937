"""The background thread that folds the logs, renews rows and sweeps."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence

from ...common.errors import FidstoreError
from ..engine import Engine
from ..shard.shard import Shard
from .forgetting import sweep, sweep_is_due

_log = logging.getLogger("fidstore")

_TICK_SECONDS = 0.5
_IDLE_SECONDS = 5
_WORTH_FOLDING = 0.1  # of a full backlog, once writing has stopped


class Keeper:
    def __init__(self, engines: Sequence[Engine]) -> None:
        self._engines = engines
        self._wake, self._stopping = threading.Event(), False
        self._sweeps: dict[Engine, Iterator[int]] = {}
        self._failing: set[Engine] = set()
        self._thread = threading.Thread(target=self._run, name="fidstore-keeper", daemon=True)
        self._thread.start()

    def notice_write(self) -> None:
        if any(engine.shard.backlog() >= 1 for engine in self._engines):
            self._wake.set()

    def stop(self) -> None:
        """End the thread, and finish what cannot be left to the next process."""
        self._stopping = True
        self._wake.set()
        if threading.current_thread() is self._thread:  # a store that was never closed is collected on any thread
            return
        self._thread.join()
        try:
            for engine in self._engines:
                engine.renewals.flush()
                _fold_if_due(engine.shard, idle=True)
        except FidstoreError as error:
            _log.warning("Closing without tidying up; no update is lost. %s", error)

    def _run(self) -> None:
        pause = _TICK_SECONDS
        while True:
            self._wake.wait(pause)
            self._wake.clear()
            started = time.monotonic()
            for engine in self._engines:
                if self._stopping:
                    return
                try:
                    self._tend(engine)
                    self._failing.discard(engine)
                except Exception as error:
                    if not self._failing:
                        unexpected = not isinstance(error, FidstoreError)
                        _log.warning("Background work failed, and will be tried again. %s", error, exc_info=unexpected)
                    self._failing.add(engine)
                    self._sweeps.pop(engine, None)
            # A sweep takes half of the time at most.
            pause = min(time.monotonic() - started, _TICK_SECONDS) if self._sweeps else _TICK_SECONDS

    def _tend(self, engine: Engine) -> None:
        shard = engine.shard
        shard.ledger()  # an idle process follows the log too, or it would lose its cache at the next fold
        engine.renewals.flush()
        _fold_if_due(shard, idle=time.monotonic() - (shard.written_at or 0) > _IDLE_SECONDS)
        if engine not in self._sweeps and sweep_is_due(shard, len(self._engines)):
            self._sweeps[engine] = sweep(shard, len(self._engines))
        if engine in self._sweeps and next(self._sweeps[engine], None) is None:
            del self._sweeps[engine]


def _fold_if_due(shard: Shard, idle: bool) -> None:
    """Only a process that writes folds."""
    if shard.wants_fold:
        shard.wants_fold = False
        shard.wants_fold |= not shard.fold(keep_bytes=0)
    elif shard.written_at is not None and shard.backlog() >= (enough := _WORTH_FOLDING if idle else 1):
        shard.fold(enough)
