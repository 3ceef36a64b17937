import pytest

from fidstore.featurizer import Batch, CellError, Featurizer, InputError, Spec, fid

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


def test_many_dicts_with_lists_give_the_batch_of_their_parts():
    slots = {"tags": {"id": 1}, "seen": {"id": 2, "pooling": "none"}, "both": {"id": 3, "cross": ["tags", "seen"]}}
    featurizer = Featurizer(Spec.from_dict({"slots": slots}))
    rows = [{"tags": list("abc"[: n % 4]) if n < 900 else f"t{n}", "seen": list(range(n % 3))} for n in range(2500)]
    whole = featurizer(rows)
    expected = Batch.concatenate([featurizer(rows[start : start + 500]) for start in range(0, 2500, 500)])
    assert whole.fids.tolist() == expected.fids.tolist()
    assert whole.lengths.tolist() == expected.lengths.tolist()
    rows[2100]["seen"] = [object()]
    with pytest.raises(CellError, match='row 2100, column "seen"'):
        featurizer(rows)
