import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fidstore.store import Mark, StoreError, StoreFull, StoreUnavailable, open_store

from ..conftest import make_spec
from ..servers import free_port
from .rows import EXACT, ids, level, push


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
    assert not push(store, ids(1), mark=Mark("run", 1)).repeated
    assert level(store, ids(1)) == [1]
