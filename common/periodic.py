"""Work that repeats in the background."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def periodically(seconds: float, call: Callable[[], object], *, name: str) -> Iterator[None]:
    """Make the call in a thread with this name, after each pause of `seconds`, until the block ends.

    The end of the block waits for a call that is under way. An error ends the thread, so `call` handles those that it
    expects.
    """
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(seconds):
            call()

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
