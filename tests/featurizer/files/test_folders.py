import gzip
from pathlib import Path

import polars as pl
import pytest

from fidstore.featurizer import Featurizer, InputError
from fidstore.featurizer.files import DataSet, read_batches, read_rows, sample_rows

from ...conftest import make_spec


def write(name, **columns):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pl.DataFrame(columns)
    {".csv": table.write_csv, ".json": table.write_ndjson, ".parquet": table.write_parquet}[path.suffix](path)


def fids(path, *columns):
    featurizer = Featurizer(make_spec({name: {"id": number} for number, name in enumerate(columns, start=1)}))
    first, *others = read_batches(path, featurizer)
    return sum(others, first).fids.tolist(), lambda **expected: featurizer(expected).fids.tolist()


@pytest.mark.parametrize("ending", [".csv", ".json", ".parquet"])
@pytest.mark.parametrize("pattern", ["clicks", "clicks/*", "clicks/*/*"])
def test_parts_are_read_in_natural_order_with_their_partitions(ending, pattern):
    write(f"clicks/city=New%20York%2FNY/part-10{ending}", user=["c"])
    write(f"clicks/city=New%20York%2FNY/part-2{ending}", user=["b"])
    write(f"clicks/city=007/part-0{ending}", user=["a"])
    write(f"clicks/city=__HIVE_DEFAULT_PARTITION__/part-0{ending}", user=["d"])
    write(f"clicks/_temporary/part-0{ending}", user=["unfinished"])
    Path("clicks/_SUCCESS").touch()
    Path(f"clicks/city=007/.part-0{ending}.crc").write_bytes(b"crc\0")
    Path(f"clicks/city=007/part-1{ending}").touch()
    Path("clicks/city=007/part-2.csv.gz").write_bytes(gzip.compress(b""))
    data = DataSet(sorted(map(str, Path().glob(pattern))))
    found, of = fids(data, "user", "city")
    assert found == of(user=["a", "b", "c", "d"], city=["007", "New York/NY", "New York/NY", None])
    assert data.name == "clicks"


def test_files_that_are_not_parts_keep_the_order_given():
    for name in ("day10.csv", "day2.csv", "_more.csv"):
        write(name, user=[name])
    data = DataSet(["day10.csv", "day2.csv", "_more.csv"])
    assert (data.name, list(map(str, data.parts))) == ("day10.csv", ["day10.csv", "day2.csv", "_more.csv"])


@pytest.mark.parametrize("ending", [".csv", ".json", ".parquet"])
def test_column_that_only_some_parts_have_is_missing_in_the_others(ending):
    write(f"clicks/part-0{ending}", user=["a"], old=["x"])
    write(f"clicks/part-1{ending}", new=["y"], user=["b"])
    write(f"clicks/part-2{ending}", user=["c"])
    found, of = fids("clicks", "user", "old", "new")
    assert found == of(user=["a", "b", "c"], old=["x", None, None], new=[None, "y", None])
    assert sum(map(len, read_rows("clicks", ["new"]))) == 3
    with pytest.raises(InputError, match='no column "neither"'):
        fids("clicks", "user", "neither")
    write(f"clicks/part-3{ending}", other=["table"], of=["things"])
    with pytest.raises(InputError, match=r"part-3.* has no column"):
        fids("clicks", "user", "old")


def test_own_column_comes_before_a_partition_of_its_name():
    write("clicks/city=x/part-0.csv", user=["a"], city=["y"])
    found, of = fids("clicks", "user", "city")
    assert found == of(user=["a"], city=["y"])


def test_header_is_no_row_when_only_a_partition_is_wanted():
    write("clicks/click=1/part-0.csv", user=["a"], item=["b"])
    assert pl.concat(read_rows("clicks", ["click"], everything=True)).to_dicts() == [
        {"user": "a", "item": "b", "click": "1"}
    ]


def test_sample_is_taken_from_all_over_a_folder():
    for day in range(50):
        write(f"clicks/day={day}/part-0.csv", user=range(40), click=[0] * 40)
    sample = pl.concat(sample_rows("clicks", ["click"], 320, everything=True))
    assert (len(sample), sample["day"].n_unique(), sample["day"][-1]) == (320, 32, "49")
    assert len(pl.concat(sample_rows("clicks", ["click"], 50_000))) == 2000


def test_bad_cell_is_named_by_its_part_and_its_row_there():
    write("clicks/part-0.csv", price=["1", "2"], user=["a", "b"])
    write("clicks/part-1.csv", price=["1", "x"], user=["a", "b"])
    with pytest.raises(InputError, match=r"part-1\.csv, row 2"):
        list(read_batches("clicks", Featurizer(make_spec({"price": {"id": 1, "type": "number"}}))))


def test_folder_that_cannot_be_read_as_it_stands_is_refused():
    Path("clicks").mkdir()
    Path("clicks/_SUCCESS").touch()
    Path("clicks/loop").symlink_to(".")
    with pytest.raises(InputError, match="has no data files"):
        list(read_rows("clicks", ["user"]))
    Path("clicks/_delta_log").mkdir()
    with pytest.raises(InputError, match="is a Delta Lake table"):
        list(read_rows("clicks", ["user"]))
