import datetime
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from fidstore.featurizer import CellError, InputError, fid

from ..helpers import fids_by_slot, one_fid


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
