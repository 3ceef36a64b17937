"""A Redis Cluster, through resharding, failovers, and nodes that are full or emptied."""

import time
from contextlib import closing, suppress

import numpy as np
import pytest
import redis

from fidstore.featurizer import InputError
from fidstore.store import DataLost, StoreFull, StoreUnavailable, drop_store, export_store, import_store, open_store
from fidstore.store.backends.redis.backend import RedisBackend
from fidstore.store.backends.redis.keys import head_key

from ...conftest import make_spec
from ...servers import Cluster, wait_until
from ..rows import EXACT, ids, level, push
from ..writers import Writers, created


@pytest.fixture
def own_cluster(stack, tmp_path):
    return stack.enter_context(closing(Cluster(tmp_path)))


def refuse_only_after_the_check(monkeypatch):
    """As if a node began to refuse writes just after it had said that it has room."""
    monkeypatch.setattr(RedisBackend, "ask_for_room", lambda *arguments: None)


def test_rows_spread_over_a_cluster_and_survive_resharding_under_load(own_cluster, stack):
    writers, masters = Writers(stack, created(own_cluster.url), 2, 400), own_cluster.masters()
    writers.wait_for(0.05)
    with open_store(own_cluster.url) as store:
        store.compact()
    assert min(len(node.client.keys("*:rows:*")) for node in masters) > 50
    for number, source in enumerate(masters):
        target = masters[(number + 1) % 3]
        source_id, target_id = (node.client.cluster("myid").decode() for node in (source, target))
        slot = source.client.cluster("keyslot", source.client.keys("*:requests")[0])
        target.client.cluster("setslot", slot, "importing", source_id)
        source.client.cluster("setslot", slot, "migrating", target_id)
        # The head and the log go first, which leaves a script on the new node without its rows.
        for key in sorted(source.client.cluster("getkeysinslot", slot, 10_000), key=lambda key: "rows" in str(key)):
            source.client.migrate("127.0.0.1", target.port, key, 0, 5000)
            time.sleep(0.002)
        for node in (target, *masters):
            node.client.cluster("setslot", slot, "node", target_id)
        for node in masters:
            node.client.script_flush()
        writers.wait_for(0.2 * (number + 1))
    writers.assert_exact_sum()


def test_update_that_fails_between_shards_is_finished_by_its_request_id(own_cluster, stack, monkeypatch):
    store, fids = stack.enter_context(open_store(own_cluster.url, make_spec(**EXACT))), ids(*range(200))
    with pytest.raises(InputError, match="overflow"):
        last = fids[store.shards_of(fids) == 5][:1]
        store.update(np.concatenate([fids, last, last]), np.vstack([np.ones((200, 4)), np.full((2, 4), 3e38)]))
    assert len(store) == 0
    first_head = head_key(store.spec.name, 0, 6)
    refusing = next(node for node in own_cluster.masters() if not node.client.keys(first_head))
    refusing.client.config_set("min-replicas-to-write", 9)
    with pytest.raises(StoreUnavailable):
        push(store, fids)
    assert len(store) == 0
    refuse_only_after_the_check(monkeypatch)
    with pytest.raises(StoreUnavailable, match="request_id") as raised:
        push(store, fids)
    assert set(level(store, fids)) == {0, 1}
    refusing.client.config_set("min-replicas-to-write", 0)
    push(store, fids, request_id=raised.value.request_id)
    assert set(level(store, fids)) == {1}


def test_cluster_goes_on_after_a_master_dies(stack, tmp_path):
    own_cluster = stack.enter_context(closing(Cluster(tmp_path, failover_ms=3000)))
    store, fids = stack.enter_context(open_store(own_cluster.url, make_spec(**EXACT))), ids(*range(200))
    push(store, fids)
    for master in own_cluster.masters():
        offset = master.client.info()["master_repl_offset"]
        wait_until(
            lambda master=master, offset=offset: master.client.info().get("slave0", {}).get("offset", -1) >= offset > 0
        )
    own_cluster.masters()[0].kill()

    def pushed():
        with suppress(StoreUnavailable):
            return push(store, fids, request_id="after")

    wait_until(pushed, 60)
    assert set(level(store, fids)) == {2}


def test_one_full_node_refuses_all_of_an_update_or_none(own_cluster, stack, monkeypatch):
    store = stack.enter_context(open_store(own_cluster.url, make_spec(**EXACT)))
    for fids in (ids(*range(200)), ids(*range(1000, 20_000))):
        for node in own_cluster.masters():
            before = level(store, fids)
            node.client.config_set("maxmemory", 1)
            with pytest.raises(StoreFull, match="nothing was written"):
                push(store, fids)
            assert level(store, fids) == before
            with monkeypatch.context() as patch:
                refuse_only_after_the_check(patch)
                push(store, fids)
            assert set(level(store, fids)) == {before[0] + 1}
            node.client.config_set("maxmemory", 0)


def test_emptied_node_is_an_error_until_the_namespace_is_dropped_and_restored(own_cluster, stack):
    spec, fids = make_spec(**EXACT), ids(*range(200))
    store = stack.enter_context(open_store(own_cluster.url, spec))
    push(store, fids)
    export_store(store, "backup.parquet")
    without_shards = own_cluster.url.partition("?")[0]
    for node in own_cluster.masters():
        node.client.flushall()
        for call in (
            lambda: store.lookup(fids),
            store.stats,
            lambda: open_store(without_shards, spec),
            lambda: open_store(without_shards, name=spec.name),
            lambda: import_store("backup.parquet", own_cluster.url),
        ):
            with pytest.raises(DataLost):
                call()
        drop_store(without_shards, spec.name)
        assert [each.client.keys() for each in own_cluster.masters()] == [[], [], []]
        import_store("backup.parquet", own_cluster.url).close()
        assert set(level(store, fids)) == {1}


def test_lookup_sends_to_every_node_before_it_reads_from_any(shared_cluster, stack, monkeypatch):
    store, fids, events = stack.enter_context(open_store(shared_cluster.url, make_spec())), ids(*range(200)), []
    push(store, fids)
    store._maintenance.stop()

    def noting(event, real):
        return lambda *arguments, **options: events.append(event) or real(*arguments, **options)

    for event, name in (("send", "send_packed_command"), ("read", "read_response")):
        monkeypatch.setattr(redis.Connection, name, noting(event, getattr(redis.Connection, name)))
    store.lookup(fids)
    assert events == ["send"] * 3 + ["read"] * 6
