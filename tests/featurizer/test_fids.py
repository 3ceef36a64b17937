import csv
import datetime
import itertools
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from cityhash import CityHash64, CityHash64WithSeed

from fidstore.featurizer import CellError, Featurizer, InputError, LimitError, Spec, fid
from fidstore.featurizer.fids.hashing import hash_columns, seeded

from ..conftest import make_spec


def fids_by_slot(slots, rows, **options):
    batch = Featurizer(make_spec(slots))(rows, **options)
    return batch.split(batch.fids.tolist())


def one_fid(value, **slot):
    return fids_by_slot({"x": {"id": 7, **slot}}, [{"x": value}])["x"][0][0]


def test_hash_matches_googles_vectors(real_data):
    data = (real_data / "cityhash64_input.bin").read_bytes()
    with (real_data / "cityhash64_vectors.csv").open() as file:
        cases = [{key: int(value) for key, value in row.items()} for row in csv.DictReader(file)]
    (hashes,) = hash_columns([[data[case["offset"] : case["offset"] + case["length"]] for case in cases]])
    assert len(cases) == 300
    assert hashes.tolist() == [case["cityhash64"] for case in cases]
    assert seeded(hashes, np.uint64(1234567)).tolist() == [case["cityhash64_with_seed"] for case in cases]


def test_columns_and_lists_hash_alike_at_every_length():
    texts = ["".join(chr(33 + (7 * at + length) % 600) for at in range(length)) for length in range(300)]
    from_list, from_column = hash_columns([texts, pl.Series(texts)])
    assert from_list.tolist() == from_column.tolist()
    assert from_list[0] == 0x9AE16A3B2F90404F


@pytest.mark.parametrize("slot_id", [1, 2, 32_767])
def test_fid_follows_the_formula(slot_id):
    texts = [f"a long common start, then {number} é" for number in range(200)]
    got = Featurizer(make_spec({"x": {"id": slot_id}}))({"x": texts}).fids
    assert got.dtype == np.int64
    assert got.tolist() == [(slot_id << 48) | (CityHash64(text.encode()) & (2**48 - 1)) for text in texts]
    assert len(set(got.tolist())) == 200


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("007", ["007", b"007"]),
        ("NA", ["NA"]),
        (" a ", [" a ", np.str_(" a ")]),
        ("42", [42, 42.0, "42", np.int8(42), np.uint64(42), np.float32(42), Decimal("42.00")]),
        ("0", [0, -0.0]),
        (str(2**31), [2**31, float(2**31)]),
        (str(2**70), [2**70]),
        ("1.5e-05", [1.5e-05, np.float64(0.000015)]),
        ("true", [True, np.True_]),
        ("2024-02-01", [datetime.date(2024, 2, 1), np.datetime64("2024-02-01")]),
        ("", [None, math.nan, "", [], pd.NA, pd.NaT]),
    ],
)
def test_value_becomes_its_text(text, values):
    assert {one_fid(value) for value in values} == {fid(7, text)}


@pytest.mark.parametrize(
    ("kind", "text", "values"),
    [
        ("int", "42", ["42.0", "042", " 42", "+42", "4.2e1", 42.0]),
        ("int", "9007199254740993", ["9007199254740993"]),
        ("bool", "true", ["TRUE", "yes", 1, 1.0, True]),
        ("bool", "false", ["False", "0", 0]),
        ("number", "b21", ["100", "100,0", "1e2", 100, 100.0]),
        ("number", "b503791", [math.inf, 10**400, "inf"]),
        ("number", "f-64", [1e-300]),
        ("number", "", ["", "nan", None]),
    ],
)
def test_typed_slot_parses_first(kind, text, values):
    assert {one_fid(value, type=kind) for value in values} == {fid(7, text)}


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("text", 2.0**53),
        ("int", 2.0**53),
        ("int", "1e17"),
        ("int", "1.5"),
        ("int", "1e999999999"),
        ("int", True),
        ("bool", "maybe"),
        ("number", "12..5"),
        ("number", "1_0"),
        ("number", "1,234"),
        ("number", [1]),
        ("text", {"a": 1}),
        ("text", [["nested"]]),
    ],
)
def test_unreadable_cell_names_its_row_and_column(kind, value):
    with pytest.raises(CellError, match='row 2, column "x"'):
        fids_by_slot({"x": {"id": 1, "type": kind}}, [{}, {"x": None}, {"x": value}])


def test_text_that_is_not_unicode_is_refused():
    with pytest.raises(InputError, match="Unicode"):
        one_fid("\ud800")


def test_small_log_buckets_cannot_collide_with_large_ones():
    values = [-3, -2, -1.5, -1, -0.5, 0, 0.01, 0.5, 1, 1.5, 2, 2.5, 3, 5, 10, None]
    assert len({one_fid(value, type="number") for value in values}) == len(values)


def test_fids_come_slot_by_slot_in_id_order():
    batch = Featurizer(make_spec({"b": {"id": 9}, "a": {"id": 3, "split": "|"}}))({"a": ["x|y", "z"], "b": [1, 2]})
    assert batch.fids.tolist() == [fid(3, "x"), fid(3, "y"), fid(3, "z"), fid(9, "1"), fid(9, "2")]
    assert batch.lengths.tolist() == [[2, 1], [1, 1]]


def test_sequence_shares_a_slots_fids_and_keeps_the_last():
    slots = {"item": {"id": 2, "type": "int"}, "seen": {"share": "item", "pooling": "none", "max_length": 2}}
    got = fids_by_slot(slots, [{"item": 3, "seen": [1, "02", 3.0]}, {"item": 1}])
    assert got["seen"] == [[fid(2, "2"), got["item"][0][0]], []]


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


@pytest.mark.parametrize("key", ["userId", "USER_ID", "user id", "usr_id"])
def test_near_miss_of_an_absent_column_is_an_error(key):
    featurizer = Featurizer(Spec.for_columns(["user_id"]))
    for rows in ([{"user_id": 1}, {key: 2}], {key: [2]}, pl.DataFrame({key: [2]})):
        with pytest.raises(InputError, match=key):
            featurizer(rows)


def test_other_keys_are_left_alone():
    batch = Featurizer(Spec.for_columns(["user_id", "C1"]))([{"user_ip": 1, "C11": 2}, {"user_id": None, "userId": 3}])
    assert batch.fids.tolist() == [fid(1, "")] * 2 + [fid(2, "")] * 2


def test_context_is_the_same_as_repeating_it():
    slots = {"tags": {"id": 1}, "age": {"id": 2, "type": "number"}, "item": {"id": 3}}
    slots["x"] = {"id": 4, "cross": ["tags", "item"]}
    context, rows = {"tags": ["a", "b"], "age": 30}, [{"item": 1}, {"item": 2}, {"item": 3}]
    assert fids_by_slot(slots, rows, context=context) == fids_by_slot(slots, [row | context for row in rows])
    with pytest.raises(InputError, match="both"):
        fids_by_slot(slots, rows, context={"item": 1})


@pytest.mark.parametrize("rows", ["text", None, [1], {"user": "one row"}, {"user": [1], "item": [1, 2]}])
def test_malformed_rows_are_refused(rows):
    with pytest.raises(InputError):
        Featurizer(make_spec())(rows)


def test_tensors_and_tables_with_unused_odd_columns_are_rows_too():
    featurizer, odd = Featurizer(make_spec(), slots="user"), pa.array([(1, 2, 3)], pa.month_day_nano_interval())
    for rows in ({"user": torch.tensor([7])}, [{"user": np.array(7)}], pa.table({"user": [7], "odd": odd})):
        assert featurizer(rows).fids.tolist() == [fid(1, "7")]
