"""Packed records: the one form in which rows travel, are logged and are stored.

A record is its key (int64), its payload's length in bytes (int32), and the payload, all little-endian:

    absent    nothing: the key is erased, or known not to exist
    waiting   a stamp: the FID has not reached `min_count`
    row       a stamp, then weights, optimizer state and, if the slot keeps them, counts
              (or a page of a tiered mode)

A stamp (int64) is the time last seen in milliseconds, shifted left by 16 bits, plus the occurrences of a waiting FID.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...common.arrays import Int32Array, Int64Array
from ...common.errors import StoreError
from ...common.jit import kernel
from ..jit.bits import load_long, store_long
from ..jit.simd import copy_words

HEADER = 3  # sizes are counted in words of four bytes
STAMP = 2
COUNT_BITS = 16
COUNT_MASK = (1 << COUNT_BITS) - 1
NO_KEYS = np.zeros(0, np.int64)
_DAMAGED = "The stored rows are damaged. Restore them from a backup."


class Records(NamedTuple):
    """Record i is `words[starts[i] : starts[i + 1]]`."""

    keys: Int64Array
    starts: Int64Array
    words: Int32Array

    @classmethod
    def blank(cls, keys: Int64Array, sizes: Int64Array) -> "Records":
        """Return records whose payloads, of these sizes, are still to be filled."""
        starts = _starts(sizes)
        records = cls(keys, starts, np.empty(starts[-1], np.int32))
        _write_headers(*records)
        return records

    @classmethod
    def absent(cls, keys: Int64Array) -> "Records":
        return cls.blank(keys, np.zeros(len(keys), np.int64))

    @classmethod
    def of(cls, keys: Int64Array, payloads: Sequence[bytes]) -> "Records":
        sizes, data = np.fromiter(map(len, payloads), np.int64, len(keys)), bytearray().join(payloads)
        if (sizes % 4).any():
            raise StoreError(_DAMAGED)
        records = cls.blank(keys, sizes // 4)
        fill(records.starts, records.words, np.frombuffer(data, np.int32), (np.cumsum(sizes) - sizes) // 4)
        return records

    @classmethod
    def parse(cls, data: bytes | bytearray) -> "Records":
        words = np.frombuffer(data if isinstance(data, bytearray) else bytearray(data), np.int32, len(data) // 4)
        keys, starts = _walk(words)
        if starts[-1] * 4 != len(data):
            raise StoreError(_DAMAGED)
        return cls(keys, starts, words)

    @classmethod
    def join(cls, parts: Sequence["Records"]) -> "Records":
        if len(parts) == 1:
            return parts[0]
        keys, starts, words = [NO_KEYS], [np.zeros(1, np.int64)], [np.zeros(0, np.int32)]
        for part in parts:
            keys.append(part.keys)
            starts.append(part.starts[1:] + sum(map(len, words)))
            words.append(part.words)
        return cls(np.concatenate(keys), np.concatenate(starts), np.concatenate(words))

    @property
    def sizes(self) -> Int64Array:
        return self.starts[1:] - self.starts[:-1] - HEADER

    def seen(self) -> Int64Array:
        """Return when each was last seen; 0 for the absent."""
        return _seen(self.starts, self.words)

    def restamp(self, seen: Int64Array) -> None:
        """Set when each was last seen. All must be rows."""
        _restamp(self.starts, self.words, seen)

    def pieces(self) -> Sequence[bytes]:
        data, ends = self.words.tobytes(), (self.starts * 4).tolist()
        return [data[ends[i] : ends[i + 1]] for i in range(len(self.keys))]

    def take(self, positions: Int64Array) -> "Records":
        taken = Records.blank(self.keys[positions], self.sizes[positions])
        fill(taken.starts, taken.words, self.words, self.starts[positions] + HEADER)
        return taken


@kernel
def fill(starts: Int64Array, words: Int32Array, source: Int32Array, offsets: Int64Array) -> None:
    """Copy each payload from its offset in `source`."""
    for i in range(len(offsets)):
        copy_words(source, offsets[i], words, starts[i] + HEADER, starts[i + 1] - starts[i] - HEADER)


@kernel
def _starts(sizes: Int64Array) -> Int64Array:
    starts = np.zeros(len(sizes) + 1, np.int64)
    for i in range(len(sizes)):
        starts[i + 1] = starts[i] + HEADER + sizes[i]
    return starts


@kernel
def _write_headers(keys: Int64Array, starts: Int64Array, words: Int32Array) -> None:
    for i in range(len(keys)):
        store_long(words, starts[i], keys[i])
        words[starts[i] + 2] = 4 * (starts[i + 1] - starts[i] - HEADER)


@kernel
def _walk(words: Int32Array) -> tuple[Int64Array, Int64Array]:
    """Stop at the end, or before the first record that does not fit."""
    count = at = 0
    while at + HEADER <= len(words) and words[at + 2] % 4 == 0 and 0 <= words[at + 2] // 4 <= len(words) - at - HEADER:
        at += HEADER + words[at + 2] // 4
        count += 1
    keys, starts = np.empty(count, np.int64), np.zeros(count + 1, np.int64)
    for i in range(count):
        keys[i] = load_long(words, starts[i])
        starts[i + 1] = starts[i] + HEADER + words[starts[i] + 2] // 4
    return keys, starts


@kernel
def _seen(starts: Int64Array, words: Int32Array) -> Int64Array:
    seen = np.zeros(len(starts) - 1, np.int64)
    for i in range(len(seen)):
        if starts[i + 1] - starts[i] > HEADER:
            seen[i] = load_long(words, starts[i] + HEADER) >> COUNT_BITS
    return seen


@kernel
def _restamp(starts: Int64Array, words: Int32Array, seen: Int64Array) -> None:
    for i in range(len(seen)):
        store_long(words, starts[i] + HEADER, seen[i] << COUNT_BITS)
