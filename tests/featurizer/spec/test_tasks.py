import math

import numpy as np
import polars as pl
import pytest

from fidstore.featurizer import CellError, Featurizer, Spec, SpecError, Target, rebatch
from fidstore.featurizer.spec.tasks import parse_positive

THREE_TASKS = """
[tasks.click]
[tasks.liked]
column = "rating"
positive = ">=4"
[tasks.seconds]
loss = "mse"
[slots.user]
id = 1
"""


def one_task(**task):
    return Spec.for_columns(["user"], tasks={"y": task})


def test_tasks_keep_their_order_and_survive_a_round_trip():
    spec = Spec.loads(THREE_TASKS)
    liked = Target("liked", "rating", "bce", ">=4")
    assert spec.targets == (Target("click", "click"), liked, Target("seconds", "seconds", "mse"))
    assert spec.label == "click"
    assert Spec.from_dict(spec.to_dict()).targets == spec.targets
    assert spec.without("label").targets == ()


def test_label_is_the_short_form_of_one_task():
    assert one_task().to_dict() == Spec.for_columns(["user"], label="y").to_dict()
    assert one_task().targets == (Target("y", "y"),)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label": "a", "tasks": {"b": {}}}, "not both"),
        ({"tasks": {"a": {}, "b": {"column": "user"}}}, "give the answer away"),
        ({"tasks": {"a": {"loss": "mse", "positive": ">1"}}}, 'cannot have "positive"'),
        ({"tasks": {"a": {"positive": []}}}, "tasks.a.positive"),
        ({"tasks": {"a": {"positive": ">1,<5"}}}, "one comparison"),
        ({"tasks": {"a": {"los": "mse"}}}, "loss"),
        ({"encoding": "zip"}, "not a text encoding"),
        ({"separator": "\n"}, "line break"),
    ],
)
def test_wrong_settings_are_refused(settings, message):
    with pytest.raises(SpecError, match=message):
        Spec.for_columns(["user"], **settings)


@pytest.mark.parametrize(
    ("positive", "cells", "labels"),
    [
        (">=4", ["4.0", "3.5", "5"], [1, 0, 1]),
        ("< 0", [-2, 0, 3], [1, 0, 0]),
        ("buy,cart", ["view", "Buy", "cart"], [0, 1, 1]),
        (">50K", [" >50K", " <=50K", ">50K."], [1, 0, 1]),
        ("4,5", ["4.0", "40", "5"], [1, 0, 1]),
    ],
)
def test_positive_says_what_counts_as_a_click(positive, cells, labels):
    featurizer = Featurizer(one_task(positive=parse_positive(positive)))
    assert featurizer({"y": cells}).labels.tolist() == labels
    assert featurizer(pl.DataFrame({"y": cells})).task_labels.tolist() == [[label] for label in labels]


def test_several_tasks_may_lack_labels():
    featurizer = Featurizer(Spec.loads(THREE_TASKS), outcomes="required")
    rows = [{"user": "a", "click": 1, "rating": ""}, {"user": ["b", "c"], "click": None, "rating": 2}]
    batch = featurizer(rows)
    expected = np.array([[1, math.nan, math.nan], [math.nan, 0, math.nan]])
    np.testing.assert_array_equal(batch.labels, expected)
    np.testing.assert_array_equal(batch.per_fid(batch.labels), expected[[0, 1, 1]])
    np.testing.assert_array_equal(next(rebatch([batch[:1], batch[1:]], 2)).labels, expected)
    with pytest.raises(CellError, match="empty cell"):
        featurizer([{"user": "a"}])


@pytest.mark.parametrize(("column", "cell"), [("click", "maybe"), ("rating", "good"), ("seconds", 1e30)])
def test_bad_label_is_never_taken_for_a_missing_one(column, cell):
    with pytest.raises(CellError, match=f'row 1, column "{column}"'):
        Featurizer(Spec.loads(THREE_TASKS))({column: [None, cell]})


@pytest.mark.parametrize("task", [{}, {"positive": ">1"}, {"positive": ["buy"]}, {"loss": "mse"}])
def test_the_only_task_needs_every_label(task):
    with pytest.raises(CellError, match="an empty cell"):
        Featurizer(one_task(**task))({"y": [None]})


def test_cell_that_is_no_label_names_the_cures():
    with pytest.raises(CellError, match=r'"5" is not a label.*--positive.*loss = "mse"'):
        Featurizer(one_task())({"y": ["5"]})
