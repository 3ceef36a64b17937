"""Readers with `max_staleness`."""

import os
import signal
import time

import pytest

from fidstore.featurizer import InputError
from fidstore.store import StoreUnavailable, open_store

from ...conftest import make_spec
from ...servers import wait_until
from ..rows import EXACT, ids, level, push


def test_cached_row_needs_no_round_trip_and_no_update_is_missed_for_longer_than_the_bound(
    new_lasting_store, monkeypatch
):
    writer, fids = new_lasting_store(**EXACT), ids(*range(30))
    reader = new_lasting_store.again(writer, max_staleness="0.3s")
    for step in range(1, 4):
        push(writer, fids)
        time.sleep(0.3)
        assert set(level(reader, fids)) == {step}

    reader = new_lasting_store.again(writer, max_staleness="60s")
    reader._maintenance.stop()
    assert level(reader, ids(0, 99)) == [3, 0]
    monkeypatch.setattr(reader._backend, "read", None)
    assert level(reader, ids(99, 0)) == [0, 3]


def test_reader_answers_within_the_bound_while_redis_hangs_and_then_refuses(start_redis, stack):
    server = start_redis()
    reader = stack.enter_context(open_store(f"{server.url}?socket_timeout=1", make_spec(**EXACT), max_staleness="3s"))
    push(reader, ids(1))
    server.process.send_signal(signal.SIGSTOP)
    stack.callback(server.process.send_signal, signal.SIGCONT)
    assert os.WIFSTOPPED(os.waitpid(server.process.pid, os.WUNTRACED)[1])
    hung_at = time.monotonic()
    time.sleep(0.3)  # by now the follower waits for Redis
    assert level(reader, ids(1)) == [1]
    time.sleep(hung_at + 3 - time.monotonic())
    with pytest.raises(StoreUnavailable):
        reader.lookup(ids(1))
    server.process.send_signal(signal.SIGCONT)
    wait_until(server.client.ping)
    assert level(reader, ids(1)) == [1]


def mgets(node):
    return node.client.info("commandstats").get("cmdstat_mget", {}).get("calls", 0)


def test_reader_takes_the_log_from_a_replica_and_does_without_one_that_is_cut_off(start_redis, stack):
    primary = start_redis("--repl-diskless-sync-delay", "0")
    replica = start_redis("--replicaof", "127.0.0.1", str(primary.port), "--dbfilename", "replica.rdb")
    writer = stack.enter_context(open_store(primary.url, make_spec(**EXACT)))
    push(writer, ids(1))
    wait_until(lambda: replica.client.keys("*:log:1"))
    reader = stack.enter_context(open_store(f"{primary.url}?replica=127.0.0.1:{replica.port}", max_staleness="0.2s"))
    assert (level(reader, ids(1)), mgets(replica), mgets(primary)) == ([1], 1, 0)
    for step, cut_off in enumerate((lambda: replica.client.replicaof("no", "one"), replica.kill), start=2):
        cut_off()
        push(writer, ids(1))
        time.sleep(0.2)
        assert level(reader, ids(1)) == [step]


def test_reader_finds_the_replicas_of_a_cluster(shared_cluster, stack):
    writer, fids = stack.enter_context(open_store(shared_cluster.url, make_spec(**EXACT))), ids(*range(100))
    push(writer, fids)
    replicas = [node for node in shared_cluster.nodes if node not in shared_cluster.masters()]
    for node in replicas:
        wait_until(lambda node=node: node.client.keys(f"*{writer.spec.name}*:log:1"))
    before = list(map(mgets, replicas))
    reader = stack.enter_context(open_store(shared_cluster.url, name=writer.spec.name, max_staleness="1s"))
    assert set(level(reader, fids)) == {1}
    assert all(mgets(node) > calls for node, calls in zip(replicas, before, strict=True))


@pytest.mark.parametrize("bound", ["soon", "never", "0.001s", -1])
def test_bad_bound_is_refused(bound):
    with pytest.raises(InputError, match="max_staleness"):
        open_store("memory://", make_spec(), max_staleness=bound)
