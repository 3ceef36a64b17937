import fcntl
import json
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from fidstore.featurizer.batch import MAX_GROUP_ROWS
from fidstore.simulation import ClickStream
from fidstore.store.backends.folder import database

from ...servers import FIDSTORE, ROOT, served
from .runs import SPEC, shows, train


def test_reported_scores_are_those_of_the_predictions(fidstore, clicks):
    result = train(fidstore, "clicks.csv", "--label", "click", "--predictions", "p.txt")
    assert result["auc"] == pytest.approx(roc_auc_score(clicks["click"], np.loadtxt("p.txt")), abs=2e-4)
    assert result["auc"] > 0.55


def test_predict_gives_what_the_trainer_would_next(fidstore, clicks):
    clicks[:2000].write_csv("first.csv")
    clicks[2000:].write_parquet("next.parquet")
    clicks[2000:].drop("click", "timestamp").write_ndjson("unlabelled.jsonl")
    train(fidstore, "first.csv", "--spec", SPEC)
    served_first = np.loadtxt(fidstore("predict", "unlabelled.jsonl").out.splitlines())
    train(fidstore, "next.parquet", "--batch-size", 1000, "--predictions", "p.txt")
    np.testing.assert_allclose(served_first, np.loadtxt("p.txt"), atol=1e-6)


def test_skipped_rows_are_reported_and_keep_their_lines(fidstore, clicks, counting):
    bad = [0, 255, 256, 257, 2999]
    clicks.with_columns(click=pl.when(pl.int_range(3000).is_in(bad)).then(7).otherwise("click")).write_csv("bad.csv")
    assert train(fidstore, "bad.csv", *counting, "--skip-bad-rows", "--predictions", "p.txt")["skipped"] == 5
    assert np.flatnonzero(np.isnan(np.loadtxt("p.txt"))).tolist() == bad


def test_fitting_a_tree_leaks_no_label(fidstore):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({f"x{n}": random.random(5000) for n in range(30)} | {"y": random.integers(2, size=5000)})
    rows.write_csv("noise.csv")
    slots = "".join(f'x{n} = {{ id = {n + 1}, type = "number", encoder = "tree" }}\n' for n in range(30))
    Path("trees.toml").write_text(f'label = "y"\ncounts = true\n[slots]\n{slots}')
    Path("fitted.toml").write_text(fidstore("fit", "noise.csv", "--spec", "trees.toml").out)
    for spec in ("trees.toml", "fitted.toml"):
        train(
            fidstore, "noise.csv", "--spec", spec, "--store", "memory://", "--batch-size", 50, "--predictions", "p.txt"
        )
        assert roc_auc_score(rows["y"][:1000], np.loadtxt("p.txt")[:1000]) < 0.55


def test_criteo_through_http_and_redis_learns_as_in_memory(fidstore, real_data, start_redis):
    options = [real_data / "criteo.tsv.gz", "--spec", ROOT / "examples" / "criteo.toml", "--batch-size", 256]
    with served(*options[1:3], "--store", start_redis().url) as (url, _):
        assert train(fidstore, *options, "--store", url, "--predictions", "http.txt")["auc"] >= 0.745
    train(fidstore, *options, "--store", "memory://", "--predictions", "memory.txt")
    np.testing.assert_allclose(np.loadtxt("http.txt"), np.loadtxt("memory.txt"), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "auc"),
    [
        ("criteo.tsv.gz --label 1", 0.755),
        ("ebnerd.csv.gz --label click --time impression_time --group impression_id --ignore session_id", 0.705),
        ("movietweetings.csv.gz --label liked", 0.783),
    ],
)
def test_defaults_learn_real_logs(fidstore, real_data, arguments, auc):
    file, *options = arguments.split()
    assert train(fidstore, real_data / file, *options, "--store", "memory://")["auc"] >= auc


def test_linear_model_needs_no_torch_and_goes_on_through_growing_batches(fidstore):
    clicks = pl.concat(ClickStream().chunks(70_000)).drop("probability", "timestamp")
    clicks[:50_000].write_parquet("clicks.parquet")
    train = ["train", "clicks.parquet", "--label", "click", "--model", "lr", "--json"]
    Path("torch.py").write_text("raise SystemExit('torch was imported')")
    for command in (train, ["predict", "clicks.parquet"]):
        subprocess.run([*FIDSTORE, *command], check=True, capture_output=True)
    Path("torch.py").unlink()
    clicks.write_parquet("clicks.parquet")
    result = json.loads(fidstore(*train).out)
    assert (result["learned_before"], result["rows"]) == (50_000, 20_000)
    assert result["auc"] > 0.65


def test_future_time_is_a_bad_row(fidstore, clicks, timed):
    clicks[7, "timestamp"] = 9_999_999_999
    clicks.write_csv("future.csv")
    assert 'row 8, column "timestamp"' in fidstore("train", "future.csv", *timed, fails=True).err
    result = train(fidstore, "future.csv", *timed, "--skip-bad-rows")
    assert (result["skipped"], shows("fidstore-data")) == (1, 2999)


@pytest.mark.parametrize("store", ["data", "memory://"])
def test_group_past_the_limit_is_refused_before_anything_is_learned(fidstore, clicks, counting, store):
    rows = pl.concat([clicks] * 5)[: 1000 + MAX_GROUP_ROWS + 1]
    rows.with_columns(g=pl.int_range(len(rows)).clip(0, 1000)).write_csv("rows.csv")
    ran = fidstore("train", "rows.csv", *counting, "--group", "g", "--store", store, "--predictions", "p", fails=True)
    assert f"{MAX_GROUP_ROWS:,} rows" in ran.err
    assert (Path("data").exists(), Path("p").exists()) == (False, False)


@pytest.mark.parametrize(
    "arguments",
    [
        "redis:/:hunter2@127.0.0.1 --label click",
        "redis+cluster://:hunter2@127.0.0.1 --label click",
        ":hunter2@127.0.0.1:1 --label click",
        "clicks.csv redis://:hunter2@127.0.0.1 --label click",
        "clicks.csv --spec redis://:hunter2@127.0.0.1",
        "redis://127.0.0.1:1 --stream redis://:hunter2@127.0.0.1 --label click",
        "redis://:hunter2@127.0.0.1:1 --stream clicks --label click",
    ],
)
def test_misplaced_url_does_not_show_its_password(fidstore, clicks, arguments):
    assert "hunter2" not in fidstore("train", *arguments.split(), fails=True).err


def test_folder_whose_write_lock_is_never_released_says_what_to_do(fidstore, clicks, counting, monkeypatch):
    clicks[:10].write_csv("start.csv")
    train(fidstore, "start.csv", *counting)
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.05)
    with Path(database.lock_path(Path("fidstore-data/counting.fidstore"))).open() as paused:
        fcntl.flock(paused, fcntl.LOCK_EX)
        assert "end it or let it go on" in fidstore("train", "clicks.csv", *counting, fails=True).err
    assert train(fidstore, "clicks.csv", *counting)["rows"] == 2990
