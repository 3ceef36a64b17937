"""Each scenario shows the effect that it is there to show."""

import json
import typing

import polars as pl
import pytest

from fidstore.cli.simulate import ScenarioName
from fidstore.featurizer.files import read_rows
from fidstore.service.server import serving
from fidstore.simulation import ClickStream
from fidstore.simulation.running import run_scenario
from fidstore.simulation.scenarios import SCENARIOS
from fidstore.store import StoreError, open_store


def learners(name):
    *runs, ceiling = run_scenario(SCENARIOS[name], seeds=range(1))
    assert min(run["excess"] for run in runs) > ceiling["excess"] == 0
    return runs


def test_online_beats_refreshed_which_beats_frozen():
    online, refreshed, frozen = (run["curve"][-1]["log_loss"] for run in learners("drift"))
    assert online + 0.005 < refreshed < frozen - 0.02


def test_ttl_levels_memory_off_and_gives_a_recycled_id_a_fresh_start():
    never, long, _, short = learners("ttl")
    halfway = 12
    assert never["curve"][-1]["stored"] > 1.4 * never["curve"][halfway]["stored"]
    assert long["curve"][-1]["stored"] < 1.1 * long["curve"][halfway]["stored"]
    assert long["reborn_excess"] < never["reborn_excess"]
    assert short["excess"] > long["excess"] + 0.005


def test_min_count_saves_most_rows_before_it_costs_much():
    one, two, _, fifty = learners("min-count")
    assert two["stored"] < 0.4 * one["stored"]
    assert two["excess"] - one["excess"] < 0.003
    assert fifty["excess"] > two["excess"]


def test_smaller_hashed_table_loses_more():
    losses = [run["excess"] for run in learners("collisions")]
    assert losses == sorted(losses) and losses[-1] > losses[0] + 0.01


def test_waiting_too_little_or_too_long_both_cost():
    none, short, medium, long = learners("delay")
    assert none["excess"] < medium["excess"] < min(short["excess"], long["excess"]) - 0.01
    assert short["predicted_over_observed"] < 0.5


def test_command_knows_every_scenario():
    assert list(typing.get_args(ScenarioName)) == list(SCENARIOS)


def test_any_store_gives_the_same_and_is_left_as_it_was(fidstore, start_redis):
    redis = start_redis()
    arguments = ["simulate", "ttl", "--rows", 3000, "--seeds", 1, "--json", "--store"]
    runs = [json.loads(fidstore(*arguments, url).out)["runs"] for url in ("memory://", "data", redis.url)]
    assert runs[0] == runs[1] == runs[2]
    assert redis.client.keys() == []
    with pytest.raises(StoreError, match="no store yet"):
        open_store("data")


def test_service_is_trained_only_if_it_is_of_the_stream(fidstore, memory_store):
    with (
        open_store("memory://", ClickStream().spec()) as store,
        serving(store) as url,
        serving(memory_store()) as other,
    ):
        assert "online" in fidstore("simulate", "--rows", 3000, "--store", url).out
        assert len(store) > 1000
        assert "not of the simulated" in fidstore("simulate", "--store", other, fails=True).err


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.jsonl", "out.parquet"])
def test_stream_is_written_without_its_truth(fidstore, name):
    fidstore("simulate", "--rows", 3000, "--seed", 4, "--out", name)
    rows = pl.concat(map(pl.DataFrame, read_rows(name, ["click"], everything=True)))
    assert "probability" not in rows.columns
    assert rows["item_id"].equals(pl.concat(ClickStream(seed=4).chunks(3000))["item_id"])
