"""Packed records: the one form in which embedding rows are logged, stored and exported.

Records lie end to end in an array of 32-bit words, all little-endian. Sizes and offsets in the code count words.

    |<---------- HEADER ---------->|<------------------------ payload ------------------------->|
    | key (int64) | length (int32) | stamp (int64) | weights | optimizer state | counts, if any |
                                   |<--- STAMP --->|

The length is that of the payload, in bytes. The payload's size tells the three kinds of record apart:

    size 0          absent: the key was erased, or is known not to exist
    size STAMP      waiting: the FID has occurred, but fewer than `min_count` times
    larger          an embedding row as drawn above, or a stamp and a page of mode `tiered`

A stamp has two fields. Its top 48 bits are the time last seen, in milliseconds. Its low 16 bits are the occurrences so
far of a waiting FID, and 0 in an embedding row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...common.arrays import Int32Array, Int64Array
from ...common.errors import DamagedData
from ...common.jit import kernel
from ..jit.bits import load_int64, store_int64
from ..jit.simd import copy_words

WORD_BYTES = 4
HEADER = 3  # words
STAMP = 2  # words
COUNT_BITS = 16  # the low bits of a stamp, which hold a waiting FID's occurrences
COUNT_MASK = (1 << COUNT_BITS) - 1
NO_KEYS = np.zeros(0, np.int64)

_LENGTH = 2  # the word of the header that holds the payload's length
_DAMAGED = "The stored rows are damaged. Restore them from a backup."


class Records(NamedTuple):
    """A batch of packed records. Record i has the key `keys[i]`, and is `words[starts[i] : starts[i + 1]]`."""

    keys: Int64Array
    starts: Int64Array
    words: Int32Array

    @classmethod
    def blank(cls, keys: Int64Array, sizes: Int64Array) -> "Records":
        """Return records with their headers written, and uninitialised payloads of these sizes."""
        starts = _starts(sizes)
        records = cls(keys, starts, np.empty(starts[-1], np.int32))
        _write_headers(*records)
        return records

    @classmethod
    def absent(cls, keys: Int64Array) -> "Records":
        """Return records without payloads. Writing them erases the keys."""
        return cls.blank(keys, np.zeros(len(keys), np.int64))

    @classmethod
    def of(cls, keys: Int64Array, payloads: Sequence[bytes]) -> "Records":
        """Pack keys and their payloads into records."""
        lengths = np.fromiter(map(len, payloads), np.int64, len(keys))
        if (lengths % WORD_BYTES).any():
            raise DamagedData(_DAMAGED)
        sizes = lengths // WORD_BYTES
        records = cls.blank(keys, sizes)
        source = np.frombuffer(bytearray().join(payloads), np.int32)
        copy_payloads(records.starts, records.words, source, np.cumsum(sizes) - sizes)
        return records

    @classmethod
    def parse(cls, data: bytes | bytearray) -> "Records":
        """Split packed bytes into records. A bytearray is used in place, and not copied."""
        writable = data if isinstance(data, bytearray) else bytearray(data)
        words = np.frombuffer(writable, np.int32, len(data) // WORD_BYTES)
        keys, starts = _read_headers(words)
        if starts[-1] * WORD_BYTES != len(data):
            raise DamagedData(_DAMAGED)
        return cls(keys, starts, words)

    @classmethod
    def join(cls, parts: Sequence["Records"]) -> "Records":
        """Concatenate batches of records."""
        if len(parts) == 1:
            return parts[0]
        keys = [NO_KEYS]
        starts = [np.zeros(1, np.int64)]
        words = [np.zeros(0, np.int32)]
        words_so_far = 0
        for part in parts:
            keys.append(part.keys)
            starts.append(part.starts[1:] + words_so_far)
            words.append(part.words)
            words_so_far += len(part.words)
        return cls(np.concatenate(keys), np.concatenate(starts), np.concatenate(words))

    @property
    def sizes(self) -> Int64Array:
        """The size of each payload, in words."""
        return self.starts[1:] - self.starts[:-1] - HEADER

    def weight_offsets(self) -> Int64Array:
        """Return where each embedding row's weights start in `words`, or -1 if the record is absent or waiting."""
        return _weight_offsets(self.starts)

    def last_seen(self) -> Int64Array:
        """Return when each record was last seen, in milliseconds. That is 0 for an absent one."""
        return _seen(self.starts, self.words)

    def restamp(self, seen: Int64Array) -> None:
        """Set when each record was last seen, in place. All must be embedding rows."""
        _restamp(self.starts, self.words, seen)

    def take(self, indices: Int64Array) -> "Records":
        """Return a copy of the records at these indices."""
        taken = Records.blank(self.keys[indices], self.sizes[indices])
        copy_payloads(taken.starts, taken.words, self.words, self.starts[indices] + HEADER)
        return taken


NO_RECORDS = Records(NO_KEYS, np.zeros(1, np.int64), np.zeros(0, np.int32))


@kernel
def copy_payloads(starts: Int64Array, words: Int32Array, source: Int32Array, offsets: Int64Array) -> None:
    """Fill blank records: payload i is copied from `source[offsets[i]:]`."""
    for i in range(len(offsets)):
        copy_words(source, offsets[i], words, starts[i] + HEADER, starts[i + 1] - starts[i] - HEADER)


@kernel
def _starts(sizes: Int64Array) -> Int64Array:
    starts = np.zeros(len(sizes) + 1, np.int64)
    for i in range(len(sizes)):
        starts[i + 1] = starts[i] + HEADER + sizes[i]
    return starts


@kernel
def _weight_offsets(starts: Int64Array) -> Int64Array:
    offsets = np.empty(len(starts) - 1, np.int64)
    for i in range(len(offsets)):
        after_stamp = starts[i] + HEADER + STAMP
        offsets[i] = after_stamp if starts[i + 1] > after_stamp else -1
    return offsets


@kernel
def _write_headers(keys: Int64Array, starts: Int64Array, words: Int32Array) -> None:
    for i in range(len(keys)):
        store_int64(words, starts[i], keys[i])
        words[starts[i] + _LENGTH] = WORD_BYTES * (starts[i + 1] - starts[i] - HEADER)


@kernel
def _read_headers(words: Int32Array) -> tuple[Int64Array, Int64Array]:
    """Return the keys and starts of the records, up to the first one whose length is impossible."""
    count = 0
    at = 0
    while at + HEADER <= len(words):
        length = words[at + _LENGTH]
        end = at + HEADER + length // WORD_BYTES
        if length < 0 or length % WORD_BYTES != 0 or end > len(words):
            break
        at = end
        count += 1

    keys = np.empty(count, np.int64)
    starts = np.zeros(count + 1, np.int64)
    for i in range(count):
        keys[i] = load_int64(words, starts[i])
        starts[i + 1] = starts[i] + HEADER + words[starts[i] + _LENGTH] // WORD_BYTES
    return keys, starts


@kernel
def _seen(starts: Int64Array, words: Int32Array) -> Int64Array:
    seen = np.zeros(len(starts) - 1, np.int64)
    for i in range(len(seen)):
        if starts[i + 1] - starts[i] > HEADER:
            seen[i] = load_int64(words, starts[i] + HEADER) >> COUNT_BITS
    return seen


@kernel
def _restamp(starts: Int64Array, words: Int32Array, seen: Int64Array) -> None:
    for i in range(len(seen)):
        store_int64(words, starts[i] + HEADER, seen[i] << COUNT_BITS)
