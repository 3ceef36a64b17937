import hashlib
import json
import signal
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import polars as pl
import pytest

from fidstore.ctr.sources.live.redis_stream import RedisStream
from fidstore.featurizer import Spec
from fidstore.store import StoreUnavailable, open_store

from ...servers import FIDSTORE, RedisProcess, running, wait_until
from .runs import COUNTING, as_joined, has_learned_each_once, numbered, shows


def add(redis, rows):
    pipeline = redis.client.pipeline(transaction=False)
    for number, row in enumerate(rows.iter_rows(named=True)):
        pipeline.xadd("clicks", row if number % 2 else {"json": json.dumps(row)})
    return pipeline.execute()


def wait_until_learned(redis, name="counting"):
    def has_no_backlog():
        groups = redis.client.xinfo_groups("clicks")
        return [(each["pending"], each["lag"]) for each in groups if each["name"].decode() == f"fidstore:{name}"]

    wait_until(lambda: has_no_backlog() == [(0, 0)], 120)


@contextmanager
def training(url, *options):
    command = [*FIDSTORE, "train", url, "--stream", "clicks", *options, "--json"]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        yield process


def stop(process):
    """Stop the trainer cleanly, and return its result and what it said."""
    process.send_signal(signal.SIGTERM)
    out, err = process.communicate(timeout=60)
    assert process.returncode == 0, err
    return json.loads(out), err


def wait_for_words(process, words):
    assert any(words in line for line in process.stderr)


def test_stream_entries_are_learned_once_even_if_their_acknowledgement_fails(
    fidstore, clicks, counting, start_redis, monkeypatch
):
    redis = start_redis()
    add(redis, clicks[:300])
    redis.client.xadd("clicks", {"json": "broken"})
    options = [*counting, "--store", redis.url, "--skip-bad-rows"]

    def lose(self, cursor):
        raise StoreUnavailable("cut off")

    monkeypatch.setattr(RedisStream, "acknowledge", lose)
    fidstore("train", redis.url, "--stream", "clicks", *options, fails=True)
    assert (shows(redis.url), redis.client.xinfo_groups("clicks")[0]["lag"]) == (256, 301)
    with training(redis.url, *options):
        wait_until_learned(redis)
    assert shows(redis.url) == 300


def test_store_imported_under_another_name_goes_on_with_the_stream(fidstore, clicks, timed, start_redis):
    redis = start_redis()
    add(redis, clicks[:300])
    with training(redis.url, *timed) as process:
        wait_until_learned(redis)
        stop(process)
    fidstore("export", "backup.parquet")
    fidstore("import", "backup.parquet", "--store", "copy", "--name", "other")
    add(redis, clicks[300:400])
    with training(redis.url, "--store", "copy") as process:
        wait_until_learned(redis, "other")
        assert stop(process)[0]["rows"] == 100
    assert has_learned_each_once("copy", clicks[:400], "other")
    with training(redis.url, "--store", "copy", "--again") as process:
        wait_until(lambda: shows("copy", "other") == 800, 120)


def test_pending_entries_and_mark_of_the_first_release_resume(clicks, counting, start_redis):
    redis = start_redis()
    ids = add(redis, clicks[:300])
    redis.client.xgroup_create("clicks", "fidstore:counting", "0")
    redis.client.xreadgroup("fidstore:counting", "trainer", {"clicks": ">"}, 200)
    note = f"stream {hashlib.sha256(b'clicks').hexdigest()[:16]} {ids[99].decode()}"
    with open_store("fidstore-data", Spec.loads(COUNTING)) as store:
        store.put_blob("runs", json.dumps([{"run": "old", "sequence": 1, "note": note}]).encode())
    with training(redis.url, *counting):
        wait_until_learned(redis)
    assert shows("fidstore-data") == 200


def test_killed_trainer_neither_loses_nor_repeats_the_rows_that_it_held_back(clicks, timed, start_redis):
    redis = start_redis()
    rows = numbered(clicks).with_columns(timestamp=int(time.time()) - 3000 + pl.int_range(3000))
    joined = as_joined(rows)
    add(redis, joined[:2000])
    with training(redis.url, *timed):
        wait_until(lambda: shows("fidstore-data") > 1280, 120)
    assert shows("fidstore-data") < 1900
    with open_store("fidstore-data") as store:  # spares the wait for the dead trainer's lease
        store.put_blob("trainer", b"", replaces=store.get_blob("trainer").version)
    add(redis, joined[2000:])
    redis.client.xadd("clicks", {"json": "broken"})  # which ends the run once all before it is learned
    with training(redis.url, *timed) as process:
        assert "not valid JSON" in process.communicate(timeout=120)[1]
    assert has_learned_each_once("fidstore-data", rows)


@pytest.mark.parametrize("restarted", ["stream", "store", "both"])
def test_trainer_waits_through_a_restart_from_an_older_snapshot(clicks, timed, start_redis, stack, restarted):
    redis = start_redis()
    Path("other").mkdir()
    other = stack.enter_context(closing(RedisProcess(Path("other").absolute())))
    stream = other if restarted == "store" else redis
    store = other if restarted == "stream" else redis
    rows = numbered(clicks[:900])
    add(stream, rows[:300])
    if restarted == "stream":
        redis.client.save()  # before the group exists
    with training(stream.url, *timed, "--store", store.url) as process:
        wait_until_learned(stream)
        if restarted != "stream":
            redis.client.save()
        add(stream, rows[300:600])
        wait_until_learned(stream)
        redis.kill()
        wait_for_words(process, "Waiting")
        redis.start()
        add(stream, rows[600:])
        wait_until_learned(stream)
        stop(process)
    assert has_learned_each_once(store.url, pl.concat([rows[:300], rows[600:]]) if restarted == "both" else rows)
    assert shows(store.url) == (600 if restarted == "both" else 900)


@pytest.mark.parametrize(("store_is_away", "code"), [(False, 0), (True, 1)])
def test_ctrl_c_ends_the_wait_for_redis(clicks, counting, start_redis, store_is_away, code):
    redis = start_redis()
    add(redis, clicks[:10])
    with training(redis.url, *counting, "--store", redis.url if store_is_away else "data") as process:
        wait_until_learned(redis)
        redis.kill()
        wait_for_words(process, "Waiting")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == code
        assert "Traceback" not in process.stderr.read()


def test_entries_trimmed_before_they_were_read_are_counted(clicks, counting, start_redis):
    redis = start_redis()
    add(redis, clicks[:100])
    with training(redis.url, *counting) as process:
        wait_until_learned(redis)
        redis.client.xtrim("clicks", 0, approximate=False)
        add(redis, clicks[100:150])
        wait_until_learned(redis)
        assert stop(process)[0]["trimmed"] == 0
    add(redis, clicks[150:400])
    redis.client.xtrim("clicks", 80, approximate=False)
    with training(redis.url, *counting) as process:
        wait_until(lambda: shows("fidstore-data") == 230, 120)
        result, said = stop(process)
    assert (result["trimmed"], "170 entries" in said) == (170, True)


@contextmanager
def losing_first_entries(redis):
    """Give the URL of a relay to this Redis that drops the first reply with entries, and an event set by that."""
    has_dropped = threading.Event()

    def relay(sender, receiver):
        with suppress(OSError), sender:
            while data := sender.recv(2**16):
                if b"device" in data and not has_dropped.is_set():
                    has_dropped.set()
                    break
                receiver.sendall(data)
            receiver.shutdown(socket.SHUT_RDWR)

    def accept(listener):
        with suppress(OSError):
            while client := listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", redis.port))
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=relay, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        yield f"redis://127.0.0.1:{listener.getsockname()[1]}", has_dropped


def test_entries_whose_reply_is_lost_are_read_again(clicks, timed, start_redis):
    redis = start_redis()
    add(redis, clicks[:300])
    with losing_first_entries(redis) as (url, has_dropped), training(url, *timed):
        wait_until_learned(redis)
    assert has_dropped.is_set()
    assert has_learned_each_once("fidstore-data", clicks[:300])


@pytest.mark.parametrize("query", ["protocol=2&socket_timeout=0.5", "protocol=3"])
def test_stream_is_read_with_options_in_the_url_by_the_manuals_acl_user(clicks, start_redis, query):
    redis = start_redis()
    rules = "~fidstore:* ~clicks +@all -@dangerous +info"
    redis.client.execute_command("ACL", "SETUSER", "ads", "on", ">hunter2", *rules.split())
    url = f"redis://ads:hunter2@127.0.0.1:{redis.port}?{query}"
    add(redis, clicks[:300])
    redis.client.xgroup_create("clicks", "fidstore:clicks", "0")
    redis.client.xreadgroup("fidstore:clicks", "trainer", {"clicks": ">"}, 10)
    with training(url, "--label", "click", "--model", "lr", "--store", url) as process:
        wait_until_learned(redis, "clicks")
        time.sleep(1)  # idle for longer than the time-out
        result, said = stop(process)
    assert (result["rows"], "hunter2" in said, "Waiting" in said) == (300, False, False)
