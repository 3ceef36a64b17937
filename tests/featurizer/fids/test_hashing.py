import hashlib

import numpy as np
import polars as pl
import pytest
from cityhash import CityHash64

from fidstore.featurizer import Featurizer
from fidstore.featurizer.fids.hashing import hash_columns, seeded

from ...conftest import make_spec

# From the table of 300 expected results in city-test.cc of CityHash v1.1 (Google, Inc.; MIT licence): some entries
# of CityHash64, and the SHA-256 of each whole column as little-endian words.
GOOGLES_ENTRIES = {
    0: 0x9AE16A3B2F90404F,
    1: 0x541150E87F415E96,
    8: 0xA0F10149A0E538D6,
    17: 0x6ABBFDE37EE03B5B,
    33: 0xC5DC19B876D37A80,
    65: 0x105191E0EC8F7F60,
    299: 0x5FB5E48AC7B7FA4F,
}
GOOGLES_HASHES = "06dd5d36f204edc33147af1cdb9da6d5aeb837d285b0a8512fd644901f6f453d"
GOOGLES_SEEDED_HASHES = "55b1064948200f4b086b5341405b513541018d15acb238b14f90e7b8dc2c8353"
GOOGLES_SEED = 1234567


def googles_inputs():
    """Make the inputs of that table: slices of a pseudorandom megabyte, and then all of it."""
    multiplier = 0xC3A5C85C97CB3127
    mask = 2**64 - 1
    first = 9
    second = 777
    data = bytearray(2**20)
    for position in range(len(data)):
        first = (first + second) & mask
        second = (second + first) & mask
        first = (first ^ first >> 41) * multiplier & mask
        second = ((second ^ second >> 41) * multiplier + position) & mask
        data[position] = second >> 37 & 255
    return [bytes(data[length**2 : length**2 + length]) for length in range(299)] + [bytes(data)]


def sha256(hashes):
    return hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()


def test_hash_matches_googles_vectors():
    (hashes,) = hash_columns([googles_inputs()])
    assert {entry: int(hashes[entry]) for entry in GOOGLES_ENTRIES} == GOOGLES_ENTRIES
    assert sha256(hashes) == GOOGLES_HASHES
    assert sha256(seeded(hashes, np.uint64(GOOGLES_SEED))) == GOOGLES_SEEDED_HASHES


def test_columns_and_lists_hash_alike_at_every_length():
    texts = ["".join(chr(33 + (7 * at + length) % 600) for at in range(length)) for length in range(300)]
    # Only a long Series goes to polars' own CityHash.
    from_list, from_column = hash_columns([texts, pl.Series(texts * 10)])
    assert from_list.tolist() * 10 == from_column.tolist()
    assert from_list[0] == 0x9AE16A3B2F90404F


@pytest.mark.parametrize("slot_id", [1, 2, 32_767])
def test_fid_follows_the_formula(slot_id):
    texts = [f"a long common start, then {number} é" for number in range(200)]
    got = Featurizer(make_spec({"x": {"id": slot_id}}))({"x": texts}).fids
    assert got.dtype == np.int64
    assert got.tolist() == [(slot_id << 48) | (CityHash64(text.encode()) & (2**48 - 1)) for text in texts]
    assert len(set(got.tolist())) == 200
