import numpy as np
import polars as pl
import pytest

from fidstore.featurizer import Featurizer, InputError, Spec
from fidstore.featurizer.inference.infer import Roles, infer_spec

RANDOM = np.random.default_rng(0)
ROWS = 3000


def infer(**columns):
    sample = {name: [str(cell) for cell in cells] for name, cells in columns.items()}
    sample |= {"y": ["0"] * ROWS, "other": ["a"] * ROWS}
    return Spec.loads(infer_spec(sample, Roles("y"), "test")), sample


@pytest.mark.parametrize(
    ("column", "cells", "keys"),
    [
        ("userId", RANDOM.integers(10**6, size=ROWS), {"type": "id"}),
        ("item_id", RANDOM.integers(10**6, size=ROWS).astype(float), {"type": "id"}),
        ("x", [f"{n:07}" for n in range(ROWS)], {"type": "id"}),
        ("x", RANDOM.choice(["TRUE", "false", ""], ROWS), {"type": "bool"}),
        ("x", RANDOM.choice(["a|b", "b", "c|a"], ROWS), {"split": "|"}),
        ("x", RANDOM.choice(["Austin, TX", "Reno, NV"], ROWS), {"split": None}),
        ("x", RANDOM.lognormal(3, 2, ROWS), {"type": "number", "encoder": None, "dense": True}),
        ('odd "name".x', ["a"] * ROWS, {"type": None}),
    ],
)
def test_column_gets_a_fitting_slot(column, cells, keys):
    slot = infer(**{column: cells})[0].slots[column]
    assert {key: getattr(slot, key) for key in keys} == keys


@pytest.mark.parametrize(
    "cells", [RANDOM.integers(1950, 2020, ROWS), RANDOM.normal(52.5, 0.01, ROWS), RANDOM.integers(10_000, 10_900, ROWS)]
)
def test_no_encoder_erases_a_narrow_column(cells):
    spec, sample = infer(x=cells)
    assert len(set(Featurizer(spec, slots=["x"])(sample).fids)) >= 20


def test_label_and_rising_times_are_not_features():
    spec, _ = infer(at=1_700_000_000 + 7 * np.arange(ROWS))
    assert list(spec.slots) == ["other"]
    assert spec.counts


def comment_on(cells, labels):
    text = infer_spec({"x": list(map(str, cells)), "y": list(labels)}, Roles("y"), "test")
    return next(line for line in text.splitlines() if line.startswith("[slots.x]"))


def test_columns_that_are_unique_are_pointed_out():
    labels = RANDOM.random(ROWS) < 0.1
    assert "unique per row" in comment_on([f"r{n}" for n in range(ROWS)], labels)
    assert "WARNING" not in comment_on(labels + RANDOM.normal(0, 1, ROWS), labels)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["01/02/2024", "13/02/2024"], "%d/%m/%Y"),
        (["2/1/2024 9:30 PM", "2/13/2024 1:00 AM"], "%m/%d/%Y %I:%M %p"),
        (["20240201"], "%Y%m%d"),
        (["14102100", "14102123"], "%y%m%d%H"),
        (["2024-02-01"], None),
        (["1706745600"], None),
    ],
)
def test_spelling_of_times_is_inferred(cells, expected):
    assert Spec.loads(infer_spec({"t": cells, "x": cells}, Roles(time="t"), "test")).time_format == expected


def test_ambiguous_dates_and_commas_are_not_guessed():
    with pytest.raises(InputError, match="--time-format"):
        infer_spec({"t": ["01/02/2024"], "x": ["a"]}, Roles(time="t"), "test")
    with pytest.raises(InputError, match="--decimal"):
        infer_spec({"x": ["1,234", "5"]}, Roles(), "test")


@pytest.mark.parametrize(
    ("cells", "numbers"), [(["1,234", "0,5", "2.000"], [1.234, 0.5, 2000]), (["1,234", "0.5"], [1234, 0.5])]
)
def test_other_cells_settle_what_a_comma_means(cells, numbers):
    spec = Spec.loads(infer_spec({"x": cells}, Roles(), "test"))
    assert Featurizer(spec)({"x": pl.Series(cells)}).numbers[:, 0].tolist() == numbers


def test_word_for_missing_or_a_slip_does_not_turn_numbers_into_text():
    prices = [f"{price:.2f}" for price in RANDOM.lognormal(3, 1, ROWS - 1)]
    spec, sample = infer(x=["NA", *prices])
    for rows in (sample, pl.DataFrame(sample)):
        assert np.isnan(Featurizer(spec)(rows).numbers[:2, 0]).tolist() == [True, False]
    spec, sample = infer(x=["12..5", *prices])
    with pytest.raises(InputError, match="not a number"):
        Featurizer(spec)(sample)


@pytest.mark.parametrize("column", ["track", "restaurant", "movie"])
@pytest.mark.parametrize("distinct", [500, 4000])
def test_whole_numbers_that_repeat_get_a_slot_as_ids_whatever_their_name(column, distinct):
    ids = RANDOM.choice(RANDOM.integers(10**7, size=distinct), ROWS)
    spec, sample = infer(**{column: ids})
    assert len(set(Featurizer(spec, slots=[f"{column}_id"])(sample).fids)) == len(set(ids))


@pytest.mark.parametrize(
    ("column", "kind"), [("trackid", "id"), ("ShopCode", "id"), ("maxbid", "number"), ("paid", "number")]
)
def test_name_says_whether_unique_whole_numbers_are_ids(column, kind):
    assert infer(**{column: RANDOM.integers(10**7, size=ROWS)})[0].slots[column].type == kind


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1 235,84", "7,5"], [1235.84, 7.5]),
        (["1\u202f235.5", "2'000"], [1235.5, 2000]),
        (["1 050", "2 300", "7"], [1050, 2300, 7]),
    ],
)
def test_spaces_between_thousands_are_read(cells, numbers):
    spec = Spec.loads(infer_spec({"x": cells}, Roles(), "test"))
    assert Featurizer(spec)({"x": pl.Series(cells)}).numbers[:, 0].tolist() == numbers


def test_ids_of_three_digits_are_a_list_and_not_thousands():
    assert infer(x=[" ".join(map(str, ids)) for ids in RANDOM.integers(100, 999, (ROWS, 3))])[0].slots["x"].split == " "


def test_numbers_with_a_unit_are_pointed_out():
    weights = [f"{weight:.2f} kg" for weight in RANDOM.lognormal(3, 1, ROWS)]
    assert "without their unit" in comment_on(weights, RANDOM.random(ROWS) < 0.1)


def test_spreadsheet_day_numbers_are_not_taken_for_seconds():
    with pytest.raises(InputError, match="day numbers"):
        infer_spec({"t": ["45304.41", "45305"], "x": ["a", "b"]}, Roles(time="t"), "test")
