from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fidstore.featurizer import Featurizer, InputError
from fidstore.store import open_store
from fidstore.store.backup.values import export_values
from fidstore.store.backup.vectors import import_vectors
from fidstore.store.modes import MODES

from ...conftest import make_spec

LOG = [
    {"item": "007", "kind": "film"},
    {"item": "a,b", "kind": "book"},
    {"item": None},
    {"item": "007", "kind": "film"},
]


def learn(store, rows, **options):
    batch = Featurizer(store.spec, slots=["item"])(rows)
    store.update(batch, np.ones((len(batch.fids), store.spec.width)), **options)


@pytest.mark.parametrize("mode", MODES)
def test_each_value_comes_once_with_the_vector_of_a_lookup(memory_store, mode):
    item = {"id": 1, "mode": mode}
    if mode != "full":
        item["budget"] = "1MB"
    if mode == "semantic":
        item["companions"] = ["kind"]
    store = memory_store({"item": item, "kind": {"id": 2}})
    learn(store, LOG)
    pl.DataFrame(LOG).write_csv("log.csv")
    assert export_values(store, "out.parquet", "item", "log.csv") == (2, 0)
    written = pl.read_parquet("out.parquet")
    batch = Featurizer(store.spec, slots=["item"])(LOG[:2])
    assert written.drop("vector").rows() == [("007", batch.fids[0], True), ("a,b", batch.fids[1], True)]
    assert written["vector"].to_list() == store.lookup(batch).tolist()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", "new\r\nold\r\n"),
        ("list.csv", "new\nold"),
        ("slot.csv", "item\nnew\nold\n"),
        ("column.csv", "item_id\nnew\nold\n"),
        ("split.tsv", "n\titem_id\n1\tnew|old\n2\told\n"),
        ("lists.jsonl", '{"item_id": ["new", "old"]}\n{"n": 2}\n'),
    ],
)
def test_unknown_value_is_marked_and_has_its_initial_vector(fidstore, name, text):
    spec = make_spec({"item": {"id": 1, "column": "item_id", "split": "|"}})
    with open_store("data", spec) as store:
        initial = store.lookup(Featurizer(spec)([{"item_id": "new"}]))[0].tolist()
        learn(store, [{"item_id": "old"}])
    Path(name).write_text(text, newline="")
    ran = fidstore("export", "out.parquet", "--store", "data", "--slot", "item", "--values", name)
    assert "2 vectors. 1 of the values" in ran.out
    written = pl.read_parquet("out.parquet")
    assert written.select("value", "known").rows() == [("new", False), ("old", True)]
    assert written["vector"][0].to_list() == initial


def test_export_renews_no_row_and_can_be_imported(memory_store):
    store = memory_store({"item": {"id": 1}}, time="t", ttl="100s")
    learn(store, [{"item": "old"}], time=1000)
    learn(store, [{"item": "other"}], time=1090)
    Path("values.txt").write_text("old")
    export_values(store, "out.parquet", "item", "values.txt")
    batch = Featurizer(store.spec)([{"item": "old"}])
    assert store.explain(batch.fids[0]).age_seconds == 90
    copy = memory_store({"item": {"id": 1}})
    import_vectors(copy, "out.parquet", "item")
    np.testing.assert_array_equal(copy.lookup(batch), store.lookup(batch))


@pytest.mark.parametrize(
    ("path", "slot", "message"),
    [
        ("out.parquet", "price", "cross or a number"),
        ("out.parquet", "count", r"log.csv, row 2, column \"count\""),
        ("out.parquet", "item", 'no column "item"'),
        ("log.csv", "count", "file of values too"),
    ],
)
def test_what_cannot_be_exported_writes_nothing(memory_store, path, slot, message):
    store = memory_store({"item": {"id": 1}, "price": {"id": 2, "type": "number"}, "count": {"id": 3, "type": "int"}})
    Path("log.csv").write_text("price,count\n1,2\n3,many\n")
    with pytest.raises(InputError, match=message):
        export_values(store, path, slot, "log.csv")
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("log.csv", "price,count\n1,2\n3,many\n")]
