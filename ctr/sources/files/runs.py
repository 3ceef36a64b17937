"""What a run over files provides, and the run that learns a file in its own order."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator

import numpy as np

from ....featurizer import InputError, rebatch
from ....store import Mark
from ..base import MarkedBatch, Reports
from .fingerprint import IN_ORDER_NOTE
from .hashes import RunningDigest
from .log import Segment


class Run(ABC):
    """Batches whose marks share one run id."""

    @abstractmethod
    def batches(self, sizes: Iterator[int]) -> Iterator[MarkedBatch]: ...

    @abstractmethod
    def learned(self, predictions: np.ndarray) -> None:
        """Take the predictions of the last batch."""

    @abstractmethod
    def finish(self) -> None:
        """Report the predictions that are still owed, after the last batch or after a stop."""


class Gaps:
    """Owns the positions of the skipped examples that have not yet been given their NaN among the predictions."""

    def __init__(self, reports: Reports) -> None:
        self._reports = reports
        self._positions: deque[int] = deque()
        self._reported = 0

    def add(self, position: int, error: InputError) -> None:
        """Note a bad example that has `position` good examples before it."""
        assert self._reports.skip is not None
        self._reports.skip(error)
        self._positions.append(position)

    def report(self, predictions: np.ndarray) -> None:
        """Report the predictions of the next good examples, with a NaN for each bad example before one of them."""
        places = []
        while self._positions and self._positions[0] < self._reported + len(predictions):
            places.append(self._positions.popleft() - self._reported)
        self._reported += len(predictions)
        self._reports.predictions(np.insert(predictions, places, np.nan, axis=0) if places else predictions)

    def report_trailing(self) -> None:
        """Report the bad examples that follow the last good one."""
        self._reports.predictions(np.full(len(self._positions), np.nan))
        self._positions.clear()


class InOrderRun(Run):
    """Learns a segment as it stands. A mark holds the number of the file's examples so far, and their digest."""

    def __init__(self, run_id: str, segment: Segment, start_digest: int, reports: Reports) -> None:
        self._run_id = run_id
        self._segment = segment
        self._running = RunningDigest(segment.start, start_digest)
        self._gaps = Gaps(reports)
        self._read_to_end = False

    def batches(self, sizes: Iterator[int]) -> Iterator[MarkedBatch]:
        for batch in rebatch(self._segment.read(self._gaps.add), sizes):
            self._running.advance(batch)
            note = f"{IN_ORDER_NOTE} {self._running.digest}"
            yield MarkedBatch(batch, Mark(self._run_id, self._running.examples, note))
        self._read_to_end = True

    def learned(self, predictions: np.ndarray) -> None:
        self._gaps.report(predictions)

    def finish(self) -> None:
        if self._read_to_end:
            self._gaps.report_trailing()


class PartialUpdateRun(InOrderRun):
    """Sends the one batch of an update that reached only some shards again, with the mark that it had."""

    def __init__(self, mark: Mark, segment: Segment, reports: Reports) -> None:
        super().__init__(mark.run, segment, 0, reports)
        self._mark = mark

    def batches(self, sizes: Iterator[int]) -> Iterator[MarkedBatch]:
        for marked in super().batches(iter(lambda: self._mark.sequence, None)):
            yield marked._replace(mark=self._mark)
