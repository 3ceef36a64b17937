"""What every backend provides. A backend moves bytes, and knows nothing of vectors.

A namespace has one or more shards, and each shard is built like a database:

    compacted rows          the log                                head
    key -> record           entry 7 <- entry 8 <- entry 9   <---   number 9, its token, the shard metadata

A log entry is a batch of new records. It overrides the compacted rows and the entries before it. A writer appends an
entry only if the head is still the one that it read, so no update is built on stale rows. Compaction writes each row
of the log once, and then trims the log.

Each entry has a random token, and names the token of the entry before it. Entry numbers recur after a flush or a
failover, but tokens do not. So a reader can always tell whether the log continues from what it has cached.

`read` and `append` take a list with one item per shard, and reach all of those shards in one round trip.
"""

import hashlib
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from enum import Enum
from typing import ClassVar, NamedTuple

from ...common.arrays import Int64Array
from ...common.errors import StoreError
from ..table.records import NO_KEYS, Records
from ..types import Blob, BlobFlags
from .impressions import ImpressionBackend

MAX_SHARDS = 1024
REQUEST_ID_SECONDS = 600
HOLD_SECONDS = 60
COMPACTION_LEASE_SECONDS = 5
PAGE_BYTES = 8_000_000  # of one shard's log entries in one read
PAGE_ENTRIES = 512
PAGE_ROWS = 2048  # in one page of a scan
FETCH_ROWS = 16_384  # in one read


class LogPosition(NamedTuple):
    """The number and token of a log entry."""

    number: int
    token: bytes

    def next(self) -> "LogPosition":
        return LogPosition(self.number + 1, new_token())


NOWHERE = LogPosition(-1, b"")
"""The position of a reader that has read nothing."""


def new_token() -> bytes:
    return secrets.token_hex(8).encode()


def digest(document: bytes) -> bytes:
    return hashlib.sha256(document).hexdigest()[:16].encode()


class Entry(NamedTuple):
    position: LogPosition
    records: bytes | memoryview


class ReadRequest(NamedTuple):
    """Asks a shard for the log entries `after` a position, and for the compacted rows of some distinct keys."""

    shard: int
    after: LogPosition
    keys: Int64Array = NO_KEYS


class ReadReply(NamedTuple):
    """The answer to a `ReadRequest`.

    If the log `continues` from the reader's position, `entries` start there. If not, they start after the last
    `compacted` entry, and whatever the reader has cached is void. A long log comes a page at a time, so the entries may
    stop short of `head`. `rows` may have been read before the rest, and count only if the log continues and the entries
    reach `head`. `metadata` is as of `head`, and may be None if the reader is there already. `digest` is that of the
    shard's document. `now` is the backend's clock, in Unix milliseconds.
    """

    head: LogPosition
    compacted: int
    digest: bytes
    metadata: bytes | None
    now: int
    continues: bool
    entries: Sequence[Entry]
    rows: bytes


class Append(NamedTuple):
    """An entry to put after `previous`, with the shard's new metadata.

    `requests` are the hashed request ids of the updates in it. `document`, unless empty, replaces the shard's.
    """

    shard: int
    previous: LogPosition
    position: LogPosition
    records: Records
    metadata: bytes
    requests: Sequence[bytes]
    document: bytes


class Status(Enum):
    APPENDED = 0
    CONFLICT = 1


class Repeated(NamedTuple):
    """Nothing was appended, because the shard has applied these requests before."""

    requests: Sequence[bytes]


Outcome = Status | Repeated | StoreError


class Backend(ABC):
    """The shards of one namespace. Threads may call it at the same time, but only one of them appends."""

    shards: int
    in_process: ClassVar[bool] = False
    """Whether the store's table is the only copy of the rows."""

    @abstractmethod
    def document(self) -> bytes:
        """Return the document of shard 0. That is the namespace's: the other shards have copies, which may lag."""

    @abstractmethod
    def metadata(self) -> tuple[list[bytes], int]:
        """Return the metadata of every shard, and the backend's clock in Unix milliseconds."""

    @abstractmethod
    def read(self, reads: Sequence[ReadRequest]) -> list[ReadReply]:
        """Answer each read. Together they ask for `FETCH_ROWS` keys at most."""

    def ask_for_room(self, shards: Sequence[int]) -> None:  # noqa: B027
        """Say that an append to these shards is being computed, which needs room. The answer comes with `append`."""

    @abstractmethod
    def append(self, appends: Sequence[Append], needs_room: bool) -> list[Outcome]:
        """Append to each shard, unless it has seen a request before, its head has moved, or another has its lock.

        With `needs_room`, a backend that is full refuses. If this raises `StoreFull`, nothing was written.
        """

    @abstractmethod
    def write_lock(self, shard: int, conflicts: int) -> AbstractContextManager[bool]:
        """Keep other writers out of a shard, if this commit has had `conflicts` or the shard is contended.

        The lock only prevents starvation: the condition of `append` is what keeps updates right.
        It gives True if the writer should catch up with the log before it computes.
        """

    def arrange(self, keys: Int64Array) -> Int64Array:
        """Return keys in the order in which pages of them are cheapest to read or write."""
        return keys

    @abstractmethod
    def compact(self, shard: int, head: LogPosition, records: Records, keep_from: int) -> bool:
        """Write the rows as they were at `head`, in the order of `arrange`, and trim the log before entry `keep_from`.

        Return False if another compaction is under way or has come further, or if `head` is no longer in the log.
        """

    def finish_replacing(self, generation: int) -> None:  # noqa: B027
        """Some shard is of this generation. Put in place the replacements of the others, if any still wait."""

    @abstractmethod
    def hold_log(self, shard: int, holder: bytes, number: int | None) -> None:
        """Keep the log from this entry on for `HOLD_SECONDS`, even if it is compacted. None ends the hold."""

    @abstractmethod
    def scan(self, shards: Sequence[int]) -> Iterator[bytes]:
        """Yield the compacted rows of these shards, and perhaps of others. A row may come twice within one page."""

    @abstractmethod
    def get_blob(self, name: str, unless_tag: str) -> Blob | None: ...

    @abstractmethod
    def put_blob(self, name: str, blob: Blob, flags: BlobFlags, replaces: int | None) -> int | None:
        """Return the new version, which is at least `blob.version`; or None if `replaces` is not the newest."""

    @abstractmethod
    def blob_flags(self, name: str) -> BlobFlags | None:
        """Return None if there is no such blob, or if it was written in format 1, which has no flags."""

    @abstractmethod
    def blob_names(self) -> list[str]: ...


class Server(ABC):
    """A Redis, a folder or this process, as a place that holds namespaces. Its `str` has no password."""

    location: str | None = None
    """See `Store.location`."""

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def document(self, name: str) -> bytes | None:
        """Return what a namespace stores about itself, or None if there is no such namespace."""

    @abstractmethod
    def open(self, name: str, document: bytes, shards: int | None) -> Backend:
        """Open a namespace. If it is new, create it with `document`, and with so many shards or the usual number."""

    @abstractmethod
    def open_replacement(self, name: str, document: bytes, shards: int) -> Backend:
        """Create empty shards beside a namespace, which nobody else sees. Any that were left there are deleted."""

    @abstractmethod
    def replace(self, name: str, shards: int, generation: int) -> None:
        """Put the replacement, which is closed and has this generation, in the place of the namespace."""

    @abstractmethod
    def impressions(self, name: str) -> ImpressionBackend:
        """Return the impression log of a namespace that is open. Nothing is stored until it is used."""

    @abstractmethod
    def drop(self, name: str) -> bool:
        """Delete a namespace, or what is left of it. Return whether there was one."""

    @abstractmethod
    def close(self) -> None: ...
