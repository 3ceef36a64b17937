import numpy as np
import pytest

from fidstore.common.errors import DamagedData
from fidstore.ctr import Predictor, Trainer
from fidstore.ctr.blobs import MODEL_BLOB
from fidstore.ctr.serving.published import Published

from ..clicks import CLICKS, EVERYTHING, SPEC, learn, weighted


def packed(trainer):
    return Published(trainer.network.design, trainer.state()).pack()


def test_predictor_gives_the_probabilities_of_the_newest_model(memory_store):
    store = memory_store(**EVERYTHING)
    trainer = Trainer(store, model="deepfm", negative_rate=0.5)
    predictor = Predictor(store)
    unseen = CLICKS[-2500:]
    for part in CLICKS[:1024].iter_slices(512):
        learn(trainer, weighted(part, 1))
        version = store.put_blob(MODEL_BLOB, packed(trainer))
        prediction = predictor(unseen)
        assert prediction.model_version == version
        np.testing.assert_allclose(prediction.probabilities, trainer.predict(unseen), atol=1e-6)


def test_prediction_unpacks_as_a_pair_and_has_each_tasks_outputs(memory_store):
    store = memory_store({"user": {"id": 1}, "item": {"id": 2}}, tasks={"click": {}, "seconds": {"loss": "mse"}})
    trainer = Trainer(store, model="lr")
    rows = [{"item": "a", "click": 1, "seconds": 30}, {"item": "b", "click": 0, "seconds": 2}]
    for _ in range(5):
        trainer.learn([row | {"user": "ann"} for row in rows] * 50)
    store.put_blob(MODEL_BLOB, packed(trainer))
    probabilities, version = prediction = Predictor(store)(rows, context={"user": "ann"})
    assert (version, list(prediction.outputs)) == (1, ["click", "seconds"])
    expected = trainer.predict([row | {"user": "ann"} for row in rows]).T
    np.testing.assert_allclose([probabilities, prediction.outputs["seconds"]], expected, rtol=1e-6)
    assert Predictor(store)([], context={"user": "ann"}).outputs["seconds"].shape == (0,)


def test_damaged_model_is_an_error_that_asks_for_no_retry(memory_store):
    store = memory_store(**SPEC)
    good = packed(Trainer(store, model="lr"))
    of_another_spec = packed(Trainer(memory_store(**SPEC | {"half_lives": [10]}), model="lr"))
    for data in (b"", b"not a model", good[:-1], good[:-1] + bytes([good[-1] ^ 1]), of_another_spec):
        store.put_blob(MODEL_BLOB, data)
        with pytest.raises(DamagedData, match="--new-model"):
            Predictor(store)(CLICKS[:1])
