"""Each scenario shows the effect that it is there to show."""

import json
import typing
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fidstore.cli.simulate import ScenarioName
from fidstore.featurizer import Featurizer
from fidstore.featurizer.files import read_rows
from fidstore.service.server import serving
from fidstore.simulation import ClickStream
from fidstore.simulation.running import run_scenario
from fidstore.simulation.scenarios import SCENARIOS
from fidstore.store import StoreError, open_store

LAST_WHOLE = -2  # the last point at the end of a block of the stream; the one after it covers part of a block


def learners(name):
    *runs, ceiling = run_scenario(SCENARIOS[name], seeds=range(1))
    assert min(run["excess"] for run in runs) > ceiling["excess"] == 0
    return runs


def test_online_beats_refreshed_which_beats_frozen():
    runs = learners("drift")
    assert runs[0]["curve"][:4] == runs[1]["curve"][:4] == runs[2]["curve"][:4]  # until the first refresh
    online, refreshed, frozen = (run["curve"][LAST_WHOLE]["log_loss"] for run in runs)
    assert online + 0.005 < refreshed < frozen - 0.02


def test_ttl_levels_memory_off_and_gives_a_recycled_id_a_fresh_start():
    never, long, _, short = learners("ttl")
    halfway = 12
    assert never["curve"][LAST_WHOLE]["stored"] > 1.4 * never["curve"][halfway]["stored"]
    assert long["curve"][LAST_WHOLE]["stored"] < 1.1 * long["curve"][halfway]["stored"]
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
    assert long["curve"][3]["auc"] == pytest.approx(none["curve"][3]["auc"])  # it does not start untrained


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


def test_every_curve_is_the_mean_of_the_seeds():
    scenario = SCENARIOS["stream"].with_rows(2000)
    first, second, both = (run_scenario(scenario, seeds=seeds)[0] for seeds in (range(1), range(1, 2), range(2)))
    np.testing.assert_allclose(both["calibration"], np.mean([first["calibration"], second["calibration"]], axis=0))
    assert both["calibration"] != first["calibration"]
    losses = [[point["log_loss"] for point in run["curve"]] for run in (first, second, both)]
    np.testing.assert_allclose(losses[2], np.mean(losses[:2], axis=0))


def test_rows_are_those_alive_after_the_last_example():
    scenario = SCENARIOS["ttl"].with_rows(3100)
    run, _ = run_scenario(replace(scenario, learners=scenario.learners[-1:]), seeds=range(1))
    stream = pl.concat(scenario.stream.chunks(3100))
    with open_store("memory://", scenario.stream.spec(ttl="30s")) as store:
        for rows in (part for chunk in stream.iter_slices(2048) for part in chunk.iter_slices(256)):
            batch = Featurizer(store.spec)(rows)
            store.update(batch, np.zeros((len(batch.fids), store.spec.width), np.float32))
        store.sweep()
        swept = store.stats()
    assert (run["curve"][-1]["rows"], run["stored"], run["bytes"]) == (3100, swept.rows, swept.bytes)


def test_output_and_report_state_the_pick_and_never_pick_a_reference(fidstore):
    out = fidstore("simulate", "delay", "--rows", 2000, "--seeds", 1, "--report", "delay.html").out
    (marked,) = {line.split("  <- pick")[0] for line in out.splitlines() if "<- pick" in line}
    assert marked.startswith("waits")
    for text in (out, Path("delay.html").read_text()):
        assert f"Recommended: {marked}." in text
        assert "Rule: the lowest log-loss." in text
        assert "no delay (reference)" in text
        assert "Give more --rows" in text


@pytest.mark.parametrize("option", [["--report", "report.html"], ["--json"], ["--store", "data"]])
def test_out_refuses_the_options_that_need_learning(fidstore, option):
    assert "learns nothing" in fidstore("simulate", "--out", "log.csv", *option, fails=True).err
    assert list(Path().iterdir()) == []
