import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from fidstore.featurizer import fid
from fidstore.store import open_store

from ..conftest import make_spec

OLD = fid(1, "old")
RECENT = fid(1, "recent")


def test_renewals_that_wait_for_sqlite_stall_no_other_request(connect, stack):
    store = stack.enter_context(open_store("data", make_spec(time="t", ttl="100s")))
    store.update([OLD], np.ones((1, 4)), time=1000)
    store.update([RECENT], np.ones((1, 4)), time=1090)
    http = connect(store)

    def look_up(one):
        return http.post("/v1/embeddings", json={"fids": [one]}).status_code

    with ThreadPoolExecutor(40) as pool, closing(sqlite3.connect(next(Path("data").glob("*.fidstore")))) as other:
        other.execute("BEGIN IMMEDIATE")
        renewing = [pool.submit(look_up, OLD) for _ in range(40)]  # more than there are threads
        time.sleep(0.5)
        assert (http.get("/healthz").status_code, look_up(RECENT)) == (200, 200)
        assert not any(each.done() for each in renewing)
        other.rollback()
    assert {each.result() for each in renewing} == {200}
    store.update([RECENT], np.ones((1, 4)), time=1150)
    assert store.explain(OLD).state == "trained"


def test_first_lookup_on_a_hung_redis_stalls_no_other_request(connect, start_redis, stack):
    redis = start_redis()
    http = connect(stack.enter_context(open_store(f"{redis.url}?socket_timeout=30", make_spec())))
    with ThreadPoolExecutor(1) as pool:
        redis.process.send_signal(signal.SIGSTOP)
        try:
            lookup = pool.submit(http.post, "/v1/embeddings", json={"fids": [OLD]})
            time.sleep(0.3)
            assert http.get("/healthz", timeout=10).status_code == 200
            assert http.post("/v1/fids", json={"rows": [{}]}, timeout=10).status_code == 200
            assert not lookup.done()
        finally:
            redis.process.send_signal(signal.SIGCONT)
    assert lookup.result().status_code == 200


def test_call_that_outgrows_its_lane_is_applied_and_counted_once(http, store):
    body = {"rows": [{}] * 100, "context": {"tags": ["x"] * 10_000}, "slots": ["tags"]}
    before = np.array(http.post("/v1/embeddings", json=body).json()["embeddings"]["tags"])
    assert 'fidstore_values_total{slot="tags"} 1e+06' in http.get("/metrics").text
    http.post("/v1/gradients", json=body | {"gradients": {"tags": [[0.01, 0]] * 100}}).raise_for_status()
    np.testing.assert_allclose(before[0] - store.lookup([fid(2, "x")])[0, :2], [1, 0], atol=0.02)
