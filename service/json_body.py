"""Parses a JSON body, a long one a piece at a time.

One call of a JSON parser holds the GIL until it ends, and builds objects that are many times the size of the text.
For a 100 MB body that would be seconds and gigabytes. So in a long body, a scanner finds the commas between the items
of each top-level array, and the array is returned as a `LongArray`, whose pieces are parsed when they are needed.
The scanner checks nothing inside a piece. The parser does, so every piece must be read before anything is written.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import from_json

from ..common.errors import InputError, LimitError, quote
from ..common.jit import kernel
from . import costs
from .admission import Ticket

PIECE_BYTES = 250_000
MAX_ITEM_BYTES = 4_000_000  # of one row, or of the context
_MAX_KEYS = 40_000  # "gradients" has one for each slot
_SPACE = re.compile(rb"[ \t\r\n]*")
_KEY = re.compile(rb'("(?:[^"\\]|\\.){0,2000}")[ \t\r\n]{0,2000}:')
_QUOTE, _BACKSLASH, _COMMA, _OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,[]{}'


@dataclass(frozen=True)
class LongArray:
    """An array that has not been parsed yet. Each span of the body holds one or more of its items."""

    body: bytes
    spans: list[slice]
    length: int

    def __len__(self) -> int:
        return self.length

    @property
    def text_bytes(self) -> int:
        return sum(span.stop - span.start for span in self.spans)

    @property
    def longest_piece_bytes(self) -> int:
        return max((span.stop - span.start for span in self.spans), default=0)

    def pieces(self) -> Iterator[list[Any]]:
        """Yield the items as lists, and at least one list."""
        if not self.spans:
            yield []
        for span in self.spans:
            items = _parse(b"[%s]" % self.body[span], span.start)
            if not items:
                raise _invalid("an item is missing", span.start)
            yield items


def parse_object(body: bytes, ticket: Ticket) -> dict[str, Any]:
    """Return the body's fields. In a long body each array is a `LongArray`, as is each array under "gradients"."""
    if len(body) > PIECE_BYTES:
        return _LongBody(body, ticket).read()
    ticket.take(costs.parsed_json(len(body)))
    fields = _parse(body)
    if not isinstance(fields, dict):
        raise _not_an_object()
    return fields


def compile_scanner() -> None:
    _find_end(np.frombuffer(b"1,", np.uint8), 0)


class _LongBody:
    """Reads the outline of a long body from left to right. `_at` is the next byte to read."""

    def __init__(self, body: bytes, ticket: Ticket) -> None:
        self._body = body
        self._bytes = np.frombuffer(body, np.uint8)
        self._ticket = ticket
        self._at = 0

    def read(self) -> dict[str, Any]:
        if self._peek() != b"{":
            raise _not_an_object()
        fields = self._object(top_level=True)
        if self._peek():
            raise _invalid("there is more after the object", self._at)
        return fields

    def _object(self, top_level: bool) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        self._at += 1
        if self._skip(b"}"):
            return fields
        for _ in range(_MAX_KEYS):
            key = self._key()
            earlier = fields.get(key)
            if isinstance(earlier, LongArray | dict):  # it would be dropped unread, and so unchecked
                raise _invalid(f"the key {quote(key)} comes twice", self._at)
            opening = self._peek()
            if opening == b"[":
                fields[key] = self._array()
            elif opening == b"{" and top_level and key == "gradients":
                fields[key] = self._object(top_level=False)
            else:
                fields[key] = self._value()
            if self._ends_with(b"}"):
                return fields
        raise LimitError(f"An object in the body has more than {_MAX_KEYS:,} keys.")

    def _key(self) -> str:
        self._peek()
        match = _KEY.match(self._body, self._at)
        if match is None:
            raise _invalid("expected a key and a colon", self._at)
        self._at = match.end()
        self._ticket.take(costs.parsed_json(len(match[1])))
        return _parse(match[1], match.start())

    def _array(self) -> LongArray:
        spans: list[slice] = []
        length = 0
        self._at += 1
        ended = self._skip(b"]")
        while not ended:
            span, items = self._span(PIECE_BYTES)
            spans.append(span)
            length += items
            ended = self._ends_with(b"]")
        return LongArray(self._body, spans, length)

    def _value(self) -> Any:
        span, _ = self._span(0)
        self._ticket.take(costs.parsed_json(span.stop - span.start))
        return _parse(self._body[span], span.start)

    def _span(self, at_least: int) -> tuple[slice, int]:
        """Move past whole items, until they make `at_least` bytes. Return their span and their number."""
        self._peek()
        start = self._at
        window = self._bytes[start : start + at_least + MAX_ITEM_BYTES]
        size, items = _find_end(window, at_least)
        if start + size == len(self._body):
            raise _invalid("it ends too early", len(self._body))
        if size == len(window):
            raise LimitError(f"A row, or another value of the body, is larger than {MAX_ITEM_BYTES:,} bytes.")
        self._at += size
        return slice(start, self._at), items

    def _ends_with(self, closing: bytes) -> bool:
        """Move past the closing bracket or the comma that must follow an item, and say which it was."""
        if self._skip(closing):
            return True
        if self._skip(b","):
            return False
        raise _invalid(f"expected a comma or {closing.decode()}", self._at)

    def _skip(self, character: bytes) -> bool:
        found = self._peek() == character
        if found:
            self._at += 1
        return found

    def _peek(self) -> bytes:
        """Move past white space, and return the next byte, or nothing at the end."""
        while True:
            space = _SPACE.match(self._body, self._at, self._at + PIECE_BYTES)
            if space is None or space.end() == self._at:
                return self._body[self._at : self._at + 1]
            self._at = space.end()


@kernel
def _find_end(text: np.ndarray, at_least: int) -> tuple[int, int]:
    """Return where a run of items ends, and how many it has. The end is `len(text)` if there is none.

    The run ends at the bracket that closes its container, or at the first comma between items from `at_least` on.
    """
    depth = 0
    items = 1
    at = 0
    while at < len(text):
        byte = text[at]
        if byte == _QUOTE:
            at += 1
            while at < len(text) and text[at] != _QUOTE:
                at += 2 if text[at] == _BACKSLASH else 1
        elif byte == _COMMA and depth == 0:
            if at >= at_least:
                return at, items
            items += 1
        elif byte == _OPEN_ARRAY or byte == _OPEN_OBJECT:  # noqa: SIM109
            depth += 1
        elif byte == _CLOSE_ARRAY or byte == _CLOSE_OBJECT:  # noqa: SIM109
            if depth == 0:
                return at, items
            depth -= 1
        at += 1
    return len(text), items


def _parse(text: bytes, start: int = 0) -> Any:
    """`start` is where the text lies in the body."""
    try:
        # Not orjson, which reads an integer past 64 bits as a float, and so would lose an ID's digits.
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        if "recursion limit" in str(error):
            raise LimitError("The body's JSON is nested more than 200 deep.") from None
        where = f", in the part that starts at byte {start:,}" if start else ""
        raise InputError(f"The body is not valid JSON: {error}{where}.") from None


def _invalid(problem: str, at: int) -> InputError:
    return InputError(f"The body is not valid JSON: {problem}, at byte {at:,}.")


def _not_an_object() -> InputError:
    return InputError("The body should be a JSON object.")
