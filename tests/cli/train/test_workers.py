import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fidstore.ctr import Predictor
from fidstore.ctr.blobs import MODEL_BLOB
from fidstore.ctr.serving.published import Published
from fidstore.ctr.training import lease
from fidstore.featurizer import Spec
from fidstore.store import open_store

from ...servers import FIDSTORE, free_port, running, start_ranks, wait_until
from .runs import COUNTING, SPEC, has_learned_each_once, numbered, shows, train
from .test_stream import add, stop, training, wait_for_words, wait_until_learned

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def workers_of(process):
    listed = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, text=True, check=True)
    return [int(pid) for pid in listed.stdout.split()]


def feed(process, rows):
    print(rows.write_ndjson(), file=process.stdin, flush=True)


def published_slots(store):
    blob = store.get_blob(MODEL_BLOB)
    return Published.parse(blob.data).design.slots if blob else []


def test_two_workers_learn_one_model_as_well_as_one_does(fidstore, clicks):
    options = ["clicks.csv", "--spec", SPEC, "--predictions"]
    alone = train(fidstore, *options, "one.txt", "--store", "memory://", "--batch-size", 200)
    together = train(fidstore, *options, "two.txt", "--workers", 2, "--batch-size", 100)
    assert (together["rows"], together["stored_rows"]) == (3000, alone["stored_rows"])
    assert together["log_loss"] == pytest.approx(alone["log_loss"], abs=0.01)
    assert np.corrcoef(np.loadtxt("one.txt"), np.loadtxt("two.txt"))[0, 1] > 0.9  # so they are in input order
    with open_store("fidstore-data") as store:
        assert store.shards == 2
        assert len(set(Predictor(store)(clicks[:10]).probabilities)) > 1


def test_no_worker_sees_the_labels_of_its_batch_in_memory(fidstore, counting):
    """Each user has one example in each worker's share, with the same label. A leak would predict the second."""
    labels = np.random.default_rng(0).integers(2, size=(60, 1, 25))
    users = np.arange(labels.size).reshape(labels.shape)
    columns = {"click": labels.repeat(2, axis=1).ravel(), "device": users.repeat(2, axis=1).ravel()}
    pl.DataFrame(columns).write_parquet("twins.parquet")
    options = ["twins.parquet", *counting, "--store", "memory://", "--batch-size", 25]
    assert train(fidstore, *options)["auc"] > 0.7
    assert train(fidstore, *options, "--workers", 2)["auc"] < 0.55


def test_workers_parse_their_share_of_each_format_and_bad_rows_keep_their_place(fidstore, clicks, timed, shared_redis):
    rows = numbered(pl.concat([clicks] * 36)).select("click", "device", "user_id", "timestamp", pad=pl.lit("x" * 60))
    bad = [20_000, 70_000, 107_999]
    rows = rows.with_columns(rows["click"].cast(str).scatter(bad, "maybe"))
    rows[:36_000].write_ndjson("a.jsonl")
    rows[36_000:72_000].write_csv("b.csv")
    rows[72_000:].write_parquet("c.parquet")
    options = [*timed, "--store", shared_redis.url, "--name", "formats", "--workers", 2, "--batch-size", 2000]
    ran = fidstore("train", "a.jsonl", "b.csv", "c.parquet", *options, "--skip-bad-rows", "--predictions", "p.txt")
    assert "a.jsonl, row 20001" in ran.err
    assert "b.csv, row 34001" in ran.err
    assert np.flatnonzero(np.isnan(np.loadtxt("p.txt"))).tolist() == bad
    assert has_learned_each_once(shared_redis.url, rows.filter(pl.col("click") != "maybe"), "formats")


def test_counts_stay_exact_when_ranks_are_killed_and_the_job_goes_on_with_other_numbers(
    fidstore, clicks, timed, stack, shared_cluster, monkeypatch
):
    rows = numbered(pl.concat([clicks] * 8))
    rows.write_csv("long.csv")
    url = shared_cluster.url
    command = ["train", "long.csv", *timed, "--store", url, "--name", "killed", "--batch-size"]

    with running([*FIDSTORE, *command, 4, "--workers", 3], **PIPES) as process:
        wait_until(lambda: shows(url, "killed"), 120)
        time.sleep(random.uniform(0, 0.2))
        os.kill(workers_of(process)[-1], signal.SIGKILL)
        _, err = process.communicate(timeout=60)
    assert process.returncode == 1
    assert err.count("fidstore:") == err.count("was killed by signal 9") == 1
    assert "Traceback" not in err

    learned = shows(url, "killed")
    first, second = start_ranks(stack, [*FIDSTORE, *command, 4], 2, **PIPES)
    wait_until(lambda: shows(url, "killed") > learned + 100, 120)
    time.sleep(random.uniform(0, 0.2))
    first.kill()
    assert "Rank 1 has lost another rank" in second.communicate(timeout=60)[1]
    assert second.returncode == 1

    monkeypatch.setattr(lease, "SILENT_SECONDS", 0.2)
    assert 0 < train(fidstore, *command[1:], 1000)["rows"] < len(rows) - learned
    assert has_learned_each_once(url, rows, "killed")


def test_ctrl_c_stops_all_workers_cleanly(fidstore, clicks, counting):
    pl.concat([clicks] * 20).write_csv("long.csv")
    with running(
        [*FIDSTORE, "train", "long.csv", *counting, "--batch-size", 4, "--workers", 2, "--json"], **PIPES
    ) as job:
        wait_until(lambda: shows("fidstore-data"), 120)
        os.killpg(job.pid, signal.SIGINT)
        out, err = job.communicate(timeout=60)
    assert (job.returncode, "Traceback" in err) == (130, False)
    assert json.loads(out)["rows"] == shows("fidstore-data")
    assert train(fidstore, "long.csv", *counting)["learned_before"] == json.loads(out)["rows"]


def test_workers_wait_for_a_store_that_restarts_and_learn_again_what_it_lost(clicks, timed, start_redis):
    stream = start_redis()
    store = start_redis("--dbfilename", "store.rdb")
    rows = numbered(clicks)
    add(stream, rows[:1])  # too few for the second worker to have a share
    with training(stream.url, *timed, "--store", store.url, "--workers", 2) as process:
        wait_until_learned(stream)
        store.client.save()
        add(stream, rows[1:1000])
        wait_until_learned(stream)
        store.kill()
        add(stream, rows[1000:])
        wait_for_words(process, "Waiting up to")
        store.start()
        wait_until(lambda: has_learned_each_once(store.url, rows), 120)
        stop(process)


def test_workers_take_in_a_new_slot_and_one_that_dies_while_the_input_is_idle_ends_the_job(clicks, counting):
    with running([*FIDSTORE, "train", "-", *counting, "--workers", 2], stdin=subprocess.PIPE, **PIPES) as process:
        feed(process, clicks[:5])
        wait_until(lambda: shows("fidstore-data") == 5, 120)
        with open_store("fidstore-data") as store:
            store.apply(Spec.loads(f"{COUNTING}[slots.user_id]\nid = 2\n"))
            wait_until(lambda: "user_id" in published_slots(store) or feed(process, clicks[:5]), 120)
            rows = numbered(clicks[:100]).with_columns(user_id=pl.format("new {}", "user_id"))
            feed(process, rows)
            wait_until(lambda: has_learned_each_once("fidstore-data", rows), 120)
        os.kill(workers_of(process)[0], signal.SIGKILL)
        assert process.wait(60) == 1
        assert "Worker 1 was killed by signal 9" in process.stderr.read()


def test_stores_that_workers_cannot_share_are_refused(fidstore, clicks, counting, monkeypatch):
    refused = fidstore(
        "train", "clicks.csv", *counting, "--workers", 2, "--store", f"http://127.0.0.1:{free_port()}", fails=True
    )
    assert "cannot train over HTTP" in refused.err
    for name, value in {"RANK": "1", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    assert "cannot be shared between hosts" in fidstore("train", "clicks.csv", *counting, fails=True).err
    assert not Path("fidstore-data").exists()
