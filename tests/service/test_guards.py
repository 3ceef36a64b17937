import json
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx2
import pyarrow as pa
import pytest
from prometheus_client.parser import text_string_to_metric_families

from fidstore.featurizer import Spec, fid
from fidstore.service import Access, gate, uploads
from fidstore.store import open_store
from fidstore.store.http.arrow import ARROW

from ..conftest import make_spec
from ..servers import environment, served, wait_until
from .conftest import ROWS

FID = str(fid(1, "a"))
LEARN = {"fids": [FID], "gradients": [[1] * 4]}


def test_fid_is_explained_and_erased(connect, memory_store):
    http = connect(memory_store(time="t", ttl="100s", min_count=2, counts=True, half_lives=[10**12]))

    def after(time, fids=(FID,)):
        http.post("/v1/gradients", json=LEARN | {"fids": fids, "time": time, "labels": [1]}).raise_for_status()
        found = http.get(f"/v1/fids/{FID}").json()
        return [found[key] for key in ("state", "occurrences", "age_seconds", "remaining_seconds", "counts")]

    assert after(1000, [str(1 << 48)])[:3] == ["unseen", None, None]
    assert after(1000)[:2] == ["not admitted", 1]
    assert after(1010) == ["trained", None, 0, 100, [[1], [1]]]
    assert after(1040, [str(2 << 48)])[2:4] == [30, 70]
    assert [http.delete(f"/v1/fids/{FID}").json() for _ in range(2)] == [{"erased": 1}, {"erased": 0}]
    assert [http.get(f"/v1/fids/{bad}").status_code for bad in ("x", "9" * 19, "1")] == [422] * 3


def test_read_token_reads_and_no_more(connect, store):
    http = connect(store, Access(token="write", read_token="read"))
    calls = [("POST", "/v1/embeddings"), ("GET", "/metrics"), ("POST", "/v1/gradients"), ("PUT", "/v1/embeddings")]
    calls += [
        ("DELETE", f"/v1/fids/{FID}"),
        ("POST", "/v1/erase"),
        ("PUT", "/v1/blob?name=model"),
        ("POST", "/v1/sweep"),
    ]
    headers = {"authorization": "Bearer read"}
    statuses = [http.request(*call, json={"fids": [FID]}, headers=headers).status_code for call in calls]
    assert statuses == [200, 200] + [403] * 6
    assert "price" not in http.get("/openapi.json").text


def test_service_follows_an_applied_spec(http, store):
    http.post("/v1/embeddings", json={"rows": ROWS})
    table = store.spec.to_dict()
    store.apply(Spec.from_dict(table | {"slots": table["slots"] | {"new": {"id": 9}}}))
    assert "new" in http.post("/v1/embeddings", json={"rows": ROWS}).json()["embeddings"]


def stalled(http):
    connection = socket.create_connection((http.base_url.host, http.base_url.port))
    connection.sendall(b"POST /v1/fids HTTP/1.1\r\nhost: localhost\r\ncontent-length: 99\r\n\r\n{")
    return closing(connection)


def test_slow_body_stalls_nobody_and_times_out(http, monkeypatch):
    monkeypatch.setattr(uploads, "BODY_SECONDS", 1)
    with stalled(http) as connection:
        assert http.post("/v1/fids", json={"rows": []}).status_code == 200
        assert connection.recv(99).startswith(b"HTTP/1.1 408")


def test_update_that_waits_for_the_write_lock_stalls_no_lookup(connect, new_lasting_store):
    store = new_lasting_store()
    http, other = connect(store), new_lasting_store.again(store)
    store.update([], [])
    replies = []
    with other._backend.write_lock(0, conflicts=6):
        update = threading.Thread(
            target=lambda: replies.append(
                http.post("/v1/gradients", json=LEARN | {"labels": None, "mark": {"run": "r", "sequence": 1}})
            )
        )
        update.start()
        update.join(0.3)
        assert (http.post("/v1/embeddings", json={"fids": [FID]}).status_code, replies) == (200, [])
    update.join()
    assert replies[0].status_code == 200


def test_hung_redis_does_not_keep_stalling_the_service(connect, start_redis, stack):
    redis = start_redis()
    http = connect(stack.enter_context(open_store(f"{redis.url}?socket_timeout=0.5", make_spec())))
    redis.process.send_signal(signal.SIGSTOP)
    stack.callback(redis.process.send_signal, signal.SIGCONT)
    with ThreadPoolExecutor(30) as pool:
        started = time.monotonic()
        replies = list(pool.map(lambda _: http.post("/v1/embeddings", json={"fids": [FID]}), range(30)))
    assert {reply.status_code for reply in replies} == {503}
    assert time.monotonic() - started < 30 * 0.5 / 2


def test_overload_is_a_quick_503(http, monkeypatch):
    monkeypatch.setattr(gate, "MAX_IN_FLIGHT", 1)
    with stalled(http):
        wait_until(lambda: http.get("/v1/stats").status_code == 503)
        assert http.post("/v1/fids", json={"rows": []}).headers["retry-after"] == "1"
        assert http.get("/healthz").status_code == 200
    wait_until(lambda: http.get("/v1/stats").status_code == 200)


def nested(depth):
    return pa.array([json.loads("[" * depth + "1" + "]" * depth)])


@pytest.mark.parametrize(
    ("column", "compression", "status"),
    [
        (pa.array(["a"]), None, 200),
        (pa.array(["a"]).dictionary_encode(), None, 200),
        (pa.array(["a"]), "zstd", 422),
        (pa.array(["a"]).dictionary_encode(), "lz4", 422),
        (pa.array(["a" * 70_000]), None, 413),
        (pa.nulls(2**31), None, 413),
        (pa.LargeListArray.from_arrays([0, 2**31], pa.nulls(2**31)), None, 413),
        (pa.array([["a"] * 10_001]), None, 413),
        (nested(2), None, 422),
        (nested(9), None, 413),
        (pa.array([{"a": 1}]), None, 422),
        (pa.array([b"\xff"]), None, 422),
        (pa.array([(1, 2, 3)], pa.month_day_nano_interval()), None, 422),
    ],
    ids=lambda value: str(getattr(value, "type", value))[:30],
)
def test_arrow_body_has_its_limits_too(http, column, compression, status):
    sink, table = pa.BufferOutputStream(), pa.table({"user": column})
    with pa.ipc.new_stream(
        sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression, allow_64bit=True)
    ) as writer:
        writer.write_table(table)
    assert (
        http.post("/v1/embeddings", content=sink.getvalue().to_pybytes(), headers={"content-type": ARROW}).status_code
        == status
    )


def test_metrics_add_up_over_workers_and_the_log_holds_no_secrets(start_redis):
    redis = start_redis("--requirepass", "hunter2")
    settings = environment(
        FIDSTORE_TOKEN="t0ken", FIDSTORE_STORE=redis.url.replace("//", "//:hunter2@"), FIDSTORE_WORKERS="2"
    )
    with served("--columns", "user,item", "--access-log", env=settings) as (url, process):

        def call(method, path, **options):
            return httpx2.request(method, url + path, headers={"authorization": "Bearer t0ken"}, timeout=60, **options)

        def scrape():
            families = text_string_to_metric_families(call("GET", "/metrics").text)
            return {
                (each.name, *sorted(each.labels.values())): each.value for family in families for each in family.samples
            }

        for _ in range(40):
            call("POST", "/v1/embeddings", json={"rows": [{"user": "private"}, {"user": "b", "item": "c"}]})
        call("POST", "/v1/gradients", json={"fids": [FID], "gradients": [[1] * 16]})
        call("POST", "/v1/fids", json={"rows": [{"user": {"private": 1}, "private": 1}], "slots": ["private"]})
        call("GET", "/v1/fids/private?private")
        wait_until(lambda: scrape().get(("fidstore_values_total", "item")) == 80)
        found = scrape()
        assert found["fidstore_request_seconds_count", "200", "POST /v1/embeddings"] == 40
        assert (found["fidstore_missing_values_total", "item"], found["fidstore_rows", "user"]) == (40, 1)
        redis.kill()
        assert (call("GET", "/v1/stats").status_code, scrape()["fidstore_store_up",]) == (503, 0)
        process.terminate()
        log = process.stderr.read()
    assert {json.loads(line).get("status") for line in log.splitlines()} >= {200, 422, 503}
    assert [secret for secret in ("private", "t0ken", "hunter2") if secret in log] == []


def test_shutdown_lets_a_request_finish():
    with served("--columns", "user") as (url, process), httpx2.Client(base_url=url) as http:
        http.get("/readyz")
        with stalled(http) as connection:
            http.get("/readyz")
            process.terminate()
            connection.sendall(b'"rows": []}'.rjust(98))
            assert connection.recv(99).startswith(b"HTTP/1.1 200")
        assert process.wait(30) == 0


def test_schemathesis_finds_no_fault(http):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{http.base_url}/openapi.json",
        "--checks",
        checks,
    ]
    options = [
        "--seed",
        "1",
        "--max-examples",
        "40",
        "--phases",
        "examples,coverage,fuzzing",
        "--generation-database",
        "none",
    ]
    ran = subprocess.run([*command, *options], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout[-6000:]
