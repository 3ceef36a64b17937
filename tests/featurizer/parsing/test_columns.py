import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import torch

from fidstore.featurizer import Featurizer, InputError, Spec, fid

from ...conftest import make_spec


@pytest.mark.parametrize("key", ["userId", "USER_ID", "user id", "usr_id"])
def test_near_miss_of_an_absent_column_is_an_error(key):
    featurizer = Featurizer(Spec.for_columns(["user_id"]))
    for rows in ([{"user_id": 1}, {key: 2}], {key: [2]}, pl.DataFrame({key: [2]})):
        with pytest.raises(InputError, match=key):
            featurizer(rows)


def test_other_keys_are_left_alone():
    batch = Featurizer(Spec.for_columns(["user_id", "C1"]))([{"user_ip": 1, "C11": 2}, {"user_id": None, "userId": 3}])
    assert batch.fids.tolist() == [fid(1, "")] * 2 + [fid(2, "")] * 2


@pytest.mark.parametrize("rows", ["text", None, [1], {"user": "one row"}, {"user": [1], "item": [1, 2]}])
def test_malformed_rows_are_refused(rows):
    with pytest.raises(InputError):
        Featurizer(make_spec())(rows)


def test_tensors_and_tables_with_unused_odd_columns_are_rows_too():
    featurizer, odd = Featurizer(make_spec(), slots="user"), pa.array([(1, 2, 3)], pa.month_day_nano_interval())
    for rows in ({"user": torch.tensor([7])}, [{"user": np.array(7)}], pa.table({"user": [7], "odd": odd})):
        assert featurizer(rows).fids.tolist() == [fid(1, "7")]
