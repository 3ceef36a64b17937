"""The maintenance thread: it follows the logs, renews rows, compacts and sweeps."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from ...common.errors import FidstoreError
from ..backends.base import Backend
from ..shard.activity import not_traffic
from ..shard.cache import Cache
from ..shard.commit import Committer
from ..shard.compaction import Compactor
from .purge import Purger
from .renewal import Renewals
from .sweep import Sweeper

_log = logging.getLogger("fidstore")

_CHORES_SECONDS = 0.5
_QUIET_FOLLOW_SECONDS = 0.1
_BUSY_FOLLOW_SECONDS = 0.01  # while other processes write
_IDLE_SECONDS = 5
_WORTH_COMPACTING = 0.1  # of a full backlog, once this process has stopped writing


class Maintenance:
    """Owns two threads, which look after `shards`: all of them, unless this process is a rank that owns some.

    One thread only follows the logs. So an idle process keeps its cache, its next call has little to catch up with,
    and a reader with `max_staleness` stays within its bound, however long the other thread's chores take.
    """

    def __init__(
        self, backend: Backend, cache: Cache, committer: Committer, compactor: Compactor, max_staleness: float | None
    ) -> None:
        self.shards: Sequence[int] = range(backend.shards)
        self.renewals = Renewals(cache, committer)
        self.sweeper = Sweeper(backend, cache, committer)
        self.purger = Purger(committer, compactor)
        self._cache = cache
        self._committer = committer
        self._compactor = compactor
        self._follow_seconds = min(_QUIET_FOLLOW_SECONDS, (max_staleness or 1) / 4)
        self._sweep: Iterator[int] | None = None
        self._stopping = threading.Event()
        self._chores_are_due = threading.Event()
        self._threads = [self._start("chores", self._do_chores, self._chores_are_due, _CHORES_SECONDS)]
        if not backend.in_process:
            self._threads.append(self._start("follower", self._follow, self._stopping, self._follow_seconds))

    def notice_write(self) -> None:
        if self._compactor.longest_backlog() >= 1:
            self._chores_are_due.set()

    def stop(self) -> None:
        """End the threads, and finish what cannot be left to the next process."""
        self._stopping.set()
        self._chores_are_due.set()
        if threading.current_thread() in self._threads:  # a store that was never closed is collected on any thread
            return
        for thread in self._threads:
            thread.join()
        try:
            self.renewals.flush()
            if not self.purger.purge_patiently():
                _log.warning("Copies of erased rows stay on disk until the next compaction: another is under way.")
            self._compact(is_idle=True)
        except FidstoreError as error:
            _log.warning("Closing without tidying up; no update is lost. %s", error)

    def _start(self, name: str, work: Callable[[], float], wake: threading.Event, pause: float) -> threading.Thread:
        thread = threading.Thread(target=self._repeat, args=[work, wake, pause], name=f"fidstore-{name}", daemon=True)
        thread.start()
        return thread

    @not_traffic()
    def _repeat(self, work: Callable[[], float], wake: threading.Event, pause: float) -> None:
        """Work after each pause, or when woken. `work` returns the next pause. A run of failures is logged once."""
        is_failing = False
        while True:
            wake.wait(pause)
            if self._stopping.is_set():
                return
            try:
                pause = work()
                is_failing = False
            except Exception as error:
                if not is_failing:
                    is_unexpected = not isinstance(error, FidstoreError)
                    _log.warning("Background work failed, and will be tried again. %s", error, exc_info=is_unexpected)
                pause = _CHORES_SECONDS
                is_failing = True

    def _follow(self) -> float:
        # A shard that a call has just read need not be read again.
        self._cache.refresh(self.shards, time.monotonic_ns() - round(_BUSY_FOLLOW_SECONDS * 1e9))
        if time.monotonic() - self._cache.replayed_at < _QUIET_FOLLOW_SECONDS:  # other processes are writing
            return min(_BUSY_FOLLOW_SECONDS, self._follow_seconds)
        return self._follow_seconds

    def _do_chores(self) -> float:
        self._chores_are_due.clear()
        began = time.monotonic()
        self.renewals.flush()
        self.purger.purge()
        self._compact(is_idle=began - (self._committer.written_at or 0) > _IDLE_SECONDS)
        self._sweep_a_page()
        if self._stopping.is_set():
            return 0
        if self._sweep is None:
            return _CHORES_SECONDS
        return min(time.monotonic() - began, _CHORES_SECONDS)  # a sweep takes half of the time at most

    def _compact(self, is_idle: bool) -> None:
        """Only a process that writes compacts."""
        enough = _WORTH_COMPACTING if is_idle else 1
        for shard in self.shards:
            if self._committer.written_at is not None and self._compactor.backlog(shard) >= enough:
                self._compactor.compact(shard, enough)

    def _sweep_a_page(self) -> None:
        sweep = self._sweep
        if sweep is None and self.sweeper.is_due(self.shards):
            sweep = self.sweeper.sweep(self.shards)
        self._sweep = None  # a sweep that fails starts again
        if sweep is not None and next(sweep, None) is not None:
            self._sweep = sweep
