"""The buffer that puts live examples in event-time order, and cuts them into batches.

    arrived ---> held (a heap by sort key) ---> the next batch
        \\______________ late, or the stream is in order ___/

A held example is released when the watermark passes its time. `_released_key` is the highest key released so far. An
example that arrives with a key at or below it is late, and goes straight into the next batch. So of the examples taken
from `arrived`, exactly those up to that key have been batched, and one `Cursor` describes them. Committed with each
batch, it lets a trainer that crashed rebuild the buffer from the feed, with no example lost or learned twice.
"""

import heapq
import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from ....featurizer import LimitError
from ....featurizer.batch import MAX_GROUP_ROWS
from .cursor import Cursor, SortKey
from .lateness import Lateness

MAX_HELD_EXAMPLES = 500_000


@dataclass(slots=True)
class Example:
    """A message on its way through the buffer. One that is skipped has no `packed` form and no `key`.

    `prediction` stays None for an example that an earlier run dealt with. With several tasks it is a list, unless
    it is NaN for an example that was not learned.
    """

    id: int
    packed: bytes | None
    key: SortKey | None
    group: int | None
    is_batched: bool = False
    prediction: float | list[float] | None = None


class Cut(NamedTuple):
    """A batch's good examples, and the cursor once they are learned.

    `completed` are the examples that will then have been dealt with along with all before them, in input order.
    """

    examples: list[Example]
    cursor: Cursor
    completed: list[Example]


class ReorderBuffer:
    """Owns the examples that have arrived and are not yet learned. Whole groups must be added at a time."""

    def __init__(self, lateness: Lateness, cursor: Cursor, order_is_repeatable: bool = True) -> None:
        self._lateness = lateness
        self._order_is_repeatable = order_is_repeatable
        self._arrived: deque[Example] = deque()
        self._heap: list[tuple[SortKey, int, Example]] = []  # one that has waited too long stays in it, batched
        self._since_oldest_held: deque[Example] = deque()  # in input order; empty if nothing is held
        self._batch: list[Example] = []
        self._completed: list[Example] = []
        self._previous: Example | None = None  # the last good example taken from `_arrived`
        self._all_through = cursor.all_through
        self._seen_through = cursor.seen_through
        self._released_key = cursor.key
        self._last_cursor = cursor

    def add(self, examples: list[Example]) -> None:
        self._arrived.extend(examples)

    def restore(self, examples: list[Example], cursor: Cursor, partial: Cursor | None) -> Cut | None:
        """Take the examples that an earlier run had seen, and hold those that it had not learned.

        With `partial`, return the batch of the update that reached only some shards.
        """
        for example in examples:
            self._give_group_key(example)
            self._since_oldest_held.append(example)
            if cursor.covers(example.id, example.key):
                example.is_batched = True
            elif partial is not None and partial.covers(example.id, example.key):
                self._put_in_batch(example)
            else:
                self._hold(example)
        if partial is not None:
            self._seen_through = partial.seen_through
            self._released_key = partial.key
        self._complete_oldest()
        return None if partial is None else self._cut()._replace(cursor=partial)

    def next_batch(self, size: int, *, allow_short: bool, release_all: bool) -> Cut | None:
        """Return `size` examples and the rest of their last group, or None if so many are not ready.

        With `allow_short`, return whatever is ready. With `release_all`, every held example is ready.
        """
        self._admit_arrivals(size)
        self._release_overdue(size)
        self._release_held(size, math.inf if release_all else self._watermark())
        self._complete_oldest()
        has_moved = bool(self._batch) or self._seen_through != self._last_cursor.seen_through
        return self._cut() if len(self._batch) >= size or (allow_short and has_moved) else None

    def _watermark(self) -> float:
        # If the stream has fallen behind the released key, everything would be late. Emptying the heap resets the key.
        lateness = self._lateness
        released_time = self._released_key[0] if self._released_key else -math.inf
        has_fallen_behind = lateness.newest + lateness.seconds < released_time
        return math.inf if has_fallen_behind or not lateness.seconds else lateness.watermark

    def _admit_arrivals(self, size: int) -> None:
        while self._arrived and self._has_room_for(self._arrived[0], size):
            example = self._arrived.popleft()
            self._seen_through = example.id
            if not self._since_oldest_held and (not self._lateness.seconds or example.key is None):
                self._put_in_batch(example)
                self._completed.append(example)
                self._all_through = example.id
                continue
            self._give_group_key(example)
            self._since_oldest_held.append(example)
            if example.key is None or (self._released_key is not None and example.key <= self._released_key):
                self._put_in_batch(example)
            else:
                self._hold(example)

    def _give_group_key(self, example: Example) -> None:
        """Consecutive examples of one group all sort by the time of the first, if they would be consecutive again."""
        if example.group is not None and self._order_is_repeatable:
            if self._previous is not None and self._previous.group == example.group:
                example.key = self._previous.key
            self._previous = example

    def _hold(self, example: Example) -> None:
        assert example.key is not None
        heapq.heappush(self._heap, (example.key, example.id, example))

    def _release_overdue(self, size: int) -> None:
        """Release the oldest examples whatever their times, so that the buffer stays within its limit."""
        while self._since_oldest_held:
            oldest = self._since_oldest_held[0]
            is_overdue = len(self._since_oldest_held) > MAX_HELD_EXAMPLES and len(self._batch) < size
            continues_released_group = bool(self._batch) and oldest.key == self._batch[-1].key
            if not (is_overdue or continues_released_group):
                return
            self._put_in_batch(oldest)
            self._complete_oldest()

    def _release_held(self, size: int, watermark: float) -> None:
        while self._heap:
            key, _, example = self._heap[0]
            if not example.is_batched:
                is_due = key[0] <= watermark and self._has_room_for(example, size)
                if not is_due and key != self._released_key:  # a cursor cannot tell equal keys apart
                    return
                self._put_in_batch(example)
                self._released_key = key
            heapq.heappop(self._heap)
            if len(self._batch) > size + MAX_GROUP_ROWS:
                raise LimitError(
                    f"In time order, more than {MAX_GROUP_ROWS:,} consecutive rows are of one group, which is the "
                    "limit. Group by a column such as an impression's ID, or by none."
                )

    def _has_room_for(self, example: Example, size: int) -> bool:
        if len(self._batch) < size or example.key is None:
            return True
        return example.group is not None and example.group == self._batch[-1].group

    def _put_in_batch(self, example: Example) -> None:
        example.is_batched = True
        if example.packed is not None:
            self._batch.append(example)
        else:
            example.prediction = math.nan

    def _complete_oldest(self) -> None:
        """Move `_all_through` up to the oldest example that is still held."""
        while self._since_oldest_held and self._since_oldest_held[0].is_batched:
            example = self._since_oldest_held.popleft()
            self._completed.append(example)
            self._all_through = example.id
        if not self._since_oldest_held:
            self._all_through = self._seen_through
            self._heap.clear()
            self._released_key = None
            self._previous = None

    def _cut(self) -> Cut:
        self._last_cursor = Cursor(self._all_through, self._seen_through, self._released_key)
        cut = Cut(self._batch, self._last_cursor, self._completed)
        self._batch = []
        self._completed = []
        return cut
