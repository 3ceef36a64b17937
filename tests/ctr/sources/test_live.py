"""The live source on a scripted feed, which can be read again as a Redis Stream can."""

import threading
import time

import numpy as np
import pytest

from fidstore.ctr.sources import Reports, StoredProgress
from fidstore.ctr.sources.live import Feed, LiveSource, Message, reorder
from fidstore.ctr.sources.live.cursor import Cursor
from fidstore.featurizer import Featurizer

from ...conftest import make_spec

START = time.time() - 40_000


class ScriptedFeed(Feed):
    """Gives its rows in chunks of random size, with pauses. A mark is the cursor itself."""

    can_be_read_again = True

    def __init__(self, rows, random, cursor=None, partial=None):
        self.rows = rows
        self.random = random
        self.cursors = (cursor or Cursor(), partial)
        self.read = self.cursors[0].all_through
        self.backlog = max((partial or self.cursors[0]).seen_through, 1000)

    def resume(self, progress):
        return self.cursors

    def mark(self, cursor):
        return cursor

    def receive(self, seconds):
        if self.read == len(self.rows):
            return None
        if self.read > self.backlog and self.random.random() < 0.2:
            return []
        first = self.read
        self.read = min(first + int(self.random.integers(1, 100)), len(self.rows))
        return [Message(number + 1, self.rows[number]) for number in range(first, self.read)]

    def peek(self, most):
        raise NotImplementedError

    def where(self, message_id):
        return f"message {message_id}"


def batches(feed, group=None, predictions=lambda found: None):
    """Yield the numbers of each batch's examples, and its cursor. An example's prediction is its number."""
    spec = make_spec({"n": {"id": 1, "type": "number"}}, label="y", time="t", group=group)
    reports = Reports(predictions, lambda error: None, print)
    source = LiveSource(feed, Featurizer(spec, outcomes="required"), reports, threading.Event())
    source.resume(StoredProgress())
    for marked in filter(None, source.batches(lambda: 50)):
        numbers = marked.batch.numbers[:, 0]
        source.learned(numbers)
        yield numbers.astype(int).tolist(), marked.mark


def joiners_rows(random, count=6000, rate=0.1, per_time=1):
    """Each time is that of one group. Non-clicks come 540 seconds after the clicks of the same time."""
    clicks = random.random(count) < rate
    rows = [{"n": n, "y": int(clicks[n]), "t": START + n // per_time, "g": n // per_time} for n in range(count)]
    return sorted(rows, key=lambda row: row["t"] + (60 if row["y"] else 600))


@pytest.mark.parametrize("rate", [0.02, 0.5, 0.95])
@pytest.mark.parametrize("stray", [0, -30_000, 30_000, -START], ids=["none", "behind", "ahead", "epoch"])
def test_joiners_stream_comes_out_in_time_order_despite_a_stray_time(rate, stray):
    random = np.random.default_rng(0)
    rows = joiners_rows(random, rate=rate)
    rows[3000]["t"] += stray
    feed = ScriptedFeed(rows, random)
    learned = []
    predicted = []
    for numbers, _ in batches(feed, predictions=predicted.extend):
        learned += numbers
        assert feed.read - len(learned) < 1100
    assert predicted == [row["n"] for row in rows]
    learned.remove(rows[3000]["n"])
    assert learned == sorted(learned)


@pytest.mark.parametrize("stray", [-30_000, 30_000])
def test_stream_in_order_is_not_held_back_by_a_stray_time(stray):
    rows = [{"n": n, "y": n % 2, "t": START + n // 10} for n in range(3000)]
    rows[1500]["t"] += stray
    learned = [number for numbers, _ in batches(ScriptedFeed(rows, np.random.default_rng(0))) for number in numbers]
    assert learned == list(range(3000))


def test_no_more_than_the_limit_is_held_back(monkeypatch):
    monkeypatch.setattr(reorder, "MAX_HELD_EXAMPLES", 200)
    random = np.random.default_rng(0)
    feed = ScriptedFeed(joiners_rows(random), random)
    behind = [feed.read - cursor.all_through for _, cursor in batches(feed) if feed.read > 1500]
    assert 200 <= max(behind) <= 200 + 100 + 50  # with one chunk and one batch


def test_groups_that_the_joiner_split_are_in_one_batch():
    random = np.random.default_rng(0)
    seen = set()
    for numbers, _ in batches(ScriptedFeed(joiners_rows(random, rate=0.3, per_time=3), random), "g"):
        groups = {number // 3 for number in numbers}
        assert seen.isdisjoint(groups)
        seen |= groups
    assert len(seen) == 2000


@pytest.mark.parametrize("group", [None, "g"])
@pytest.mark.parametrize("seed", range(8))
def test_each_example_is_learned_once_across_crashes_and_partial_updates(seed, group, monkeypatch):
    monkeypatch.setattr(reorder, "MAX_HELD_EXAMPLES", 300 if seed % 2 else 10_000)
    random = np.random.default_rng(seed)
    rows = joiners_rows(random, count=3000, per_time=1 + seed % 3)
    for row in rows:
        row["t"] += random.choice([0, -2000, 2000], p=[0.99, 0.005, 0.005])
        row["y"] = "bad" if random.random() < 0.01 else row["y"]
    learned = []
    cursor = partial = unfinished = None
    has_crashed = True
    while has_crashed:
        has_crashed = False
        for numbers, mark in batches(ScriptedFeed(rows, random, cursor, partial), group):
            if partial is not None:
                assert (sorted(numbers), mark) == (unfinished, partial)
            if random.random() < 0.1:
                partial = mark
                unfinished = sorted(numbers)
                has_crashed = True
                break
            learned += numbers
            cursor = mark
            partial = None
            if random.random() < 0.1:
                has_crashed = True
                break
    assert sorted(learned) == sorted(row["n"] for row in rows if row["y"] != "bad")
