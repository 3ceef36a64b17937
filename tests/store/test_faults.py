"""Exactly once, through faults, on real processes."""

import random
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import namedtuple
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

from fidstore.featurizer import InputError
from fidstore.store import StoreFull, StoreUnavailable, open_store
from fidstore.store.backends import folder
from fidstore.store.backends.redis import backend
from fidstore.store.shard import shard

from ..conftest import make_spec
from ..servers import Cluster, environment, free_port, program, running, served, wait_until
from .rows import EXACT, ids, level, push

# Update number N of a writer has the request id "writer-N", so a writer that is started again finishes its own work.
WRITER = """
import sys, time
import numpy as np
from fidstore.store import StoreUnavailable, open_store, shard
from fidstore.store.backends.redis import backend
url, writer, first, last = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
shard.FOLD_AT_BYTES = 200_000
backend._STAGED_BYTES *= writer % 2  # every other writer sends its entries as it would large ones

def until_it_works(call):
    for _ in range(2000):
        try:
            return call()
        except StoreUnavailable:
            time.sleep(0.02)
    sys.exit("the store stayed away")

store = until_it_works(lambda: open_store(url, cache="20KB"))
for step in range(first, last):
    fids = np.random.default_rng([writer, step]).integers(2000, size=40) + (1 << 48)
    until_it_works(lambda: store.update(fids, -np.ones((40, 4)), request_id=f"{writer}-{step}"))
    print(step + 1, flush=True)
"""


class Writers:
    def __init__(self, stack, url, count, updates):
        self._stack, self._url, self._updates = stack, url, updates
        self.processes = [self._start(writer, 0) for writer in range(count)]

    def _start(self, writer, first):
        with Path(f"writer{writer}.txt").open("a") as output:
            command = [sys.executable, "-c", WRITER, self._url, writer, first, self._updates]
            return self._stack.enter_context(running(command, stdout=output))

    def done(self, writer):
        return int(["0", *Path(f"writer{writer}.txt").read_text().split()][-1])

    def wait_for(self, share):
        wait_until(lambda: self.done(0) >= share * self._updates, 200)

    def kill_and_restart(self, writer):
        self.processes[writer].kill()
        self.processes[writer].wait()
        self.processes[writer] = self._start(writer, self.done(writer))

    def assert_exact_sum(self, url=None):
        assert [process.wait(200) for process in self.processes] == [0] * len(self.processes)
        seeds = ([writer, step] for writer in range(len(self.processes)) for step in range(self._updates))
        expected = np.bincount(np.ravel([np.random.default_rng(seed).integers(2000, size=40) for seed in seeds]))
        with open_store(url or self._url) as store:
            assert level(store, ids(*range(2000))) == expected.tolist()


def created(url):
    open_store(url, make_spec(**EXACT)).close()
    return url


@pytest.fixture
def own_cluster(stack, tmp_path):
    return stack.enter_context(closing(Cluster(tmp_path)))


@pytest.mark.parametrize("kind", ["redis", "folder"])
def test_four_writers_give_the_exact_sum_though_they_are_killed(kind, start_redis, stack):
    writers, chance = (
        Writers(stack, created(start_redis().url if kind == "redis" else "data"), 4, 2000),
        random.Random(0),
    )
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


def test_update_that_fails_between_shards_is_finished_by_its_request_id(own_cluster, stack):
    store, fids = stack.enter_context(open_store(own_cluster.url, make_spec(**EXACT))), ids(*range(200))
    with pytest.raises(InputError, match="overflow"):
        last = fids[store.shard.schema.router.shards_of_fids(fids, 6) == 5][:1]
        store.update(np.concatenate([fids, last, last]), np.vstack([np.ones((200, 4)), np.full((2, 4), 3e38)]))
    assert len(store) == 0
    first_head = store.shard.backend._keys[0]
    refusing = next(node for node in own_cluster.masters() if not node.client.keys(first_head))
    refusing.client.config_set("min-replicas-to-write", 9)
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


def test_no_cache_builds_on_a_tail_that_a_failover_lost(start_redis, stack):
    master, spec = start_redis("--repl-diskless-sync-delay", "0"), make_spec(**EXACT)
    replica = start_redis("--replicaof", "127.0.0.1", str(master.port), "--dbfilename", "replica.rdb")
    first, second = (stack.enter_context(open_store(master.url, spec)) for _ in range(2))
    push(first, ids(1))
    wait_until(lambda: replica.client.hget(first.shard.backend._keys[0], "number") == b"1")
    replica.client.replicaof("no", "one")
    push(first, ids(1, 2), by=100)
    assert level(second, ids(1)) == [101]
    with first.shard.locked():  # so that it sees nothing until the log has as many entries as before
        master.kill()
        replica.client.config_set("port", master.port)
        push(second, ids(3))
    push(first, ids(1))
    assert level(first, ids(1, 2, 3)) == level(second, ids(1, 2, 3)) == [2, 0, 1]


def test_slow_writer_does_not_starve(start_redis, stack, monkeypatch):
    url = created(start_redis().url)
    writers, store = Writers(stack, url, 2, 10**6), stack.enter_context(open_store(url))
    wait_until(lambda: min(writers.done(0), writers.done(1)) > 10, 200)
    real = shard.Shard._append
    monkeypatch.setattr(shard.Shard, "_append", lambda *arguments: time.sleep(0.05) or real(*arguments))
    for _ in range(20):
        push(store, ids(5000))
    assert level(store, ids(5000)) == [20]
    assert store.activity()["conflicts"] <= 20


def test_paused_fold_cannot_overwrite_a_newer_one(start_redis, stack, monkeypatch):
    monkeypatch.setattr(backend, "FOLD_LEASE_SECONDS", 0)
    url, fids = created(start_redis().url), ids(*range(10_000))
    paused, other = (stack.enter_context(open_store(url)) for _ in range(2))
    push(paused, fids)
    real, pages = paused.shard.backend._run, []

    def run(script, *arguments):
        if script == "fold" and pages.append(1) is None and len(pages) == 2:
            push(other, fids)
            other.compact()
        return real(script, *arguments)

    monkeypatch.setattr(paused.shard.backend, "_run", run)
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
                    len(store.shard.cache.table),
                    store.stats().bytes,
                ]
            )
    assert (np.array(sizes[-1]) < 1.25 * np.max(sizes[1:3], axis=0)).all()
    assert redis.client.zcard(store.shard.backend._keys[2]) <= 2


def test_nearly_full_disk_refuses_updates_and_still_erases(stack, monkeypatch):
    store = stack.enter_context(open_store("data", make_spec(**EXACT)))
    push(store, ids(*range(50_000)))
    store.compact()
    size = sum(path.stat().st_size for path in Path("data").iterdir())
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(3_000_000))
    with pytest.raises(StoreFull, match="disk"):
        push(store, ids(0, 1))
    assert store.erase(ids(*range(1, 50_000))) == 49_999
    store.close()
    assert sum(path.stat().st_size for path in Path("data").iterdir()) < size / 5
    assert level(stack.enter_context(open_store("data")), ids(0, 1)) == [1, 0]


def test_fold_leaves_room_on_a_nearly_full_disk(stack, monkeypatch):
    store, fids, logged = stack.enter_context(open_store("data", make_spec(dim=64, **EXACT))), ids(*range(60_000)), []
    push(store, fids)
    store.compact()
    push(store, fids[::20])  # a little on every page of a database of 17 MB
    real = folder._write_rows

    def write_rows(sql, page):
        logged.append(next(Path("data").glob("*-wal")).stat().st_size)
        real(sql, page)

    monkeypatch.setattr(folder, "_write_rows", write_rows)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(16_000_000))
    store.compact()
    assert len(logged) > 5 and max(logged) < 10_000_000
    assert level(stack.enter_context(open_store("data")), fids[19:21]) == [1, 2]


def test_tls_with_an_acl_user(start_redis):
    port, subject = free_port(), ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    make = [
        program("openssl"),
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        "key.pem",
        "-out",
        "cert.pem",
    ]
    subprocess.run([*make, *subject], check=True, capture_output=True, env=environment())
    files = ["--tls-cert-file", Path("cert.pem").absolute(), "--tls-key-file", Path("key.pem").absolute()]
    redis = start_redis("--tls-port", str(port), *files, "--tls-auth-clients", "no")
    redis.client.execute_command(
        "ACL", "SETUSER", "ranker", "on", ">p@ss", "~fidstore:*", "+@all", "-@dangerous", "+info"
    )
    url = f"rediss://ranker:p%40ss@localhost:{port}"
    with pytest.raises(StoreUnavailable, match="certificate"):
        open_store(url, make_spec())
    with open_store(f"{url}?ssl_ca_certs=cert.pem", make_spec(**EXACT)) as store:
        push(store, ids(1))
        store.sweep()
        assert level(store, ids(1)) == [1]
