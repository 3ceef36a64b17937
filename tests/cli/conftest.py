import polars as pl
import pytest

from fidstore.simulation import ClickStream


@pytest.fixture
def clicks():
    """Write clicks.csv, and give its rows."""
    rows = pl.concat(ClickStream(users=200, items=100).chunks(3000)).drop("probability")
    rows.write_csv("clicks.csv")
    return rows
