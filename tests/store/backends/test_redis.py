import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fidstore.store import DataLost, Mark, StoreError, StoreFull, StoreUnavailable, open_store

from ...conftest import make_spec
from ...servers import Link, environment, free_port, program, wait_until
from ..rows import EXACT, ids, level, push


def test_unreachable_redis_is_named_without_its_password():
    with pytest.raises(StoreUnavailable, match=r"127\.0\.0\.1") as raised:
        open_store(f"redis://:hunter2@127.0.0.1:{free_port()}", make_spec())
    assert "hunter2" not in str(raised.value)


def test_calls_fail_while_redis_is_away_and_go_on_after(start_redis, stack):
    server = start_redis("--appendonly", "yes", "--appendfsync", "always")
    store = stack.enter_context(open_store(server.url, make_spec(**EXACT)))
    push(store, ids(1))
    server.kill()
    for call in (lambda: store.lookup(ids(1)), lambda: store.lookup(ids(2)), lambda: len(store)):
        with pytest.raises(StoreUnavailable):
            call()
    with pytest.raises(StoreUnavailable, match="request_id") as raised:
        push(store, ids(1))
    server.start()
    push(store, ids(1), request_id=raised.value.request_id)
    assert level(store, ids(1)) == [2]


def test_callers_behind_a_hung_redis_fail_together(start_redis, stack):
    server = start_redis()
    store = stack.enter_context(open_store(f"{server.url}?socket_timeout=0.5", make_spec()))
    server.process.send_signal(signal.SIGSTOP)
    stack.callback(server.process.send_signal, signal.SIGCONT)
    with ThreadPoolExecutor(30) as pool:
        started = time.monotonic()
        errors = [call.exception() for call in [pool.submit(store.lookup, ids(1)) for _ in range(30)]]
    assert {type(error) for error in errors} == {StoreUnavailable}
    assert time.monotonic() - started < 30 * 0.5 / 2


def test_no_cached_row_outlives_a_flush(start_redis, stack):
    server, spec = start_redis(), make_spec(**EXACT)
    first, second = (stack.enter_context(open_store(server.url, spec)) for _ in range(2))
    push(first, ids(1), by=5)
    server.client.flushall()
    server.client.script_flush()
    open_store(server.url, spec).close()
    push(second, ids(2))  # the log is at entry 1 again, as it was for the first handle
    push(first, ids(1))
    assert level(first, ids(1, 2)) == level(second, ids(1, 2)) == [1, 1]


def test_redis_that_would_evict_rows_is_refused(start_redis):
    with pytest.raises(StoreError, match="noeviction"):
        open_store(start_redis("--maxmemory", "50mb", "--maxmemory-policy", "allkeys-lru").url, make_spec())


def test_full_redis_refuses_updates_and_serves_and_sweeps(start_redis, stack):
    server = start_redis()
    store = stack.enter_context(open_store(server.url, make_spec(time="t", ttl="100s", **EXACT)))
    push(store, ids(*range(1, 1000)), time=1000)
    push(store, ids(0), time=1090)
    push(store, ids(1, slot=2), time=1110)
    server.client.config_set("maxmemory", 1)
    for fids in (ids(0), ids(*range(5000))):
        with pytest.raises(StoreFull):
            push(store, fids, time=1110)
    store.sweep()
    assert (level(stack.enter_context(open_store(server.url)), ids(0, 1)), len(store)) == ([1, 0], 2)


def test_wrong_password_is_a_clear_error(start_redis):
    server = start_redis("--requirepass", "right")
    with pytest.raises(StoreError, match="password"):
        open_store(server.url, make_spec())
    with open_store(server.url.replace("//", "//:right@"), make_spec()) as store:
        assert len(store) == 0


def test_mark_that_redis_has_lost_does_not_make_an_update_a_repeat(start_redis, stack):
    server = start_redis()
    store = stack.enter_context(open_store(server.url, make_spec(**EXACT)))
    push(store, ids(1), mark=Mark("run", 1))
    server.client.flushall()
    open_store(server.url, store.spec).close()
    assert not push(store, ids(1), mark=Mark("run", 1)).repeated
    assert level(store, ids(1)) == [1]


def test_emptied_redis_is_an_error_until_an_operator_creates_the_namespace_again(start_redis, stack):
    server = start_redis()
    store = stack.enter_context(open_store(server.url, make_spec(**EXACT)))
    push(store, ids(1))
    server.client.flushall()
    for call in (lambda: store.lookup(ids(1)), lambda: push(store, ids(1)), store.stats, lambda: store.get_blob("a")):
        with pytest.raises(DataLost, match="fidstore drop"):
            call()
    assert server.client.keys() == []
    open_store(server.url, store.spec).close()
    assert level(store, ids(1)) == [0]


def test_demoted_primary_gives_no_stale_rows_and_the_new_one_is_found_at_the_same_address(start_redis, stack):
    old = start_redis("--repl-diskless-sync-delay", "0")
    new = start_redis("--replicaof", "127.0.0.1", str(old.port), "--dbfilename", "new.rdb")
    address = stack.enter_context(Link(old.port))
    store = stack.enter_context(open_store(address.url, make_spec(**EXACT)))
    push(store, ids(1))
    wait_until(lambda: new.client.keys("*:log:1"))
    new.client.replicaof("no", "one")
    old.client.replicaof("127.0.0.1", free_port())  # a replica whose link is down
    with open_store(new.url) as elsewhere:
        push(elsewhere, ids(1))
    for call in (lambda: store.lookup(ids(1)), lambda: push(store, ids(2)), store.stats, lambda: store.get_blob("a")):
        with pytest.raises(StoreUnavailable, match="replica"):
            call()
    address.target = new.port  # for new connections, as a name or a proxy would
    store._maintenance.stop()  # a call of its own to the old address would fail the lookup that waits behind it
    assert level(store, ids(1)) == [2]
    push(store, ids(1))
    assert level(store, ids(1)) == [3]


def test_redis_that_cannot_save_refuses_updates_as_full_and_still_answers_lookups(start_redis, stack, tmp_path):
    server = start_redis("--save", "3600 1", "--dbfilename", "blocked.rdb")
    store = stack.enter_context(open_store(server.url, make_spec(**EXACT)))
    push(store, ids(1))
    (tmp_path / "blocked.rdb").mkdir()
    server.client.bgsave()
    wait_until(lambda: server.client.info()["rdb_last_bgsave_status"] == "err")
    for fids in (ids(1), ids(*range(5000))):
        with pytest.raises(StoreFull, match="disk"):
            push(store, fids)
    assert level(store, ids(1)) == level(stack.enter_context(open_store(server.url)), ids(1)) == [1]


def test_large_blob_crosses_a_link_that_takes_longer_than_the_time_out(shared_redis, stack):
    link = stack.enter_context(Link(shared_redis.port, bytes_per_second=12_000_000))
    store = stack.enter_context(open_store(f"{link.url}?socket_timeout=1", make_spec()))
    data = bytes(range(256)) * 100_000
    store.put_blob("large", data)
    assert store.get_blob("large").data == data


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
