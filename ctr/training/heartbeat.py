"""Writing the trainer's health to the store. `status.py` reads it."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import orjson

from ...common.errors import StoreError
from ...store import Store
from ..blobs import STATUS_BLOB
from .lease import HEARTBEAT_SECONDS, Lease
from .status import Heartbeat, Position


class HeartbeatWriter:
    """Owns the thread that writes `latest` every second, so that a long batch does not make the trainer seem dead.

    The trainer's thread replaces `latest` and `position`. `lag` gives the input's lag in examples and in seconds,
    and is called on the writer's thread.
    """

    def __init__(self, store: Store, lease: Lease, position: Position) -> None:
        self.latest = Heartbeat()
        self.position = position
        self.lag: Callable[[], tuple[int | None, float | None]] = lambda: (None, None)
        self._store = store
        self._lease = lease
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, name="fidstore-status", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Write that the trainer has ended. Call this while the lease is still held."""
        if not self._stopped.is_set():
            self._stopped.set()
            self._thread.join()
            self._write(running=False)

    def _keep_writing(self) -> None:
        self._write(running=True)
        while not self._stopped.wait(HEARTBEAT_SECONDS):
            self._write(running=True)

    def _write(self, *, running: bool) -> None:
        lag_examples = None
        lag_seconds = None
        with suppress(StoreError):  # the input's server is away
            lag_examples, lag_seconds = self.lag()
        now = {"updated_at": time.time(), "running": running, "lag_examples": lag_examples, "lag_seconds": lag_seconds}
        data = orjson.dumps(self.latest.model_dump() | now | self.position.model_dump())
        with suppress(StoreError):  # the trainer's own calls report an outage or a lost lease
            if self._lease.is_fresh:
                self._store.put_blob(STATUS_BLOB, data, guarded=True, exported=False)
