import datetime
import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fidstore.featurizer import CellError, Featurizer, Spec, fid
from fidstore.featurizer.files import read_batches, read_rows
from fidstore.featurizer.inference.sample import take_sample

FEATURIZER = Featurizer(Spec.for_columns(["x"]))
ID = uuid.UUID("12345678-1234-4678-9234-56781234abcd")
ASCII_ID = uuid.UUID(bytes=b"a" * 16)
MOMENT = pd.Timestamp("2024-02-01 09:30:00.123456789")

# A Python value, Arrow's form of it, and its text. polars has no types for the first three.
CASES = {
    "uuid": (ID, pa.uuid(), str(ID)),
    "uuid that is also UTF-8": (ASCII_ID, pa.uuid(), "61616161-6161-6161-6161-616161616161"),
    "date64": (datetime.date(2024, 2, 1), pa.date64(), "2024-02-01"),
    "nanoseconds": (MOMENT, pa.timestamp("ns"), "2024-02-01 09:30:00.123456789"),
    "before 1970": (pd.Timestamp(-1), pa.timestamp("ns"), "1969-12-31 23:59:59.999999999"),
    "whole seconds": (MOMENT.floor("s"), pa.timestamp("ns"), "2024-02-01 09:30:00"),
    "microseconds": (MOMENT.floor("us"), pa.timestamp("ns"), "2024-02-01 09:30:00.123456"),
    "zone": (MOMENT.tz_localize("Europe/Paris"), pa.timestamp("ns", "+01:00"), "2024-02-01 08:30:00.123456789+00:00"),
    "month": (pd.Period("2024-02", "M"), None, "2024-02"),
    "quarter": (pd.Period("2024Q1"), None, "2024Q1"),
}


def forms_of(table, with_polars):
    pq.write_table(table, "rows.parquet")
    forms = {
        "arrow": table,
        "arrow column": {"x": table["x"]},
        "pandas on arrow": table.to_pandas(types_mapper=pd.ArrowDtype),
        "sample": take_sample(read_rows("rows.parquet", ["x"])),
    }
    return forms | ({"polars": pl.read_parquet("rows.parquet")} if with_polars else {})


@pytest.mark.parametrize("case", CASES)
def test_value_has_the_fid_of_its_text_in_every_form(case):
    value, arrow_type, text = CASES[case]
    cells = [value, None]
    column = pa.array(pd.Series(cells) if arrow_type is None else cells, arrow_type)
    table = pa.table({"x": column})
    with_polars = arrow_type not in (pa.uuid(), pa.date64())
    forms = forms_of(table, with_polars)
    forms["python"] = {"x": cells}
    forms["pandas"] = table.to_pandas()
    forms["categories"] = table.to_pandas().astype("category")
    forms["numpy"] = {"x": table.to_pandas()["x"].to_numpy()}
    batches = {name: FEATURIZER(rows) for name, rows in forms.items()}
    batches["parquet"] = next(read_batches("rows.parquet", FEATURIZER))

    lists = pa.table({"x": pa.ListArray.from_arrays([0, 2], column)})
    batches |= {f"{name}, in a list": FEATURIZER(rows) for name, rows in forms_of(lists, with_polars).items()}
    expected = [fid(1, text), fid(1, "")]
    assert {name: batch.fids.tolist() for name, batch in batches.items()} == dict.fromkeys(batches, expected)


def test_nanoseconds_are_kept_in_a_time_of_day_and_in_a_numpy_list():
    table = pa.table({"x": pa.array([3600_123_456_789, 0], pa.time64("ns"))})
    for rows in forms_of(table, with_polars=True).values():
        assert FEATURIZER(rows).fids.tolist() == [fid(1, "01:00:00.123456789"), fid(1, "00:00:00")]
    assert FEATURIZER([{"x": np.array([MOMENT.to_numpy()])}]).fids.tolist() == [fid(1, str(MOMENT))]


def test_parquet_uuid_needs_no_arrow_schema_in_the_file():
    pq.write_table(pa.table({"x": pa.array([ID], pa.uuid())}), "rows.parquet", store_schema=False)
    assert next(read_batches("rows.parquet", FEATURIZER)).fids.tolist() == [fid(1, str(ID))]


def test_uuid_that_has_lost_its_type_is_refused_with_advice():
    with pytest.raises(CellError, match="If it is a UUID"):
        FEATURIZER(pl.DataFrame({"x": [ID.bytes]}))


def test_periods_are_read_in_a_process_that_has_not_used_pandas():
    pd.DataFrame({"x": [pd.Period("2024-02", "M")]}).to_parquet("rows.parquet")
    code = (
        "from fidstore.featurizer import Featurizer, Spec; from fidstore.featurizer.files import read_batches;"
        "print(next(read_batches('rows.parquet', Featurizer(Spec.for_columns(['x'])))).fids[0])"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) == fid(1, "2024-02")


def test_nanosecond_column_gives_event_times():
    featurizer = Featurizer(Spec.for_columns(["x"], time="at"))
    assert featurizer(pa.table({"at": [MOMENT]})).times.tolist() == [pytest.approx(1706779800.123456, abs=1e-5)]
