"""A clean stop on Ctrl-C or SIGTERM."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stopping_on_signal(stop: threading.Event) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM sets `stop`, so the batch is finished and published. A second one stops at once."""
    earlier_handlers = {}

    def restore_handlers() -> None:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)

    def ask_to_stop(number: int, frame: object) -> None:
        stop.set()
        restore_handlers()

    for number in (signal.SIGINT, signal.SIGTERM):
        earlier_handlers[number] = signal.signal(number, ask_to_stop)
    try:
        yield
    finally:
        restore_handlers()
