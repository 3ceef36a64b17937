"""Writes the impressions and feedback that wait together in one thread hop, and one round trip or transaction.

A write may wait for a lock that a learner or an import holds. Predictions must go on meanwhile. So the write does not
run in the thread that predicted, and a call waits for it only so long.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ..common.errors import StoreError, StoreUnavailable
from ..store import Store
from ..store.impressions import Feedback, Impression, Outcome
from .replies import Reply

WRITE_SECONDS = 5.0
_GROUP_BYTES = 4_000_000  # a group ends once it has this much, since Redis does nothing else while it writes one
_WARNING_SECONDS = 10.0

_log = logging.getLogger("fidstore.service")


class LogWrite(NamedTuple):
    """What a call leaves to the lane. `reply` runs on the event loop, so it must be quick.

    `reply_without` is for when the log is full or does not confirm the write. If there is none, an error ends the call.
    """

    write: Impression | Feedback
    reply: Callable[[Outcome], Reply]
    reply_without: Callable[[], Reply] | None = None


class _Waiting(NamedTuple):
    write: Impression | Feedback
    outcome: asyncio.Future[Outcome]


class LogLane:
    """Owns a thread, and the writes that wait for its next group. Only the event loop calls it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._thread = ThreadPoolExecutor(1, "fidstore-log")
        self._waiting = deque[_Waiting]()
        self._writing: asyncio.Task[None] | None = None
        self._group_began = 0.0
        self._warn_at = 0.0

    async def run(self, job: LogWrite) -> Reply:
        try:
            outcome = await self._write(job.write)
        except StoreError as error:
            if job.reply_without is None:
                raise
            self._warn(error)
            outcome = "lost"
        if outcome == "lost" and job.reply_without is not None:
            return await asyncio.to_thread(job.reply_without)
        return job.reply(outcome)

    async def _write(self, write: Impression | Feedback) -> Outcome:
        if self._writing is None:
            self._group_began = time.monotonic()
            self._writing = asyncio.create_task(self._write_groups())
        elif time.monotonic() - self._group_began > WRITE_SECONDS:  # the log is stuck, so waiting would not help
            raise _no_answer()
        outcome = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(write, outcome))
        try:
            async with asyncio.timeout(WRITE_SECONDS):
                return await outcome
        except TimeoutError:
            self._waiting = deque(each for each in self._waiting if each.outcome is not outcome)
            raise _no_answer() from None

    async def _write_groups(self) -> None:
        while self._waiting:
            group = self._next_group()
            self._group_began = time.monotonic()
            writes = [each.write for each in group]
            try:
                outcomes = await asyncio.wrap_future(self._thread.submit(self._store.impression_log.write_all, writes))
            except Exception as error:
                for each in group:
                    if not each.outcome.done():
                        each.outcome.set_exception(error)
            else:
                for each, outcome in zip(group, outcomes, strict=True):
                    if not each.outcome.done():
                        each.outcome.set_result(outcome)
        self._writing = None

    def _next_group(self) -> list[_Waiting]:
        group = []
        size = 0
        while self._waiting and size < _GROUP_BYTES:
            group.append(self._waiting.popleft())
            if isinstance(group[-1].write, Impression):
                size += len(group[-1].write.data)
        return group

    def _warn(self, error: StoreError) -> None:
        if time.monotonic() >= self._warn_at:
            self._warn_at = time.monotonic() + _WARNING_SECONDS
            _log.warning("Impressions are not being recorded", extra={"facts": {"error": type(error).__name__}})


def _no_answer() -> StoreUnavailable:
    return StoreUnavailable("The impression log did not answer in time. It is safe to send this again.")
