"""Makes a large call pause between its steps while there are small calls. It buys latency, and nothing else.

A thread of its own is not enough. A small call lets go of the GIL dozens of times, for a socket or for NumPy, and each
time a busy thread takes it and keeps it for milliseconds. In a pause the small call runs straight through. A pause is
as long as the work before it, so a large call takes at most twice its own time.
"""

import threading
import time
from collections.abc import Awaitable
from typing import Any

from .admission import Outgrown

_LEAST_WORK_SECONDS = 0.002
_LONGEST_PAUSE_SECONDS = 0.02
_QUIET_SECONDS = 0.01  # a caller that has just been answered is likely to call again within this time


class Priority:
    """Owns the count of calls in the small lanes, which only the event loop changes. Any thread may `give_way`."""

    def __init__(self) -> None:
        self._small_calls = 0
        self._quiet_at = 0.0
        self._thread = threading.local()  # when each thread last gave way, by its own CPU clock

    async def run_small(self, in_lane: Awaitable[Any]) -> Any:
        """Await a call's outcome in a small lane."""
        self._small_calls += 1
        try:
            outcome = await in_lane
        finally:
            self._small_calls -= 1
        if not isinstance(outcome, Outgrown):
            self._quiet_at = time.monotonic() + _QUIET_SECONDS
        return outcome

    def give_way(self) -> None:
        worked = time.thread_time() - getattr(self._thread, "resumed_at", 0.0)
        if worked < _LEAST_WORK_SECONDS:
            return
        if self._small_calls or time.monotonic() < self._quiet_at:
            time.sleep(min(worked, _LONGEST_PAUSE_SECONDS))
        self._thread.resumed_at = time.thread_time()
