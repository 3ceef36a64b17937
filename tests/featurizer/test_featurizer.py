import pytest

from fidstore.featurizer import Featurizer, InputError, fid

from ..conftest import make_spec
from .helpers import fids_by_slot


def test_fids_come_slot_by_slot_in_id_order():
    batch = Featurizer(make_spec({"b": {"id": 9}, "a": {"id": 3, "split": "|"}}))({"a": ["x|y", "z"], "b": [1, 2]})
    assert batch.fids.tolist() == [fid(3, "x"), fid(3, "y"), fid(3, "z"), fid(9, "1"), fid(9, "2")]
    assert batch.lengths.tolist() == [[2, 1], [1, 1]]


def test_sequence_shares_a_slots_fids_and_keeps_the_last():
    slots = {"item": {"id": 2, "type": "int"}, "seen": {"share": "item", "pooling": "none", "max_length": 2}}
    got = fids_by_slot(slots, [{"item": 3, "seen": [1, "02", 3.0]}, {"item": 1}])
    assert got["seen"] == [[fid(2, "2"), got["item"][0][0]], []]


def test_context_is_the_same_as_repeating_it():
    slots = {"tags": {"id": 1}, "age": {"id": 2, "type": "number"}, "item": {"id": 3}}
    slots["x"] = {"id": 4, "cross": ["tags", "item"]}
    context, rows = {"tags": ["a", "b"], "age": 30}, [{"item": 1}, {"item": 2}, {"item": 3}]
    assert fids_by_slot(slots, rows, context=context) == fids_by_slot(slots, [row | context for row in rows])
    with pytest.raises(InputError, match="both"):
        fids_by_slot(slots, rows, context={"item": 1})
