"""Ranks that own shards, as real processes over Gloo."""

import random
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from fidstore.featurizer import Featurizer
from fidstore.store import open_store

from ...servers import ROOT, start_ranks, wait_until
from ...store.rows import ids, level, push
from .programs import SUMS, values_of


def start(stack, count, *arguments):
    command = [sys.executable, "-m", "tests.ctr.ranks.programs", *arguments]
    return start_ranks(stack, command, count, cwd=ROOT, stderr=subprocess.PIPE)


def assert_all_succeed(ranks):
    errors = [rank.communicate(timeout=300)[1] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0] * len(ranks), "\n".join(errors)


@pytest.mark.parametrize(("kind", "ranks", "shards"), [("redis", 3, 7), ("folder", 2, 1)])
def test_ranks_learn_what_one_process_would_in_every_mode(kind, ranks, shards, start_redis, stack, tmp_path):
    place = start_redis().url if kind == "redis" else tmp_path / "data"
    assert_all_succeed(start(stack, ranks, "like_one_process", f"{place}?shards={shards}"))


def test_error_of_one_rank_is_raised_on_all_and_changes_nothing(start_redis, stack):
    assert_all_succeed(start(stack, 2, "errors_are_shared", f"{start_redis().url}?shards=4"))


@pytest.mark.parametrize("kind", ["redis", "folder"])
def test_sums_are_exact_when_a_rank_is_killed_beside_an_outside_writer(kind, start_redis, stack, tmp_path):
    url, steps, chance = (
        f"{start_redis().url if kind == 'redis' else tmp_path / 'data'}?shards=6",
        240,
        random.Random(0),
    )
    store, stop, outside_updates = stack.enter_context(open_store(url, SUMS)), threading.Event(), []
    fids = Featurizer(SUMS, slots=["id"])({"id": np.arange(3000)}).fids

    def meddle():
        while not stop.wait(0.05):
            push(store, np.concatenate([fids[::7], ids(*range(20), slot=2)]))
            outside_updates.append(store.erase(ids(*range(20), slot=2)))
            if len(outside_updates) % 20 == 0:
                store.sweep()

    (outsider := threading.Thread(target=meddle)).start()
    stack.callback(outsider.join)
    stack.callback(stop.set)
    for count, share in ((3, 0.2), (2, 0.5)):
        ranks = start(stack, count, "add_up", url, 10**6)
        wait_until(lambda share=share: (mark := store.stats().mark) and mark.sequence > share * steps, 300)
        time.sleep(chance.random() / 20)
        ranks.pop(chance.randrange(count)).kill()
        for survivor in ranks:
            assert "RankFailed" in survivor.communicate(timeout=60)[1]
    steps = max(steps, store.stats().mark.sequence + 10)
    assert_all_succeed(start(stack, 1 if kind == "folder" else 3, "add_up", url, steps))
    stop.set()
    outsider.join()

    expected = np.bincount(np.concatenate([values_of(step) for step in range(steps)]), minlength=3000)
    expected[::7] += len(outside_updates)
    assert level(store, fids) == expected.tolist()
    assert set(outside_updates) == {20}
