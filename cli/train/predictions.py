"""The file that `--predictions` names."""

from pathlib import Path
from typing import TextIO

import numpy as np

from .reporting import as_lines


class PredictionsFile:
    """`open` checks that the file can be written. It is emptied only when there is something to write."""

    def __init__(self, path: Path | None, tasks: int = 1) -> None:
        self._path = path
        self._tasks = tasks
        self._file: TextIO | None = None
        self._needs_emptying = False

    def open(self) -> None:
        if self._path is not None:
            self._file = self._path.open("a", encoding="ascii")
            self._needs_emptying = self._path.is_file()  # a pipe or a device cannot be emptied

    def write(self, predictions: np.ndarray) -> None:
        """Take (examples, tasks), or (examples,) for one task or for examples that were all skipped."""
        if self._file is None or not len(predictions):
            return
        if self._needs_emptying:
            self._file.truncate(0)
            self._needs_emptying = False
        by_task = predictions.reshape(len(predictions), -1)
        self._file.write(as_lines(np.broadcast_to(by_task, (len(predictions), self._tasks))))
        self._file.flush()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
