"""The Kafka feed, on librdkafka's mock cluster. It makes each topic with four partitions, and keeps 5 MB of each."""

import json
import socket
import sys
import threading
import time
import uuid
from contextlib import closing

import numpy as np
import pytest
from confluent_kafka import Producer

from fidstore.common.errors import InputError, StoreUnavailable
from fidstore.ctr.sources import Reports, StoredProgress
from fidstore.ctr.sources.live import LiveSource, kafka_reader, source
from fidstore.ctr.sources.live.kafka import KafkaTopic
from fidstore.ctr.sources.waiting import OutageWaiter
from fidstore.featurizer import Featurizer

from ...conftest import make_spec

START = time.time() - 200_000


class Topic:
    def __init__(self, producer):
        self._producer = producer
        self.name = uuid.uuid4().hex
        brokers = producer.list_topics(self.name, timeout=30).brokers.values()
        self.url = f"kafka://{','.join(f'{each.host}:{each.port}' for each in brokers)}/{self.name}"
        self.notices = []

    def send(self, rows, partition=lambda row: row["n"] % 4):
        for row in rows:
            self._producer.produce(self.name, json.dumps(row), partition=partition(row), timestamp=1 + row["n"])
        assert self._producer.flush(30) == 0

    def feed(self, options="", **more):
        waiter = OutageWaiter(threading.Event(), self.notices.append)
        return closing(KafkaTopic(self.url + options, waiter, self.notices.append, **more))


@pytest.fixture(scope="module")
def producer():
    return Producer({"test.mock.num.brokers": 3, "log_level": 0, "batch.size": 100_000})


@pytest.fixture
def topic(producer, monkeypatch):
    monkeypatch.setattr(source, "QUIET_SECONDS", 0.1)
    monkeypatch.setattr(source, "REPLAY_QUIET_SECONDS", 0.1)
    return Topic(producer)


def rows(numbers, **more):
    return [{"n": n, "y": n % 2} | more for n in numbers]


def batches(feed, marks=(), partial=None, **settings):
    """Yield the numbers of each batch's examples, and its mark, until the topic is quiet and nothing is held."""
    spec = make_spec({"n": {"id": 1, "type": "number"}}, label="y", **settings)
    live = LiveSource(feed, Featurizer(spec, outcomes="required"), Reports(len, None, print), threading.Event())
    live.resume(StoredProgress(list(marks), partial))
    for marked in live.batches(lambda: 100):
        if marked is None:
            return
        numbers = marked.batch.numbers[:, 0]
        live.learned(numbers)
        yield numbers.astype(int).tolist(), marked.mark


def learn_all(feed, marks=()):
    learned = list(batches(feed, marks))
    return [n for numbers, _ in learned for n in numbers], [mark for _, mark in learned[-1:]]


def test_partitions_are_merged_by_timestamp_and_a_second_run_takes_only_what_is_new(topic, monkeypatch):
    monkeypatch.setattr(kafka_reader, "_QUEUED_RECORDS", 400)  # so that partitions are paused
    topic.send(rows(range(3000)))
    with topic.feed() as feed:
        assert [message.row["n"] for message in feed.peek(5)] == [0, 1, 2, 3, 4]
        learned, marks = learn_all(feed)
        assert learned == list(range(3000))
        assert feed.lag() == (0, 0.0)
        topic.send(rows(range(3000, 3010)))
        assert learn_all(feed, marks)[0] == list(range(3000, 3010))
    with topic.feed(again=True) as feed:
        assert len(learn_all(feed, marks)[0]) == 3010


@pytest.mark.parametrize("group", [None, "g"])
def test_each_example_is_learned_once_through_crashes_while_some_are_held_back(topic, monkeypatch, group):
    """Each run merges the partitions in another order. Every other crash leaves an update on only some shards."""
    random = np.random.default_rng(0)
    record = kafka_reader.Record
    monkeypatch.setattr(kafka_reader, "Record", lambda *fields: record(*fields)._replace(timestamp=random.random()))
    late = [{"n": n, "y": 0, "g": n // 4, "t": START + n // 2 - 300 * (n // 4 % 3 > 0)} for n in range(3000)]
    topic.send(late, partition=lambda row: row["g"] % 4)

    learned, marks, partial, unfinished = [], [], None, None
    held_at_a_crash = 0
    with topic.feed() as feed:
        for run in range(100):
            for count, (numbers, mark) in enumerate(batches(feed, marks, partial, time="t", group=group)):
                if partial is not None:
                    assert (sorted(numbers), mark) == (unfinished, partial)
                    partial = None
                if count == 4:
                    if run % 2:
                        partial = mark
                        unfinished = sorted(numbers)
                    break
                learned += numbers
                marks = [mark]
            else:
                break
            held_at_a_crash += bool(json.loads(marks[0].note.split(" ", 2)[2])[1])
    assert sorted(learned) == list(range(3000))
    assert held_at_a_crash >= 4


def test_partition_that_is_added_later_is_read_from_its_start(topic, monkeypatch):
    """The mock cluster cannot add a partition, so some of its four are kept out of the metadata at first."""
    shown = [2]
    describe = kafka_reader.TopicReader.describe
    monkeypatch.setattr(kafka_reader.TopicReader, "describe", lambda self: (describe(self)[0], shown[0]))
    monkeypatch.setattr(kafka_reader, "_METADATA_SECONDS", 0)
    topic.send(rows(range(400)))
    learned = []
    with topic.feed() as feed:
        for numbers, mark in batches(feed):
            learned += numbers
            marks = [mark]
            shown[0] = 3
        assert sorted(learned) == [n for n in range(400) if n % 4 < 3]
        shown[0] = 4
        assert learn_all(feed, marks)[0] == list(range(3, 400, 4))


def test_expired_offsets_are_counted(topic):
    topic.send(rows(range(8)))
    with topic.feed() as feed:
        _, marks = learn_all(feed)
    topic.send(rows(range(8, 808), padding="x" * 10_000), partition=lambda row: 1)
    with topic.feed() as feed:
        learned, _ = learn_all(feed, marks)
        assert 0 < feed.trimmed < 800
        assert learned == list(range(8 + feed.trimmed, 808))
        assert f"partition 1: the {feed.trimmed} offsets from 2 expired" in topic.notices[-1]
    with topic.feed() as feed:  # a store that starts now has missed nothing
        learn_all(feed)
        assert feed.trimmed == 0


def test_mark_beyond_the_end_of_a_partition_is_refused(topic):
    topic.send(rows(range(4)))
    with topic.feed() as feed:
        _, (mark,) = learn_all(feed)
        beyond = type(mark)(mark.run, mark.sequence, mark.note.replace("[[1,", "[[50,"))
        with pytest.raises(InputError, match=r"Partition 0 .* ends at offset 1, .*--again"):
            learn_all(feed, [beyond])


def test_bad_record_is_named(topic, producer):
    producer.produce(topic.name, b"[1]", partition=2)
    producer.flush(30)
    with topic.feed() as feed, pytest.raises(InputError, match="partition 2, offset 0: this is not a JSON object"):
        learn_all(feed)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("?sasl.password=a&hunter2=b", "Option 2 of"),
        ("?sasl.password=a&hunter2", "write & as %26"),
        ("?security.protocol=hunter2", "value of security.protocol"),
        ("?auto.offset.reset=latest&sasl.password=hunter2", "sets auto.offset.reset itself"),
    ],
)
def test_bad_options_are_refused_without_showing_them(topic, capfd, options, said):
    with pytest.raises(InputError, match=said) as raised:
        topic.feed(options)
    assert "hunter2" not in str(raised.value) + capfd.readouterr().err


def test_broker_that_does_not_answer_is_waited_for(monkeypatch):
    monkeypatch.setattr(kafka_reader, "_TIMEOUT_SECONDS", 0.3)
    stop = threading.Event()
    stop.set()
    notices = []
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"kafka://127.0.0.1:{silent.getsockname()[1]}/clicks?sasl.password=hunter2"
        with (
            closing(KafkaTopic(url, OutageWaiter(stop, notices.append), print)) as feed,
            pytest.raises(StoreUnavailable),
        ):
            feed.resume(StoredProgress())
    assert "Waiting" in notices[0]
    assert 'topic "clicks"' in notices[0]
    assert "hunter2" not in notices[0]


def test_missing_client_gets_one_clear_message(topic, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    monkeypatch.delitem(sys.modules, kafka_reader.__name__)
    with pytest.raises(InputError, match=r"pip install 'fidstore\[kafka\]'"):
        topic.feed()
