import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fidstore.featurizer import Featurizer, InputError
from fidstore.featurizer.files import read_batches
from fidstore.featurizer.parsing.nested import MAX_DEPTH, MAX_KEYS, flatten

from ...conftest import make_spec

FLAT = {"context.a": ["x", None, None], "context.home.city": ["Oslo", None, None], "items.id": [[1, 2], [], [3]]}
NESTED = [
    {"context": {"a": "x", "home": {"city": "Oslo"}}, "items": [{"id": 1}, {"id": 2}]},
    {"context": {"a": None, "home": None}, "items": []},
    {"context": None, "items": [{"id": 3}]},
]
FEATURIZER = Featurizer(make_spec({name: {"id": number} for number, name in enumerate(FLAT, start=1)}))


def from_file(name, featurizer=FEATURIZER):
    (batch,) = read_batches(name, featurizer)
    return batch


@pytest.mark.parametrize(
    "form",
    [
        list,
        pl.DataFrame,
        pd.DataFrame,
        pa.Table.from_pylist,
        lambda rows: pa.Table.from_pylist(rows).to_pydict(),
        lambda rows: pa.Table.from_pylist(rows).to_pandas(),
    ],
)
def test_nested_rows_give_the_fids_of_flat_ones(form):
    assert FEATURIZER(form(NESTED)).fids.tolist() == FEATURIZER(FLAT).fids.tolist()


def test_nested_files_give_the_fids_of_flat_rows():
    pl.DataFrame(NESTED).write_ndjson("rows.jsonl")
    pl.DataFrame(NESTED).write_parquet("rows.parquet")
    for name in ("rows.jsonl", "rows.parquet"):
        assert from_file(name).fids.tolist() == FEATURIZER(FLAT).fids.tolist()
        with pytest.raises(InputError, match=r'no column "context\.home\.cty"\. Did you mean "context\.home\.city"'):
            from_file(name, Featurizer(make_spec({"context.home.cty": {"id": 1}})))


def test_key_of_a_parquet_map_is_a_path():
    column = pa.array([[("a", "x"), ("b", "y")], None], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table({"context": column}), "rows.parquet")
    featurizer = Featurizer(make_spec({"context.a": {"id": 1}}))
    assert from_file("rows.parquet", featurizer).fids.tolist() == featurizer({"context.a": ["x", None]}).fids.tolist()


def test_key_with_a_dot_comes_before_a_path_and_the_context_may_be_nested():
    featurizer = Featurizer(make_spec({"user.id": {"id": 1}, "item.id": {"id": 2}}))
    rows = [{"item.id": "a", "item": {"id": "other"}}, {"item": {"id": "b"}}]
    expected = featurizer({"user.id": ["u", "u"], "item.id": ["a", "b"]})
    assert featurizer(rows, context={"user": {"id": "u"}}).fids.tolist() == expected.fids.tolist()


def test_flattening_finds_the_paths_that_are_read():
    assert flatten({name: [row[name] for row in NESTED] for name in NESTED[0]}) == FLAT
    assert list(flatten({"user": [{"id": 1}]}, whole=["user"])) == ["user"]


def test_flattening_is_bounded():
    deep = 1
    for _ in range(50):
        deep = {"a": deep}
    scores = [{f"item{number}": 1} for number in range(MAX_KEYS + 1)]
    assert list(flatten({"a": [deep]})) == [".".join("a" * (MAX_DEPTH + 1))]
    assert flatten({"scores": scores}) == {"scores": scores}
