import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from fidstore.ctr import PublishingTrainer
from fidstore.featurizer import Featurizer, Spec, fid
from fidstore.service import Access, uploads
from fidstore.simulation import ClickStream
from fidstore.store import StoreError, open_store

from ..conftest import make_spec
from ..store.rows import EXACT, push
from .conftest import ROWS, SLOTS

ARROW = "application/vnd.apache.arrow.stream"


def post(http, path, **body):
    return http.post(f"/v1/{path}", json=body).raise_for_status().json()


def post_arrow(http, path, table, **fields):
    sink = pa.BufferOutputStream()
    table = table.replace_schema_metadata({"fidstore": json.dumps(fields)})
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=1)
    headers = {"content-type": ARROW, "accept": ARROW}
    return http.post(f"/v1/{path}", content=sink.getvalue().to_pybytes(), headers=headers)


def columns_of(reply):
    return pa.ipc.open_stream(reply.raise_for_status().content).read_all().to_pydict()


def test_fids_are_decimal_strings_by_slot_and_row(http):
    got = post(http, "fids", rows=[{"user": 2**70, "tags": ["x", 1.0]}], slots=["tags", "user", "seen"])["fids"]
    assert got == {"user": [[str(fid(1, str(2**70)))]], "seen": [[]], "tags": [[str(fid(2, "x")), str(fid(2, "1"))]]}


def test_embeddings_are_the_stores_own(http, store):
    batch = Featurizer(store.spec)(ROWS)
    reply = post(http, "embeddings", rows=ROWS)
    assert reply["lengths"] == {"seen": [1, 0]}
    for slot, pooled in batch.pool(store.lookup(batch)).items():
        np.testing.assert_array_equal(np.float32(reply["embeddings"][slot]), pooled)
    by_fid = post(http, "embeddings", fids=list(map(str, batch.fids)))["embeddings"]
    np.testing.assert_array_equal(np.float32(by_fid), store.lookup(batch))


def test_context_stands_for_a_value_in_every_row(http):
    rows, context = [{"price": 1}, {"price": 50}], {"user": "a", "seen": ["b", "c"]}
    assert post(http, "embeddings", rows=rows, context=context) == post(
        http, "embeddings", rows=[row | context for row in rows]
    )


def test_gradients_by_row_reach_each_pooled_fid_once(http, store):
    before = store.lookup([fid(2, "x")])
    body = {"rows": ROWS, "gradients": {"tags": [[2, 4], [0, 0]]}, "labels": [True, False], "request_id": "r"}
    assert [post(http, "gradients", **body)["repeated"] for _ in range(2)] == [False, True]
    np.testing.assert_allclose(before - store.lookup([fid(2, "x")]), [[1, 2, 0, 0]], atol=1e-6)
    counts = post(http, "embeddings", rows=ROWS, counts=True)["counts"]
    assert (counts["tags"], counts["user"]) == ([[[1], [1]], [[1], [0]]], [[[0], [0]]] * 2)


def test_arrow_gives_what_json_gives(http):
    table = pa.Table.from_pylist(ROWS)
    as_json = post(http, "embeddings", rows=ROWS)
    as_arrow = columns_of(post_arrow(http, "embeddings", table))
    assert as_arrow.pop("lengths.seen") == as_json["lengths"]["seen"]
    for slot in SLOTS:
        np.testing.assert_array_equal(np.float32(as_arrow[slot]), np.float32(as_json["embeddings"][slot]))
    fids = post(http, "fids", rows=ROWS, slots=["tags"])["fids"]["tags"]
    assert columns_of(post_arrow(http, "fids", table, slots=["tags"])) == {
        "tags": [list(map(int, row)) for row in fids]
    }

    post_arrow(http, "gradients", table.append_column("gradients.user", [[[1.0] * 4] * 2])).raise_for_status()
    after = post(http, "embeddings", rows=ROWS)["embeddings"]["user"]
    np.testing.assert_allclose(np.subtract(as_json["embeddings"]["user"], after), 1, atol=1e-6)


def test_no_rows_give_empty_replies(http):
    assert post(http, "embeddings", rows=[], counts=True)["embeddings"] == {slot: [] for slot in SLOTS}
    assert post(http, "gradients", rows=[], gradients={"user": []})["fids"] == 0
    assert columns_of(post_arrow(http, "fids", pa.Table.from_pylist(ROWS)[:0])) == {slot: [] for slot in SLOTS}


FID = str(fid(1, "a"))


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("embeddings", '{"rows": [', 422, "not valid JSON"),
        ("embeddings", "[" * 5000, 413, "nested"),
        ("embeddings", b'{"rows": [{"user": "\xff"}]}', 422, "not valid JSON"),
        ("embeddings", "[]", 422, "object"),
        ("embeddings", {}, 422, '"rows" or "fids"'),
        ("embeddings", {"row": []}, 422, 'Did you mean "rows"'),
        ("embeddings", {"rows": {"user": ["a"]}}, 422, "list of objects"),
        ("embeddings", {"rows": [None]}, 422, "row 0"),
        ("embeddings", {"rows": [{"User": "a"}]}, 422, '"User"'),
        ("embeddings", {"rows": [{}, {"price": "1..5"}]}, 422, 'row 1, column "price"'),
        ("embeddings", {"rows": [{"tags": ["x"] * 10_001}]}, 413, "limit"),
        ("embeddings", {"rows": [{"user": "x" * 70_000}]}, 413, "longer than"),
        ("embeddings", {"rows": [{}] * 250_001}, 413, "too many"),
        ("embeddings", {"rows": [{}] * 10_000, "context": {"tags": ["x"] * 10_000}}, 413, "fewer"),
        ("embeddings", {"rows": [], "slots": ["usr"]}, 422, 'Did you mean "user"'),
        ("embeddings", {"fids": [float(FID)]}, 422, "integers"),
        ("embeddings", {"fids": [FID, None]}, 422, "integers"),
        ("embeddings", {"fids": "12"}, 422, "list"),
        ("embeddings", {"fids": ["12"]}, 422, "no such slot"),
        ("fids", {"rows": None}, 422, '"rows" should be a list'),
        ("gradients", {"fids": [FID]}, 422, "gradients"),
        ("gradients", {"fids": [FID], "gradients": [[1, 2]]}, 422, "shape"),
        ("gradients", {"fids": [FID], "gradients": [[1, 2, 3, float("nan")]]}, 422, "NaN"),
        ("gradients", {"fids": [FID], "gradients": [[1, 2, 3, None]]}, 422, "numbers"),
        ("gradients", {"fids": [FID], "gradients": {"user": [[1] * 4]}}, 422, "numbers"),
        ("gradients", {"rows": [{}], "gradients": [[1] * 4]}, 422, "for each slot"),
        ("gradients", {"rows": [{}], "gradients": {"user": [[1] * 4], "tags": [[1] * 4]}}, 422, '"tags"'),
        ("gradients", {"rows": [{}], "gradients": {"user": [[1] * 4]}, "slots": ["user", "tags"]}, 422, "has none"),
        ("gradients", {"rows": [{}], "gradients": {"user": [[1] * 4]}, "labels": [1, 0]}, 422, "labels"),
        ("predict", {"rows": [{}]}, 409, "fidstore train"),
    ],
)
def test_bad_request_gets_one_clear_message_and_changes_nothing(http, store, path, body, status, message):
    reply = http.post(f"/v1/{path}", content=json.dumps(body) if isinstance(body, dict) else body)
    assert (reply.status_code, len(store)) == (status, 0)
    assert message in reply.json()["detail"]


def test_bad_arrow_is_refused(http):
    assert http.post("/v1/embeddings", content=b"junk", headers={"content-type": ARROW}).status_code == 422
    for gradients in ([[1.0] * 4, [1.0] * 3], [[1.0] * 4, None], [["1"] * 4] * 2):
        table = pa.table({"fids": [int(FID)] * 2, "gradients": gradients})
        assert post_arrow(http, "gradients", table).status_code == 422


def test_body_past_the_limit_is_refused_even_in_chunks(http, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_JSON_BYTES", 1000)
    assert [http.post("/v1/fids", content=body).status_code for body in (b" " * 1001, iter([b" " * 600] * 2))] == [
        413
    ] * 2


def test_redis_away_is_503_and_never_initial_vectors(connect, start_redis, stack):
    redis = start_redis()
    http = connect(stack.enter_context(open_store(redis.url, make_spec())))
    redis.kill()
    assert [http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    assert http.post("/v1/embeddings", json={"rows": [{}]}).status_code == 503
    reply = http.post("/v1/gradients", json={"fids": [FID], "gradients": [[1] * 4], "request_id": "mine"})
    assert (reply.status_code, reply.json()["request_id"]) == (503, "mine")


def test_predictions_follow_the_trainer_without_a_restart(connect, stack):
    store = stack.enter_context(open_store("memory://", ClickStream().spec()))
    http, chunks = connect(store), ClickStream().chunks(10_000)
    trainer = stack.enter_context(PublishingTrainer(stack.enter_context(open_store(str(http.base_url)))))
    trainer.learn(next(chunks))
    for chunk in chunks:
        version, served = trainer.publish(), post(http, "predict", rows=chunk[:50].to_dicts())
        assert served["model_version"] == version
        np.testing.assert_allclose(served["probabilities"], trainer.learn(chunk)[:50], atol=1e-6)
    assert version == 4


def test_every_documented_example_is_accepted(connect, memory_store):
    store = memory_store(SLOTS, label="y", join_window="1m")
    http = connect(store)
    with PublishingTrainer(store) as trainer:
        trainer.learn([{"y": 1}])
    document, tried = http.get("/openapi.json").json(), 0
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                reply = http.request(method, path, json=body["example"]).raise_for_status().json()
                schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
                schema, reply = (schema["items"], reply[0]) if "items" in schema else (schema, reply)
                schema = document["components"]["schemas"][schema["$ref"].split("/")[-1]]
                assert set(schema["required"]) <= reply.keys() <= schema["properties"].keys()
                tried += 1
    assert tried == 9
    assert "#/$defs" not in json.dumps(document)
    assert Spec.from_dict(http.get("/v1/spec").json()) == store.spec


def test_web_pages_of_other_sites_are_refused(http):
    own = str(http.base_url).rstrip("/")
    asked = [{"origin": own}, {"origin": "https://example.com"}, {"origin": "null"}, {"host": "rebound.example.com"}]
    assert [http.get("/v1/spec", headers=headers).status_code for headers in asked] == [200, 403, 403, 403]


def test_token_is_required_where_one_is_set(connect, store):
    http = connect(store, Access(token="right"))
    assert [http.get(path).status_code for path in ("/readyz", "/docs", "/v1/spec")] == [200, 200, 401]
    assert http.get("/openapi.json").json()["security"] == [{"token": []}]
    with pytest.raises(StoreError, match="token"):
        open_store(str(http.base_url), token="wrong")
    with open_store(str(http.base_url), token="right") as client:
        assert len(client) == 0


WARM = """
import gc, sys, numba, numpy as np
from fidstore.featurizer import Featurizer, Spec
from fidstore.service import create_app
from fidstore.store import open_store
from fidstore.store.warmup import warm_up

def compiled():
    kernels = [each for each in gc.get_objects() if isinstance(each, numba.core.dispatcher.Dispatcher)]
    return {(each.py_func, signature) for each in kernels for signature in each.signatures}

spec = Spec.load("spec.toml")
warm_up(spec)
before = compiled()
for url in sys.argv[1:]:
    with open_store(url, spec, cache=0) as store:
        for time in (1, 50, 100, 1000):
            batch = Featurizer(spec)([{"a": [time, 2], "b": "x", "c": 3.5, "t": time, "y": 1}] * 2)
            store.update(batch, batch.pool(store.lookup(batch, counts=True)[0]))
            store.sweep()
        store.assign(batch.fids[0] + np.arange(5000), np.ones((5000, 16)))
        store.lookup(batch)
assert compiled() == before, compiled() - before
assert "torch" not in sys.modules
"""


def test_nothing_is_left_to_compile_after_warming_up(start_redis, tmp_path):
    slots = '[slots]\na = { id = 1 }\nb = { id = 2, mode = "qr" }\nc = { id = 3, type = "number" }'
    (tmp_path / "spec.toml").write_text(f'time = "t"\nlabel = "y"\nttl = "100s"\ncounts = true\n{slots}')
    ran = subprocess.run([sys.executable, "-c", WARM, "data", start_redis().url], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_lookups_that_share_a_call_to_redis_see_every_update_before_them(start_redis, connect, stack):
    url, one = start_redis().url, 1 << 48
    writer = stack.enter_context(open_store(url, make_spec(**EXACT)))
    http, acknowledged = connect(stack.enter_context(open_store(url))), [0]

    def keep_looking():
        behind = []
        while (known := acknowledged[0]) < 400:
            behind.append(known - http.post("/v1/embeddings", json={"fids": [one]}).json()["embeddings"][0][0])
        return behind

    with ThreadPoolExecutor(6) as pool:
        readers = [pool.submit(keep_looking) for _ in range(6)]
        for _ in range(400):
            push(writer, [one])
            acknowledged[0] += 1
    assert max(each for reader in readers for each in reader.result()) <= 0
