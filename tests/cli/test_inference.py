"""Logs that were once misread, through the commands. Each is compared with the same data in a plain form."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import redis

from fidstore.featurizer import Spec

from ..featurizer.inference import logs

ROWS = 1500


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def train(fidstore):
    def run(*arguments, store="memory://"):
        return json.loads(fidstore("train", *arguments, "--store", store, "--model", "lr", "--json").out)

    return run


def test_ids_that_pandas_saved_as_floats_get_the_same_predictions(fidstore, train, random):
    item = random.integers(40, size=ROWS)
    rows = pl.DataFrame({"click": logs.draw(random, random.normal(0, 2, 40)[item]), "item_id": item})
    rows.write_csv("day1.csv")
    train("day1.csv", "--label", "click", store="data")
    Path("clean.csv").write_text("click,item_id\n0,\n0,7\n0,8\n0,guest\n")
    Path("gap.csv").write_text("click,item_id\n0,\n0,7.0\n0,8.0\n0,guest\n")
    clean = fidstore("predict", "clean.csv", "--store", "data").out
    assert fidstore("predict", "gap.csv", "--store", "data").out == clean
    assert len(set(clean.split())) >= 3


def test_whole_numbers_that_are_unique_in_the_first_file_still_get_rows(train, random):
    videos = random.choice(10**7, 400, replace=False)
    effects = random.normal(0, 3, 400)
    for name in ("video", "video_id"):
        for day, picks in enumerate([np.arange(400), np.arange(4000) % 400]):
            click = logs.draw(np.random.default_rng(day), effects[picks])
            pl.DataFrame({"click": click, name: videos[picks]}).write_csv(f"{name}{day}.csv")
    found, right = (train(f"{name}0.csv", f"{name}1.csv", "--label", "click")["auc"] for name in ("video", "video_id"))
    assert right > 0.8
    assert found == pytest.approx(right, abs=0.015)


@pytest.mark.parametrize("spell", [lambda items: " ".join(f"i{item}" for item in items), str])
def test_lists_with_spaces_or_brackets_score_as_lists_with_bars(spell, train, random):
    histories = random.integers(60, size=(ROWS, 3))
    click = logs.draw(random, random.normal(0, 2, 60)[histories].sum(axis=1))
    for name, spelling in (("found", spell), ("right", lambda items: "|".join(map(str, items)))):
        pl.DataFrame({"click": click, "history": list(map(spelling, histories.tolist()))}).write_csv(f"{name}.csv")
    right = train("right.csv", "--label", "click")["auc"]
    assert right > 0.75
    assert train("found.csv", "--label", "click")["auc"] == pytest.approx(right, abs=0.005)


def test_vector_column_scores_as_number_columns(train, random):
    vectors = random.normal(size=(ROWS, 4)).astype(np.float32)
    click = pl.DataFrame({"click": logs.draw(random, vectors @ [1, -1, 0.5, 0])})
    click.with_columns(vector=pl.Series(vectors).arr.to_list()).write_parquet("found.parquet")
    click.hstack(pl.DataFrame(vectors)).write_parquet("right.parquet")
    right = train("right.parquet", "--label", "click")["auc"]
    assert right > 0.7
    assert train("found.parquet", "--label", "click")["auc"] == pytest.approx(right, abs=0.001)


@pytest.fixture(params=["watch time", "other outcomes"])
def outcomes(request, random):
    """Write log.csv, in which nothing but the two outcomes predicts the click, and give their names."""
    watched = random.lognormal(8.5, 1.5, ROWS).astype(int)
    click = ((watched > 7000) ^ (random.random(ROWS) < 0.05) & (watched < 18_000)).astype(int)
    columns = {"watch_ms": watched, "long_view": (watched > 18_000).astype(int)}
    if request.param == "other outcomes":
        columns = {name: click * (random.random(ROWS) < 0.25) for name in ("like", "buy")}
    pl.DataFrame({"click": click, "user": random.integers(50, size=ROWS), **columns}).write_csv("log.csv")
    return ",".join(columns)


def test_train_stops_for_outcomes_until_they_are_ignored_or_kept(fidstore, train, outcomes):
    refusal = fidstore("train", "log.csv", "--label", "click", "--store", "data", fails=True).err
    assert f"--ignore {outcomes}." in refusal
    assert "--keep" in refusal
    assert train("log.csv", "--label", "click", "--ignore", outcomes, store="data")["auc"] < 0.55
    assert train("log.csv", "--label", "click", "--keep", outcomes)["auc"] > 0.6


def test_init_still_prints_a_spec_when_it_stops(fidstore, outcomes):
    result = fidstore("init", "log.csv", "--label", "click", fails=True)
    assert list(Spec.loads(result.out).slots) == ["user"]
    assert f"--ignore {outcomes}." in result.err


def test_live_input_stops_for_outcomes_too(fidstore, outcomes, shared_redis, tmp_path):
    with redis.Redis.from_url(shared_redis.url) as client, client.pipeline() as pipeline:
        for row in pl.read_csv("log.csv").cast(pl.String).to_dicts():
            pipeline.xadd(tmp_path.name, row)
        pipeline.execute()
    refusal = fidstore("train", shared_redis.url, "--stream", tmp_path.name, "--label", "click", fails=True).err
    assert f"--ignore {outcomes}." in refusal


@pytest.mark.parametrize(("cells", "positive"), [([5, 3, 4, 1], ">=4"), (["buy", "view", "cart", "view"], "buy,cart")])
def test_positive_says_what_a_click_is_and_a_second_run_must_agree(cells, positive, fidstore, train):
    pl.DataFrame({"user": list("abcde") * 8, "y": cells * 10}).write_csv("log.csv")
    assert "--positive" in fidstore("train", "log.csv", "--label", "y", fails=True).err
    assert train("log.csv", "--label", "y", "--positive", positive, store="data")["positive_rate"] == 0.5
    assert train("log.csv", "--label", "y", "--positive", positive, "--again", store="data")["rows"] == 40
    refusal = fidstore("train", "log.csv", "--label", "y", "--positive", "3", "--store", "data", fails=True).err
    assert "has positive" in refusal


def test_separator_encoding_and_a_folders_name_go_into_the_spec(fidstore):
    Path("views/day=1").mkdir(parents=True)
    Path("views/day=1/part-0.txt").write_bytes("a, b::städte\n1::köln\n0::bonn\n".encode("cp1252"))
    spec = Spec.loads(fidstore("init", "views", "--label", "a, b", "--separator", "::", "--encoding", "cp1252").out)
    assert (spec.name, spec.label, spec.separator, spec.encoding) == ("views", "a, b", "::", "cp1252")
    assert set(spec.slots) == {"städte", "day"}


@pytest.mark.parametrize(("strength", "crosses"), [(2, [["country", "genre"]]), (0, [])])
def test_search_keeps_the_cross_that_pays_and_no_other(strength, crosses, fidstore, random):
    columns = {name: random.integers(20, size=4000) for name in ("country", "device", "genre", "hour")}
    log_odds = strength * random.normal(size=(20, 20))[columns["country"], columns["genre"]] + columns["hour"] / 20
    pl.DataFrame({"click": logs.draw(random, log_odds), **columns}).write_csv("log.csv")
    text = fidstore("init", "log.csv", "--label", "click", "--search-crosses").out
    assert [slot.cross for slot in Spec.loads(text).slots.values() if slot.cross] == crosses
    assert ("costs 400 rows" if crosses else "No cross lowered the loss") in text
