"""The right to train a namespace, which one trainer has at a time."""

import secrets
import threading
import time
from contextlib import suppress

from ...common.errors import StoreError, VersionConflict, quote
from ...store import Store

_BLOB = "trainer"
BEAT_SECONDS = 1.0
SILENT_SECONDS = 8.0  # after which a trainer is taken for dead


class Lease:
    """A blob that its holder keeps rewriting. A newcomer watches its version, so no two clocks need agree."""

    def __init__(self, store: Store) -> None:
        self._store, self._holder = store, secrets.token_hex(16).encode()
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._confirmed = time.monotonic()
        try:
            store.put_blob(_BLOB, self._holder, replaces=self._wait_until_free())
        except VersionConflict:
            raise VersionConflict(
                f"Another trainer is at work on {quote(store.spec.name)}, and two dense models over one table would "
                "corrupt its predictions. Stop that one, or train under another name."
            ) from None
        self._thread = threading.Thread(target=self._keep_beating, name="fidstore-lease", daemon=True)
        self._thread.start()

    def _wait_until_free(self) -> int:
        first = blob = self._store.get_blob(_BLOB)
        deadline = time.monotonic() + SILENT_SECONDS
        while first and blob and blob.data and time.monotonic() < deadline:
            if blob.version != first.version:
                raise VersionConflict
            time.sleep(0.05)
            blob = self._store.get_blob(_BLOB)
        return blob.version if blob else 0

    def confirm(self) -> None:
        """Raise if another trainer may have taken over, as after this one was paused."""
        if time.monotonic() - self._confirmed > SILENT_SECONDS / 2:
            self._write(self._holder)

    def release(self) -> None:
        self._stop.set()
        self._thread.join()
        with suppress(StoreError):  # it runs out by itself
            self._write(b"")

    def _keep_beating(self) -> None:
        while not self._stop.wait(BEAT_SECONDS):
            with suppress(StoreError):  # `confirm` tries again, and reports it
                self._write(self._holder)

    def _write(self, data: bytes) -> None:
        with self._lock:
            asked = time.monotonic()
            blob = self._store.get_blob(_BLOB)
            if blob is None or blob.data != self._holder:
                raise VersionConflict("Another trainer has taken this namespace over, or the store was emptied.")
            self._store.put_blob(_BLOB, data, replaces=blob.version)
            self._confirmed = asked
