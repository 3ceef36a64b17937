import json

import numpy as np
import polars as pl
import pytest

from fidstore.featurizer import Featurizer, Spec, fid
from fidstore.featurizer.inference.infer import infer_spec
from fidstore.featurizer.inference.roles import Roles

RANDOM = np.random.default_rng(0)
ROWS = 600
HISTORIES = [RANDOM.integers(400, size=RANDOM.integers(6)).tolist() for _ in range(ROWS)]
VECTORS = RANDOM.normal(size=(ROWS, 3)).round(3)
WORDS = "rock pop jazz folk metal blues soul punk".split()  # noqa: SIM905


def read(cells):
    spec = Spec.loads(infer_spec({"x": cells}, Roles(), "test"))
    return Featurizer(spec)({"x": cells})


def fids_of(lists, slot_id=1):
    return [[fid(slot_id, str(item)) for item in items or [""]] for items in lists]


@pytest.mark.parametrize(
    "spell",
    [
        lambda items: items,
        lambda items: [f"{item}.0" for item in items],
        lambda items: list(map(float, items)),
        lambda items: " ".join(map(str, items)),
        lambda items: ", ".join(map(str, items)),
        lambda items: "|".join(f"{item}.0" for item in items),
        json.dumps,
        lambda items: str(tuple(items)),
        lambda items: str(list(map(str, items))),
        lambda items: str(list(map(float, items))),
        lambda items: str(np.array(items)),
        lambda items: str(np.array(items, float)),
        lambda items: repr(np.array(items, np.int32)),
        lambda items: str(list(np.array(items))),
        lambda items: "{" + ",".join(map(str, items)) + "}",
    ],
)
def test_every_spelling_of_a_list_gives_the_same_fids(spell):
    batch = read(list(map(spell, HISTORIES)))
    assert batch.split(batch.fids.tolist())["x"] == fids_of(HISTORIES)


@pytest.mark.parametrize("spell", [json.dumps, str, lambda items: str(np.array(items))])
def test_quoted_items_keep_their_spaces_commas_and_escapes(spell):
    lists = [RANDOM.choice(["new york", "a, b", "café", "it's", 'a "b"'], 2).tolist() for _ in range(50)]
    batch = read(list(map(spell, lists)))
    assert batch.split(batch.fids.tolist())["x"] == fids_of(lists)


@pytest.mark.parametrize(
    "make",
    [
        lambda: f"{RANDOM.choice(WORDS[:4])} {RANDOM.choice(WORDS[4:])}",
        lambda: " ".join(RANDOM.choice(WORDS, 2)).title(),
        lambda: f"Toy Story {RANDOM.integers(9)} ({RANDOM.integers(1950, 2020)})",
        lambda: f"2017-11-{RANDOM.integers(10, 30)} 09:{RANDOM.integers(10, 60)}:38",
        lambda: f"11/{RANDOM.integers(10, 30)}/2019 9:{RANDOM.integers(10, 60)}:38 AM",
        lambda: f"05 {RANDOM.integers(1, 30)}, {RANDOM.integers(2000, 2020)}",
        lambda: f"({RANDOM.choice(WORDS)})",
        lambda: json.dumps([{"Label": str(RANDOM.choice(WORDS)), "Type": "P"}]),
        lambda: json.dumps({"city": str(RANDOM.choice(WORDS))}),
    ],
)
def test_name_title_or_time_stays_one_value(make):
    cells = [make() for _ in range(ROWS)]
    assert read(cells).fids.tolist() == [fid(1, cell) for cell in cells]


def test_words_that_may_be_tags_or_a_title_are_read_both_ways():
    lists = [RANDOM.choice(WORDS, 2).tolist() for _ in range(ROWS)]
    batch = read([" ".join(items) for items in lists])
    assert batch.split(batch.fids.tolist()) == {
        "x": fids_of([[" ".join(items)] for items in lists]),
        "x_words": fids_of(lists, slot_id=2),
    }


@pytest.mark.parametrize(
    "spell",
    [
        np.ndarray.tolist,
        str,
        lambda vector: json.dumps(vector.tolist()),
        lambda vector: " ".join(map(str, vector)),
        lambda vector: ",".join(map(str, vector)),
    ],
)
def test_vectors_are_numbers(spell):
    batch = read([None, *map(spell, VECTORS)])
    assert batch.number_slots == ("x_0", "x_1", "x_2")
    np.testing.assert_array_equal(batch.numbers, [[np.nan] * 3, *VECTORS])


def test_one_hot_vectors_are_numbers_and_padded_histories_are_not():
    one_hot = np.eye(4)[RANDOM.integers(4, size=ROWS)]
    assert read(one_hot.tolist()).numbers.tolist() == one_hot.tolist()
    assert read([[0] * (6 - len(items)) + items for items in HISTORIES]).number_slots == ()
    assert read([[3, 120, 250]]).number_slots == ()


def test_vectors_that_numpy_cut_short_are_left_out():
    text = infer_spec({"x": [str(RANDOM.random(2000)) for _ in range(3)], "y": ["a"] * 3}, Roles(), "test")
    assert list(Spec.loads(text).slots) == ["y"]
    assert "NumPy has cut its lists short" in text


def test_array_column_gives_the_same_numbers():
    spec = Spec.loads(infer_spec({"x": VECTORS.tolist()}, Roles(), "test"))
    assert Featurizer(spec)(pl.DataFrame({"x": VECTORS})).numbers.tolist() == VECTORS.tolist()
