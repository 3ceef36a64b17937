import shutil

import numpy as np
import pytest
import safetensors.numpy

from fidstore.common.errors import StoreUnavailable
from fidstore.ctr import Predictor, PublishingTrainer
from fidstore.ctr.blobs import LEARNER_BLOBS, MODEL_BLOB, RESUME_BLOB
from fidstore.ctr.serving.published import Published
from fidstore.store import open_store

from ...servers import ROOT
from ..clicks import CLICKS, SPEC, learn


def overwrite(store, name, data):
    store.put_blob(name, data, replaces=store.get_blob(name).version)


def test_published_model_holds_only_what_serving_needs(memory_store):
    store = memory_store(**SPEC)
    with PublishingTrainer(store) as trainer:
        learn(trainer, CLICKS[:1024])
    model = store.get_blob(MODEL_BLOB).data
    assert all(name.startswith("network.") for name in Published.parse(model).state)
    assert len(model) < len(Published(trainer.network.design, trainer.state()).pack()) / 3
    assert sum(bool(store.get_blob(name).data) for name in LEARNER_BLOBS) == 1
    assert len(store.get_blob(RESUME_BLOB).data) < 0.8 * len(safetensors.numpy.save(trainer.resume_state()))
    with PublishingTrainer(store) as later:
        np.testing.assert_equal((later.state(), later.resume_state()), (trainer.state(), trainer.resume_state()))


@pytest.mark.parametrize("publications", [1, 2])
def test_death_between_the_two_writes_leaves_the_last_publication_whole(memory_store, monkeypatch, publications):
    store = memory_store(**SPEC)
    put_blob = store.put_blob

    def die_at_the_model(name, data, **options):
        if name == MODEL_BLOB:
            raise StoreUnavailable("gone")
        return put_blob(name, data, **options)

    published = None
    for attempt in range(2):  # the second death comes before the restarted trainer has published anything
        with pytest.raises(StoreUnavailable), PublishingTrainer(store) as trainer:
            if attempt == 0:
                for _ in range(publications):
                    trainer.learn(CLICKS[:256])
                    trainer.publish()
                published = trainer.state()
                monkeypatch.setattr(store, "put_blob", die_at_the_model)
            trainer.learn(CLICKS[256:512])
            trainer.publish()
        with PublishingTrainer(store) as restarted:
            np.testing.assert_equal(restarted.state(), published)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9]])
def test_model_whose_learner_state_is_lost_goes_on_from_its_weights(memory_store, damage):
    store = memory_store(**SPEC)
    with PublishingTrainer(store) as trainer:
        learn(trainer, CLICKS[:2048])
    for name in (*LEARNER_BLOBS, RESUME_BLOB):
        overwrite(store, name, damage(store.get_blob(name).data))
    rows = CLICKS[-500:]
    before = trainer.predict(rows)
    with PublishingTrainer(store) as later:
        np.testing.assert_allclose(later.predict(rows), before, atol=1e-7)
        learn(later, CLICKS[2048:2560])
        assert np.corrcoef(later.predict(rows), before)[0, 1] > 0.7


def test_model_of_0_1_0_brings_its_own_optimizer():
    shutil.copytree(ROOT / "tests" / "formats" / "1" / "folder", "folder")
    with open_store("folder") as store:
        old = Published.parse(store.get_blob(MODEL_BLOB).data).state
        optimizer = {name: array for name, array in old.items() if name.startswith("learner.")}
        with PublishingTrainer(store) as trainer:
            assert optimizer
            for name, array in optimizer.items():
                np.testing.assert_array_equal(trainer.state()[name].ravel(), array.ravel())
            row = store.spec.example_row() | {store.spec.label: 1, store.spec.time: store.stats().clock}
            trainer.learn([row])
        assert not any(name.startswith("learner.") for name in Published.parse(store.get_blob(MODEL_BLOB).data).state)
        np.testing.assert_allclose(Predictor(store)([row]).probabilities, trainer.predict([row]), atol=1e-7)
