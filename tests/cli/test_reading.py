"""Each command reads a log as its owner saved it, and gives what it gives for the same rows in a plain CSV."""

import json
import subprocess
import tomllib
import zipfile
from pathlib import Path

import httpx2
import numpy as np
import polars as pl
import pytest

from ..servers import FIDSTORE, served
from .train.runs import COUNTING, TIMED, has_learned_each_once, interrupted_after, numbered, shows, train

STORE = "./fidstore-data"


@pytest.fixture
def log():
    random = np.random.default_rng(0)
    items = random.integers(30, size=1500)
    return pl.DataFrame(
        {
            "click": (random.random(1500) < np.where(items % 2, 0.8, 0.1)).astype(int),
            "user": [f"é{user}" for user in random.integers(60, size=1500)],
            "item": [f"i{item}" for item in items],
        }
    )


def write_parts(rows, folder, by, name="part-0.parquet"):
    for (value,), part in rows.group_by(by):
        Path(folder, f"{by}={value}").mkdir(parents=True, exist_ok=True)
        part.drop(by).write_parquet(Path(folder, f"{by}={value}", name))
    Path(folder, "_SUCCESS").touch()


def predicted(fidstore, *arguments):
    return np.loadtxt(fidstore("predict", *arguments).out.splitlines())


@pytest.mark.parametrize(("separator", "encoding"), [("::", "cp1252"), (" ", "utf-16")])
def test_spec_remembers_the_separator_and_the_encoding(fidstore, log, separator, encoding):
    log.write_csv("plain.csv")
    with zipfile.ZipFile("log.zip", "w") as archive:
        archive.writestr("log.dat", log.write_csv().replace(",", separator).encode(encoding))
    assert "--encoding" in fidstore("train", "log.zip", "--label", "click", fails=True).err
    assert "--separator" in fidstore("init", "log.zip", "--label", "click", "--encoding", encoding, fails=True).err
    options = ["--label", "click", "--separator", separator, "--encoding", encoding]
    Path("spec.toml").write_text(fidstore("init", "log.zip", *options).out)
    assert train(fidstore, "log.zip", *options)["rows"] == 1500
    assert train(fidstore, "log.zip", *options)["learned_before"] == 1500

    as_plain = ["plain.csv", "--separator", ",", "--encoding", "utf-8"]
    np.testing.assert_array_equal(predicted(fidstore, "log.zip"), predicted(fidstore, *as_plain))
    assert (
        fidstore("fids", "log.zip", "--spec", "spec.toml").out == fidstore("fids", *as_plain, "--spec", "spec.toml").out
    )
    assert json.loads(fidstore("evaluate", "log.zip", "--by", "user", "--json").out)["auc"] > 0.8


def test_nested_json_is_learned_by_dotted_path(fidstore, log):
    nested = log.select(user=pl.struct(id="user"), event=pl.struct("click", item=pl.struct(id="item")))
    nested.write_ndjson("log.jsonl")
    nested.write_parquet("log.parquet")
    for name in ("log.jsonl", "log.parquet"):
        assert list(tomllib.loads(fidstore("init", name, "--label", "event.click").out)["slots"]) == [
            "user.id",
            "event.item.id",
        ]
    assert train(fidstore, "log.jsonl", "--label", "event.click")["auc"] > 0.7
    scores = predicted(fidstore, "log.jsonl")
    np.testing.assert_array_equal(scores, predicted(fidstore, "log.parquet"))

    first = nested.row(0, named=True)
    with served() as (url, _):
        for body in ({"rows": [first]}, {"context": {"user": first["user"]}, "rows": [{"event": first["event"]}]}):
            reply = httpx2.post(f"{url}/v1/predict", json=body, timeout=120).json()
            assert reply["probabilities"] == pytest.approx(scores[:1], abs=1e-6)


def test_folder_and_its_glob_give_the_partition_a_slot_and_the_namespace_a_name(fidstore, log):
    write_parts(log.with_columns(country=pl.Series(["fr", "jp"] * 750)), "parts", "country")
    globbed = sorted(Path().glob("parts/*/*.parquet"))
    spec = fidstore("init", "parts", "--label", "click").out
    assert spec == fidstore("init", *globbed, "--label", "click").out
    assert list(tomllib.loads(spec)["slots"]) == ["user", "item", "country"]
    result = train(fidstore, *globbed, "--label", "click")
    assert (result["name"], result["rows"]) == ("parts", 1500)
    assert train(fidstore, "parts", "--label", "click")["learned_before"] == 1500
    np.testing.assert_array_equal(predicted(fidstore, "parts"), predicted(fidstore, *globbed))
    assert json.loads(fidstore("evaluate", *globbed, "--json").out)["rows"] == 1500


def test_new_parts_are_learned_once_wherever_they_sort(fidstore, clicks):
    rows = numbered(clicks)
    Path("timed.toml").write_text(TIMED)
    write_parts(rows[:2000], "parts", "device", "part-5.parquet")
    with interrupted_after(2):
        fidstore("train", "parts", "--spec", "timed.toml", "--batch-size", 300, fails=True)
    write_parts(rows[2000:], "parts", "device", "part-1.parquet")
    assert train(fidstore, "parts")["learned_before"] == 600
    assert train(fidstore, "parts")["rows"] == 0
    assert has_learned_each_once(STORE, rows)


def test_partitions_are_learned_in_time_order(fidstore, clicks):
    rows = numbered(clicks)
    rows.write_csv("whole.csv")
    write_parts(rows, "parts", "device")
    Path("timed.toml").write_text(TIMED)
    options = ["--spec", "timed.toml", "--store", "memory://", "--batch-size", 500]
    whole = train(fidstore, "whole.csv", *options)
    assert train(fidstore, "parts", *options)["log_loss"] == pytest.approx(whole["log_loss"], abs=1e-6)


def test_small_parts_that_are_alike_are_all_learned(fidstore):
    Path("counting.toml").write_text(COUNTING)
    Path("parts").mkdir()
    for number, rows in enumerate([2, 2, 1, 3]):
        Path(f"parts/part-{number}.csv").write_text("click,device\n" + "0,phone\n" * rows)
    for _ in range(2):
        train(fidstore, "parts", "--spec", "counting.toml")
        assert shows(STORE) == 8


def test_workers_read_parts_as_one_process_does(fidstore, clicks, monkeypatch):
    monkeypatch.setattr("fidstore.featurizer.files.jsonl.CHUNK_ROWS", 200)
    rows = numbered(clicks)
    for (device,), part in rows.group_by("device"):
        Path(f"parts/device={device}").mkdir(parents=True)
        Path(f"parts/device={device}/part-0.json").write_text(part.drop("device").write_ndjson(), "utf-16")
    Path("timed.toml").write_text(f'encoding = "utf-16"\n{TIMED}')
    assert train(fidstore, "parts", "--spec", "timed.toml", "--workers", 2)["rows"] == shows(STORE) == 3000
    assert train(fidstore, "parts")["learned_before"] == 3000


@pytest.mark.parametrize("first_feature", ["user", "flag"])
@pytest.mark.parametrize("last_column", ["item", "time"])
def test_file_with_no_header_is_scored_with_or_without_its_label(fidstore, log, first_feature, last_column):
    log = log.with_columns(flag=pl.int_range(1500) % 2, time=1_700_000_000 + pl.int_range(1500))
    log = log.select(*dict.fromkeys(["click", first_feature, "user", "item", last_column]))

    def saved(rows):
        rows.write_csv("rows.tsv", separator="\t", include_header=False)
        return "rows.tsv"

    train(fidstore, saved(log), "--label", 1)
    expected = predicted(fidstore, "rows.tsv")
    for rows in (log.drop("click"), log.with_columns(click=pl.lit("?")), log.drop("time", strict=False)):
        np.testing.assert_array_equal(predicted(fidstore, saved(rows)), expected)
    assert "has no column" in fidstore("predict", saved(log.drop("item", "time", strict=False)), fails=True).err


def test_fids_of_a_file_with_no_header_do_not_need_its_labels(fidstore, log):
    Path("spec.toml").write_text("[tasks.1]\n[tasks.3]\n[slots.2]\nid = 1\n[slots.4]\nid = 2\n")
    log.select("click", "user", pl.col("click").alias("buy"), "item").write_csv("labelled.csv", include_header=False)
    log.drop("click").write_csv("bare.csv", include_header=False)
    assert (
        fidstore("fids", "bare.csv", "--spec", "spec.toml").out
        == fidstore("fids", "labelled.csv", "--spec", "spec.toml").out
    )


def test_predict_warns_of_a_slot_that_is_suddenly_unknown_but_not_of_one_that_always_was(fidstore, log):
    Path("spec.toml").write_text('label = "click"\n[slots]\nuser.id = 1\nitem.id = 2\nrequest.id = 3\n')
    log.with_columns(request=pl.int_range(1500)).write_csv("day1.csv")
    train(fidstore, "day1.csv", "--spec", "spec.toml")
    day2 = log.with_columns(request=pl.int_range(1500, 3000))
    day2.write_csv("day2.csv")
    assert fidstore("predict", "day2.csv").err == ""
    day2.with_columns(pl.col("item").str.to_uppercase()).write_csv("day2.csv")
    (warning,) = fidstore("predict", "day2.csv").err.splitlines()
    assert '100% of the values of slot "item" are unknown' in warning


def test_row_with_too_many_cells_can_be_skipped_in_training_and_in_scoring(fidstore, log):
    lines = log.write_csv().splitlines(keepends=True)
    Path("log.csv").write_text("".join([*lines[:4], "1,a,b,c\n", *lines[4:]]), "utf-8")
    assert "--skip-bad-rows" in fidstore("train", "log.csv", "--label", "click", fails=True).err
    assert train(fidstore, "log.csv", "--label", "click", "--skip-bad-rows")["rows"] == 1500
    assert json.loads(fidstore("evaluate", "log.csv", "--by", "item", "--skip-bad-rows", "--json").out)["skipped"] == 1
    assert np.flatnonzero(np.isnan(predicted(fidstore, "log.csv", "--skip-bad-rows"))).tolist() == [3]


def test_each_task_keeps_its_column_through_sorting_and_skipping(fidstore, log):
    tasks = '[tasks.click]\n[tasks.seconds]\nloss = "mse"\n'
    Path("spec.toml").write_text(f'time = "time"\n{tasks}[slots]\nitem.id = 1\n')
    position = pl.int_range(1500)
    log.with_columns(
        click=pl.when(position == 7).then(5).otherwise("click"),
        seconds=pl.when(position % 3 > 0).then(100.0 + pl.col("click")),
        time=1_700_000_000 - position,
    ).write_csv("log.csv")
    train(fidstore, "log.csv", "--spec", "spec.toml", "--skip-bad-rows", "--predictions", "p.txt")
    lines = np.loadtxt("p.txt")
    assert np.argwhere(np.isnan(lines)).tolist() == [[7, 0], [7, 1]]
    for scores in (lines[:7], predicted(fidstore, "log.csv")):
        assert scores[:, 0].max() < 1 < 50 < scores[:, 1].min()
    assert train(fidstore, "log.csv", "--skip-bad-rows")["rows"] == 0


def test_stream_of_nested_rows_is_learned_with_a_column_for_each_task(log):
    nested = log[:300].select(item=pl.struct(id="item"), event=pl.struct("click", buy=pl.int_range(300) % 2))
    lines = nested.write_ndjson().splitlines(keepends=True)
    options = ["--label", "event.click,event.buy", "--model", "lr", "--skip-bad-rows", "--predictions", "p.txt"]
    command = [*FIDSTORE, "train", "-", *options]
    ran = subprocess.run(
        command, input="".join([*lines[:5], "{\n", *lines[5:]]), capture_output=True, text=True, check=True
    )
    assert '[slots."item.id"]' in ran.stderr
    predictions = np.loadtxt("p.txt")
    assert predictions.shape == (301, 2)
    assert np.argwhere(np.isnan(predictions)).tolist() == [[5, 0], [5, 1]]
