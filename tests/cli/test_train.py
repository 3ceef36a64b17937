import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from fidstore.ctr.sources.redis_stream import RedisStream
from fidstore.ctr.training import lease
from fidstore.featurizer import Featurizer, Spec
from fidstore.simulation import ClickStream
from fidstore.store import StoreUnavailable, open_store

from ..servers import FIDSTORE, ROOT, running, served, wait_until

SPEC = ROOT / "examples" / "simulation.toml"
COUNTING = 'name = "counting"\nlabel = "click"\ncounts = true\nhalf_lives = [1000000000000]\n[slots.device]\nid = 1\n'


def train(fidstore, *arguments):
    return json.loads(fidstore("train", *arguments, "--json").out)


def shows(url):
    """Return how many examples the store has learned, by its own counts."""
    with open_store(url, Spec.loads(COUNTING)) as store:
        devices = Featurizer(store.spec)({"device": ["phone", "desktop", "tablet"]})
        return round(float(store.lookup(devices, counts=True)[1][:, 0].sum()))


@pytest.fixture
def counting():
    Path("counting.toml").write_text(COUNTING)
    return ["--spec", "counting.toml", "--model", "lr"]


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


def test_stream_entries_are_learned_once_even_if_their_acknowledgement_fails(
    fidstore, clicks, counting, start_redis, monkeypatch
):
    redis = start_redis()
    for number, row in enumerate(clicks[:300].iter_rows(named=True)):
        redis.client.xadd("clicks", row if number % 2 else {"json": json.dumps(row)})
    redis.client.xadd("clicks", {"json": "broken"})
    command = ["train", redis.url, "--stream", "clicks", *counting, "--store", redis.url, "--skip-bad-rows"]

    def lose(self, messages):
        if messages:
            raise StoreUnavailable("cut off")

    with monkeypatch.context() as patch:
        patch.setattr(RedisStream, "acknowledge", lose)
        fidstore(*command, fails=True)
    assert (shows(redis.url), redis.client.xpending("clicks", "fidstore:counting")["pending"]) == (256, 256)
    with running([*FIDSTORE, *command]):
        wait_until(
            lambda: [(each["pending"], each["lag"]) for each in redis.client.xinfo_groups("clicks")] == [(0, 0)], 120
        )
    assert shows(redis.url) == 300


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
