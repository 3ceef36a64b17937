"""A live learner's guard, snapshots, rollback and standby, through the commands."""

import json
import signal
import subprocess
from pathlib import Path

import polars as pl
import pytest
from confluent_kafka import Producer

from fidstore.ctr import Predictor, PublishingTrainer
from fidstore.ctr.training.status import read_status
from fidstore.featurizer import Featurizer, Spec
from fidstore.store import open_store

from ...ctr.sources.test_kafka import Topic
from ...servers import FIDSTORE, running, wait_until
from .runs import COUNTING, shows, train
from .test_stream import add, stop, training, wait_for_words, wait_until_learned


def record(store, impression):
    rows = [{"device": "phone", "city": "Oslo"}, {"device": "tablet"}]
    store.impression_log.record(impression, Featurizer(store.spec, outcomes="ignored")(rows))


def test_standby_takes_over_and_skips_what_a_rollback_undid(fidstore, clicks, counting, start_redis, stack):
    redis = start_redis()
    where = ["--store", redis.url]
    store = stack.enter_context(open_store(redis.url, Spec.loads(COUNTING)))
    holder = stack.enter_context(PublishingTrainer(store, model="lr"))
    add(redis, clicks[:1000])
    with training(
        redis.url, *counting, *where, "--standby", "--snapshots", "kept", "--snapshot-every", "1s"
    ) as process:
        wait_for_words(process, "Standing by")
        assert shows(redis.url) == 0
        holder.close()
        wait_until_learned(redis)
        wait_for_words(process, "Wrote the snapshot")
        good = max(Path("kept").iterdir())
        fidstore("import", good, "--store", "copy")
        assert "not paused" in fidstore("learner", "skip", *where, fails=True).err

        add(redis, clicks[1000:1500])
        wait_until_learned(redis)
        fidstore("import", good, "--replace", *where)
        wait_for_words(process, "Learning is paused")
        add(redis, clicks[1500:1800])
        assert "rolled back" in fidstore("learner", "status", *where).out
        assert shows(redis.url) == shows("copy")
        fidstore("learner", "skip", *where)
        wait_until_learned(redis)
        stop(process)
    assert shows(redis.url) == shows("copy") + 300
    assert not read_status(store).paused


def test_standard_input_that_a_pause_held_is_set_aside(fidstore, clicks, counting):
    train(fidstore, "clicks.csv", *counting)
    lines = clicks.with_columns(click=0, line=pl.int_range(3000)).write_ndjson()
    Path("zeros.jsonl").write_text(lines)
    command = [*FIDSTORE, "train", "-", *counting]
    with (
        Path("zeros.jsonl").open() as stdin,
        running(command, stdin=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process,
    ):
        wait_for_words(process, "Learning is paused")
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    learned = shows("fidstore-data") - 3000
    (set_aside,) = Path().glob("fidstore-unlearned-*.jsonl")
    assert learned < 1000
    assert set_aside.read_text().splitlines() == lines.splitlines()[learned:]
    assert json.loads(fidstore("learner", "status", "--json").out)["paused"]


def test_feedback_is_learned_from_an_empty_store_and_a_new_slot_is_taken_in(fidstore, stack):
    spec = f'join_window = "1s"\n{COUNTING}[slots.secret]\nid = 2\n'
    Path("spec.toml").write_text(spec)
    command = [*FIDSTORE, "train", "--feedback", "--spec", "spec.toml", "--model", "lr", "--hide", "secret", "--json"]
    store = stack.enter_context(open_store("fidstore-data", Spec.loads(spec)))
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        record(store, "first")
        wait_until(lambda: store.get_blob("model"), 120)
        store.apply(Spec.loads(f"{spec}[slots.city]\nid = 3\n"))
        wait_for_words(process, "takes in the new slots city,")
        record(store, "second")
        wait_until(lambda: store.impression_log.counts().learned == 4, 60)
        result, _ = stop(process)
    assert (result["rows"], shows("fidstore-data")) == (4, 4)
    assert Predictor(store).newest()[0].design.slots == ["device", "city"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give a FILE, or --feedback"),
        (["clicks.csv", "--feedback"], "takes no FILE"),
        (["--feedback"], "no join_window"),
        (["clicks.csv", "--snapshots", "kept"], "is for live input"),
        (["-", "--snapshot-every", "soon"], "not a duration"),
    ],
)
def test_options_that_do_not_go_together_create_no_store(fidstore, clicks, counting, arguments, words):
    assert words in fidstore("train", *arguments, *counting, fails=True).err
    assert not list(Path().glob("fidstore-data/*.fidstore"))


def test_kafka_topic_is_learned_by_two_workers_that_take_in_a_new_slot(clicks, counting, stack):
    topic = Topic(Producer({"test.mock.num.brokers": 1, "log_level": 0}))
    rows = clicks.with_row_index("n").to_dicts()
    topic.send(rows[:600])
    command = [*FIDSTORE, "train", topic.url, *counting, "--workers", "2", "--json"]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        wait_until(lambda: shows("fidstore-data") == 600, 120)
        store = stack.enter_context(open_store("fidstore-data"))
        wait_until(lambda: store.get_blob("history"), 60)
        store.apply(Spec.loads(f"{COUNTING}[slots.item_id]\nid = 2\n"))
        wait_for_words(process, "takes in the new slots item_id,")
        topic.send(rows[600:1000])
        wait_until(lambda: shows("fidstore-data") == 1000, 120)
        assert stop(process)[0]["rows"] == 1000
    assert Predictor(store).newest()[0].design.slots == ["device", "item_id"]


def test_running_learner_obeys_orders_and_ends_at_a_rollback(fidstore, clicks, stack):
    store = stack.enter_context(open_store("fidstore-data", Spec.loads(f'join_window = "1s"\n{COUNTING}')))
    train(fidstore, "clicks.csv", "--model", "lr")
    fidstore("export", "good.parquet")
    batch = Featurizer(store.spec, outcomes="ignored")(clicks[:100])
    log = store.impression_log

    def show_without_clicks(name):
        log.write_all([log.check_impression(f"{name} {number}", batch) for number in range(25)])

    with running([*FIDSTORE, "train", "--feedback"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        show_without_clicks("first")
        wait_for_words(process, "Learning is paused")
        learned = log.counts().learned
        wait_until(lambda: read_status(store).lag_examples == 2500 - learned > 1500, 60)
        fidstore("learner", "skip", "--all")
        wait_for_words(process, "Learning goes on")
        assert (log.counts().learned, log.counts().skipped) == (learned, 2500 - learned)

        show_without_clicks("second")
        wait_for_words(process, "Learning is paused")
        fidstore("learner", "resume")
        wait_until(lambda: log.counts().learned == learned + 2500, 60)
        assert shows("fidstore-data") == 3000 + learned + 2500

        fidstore("import", "good.parquet", "--replace")
        wait_for_words(process, "was rolled back by fidstore import --replace")
        assert process.wait(60) == 1
    assert shows("fidstore-data") == 3000
