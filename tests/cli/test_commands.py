import json
import os
import shlex
import socket
import statistics
import subprocess
import sys
from pathlib import Path

import httpx2
import numpy as np
import polars as pl
import pytest

from fidstore.featurizer import Spec, fid
from fidstore.store import open_store

from ..servers import ROOT, free_port, served

SPEC = ROOT / "examples" / "simulation.toml"


def test_help_imports_nothing_heavy():
    code = "import sys, fidstore.cli; sys.exit(bool({'numpy', 'torch', 'polars'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_init_prints_a_spec_that_fids_reads(fidstore, clicks):
    Path("spec.toml").write_text(fidstore("init", "clicks.csv", "--label", "click", "--ignore", "device,price").out)
    spec = Spec.load("spec.toml")
    assert (spec.name, list(spec.slots)) == ("clicks", ["user_id", "item_id", "category"])
    printed = [json.loads(line) for line in fidstore("fids", "clicks.csv", "--spec", "spec.toml").out.splitlines()]
    assert [row["item_id"] for row in printed] == [[str(fid(2, item))] for item in clicks["item_id"]]


def test_fit_writes_edges_and_keeps_comments(fidstore, clicks):
    Path("spec.toml").write_text('# mine\n[slots.price]\nid = 1\ntype = "number"\nencoder = "quantile"\n')
    text = fidstore("fit", "clicks.csv", "--spec", "spec.toml").out
    assert text.startswith("# mine")
    assert len(Spec.loads(text).features[0].encoder.edges) == 31


def test_file_name_that_is_not_utf8_works_in_every_command_that_reads_rows(fidstore, clicks):
    file, spec, store, report = (os.fsdecode(b"caf\xe9" + end) for end in (b".csv", b".toml", b"-data", b".html"))
    clicks.head(300).write_csv("clicks.csv")
    Path("clicks.csv").rename(file)
    Path(spec).write_text(fidstore("init", file, "--label", "click").out)
    assert Spec.load(spec).name == r"caf\xe9"
    assert fidstore("fit", file, "--spec", spec).out == Path(spec).read_text()
    assert len(fidstore("fids", file, "--spec", spec).out.splitlines()) == 300
    training = ["train", file, "--label", "click", "--model", "lr", "--store", store, "--report", report, "--json"]
    assert json.loads(fidstore(*training).out)["name"] == r"caf\xe9"
    assert Path(report).read_text().startswith("<!doctype html>")
    assert len(fidstore("predict", file, "--store", store, "--name", file[:4]).out.splitlines()) == 300
    assert "already has" in fidstore("apply", spec, "--store", store).out
    assert r"caf\xe9.csv has no column" in fidstore("init", file, "--label", "clik", fails=True).err


@pytest.mark.parametrize("ending", [".csv.gz", ".parquet"])
def test_file_name_that_is_not_utf8_works_in_simulate_export_and_import(fidstore, ending):
    log, backup, vectors = (os.fsdecode(b"caf\xe9") + end for end in (ending, ".backup", ".vectors.parquet"))
    fidstore("simulate", "--out", log, "--rows", "300")
    fidstore("train", log, "--label", "click", "--model", "lr")
    with open_store("fidstore-data") as store:
        rows = len(store)
    assert fidstore("export", backup).out == f"Exported {rows:,} rows.\n"
    assert fidstore("import", backup, "--store", "copy").out.startswith(f"Imported {rows:,} rows")
    written = fidstore("export", vectors, "--slot", "device").out
    assert fidstore("import", vectors, "--slot", "device").out == written.replace("Wrote", "Assigned")


def test_serve_columns_needs_no_spec_and_keeps_its_rows():
    with served("--columns", "user,item") as (url, process):
        assert url.startswith("http://127.0.0.1:")
        body = {"rows": [{"user": "a"}], "gradients": {"user": [[1] * 16]}}
        assert httpx2.post(f"{url}/v1/gradients", json=body).json()["rows_created"] == 1
        process.terminate()
        assert (process.wait(30), process.stderr.read()) == (0, "")
    with open_store("fidstore-data") as store:
        assert len(store) == 1


def test_import_assigns_a_slots_vectors_or_nothing(fidstore):
    Path("spec.toml").write_text('dim = 2\n[slots.item]\nid = 3\ntype = "int"')
    pl.DataFrame({"id": ["07", "8"], "vector": [[1.0, 2.0], [3.0, np.nan]]}).write_parquet("bad.parquet")
    pl.DataFrame({"id": ["07"], "vector": [[5.0, 6.0]]}).write_parquet("good.parquet")
    pl.DataFrame({"fid": [fid(3, "9")], "vector": [[7.0, 8.0]]}).write_parquet("fids.parquet")
    assert "row 2" in fidstore("import", "bad.parquet", "--slot", "item", "--spec", "spec.toml", fails=True).err
    for file in ("good.parquet", "fids.parquet"):
        fidstore("import", file, "--slot", "item")
    with open_store("fidstore-data") as store:
        assert (store.lookup([fid(3, "7"), fid(3, "9")]).tolist(), len(store)) == ([[5, 6], [7, 8]], 2)


def test_demo_trains_a_given_store(fidstore):
    out = fidstore("demo", "--rows", "10000", "--store", "data").out
    assert float(next(line for line in out.splitlines() if line.startswith("AUC")).split()[1]) > 0.6


def test_demo_raises_the_served_click_rate_and_its_advice_works(fidstore):
    out = fidstore("demo", "--rows", "5000").out
    rounds = [[float(cell.rstrip("%")) for cell in line.split()[1:]] for line in out.splitlines() if "%" in line]
    served_rate, at_random, at_best = map(statistics.mean, zip(*rounds[2:], strict=True))
    assert max(rounds[0][0], at_random) + 4 < served_rate < at_best
    serve, curl, train = (shlex.split(line) for line in out.splitlines() if line.startswith("  ") and "%" not in line)
    with served(*serve[2:]) as (url, _):
        assert 0 < httpx2.post(f"{url}/v1/predict", content=curl[-1], timeout=60).json()["probabilities"][0] < 1
    assert "AUC" in fidstore(*train[1:]).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent.csv --label click", "no such file"),
        ("train clicks.csv", "give --label"),
        ("train clicks.csv --label clik", 'Did you mean "click"'),
        ("train clicks.csv --label device", "is not a label"),
        ("train clicks.csv --label click --model deep", 'Did you mean "deepfm"'),
        ("train clicks.csv --label click --device abacus", "cannot be used"),
        ("train clicks.csv --label click --negative-rate 0", "negative_rate"),
        ("train clicks.csv --label click --predictions no/folder", "No such file"),
        ("train clicks.csv --label click --predictions ./clicks.csv", "overwrite"),
        ("train clicks.csv --label click --store redis://127.0.0.1:{closed}", "not available"),
        ("train clicks.csv --label click --store http://127.0.0.1:{closed}", "not available"),
        ("train clicks.csv --label click --store mysql://x", "no store of the kind"),
        ("train clicks.csv --label click --store localhost:6379", "redis://localhost:6379"),
        ("serve --columns a,a", "twice"),
        ("train clicks.csv --spec bad.toml", 'Did you mean "ttl"'),
        ("train clicks.csv --spec {spec} --label device", 'has label "click"'),
        ("train late.csv --spec {spec}", 'late.csv, row 60001, column "price"'),
        ("train future.csv --spec {spec}", "future"),
        ("train empty.csv --spec {spec}", "no rows"),
        ("fids clicks.csv --spec absent.toml", "absent.toml"),
        ("predict clicks.csv", "no store yet"),
        ("serve", "Give a spec"),
        ("serve --columns a --host 0.0.0.0", "FIDSTORE_TOKEN"),
        ("serve --columns a --port {taken}", "Cannot listen"),
        ("serve --columns a --port 0 --store redis://127.0.0.1:{closed}", "not available"),
    ],
)
def test_bad_input_gets_one_message_and_makes_no_store(fidstore, clicks, arguments, message):
    header, rows = Path("clicks.csv").read_text().split("\n", 1)
    Path("bad.toml").write_text('tll = "1d"')
    Path("empty.csv").write_text(header)
    Path("late.csv").write_text(f"{header}\n{rows * 20}1,1,u,i,c,d,12..5\n")
    Path("future.csv").write_text(f"{header}\n{rows}1,9999999999,u,i,c,d,1\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        values = {"closed": free_port(), "taken": taken.getsockname()[1], "spec": SPEC}
        words = [word.format(**values) for word in arguments.replace("serve", "serve --port 0").split()]
        ran = fidstore(*words, fails=True)
    assert message in ran.err.splitlines()[-1]
    assert (ran.out, Path("fidstore-data").exists()) == ("", False)
