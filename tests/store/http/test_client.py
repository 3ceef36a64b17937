import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import numpy as np
import pytest

from fidstore.common.errors import DamagedData, DataLost, StoreUnavailable, UnknownSlot, VersionConflict
from fidstore.ctr import PublishingTrainer
from fidstore.featurizer import Spec, fid
from fidstore.service.server import serving
from fidstore.store import open_store
from fidstore.store.http import client

from ...conftest import make_spec
from ...servers import wait_until


@pytest.fixture
def serve(stack):
    """Serve a store, and return the service's URL and a client of it."""

    def serve(store):
        url = stack.enter_context(serving(store))
        return url, stack.enter_context(open_store(url))

    return serve


def add_slot(store, name, slot):
    table = store.spec.to_dict()
    store.apply(Spec.from_dict(table | {"slots": table["slots"] | {name: slot}}))


def test_spec_follows_apply_with_the_next_call(serve, memory_store, monkeypatch):
    monkeypatch.setattr(client, "_SPEC_SECONDS", 1000)
    store = memory_store()
    _, remote = serve(store)
    first = remote.spec
    assert remote.refresh_spec() is first
    add_slot(store, "new", {"id": 9})
    remote.lookup([fid(1, "a")])
    assert remote.spec == store.spec != first


def test_spec_of_an_idle_client_follows_apply_by_another_process(serve, stack):
    _, remote = serve(stack.enter_context(open_store("data", make_spec())))
    with open_store("data") as other:
        add_slot(other, "new", {"id": 9})
    wait_until(lambda: "new" in remote.spec.slots)


def test_large_lookup_is_sent_in_pages(serve, memory_store, monkeypatch):
    store = memory_store(counts=True)
    fids = (1 << 48) + np.arange(100) % 37
    store.update(fids, np.arange(400).reshape(100, 4), labels=np.arange(100) % 2)
    monkeypatch.setattr(client, "_PAGE_BYTES", 1000)
    _, remote = serve(store)
    for found, expected in zip(remote.lookup(fids, counts=True), store.lookup(fids, counts=True), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_only_calls_to_other_machines_use_the_proxy(serve, memory_store, monkeypatch, stack):
    asked = []

    class Proxy(BaseHTTPRequestHandler):
        """It notes each request, and forwards none."""

        def do_GET(self):
            asked.append(self.path)
            self.send_error(502)

    proxy = stack.enter_context(HTTPServer(("127.0.0.1", 0), Proxy))
    threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
    stack.callback(proxy.shutdown)
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.server_port}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)

    url, remote = serve(memory_store())
    with open_store(url.replace("127.0.0.1", "localhost"), token="secret") as by_name:
        assert (len(remote), len(by_name), asked) == (0, 0, [])
    with pytest.raises(StoreUnavailable, match="502"):
        open_store("http://service.invalid")
    assert asked == ["http://service.invalid/v1/spec"]


def test_errors_keep_their_class(serve, memory_store):
    _, remote = serve(memory_store())
    with pytest.raises(UnknownSlot):
        remote.lookup([77 << 48])
    with pytest.raises(VersionConflict):
        remote.put_blob("note", b"", replaces=5)


@pytest.mark.parametrize(("kind", "status"), [(DamagedData, 409), (DataLost, 503), (StoreUnavailable, 503)])
def test_only_an_absent_store_invites_a_retry_and_each_fault_fails_readyz(
    serve, memory_store, monkeypatch, kind, status
):
    store = memory_store()
    url, remote = serve(store)

    def fail():
        raise kind("It is so at redis://inner.")

    monkeypatch.setattr(store, "stats", fail)
    with pytest.raises(kind, match="It is so"):
        remote.stats()
    reply = httpx2.get(f"{url}/v1/stats")
    assert (reply.status_code, "retry-after" in reply.headers) == (status, kind is StoreUnavailable)
    ready = httpx2.get(f"{url}/readyz")
    assert (ready.status_code, "inner" in ready.text) == (503, False)


def test_damaged_model_is_not_worth_a_retry(serve, memory_store):
    store = memory_store(label="y")
    with PublishingTrainer(store, model="lr") as trainer:
        trainer.learn([{"user": "a", "y": 1}])
    model = store.get_blob("model")
    store.put_blob("model", model.data[:-9], replaces=model.version)
    url, _ = serve(store)
    reply = httpx2.post(f"{url}/v1/predict", json={"rows": [{}]})
    assert (reply.status_code, reply.json()["error"]) == (409, "DamagedData")
