import gzip
import io
import os
import threading
import weakref
from pathlib import Path

import polars as pl
import pyarrow.csv
import pytest

from fidstore.featurizer import Featurizer, InputError
from fidstore.featurizer.files import read_batches

from ...conftest import make_spec

FEATURIZER = Featurizer(make_spec({"user": {"id": 1}, "price": {"id": 2, "type": "number"}}))
CLEAN = FEATURIZER([{"user": "007", "price": 10}, {"user": "a|b", "price": None}])


def read(content, name="rows.csv", featurizer=FEATURIZER, **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    first, *others = read_batches(name, featurizer, **options)
    return sum(others, first)


@pytest.mark.parametrize(
    "content",
    [
        "user,price\n007,10\na|b,\n",
        "user;price\n007;10\na|b;",
        '\ufeff"user","price"\r\n"007","10"\r\n"a|b",""\r\n',
        " Price \tUSER\tother\n10\t007\tx\n\ta|b\ty\n",
        "Clicks, by user\n\nuser,price\n\n007,10\n,\n  \na|b,\n\n",
        "Clicks,\n,\nuser,price\n007,10\na|b,\n",
        "price, user\n10, 007\n, a|b\n",
        "sep=;\nuser;price\n007;10\na|b;\n",
    ],
)
def test_file_as_people_save_it_reads_as_the_clean_one(content):
    assert read(content).fids.tolist() == CLEAN.fids.tolist()


def test_headerless_columns_are_named_by_position():
    featurizer = Featurizer(
        make_spec({"user": {"id": 1, "column": 1}, "price": {"id": 2, "column": "2", "type": "number"}})
    )
    assert read(gzip.compress(b"007\t10\na|b\t\n"), "rows.tsv.gz", featurizer).fids.tolist() == CLEAN.fids.tolist()


def test_one_column_file_is_not_split_at_its_cells_commas():
    featurizer = Featurizer(make_spec({"user": {"id": 1}}))
    assert (
        read("user\na,b\nc|d\n", featurizer=featurizer).fids.tolist()
        == featurizer({"user": ["a,b", "c|d"]}).fids.tolist()
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("rows.csv", "user,price\na,1\nb,12..5\n", 'rows.csv, row 2, column "price": "12..5" is not a number'),
        ("rows.csv", "user,prices\na,1\n", 'no column "price". Did you mean "prices"'),
        ("rows.csv", "user,price,user\na,1,b\n", 'more than one column "user"'),
        ("rows.csv", "user,price\na,1\nb,2,3\n", "line 3: 3 cells"),
        ("rows.csv", 'price,x,user\n1,x,"a\n2,x,b\n3,x,c\n', "takes in the 2 rows after it"),
        ("rows.csv", "", "is empty"),
        ("rows.csv", "user,price\né,1\n".encode("latin-1"), "not UTF-8"),
        ("rows.csv.gz", gzip.compress(b"user,price\n" + b"a,1\n" * 9999, mtime=0)[:-20], "cannot be read"),
        ("rows.parquet", "user,price\n", "cannot be read"),
        ("rows.jsonl", '{"user": 1, "price": 1}\n\n{"user": \n', "line 3: not valid JSON"),
        ("rows.jsonl", "[1]\n", "line 1: this is not a JSON object"),
        ("rows.jsonl", '{"user": 1, "cost": 1}\n', 'no column "price"'),
    ],
)
def test_bad_file_names_the_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_rows_are_counted_across_chunks_and_bad_ones_can_be_skipped():
    content = "user,price\n" + "someone-with-a-long-name,1\n" * 200_000 + "b,x\nc,2\n"
    skipped = []
    assert len(read(content, skip=skipped.append)) == 200_001
    assert [error.row for error in skipped] == [200_001]


@pytest.mark.parametrize("ending", [".csv", ".csv.gz", ".jsonl", ".parquet"])
def test_file_whose_name_is_not_utf8_is_read(ending):
    table = pl.DataFrame({"user": ["007", "a|b"], "price": [10, None]})
    parquet = io.BytesIO()
    table.write_parquet(parquet)
    content = {
        ".csv": table.write_csv(),
        ".csv.gz": gzip.compress(table.write_csv().encode()),
        ".jsonl": table.write_ndjson(),
        ".parquet": parquet.getvalue(),
    }
    assert read(content[ending], os.fsdecode(b"caf\xe9") + ending).fids.tolist() == CLEAN.fids.tolist()


def test_reader_does_not_end_while_another_thread_holds_its_python_callback(monkeypatch):
    """If one of Arrow's threads freed it while Python was exiting, the process would abort."""
    open_csv = pyarrow.csv.open_csv
    callbacks = []

    def open_and_hold(file, reading, parsing, converting):
        callbacks.append(weakref.ref(parsing.invalid_row_handler))
        held = [parsing.invalid_row_handler]
        threading.Timer(0.3, held.clear).start()  # as an Arrow thread that is slow to be scheduled
        try:
            return open_csv(file, reading, parsing, converting)
        finally:
            del parsing  # which the traceback would keep alive

    monkeypatch.setattr(pyarrow.csv, "open_csv", open_and_hold)
    with pytest.raises(InputError, match="line 3: 3 cells"):
        read("user,price\na,1\nb,2,3\n")
    assert [callback() for callback in callbacks] == [None]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.csv", 'user,price\nshort\n\n007,10\n  \n\n"a\nb",x\nb,2,3\na|b,\nshort\n'),
        ("rows.jsonl", '{\n{"user": "007", "price": 10}\n\n{"price": "x"}\n[]\n{"user": "a|b"}\n{"user'),
    ],
)
def test_row_that_cannot_be_cut_into_cells_can_be_skipped_and_keeps_its_place(name, content):
    skipped = []
    assert read(content, name, skip=skipped.append).fids.tolist() == CLEAN.fids.tolist()
    assert [error.row for error in skipped] == [1, 3, 4, 6]
