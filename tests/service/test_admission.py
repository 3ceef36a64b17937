import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import numpy as np
import pyarrow as pa
import pytest
import tomlkit

from fidstore.ctr import PublishingTrainer
from fidstore.featurizer import fid
from fidstore.service import admission, gate, replies, uploads
from fidstore.store.http.arrow import ARROW, write_arrow

from ..servers import served, wait_until

SLOTS = {
    "a": {"id": 1},
    "b": {"id": 2},
    "ab": {"id": 3, "cross": ["a", "b"]},
    "seen": {"id": 4, "pooling": "none", "max_length": 10_000},
}
HUNDRED = list(map(str, range(100)))
CROSSED = {"rows": [{}] * 3300, "context": {"a": HUNDRED, "b": HUNDRED}}
LONG_CONTEXT = {"rows": [{}] * 6000, "context": {"a": HUNDRED * 100}, "slots": ["a"]}
PADDED = {"rows": [{}] * 3000, "slots": ["seen"]}
FID = str(fid(1, "x"))


def test_each_call_refuses_what_would_expand_too_far(connect, memory_store):
    store = memory_store(SLOTS, dim=16, label="y")
    with PublishingTrainer(store, model="lr") as trainer:
        trainer.learn([{"a": "x", "y": 1}])
    rows_before = len(store)
    http = connect(store)
    requests = [
        ("fids", CROSSED),
        ("embeddings", CROSSED),
        ("predict", {"rows": [{"b": HUNDRED}] * 3300, "context": {"a": HUNDRED}}),
        ("gradients", CROSSED | {"gradients": {"ab": [[0] * 16] * 3300}}),
        ("embeddings", LONG_CONTEXT),
        ("embeddings", PADDED),
        ("gradients", PADDED | {"gradients": {"seen": []}}),
    ]
    for path, body in requests:
        reply = http.post(f"/v1/{path}", json=body)
        assert (reply.status_code, "650 MB" in reply.json()["detail"]) == (413, True), path
    assert len(store) == rows_before
    assert http.post("/v1/predict", json=CROSSED).status_code == 200  # it crosses its context only once


def test_context_of_many_slots_counts_for_each_row(connect, memory_store):
    slots = {f"c{number}": {"id": number} for number in range(1, 200)}
    http = connect(memory_store(slots, label="y", join_window="1m"))
    body = {"rows": [{}] * 200_000, "context": dict.fromkeys(list(slots)[1:], "x")}
    assert http.post("/v1/predict", json=body).status_code == 413


def test_wide_vectors_count_for_their_width(connect, memory_store):
    http = connect(memory_store(dim=1024))
    fids = (1 << 48) + np.arange(200_000)
    for path in ("embeddings", "erase"):
        reply = http.post(f"/v1/{path}", content=bytes(write_arrow({"fids": fids})), headers={"content-type": ARROW})
        assert reply.status_code == 413


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"fids": [FID], "gradients": [["x" * 100_000] + [0] * 40_000]}, 422, "only numbers"),
        ({"rows": [{"user": ["x"] * 1_200_000}]}, 413, "4,000,000 bytes"),
        ({"rows": [], "slots": [[]] * 1_500_000}, 413, "4,000,000 bytes"),
    ],
    ids=["text among numbers", "long row", "long list of slots"],
)
def test_json_that_would_swell_is_refused(http, body, status, message):
    reply = http.post("/v1/gradients", json=body)
    assert (reply.status_code, message in reply.json()["detail"]) == (status, True)


def test_arrow_dictionary_counts_for_its_unpacked_size(http):
    texts = pa.DictionaryArray.from_arrays(np.zeros(5000, np.int8), ["x" * 60_000])
    body = bytes(write_arrow({"tags": pa.ListArray.from_arrays([0, 5000], texts)}))
    reply = http.post("/v1/fids", content=body, headers={"content-type": ARROW})
    assert (reply.status_code, "A row is larger" in reply.json()["detail"]) == (413, True)


def test_reply_holds_its_memory_until_it_is_read_or_given_up(connect, memory_store, monkeypatch):
    monkeypatch.setattr(gate, "WORK_BUDGET_BYTES", 100_000_000)
    monkeypatch.setattr(admission, "ROOM_SECONDS", 0.05)
    monkeypatch.setattr(replies, "READ_SECONDS", 3)
    http = connect(memory_store(SLOTS, dim=16))
    body = json.dumps({"rows": [{}] * 100, "slots": ["seen"]}).encode()  # its reply is 64 MB

    def ask():
        return http.post("/v1/embeddings", content=body, headers={"accept": ARROW})

    with socket.create_connection((http.base_url.host, http.base_url.port)) as slow_reader:
        head = f"POST /v1/embeddings HTTP/1.1\r\nhost: localhost\r\naccept: {ARROW}\r\ncontent-length: {len(body)}"
        slow_reader.sendall(head.encode() + b"\r\n\r\n" + body)
        assert slow_reader.recv(12) == b"HTTP/1.1 200"
        refused = ask()
        assert (refused.status_code, refused.json()["error"]) == (503, "Overloaded")
        assert http.post("/v1/embeddings", json={"fids": [FID]}).status_code == 200
        wait_until(lambda: ask().status_code == 200)
    assert [ask().status_code for _ in range(3)] == [200] * 3


def test_bodies_share_one_budget(connect, store, monkeypatch):
    monkeypatch.setattr(uploads, "BODY_BUDGET_BYTES", 12_000_000)
    budgets = []
    monkeypatch.setattr(uploads, "Budget", lambda size: budgets.append(admission.Budget(size)) or budgets[-1])
    http = connect(store)

    def put():
        return http.put("/v1/blob?name=x", content=bytes(8_000_000)).status_code

    with socket.create_connection((http.base_url.host, http.base_url.port)) as unfinished:
        unfinished.sendall(b"PUT /v1/blob?name=y HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9000000\r\n\r\n")
        assert put() == 200  # a body that is only announced holds nothing
        unfinished.sendall(bytes(8_000_000))
        wait_until(lambda: budgets[0].used >= 8_000_000)
        assert put() == 503
    wait_until(lambda: put() == 200)


def test_body_may_take_long_if_it_keeps_coming(http, store, monkeypatch):
    monkeypatch.setattr(uploads, "BODY_SECONDS", 1.5)

    def slowly():
        for _ in range(8):
            yield bytes(1_100_000)
            time.sleep(0.25)

    assert http.put("/v1/blob?name=x", content=slowly()).status_code == 200
    assert len(store.get_blob("x").data) == 8_800_000


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads the peak memory from /proc")
def test_worker_stays_small_and_alive_under_large_requests(tmp_path):
    (tmp_path / "spec.toml").write_text(tomlkit.dumps({"dim": 16, "slots": SLOTS}))
    many_rows = json.dumps({"rows": [{"a": "x", "unused": [[]] * 60}] * 200_000, "slots": ["a"]})
    long_rows = json.dumps({"rows": [{"a": "x" * 42_000}] * 2000, "slots": ["a"]})  # 84 MB
    bodies = [json.dumps(each) for each in (CROSSED, LONG_CONTEXT, PADDED)] + [many_rows] + [long_rows] * 3
    with served("--spec", "spec.toml", "--store", "memory://") as (url, process), ThreadPoolExecutor(7) as pool:
        posts = [pool.submit(httpx2.post, f"{url}/v1/embeddings", content=body, timeout=120) for body in bodies]
        waits = []
        with httpx2.Client(base_url=url, timeout=60) as http:
            while not all(post.done() for post in posts):
                waits.append(http.get("/healthz").raise_for_status().elapsed.total_seconds())
                time.sleep(0.05)
        peak_kb = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
    assert [post.result().status_code for post in posts] == [413] * 3 + [200] * 4
    assert peak_kb < 1_000_000
    assert np.quantile(waits, 0.9) < 1
