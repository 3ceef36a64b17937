"""Group commit: writes that wait together share one log entry, one round trip and one sync to disk.

Threads put their writes in a queue. One of them at a time takes a group from its front and commits it, for the others
too. Each write is still its own optimizer step, with its own request id and its own error.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence

from ...common.errors import FidstoreError, StoreUnavailable
from .write import Write

_GROUP_WRITES = 256
_GROUP_FIDS = 50_000


class WriteQueue:
    def __init__(self, commit_group: Callable[[list[Write]], None]) -> None:
        self._commit_group = commit_group
        self._changed = threading.Condition(threading.Lock())
        self._waiting: deque[Write] = deque()
        self._committing: list[Write] = []

    def run(self, writes: Sequence[Write]) -> None:
        """Return when each of these writes is finished."""
        with self._changed:
            self._waiting.extend(writes)
        try:
            while group := self._next_group(writes):
                self._run_group(group)
        except BaseException:  # the caller has left, and may change the arrays of the writes that still wait
            with self._changed:
                self._waiting = deque(write for write in self._waiting if write not in writes)
            raise

    def _next_group(self, own: Sequence[Write]) -> list[Write]:
        """Wait until this thread may commit, and return the group; or nothing, once its own writes are finished."""
        with self._changed:
            while not all(write.finished for write in own):
                if not self._committing:
                    self._committing = self._take_group()
                    return self._committing
                self._changed.wait()
        return []

    def _take_group(self) -> list[Write]:
        """A group has each request id once, and one mark of a run at most, so that none depends on another's fate."""
        group = [self._waiting.popleft()]
        size = group[0].shared_size
        names = set(_names(group[0]))
        while size is not None and self._waiting and len(group) < _GROUP_WRITES:
            write = self._waiting[0]
            if write.shared_size is None or size + write.shared_size > _GROUP_FIDS or names & _names(write):
                break
            size += write.shared_size
            names |= _names(write)
            group.append(self._waiting.popleft())
        return group

    def _run_group(self, group: list[Write]) -> None:
        failure: FidstoreError = StoreUnavailable("The commit that this write shared was cut off.")
        try:
            self._commit_group(group)
        except FidstoreError as error:
            failure = error
        finally:
            with self._changed:
                for write in group:
                    if not write.finished:
                        write.fail(failure)
                self._committing = []
                self._changed.notify_all()


def _names(write: Write) -> set[object]:
    return {write.request} if write.mark is None else {write.request, write.mark.run}
