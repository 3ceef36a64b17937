"""The training loop: take batches from a source, and have a trainer learn and publish them.

This one is for input that ends. `live.py` has the loop for input that does not.
"""

from collections.abc import Callable, Iterator

from ..network.core import LinearCore
from ..sources import Source
from .publisher import PublishingTrainer

BATCH_ROWS = 256
_EXAMPLES_PER_GROWTH = 16_384
_MAX_GROWTH = 16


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


def batch_size_for_files(trainer: PublishingTrainer) -> int:
    """Return the default size of the next batch, which depends only on the state that a clean stop saves.

    One batch changes a linear model little once it has seen many examples, and large batches are much faster. Under
    event time the size stays small, because the newest examples then say the most about the next ones.
    """
    network = trainer.network
    if not isinstance(network.core, LinearCore) or trainer.store.spec.time:
        return BATCH_ROWS
    return BATCH_ROWS * min(1 + network.base_rate.rows // _EXAMPLES_PER_GROWTH, _MAX_GROWTH)
