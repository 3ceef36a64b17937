"""Feedback for several tasks."""

from math import nan

import numpy as np
import pytest

from fidstore.featurizer import Featurizer, InputError
from fidstore.store.impressions.encoding import join

from .shown import TASKS_LOOP, advance, show


def test_feedback_for_one_row_merges_by_task_and_the_highest_stands(new_store):
    store = new_store(**TASKS_LOOP)
    log = store.impression_log
    assert [log.feedback("a", 2, {"seconds": 7}), log.feedback("a", 2)] == ["early", "early"]
    served = np.arange(12).reshape(3, 4) / 16
    show(store, "a", places=[2, 0, 1], probabilities=served)
    show(store, "unpredicted", items="d")
    given = [{"seconds": 12.5}, {"seconds": 9, "click": True}, {"like": 1, "click": 0}, {"like": 1}, None]
    statuses = [log.feedback("a", 2, labels) for labels in given]
    assert statuses == ["accepted", "repeated", "accepted", "repeated", "repeated"]
    assert [log.feedback("a", 0, {"stars": stars}) for stars in (-3, -2, -3)] == ["accepted", "accepted", "repeated"]
    advance(store, 61)
    assert [log.feedback("a", 2, {task: 1}) for task in ("stars", "stars", "like")] == ["late", "late", "repeated"]
    assert log.counts().late == 1

    joined = join(log.read(0, log.poll().closed, 100), Featurizer(store.spec)([]), store.spec.targets)
    np.testing.assert_array_equal(joined.batch.labels, [[1, 1, 12.5, nan], [0, 0, 0, -2], *[[0, 0, 0, nan]] * 2])
    np.testing.assert_array_equal(joined.served, [*served[[2, 0, 1]], [nan] * 4])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"lik": 1}, 'Did you mean "like"'),
        ({"like": 5}, "from 0 to 1, not 5.*Send 1 or 0"),
        ({"seconds": 1e13}, 'task "seconds"'),
        ({"seconds": nan}, 'task "seconds"'),
        ({"seconds": "1;0=1"}, 'task "seconds"'),
    ],
)
def test_wrong_labels_are_refused(memory_store, labels, message):
    with pytest.raises(InputError, match=message):
        memory_store(**TASKS_LOOP).impression_log.feedback("a", 0, labels)


def test_feedback_without_labels_is_refused_if_the_first_task_predicts_a_number(memory_store):
    store = memory_store(tasks={"seconds": {"loss": "mse"}}, join_window="1m")
    with pytest.raises(InputError, match='must give "labels"'):
        store.impression_log.feedback("a", 0)
    assert store.impression_log.feedback("a", 0, 30) == "early"
