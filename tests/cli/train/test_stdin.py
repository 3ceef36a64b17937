import json
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fidstore.ctr.sources.live.stdin import MAX_LINE_BYTES
from fidstore.featurizer.batch import MAX_GROUP_ROWS
from fidstore.store import open_store

from ...servers import FIDSTORE, running, wait_until
from .runs import SPEC, as_joined, has_learned_each_once, numbered, shows, train


def pipe(lines, *options):
    return subprocess.run([*FIDSTORE, "train", "-", *map(str, options)], input=lines, text=True, capture_output=True)


def test_stdin_gives_what_the_file_gives(fidstore, clicks):
    clicks.with_columns(g=pl.int_range(3000) // 7).write_ndjson("clicks.jsonl")
    options = ["--label", "click", "--group", "g", "--store", "memory://", "--predictions"]
    train(fidstore, "clicks.jsonl", *options, "file.txt")
    with (
        Path("clicks.jsonl").open() as lines,
        running([*FIDSTORE, "train", "-", *options, "piped.txt"], stdin=lines) as process,
    ):
        assert process.wait(120) == 0
    np.testing.assert_allclose(np.loadtxt("piped.txt"), np.loadtxt("file.txt"), atol=1e-6)


def test_quiet_stdin_has_its_partial_batch_learned_and_published(clicks, counting):
    with running([*FIDSTORE, "train", "-", *counting], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for learned in (3, 6):
            print(clicks[:3].write_ndjson(), file=process.stdin, flush=True)
            wait_until(lambda learned=learned: shows("fidstore-data") == learned, 120)
        with open_store("fidstore-data") as store:
            wait_until(lambda: store.get_blob("model").version == 2)
        process.send_signal(signal.SIGTERM)
        assert (process.wait(30), "log-loss" in process.stdout.read()) == (0, True)


def test_bad_line_stops_stdin_after_the_rows_before_it(clicks, counting):
    lines = f'{clicks[:3].write_ndjson()}{{"click": 7}}\n{clicks[:3].write_ndjson()}'
    ran = subprocess.run([*FIDSTORE, "train", "-", *counting], input=lines, text=True, capture_output=True)
    assert ran.stderr.startswith('fidstore: standard input, line 4, column "click"')
    assert (ran.returncode, shows("fidstore-data")) == (1, 3)


def test_joiners_stream_is_learned_as_the_sorted_file(fidstore, clicks):
    rows = clicks.with_columns(timestamp=1_700_000_000 + pl.int_range(3000))
    rows.write_csv("sorted.csv")
    options = ["--spec", SPEC, "--model", "lr", "--store", "memory://", "--predictions"]
    fidstore("train", "sorted.csv", *options, "file.txt")
    assert pipe(as_joined(rows).write_ndjson(), *options, "piped.txt").returncode == 0
    piped = as_joined(rows).with_columns(predicted=np.loadtxt("piped.txt")).sort("timestamp")["predicted"]
    np.testing.assert_allclose(piped, np.loadtxt("file.txt"), atol=1e-6)


def test_pause_does_not_release_held_rows_but_a_clean_stop_learns_them(clicks, timed):
    rows = numbered(clicks).with_columns(timestamp=int(time.time()) - 3000 + pl.int_range(3000))
    with running([*FIDSTORE, "train", "-", *timed], stdin=subprocess.PIPE) as process:
        print(as_joined(rows).write_ndjson(), file=process.stdin, flush=True)
        wait_until(lambda: shows("fidstore-data") > 2304, 120)  # the last of them in a partial batch, after a pause
        assert shows("fidstore-data") < 3000 - 540
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
    assert has_learned_each_once("fidstore-data", rows)


def test_long_line_and_future_time_are_named_and_can_be_skipped(clicks, timed):
    good = clicks[:3].write_ndjson()
    future = clicks[:1].with_columns(timestamp=9_999_999_999).write_ndjson()
    long = json.dumps({"device": "x" * (MAX_LINE_BYTES + 2**20)})
    ran = pipe(f"{good}{long}\n{future}{good}", *timed, "--skip-bad-rows", "--predictions", "p.txt")
    assert "line 4: it is longer than" in ran.stderr
    assert 'line 5, column "timestamp"' in ran.stderr
    assert (ran.returncode, shows("fidstore-data")) == (0, 6)
    assert np.flatnonzero(np.isnan(np.loadtxt("p.txt"))).tolist() == [3, 4]


@pytest.mark.parametrize(("skip", "code", "learned"), [([], 1, 5), (["--skip-bad-rows"], 0, 8)])
def test_none_of_a_group_past_the_limit_is_learned(counting, skip, code, learned):
    groups = [1] * 5 + [2] * (MAX_GROUP_ROWS + 10) + [3] * 3
    ran = pipe(pl.DataFrame({"g": groups, "click": 0, "device": "phone"}).write_ndjson(), *counting, "--group=g", *skip)
    assert f"line 6: more than {MAX_GROUP_ROWS:,}" in ran.stderr
    assert (ran.returncode, shows("fidstore-data")) == (code, learned)
