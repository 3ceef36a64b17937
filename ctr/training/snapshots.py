"""Exports that a live learner takes of its own namespace, for `fidstore import --replace` to go back to.

The learner publishes its model between two batches, and waits while a thread exports. So the file has the embedding
rows, the input's mark and the model of one moment. If the export takes longer than a short wait, learning goes on
beside it. The file then has the rows and the mark of a later batch, and the model last published, as after a crash.
"""

import datetime
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote as percent_encoded

from ...common.errors import FidstoreError
from ...store import Store, export_store

KEPT_SNAPSHOTS = 6
_LONGEST_STALL_SECONDS = 2.0
_RETRY_SECONDS = 60.0


class Snapshots:
    """Owns the files NAME-TIME.parquet in a folder, and the thread that writes the next one."""

    def __init__(self, store: Store, folder: Path, every_seconds: float, notice: Callable[[str], None]) -> None:
        self._store = store
        self._folder = folder
        self._every_seconds = every_seconds
        self._notice = notice
        self._prefix = percent_encoded(store.spec.name, safe="")
        self._thread: threading.Thread | None = None
        # A learner that restarts again and again must not push the older snapshots out.
        newest = max((path.stat().st_mtime for path in self._files()), default=-every_seconds)
        self._due_at = min(newest, time.time()) + every_seconds

    def _files(self) -> list[Path]:
        """Return the snapshots, oldest first."""
        pattern = re.compile(re.escape(self._prefix) + r"-\d{8}T\d{6}\.\d{3}Z\.parquet")
        return sorted(path for path in self._folder.iterdir() if pattern.fullmatch(path.name))

    @property
    def is_due(self) -> bool:
        return time.time() >= self._due_at and not (self._thread and self._thread.is_alive())

    def take(self) -> None:
        """Call this between two batches, with the model published."""
        self._due_at = time.time() + self._every_seconds
        self._thread = threading.Thread(target=self._export, name="fidstore-snapshot", daemon=True)
        self._thread.start()
        self._thread.join(_LONGEST_STALL_SECONDS)

    def _export(self) -> None:
        stamp = datetime.datetime.now(datetime.UTC).strftime("%Y%m%dT%H%M%S.%f")[:-3]
        path = self._folder / f"{self._prefix}-{stamp}Z.parquet"
        try:
            export_store(self._store, path)
            for old in self._files()[:-KEPT_SNAPSHOTS]:
                old.unlink(missing_ok=True)
        except (FidstoreError, OSError) as error:
            self._due_at = min(self._due_at, time.time() + _RETRY_SECONDS)
            self._notice(f"The snapshot {path} failed, and learning goes on. {error}")
        else:
            self._notice(f"Wrote the snapshot {path}.")

    def close(self) -> None:
        """Let an export finish."""
        if self._thread is not None:
            self._thread.join()
