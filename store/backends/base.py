"""What every backend provides: it moves bytes, and knows nothing of vectors.

A shard is a set of folded rows, a short log of record batches that are newer than those, and the log's head.
"""

import hashlib
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from enum import Enum
from typing import ClassVar, NamedTuple

from ...common.arrays import Int64Array
from ..table.records import Records
from ..types import Blob

REQUEST_ID_SECONDS = 600
HOLD_SECONDS = 60
FOLD_LEASE_SECONDS = 5
PAGE_BYTES = 2_000_000  # of log entries in one read
PAGE_ENTRIES = 512
PAGE_ROWS = 2048  # in one page of a scan
FETCH_ROWS = 16_384


class Head(NamedTuple):
    """A place in the log. Numbers recur after a flush or a failover; the random token tells such places apart."""

    number: int
    token: bytes

    def following(self) -> "Head":
        return Head(self.number + 1, new_token())


def new_token() -> bytes:
    return secrets.token_hex(8).encode()


def digest(document: bytes) -> bytes:
    return hashlib.sha256(document).hexdigest()[:16].encode()


NOWHERE = Head(-1, b"")


class Entry(NamedTuple):
    head: Head
    records: bytes | memoryview


class Reading(NamedTuple):
    """A view of a shard.

    `entries` follow the reader's place. If the log does not lead on from there, or the document is not the one that
    the reader knows, they start at the first that is not folded, and `document` is given. `rows` may have been read
    before the rest, and count only if the entries lead from the reader's place to `head`. `now` is Unix milliseconds.
    """

    head: Head
    folded: int
    ledger: bytes
    now: int
    document: bytes | None
    entries: Sequence[Entry]
    rows: bytes


class Append(NamedTuple):
    """An entry to put after `previous`. One that `grows` the table is refused when there is no room.

    With `linger`, a writer in its turn keeps that for so many seconds more, since its next append is about to come.
    """

    previous: Head
    head: Head
    records: Records
    ledger: bytes
    request: bytes
    grows: bool
    document: bytes
    linger: float


class Outcome(Enum):
    DONE = 0
    DONE_OTHERS_WAIT = 1
    REPEATED = 2
    CONFLICT = 3


class Backend(ABC):
    """One shard of a namespace. Threads may call it at the same time."""

    in_process: ClassVar[bool] = False
    """Whether the store's table is the only copy of the rows."""
    always_in_turn: ClassVar[bool] = False
    """Whether an append may wait for other writers, and so must come after `turn`, where waiting stalls no lookup."""

    @abstractmethod
    def read(self, place: Head, known: bytes, keys: Int64Array) -> Reading:
        """Return what is new since `place`, and the folded rows of up to `FETCH_ROWS` distinct keys.

        `known` is the digest of the reader's document.
        """

    def arrange(self, keys: Int64Array) -> Int64Array:
        """Return keys in the order in which pages of them are cheapest to read or write."""
        return keys

    def follow(self, place: Head, most: int) -> Sequence[Entry]:
        """Return some of the entries after `place`, if that is cheaper than `read`. It promises nothing more."""
        return ()

    @abstractmethod
    def hold(self, holder: bytes, number: int | None) -> None:
        """Keep the log from this entry on for `HOLD_SECONDS`, even if it is folded. None lets it go."""

    @abstractmethod
    def append(self, append: Append) -> Outcome:
        """Append, unless the request was seen before, the head has moved, or it is another writer's turn."""

    @abstractmethod
    def turn(self, seconds: float, meanwhile: Callable[[], object]) -> AbstractContextManager[object]:
        """Wait in line, calling `meanwhile` now and then. Then keep other writers out, for `seconds` at least."""

    @abstractmethod
    def fold(self, head: Head, records: Records, keep_from: int) -> bool:
        """Write the rows, in the order of `arrange`, as they were at `head`, and drop the log before entry `keep_from`.

        Return False if another fold is under way or ahead, or if `head` is no longer in the log.
        """

    @abstractmethod
    def scan(self) -> Iterator[bytes]:
        """Yield the folded rows in pages. A row may come twice, but only within one page."""

    @abstractmethod
    def get_blob(self, name: str, unless_tag: str) -> Blob | None: ...

    @abstractmethod
    def put_blob(self, name: str, blob: Blob, replaces: int | None) -> int | None:
        """Return the new version, the blob's own at least; or None if `replaces` is given and is not the newest."""

    @abstractmethod
    def blob_names(self) -> list[str]: ...


class Server(ABC):
    """A place that holds namespaces. Its `str` has no password."""

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def document(self, name: str) -> bytes | None:
        """Return what a namespace stores about itself, or None if there is no such namespace."""

    @abstractmethod
    def open(self, name: str, document: bytes) -> list[Backend]:
        """Return the shards of a namespace, which is created with `document` if it is new."""

    @abstractmethod
    def drop(self, name: str) -> None:
        """Delete a namespace that nobody has open."""

    @abstractmethod
    def close(self) -> None: ...
