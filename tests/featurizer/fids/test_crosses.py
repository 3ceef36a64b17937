import itertools

import pytest
from cityhash import CityHash64, CityHash64WithSeed

from fidstore.featurizer import Featurizer, LimitError

from ...conftest import make_spec
from ..helpers import fids_by_slot


def test_cross_is_cityhash_seeded_with_the_part_before():
    slots = {
        "a": {"id": 1},
        "b": {"id": 2},
        "c": {"id": 3, "pooling": "none"},
        "x": {"id": 4, "cross": ["a", "b", "c"]},
    }
    rows = [{"a": ["p", "q"], "b": ["r", "s", "t"], "c": ["u"]}, {"a": "p", "b": "r"}, {"b": "s", "c": ["u", "v"]}]
    parts = [(["p", "q"], ["r", "s", "t"], ["u"]), (["p"], ["r"], [""]), ([""], ["s"], ["u", "v"])]
    expected = [
        [
            4 << 48 | CityHash64WithSeed(c, CityHash64WithSeed(b, CityHash64(a))) % 2**48
            for a, b, c in itertools.product(*row)
        ]
        for row in parts
    ]
    assert fids_by_slot(slots, rows)["x"] == expected
    assert Featurizer(make_spec(slots), slots=["x"])(rows).fids.tolist() == [*itertools.chain(*expected)]


def test_cross_is_unambiguous():
    slots = {"a": {"id": 1}, "b": {"id": 2}, "x": {"id": 3, "cross": ["a", "b"]}}
    crossed = fids_by_slot(slots, {"a": ["a_b", "a", "c", "ab", ""], "b": ["c", "b_c", "a_b", "", "ab"]})["x"]
    assert len({row[0] for row in crossed}) == 5


def test_huge_list_or_cross_is_refused():
    slots = {"a": {"id": 1}, "b": {"id": 2}, "x": {"id": 3, "cross": ["a", "b"]}}
    for row in ({"a": ["v"] * 10_001}, {"a": ["v"] * 200, "b": ["w"] * 200}):
        with pytest.raises(LimitError):
            fids_by_slot(slots, [row])
