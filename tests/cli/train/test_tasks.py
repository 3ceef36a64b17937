"""Several tasks, and a class of the user's, through the commands."""

import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from fidstore.ctr import Predictor
from fidstore.ctr.training.status import read_status
from fidstore.featurizer import Featurizer, Spec
from fidstore.store import open_store

from ...servers import FIDSTORE, environment, running, wait_until
from .runs import interrupted_after, train

SPEC = """
name = "videos"
counts = true
[tasks.click]
[tasks.like]
[tasks.seconds]
loss = "mse"
[slots]
user = { id = 1 }
item = { id = 2 }
"""
OWN_MODEL = """
import torch

class Net(torch.nn.Module):
    def __init__(self, dims, tasks):
        super().__init__()
        self.slots = list(dims)
        self.tasks = tasks
        self.heads = torch.nn.Linear(sum(dims.values()), len(tasks))

    def forward(self, vectors):
        outputs = self.heads(torch.cat([vectors[slot] for slot in self.slots], 1))
        return dict(zip(self.tasks, outputs.unbind(1)))
"""


def write_log(path, count=3000, seed=0):
    """The item decides the click, and the user the like and the seconds. Only half of the examples say if liked."""
    random = np.random.default_rng(seed)
    user, item = random.integers(10, size=(2, count))
    like = (random.random(count) < 0.05 + user / 12).astype(float)
    like[random.random(count) < 0.5] = np.nan
    columns = {"user": user, "item": item, "click": (random.random(count) < 0.1 + item / 12).astype(int)}
    columns |= {"like": pl.Series(like).fill_nan(None).cast(pl.Int8), "seconds": 50 + user + random.normal(size=count)}
    pl.DataFrame(columns).write_csv(path)
    Path("spec.toml").write_text(SPEC)
    return pl.DataFrame(columns)


def assert_scores_of(predictions, rows, tasks):
    liked = rows["like"].is_not_null().to_numpy()
    assert tasks["like"]["rows"] == liked.sum()
    assert tasks["like"]["auc"] == pytest.approx(
        roc_auc_score(rows["like"].drop_nulls(), predictions[liked, 1]), abs=1e-3
    )
    errors = (predictions[:, 2] - rows["seconds"].to_numpy())[tasks["seconds"]["guessed_rows"] :]
    assert tasks["seconds"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert [task["verdict"]["level"] for task in tasks.values()] == ["good"] * 3


def test_each_task_has_its_column_and_its_scores_in_train_and_evaluate(fidstore):
    rows = write_log("log.csv")
    result = train(fidstore, "log.csv", "--spec", "spec.toml", "--predictions", "p.tsv", "--report", "report.html")
    assert_scores_of(np.loadtxt("p.tsv", delimiter="\t"), rows, result["tasks"])
    assert result["auc"] == result["tasks"]["click"]["auc"]
    assert "3 of 3 tasks are learning" in Path("report.html").read_text()
    assert "Learning: RMSE is" in fidstore("learner", "status").out

    rows = write_log("later.csv", seed=1)
    predictions = np.loadtxt(fidstore("predict", "later.csv").out.splitlines(), delimiter="\t")
    Path("folder").mkdir()
    for part, half in enumerate(rows.iter_slices(1500)):
        Path(f"folder/part-{part}.csv").write_text(half.write_csv(separator="~"), encoding="utf-16")
    options = ["folder", "--separator", "~", "--encoding", "utf-16", "--by", "item", "--importance"]
    tasks = json.loads(fidstore("evaluate", *options, "--json").out)["tasks"]
    assert_scores_of(predictions, rows, tasks)
    assert [task["importance"][0]["slot"] for task in tasks.values()] == ["item", "user", "user"]
    assert sum(segment["rows"] for segment in tasks["like"]["by"]) == tasks["like"]["rows"]
    assert "RMSE rises by" in fidstore("evaluate", *options).out


@pytest.mark.parametrize("source", ["in order", "sorted", "live"])
def test_skipped_example_has_nan_for_every_task(fidstore, source):
    rows = write_log("log.csv", 600).with_columns(at=1_700_000_000 - pl.int_range(600) // 300)
    rows[[0, 300, 599], "click"] = 7
    rows.write_csv("log.csv")
    Path("spec.toml").write_text(('time = "at"' if source == "sorted" else "") + SPEC)
    options = ["--spec", "spec.toml", "--model", "lr", "--skip-bad-rows", "--predictions", "p.tsv"]
    if source == "live":
        subprocess.run([*FIDSTORE, "train", "-", *options], input=rows.write_ndjson(), text=True, check=True)
    else:
        fidstore("train", "log.csv", *options)
    is_nan = np.isnan(np.loadtxt("p.tsv", delimiter="\t"))
    assert is_nan.shape == (600, 3)
    assert np.flatnonzero(is_nan.any(axis=1)).tolist() == np.flatnonzero(is_nan.all(axis=1)).tolist() == [0, 300, 599]


def test_users_class_resumes_exactly_and_only_with_its_flag(fidstore, monkeypatch, tmp_path):
    write_log("log.csv", 1500)
    Path("resumed_net.py").write_text(OWN_MODEL)
    monkeypatch.syspath_prepend(tmp_path)
    options = ["log.csv", "--spec", "spec.toml", "--model", "resumed_net:Net", "--predictions"]
    train(fidstore, *options, "whole.tsv", "--store", "memory://")
    with interrupted_after(3):
        assert "--model resumed_net:Net" in fidstore("train", *options, "first.tsv", fails=True).err  # how to serve it
    for command in ("train", "evaluate"):
        assert "--model resumed_net:Net" in fidstore(command, "log.csv", fails=True).err
    train(fidstore, *options, "rest.tsv")
    parts = np.vstack([np.loadtxt("first.tsv"), np.loadtxt("rest.tsv")])
    np.testing.assert_allclose(parts, np.loadtxt("whole.tsv"), rtol=1e-6)
    assert "Learning:" in fidstore("evaluate", "log.csv", "--model", "resumed_net:Net", "--importance").out


def test_two_workers_learn_feedback_for_every_task_with_a_users_class(stack, monkeypatch, tmp_path):
    rows = write_log("log.csv", 1000)
    Path("own_net.py").write_text(OWN_MODEL)
    spec = Spec.loads('time = "at"\njoin_window = "10s"' + SPEC)
    store = stack.enter_context(open_store("fidstore-data", spec, shards=2))
    log = store.impression_log
    featurizer = Featurizer(spec, outcomes="ignored")
    for page, shown in enumerate(rows.with_columns(at=1000).iter_slices(20)):
        log.record(f"page {page}", Featurizer(spec)(shown))
        for place, row in enumerate(shown.iter_rows(named=True)):
            log.feedback(f"page {page}", place, {task: row[task] or 0 for task in ("click", "like", "seconds")})
    for page in range(3):  # these close the other windows
        log.record(f"later {page}", Featurizer(spec)(rows[:1].with_columns(at=2000)))

    options = ["--feedback", "--workers", 2, "--model", "own_net:Net", "--batch-size", 50, "--json"]
    with running([*FIDSTORE, "train", *options], environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        wait_until(lambda: log.counts().learned == 1000 or job.poll() is not None, 240)
        job.send_signal(signal.SIGTERM)
        out, err = job.communicate(timeout=120)
    assert job.returncode == 0, err
    assert "Serve the model" not in str(err)
    tasks = json.loads(out)["tasks"]
    assert [task["rows"] for task in tasks.values()] == [1000] * 3
    assert tasks["seconds"]["mean_label"] == pytest.approx(rows["seconds"].mean(), rel=1e-4)
    monkeypatch.syspath_prepend(tmp_path)
    served = Predictor(store, model="own_net:Net")({"user": [0] * 10, "item": range(10)}).outputs
    assert np.corrcoef(served["click"], range(10))[0, 1] > 0.5
    assert list(read_status(store).tasks) == ["click", "like", "seconds"]
    counts = store.lookup(featurizer({"user": range(10), "item": range(10)}), counts=True)[1]
    assert counts[:10, 0, 0, -1].sum() == pytest.approx(1000, rel=0.05)
