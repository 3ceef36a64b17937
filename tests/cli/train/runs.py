"""Logs to train on, and ways to see what a store has learned of them."""

import json
import signal
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

from fidstore.common.errors import NoNamespace
from fidstore.ctr import PublishingTrainer
from fidstore.featurizer import Featurizer
from fidstore.store import open_store

from ...servers import ROOT

SPEC = ROOT / "examples" / "simulation.toml"
COUNTING = 'name = "counting"\nlabel = "click"\ncounts = true\nhalf_lives = [1000000000000]\n[slots.device]\nid = 1\n'
TIMED = f'time = "timestamp"\n{COUNTING}[slots.user_id]\nid = 2\n'


def train(fidstore, *arguments):
    return json.loads(fidstore("train", *arguments, "--json").out)


def shows(url, name="counting"):
    """Return how many examples the store has learned, by its own counts."""
    try:
        return round(sum(_counts(url, name, "device", ["phone", "desktop", "tablet"])))
    except NoNamespace:
        return 0


def has_learned_each_once(url, rows, name="counting"):
    expected = rows["user_id"].value_counts()
    return np.round(_counts(url, name, "user_id", expected["user_id"])).tolist() == expected["count"].to_list()


def _counts(url, name, slot, values):
    with open_store(url, name=name) as store:
        fids = Featurizer(store.spec, slots=[slot])({slot: values})
        return store.lookup(fids, counts=True)[1][:, 0, 0].tolist()


def numbered(rows):
    """Give each example its own user and its own second, so that each can be counted and has one place in time."""
    position = pl.int_range(len(rows))
    return rows.with_columns(user_id=pl.format("u{}", position), timestamp=1_700_000_000 + position)


def as_joined(rows, click_delay=60, window=600):
    """Return the rows in the order of a joiner, which emits a non-click only when its window closes."""
    delay = pl.when(pl.col("click") == 1).then(click_delay).otherwise(window)
    return rows.sort(pl.col("timestamp") + delay, maintain_order=True)


@contextmanager
def interrupted_after(batches):
    """Press Ctrl-C when the trainer in this process has learned so many batches."""
    learn = PublishingTrainer.learn
    learned = []

    def learn_and_interrupt(self, rows, **options):
        learned.append(learn(self, rows, **options))
        if len(learned) == batches:
            signal.raise_signal(signal.SIGINT)
        return learned[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PublishingTrainer, "learn", learn_and_interrupt)
        yield
