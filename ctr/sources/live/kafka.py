"""A Kafka topic as a feed. Each record's value is a JSON object, which is the row.

The store alone knows what has been learned. Each update's mark holds the cursor, with each of its two message ids
written as one offset for every partition:

    kafka 3f9c... [[120, 80], [5, 0], key]      all records below offsets 120 and 80 are learned, and so are
                                                those up to `key` among the next 5 of the first partition

The partitions interleave differently each time that they are read, so message ids last for one run only. To resume,
the feed takes the lists of offsets in the marks as boundaries. It hands out all records below one boundary before any
beyond it, and gives each boundary an id above theirs. The cursor then covers exactly the records that it did before.
"""

import hashlib
import secrets
import time
from collections import deque
from collections.abc import Callable
from itertools import zip_longest
from typing import TYPE_CHECKING

import orjson

from ....common.errors import quote
from ....featurizer import InputError
from ....featurizer.files.jsonl import parse_line
from ....store import Mark
from ..progress import StoredProgress
from ..waiting import OutageWaiter
from .cursor import Cursor, SortKey
from .feed import QUIET_SECONDS, Feed, Message
from .kafka_url import KafkaUrl

if TYPE_CHECKING:
    from .kafka_reader import Record

# An id is a sequence number times this prime, plus the record's partition and offset. The intake breaks ties by an
# id's remainder by the same prime, so a record has the same sort key in every run.
_PRIME = 18_446_744_069_414_584_321
_OFFSETS_PER_PARTITION = 2**54
_SEQUENCES_PER_BOUNDARY = 2**64

Offsets = list[int]
"""For each partition, the offset that comes next. Partitions beyond the list's end are at 0."""


class _Position:
    """Owns the offsets at one message id, and the ids of the later messages, which it has yet to pass."""

    def __init__(self, offsets: Offsets) -> None:
        self.offsets = list(offsets)
        self.ahead: deque[int] = deque()

    def move_to(self, message_id: int) -> Offsets:
        while self.ahead and self.ahead[0] <= message_id:
            partition, offset = _place_of(self.ahead.popleft())
            self.offsets += [0] * (partition + 1 - len(self.offsets))
            self.offsets[partition] = offset + 1
        return self.offsets


class KafkaTopic(Feed):
    """Owns the reader, the boundaries that it has yet to reach, and the positions of the cursor's two ids.

    With `again` it starts at the topic's oldest records, whatever has been learned.
    """

    can_be_read_again = True
    order_is_repeatable = False

    def __init__(self, url: str, waiter: OutageWaiter, notice: Callable[[str], None], *, again: bool = False) -> None:
        parsed = KafkaUrl.parse(url)
        try:
            from .kafka_reader import TopicReader
        except ModuleNotFoundError as error:
            if error.name != "confluent_kafka":
                raise
            raise InputError("To read from Kafka, install its client: pip install 'fidstore[kafka]'") from None
        self.topic = parsed.topic
        self._reader = TopicReader(parsed, self._note_expired)
        self._waiter = waiter
        self._notice = notice
        self._again = again
        self._note_prefix = ""
        self._own_runs: set[str] = set()
        self._start_run([], [], None)

    def _start_run(self, start: Offsets, boundaries: list[Offsets], partial: Mark | None) -> None:
        self._run = secrets.token_hex(8)
        self._own_runs.add(self._run)
        self._updates = 0
        self._partial = partial
        self._boundaries = deque(boundaries)
        self._sequence = 0
        self._learned = _Position(start)
        self._seen = _Position(start)
        self._newest_timestamp = 0
        self._reader.start_at(start)

    def _oldest_offsets(self) -> Offsets:
        return [kept.start for kept in self._waiter.call(self._reader.kept_offsets)]

    def peek(self, most: int) -> list[Message]:
        """`resume` starts afresh, so these come again."""
        self._start_run(self._oldest_offsets(), [], None)
        messages: list[Message] = []
        while len(messages) < most and ((more := self.receive(QUIET_SECONDS)) or not messages):
            messages += more
        return messages[:most]

    def resume(self, progress: StoredProgress) -> tuple[Cursor, Cursor | None]:
        cluster_id, _ = self._waiter.call(self._reader.describe)
        oldest = self._oldest_offsets()
        self._note_prefix = f"kafka {hashlib.sha256(f'{cluster_id}/{self.topic}'.encode()).hexdigest()[:16]} "
        marks = [mark for mark in progress.marks if self._is_to_resume(mark)]
        partial = progress.partial if progress.partial and self._is_to_resume(progress.partial) else None
        notes = [self._parse_note(marks[-1].note) if marks else (oldest, oldest, None)]
        if partial is not None:
            notes.append(self._parse_note(partial.note))
        start = notes[0][0]
        if len(start) > len(oldest):
            raise InputError(
                f"The topic {quote(self.topic)} has fewer partitions than before. If it was made anew, give --again."
            )
        if marks:
            self._notice(f"This store has learned from the topic {quote(self.topic)}, and goes on where it stopped.")

        def distance(offsets: Offsets) -> int:
            """One reader passed all these lists in turn, so the number of records before each gives their order."""
            return sum(max(offset - first, 0) for offset, first in zip(offsets, oldest, strict=False))

        by_distance = {distance(offsets): offsets for learned, seen, _ in notes for offsets in (learned, seen)}
        distances = sorted(each for each in by_distance if each > distance(start))
        self._start_run(start, [by_distance[each] for each in distances], partial)

        def id_at(offsets: Offsets) -> int:
            return sum(each <= distance(offsets) for each in distances) * _SEQUENCES_PER_BOUNDARY * _PRIME

        cursors = [Cursor(id_at(learned), id_at(seen), key) for learned, seen, key in notes]
        return cursors[0], cursors[1] if partial else None

    def _is_to_resume(self, mark: Mark) -> bool:
        return mark.note.startswith(self._note_prefix) and (not self._again or mark.run in self._own_runs)

    def receive(self, seconds: float) -> list[Message]:
        """An empty list tells the source that the topic is quiet. So it is returned only at the topic's end."""
        deadline = time.monotonic() + seconds
        while True:
            boundary = self._boundaries[0] if self._boundaries else None
            records = self._waiter.call(lambda boundary=boundary: self._reader.read(boundary))
            if records:
                self._newest_timestamp = records[-1].timestamp
                return list(map(self._parse, records))
            if records is None and boundary is not None:
                self._boundaries.popleft()
                self._sequence += _SEQUENCES_PER_BOUNDARY - self._sequence % _SEQUENCES_PER_BOUNDARY
            elif records is None and time.monotonic() >= deadline:
                return []

    def _next_id(self, partition: int, offset: int) -> int:
        self._sequence += 1
        message_id = self._sequence * _PRIME + partition * _OFFSETS_PER_PARTITION + offset
        self._learned.ahead.append(message_id)
        self._seen.ahead.append(message_id)
        return message_id

    def _parse(self, record: "Record") -> Message:
        message_id = self._next_id(record.partition, record.offset)
        try:
            return Message(message_id, parse_line(record.value or b"", self.where(message_id)))
        except InputError as error:
            return Message(message_id, error)

    def _note_expired(self, partition: int, offsets: range) -> None:
        self.trimmed += len(offsets)
        self._notice(
            f"Topic {quote(self.topic)}, partition {partition}: the {len(offsets):,} offsets from {offsets.start} "
            "expired before they were read, and cannot be learned. Let the topic keep its records longer."
        )

    def where(self, message_id: int) -> str:
        partition, offset = _place_of(message_id)
        return f"topic {quote(self.topic)}, partition {partition}, offset {offset}"

    def mark(self, cursor: Cursor) -> Mark:
        learned = self._learned.move_to(cursor.all_through)
        seen = self._seen.move_to(cursor.seen_through)
        if self._partial is not None:  # the first batch after `resume` is the partial update's
            mark = self._partial
            self._partial = None
            return mark
        self._updates += 1
        held = [] if seen == learned else [end - start for start, end in zip_longest(learned, seen, fillvalue=0)]
        return Mark(self._run, self._updates, self._note_prefix + orjson.dumps([learned, held, cursor.key]).decode())

    def _parse_note(self, note: str) -> tuple[Offsets, Offsets, SortKey | None]:
        learned, held, key = orjson.loads(note.removeprefix(self._note_prefix))
        seen = [start + count for start, count in zip_longest(learned, held, fillvalue=0)]
        return learned, seen, tuple(key) if key else None

    def lag(self) -> tuple[int | None, float | None]:
        """The ends are those of the last fetch. The wait is that of the last record read, if others are behind it."""
        ends = self._reader.ends()
        if not ends or min(ends) < 0:
            return None, None
        learned = self._learned.offsets[:]
        count = sum(max(end - offset, 0) for end, offset in zip_longest(ends, learned, fillvalue=0))
        if count and self._newest_timestamp <= 0:
            return count, None
        return count, max(time.time() - self._newest_timestamp / 1000, 0.0) if count else 0.0

    def close(self) -> None:
        self._reader.close()


def topic_of(url: str) -> str:
    return KafkaUrl.parse(url).topic


def _place_of(message_id: int) -> tuple[int, int]:
    """Return a message's partition and offset."""
    return divmod(message_id % _PRIME, _OFFSETS_PER_PARTITION)
