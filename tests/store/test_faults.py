"""Exactly once, through faults, on real processes."""

import random
import socket
import subprocess
import threading
import time
from contextlib import suppress

import numpy as np
import pytest

from fidstore.store import open_store
from fidstore.store.backends.redis import backend, scripts
from fidstore.store.backends.redis.keys import head_key

from ..conftest import make_spec
from ..servers import served, wait_until
from .rows import EXACT, ids, level, push
from .writers import Writers, created


@pytest.mark.parametrize("kind", ["redis", "folder"])
@pytest.mark.parametrize("shards", [1, 3])
def test_four_writers_give_the_exact_sum_though_they_are_killed(kind, shards, start_redis, stack):
    place = start_redis().url if kind == "redis" else "data"
    writers, chance = Writers(stack, created(f"{place}?shards={shards}"), 4, 2000 // shards), random.Random(0)
    for share in (0.1, 0.3, 0.5, 0.7):
        writers.wait_for(share)
        time.sleep(chance.random() / 50)
        writers.kill_and_restart(chance.randrange(4))
    writers.assert_exact_sum()


def test_sum_is_exact_through_script_flushes_and_a_redis_crash(start_redis, stack):
    redis = start_redis("--appendonly", "yes", "--appendfsync", "always")
    writers = Writers(stack, created(redis.url), 2, 600)
    for share in (0.2, 0.6):
        writers.wait_for(share)
        redis.client.script_flush()
        writers.wait_for(share + 0.1)
        redis.kill()
        redis.start()
    writers.assert_exact_sum()


def test_sum_is_exact_when_service_workers_are_killed(start_redis, stack):
    redis = created(start_redis().url)
    url, service = stack.enter_context(served("--store", redis, "--workers", 2))
    writers = Writers(stack, url, 2, 400)
    for share in (0.2, 0.6):
        writers.wait_for(share)
        listed = subprocess.run(["pgrep", "-P", str(service.pid), "-f", "spawn_main"], capture_output=True, text=True)
        subprocess.run(["kill", "-9", *listed.stdout.split()], check=True)
    writers.assert_exact_sum(redis)


def test_sum_is_exact_when_connections_are_cut_before_the_reply(start_redis, stack):
    redis, chance, cuts = start_redis(), random.Random(0), []
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))

    def pump(source, target, cutting):
        with suppress(OSError), source:
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**16):
                if cutting and chance.random() < 0.05:
                    cuts.append(data)
                    break
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while client := listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", redis.port))
                for ends in ((client, server, False), (server, client, True)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    created(redis.url)
    Writers(stack, f"redis://127.0.0.1:{listener.getsockname()[1]}", 2, 300).assert_exact_sum(redis.url)
    assert b":0\r\n" in cuts  # among them, the reply to an append that was made


def test_no_cache_builds_on_a_tail_that_a_failover_lost(start_redis, stack):
    master, spec = start_redis("--repl-diskless-sync-delay", "0"), make_spec(**EXACT)
    replica = start_redis("--replicaof", "127.0.0.1", str(master.port), "--dbfilename", "replica.rdb")
    first, second = (stack.enter_context(open_store(master.url, spec)) for _ in range(2))
    push(first, ids(1))
    wait_until(lambda: replica.client.hget(head_key(spec.name, 0, 1), "number") == b"1")
    replica.client.replicaof("no", "one")
    push(first, ids(1, 2), by=100)
    assert level(second, ids(1)) == [101]
    with first._cache._refresh_lock:  # so that it sees nothing until the log has as many entries as before
        master.kill()
        replica.client.config_set("port", master.port)
        push(second, ids(3))
    push(first, ids(1))
    assert level(first, ids(1, 2, 3)) == level(second, ids(1, 2, 3)) == [2, 0, 1]


def test_slow_writer_does_not_starve(start_redis, stack, monkeypatch):
    url = created(start_redis().url)
    writers, store = Writers(stack, url, 2, 10**6), stack.enter_context(open_store(url))
    wait_until(lambda: min(writers.done(0), writers.done(1)) > 10, 200)
    real = store._backend.append
    monkeypatch.setattr(store._backend, "append", lambda *arguments: time.sleep(0.05) or real(*arguments))
    for _ in range(20):
        push(store, ids(5000))
    assert level(store, ids(5000)) == [20]
    assert store.activity()["conflicts"] <= 20


def test_paused_compaction_cannot_overwrite_a_newer_one(start_redis, stack, monkeypatch):
    monkeypatch.setattr(backend, "COMPACTION_LEASE_SECONDS", 0)
    url, fids = created(start_redis().url), ids(*range(10_000))
    paused, other = (stack.enter_context(open_store(url)) for _ in range(2))
    push(paused, fids)
    real, pages = paused._backend._pipeline.run, []

    def run(head, script, *arguments):
        if script == scripts.COMPACT and pages.append(1) is None and len(pages) == 2:
            push(other, fids)
            other.compact()
        return real(head, script, *arguments)

    monkeypatch.setattr(paused._backend._pipeline, "run", run)
    paused.compact()
    assert len(pages) == 2
    assert set(level(stack.enter_context(open_store(url)), fids)) == {2}


def test_redis_and_the_cache_level_off_under_endless_ids(start_redis, stack, monkeypatch):
    monkeypatch.setattr(backend, "REQUEST_ID_SECONDS", 0)
    redis, sizes = start_redis(), []
    store = stack.enter_context(open_store(redis.url, make_spec(time="t", ttl="10s", min_count=2), cache="1MB"))
    for second in range(120):
        fids = ids(*range(second * 3000, second * 3000 + 3000))
        push(store, np.concatenate([fids, fids[::2]]), time=1000 + second)
        if second % 20 == 19:
            store.sweep()
            sizes.append(
                [
                    sum(map(redis.client.memory_usage, redis.client.scan_iter())),
                    len(store._cache),
                    store.stats().bytes,
                ]
            )
    assert (np.array(sizes[-1]) < 1.25 * np.max(sizes[1:3], axis=0)).all()
    assert redis.client.zcard(f"{head_key(store.spec.name, 0, 1)}:requests") <= 2
