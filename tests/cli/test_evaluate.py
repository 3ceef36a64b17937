import json

import numpy as np
import polars as pl
import pytest

from fidstore.common.auc import auc
from fidstore.ctr.evaluation import importance
from fidstore.ctr.evaluation import segments as segmenting
from fidstore.service.server import serving
from fidstore.store import open_store

SPEC = """
name = "shop"
label = "click"
weight = "weight"
group = "page"
counts = true
[slots]
user = { id = 1 }
noise = { id = 2 }
price = { id = 3, type = "number", dense = true }
"""


def write_log(path, seed, count=6000):
    """The examples are sorted by user, whom the click depends on most."""
    random = np.random.default_rng(seed)
    user = np.sort(random.integers(0, 2, count)) if seed else random.integers(0, 2, count)
    price = random.lognormal(size=count)
    chance = 1 / (1 + np.exp(1.5 - 3 * user + 0.7 * np.log(price)))
    columns = {"user": user, "noise": random.integers(0, 5, count), "price": price, "page": np.arange(count) // 5}
    columns |= {"weight": random.integers(1, 4, count), "click": (random.random(count) < chance).astype(int)}
    rows = pl.DataFrame(columns).with_columns(country=pl.Series(random.choice(["de", "fr", "fr", ""], count)))
    rows.write_csv(path)
    return rows


@pytest.fixture
def trained(fidstore, tmp_path):
    write_log("train.csv", 0)
    (tmp_path / "spec.toml").write_text(SPEC)
    options = ["--spec", "spec.toml", "--model", "lr", "--negative-rate", 0.5, "--json"]
    return json.loads(fidstore("train", "train.csv", *options).out)


def exact_scores(rows, negative_rate):
    labels = rows["click"].to_numpy()
    predicted = rows["predicted"].to_numpy()
    weights = rows["weight"].to_numpy() * np.where(labels, 1, 1 / negative_rate)
    return {
        "rows": len(rows),
        "auc": pytest.approx(auc(predicted, weights * labels, weights * (1 - labels)), abs=1e-3),
        "log_loss": pytest.approx(np.average(-np.log(np.where(labels, predicted, 1 - predicted)), weights=weights)),
    }


def test_scores_are_those_of_the_predictions_and_nothing_is_learned(fidstore, trained):
    rows = write_log("test.csv", 1)
    predictions = fidstore("predict", "test.csv").out
    rows = rows.with_columns(predicted=np.array(predictions.split(), float))

    result = json.loads(fidstore("evaluate", "test.csv", "--json", "--by", "country").out)
    assert result.keys() == trained.keys() | {"by"}
    assert result == result | exact_scores(rows, 0.5)
    assert 0.5 < result["group_auc"] < result["auc"]
    assert result["by"][0]["value"] == "fr"
    assert len(result["by"]) == 3
    for segment in result["by"]:
        assert segment == segment | exact_scores(rows.filter(country=segment["value"]), 0.5)

    unsampled = json.loads(fidstore("evaluate", "test.csv", "--json", "--negative-rate", 1).out)
    assert unsampled == unsampled | exact_scores(rows, 1)
    assert fidstore("predict", "test.csv").out == predictions


def test_importance_ranks_the_slots_of_a_sorted_file_also_over_http(fidstore, trained):
    write_log("test.csv", 1)
    found = json.loads(fidstore("evaluate", "test.csv", "--json", "--importance").out)["importance"]
    assert [each["slot"] for each in found] == ["user", "price", "noise"]
    assert found[0]["auc_loss"] > 0.2
    assert found[1]["auc_loss"] > 0.02
    assert abs(found[2]["auc_loss"]) < 0.005
    with open_store("fidstore-data") as store, serving(store) as url:
        remote = fidstore("evaluate", "test.csv", "--json", "--importance", "--store", url)
    assert json.loads(remote.out)["importance"] == found


def test_values_beyond_the_limit_are_scored_together(fidstore, trained, monkeypatch):
    monkeypatch.setattr(segmenting, "_COUNTED_VALUES", 300)
    segments = json.loads(fidstore("evaluate", "train.csv", "--json", "--by", "page").out)["by"]
    assert [each["rows"] for each in segments] == [5] * 200 + [5000]
    assert segments[-1]["value"] is None
    assert "(all others)" in fidstore("evaluate", "train.csv", "--by", "page", "--importance").out


def test_bad_input_is_named_or_skipped(fidstore, trained):
    rows = write_log("test.csv", 1, 50).with_columns(pl.col("price").cast(pl.String), country=pl.lit("de"))
    rows[7, "price"] = "12..5"
    rows[7, "country"] = "bad"
    rows[9, "weight"] = 10**7
    rows.write_csv("test.csv")
    assert 'row 8, column "price"' in fidstore("evaluate", "test.csv", fails=True).err
    assert 'Did you mean "country"' in fidstore("evaluate", "test.csv", "--by", "contry", fails=True).err
    result = json.loads(fidstore("evaluate", "test.csv", "--skip-bad-rows", "--by", "country", "--json").out)
    assert result["skipped"] == result["bounded_weights"] == 1
    assert [(each["value"], each["rows"]) for each in result["by"]] == [("de", 49)]


@pytest.mark.parametrize("over_http", [False, True])
def test_no_embedding_row_is_renewed(fidstore, stack, tmp_path, over_http):
    (tmp_path / "spec.toml").write_text('label = "click"\ntime = "t"\nttl = "100s"\n[slots]\nuser = { id = 1 }')
    (tmp_path / "ann.csv").write_text("user,click,t\nann,1,1700000000\n")
    (tmp_path / "bo.csv").write_text("user,click,t\nbo,0,1700000090\n")
    fidstore("train", "ann.csv", "--spec", "spec.toml", "--model", "lr")
    fidstore("train", "bo.csv")
    url = (
        stack.enter_context(serving(stack.enter_context(open_store("fidstore-data")))) if over_http else "fidstore-data"
    )

    def remaining_after(command):
        fidstore(command, "ann.csv", "--store", url)
        return json.loads(fidstore("inspect", "user=ann", "--json").out)[0]["remaining_seconds"]

    assert remaining_after("evaluate") < 20
    assert remaining_after("predict") >= 100


def test_importance_shuffles_whole_sequences_drawn_from_a_bounded_sample(fidstore, tmp_path, monkeypatch):
    monkeypatch.setattr(importance, "_SAMPLE_EXAMPLES", 100)
    lengths = np.random.default_rng(0).integers(1, 5, (2, 5000))
    tags, noise = (["|".join("abcd"[:length]) for length in each] for each in lengths)
    rows = pl.DataFrame({"tags": tags, "noise": noise, "click": (lengths[0] > 2).astype(int)})
    rows.write_csv("train.csv")
    rows.sort("click").write_csv("test.csv")
    slots = 'noise = { id = 1, split = "|" }\ntags = { id = 2, split = "|", pooling = "none" }'
    (tmp_path / "spec.toml").write_text(f'label = "click"\ncounts = true\n[slots]\n{slots}')
    fidstore("train", "train.csv", "--spec", "spec.toml", "--model", "lr")
    found = json.loads(fidstore("evaluate", "test.csv", "--json", "--importance").out)["importance"]
    losses = {each["slot"]: each["auc_loss"] for each in found}
    assert losses == pytest.approx({"tags": 0.5, "noise": 0}, abs=0.04)
