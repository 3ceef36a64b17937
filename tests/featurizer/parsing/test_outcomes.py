import pytest

from fidstore.featurizer import CellError, Featurizer

from ...conftest import make_spec


def test_times_are_read_in_every_usual_spelling():
    spellings = [
        1706745600,
        1706745600000,
        "1706745600",
        "2024-02-01",
        "2024-02-01T01:00:00+01:00",
        "2024-02-01 00:00Z",
    ]
    assert set(Featurizer(make_spec(time="t"))({"t": spellings}).times) == {1706745600}
    assert Featurizer(make_spec(time="t", time_format="%d/%m/%Y"))({"t": ["01/02/2024"]}).times == [1706745600]


def test_other_spellings_are_read_where_they_can_mean_one_thing_only():
    spellings = [
        "14/11/2023 22:13",
        "11/14/2023 10:13 PM",
        "14.11.2023 22:13:00",
        "2023/11/14 22:13",
        "14 Nov 2023 22:13",
    ]
    assert set(Featurizer(make_spec(time="t"))({"t": spellings}).times) == {1699999980}
    for unclear in ("01/02/2024", "23/11/14"):
        with pytest.raises(CellError, match="time_format"):
            Featurizer(make_spec(time="t"))({"t": [unclear]})


@pytest.mark.parametrize(("key", "cell"), [("label", 7), ("label", None), ("time", "01/02/2024"), ("weight", -1)])
def test_bad_outcome_is_an_error(key, cell):
    with pytest.raises(CellError, match='row 1, column "c"'):
        Featurizer(make_spec(**{key: "c"}))({"c": [1, cell]})


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("20240201", 0),
        (20240201.0, 0),
        (24020113, 46800),
        (2024020113, 46800),
        ("202402010030", 1800),
        (20240201000007, 7),
    ],
)
def test_dates_of_digits_alone_need_no_format(cell, seconds):
    assert Featurizer(make_spec(time="t"))({"t": [cell]}).times == [1706745600 + seconds]
    assert Featurizer(make_spec(time="t", time_format="unix"))({"t": [cell]}).times != [1706745600 + seconds]


def test_seconds_that_pass_through_a_date_stay_seconds():
    seconds = list(range(20240001, 20240400))
    assert Featurizer(make_spec(time="t"))({"t": seconds}).times.tolist() == seconds


@pytest.mark.parametrize("cell", [20230229, 20241301, 20240100, 1706745600])
def test_cell_that_is_no_date_among_dates_is_an_error(cell):
    with pytest.raises(CellError, match=r"row 2.*not a date"):
        Featurizer(make_spec(time="t"))({"t": [20240228, 20240229, cell]})
