from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from fidstore.ctr.sources import StoredProgress
from fidstore.store import open_store

from .runs import SPEC, as_joined, has_learned_each_once, interrupted_after, numbered, train


def predictions(fidstore, files, *options):
    """Train on these tables in a new store, and return all their rows with the predictions."""
    for number, rows in enumerate(files):
        rows.write_csv(f"{number}.csv")
    paths = [f"{number}.csv" for number in range(len(files))]
    fidstore("train", *paths, *options, "--store", "memory://", "--predictions", "p.txt")
    return pl.concat(files).with_columns(predicted=np.loadtxt("p.txt"))


@pytest.mark.parametrize("layout", ["one file", "cut in three", "a file for each label"])
def test_joiners_log_is_learned_as_the_sorted_one_and_predicted_in_input_order(fidstore, clicks, layout):
    rows = clicks.with_columns(timestamp=1_700_000_000 + pl.int_range(3000))
    files = {
        "one file": [as_joined(rows)],
        "cut in three": list(as_joined(rows).iter_slices(1000)),
        "a file for each label": rows.partition_by("click"),
    }[layout]
    expected = predictions(fidstore, [rows], "--spec", SPEC)["predicted"]
    found = predictions(fidstore, files, "--spec", SPEC).sort("timestamp")["predicted"]
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_groups_that_the_joiner_split_are_learned_whole(fidstore, clicks):
    group = pl.int_range(3000) // 7
    joined = as_joined(clicks.with_columns(g=group, timestamp=1_700_000_000 + 10 * group))
    options = ["--spec", SPEC, "--model", "lr", "--group", "g"]
    expected = predictions(fidstore, [joined.sort("g", maintain_order=True)], *options)["predicted"]
    found = predictions(fidstore, [joined], *options).sort("g", maintain_order=True)["predicted"]
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_group_whose_rows_have_different_times_stays_whole(fidstore, clicks):
    position = pl.int_range(3000)
    rows = clicks.with_columns(g=position // 7, timestamp=1_700_000_000 + position // 7 + 500 * (position % 7))
    backwards = pl.concat(rows.partition_by("g")[::-1])
    options = ["--spec", SPEC, "--model", "lr", "--group", "g"]
    found = predictions(fidstore, [backwards], *options).sort("g", maintain_order=True)["predicted"]
    np.testing.assert_allclose(found, predictions(fidstore, [rows], *options)["predicted"], atol=1e-7)


def test_coarse_times_do_not_let_the_clicks_of_one_time_come_first(fidstore):
    random = np.random.default_rng(0)
    hour = np.arange(20_000) // 2000
    item = hour * 100 + random.integers(20, size=len(hour))
    rows = pl.DataFrame(
        {"click": random.random(len(hour)) < 0.3, "timestamp": 1_700_000_000 + 3600 * hour, "item": item}
    )
    joined = as_joined(rows, window=4000)
    found = predictions(fidstore, [joined], "--label", "click", "--time", "timestamp", "--model", "lr")
    assert roc_auc_score(found["click"], found["predicted"]) == pytest.approx(0.5, abs=0.03)


def test_skipped_rows_keep_their_lines_when_sorted(fidstore, clicks, timed):
    bad = [0, 1499, 1500, 1501, 2999]
    rows = clicks.reverse().with_columns(click=pl.when(pl.int_range(3000).is_in(bad)).then(7).otherwise("click"))
    found = predictions(fidstore, [rows[:1500], rows[1500:]], *timed, "--skip-bad-rows")["predicted"]
    assert found.is_nan().arg_true().to_list() == bad


def test_group_that_sorting_makes_too_large_is_refused(fidstore, clicks, timed):
    rows = pl.concat([clicks] * 7).with_columns(g=pl.int_range(21_000) % 2)
    rows.with_columns(timestamp=1_700_000_000 + pl.col("g")).write_csv("rows.csv")
    assert "limit for a group" in fidstore("train", "rows.csv", *timed, "--group", "g", fails=True).err
    assert not Path("fidstore-data").exists()


def test_sorted_run_that_was_stopped_goes_on_as_one_whole_run(fidstore, clicks, timed):
    joined = as_joined(numbered(clicks))
    joined[:1000].write_csv("a.csv")
    joined[1000:].write_csv("b.csv")
    command = ["train", "a.csv", "b.csv", *timed, "--predictions"]
    fidstore(*command, "whole.txt", "--store", "whole")
    with interrupted_after(5):
        fidstore(*command, "first.txt", fails=True)
    assert "all the files" in fidstore("train", "b.csv", *timed, fails=True).err
    fidstore(*command, "rest.txt")
    first, rest, whole = map(np.loadtxt, ["first.txt", "rest.txt", "whole.txt"])
    assert (np.isnan(first) != np.isnan(rest)).all()
    np.testing.assert_allclose(np.fmax(first, rest), whole, atol=1e-6)
    assert has_learned_each_once("fidstore-data", joined)
    assert train(fidstore, "b.csv", *timed)["learned_before"] == 2000


def test_sorted_run_that_was_stopped_is_finished_when_its_cut_log_has_grown(fidstore, clicks, timed):
    joined = as_joined(numbered(clicks)).select(pl.exclude("timestamp"), "timestamp")
    Path("log.csv").write_text(joined[:2000].write_csv()[:-3])
    with interrupted_after(2):
        fidstore("train", "log.csv", *timed, fails=True)
    joined.write_csv("log.csv")
    assert train(fidstore, "log.csv", *timed)["learned_before"] == 512
    assert has_learned_each_once("fidstore-data", joined)


def test_sorted_run_finishes_an_update_that_reached_only_some_shards(fidstore, clicks, timed, monkeypatch):
    """The store is told that the last mark which it has committed is on only some of its shards."""
    joined = as_joined(numbered(clicks))
    joined.write_csv("log.csv")
    with interrupted_after(3):
        fidstore("train", "log.csv", *timed, fails=True)
    with open_store("fidstore-data") as store:
        stored = StoredProgress.read(store)
    (partial,) = stored.marks
    before = replace(partial, sequence=512)
    monkeypatch.setattr(StoredProgress, "read", lambda store: replace(stored, marks=[before], partial=partial))
    assert train(fidstore, "log.csv", *timed, "--batch-size", 100)["learned_before"] == 512
    assert has_learned_each_once("fidstore-data", joined)


def test_again_gives_up_a_sorted_run_that_was_stopped(fidstore, clicks, timed):
    as_joined(numbered(clicks)).write_csv("log.csv")
    with interrupted_after(2):
        fidstore("train", "log.csv", *timed, fails=True)
    assert [train(fidstore, "log.csv", *timed, *again)["rows"] for again in (["--again"], [])] == [3000, 0]
