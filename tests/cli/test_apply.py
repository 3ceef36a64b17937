import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fidstore.ctr import Predictor
from fidstore.store import open_store

SPEC = """
label = "click"
[slots]
user = { id = 5 }
secret = { id = 6 }
price = { id = 7, type = "number", encoder = "mlp" }
"""


def write_log(path, seed):
    random = np.random.default_rng(seed)
    user, country = random.integers(0, 2, (2, 6000))
    clicks = random.random(6000) < 0.1 + 0.2 * user + 0.6 * country
    columns = {"user": user, "country": country, "secret": user, "price": 1.5, "click": clicks.astype(int)}
    pl.DataFrame(columns).write_csv(path)


@pytest.fixture
def trained(fidstore):
    write_log("first.csv", 0)
    Path("spec.toml").write_text(SPEC)
    fidstore("train", "first.csv", "--spec", "spec.toml", "--hide", "secret", "--model", "fm")


def test_next_training_takes_in_the_added_slot_but_not_the_hidden_one(fidstore, trained):
    Path("spec.toml").write_text(SPEC + "country = { id = 1 }")
    assert "will take in country" in fidstore("apply", "spec.toml").out
    write_log("second.csv", 1)
    write_log("test.csv", 2)
    assert json.loads(fidstore("evaluate", "test.csv", "--json").out)["auc"] < 0.65
    fidstore("train", "second.csv")
    assert json.loads(fidstore("evaluate", "test.csv", "--json").out)["auc"] > 0.8
    with open_store("fidstore-data") as store:
        network, _ = Predictor(store).newest()
    assert network.design.slots == ["country", "user", "price"]
    assert network.base_rate.rows == 12_000


def test_slot_that_would_change_the_predictions_is_refused(fidstore, trained):
    Path("spec.toml").write_text(SPEC + 'age = { id = 1, type = "number", encoder = "mlp" }')
    assert "an id above 7" in fidstore("apply", "spec.toml", fails=True).err
    assert "age" not in fidstore("inspect").out
