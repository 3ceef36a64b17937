import csv
import datetime
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fidstore.featurizer import Featurizer, InputError, fid, forking
from fidstore.featurizer.fids import hashing
from fidstore.featurizer.files import read_batches
from fidstore.featurizer.parsing import columns as picking
from fidstore.featurizer.parsing import scalars

from ..conftest import make_spec

WORDS = st.one_of(
    st.sampled_from(["NA", "null", "007", "1.0", "2024-01-01", " x", "a,b", '"q"', "#"]), st.text(max_size=6)
)
ITEMS = st.text("abc7", max_size=3)
FLOATS = st.one_of(st.floats(-1e15, 1e15), st.integers(-(2**52), 2**52).map(float))
COLUMNS = {
    "text": ({}, WORDS, pa.string()),
    "big": ({}, st.integers(-(2**63), 2**63 - 1), pa.int64()),
    "small": ({"type": "int"}, st.integers(-(2**31), 2**31 - 1), pa.int32()),
    "digits": ({"type": "int"}, st.sampled_from(["7", "007", "7.0", "-3", "+3", str(2**64)]), pa.string()),
    "float": ({}, FLOATS, pa.float64()),
    "word": ({"type": "bool"}, st.sampled_from(["TRUE", "no", " 1"]), pa.string()),
    "items": ({"max_length": 3}, st.lists(st.just("a"), max_size=1), pa.list_(pa.string())),
    "flag": ({}, st.booleans(), pa.bool_()),
    "truth": ({"type": "bool"}, st.booleans(), pa.bool_()),
    "number": ({"type": "number"}, st.floats(allow_nan=False, allow_infinity=False), pa.float64()),
    "tags": ({"split": "|"}, st.lists(ITEMS, max_size=4), pa.list_(pa.string())),
    "seen": ({"split": "|", "pooling": "none", "max_length": 2}, st.lists(st.integers(0, 9)), pa.list_(pa.int64())),
}
SLOTS = {name: {"id": number, **slot} for number, (name, (slot, _, _)) in enumerate(COLUMNS.items(), start=1)}
FEATURIZER = Featurizer(make_spec(SLOTS | {"cross": {"id": 99, "cross": ["tags", "number", "seen"]}}))
ROWS = st.lists(
    st.fixed_dictionaries({name: st.none() | cells for name, (_, cells, _) in COLUMNS.items()} | {"n": st.just(1)}),
    min_size=1,
    max_size=6,
)


def as_cell(value):
    if isinstance(value, list):
        return "|".join(map(str, value))
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return str(value).lower() if isinstance(value, bool) else value


def written(rows, table):
    pq.write_table(table, "rows.parquet")
    Path("rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    for name, opener, separator in [("rows.csv", open, ","), ("rows.tsv.gz", gzip.open, "\t")]:
        with opener(name, "wt", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=separator)
            writer.writeheader()
            writer.writerows({name: as_cell(value) for name, value in row.items()} for row in rows)
    return ["rows.parquet", "rows.jsonl", "rows.csv", "rows.tsv.gz"]


@settings(max_examples=100)
@given(ROWS)
def test_every_input_form_gives_the_same_fids(rows):
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    table = pa.table(
        {name: pa.array(cells, COLUMNS[name][2] if name in COLUMNS else None) for name, cells in columns.items()}
    )
    forms = {
        "absent keys": [{name: value for name, value in row.items() if value is not None} for row in rows],
        "columns": columns,
        "arrow": table,
        "arrow columns": dict(zip(table.column_names, table.columns, strict=True)),
        "polars": pl.DataFrame(table),
        "categories": pl.DataFrame(table).with_columns(pl.col("text", "digits").cast(pl.Categorical)),
        "pandas on arrow": table.to_pandas(types_mapper=pd.ArrowDtype),
        "pandas objects": pd.DataFrame(columns, dtype=object),
        "pandas on numpy": table.to_pandas().assign(big=pd.array(columns["big"], "Int64")),
        "numpy": columns | {name: np.array(columns[name], float) for name in ("small", "float", "number")},
    }
    batches = {form: FEATURIZER(data) for form, data in forms.items()}
    batches |= {file: next(read_batches(file, FEATURIZER)) for file in written(rows, table)}
    expected = FEATURIZER(rows)
    with pytest.MonkeyPatch.context() as patch:  # long columns take other paths
        patch.setattr(scalars, "_WORTH_A_SERIES", 0)
        patch.setattr(hashing, "_WORTH_A_SERIES", 0)
        patch.setattr(picking, "_BLOCK_ROWS", 2)
        patch.setattr(picking, "_FEW_CELLS", 0)
        batches |= {f"{form}, as if long": FEATURIZER(data) for form, data in (forms | {"rows": rows}).items()}
        patch.setattr(forking, "_forked", True)
        batches |= {f"{form}, as if forked": FEATURIZER(data) for form, data in (forms | {"rows": rows}).items()}
    for form, batch in batches.items():
        assert batch.split(batch.fids.tolist()) == expected.split(expected.fids.tolist()), form
        np.testing.assert_array_equal(batch.numbers, expected.numbers, form)


@pytest.mark.parametrize("count", [2, 3000])
@pytest.mark.parametrize(
    "last", ["x", None, 7, 7.0, 0.5, True, b"x", ["x", "y"], datetime.date(2024, 2, 1), np.str_("x")]
)
def test_one_other_cell_among_texts_is_read_by_the_rules(count, last):
    featurizer = Featurizer(make_spec(label="click"))
    rows = [{"user": None, "item": str(number)} for number in range(count)] + [{"item": "", "user": last}]
    batch, alone = featurizer(rows), featurizer({"user": [last], "item": [""]})
    assert batch[count:].fids.tolist() == alone.fids.tolist()
    assert batch[1:2].fids.tolist() == [fid(1, ""), fid(2, "1")]
    assert batch.labels is None
    with pytest.raises(InputError, match="Click"):
        featurizer([*rows, {"user": "a", "item": "b", "Click": 1}])
