"""A shard in Redis. `common.lua` lists its keys."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import redis

from ....common.arrays import Int64Array
from ....common.errors import StoreUnavailable
from ...table.records import Records
from ...types import Blob
from ..base import (
    FOLD_LEASE_SECONDS,
    HOLD_SECONDS,
    PAGE_BYTES,
    PAGE_ENTRIES,
    PAGE_ROWS,
    REQUEST_ID_SECONDS,
    Append,
    Backend,
    Entry,
    Head,
    Outcome,
    Reading,
    digest,
    new_token,
)
from .grouping import HASHES, fetch_commands, group
from .keys import NAMES, script_keys

if TYPE_CHECKING:
    from .server import RedisServer

_log = logging.getLogger("fidstore")

_LONGEST_WAIT_SECONDS = 60
_FOLD_PAGE_ROWS = 1024  # about what Redis writes while a trainer computes between two of its calls
_FOLD_PAGE_WORDS = 250_000
_STAGED_BYTES = 64_000
_TOKEN = len(new_token())


class Pipeline(NamedTuple):
    """What is sent before a script: pieces of commands as Redis reads them, each with the replies that it completes."""

    pieces: Sequence[tuple[bytes | memoryview, int]] = ()
    in_transaction: bool = False


def _entry(number: int, data: bytes) -> Entry:
    return Entry(Head(number, data[_TOKEN : 2 * _TOKEN]), memoryview(data)[2 * _TOKEN :])


class RedisBackend(Backend):
    def __init__(self, server: "RedisServer", name: str, head: str, document: bytes, shards: int) -> None:
        self._server, self._name, self._keys = server, name, script_keys(head)
        self._document, self._shards, self._writer, self._in_line = document, shards, new_token(), False

    def describe(self) -> tuple[bytes | None, int, list[bytes]]:
        with self._server.errors():
            document, shards, blob_fields = self._server.run("describe", self._keys, [])[-1]
        return document or None, int(shards or 0), blob_fields

    def create(self) -> tuple[bytes, int]:
        """Return the document and the number of shards that stand."""
        document, shards, _ = self.describe()
        if document is None:  # asked first, so that a full Redis can still be opened
            with self._server.errors():
                self._server.client.sadd(NAMES, self._name)
                new = [self._document, digest(self._document), new_token(), self._shards]
                document, shards = self._server.run("create", self._keys, new)[-1]
        return document, int(shards)

    def _run(self, script: str, *arguments: Any) -> Any:
        return self._send(script, arguments)[-1]

    def _send(self, script: str, arguments: Sequence[Any], *around: Pipeline) -> list[Any]:
        with self._server.errors():
            try:
                return self._server.run(script, self._keys, arguments, *around)
            except redis.ResponseError as error:
                if not str(error).startswith("GONE"):
                    raise
            _log.warning("Redis has lost the namespace %r, by a flush or a restart. It starts again empty.", self._name)
            self.create()
            return self._server.run(script, self._keys, arguments, *around)

    def read(self, place: Head, known: bytes, keys: Int64Array) -> Reading:
        arguments, rows = (*place, PAGE_BYTES, PAGE_ENTRIES, known), b""
        if len(keys):  # by plain commands, which take a third of the time that they would in a script
            keys, runs = fetch_commands(self._keys[0] + b":rows:", keys)
            *found, reply = self._send("read", arguments, Pipeline(runs))
            rows = Records.of(keys, [payload or b"" for payload in chain.from_iterable(found)]).words.tobytes()
        else:
            reply = self._run("read", *arguments)
        number, token, folded, ledger, now, document, after, entries = reply
        self._document = document or self._document
        entries = [_entry(number, data) for number, data in enumerate(entries, after + 1)]
        return Reading(Head(number, token), folded, ledger, now, document or None, entries, rows)

    def arrange(self, keys: Int64Array) -> Int64Array:
        return keys[group(keys)[0]]

    def follow(self, place: Head, most: int) -> list[Entry]:
        """Without a script, which would copy and hash every byte while the writer in its turn waits."""
        found = []
        with suppress(StoreUnavailable), self._server.errors():  # as while the shard moves; `read` will wait for that
            found = self._server.client.mget(
                [b"%b:log:%d" % (self._keys[0], place.number + ahead) for ahead in range(1, most + 1)]
            )
        entries = []
        for data in found:
            if not data or data[:_TOKEN] != place.token or len(data) == 2 * _TOKEN:  # a break, or a new document
                break
            entries.append(_entry(place.number + 1, data))
            place = entries[-1].head
        return entries

    def hold(self, holder: bytes, number: int | None) -> None:
        self._run("hold", holder, "" if number is None else number, HOLD_SECONDS * 1000)

    def append(self, append: Append) -> Outcome:
        tokens, records, around = append.previous.token + append.head.token, append.records.words.data.cast("B"), ()
        if append.grows and len(records) > _STAGED_BYTES:  # a full Redis refuses every transaction
            key, size = self._keys[1], len(tokens) + len(records)
            opening = b"*1\r\n$5\r\nMULTI\r\n*3\r\n$3\r\nSET\r\n$%d\r\n%b\r\n$%d\r\n" % (len(key), key, size)
            around = (Pipeline([(opening + tokens, 0), (records, 0), (b"\r\n", 2)], in_transaction=True),)
        arguments = (
            *append.previous,
            append.head.token,
            append.ledger,
            append.request,
            REQUEST_ID_SECONDS * 1000,
            self._writer,
            b"" if around else tokens + records,
            append.document,
            digest(append.document) if append.document else b"",
            math.ceil(append.linger * 1000),
        )
        outcome = Outcome(self._send("append" if append.grows else "append_even_if_full", arguments, *around)[-1])
        if outcome in (Outcome.DONE, Outcome.DONE_OTHERS_WAIT):
            self._in_line, self._document = False, append.document or self._document
        return outcome

    @contextmanager
    def turn(self, seconds: float, meanwhile: Callable[[], object]) -> Iterator[None]:
        self._in_line, began = True, time.monotonic()
        try:
            while ahead := self._run("turn", self._writer, round(seconds * 1000)):
                if time.monotonic() > began + _LONGEST_WAIT_SECONDS:
                    raise StoreUnavailable(f"{ahead} other writers still wait for Redis. Try again later.")
                meanwhile()
                time.sleep(min(0.0002 + (time.monotonic() - began) / 4, 0.002 if ahead == 1 else 0.012))
            yield
        except StoreUnavailable:
            self._in_line = False  # a retry takes its place up again, or else its turn runs out
            raise
        finally:
            if self._in_line:
                self._in_line = False
                self._run("turn", self._writer, 0)

    def fold(self, head: Head, records: Records, keep_from: int) -> bool:
        order, groups = group(records.keys)
        assert (np.diff(order) > 0).all(), "the rows are not arranged, and would land in the wrong hashes"
        firsts, lease = np.append(0, np.cumsum(groups[:, 1])), new_token()
        start, words = 0, records.starts[firsts]
        while True:
            by_bytes = np.searchsorted(words, words[start] + _FOLD_PAGE_WORDS)
            stop = int(min(np.searchsorted(firsts, firsts[start] + _FOLD_PAGE_ROWS), by_bytes, len(groups)))
            page = records.words[words[start] : words[stop]]
            ends = ("" if start else "first", keep_from if stop == len(groups) else "")
            rows = (groups[start:stop].tobytes(), page.tobytes())
            if not self._run("fold", lease, FOLD_LEASE_SECONDS * 1000, *head, *ends, *rows):
                return False
            if (start := stop) == len(groups):
                return True

    def get_blob(self, name: str, unless_tag: str) -> Blob | None:
        found = self._run("get_blob", name, unless_tag)
        return Blob(found[0], found[1].decode(), found[2]) if found else None

    def put_blob(self, name: str, blob: Blob, replaces: int | None) -> int | None:
        return (
            self._run("put_blob", name, "" if replaces is None else replaces, blob.tag, blob.data, blob.version) or None
        )

    def blob_names(self) -> list[str]:
        return sorted(field[4:].decode() for field in self.describe()[2] if field.startswith(b"tag:"))

    def scan(self) -> Iterator[bytes]:
        number, cursor, pieces = 0, b"0", []
        while number < HASHES:
            number, cursor, rows = self._run("scan", number, cursor, HASHES, PAGE_ROWS)
            pieces.append(rows)
            if cursor == b"0":  # HSCAN may give a field twice, so a hash stays within one page
                yield b"".join(pieces)
                pieces.clear()
