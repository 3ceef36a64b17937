import shlex
import sys
from pathlib import Path

import httpx2
import pytest
from redis import Redis

from fidstore.cli import serve
from fidstore.common.errors import InputError
from fidstore.ctr import PublishingTrainer
from fidstore.featurizer import Spec
from fidstore.service import Access, server
from fidstore.service.server import serving
from fidstore.store import open_store

from ..servers import served, wait_until


@pytest.mark.parametrize(
    ("variable", "arguments", "port"),
    [("tcp://10.0.0.1:80", [], serve.DEFAULT_PORT), ("tcp://10.0.0.1:80", ["--port", 9], 9), ("81", [], 81)],
)
def test_port_that_kubernetes_sets_is_ignored(fidstore, monkeypatch, variable, arguments, port):
    def report_port(host, port, access):
        raise InputError(f"would bind {port}.")

    monkeypatch.setattr(server, "bind", report_port)  # the default port may be taken on this machine
    monkeypatch.setenv("FIDSTORE_PORT", variable)
    assert f"would bind {port}." in fidstore("serve", "--columns", "a", *arguments, fails=True).err


@pytest.mark.parametrize("port", ["eighty", "70000", "tcp://10.0.0.1:80"])
def test_port_that_is_no_number_is_refused(fidstore, port):
    assert "from 0 to 65535" in fidstore("serve", "--columns", "a", "--port", port, fails=True).err


OWN_MODEL = """
import torch


class Net(torch.nn.Module):
    def __init__(self, dims, tasks):
        super().__init__()
        self.heads = torch.nn.ModuleDict({task: torch.nn.Linear(dims["item"], 1) for task in tasks})

    def forward(self, vectors):
        return {task: head(vectors["item"])[:, 0] for task, head in self.heads.items()}
"""
ITEMS = [{"item": "good", "click": 1}, {"item": "bad", "click": 0}]


def train_own_model(store):
    with PublishingTrainer(store, model="own_net:Net") as trainer:
        trainer.learn(ITEMS * 50)
        return trainer.predict(ITEMS).tolist()


@pytest.fixture
def own_store(stack, monkeypatch):
    Path("own_net.py").write_text(OWN_MODEL)
    monkeypatch.syspath_prepend(Path.cwd())
    return stack.enter_context(open_store("data", Spec.for_columns(["item"], label="click")))


def test_workers_serve_and_reload_the_class_that_the_flag_names_behind_a_prefix(own_store):
    def serves(expected):
        replies = [httpx2.post(f"{url}/v1/predict", json={"rows": ITEMS}, timeout=120).json() for _ in range(8)]
        return all(reply["probabilities"] == pytest.approx(expected, rel=1e-5) for reply in replies)

    first = train_own_model(own_store)
    with served("--store", "data", "--workers", 2, "--model", "own_net:Net", "--root-path", "/ranker/") as (url, _):
        assert serves(first)
        second = train_own_model(own_store)
        assert second != pytest.approx(first, rel=1e-4)
        wait_until(lambda: serves(second))
        assert httpx2.get(f"{url}/openapi.json", timeout=120).json()["servers"] == [{"url": "/ranker"}]


def test_service_without_the_flag_names_it_and_gives_no_prior(own_store, connect):
    train_own_model(own_store)
    own_store.apply(Spec.for_columns(["item"], label="click", join_window="1m"))
    reply = connect(own_store).post("/v1/predict", json={"rows": ITEMS})
    assert (reply.status_code, reply.json()["error"]) == (409, "ModelNotGiven")
    assert "--model own_net:Net" in reply.json()["detail"]


def test_class_that_cannot_be_imported_stops_the_command(fidstore):
    assert "cannot be imported" in fidstore("serve", "--columns", "a", "--model", "no_such_module:Net", fails=True).err


def test_model_is_loaded_before_the_service_listens(own_store):
    train_own_model(own_store)
    del sys.modules["own_net"]
    server.make_server(own_store, Access(), model="own_net:Net")
    assert "own_net" in sys.modules


def test_answer_with_no_model_has_the_command_that_trains_one(fidstore, own_store, connect):
    http = connect(own_store)
    reply = http.post("/v1/predict", json={"rows": ITEMS})
    assert reply.status_code == 409
    Path("clicks.csv").write_text("item,click\n" + "good,1\nbad,0\n" * 50)
    fidstore(*shlex.split(reply.json()["detail"].partition(" fidstore ")[2]))
    assert http.post("/v1/predict", json={"rows": ITEMS}).status_code == 200


def test_answer_with_no_model_keeps_the_stores_password(start_redis, stack, connect):
    redis = start_redis()
    stack.enter_context(Redis.from_url(redis.url)).config_set("requirepass", "hunter2")
    store = stack.enter_context(open_store(redis.url.replace("//", "//:hunter2@"), Spec.for_columns(["item"])))
    http = connect(store)
    detail = http.post("/v1/predict", json={"rows": ITEMS}).json()["detail"]
    assert "hunter2" not in detail
    assert f"--store {str(http.base_url).rstrip('/')} " in detail


def test_prefix_changes_no_paths_access(memory_store):
    access = Access(token="writer", read_token="reader")
    with serving(memory_store(), access, root_path="/v1") as url, httpx2.Client(base_url=url, timeout=60) as http:
        assert [http.get(path).status_code for path in ("/readyz", "/docs", "/v1/spec")] == [200, 200, 401]
        http.headers["authorization"] = "Bearer reader"
        assert http.post("/v1/fids", json={"rows": [{}]}).status_code == 200
        assert http.post("/v1/erase", json={"fids": []}).status_code == 403
        assert 'route="POST /v1/fids"' in http.get("/metrics").text


@pytest.mark.parametrize("path", ["ranker", "/a//b", "/a/../b", "/a b", "https://example.com/a"])
def test_prefix_that_is_no_plain_path_is_refused(fidstore, path):
    assert "such as /fidstore" in fidstore("serve", "--columns", "a", "--root-path", path, fails=True).err
