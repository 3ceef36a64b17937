"""A Redis Stream as a feed. An entry's fields are the row, or its one field `json` is.

The store alone knows what has been learned: each update's mark holds the cursor. Entries are read by id with XRANGE,
which changes nothing, so a lost reply, a Redis that restarts from an older snapshot, or a store that was imported
under another name cannot make the trainer miss or repeat an entry.

The consumer group `fidstore:NAME` is moved up after each batch, so that its `lag` shows the backlog. The trainer reads
its position only if the store has no mark of this stream.

Redis counts the entries that were ever added to a stream. Comparing that count with the entries that have been read
shows how many were trimmed unread.
"""

import hashlib
import secrets
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import orjson
import redis

from ....common.errors import quote
from ....common.redis import RedisConnection
from ....featurizer import InputError
from ....featurizer.files.jsonl import parse_line
from ....store import Mark
from ..progress import StoredProgress
from ..waiting import OutageWaiter
from .cursor import Cursor
from .feed import Feed, Message

_ENTRIES_PER_READ = 1024
_POLL_SECONDS = 0.05  # a blocking read would have to be shorter than the URL's socket_timeout
_OLD_CONSUMER = "trainer"  # 0.1.0 read through the group under this name

T = TypeVar("T")


class _Place(NamedTuple):
    """An entry's id, and how many entries had been added to the stream up to it, if that is known."""

    id: int
    entries_added: int | None


class RedisStream(Feed):
    """Owns the connection, and the places of the entries that have been read but not yet acknowledged.

    With `again` it starts at the stream's first entry, whatever has been learned.
    """

    can_be_read_again = True

    def __init__(
        self,
        url: str,
        key: str,
        namespace: str,
        waiter: OutageWaiter,
        notice: Callable[[str], None],
        *,
        again: bool = False,
    ) -> None:
        self._connection = RedisConnection(url)
        self._client = self._connection.client
        self._key = key
        self._group = f"fidstore:{namespace}"
        self._waiter = waiter
        self._notice = notice
        self._again = again
        self._note_prefix = f"stream {hashlib.sha256(key.encode()).hexdigest()[:16]} "
        self._own_runs: set[str] = set()
        self._first_place = _Place(0, None) if again else None
        self._start_run(_Place(0, None), None)

    def _start_run(self, place: _Place, partial: Mark | None) -> None:
        self._run = secrets.token_hex(8)
        self._own_runs.add(self._run)
        self._updates = 0
        self._partial = partial
        self._last_read = place
        self._learned = place
        self._acknowledged = place
        self._unacknowledged: deque[_Place] = deque()

    def _call(self, call: Callable[[], T]) -> T:
        def attempt() -> T:
            with self._connection.errors():
                return call()

        return self._waiter.call(attempt)

    def peek(self, most: int) -> list[Message]:
        while not (entries := self._call(lambda: self._client.xrange(self._key, count=most))):
            time.sleep(_POLL_SECONDS)
        return [self._parse(*entry) for entry in entries]

    def resume(self, progress: StoredProgress) -> tuple[Cursor, Cursor | None]:
        marks = [mark for mark in progress.marks if self._is_to_resume(mark)]
        partial = progress.partial if progress.partial and self._is_to_resume(progress.partial) else None
        if marks:
            cursor, place = self._parse_note(marks[-1].note)
            self._notice(f"This store has learned {self.where(place.id)} and those before it, so they are passed over.")
        else:
            place = self._first_place or self._call(self._place_of_group)
            self._first_place = place  # if the store loses all of this run, the group will have moved on
            cursor = Cursor(place.id, place.id)
        self._start_run(place, partial)
        self._call(self._move_group)
        self._call(lambda: self._client.xgroup_delconsumer(self._key, self._group, _OLD_CONSUMER))
        return cursor, self._parse_note(partial.note)[0] if partial else None

    def _is_to_resume(self, mark: Mark) -> bool:
        return mark.note.startswith(self._note_prefix) and (not self._again or mark.run in self._own_runs)

    def _place_of_group(self) -> _Place:
        """Return the place before the first entry that the group has not acknowledged."""
        groups = self._client.xinfo_groups(self._key) if self._client.exists(self._key) else []
        group = next((group for group in groups if group["name"] == self._group.encode()), None)
        if group is None:
            return _Place(0, None)
        if group["pending"]:
            return _Place(_parse_id(self._client.xpending(self._key, self._group)["min"]) - 1, None)
        return _Place(_parse_id(group["last-delivered-id"]), group["entries-read"])

    def receive(self, seconds: float) -> list[Message]:
        deadline = time.monotonic() + seconds
        while not (messages := self._call(self._read)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return messages

    def _read(self) -> list[Message]:
        pipeline = self._client.pipeline(transaction=False)
        pipeline.xrange(self._key, f"({_format_id(self._last_read.id)}", count=_ENTRIES_PER_READ)
        pipeline.xinfo_stream(self._key)
        entries, stream = pipeline.execute(raise_on_error=False)
        if isinstance(entries, Exception):
            raise entries
        if isinstance(stream, Exception):
            if "no such key" not in str(stream):
                raise stream
            return []
        messages = [self._parse(*entry) for entry in entries]
        count = self._count_before(messages, stream)
        if messages:
            numbered = enumerate(messages, start=1)
            self._unacknowledged += [_Place(each.id, None if count is None else count + n) for n, each in numbered]
            self._last_read = self._unacknowledged[-1]
        else:
            self._last_read = self._last_read._replace(entries_added=count)
        return messages

    def _count_before(self, messages: list[Message], stream: dict[str, Any]) -> int | None:
        """Return how many entries were added to the stream before these, and report those that were never read."""
        count = self._last_read.entries_added
        first_id = _parse_id(stream["first-entry"][0]) if stream["length"] else None
        if first_id is None or first_id > self._last_read.id:
            read_before_trim = sum(first_id is None or message.id < first_id for message in messages)
            removed = stream["entries-added"] - stream["length"] - read_before_trim
            if count is not None and removed > count:
                self.trimmed += removed - count
                self._notice(
                    f"{removed - count:,} entries after {self.where(self._last_read.id)} were trimmed before they "
                    "were read, and cannot be learned. Let the stream keep more entries."
                )
            return removed
        last_id = messages[-1].id if messages else self._last_read.id
        if last_id >= _parse_id(stream["last-generated-id"]):
            return stream["entries-added"] - len(messages)
        return count

    def _parse(self, entry_id: bytes, fields: dict[bytes, bytes]) -> Message:
        message_id = _parse_id(entry_id)
        try:
            if fields.keys() == {b"json"}:
                return Message(message_id, parse_line(fields[b"json"], self.where(message_id)))
            return Message(message_id, {name.decode(): value.decode() for name, value in fields.items()})
        except UnicodeDecodeError:
            return Message(message_id, InputError(f"{self.where(message_id)}: this is not UTF-8 text."))
        except InputError as error:
            return Message(message_id, error)

    def where(self, message_id: int) -> str:
        return f"stream {quote(self._key)}, entry {_format_id(message_id)}"

    def mark(self, cursor: Cursor) -> Mark:
        """The note ends with the id of `all_through`, which is all that the notes of 0.1.0 have."""
        while self._unacknowledged and self._unacknowledged[0].id <= cursor.all_through:
            self._learned = self._unacknowledged.popleft()
        if self._partial is not None:  # the first batch after `resume` is the partial update's
            mark = self._partial
            self._partial = None
            return mark
        self._updates += 1
        details = orjson.dumps([_format_id(cursor.seen_through), cursor.key, self._learned.entries_added]).decode()
        return Mark(self._run, self._updates, f"{self._note_prefix}{details} {_format_id(cursor.all_through)}")

    def _parse_note(self, note: str) -> tuple[Cursor, _Place]:
        details, _, last_id = note.removeprefix(self._note_prefix).rpartition(" ")
        seen_through, key, count = orjson.loads(details) if details else (last_id, None, None)
        cursor = Cursor(_parse_id(last_id), _parse_id(seen_through), tuple(key) if key else None)
        return cursor, _Place(cursor.all_through, count)

    def acknowledge(self, cursor: Cursor) -> None:
        self._acknowledged = self._learned
        self._call(self._move_group)

    def lag(self) -> tuple[int | None, float | None]:
        """An entry's id starts with the time of its arrival, unless its writer chose another id."""
        place = self._acknowledged
        with self._connection.errors():
            oldest: Any = self._client.xrange(self._key, f"({_format_id(place.id)}", count=1)
            if not oldest:
                return 0, 0.0
            stream: Any = self._client.xinfo_stream(self._key)
        seconds = max(time.time() - (_parse_id(oldest[0][0]) >> 64) / 1000, 0.0)
        if oldest[0][0] == stream["first-entry"][0]:
            return stream["length"], seconds
        return None if place.entries_added is None else stream["entries-added"] - place.entries_added, seconds

    def _move_group(self) -> None:
        last_id = _format_id(self._learned.id)
        try:
            self._client.xgroup_setid(self._key, self._group, last_id, self._learned.entries_added)
        except redis.ResponseError as error:
            if not str(error).startswith("NOGROUP") and "requires the key to exist" not in str(error):
                raise
            self._client.xgroup_create(self._key, self._group, last_id, True, self._learned.entries_added)

    def close(self) -> None:
        self._connection.close()


def _parse_id(entry_id: bytes | str) -> int:
    """Return an entry's id as one integer that sorts as the ids do."""
    text = entry_id.decode() if isinstance(entry_id, bytes) else entry_id
    milliseconds, sequence = text.split("-")
    return int(milliseconds) << 64 | int(sequence)


def _format_id(message_id: int) -> str:
    milliseconds, sequence = divmod(message_id, 2**64)
    return f"{milliseconds}-{sequence}"
