"""The feedback source, with several tasks."""

import threading

import numpy as np
import pytest

from fidstore.ctr.sources import Reports, StoredProgress
from fidstore.ctr.sources.feedback import FeedbackSource
from fidstore.featurizer import Featurizer
from fidstore.service.learning import Health
from fidstore.service.traffic import Traffic

from ....store.impressions.shown import TASKS_LOOP, advance, show


def learn_one_batch(store):
    """Start a source, as after a restart, and commit its first batch."""
    reports = Reports(lambda predictions: None, None, print)
    source = FeedbackSource(store, Featurizer(store.spec), reports, threading.Event())
    source.resume(StoredProgress.read(store))
    batch, mark = next(source.batches(lambda: 3))[:2]
    store.update(batch, np.zeros((len(batch.fids), 4)), mark=mark)
    source.learned(np.zeros(batch.labels.shape))


def test_each_task_has_its_positives_and_its_served_scores(memory_store):
    store = memory_store(**TASKS_LOOP)
    for id in "ab":
        show(store, id, probabilities=[[0.9, 0.1, 5, 4], [0.1, 0.5, 0, 1], [0.1, 0.5, 0, 1]])
        store.impression_log.feedback(id, 0, {"click": 1, "like": 1, "seconds": 8, "stars": 5})
    store.impression_log.feedback("a", 1, {"like": 1})
    advance(store, 61)
    learn_one_batch(store)
    learn_one_batch(store)

    health = Health(store, Traffic(store))
    learning = health.read()
    click, like, seconds, stars = learning.tasks.values()
    assert (learning.learned, learning.positives) == (6, 2)
    assert [task.positives for task in (click, like, seconds, stars)] == [2, 3, 2, 2]
    assert (click.served.auc, like.served.auc, seconds.served.auc) == (1, 0, None)
    assert (seconds.served.rmse, stars.served.rmse) == pytest.approx((3**0.5, 1))
    assert (seconds.label_rate, stars.label_rate) == pytest.approx((8 / 3, 5))
    (rmse,) = (metric for metric in health.collect() if metric.name == "fidstore_task_served_rmse")
    assert [sample.labels["task"] for sample in rmse.samples] == ["seconds", "stars"]
