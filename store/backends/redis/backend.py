"""The shards of a namespace in Redis."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any

import numpy as np

from ....common.arrays import Int64Array
from ....common.errors import StoreError
from ....common.redis import RedisConnection
from ...table.records import Records
from ...types import Blob, BlobFlags
from ..base import (
    COMPACTION_LEASE_SECONDS,
    HOLD_SECONDS,
    PAGE_BYTES,
    PAGE_ENTRIES,
    PAGE_ROWS,
    REQUEST_ID_SECONDS,
    Append,
    Backend,
    Entry,
    LogPosition,
    Outcome,
    ReadReply,
    ReadRequest,
    Repeated,
    Status,
    digest,
    new_token,
)
from . import scripts
from .hashes import HASHES, group_by_hash
from .hmget import hmget_commands
from .pipeline import Call, Flight, Pipeline, Replies, pack, pack_in_pieces
from .replicas import Replicas
from .write_lock import WriteLock

_COMPACTION_ROWS = 1024  # in one call: about what Redis writes while a trainer computes between two of its own
_COMPACTION_WORDS = 250_000
_SCRIPT_BYTES = 32_000  # more than this goes round Lua, which copies and hashes every byte that it is given
_TOKEN = len(new_token())
_APPENDED, _CONFLICT, _APPENDED_AND_OTHERS_WAIT = range(3)  # the replies of append.lua


class RedisBackend(Backend):
    """`heads` are the head keys of the shards. With `replicas`, log entries are read from them where they can be."""

    def __init__(
        self, connection: RedisConnection, pipeline: Pipeline, heads: Sequence[bytes], replicas: Replicas | None
    ) -> None:
        self.shards = len(heads)
        self._connection = connection
        self._heads = heads
        self._replicas = replicas
        self._pipeline = pipeline
        self._probes: Flight | None = None
        self._write_lock = WriteLock(self._pipeline, heads)

    def document(self) -> bytes:
        return self._pipeline.run(self._heads[0], scripts.DESCRIBE, "document")[1]

    def metadata(self) -> tuple[list[bytes], int]:
        replies = self._pipeline.run_all([Call(head, scripts.DESCRIBE, ["ledger"]) for head in self._heads])
        described = [each[-1] for each in replies]
        return [metadata for _, metadata in described], described[0][0]

    def read(self, reads: Sequence[ReadRequest]) -> list[ReadReply]:
        calls = []
        fetched_keys = []
        for read in reads:
            head = self._heads[read.shard]
            inline_bytes = 0 if self._replicas and self._replicas.has_one_of(head) else _SCRIPT_BYTES
            arguments = (*read.after, PAGE_BYTES, PAGE_ENTRIES, inline_bytes)
            # The rows come by plain commands, which take a third of the time that they would in a script.
            keys, commands, count = hmget_commands(head + b":rows:", read.keys)
            calls.append(Call(head, scripts.READ, arguments, [commands], count))
            fetched_keys.append(keys)

        answers = []
        large: dict[int, tuple[range, bytes]] = {}  # by answer: the entries that were left out, and the last's token
        for read, keys, (*found, reply) in zip(reads, fetched_keys, self._pipeline.run_all(calls), strict=True):
            rows = _rows(keys, found) if found else b""
            compacted, document_digest, now, *news = reply
            if not news:
                answers.append(ReadReply(read.after, compacted, document_digest, None, now, True, (), rows))
                continue
            number, token, metadata, continues, after, inline, page_end, end_token = news
            if after + len(inline) < page_end:
                large[len(answers)] = (range(after + len(inline) + 1, page_end + 1), end_token)
            head = LogPosition(number, token)
            entries = _entries(after + 1, inline)
            answers.append(ReadReply(head, compacted, document_digest, metadata, now, bool(continues), entries, rows))
        if large:
            self._add_large_entries(reads, answers, large)
        return answers

    def _add_large_entries(
        self, reads: Sequence[ReadRequest], answers: list[ReadReply], large: dict[int, tuple[range, bytes]]
    ) -> None:
        """Get the entries that the script left out. If the log was trimmed meanwhile, the answer stops short."""
        values: dict[int, list[Any]] = {}
        calls: dict[int, Call] = {}
        for index, (numbers, end_token) in large.items():
            head = self._heads[reads[index].shard]
            keys = [b"%b:log:%d" % (head, number) for number in numbers]
            values[index] = self._replicas.get(head, keys) if self._replicas else []
            if not _is_chain(values[index], end_token):
                calls[index] = Call(head, None, (), [pack(b"MGET", *keys)], 1)
        for index, (reply,) in zip(calls, self._pipeline.run_all(list(calls.values())), strict=True):
            values[index] = reply
        for index, (numbers, end_token) in large.items():
            if _is_chain(values[index], end_token):
                entries = [*answers[index].entries, *_entries(numbers.start, values[index])]
                answers[index] = answers[index]._replace(entries=entries)

    def append(self, appends: Sequence[Append], needs_room: bool) -> list[Outcome]:
        for answer in self._answers_about_room():
            if needs_room and isinstance(answer, StoreError):
                raise answer
        keep_lock_ms = self._write_lock.milliseconds_to_keep()
        results = self._pipeline.try_all([self._append_call(append, needs_room, keep_lock_ms) for append in appends])
        outcomes: list[Outcome] = []
        for append, result in zip(appends, results, strict=True):
            if isinstance(result, StoreError):
                outcomes.append(result)
            elif isinstance(result[-1], list):
                outcomes.append(Repeated(result[-1]))
            elif result[-1] == _CONFLICT:
                outcomes.append(Status.CONFLICT)
            else:
                self._write_lock.note_append(append.shard, others_wait=result[-1] == _APPENDED_AND_OTHERS_WAIT)
                outcomes.append(Status.APPENDED)
        return outcomes

    def ask_for_room(self, shards: Sequence[int]) -> None:
        """One node that is full must refuse the whole update, before another has taken its share."""
        self._answers_about_room()
        if len(shards) > 1:
            with self._connection.errors():
                one_per_node = {id(self._pipeline.node_of(self._heads[shard])): shard for shard in shards}
            if len(one_per_node) > 1:
                probes = [Call(self._heads[shard], scripts.PROBE) for shard in one_per_node.values()]
                self._probes = self._pipeline.send(dict(enumerate(probes)))

    def _answers_about_room(self) -> list[Replies | StoreError]:
        probes = self._probes
        self._probes = None
        return self._pipeline.finish(probes) if probes else []

    def _append_call(self, append: Append, needs_room: bool, keep_lock_ms: int) -> Call:
        head = self._heads[append.shard]
        entry = b"".join([append.previous.token, append.position.token, append.records.words.data])
        is_staged = needs_room and len(entry) > _SCRIPT_BYTES  # a full Redis refuses every transaction
        arguments = (
            *append.previous,
            append.position.token,
            b"" if is_staged else entry,
            append.metadata,
            append.document,
            digest(append.document) if append.document else b"",
            self._write_lock.writer,
            keep_lock_ms,
            REQUEST_ID_SECONDS * 1000,
            *append.requests,
        )
        script = scripts.APPEND if needs_room else scripts.APPEND_EVEN_IF_FULL
        if not is_staged:
            return Call(head, script, arguments)
        staging = pack_in_pieces(b"SET", head + b":staged", entry)
        return Call(head, script, arguments, staging, 1, in_transaction=True)

    def write_lock(self, shard: int, conflicts: int) -> AbstractContextManager[bool]:
        return self._write_lock.hold(shard, conflicts)

    def arrange(self, keys: Int64Array) -> Int64Array:
        order, _ = group_by_hash(keys)
        return keys[order]

    def compact(self, shard: int, head: LogPosition, records: Records, keep_from: int) -> bool:
        order, groups = group_by_hash(records.keys)
        assert (np.diff(order) > 0).all(), "the rows are not arranged, and would land in the wrong hashes"
        first_rows = np.append(0, np.cumsum(groups[:, 1]))  # of each group
        first_words = records.starts[first_rows]
        lease = (new_token(), COMPACTION_LEASE_SECONDS * 1000)
        start = 0
        while True:
            stop_by_rows = np.searchsorted(first_rows, first_rows[start] + _COMPACTION_ROWS)
            stop_by_words = np.searchsorted(first_words, first_words[start] + _COMPACTION_WORDS)
            stop = int(min(stop_by_rows, stop_by_words, len(groups)))
            is_last = stop == len(groups)
            ends = (int(start == 0), keep_from if is_last else "")
            page = (groups[start:stop].tobytes(), records.words[first_words[start] : first_words[stop]].tobytes())
            if not self._pipeline.run(self._heads[shard], scripts.COMPACT, *lease, *head, *ends, *page):
                return False
            if is_last:
                return True
            start = stop

    def finish_replacing(self, generation: int) -> None:
        """Shard 0 goes last. It has the model, so whoever reads the new model finds only new rows."""
        for heads in (self._heads[1:], self._heads[:1]):
            self._pipeline.run_all([Call(head, scripts.REPLACE, (generation, HASHES)) for head in heads])

    def hold_log(self, shard: int, holder: bytes, number: int | None) -> None:
        first_needed = "" if number is None else number
        self._pipeline.run(self._heads[shard], scripts.HOLD, holder, first_needed, HOLD_SECONDS * 1000)

    def scan(self, shards: Sequence[int]) -> Iterator[bytes]:
        for shard in shards:
            number = 0
            cursor = b"0"
            pieces = []
            while number < HASHES:
                arguments = (number, cursor, HASHES, PAGE_ROWS)
                number, cursor, rows = self._pipeline.run(self._heads[shard], scripts.SCAN, *arguments)
                pieces.append(rows)
                if cursor == b"0":  # HSCAN may give a field twice, so a hash stays within one page
                    yield b"".join(pieces)
                    pieces.clear()

    def get_blob(self, name: str, unless_tag: str) -> Blob | None:
        found = self._pipeline.run(self._heads[0], scripts.GET_BLOB, name, unless_tag)
        if not found:
            return None
        version, tag, data = found
        return Blob(version, tag.decode(), data)

    def put_blob(self, name: str, blob: Blob, flags: BlobFlags, replaces: int | None) -> int | None:
        arguments = (name, blob.tag, int(flags), blob.version, "" if replaces is None else replaces, blob.data)
        return self._pipeline.run(self._heads[0], scripts.PUT_BLOB, *arguments) or None

    def blob_flags(self, name: str) -> BlobFlags | None:
        flags = self._ask_blobs(b"HGET", f"flags:{name}")
        return None if flags is None else BlobFlags(int(flags))

    def blob_names(self) -> list[str]:
        fields = [field.decode() for field in self._ask_blobs(b"HKEYS")]
        return sorted(field.removeprefix("tag:") for field in fields if field.startswith("tag:"))

    def _ask_blobs(self, verb: bytes, *arguments: str) -> Any:
        head = self._heads[0]
        command = pack(verb, head + b":blobs", *arguments)
        return self._pipeline.run_all([Call(head, None, (), [command], 1)])[0][0]


def _rows(keys: Int64Array, found: list[list[bytes | None]]) -> bytes:
    """Return the replies to HMGETs as packed records."""
    payloads = [payload or b"" for payload in chain.from_iterable(found)]
    return Records.of(keys, payloads).words.tobytes()


def _entries(first_number: int, values: Sequence[bytes]) -> list[Entry]:
    return [
        Entry(LogPosition(number, value[_TOKEN : 2 * _TOKEN]), memoryview(value)[2 * _TOKEN :])
        for number, value in enumerate(values, first_number)
    ]


def _is_chain(values: Sequence[bytes | None], end_token: bytes) -> bool:
    """Whether these are all entries, each naming the one before it, and the last has this token."""
    token = end_token
    for value in reversed(values):
        if value is None or value[_TOKEN : 2 * _TOKEN] != token:
            return False
        token = value[:_TOKEN]
    return bool(values)
