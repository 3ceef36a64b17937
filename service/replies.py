"""Replies, in JSON and in Arrow.

A large reply is never written out whole: as JSON it would be three times the size of its arrays, and writing it would
hold the GIL for seconds. It keeps its arrays, and writes each piece when the caller has read the one before.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from ..featurizer import Batch
from ..store.http.arrow import ARROW, arrow_buffers, write_arrow
from . import costs
from .admission import Ticket

READ_SECONDS = 60  # for the caller to read each piece
_JSON = "application/json"
_PIECE_BYTES = 1_000_000
_UNTRACKED_BYTES = 65_536  # a reply this small is left to the socket's buffers
_WHOLE_NUMBERS = 2**18  # a reply with more numbers than this is written in pieces
_PIECE_NUMBERS = 2**16
_PIECE_FIDS = 2**14
_WRITER = ThreadPoolExecutor(1, "fidstore-replies")  # one thread, since each busy one delays the event loop

SlotParts = dict[str, dict[str, np.ndarray]]
"""The parts "embeddings", "lengths" and "counts", each of which has an array for each of some slots."""


class Reply(Response):
    """A response whose sending ends only when the caller has read it. Until then it holds `held_bytes`."""

    def __init__(
        self, body: bytes | memoryview, media_type: str, status: int = 200, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(body, status, headers, media_type)
        self.held_bytes = len(body)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        if self.held_bytes <= _UNTRACKED_BYTES and self.body:
            await send({"type": "http.response.body", "body": self.body})
            return
        # The server's `send` returns at once, unless the piece before is still waiting for the caller.
        try:
            async with asyncio.timeout(None) as timeout:
                async for piece in self._pieces(Request(scope, receive)):
                    timeout.reschedule(asyncio.get_running_loop().time() + READ_SECONDS)
                    await send({"type": "http.response.body", "body": piece, "more_body": True})
                await send({"type": "http.response.body", "body": b""})
        except TimeoutError:
            scope["error"] = "SlowReader"  # the server closes a connection whose reply was left unfinished

    async def _pieces(self, request: Request) -> AsyncIterator[bytes]:
        for piece in _cut([self.body]):
            yield piece
            await asyncio.sleep(0)


class StreamedReply(Reply):
    """A reply whose body is made as it is sent. Without a `length` it is sent in chunks."""

    def __init__(self, parts: Iterable[Any], media_type: str, held_bytes: int, length: int | None = None) -> None:
        super().__init__(b"", media_type)
        self._parts = parts
        self.held_bytes = held_bytes + 2 * _PIECE_BYTES
        del self.headers["content-length"]
        if length is not None:
            self.headers["content-length"] = str(length)

    async def _pieces(self, request: Request) -> AsyncIterator[bytes]:
        pieces = _cut(self._parts)
        while not await request.is_disconnected():
            piece = await asyncio.get_running_loop().run_in_executor(_WRITER, next, pieces, None)
            if piece is None:
                return
            yield piece


def _cut(parts: Iterable[Any]) -> Iterator[bytes]:
    """Regroup bytes into pieces of one size. They are copies: a view in a socket's queue would keep its array alive."""
    views: list[memoryview] = []
    room = _PIECE_BYTES
    for part in parts:
        rest = memoryview(part)
        while len(rest) >= room:
            yield b"".join([*views, rest[:room]])
            rest = rest[room:]
            views = []
            room = _PIECE_BYTES
        views.append(rest)
        room -= len(rest)
    yield b"".join(views)


def json_reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Reply:
    return Reply(_dumps(content), _JSON, status, headers)


def columns_reply(columns: dict[str, np.ndarray], fields: dict[str, Any], arrow: bool, ticket: Ticket) -> Reply:
    """Reply with arrays that have one item for each row or FID, and with a few other fields."""
    numbers = sum(column.size for column in columns.values())
    if arrow:
        return _arrow_reply(columns, fields, numbers, ticket)
    return _json_arrays_reply(columns | fields, numbers, ticket)


def outputs_reply(outputs: dict[str, np.ndarray], fields: dict[str, Any], arrow: bool, ticket: Ticket) -> Reply:
    """Reply with each task's predictions, and with the first task's again as "probabilities"."""
    columns = {"probabilities": next(iter(outputs.values()))}
    if arrow:
        columns |= {f"outputs.{task}": own for task, own in outputs.items()}
        return columns_reply(columns, fields, arrow, ticket)
    numbers = (len(outputs) + 1) * len(columns["probabilities"])
    return _json_arrays_reply(columns | {"outputs": outputs} | fields, numbers, ticket)


def slots_reply(parts: SlotParts, context: SlotParts | None, arrow: bool, ticket: Ticket) -> Reply:
    """Reply with the rows' parts, and with those of the context if it is sent once. In Arrow those are metadata."""
    numbers = _count_numbers(parts)
    fields = {} if context is None else {"context": _without_empty(context)}
    if not arrow:
        return _json_arrays_reply(_without_empty(parts) | fields, numbers + _count_numbers(context or {}), ticket)
    ticket.take(costs.json_numbers(_count_numbers(context or {})))
    if context is not None:
        fields = {"context": orjson.Fragment(_dumps(fields["context"]))}
    columns = dict(parts["embeddings"])
    for part in ("lengths", "counts"):
        columns |= {f"{part}.{slot}": array for slot, array in parts.get(part, {}).items()}
    if numbers > _WHOLE_NUMBERS:  # a slot that is narrower than the others is a view with gaps, which Arrow must copy
        ticket.take(sum(column.nbytes for column in columns.values() if not column.flags.c_contiguous))
    return _arrow_reply(columns, fields, numbers, ticket)


def _count_numbers(parts: SlotParts) -> int:
    return sum(array.size for arrays in parts.values() for array in arrays.values())


def _without_empty(parts: SlotParts) -> SlotParts:
    return {part: arrays for part, arrays in parts.items() if arrays or part == "embeddings"}


def fids_reply(batch: Batch, arrow: bool, ticket: Ticket) -> Reply:
    numbers = len(batch.fids) + batch.lengths.size
    if arrow:
        lists = pa.ListArray.from_arrays(batch.offsets.astype(np.int32), batch.fids)
        columns = {name: lists.slice(slot * len(batch), len(batch)) for slot, name in enumerate(batch.slots)}
        return _arrow_reply(columns, {}, numbers, ticket)
    if numbers > _PIECE_FIDS:
        return StreamedReply(_fids_as_json(batch), _JSON, ticket.held)
    return json_reply({"fids": batch.split(list(map(str, batch.fids.tolist())))})


def _arrow_reply(columns: dict[str, Any], fields: dict[str, Any], numbers: int, ticket: Ticket) -> Reply:
    if numbers <= _WHOLE_NUMBERS:
        ticket.take(costs.floats(numbers))
        return Reply(write_arrow(columns, fields), ARROW)
    buffers = arrow_buffers(columns, fields)
    return StreamedReply(buffers, ARROW, ticket.held, length=sum(map(len, buffers)))


def _json_arrays_reply(content: dict[str, Any], numbers: int, ticket: Ticket) -> Reply:
    if numbers > _WHOLE_NUMBERS:
        return StreamedReply(_as_json(content), _JSON, ticket.held)
    ticket.take(costs.json_numbers(numbers))
    return json_reply(content)


def _dumps(content: Any) -> bytes:
    # orjson hands `default` the arrays that are not contiguous.
    return orjson.dumps(content, default=np.ascontiguousarray, option=orjson.OPT_SERIALIZE_NUMPY)


def _as_json(value: Any) -> Iterator[bytes]:
    """Yield the JSON of dicts of arrays, in short parts."""
    if isinstance(value, dict):
        yield b"{"
        for position, (key, item) in enumerate(value.items()):
            yield (b"," if position else b"") + _dumps(key) + b":"
            yield from _as_json(item)
        yield b"}"
    elif isinstance(value, np.ndarray) and value.size > _PIECE_NUMBERS:
        items_each = _PIECE_NUMBERS // (value.size // len(value))
        yield b"["
        for start in range(0, len(value), max(items_each, 1)):
            if start:
                yield b","
            if items_each:
                yield _dumps(value[start : start + items_each])[1:-1]
            else:
                yield from _as_json(value[start])
        yield b"]"
    else:
        yield _dumps(value)


def _fids_as_json(batch: Batch) -> Iterator[bytes]:
    """Yield the JSON of a batch's FIDs, as decimal strings by slot and row, in short parts."""
    yield b'{"fids":{'
    for slot, name in enumerate(batch.slots):
        yield (b"," if slot else b"") + _dumps(name) + b":["
        offsets = batch.offsets[slot * len(batch) : (slot + 1) * len(batch) + 1]
        rows_each = max(1, _PIECE_FIDS // int(batch.lengths[slot].max(initial=1)))
        for start in range(0, len(batch), rows_each):
            bounds = offsets[start : start + rows_each + 1]
            texts = list(map(str, batch.fids[bounds[0] : bounds[-1]].tolist()))
            rows = [texts[begin:end] for begin, end in pairwise((bounds - bounds[0]).tolist())]
            yield (b"," if start else b"") + _dumps(rows)[1:-1]
        yield b"]"
    yield b"}}"
