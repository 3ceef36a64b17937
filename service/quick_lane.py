"""Runs small calls with one thread hop for all that arrive together. It buys speed, and nothing else.

A hop to a thread and back costs more than a small lookup, mostly because the thread and the event loop then take
turns at the GIL. But a lookup cannot run on the loop, since Redis may hang or another thread may hold the cache.

So one thread works through the waiting calls while the loop blocks, which costs almost nothing. If that thread is
not done in time, the loop goes on without it, and calls use ordinary threads until it is back.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Any

from .groups import InThread, Job, RunGroup, run_each

_GATHER_SECONDS = 0.003
_ROUND_SECONDS = 0.01  # after this long the thread stops, and the loop sees to its sockets
_STUCK_SECONDS = 0.05  # the longest that the loop blocks
_NOT_RUN = object()


class QuickLane:
    """The two deques are all that the loop and the thread share, and each job is popped once.

    The thread gives `run_group` up to `group_size` jobs at a time.
    """

    def __init__(self, fallback: InThread, run_group: RunGroup = run_each, group_size: int = 1) -> None:
        self._fallback = fallback
        self._run_group = run_group
        self._group_size = group_size
        self._thread = ThreadPoolExecutor(1, "fidstore-quick")
        self._waiting: deque[tuple[Job, asyncio.Future[Any]]] = deque()
        self._finished: deque[tuple[Any, asyncio.Future[Any]]] = deque()
        self._round_is_due = False
        self._stuck = False

    async def run(self, job: Job) -> Any:
        if self._stuck:
            return await self._fallback(job)
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        self._schedule_round()
        result = await future
        return await self._fallback(job) if result is _NOT_RUN else result

    def _schedule_round(self) -> None:
        if not self._round_is_due:
            self._round_is_due = True
            asyncio.get_running_loop().call_soon(self._gather, 0, time.monotonic() + _GATHER_SECONDS)

    def _gather(self, waiting_before: int, deadline: float) -> None:
        """Let the loop turn for as long as each turn brings more jobs. It accepts one new connection per turn."""
        if len(self._waiting) > waiting_before and time.monotonic() < deadline:
            asyncio.get_running_loop().call_soon(self._gather, len(self._waiting), deadline)
        else:
            self._run_round()

    def _run_round(self) -> None:
        self._round_is_due = False
        running = self._thread.submit(self._work)
        try:
            running.result(_STUCK_SECONDS)
        except TimeoutError:
            self._stuck = True
            asyncio.wrap_future(running).add_done_callback(self._come_back)
            for _, future in self._pop_waiting():
                self._finished.append((_NOT_RUN, future))
        self._deliver()
        if self._waiting:
            self._schedule_round()

    def _work(self) -> None:
        deadline = time.monotonic() + _ROUND_SECONDS
        while time.monotonic() < deadline:
            group = list(islice(self._pop_waiting(), self._group_size))
            if not group:
                return
            jobs, futures = zip(*group, strict=True)
            self._finished.extend(zip(self._run_group(jobs), futures, strict=True))

    def _pop_waiting(self) -> Iterator[tuple[Job, asyncio.Future[Any]]]:
        with suppress(IndexError):
            while True:
                yield self._waiting.popleft()

    def _come_back(self, running: asyncio.Future[None]) -> None:
        self._stuck = False
        self._deliver()

    def _deliver(self) -> None:
        while self._finished:
            result, future = self._finished.popleft()
            if not future.cancelled():
                future.set_result(result)
