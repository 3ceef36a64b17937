"""The training loop: take batches from a source, and have a trainer learn and publish them.

This one is for input that ends. `live.py` has the loop for input that does not.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..network.core import LinearCore
from ..sources import Source
from .publisher import PublishingTrainer

BATCH_ROWS = 256


class _Growth(NamedTuple):
    """A batch grows by `BATCH_ROWS` after each so many `examples`."""

    examples: int
    largest: int


_LINEAR_GROWTH = _Growth(16_384, 4096)
_WORKERS_GROWTH = _Growth(49_152, 1024)


def learn_all(trainer: PublishingTrainer, source: Source, next_size: Callable[[], int]) -> Iterator[int]:
    """Learn what the store has not yet learned of a source. Yield the number of examples in each batch learned."""
    for name, data in source.resume(trainer.read_progress()).items():
        trainer.put_blob(name, data)
    for marked in source.batches(next_size):
        if marked is None:
            trainer.check_for_rollback()
            trainer.publish_if_ready()
        else:
            source.learned(trainer.learn(marked.batch, mark=marked.mark))
            yield len(marked.batch)


def batch_size_for_files(trainer: PublishingTrainer, workers: int = 1) -> int:
    """Return each worker's default share of the next batch. It depends only on the state that a clean stop saves.

    One batch changes a model little once it has seen many examples. So the batch grows where that saves the most time:
    for a linear model, and for several workers, who pay for each exchange. Under event time the size stays small,
    because the newest examples then say the most about the next ones.
    """
    network = trainer.network
    is_linear = isinstance(network.core, LinearCore)
    if trainer.store.spec.time or (workers == 1 and not is_linear):
        return BATCH_ROWS
    growth = _LINEAR_GROWTH if is_linear else _WORKERS_GROWTH
    return min(BATCH_ROWS * (1 + network.base_rate.rows // growth.examples), growth.largest)
