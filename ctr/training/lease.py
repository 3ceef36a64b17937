"""The right to train a namespace, which one trainer has at a time.

The lease is a blob that holds its holder's random id, and is empty when it is free. The holder rewrites it every
second. A newcomer watches the blob's version, and takes the lease if that has not changed for eight seconds, so no two
clocks need to agree.

A holder that was paused may wake up in the middle of a batch, and not know that it has lost the lease. So each new
holder also raises the store's fence, and sends it with every update. The store refuses an update with a lower fence in
the commit itself.
"""

import secrets
import threading
import time
from contextlib import suppress

import numpy as np

from ...common.errors import StoreError, VersionConflict, quote
from ...store import Mark, Store
from ..blobs import LEASE_BLOB

HEARTBEAT_SECONDS = 1.0
SILENT_SECONDS = 8.0  # a holder that has not renewed the lease for this long is taken for dead


class Lease:
    """Holds the lease from its creation until `release`, and owns the thread that renews it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._holder = secrets.token_hex(16).encode()
        self._write_lock = threading.Lock()
        self._released = threading.Event()
        try:
            self._version_before = self._wait_until_free()
            store.put_blob(LEASE_BLOB, self._holder, replaces=self._version_before, guarded=True, exported=False)
        except VersionConflict:
            raise VersionConflict(
                f"Another trainer is at work on {quote(store.spec.name)}, and two dense models over one table would "
                "corrupt its predictions. Stop that one, or train under another name."
            ) from None
        self._renewed_at = time.monotonic()
        self._thread = threading.Thread(target=self._keep_renewing, name="fidstore-lease", daemon=True)
        self._thread.start()

    def _wait_until_free(self) -> int:
        """Return the version of the blob to replace, or raise `VersionConflict` if its holder is alive."""
        first = self._store.get_blob(LEASE_BLOB)
        blob = first
        deadline = time.monotonic() + SILENT_SECONDS
        while first and blob and blob.data and time.monotonic() < deadline:
            if blob.version != first.version:
                raise VersionConflict
            time.sleep(0.05)
            blob = self._store.get_blob(LEASE_BLOB)
        return blob.version if blob else 0

    def raise_fence(self) -> int:
        """Shut out the updates of every earlier holder, and return the fence to send with each update."""
        fence = self._store.stats().fence + 1
        # If this process is paused here and replaced, it must neither overtake its successor's fence nor share it.
        self.renew()
        commit_nothing(self._store, fence)
        self.renew()
        return fence

    def renew(self) -> None:
        """Raise `VersionConflict` if another trainer has taken over."""
        self._write(self._holder)

    @property
    def is_fresh(self) -> bool:
        """Whether it was renewed so lately that no other trainer can have taken it."""
        return time.monotonic() - self._renewed_at <= SILENT_SECONDS / 2

    def renew_if_stale(self) -> None:
        """Renew the lease if the thread has not done so lately, as after this process was paused."""
        if not self.is_fresh:
            self.renew()

    def release(self) -> None:
        self._released.set()
        self._thread.join()
        with suppress(StoreError):  # the lease then runs out by itself
            self._write(b"")

    def _keep_renewing(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            with suppress(StoreError):  # `renew_if_stale` tries again, and reports it
                self.renew()

    def _write(self, data: bytes) -> None:
        with self._write_lock:
            started_at = time.monotonic()
            blob = self._store.get_blob(LEASE_BLOB)
            version = blob.version if blob else 0
            is_ours = blob is not None and blob.data == self._holder
            # A Redis that restarted from a snapshot may have gone back to before this lease was taken.
            if not is_ours and version > self._version_before:
                raise VersionConflict("Another trainer has taken this namespace over.")
            self._store.put_blob(LEASE_BLOB, data, replaces=version, guarded=True, exported=False)
            self._renewed_at = started_at


def commit_nothing(store: Store, fence: int | None, mark: Mark | None = None) -> None:
    """Commit a fence, and perhaps a mark, on every shard without changing any embedding row."""
    store.update(np.zeros(0, np.int64), np.zeros((0, store.spec.width), np.float32), fence=fence, mark=mark)
