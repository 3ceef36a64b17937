"""Taking a publishing trainer through a file or a live feed. Each yields its predictions, batch by batch."""

from collections import deque
from collections.abc import Iterator
from functools import reduce
from itertools import chain
from operator import add
from pathlib import Path

import numpy as np

from ...common.errors import quote
from ...featurizer import Batch, CellError, Featurizer, InputError, rebatch
from ...featurizer.files import Skip, read_batches
from ...featurizer.inference.fitting import rows_seen_by_trees
from ..network.core import LinearCore
from ..sources import Feed, Message
from .publisher import PublishingTrainer
from .resume import Place, begin_run, learned_part, skip_rows

BATCH_ROWS = 256
_ROWS_PER_GROWTH = 16_384
_MOST_GROWTH = 16


class FileRun:
    """`learned_before` rows at the file's start were learned by an earlier run, and are passed over unless `again`."""

    def __init__(
        self,
        trainer: PublishingTrainer,
        featurizer: Featurizer,
        path: Path,
        *,
        skip: Skip | None = None,
        again: bool = False,
    ) -> None:
        self._trainer, self._featurizer, self._path, self._skip = trainer, featurizer, path, skip
        self._held_out = rows_seen_by_trees(featurizer.spec, path)
        marks = begin_run(trainer.store)
        partial = trainer.store.stats().partial_mark
        read = self._read(skip and (lambda error: None))
        self._place, self._partial = (Place(), None) if again else learned_part(read, marks, partial)
        self.learned_before = self._place.rows

    def _read(self, skip: Skip | None) -> Iterator[Batch]:
        return read_batches(self._path, self._featurizer, held_out=self._held_out, skip=skip)

    def _usual_size(self) -> int:
        """A linear model that has seen many rows is moved little by one batch, and learns large ones much faster.

        Not so under event time: the rows are then in the order in which they happened, and the last ones tell most.
        """
        network = self._trainer.network
        if not isinstance(network.core, LinearCore) or self._featurizer.spec.time:
            return BATCH_ROWS
        return BATCH_ROWS * min(1 + network.base_rate.rows // _ROWS_PER_GROWTH, _MOST_GROWTH)

    def learn(self, batch_size: int | None) -> Iterator[np.ndarray]:
        """Yield NaN for a row that is skipped, so that predictions stay in line with the file."""
        gaps: deque[int] = deque()  # for each skipped row, the good rows before it
        skipped = 0

        def note(error: InputError) -> None:
            nonlocal skipped
            assert self._skip is not None and isinstance(error, CellError)
            if (good_before := error.row - (skipped := skipped + 1)) >= self.learned_before:
                gaps.append(good_before)
                self._skip(error)

        # An update that reached only some shards is made again with its own mark, which those pass over.
        first = max(self._partial.sequence - self.learned_before, 0) if self._partial else 0
        sizes = chain(filter(None, [first]), iter(lambda: batch_size or self._usual_size(), 0))
        for batch in rebatch(skip_rows(self._read(self._skip and note), self.learned_before), sizes):
            start = self._place.rows
            self._place.advance(batch)
            finishing = self._partial is not None and self._partial.sequence == self._place.rows
            predicted = self._trainer.learn(batch, mark=self._partial if finishing else self._place.mark())
            while gaps and gaps[0] < self._place.rows:
                predicted = np.insert(predicted, gaps.popleft() - start + len(predicted) - len(batch), np.nan)
            yield predicted
        yield np.full(len(gaps), np.nan)


def learn_live(
    trainer: PublishingTrainer, featurizer: Featurizer, feed: Feed, batch_size: int | None, skip: Skip | None = None
) -> Iterator[np.ndarray]:
    """Yield NaN for a row that is skipped. Without `skip`, a bad row is raised once those before it are learned."""
    feed.resume(begin_run(trainer.store), trainer.store.stats().partial_mark)
    for messages in feed.batches(batch_size or BATCH_ROWS, featurizer.spec.group):
        if not messages:
            trainer.publish()
        batches, good, failure = _featurize(messages, featurizer, feed, skip)
        predicted = np.full(len(good), np.nan)
        if batches:
            predicted[good] = trainer.learn(reduce(add, batches), mark=feed.mark(messages[len(good) - 1]))
        feed.acknowledge(messages[: len(good)])
        yield predicted
        if failure:
            raise failure


def _featurize(
    messages: list[Message], featurizer: Featurizer, feed: Feed, skip: Skip | None
) -> tuple[list[Batch], list[bool], InputError | None]:
    """Return the good rows; whether each message dealt with was good; and the error that stopped it, if one did."""
    try:
        return [featurizer([message.row for message in messages])] if messages else [], [True] * len(messages), None
    except InputError:
        batches, good = [], []
    for message in messages:
        failure = message.row if isinstance(message.row, InputError) else None
        try:
            batches += [] if failure else [featurizer([message.row])]
        except CellError as error:
            failure = InputError(f"{feed.where(message)}, column {quote(error.column)}: {error.problem}")
        except InputError as error:
            failure = InputError(f"{feed.where(message)}: {error}")
        if failure and skip is None:
            return batches, good, failure
        if failure and skip is not None:
            skip(failure)
        good.append(failure is None)
    return batches, good, None
