import numpy as np
import polars as pl
import pytest

from fidstore.featurizer import Batch, Featurizer, InputError, Spec
from fidstore.featurizer.context import ContextFeaturizer, pages

SLOTS = {
    "age": {"id": 1, "type": "number"},
    "item": {"id": 2, "mode": "semantic", "budget": "1MB", "companions": ["tags"]},
    "history": {"id": 3, "pooling": "none"},
    "price": {"id": 4, "type": "number"},
    "tags": {"id": 5, "dim": 2},
    "user": {"id": 6},
    "user_history": {"id": 7, "cross": ["user", "history"], "pooling": "sum"},
}
ROWS = [
    [{"item": "a", "price": 3, "tags": ["x", "y"]}, {"item": "b", "tags": []}, {"item": "c", "price": 80}],
    [{"item": "d", "price": 1, "tags": "z"}],
    [{"item": "a"}, {"item": "e", "price": 7}],
]
CONTEXTS = [{"user": "ann", "age": 30, "history": ["p", "q", "r"]}, {"user": "bo", "history": []}, {"history": ["s"]}]


def vectors_of(batch):
    return np.stack([batch.fids % 1009, batch.fids % 97, batch.fids % 11, batch.fids % 5], axis=1)


def assert_same_examples(batch, expected):
    for mine, theirs in ((batch, expected), (batch.averaged(), expected.averaged())):
        np.testing.assert_equal(mine.pool(vectors_of(mine)), theirs.pool(vectors_of(theirs)))
    np.testing.assert_equal(batch.sequence_lengths, expected.sequence_lengths)
    for field in ("fids", "codes", "lengths", "numbers", "number_slots"):
        np.testing.assert_equal(getattr(batch[:], field), getattr(expected, field), field)


@pytest.mark.parametrize("more", [{}, {"user_item": {"id": 8, "cross": ["user", "item"]}}], ids=["apart", "crossed"])
def test_requests_together_give_the_examples_that_each_gives_alone(more):
    spec = Spec.from_dict({"dim": 4, "slots": SLOTS | more})
    alone = [Featurizer(spec)(rows, context=context) for rows, context in zip(ROWS, CONTEXTS, strict=True)]
    expected = Batch.concatenate(alone)
    batch = ContextFeaturizer(spec)(ROWS, CONTEXTS)
    assert_same_examples(batch, expected)
    assert_same_examples(batch[2:5], expected[2:5])
    for start, page in zip((0, 2, 4), pages(batch, 2), strict=True):
        assert_same_examples(page, expected[start : start + 2])


def test_history_has_its_fids_once_however_many_rows_share_it():
    featurizer = ContextFeaturizer(Spec.for_columns(["history", "item"]))
    batch = featurizer([pl.DataFrame({"item": range(200)})], [{"history": list(range(50))}])
    assert (len(batch), len(batch.fids)) == (200, 250)
    assert [len(page.fids) for page in pages(batch, 150)] == [200, 100]


@pytest.mark.parametrize(
    ("row", "context", "message"),
    [
        ({"item": "a", "user": "bo"}, {"user": "ann"}, "both the rows and the context"),
        ({"item": "a"}, {"User": "ann"}, "Rename"),
        ({"Item": "a"}, {"user": "ann"}, "Rename"),
        ({"item": "a"}, {"age": "old"}, 'column "age"'),
    ],
)
def test_what_a_featurizer_refuses_is_refused(row, context, message):
    with pytest.raises(InputError, match=message):
        ContextFeaturizer(Spec.from_dict({"slots": SLOTS}))([[row]], [context])
