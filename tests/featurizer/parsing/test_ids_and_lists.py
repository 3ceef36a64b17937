import numpy as np
import polars as pl
import pytest

from fidstore.featurizer import CellError, Featurizer, Spec, fid

SAVED = ["7", "7.0", "7.", "-7.00", "1e+05", "1.2345678E7", "007", "7.5", "1e05", "guest", "a.b", None]
READ = ["7", "7", "7", "-7", "100000", "12345678", "007", "7.5", "1e05", "guest", "a.b", ""]
FORMS = [
    lambda columns: columns,
    pl.DataFrame,
    lambda columns: pl.DataFrame(columns).to_dicts(),
    lambda columns: pl.DataFrame(columns).cast(pl.Categorical),
]


def featurizer(**keys):
    return Featurizer(Spec.from_dict({"slots": {"x": {"id": 1, **keys}, "y": {"id": 2}}}))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.parametrize("kinds", [2, len(SAVED)])
def test_id_slot_reads_a_saved_float_as_its_digits_and_a_text_slot_does_not(form, repeats, kinds):
    cells = SAVED[:kinds] * repeats
    fids = featurizer(type="id")(form({"x": cells, "y": cells})).fids.tolist()
    assert fids == [fid(1, text) for text in READ[:kinds] * repeats] + [fid(2, cell or "") for cell in cells]


@pytest.mark.parametrize("form", FORMS)
def test_id_whose_digits_are_lost_is_refused(form):
    with pytest.raises(CellError, match=r"row 1, .*too large"):
        featurizer(type="id")(form({"x": ["1", "1.2345678901234567e+18"], "y": ["a", "b"]}))


@pytest.mark.parametrize("items", [["a", "b"], [1, 2], [1, True], [1, "a"], ["a", 2.0], [2**70, 1], [None, "a"]])
def test_many_lists_in_dicts_give_the_fids_of_a_few(items):
    rows = [{"x": items}, {"x": None}, {"x": []}, {"x": tuple(items)}]
    few = featurizer()(rows)
    many = featurizer()(rows * 2000)
    assert many.split(many.fids.tolist())["x"] == few.split(few.fids.tolist())["x"] * 2000


def test_brackets_take_lists_single_values_and_max_length():
    batch = featurizer(brackets=True, max_length=2)({"x": ["[1, 2, 3]", "4", [5, 6], "[]", None, "[null, 'a']"]})
    texts = [["2", "3"], ["4"], ["5", "6"], [""], [""], ["", "a"]]
    assert batch.split(batch.fids.tolist())["x"] == [[fid(1, text) for text in each] for each in texts]


def test_lists_in_brackets_are_counted_before_they_are_hashed():
    totals = []
    featurizer(brackets=True)({"x": ["[1, 2, 3]", "[4 5]"]}, admit=totals.append)
    assert totals[-1] == 7


def test_short_vector_gives_a_missing_number_and_a_word_names_its_row():
    second = featurizer(type="number", element=1)
    numbers = second({"x": ["[1, 2]", [3], None, np.array([4, 5.5])]}).numbers
    np.testing.assert_array_equal(numbers[:, 0], [2, np.nan, np.nan, 5.5])
    with pytest.raises(CellError, match=r'row 2, column "x": "a" is not a number'):
        second({"x": ["[1, 2]", "[]", "[a, 2]"]})
