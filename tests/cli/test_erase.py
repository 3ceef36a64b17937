from pathlib import Path

import numpy as np
import pytest

from fidstore.featurizer import Featurizer
from fidstore.service.server import serving
from fidstore.store import open_store

from ..conftest import make_spec

SLOTS = {
    "user": {"id": 1, "column": "user_id", "missing": ["NA"]},
    "item": {"id": 2},
    "price": {"id": 3, "type": "number"},
    "pair": {"id": 4, "cross": ["user", "item"]},
    "zip": {"id": 5, "mode": "hash", "budget": "64KB"},
}
ROWS = [
    {"user_id": user, "item": item, "price": 5, "zip": "z"} for user in ("ann", "bo", "cy") for item in ("tea", "jam")
]


def learn(store):
    batch = Featurizer(store.spec)(ROWS)
    store.update(batch, np.random.default_rng(0).normal(size=(len(batch.fids), 4)))


def vector(store, slot, **row):
    return store.lookup(Featurizer(store.spec, slots=[slot])([row])).tobytes()


def state(store, slot, **row):
    return store.explain(Featurizer(store.spec, slots=[slot])([row]).fids[0].item()).state


def redis_bytes(client):
    client.config_set("rdbcompression", "no")
    return b"".join(client.dump(key) or b"" for key in client.scan_iter())


def folder_bytes():
    return b"".join(path.read_bytes() for path in Path("data").rglob("*") if path.is_file())


@pytest.mark.parametrize("kind", ["folder", "sharded folder", "redis", "http"])
def test_erased_vectors_leave_the_log_and_the_disk_while_the_store_is_in_use(fidstore, stack, start_redis, kind):
    server = start_redis() if kind == "redis" else None
    url = server.url if server else "data?shards=3" if kind == "sharded folder" else "data"
    store = stack.enter_context(open_store(url, make_spec(SLOTS)))
    stored_bytes = (lambda: redis_bytes(server.client)) if server else folder_bytes
    versions = []
    for step in range(3):
        learn(store)
        versions += [vector(store, "user", user_id="ann"), vector(store, "user", user_id="cy")]
        if step == 0:
            store.compact()  # so that one version is among the compacted rows, and the others in the log
    assert all(each in stored_bytes() for each in versions)

    fidstore(
        "erase", "user_id=ann", "user=cy", "--store", stack.enter_context(serving(store)) if kind == "http" else url
    )
    left = stored_bytes()
    assert not any(each in left for each in versions)
    assert vector(store, "user", user_id="bo") in left
    assert state(store, "user", user_id="ann") == "unseen"


@pytest.fixture
def store(stack):
    store = stack.enter_context(open_store("fidstore-data", make_spec(SLOTS)))
    learn(store)
    return store


def test_cross_is_erased_only_from_all_of_its_parts(fidstore, store):
    said = fidstore("erase", "user=ann").out
    assert 'The rows of the cross "pair"' in said
    assert "Exports and snapshots" in said
    assert state(store, "pair", user_id="ann", item="tea") == "trained"
    fidstore("erase", "user=ann", "item=tea")
    assert state(store, "pair", user_id="ann", item="tea") == "unseen"
    assert state(store, "pair", user_id="ann", item="jam") == "trained"


@pytest.mark.parametrize("shared", ["price=5", "user=NA", "item="])
def test_row_that_other_values_share_is_not_erased_unasked(fidstore, store, shared):
    assert "--buckets" in fidstore("erase", "user=ann", shared, fails=True).err
    assert state(store, "user", user_id="ann") == state(store, "price", price=5) == "trained"
    fidstore("erase", "user=ann", shared, "--buckets")
    assert state(store, "user", user_id="ann") == "unseen"
    assert (state(store, "price", price=5) == "unseen") == (shared == "price=5")


def test_what_cannot_be_erased_is_said(fidstore, store):
    assert "mode hash" in fidstore("erase", "zip=z", fails=True).err
    assert 'All of slot "zip"' in fidstore("erase", "zip=z", "user=ann").out
    assert "has no embedding row" in fidstore("erase", "user=Ann").out
    assert 'Did you mean "user"' in fidstore("erase", "usr=ann", fails=True).err
    assert "COLUMN=VALUE" in fidstore("erase", "ann", fails=True).err
