"""What every source of batches provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...featurizer import Batch
from ...featurizer.files import Skip
from ...store import Mark
from .progress import StoredProgress


class MarkedBatch(NamedTuple):
    """A batch, and the mark to commit with its update. The batch is empty if the mark only passes skipped examples."""

    batch: Batch
    mark: Mark | None


@dataclass(frozen=True)
class Reports:
    """Where a source sends what it has to tell.

    `predictions` gets one probability for each example, in input order, with NaN for an example that was not learned.
    `skip` gets the error of each bad example; if it is None, a bad example ends the run. `notice` gets sentences.
    """

    predictions: Callable[[np.ndarray], None]
    skip: Skip | None
    notice: Callable[[str], None]


class Source(ABC):
    """The caller calls `resume`, then takes each of `batches` in turn, learns it, and calls `learned`."""

    examples_to_learn: int | None = None
    """How many examples are still to come, if that is known."""
    learned_before = 0
    """How many examples are passed over because an earlier run learned them."""
    trimmed = 0
    """How many examples were deleted from a stream before they could be read."""
    replays_after_rollback = False
    """Whether it gives the examples again that were learned after an export, once the store is back at that export."""

    @abstractmethod
    def resume(self, progress: StoredProgress) -> dict[str, bytes]:
        """Go on from what the store has learned. Return the blobs to store before the first batch is learned."""

    @abstractmethod
    def batches(self, next_size: Callable[[], int]) -> Iterator[MarkedBatch | None]:
        """Yield the batches until the input ends or a stop is asked for, and None now and then while it is idle.

        `next_size` gives the size of the next batch. A batch runs on to the end of its last group.
        """

    @abstractmethod
    def learned(self, predictions: np.ndarray) -> None:
        """Note that the last batch has been committed, and take its predictions."""

    def pass_over(self, examples: int) -> None:
        """Note, instead of `learned`, that the last batch's mark has been committed without learning it."""
        self.learned(np.full(examples, np.nan))

    def mark_for_skipping(self, mark: Mark) -> Mark:
        """Return the mark that passes over everything up to one that a rollback has undone. Call `resume` first."""
        return mark

    def lag(self) -> tuple[int | None, float | None]:
        """Return how many examples wait to be learned, and for how many seconds the oldest has. Any thread may ask."""
        return None, None
