"""Waiting for a server that is away, such as a Redis that restarts."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from ...common.errors import StoreUnavailable

MAX_WAIT_SECONDS = 600.0
_RETRY_SECONDS = 0.2

T = TypeVar("T")


class OutageWaiter:
    """Repeats a call while it raises `StoreUnavailable`, until `stop` is set or `MAX_WAIT_SECONDS` have passed."""

    def __init__(self, stop: threading.Event, notice: Callable[[str], None]) -> None:
        self._stop = stop
        self._notice = notice

    def call(self, call: Callable[[], T], before_retry: Callable[[], None] = lambda: None) -> T:
        try:
            return call()
        except StoreUnavailable as error:
            outage = error
        self._notice(f"Waiting up to {MAX_WAIT_SECONDS:.0f} s for the server to come back. {outage}")
        deadline = time.monotonic() + MAX_WAIT_SECONDS
        while time.monotonic() < deadline and not self._stop.is_set():
            time.sleep(_RETRY_SECONDS)  # `stop.wait` would hold a lock that the signal handler needs
            try:
                before_retry()
                result = call()
            except StoreUnavailable as error:
                outage = error
            else:
                self._notice("The server is back.")
                return result
        raise outage
