"""Where a call's work is done: on the event loop, or in a thread."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from fastapi.concurrency import run_in_threadpool

from ..store.shard.cache import ASKED_AT

_SMALL_BYTES = 100_000
_SLOW_SECONDS = 0.05
_WARY_SECONDS = 5
_Result = TypeVar("_Result")


class Dispatcher:
    """Handing a small lookup to a thread costs several times the lookup, so it is done on the loop.

    That stalls every other request while it lasts. So lookups go to threads too while a thread has work, since that may
    hold the store's lock; and for a while after any slow one, as when Redis hangs.
    """

    def __init__(self) -> None:
        self._in_threads, self._wary_until = 0, 0.0

    async def run(self, work: Callable[[], _Result], size: int, only_reads: bool) -> _Result:
        if small := only_reads and size <= _SMALL_BYTES:
            asked = ASKED_AT.set(time.monotonic_ns())
            try:
                for _ in range(2):  # for the others that have come, so that all share one call to the backend
                    await asyncio.sleep(0)
                return await self._run(work, small)
            finally:
                ASKED_AT.reset(asked)
        return await self._run(work, small)

    async def _run(self, work: Callable[[], _Result], small: bool) -> _Result:
        started = time.monotonic()
        inline = small and not self._in_threads and started >= self._wary_until
        self._in_threads += not small
        try:
            return work() if inline else await run_in_threadpool(work)
        finally:
            self._in_threads -= not small
            if small and (now := time.monotonic()) - started > (_SLOW_SECONDS if inline else 1):
                self._wary_until = now + _WARY_SECONDS
