"""The feedback source, with several tasks."""

import threading

import numpy as np
import pytest

from fidstore.ctr.sources import Reports, StoredProgress
from fidstore.ctr.sources.feedback import FeedbackSource
from fidstore.featurizer import Featurizer
from fidstore.service.learning import Health
from fidstore.service.server import serving
from fidstore.service.traffic import Traffic
from fidstore.store import open_store

from ....store.impressions.shown import START, TASKS_LOOP, advance, show
from .loop import Learner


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


def test_service_learns_each_task_from_its_own_feedback(memory_store, stack):
    store = memory_store(**TASKS_LOOP)
    service = stack.enter_context(open_store(stack.enter_context(serving(store))))
    rows = [{"item": "clicked"}, {"item": "liked"}, {"item": "watched"}]
    for page in range(40):
        id = f"page {page}"
        service.predict(rows, context={"at": START}, id=id)
        service.feedback(id, 0)
        service.feedback(id, 1, labels={"like": 1, "stars": 5})
        service.feedback(id, 2, labels={"seconds": 30})
        service.feedback(id, 2, labels={"stars": 3})
    advance(store, 61)
    learner = Learner(store, size=6)
    learner.learn_backlog()

    click, like, seconds, stars = learner.trainer.predict([row | {"user": None} for row in rows]).T
    assert (click.argmax(), like.argmax(), seconds.argmax()) == (0, 1, 2)
    assert seconds.mean() == pytest.approx(10, abs=1)  # no feedback counted as 0 seconds
    assert stars[1] > stars[0] > stars[2]  # but not as 0 stars
    tasks = service.learning()["tasks"]
    assert [task["positives"] for task in tasks.values()] == [40, 40, 40, 80]
