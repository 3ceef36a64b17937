import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fidstore.ctr.training import lease
from fidstore.featurizer import Spec
from fidstore.simulation import ClickStream
from fidstore.store import open_store

from ...servers import FIDSTORE, running
from .runs import COUNTING, SPEC, has_learned_each_once, interrupted_after, numbered, shows, train


def test_rows_that_a_store_has_learned_are_not_learned_or_scored_again(fidstore, clicks, counting):
    clicks[:1000].write_parquet("start.parquet")
    clicks.reverse().write_csv("other.csv")
    files = ["start.parquet", "other.csv", "clicks.csv"]
    assert [train(fidstore, file, *counting, "--predictions", "p.txt")["rows"] for file in files] == [1000, 3000, 2000]
    again = fidstore("train", "other.csv", "clicks.csv", *counting, "--predictions", "p.txt")
    assert (again.out, "already learned" in again.err, len(np.loadtxt("p.txt"))) == ("", True, 2000)
    assert shows("fidstore-data") == 6000
    assert train(fidstore, "clicks.csv", *counting, "--again")["rows"] == 3000


def test_killed_training_resumes_with_no_row_twice_and_none_skipped(fidstore, clicks, counting, monkeypatch):
    pl.concat([clicks] * 20).write_csv("long.csv")
    with running([*FIDSTORE, "train", "long.csv", *counting, "--batch-size", 16], stderr=subprocess.PIPE) as process:
        assert "rows" in process.stderr.readline()
    monkeypatch.setattr(lease, "SILENT_SECONDS", 0.2)
    result = train(fidstore, "long.csv", *counting)
    assert 0 < result["learned_before"] == 60_000 - result["rows"]
    assert (shows("fidstore-data"), result["model_version"] > 2) == (60_000, True)


@pytest.mark.parametrize("last_column", ["user_id", "timestamp"])
def test_log_that_was_cut_in_its_last_field_goes_on_when_it_has_grown(fidstore, clicks, timed, last_column):
    rows = numbered(clicks).select(pl.exclude(last_column), last_column)
    for lines in (1000, 2000):
        Path("log.csv").write_text(rows[:lines].write_csv()[:-3])
        assert train(fidstore, "log.csv", *timed)["rows"] == 1000
    rows.write_csv("log.csv")
    result = train(fidstore, "log.csv", *timed)
    assert (result["learned_before"], result["rows"], shows("fidstore-data")) == (2000, 1000, 3000)


def edited(rows, position, column, value):
    rows = rows.clone()
    rows[position, column] = value
    return rows


CHANGES = {
    "first cell": lambda rows: edited(rows, 0, "user_id", "other"),
    "a label": lambda rows: edited(rows, 1500, "click", 1 - rows[1500, "click"]),
    "a number within its bucket": lambda rows: edited(rows, 1500, "price", rows[1500, "price"] + 1e-4),
    "last cell": lambda rows: edited(rows, -1, "user_id", "other"),
    "edited and grown": lambda rows: pl.concat([edited(rows, 2900, "user_id", "other"), rows.reverse()]),
    "first row deleted": lambda rows: rows[1:],
    "long prefix": lambda rows: rows[:-1],
    "short prefix": lambda rows: rows[:5],
    "prefix just past an earlier run": lambda rows: rows[:1010],
    "tail": lambda rows: rows[-100:],
}


@pytest.mark.parametrize("change", CHANGES)
def test_changed_log_is_refused_unless_again_is_given(fidstore, clicks, change):
    options = ["--spec", SPEC, "--model", "lr"]
    clicks[:1000].write_csv("start.csv")
    assert train(fidstore, "start.csv", "clicks.csv", *options)["rows"] == 3000
    changed = CHANGES[change](clicks)
    changed.write_csv("changed.csv")
    assert "--again" in fidstore("train", "changed.csv", *options, fails=True).err
    assert train(fidstore, "changed.csv", *options, "--again")["rows"] == len(changed)
    assert train(fidstore, "changed.csv", *options)["rows"] == 0


def test_new_logs_under_one_name_are_learned_even_if_their_rows_are_nearly_all_alike(fidstore, counting):
    for seed in range(5):
        click = np.random.default_rng(seed).random(1000) < 0.01
        pl.DataFrame({"click": click, "device": "phone"}).write_csv("today.csv")
        assert train(fidstore, "today.csv", *counting)["rows"] == 1000


def test_edit_in_the_part_that_was_not_yet_learned_is_accepted(fidstore, clicks, timed):
    with interrupted_after(2):
        fidstore("train", "clicks.csv", *timed, fails=True)
    rows = edited(clicks, 2000, "user_id", "other")
    rows.write_csv("clicks.csv")
    assert train(fidstore, "clicks.csv", *timed)["learned_before"] == 512
    assert has_learned_each_once("fidstore-data", rows)


def test_log_that_is_too_large_to_keep_in_memory_is_read_again(fidstore, clicks, timed, monkeypatch):
    monkeypatch.setattr("fidstore.ctr.sources.files.source._CACHE_BYTES", 500_000)  # room for one chunk
    rows = pl.concat([clicks] * 12).sort("timestamp", maintain_order=True)
    rows[:20_000].write_parquet("start.parquet")
    rows.write_parquet("log.parquet")
    assert [train(fidstore, file, *timed)["rows"] for file in ("start.parquet", "log.parquet")] == [20_000, 16_000]
    assert has_learned_each_once("fidstore-data", rows)


def test_mark_written_by_the_first_release_resumes(fidstore, counting):
    devices = ["phone", "desktop", "tablet"]
    pl.DataFrame({"click": [1, 0, 0, 1, 0] * 30, "device": devices * 50}).write_csv("log.csv")
    with open_store("fidstore-data", Spec.loads(COUNTING)) as store:
        store.put_blob("runs", b'[{"run":"0123456789abcdef","sequence":100,"note":"rows 5903446693306764867"}]')
    result = train(fidstore, "log.csv", *counting)
    assert (result["learned_before"], result["rows"]) == (100, 50)


@pytest.mark.parametrize(("model", "examples", "batches"), [("dcn", 3000, 5), ("fm", 3000, 1), ("lr", 40_000, 70)])
def test_clean_stop_and_resume_predict_as_one_whole_run(fidstore, model, examples, batches):
    rows = pl.concat(ClickStream().chunks(examples)).drop("probability", "timestamp")
    rows.with_columns(g=pl.int_range(examples) // 7).write_parquet("log.parquet")
    command = ["train", "log.parquet", "--label", "click", "--group", "g", "--model", model, "--predictions"]
    fidstore(*command, "whole.txt", "--store", "whole")
    with interrupted_after(batches):
        assert fidstore(*command, "first.txt", fails=True).code == 130
    fidstore(*command, "rest.txt")
    resumed = np.concatenate([np.loadtxt("first.txt"), np.loadtxt("rest.txt")])
    np.testing.assert_allclose(resumed, np.loadtxt("whole.txt"), atol=1e-6)
