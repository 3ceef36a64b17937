"""Raw messages to featurized examples, with the bad ones named."""

from collections.abc import Iterator

import numpy as np

from ....common.errors import quote
from ....featurizer import Batch, CellError, Featurizer, InputError, LimitError
from ....featurizer.batch import MAX_GROUP_ROWS
from ....featurizer.files import Skip
from ..packing import pack, unpack
from ..scrambling import scramble_all
from .feed import Feed, Message
from .lateness import Lateness
from .reorder import Example


class Intake:
    """Owns the last group that has arrived, which is kept back until it is known to be whole.

    Without `skip`, the first bad message sets `failure`, and nothing after it is taken. Messages up to the id
    `seen_through` were dealt with by an earlier run, so a bad one among them is passed over in silence.
    """

    def __init__(
        self, feed: Feed, featurizer: Featurizer, lateness: Lateness, skip: Skip | None, seen_through: int
    ) -> None:
        self.failure: InputError | None = None
        self._feed = feed
        self._featurizer = featurizer
        self._lateness = lateness
        self._skip = skip
        self._seen_through = seen_through
        self._like: Batch | None = None
        self._open_group: list[Example] = []
        self._group: int | None = None
        self._group_size = 0  # it counts on across a pause, which closes the open group

    def take(self, messages: list[Message]) -> list[Example]:
        """Return the examples of these messages that belong to whole groups, in input order."""
        examples: list[Example] = []
        for part, outcome in self._featurize(messages):
            if isinstance(outcome, Batch):
                examples += self._examples_of(part, outcome)
            elif self._is_skipped(part[0].id, outcome):
                examples.append(Example(part[0].id, None, None, None))
            else:
                break
        return self._whole_groups(examples) if self._featurizer.spec.group else examples

    def close_group(self) -> list[Example]:
        """Return the last group, when the input has paused or ended."""
        examples = self._open_group
        self._open_group = []
        return examples

    def batch_of(self, examples: list[Example]) -> Batch:
        if not examples or self._like is None:
            return self._featurizer([])
        return unpack([example.packed for example in examples if example.packed is not None], self._like)

    def _featurize(self, messages: list[Message]) -> Iterator[tuple[list[Message], Batch | InputError]]:
        """Yield runs of good messages with their batch, and each bad message alone with its error."""
        try:
            rows = [message.row for message in messages]
            for row in rows:
                if isinstance(row, InputError):
                    raise row
            outcome = self._featurizer(rows)
        except InputError as error:
            outcome = error
        if isinstance(outcome, Batch):
            yield messages, outcome
        elif len(messages) == 1:
            yield messages, self._located(outcome, messages[0])
        else:
            half = len(messages) // 2
            yield from self._featurize(messages[:half])
            yield from self._featurize(messages[half:])

    def _located(self, error: InputError, message: Message) -> InputError:
        if error is message.row:
            return error
        if isinstance(error, CellError):
            return InputError(f"{self._feed.where(message.id)}, column {quote(error.column)}: {error.problem}")
        return InputError(f"{self._feed.where(message.id)}: {error}")

    def _is_skipped(self, message_id: int, error: InputError) -> bool:
        """Deal with a bad message, and return whether the run goes on."""
        if message_id <= self._seen_through:
            return True
        if self._skip is None:
            self.failure = type(error)(f"{error} To go on past it, give --skip-bad-rows.")
            return False
        self._skip(error)
        return True

    def _examples_of(self, messages: list[Message], batch: Batch) -> Iterator[Example]:
        self._like = batch
        ids = [message.id for message in messages]
        groups = [None] * len(ids) if batch.groups is None else batch.groups.tolist()
        if batch.times is None:
            keys = [(0.0, 0)] * len(ids)
        else:
            self._lateness.observe(batch.times)
            # Among equal times, the order of arrival would again put the clicks first.
            ties = batch.groups if batch.groups is not None else _hash_ids(ids)
            keys = zip(batch.times.tolist(), ties.tolist(), strict=True)
        return map(Example, ids, pack(batch), keys, groups)

    def _whole_groups(self, examples: list[Example]) -> list[Example]:
        whole: list[Example] = []
        for example in examples:
            if example.group is not None:
                if example.group != self._group:
                    whole += self.close_group()
                    self._group = example.group
                    self._group_size = 0
                self._group_size += 1
            self._open_group.append(example)
            if self._group_size > MAX_GROUP_ROWS and example.id > self._seen_through:
                if not self._skip_open_group():
                    break
                whole += self.close_group()
        return whole

    def _skip_open_group(self) -> bool:
        """Treat each example of a group that is too large as bad, and return whether the run goes on."""
        for example in self._open_group:
            if example.packed is not None:
                error = LimitError(
                    f"{self._feed.where(example.id)}: more than {MAX_GROUP_ROWS:,} consecutive rows have the same "
                    f"{quote(self._featurizer.spec.group)}, which is the limit for a group. Group by a column such as "
                    "an impression's ID, or by none."
                )
                if not self._is_skipped(example.id, error):
                    self._open_group = []
                    return False
                example.packed = example.key = example.group = None
        return True


def _hash_ids(ids: list[int]) -> np.ndarray:
    """A Redis entry's id has 128 bits, so it is first reduced by a prime that fits in 64."""
    return scramble_all(np.array([message_id % 18_446_744_069_414_584_321 for message_id in ids], np.uint64))
