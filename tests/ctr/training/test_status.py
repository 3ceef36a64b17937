import subprocess
import sys
import time

import polars as pl
import pytest

from fidstore.ctr import PublishingTrainer
from fidstore.ctr.training import slot_shares, status
from fidstore.ctr.training.slot_shares import SlotSampler
from fidstore.ctr.training.status import read_status
from fidstore.featurizer import Featurizer
from fidstore.store import export_store, import_store

from ..clicks import CLICKS, SPEC, learn


def test_status_tells_a_live_trainer_from_an_ended_and_a_dead_one(memory_store, monkeypatch):
    store = memory_store(**SPEC)
    assert (read_status(store).alive, read_status(store).model_age_seconds) == (False, None)
    with PublishingTrainer(store, model="lr") as trainer:
        predictions = learn(trainer, CLICKS[:3000])
        deadline = time.monotonic() + 30
        while not read_status(store).alive:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        with monkeypatch.context() as patch:
            patch.setattr(status, "DEAD_AFTER_SECONDS", -1)
            assert not read_status(store).alive
    found = read_status(store)
    assert (found.alive, found.paused, found.learned) == (False, False, 3000)
    assert found.auc == trainer.metrics.recent().auc
    assert found.mean_prediction == pytest.approx(predictions.mean())
    assert found.label_rate == pytest.approx(CLICKS[:3000][SPEC["label"]].mean())
    assert list(found.slots) == trainer.network.design.slots
    assert found.slots["device"].unknown < 0.1  # in the first batch, every value was unknown


def test_imported_model_keeps_its_age_and_has_no_trainer(memory_store):
    store = memory_store(**SPEC)
    before = time.time()
    with PublishingTrainer(store, model="lr") as trainer:
        trainer.learn(CLICKS[:10])
        export_store(store, "export.parquet")
    with import_store("export.parquet", "memory://") as imported:
        found = read_status(imported)
    assert before <= found.published_at <= time.time()
    assert (found.alive, found.updated_at) == (False, None)


def test_shares_count_missing_and_unknown_values(new_store, monkeypatch):
    monkeypatch.setattr(slot_shares, "_SAMPLE_SECONDS", 0)
    store = new_store({"user": {"id": 1}, "item": {"id": 2}}, label="click")
    with PublishingTrainer(store, model="lr") as trainer:
        trainer.learn([{"user": "ann", "item": "x", "click": 1}])
    sampler = SlotSampler(store)
    sampler.sample_if_due(Featurizer(store.spec)(pl.DataFrame({"user": ["ann", "bo", "cy", None], "item": ["x"] * 4})))
    sampler.close()
    assert {slot: (each.missing, each.unknown) for slot, each in sampler.shares.items()} == {
        "user": (0.25, 0.5),
        "item": (0, 0),
    }


def test_reading_the_status_imports_no_torch():
    program = "import sys, fidstore.ctr.training.status; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
