import json
from pathlib import Path

import polars as pl
import pytest

from fidstore.featurizer import Featurizer, Spec, fid
from fidstore.store import StoreError, open_store
from fidstore.store.backends.redis.backend import RedisBackend

from ..servers import ROOT

SPEC = ROOT / "examples" / "simulation.toml"


@pytest.fixture
def trained(fidstore, clicks):
    fidstore("train", "clicks.csv", "--spec", SPEC)


def test_export_moves_the_model_and_what_was_learned(fidstore, trained, start_redis):
    url = start_redis().url
    fidstore("export", "backup.parquet")
    fidstore("import", "backup.parquet", "--store", url)
    assert fidstore("predict", "clicks.csv", "--store", url).out == fidstore("predict", "clicks.csv").out
    assert "already learned" in fidstore("train", "clicks.csv", "--store", url).err
    fidstore("export", "devices.parquet", "--slot", "device")
    assert pl.read_parquet("devices.parquet").shape == (3, 3)
    assert "--slot" in fidstore("import", "devices.parquet", fails=True).err


def test_inspect_shows_slots_and_raw_values(fidstore, trained):
    assert ["device", "3", "0", "372"] in [line.split() for line in fidstore("inspect").out.splitlines()]
    found = json.loads(fidstore("inspect", "device=phone", "price=1e6", "--json").out)
    assert [(each["text"], each["fid"], each["state"]) for each in found] == [
        ("phone", str(fid(4, "phone")), "trained"),
        ("b190", str(fid(5, "b190")), "unseen"),
    ]
    assert 'Did you mean "device"' in fidstore("inspect", "devise=phone", fails=True).err


def test_slot_is_added_without_disturbing_the_model_and_retired_once_no_model_reads_it(fidstore, trained):
    before, added = fidstore("predict", "clicks.csv").out, SPEC.read_text() + "country = { id = 6 }\n"
    Path("added.toml").write_text(added)
    assert "slots.country" in fidstore("apply", "added.toml").out
    assert fidstore("predict", "clicks.csv").out == before
    Path("retired.toml").write_text(added.replace("id = 4", "id = 4, retired = true"))
    assert "--new-model --hide device" in fidstore("apply", "--spec", "retired.toml", fails=True).err
    fidstore("train", "clicks.csv", "--new-model", "--hide", "device,country", "--again")
    fidstore("apply", "retired.toml")
    assert len(fidstore("predict", "clicks.csv").out.split()) == 3000


def test_training_that_failed_between_shards_resumes_exactly(fidstore, clicks, shared_cluster, monkeypatch, tmp_path):
    name, real, calls = tmp_path.name, RedisBackend.append, []
    Path("spec.toml").write_text(
        'label = "click"\ncounts = true\nhalf_lives = [1000000000000]\n[slots.user_id]\nid = 1'
    )
    command = ["train", "clicks.csv", "--spec", "spec.toml", "--store", shared_cluster.url, "--name", name]

    def append(self, appends, needs_room):
        calls.append(1)
        if len(calls) < 5:
            return real(self, appends, needs_room)
        taken = real(self, appends[1::2], needs_room)
        return [taken[place // 2] if place % 2 else StoreError("cut off") for place in range(len(appends))]

    with monkeypatch.context() as patch:
        patch.setattr(RedisBackend, "append", append)
        fidstore(*command, fails=True)
    fidstore(*command, "--batch-size", 100)
    with open_store(shared_cluster.url, name=name) as store:
        expected = clicks["user_id"].value_counts()
        assert (
            store.lookup(Featurizer(store.spec)(expected), counts=True)[1][:, 0, 0].round().tolist()
            == expected["count"].to_list()
        )


def test_compare_recommends_the_mode_that_beats_hashing(fidstore, clicks):
    arguments = ["clicks.csv", "--label", "click", "--modes", "hash,tiered", "--budgets", "2KB", "--json"]
    result = json.loads(fidstore("compare", *arguments).out)
    assert [each["title"] for each in result["outcomes"]] == ["full with counts", "full", "hash", "tiered"]
    assert (result["recommended"]["title"], result["by"]) == ("tiered", "user_id")
    scores = result["recommended"]["scores"]
    assert result["recommended"]["bytes"] <= 2000
    assert scores["new"]["rows"] + scores["rare"]["rows"] + scores["frequent"]["rows"] == scores["all"]["rows"] == 3000
    assert "Recommended:" in fidstore("compare", *arguments[:3], "--encoders", "quantile,autodis").out


@pytest.mark.parametrize("method", ["popularity", "search"])
def test_widths_print_a_spec_that_fits_the_budget(fidstore, clicks, method):
    text = fidstore("widths", "clicks.csv", "--spec", SPEC, "--budget", "70%", "--method", method).out
    Path("narrow.toml").write_text(text)
    sizes = []
    for name, spec in {"whole": SPEC, "narrow": "narrow.toml"}.items():
        fidstore("train", "clicks.csv", "--spec", spec, "--name", name)
        sizes.append(json.loads(fidstore("inspect", "--name", name, "--json").out)["bytes"])
    assert 0.65 * sizes[0] < sizes[1] <= 0.7 * sizes[0]
    assert Spec.loads(text).slots["device"].dim > Spec.loads(text).slots["user_id"].dim


def test_ttl_and_min_count_are_swept_on_a_log_by_its_own_times(fidstore, clicks):
    arguments = ["compare", "clicks.csv", "--label", "click", "--ttls", "never,10s", "--min-counts", "1,9", "--json"]
    assert "--time" in fidstore(*arguments, fails=True).err
    sizes = {
        each["title"]: each["bytes"] for each in json.loads(fidstore(*arguments, "--time", "timestamp").out)["outcomes"]
    }
    assert sizes["ttl never, min_count 1"] > sizes["ttl 10s, min_count 1"] > sizes["ttl 10s, min_count 9"]
    assert "not a report" in fidstore(*arguments, "--report", "clicks.csv", fails=True).err
