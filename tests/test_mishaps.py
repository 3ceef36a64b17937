"""Mishaps that cross the store, the trainer and the service, on real processes."""

import json
import signal
import subprocess
from pathlib import Path

import httpx2
import numpy as np

from fidstore.featurizer import Featurizer, Spec
from fidstore.service.server import serving
from fidstore.store import open_store

from .conftest import make_spec
from .servers import FIDSTORE, free_port, running, wait_until

SPEC = 'name = "paused"\nlabel = "click"\ncounts = true\nhalf_lives = [1000000000000]\n[slots.user]\nid = 1\n'


def test_trainer_that_is_stopped_replaced_and_continued_learns_no_example_twice(start_redis, stack):
    url, users = start_redis().url, np.random.default_rng(0).integers(50, size=40_000)
    Path("spec.toml").write_text(SPEC)
    Path("log.csv").write_text("user,click\n" + "".join(f"u{user},{user % 2}\n" for user in users))
    command = [*FIDSTORE, "train", "log.csv", "--spec", "spec.toml", "--store", url, "--model", "lr", "--json"]
    store = stack.enter_context(open_store(url, Spec.loads(SPEC)))

    first = stack.enter_context(running([*command, "--batch-size", 4], stderr=subprocess.PIPE))
    wait_until(lambda: store.stats().mark, 120)
    first.send_signal(signal.SIGSTOP)
    second = subprocess.run(command, capture_output=True, text=True, check=True)
    first.send_signal(signal.SIGCONT)

    assert first.wait(60) == 1
    assert "taken this namespace over" in first.stderr.read()
    assert 0 < json.loads(second.stdout)["rows"] < len(users)
    batch = Featurizer(store.spec)({"user": [f"u{user}" for user in range(50)]})
    assert store.lookup(batch, counts=True)[1][:, 0, 0].round().tolist() == np.bincount(users).tolist()


def test_service_is_not_ready_on_a_demoted_or_emptied_redis(start_redis, stack):
    redis = start_redis()
    store = stack.enter_context(open_store(redis.url, make_spec()))
    http = stack.enter_context(httpx2.Client(base_url=stack.enter_context(serving(store))))

    def statuses():
        lookup = http.post("/v1/embeddings", json={"rows": [{"user": "ann"}]})
        return [http.get("/readyz").status_code, lookup.status_code, lookup.json().get("error")]

    assert statuses() == [200, 200, None]
    redis.client.replicaof("127.0.0.1", free_port())
    assert statuses() == [503, 503, "StoreUnavailable"]
    redis.client.replicaof("no", "one")
    assert statuses() == [200, 200, None]
    redis.client.flushall()
    assert statuses() == [503, 503, "DataLost"]
