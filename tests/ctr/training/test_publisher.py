import threading

import numpy as np
import polars as pl
import pytest

from fidstore.ctr import Predictor, PublishingTrainer, Trainer
from fidstore.ctr.training import lease
from fidstore.featurizer import InputError
from fidstore.simulation import ClickStream
from fidstore.store import VersionConflict, export_store, import_store, open_store

CLICKS = pl.concat(ClickStream(users=200, items=100).chunks(3000))
SPEC = {key: value for key, value in ClickStream().spec().to_dict().items() if key != "name"}


def learn(trainer, rows):
    return np.concatenate([trainer.learn(part) for part in rows.iter_slices(256)])


def test_published_model_gives_the_trainers_probabilities_and_is_taken_up_again(new_store):
    slots = SPEC["slots"] | {"price": {"id": 5, "type": "number", "encoder": "autodis", "dense": True}}
    store = new_store(**SPEC | {"slots": slots})
    rows = CLICKS[-100:]
    with PublishingTrainer(store, model="deepfm", negative_rate=0.5) as trainer:
        learn(trainer, CLICKS[:2000])
    expected = trainer.predict(rows)
    predictor = Predictor(new_store.again(store))
    np.testing.assert_allclose(predictor(rows).probabilities, expected, atol=1e-7)
    np.testing.assert_allclose(predictor(rows[:1]).probabilities, expected[:1], atol=1e-6)
    with pytest.raises(InputError, match='"deepfm", not "lr"'):
        PublishingTrainer(store, model="lr")
    with PublishingTrainer(store) as later:
        np.testing.assert_allclose(later.learn(rows), expected, atol=1e-7)


def test_resume_state_of_an_older_model_is_not_loaded(memory_store, monkeypatch):
    store = memory_store(**SPEC)
    loaded = []
    monkeypatch.setattr(Trainer, "restore_resume_state", lambda self, state: loaded.append(state))
    with PublishingTrainer(store, model="lr") as trainer:
        trainer.learn(CLICKS[:256])
    with pytest.raises(VersionConflict), PublishingTrainer(store) as trainer:
        trainer.learn(CLICKS[256:512])
        raise VersionConflict  # which, like a crash, leaves no resume state
    assert len(loaded) == 1
    PublishingTrainer(store).close()
    assert len(loaded) == 1


def test_trainers_blobs_are_guarded_and_its_lease_is_not_exported(memory_store):
    store = memory_store(**SPEC)
    with PublishingTrainer(store, model="lr") as trainer:
        trainer.learn(CLICKS[:10])
        export_store(store, "export.parquet")
    for name in ("model", "history", "resume", "trainer"):
        with pytest.raises(InputError, match="guarded"):
            store.put_blob(name, b"mine")
    with import_store("export.parquet", "memory://") as imported:
        assert imported.get_blob("trainer") is None
        with PublishingTrainer(imported) as later:
            later.learn(CLICKS[10:20])
            assert later.version == 2


def test_second_trainer_is_refused_until_the_first_falls_silent(monkeypatch, stack):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.05)
    store = stack.enter_context(open_store("memory://", ClickStream().spec()))
    first = PublishingTrainer(store)
    with pytest.raises(VersionConflict, match="Another trainer"):
        PublishingTrainer(store)

    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 1000)  # as if the first were paused
    threading.Event().wait(0.2)
    monkeypatch.setattr(lease, "SILENT_SECONDS", 0.3)
    stack.enter_context(PublishingTrainer(store))
    with pytest.raises(VersionConflict, match="taken"), first:
        first.learn(CLICKS[:10])
    assert len(store) == 0


def test_trainer_that_was_replaced_just_before_its_commit_writes_nothing(new_store, monkeypatch):
    store = new_store(**SPEC)
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 1000)
    first = PublishingTrainer(store, model="lr")
    update = store.update

    def be_replaced_and_then_update(*arguments, **options):
        monkeypatch.setattr(store, "update", update)
        monkeypatch.setattr(lease, "SILENT_SECONDS", 0.1)
        PublishingTrainer(new_store.again(store), model="lr").close()
        return update(*arguments, **options)

    monkeypatch.setattr(store, "update", be_replaced_and_then_update)
    with pytest.raises(VersionConflict), first:
        first.learn(CLICKS[:10])
    assert (len(store), store.get_blob("model")) == (0, None)
