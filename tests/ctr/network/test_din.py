import numpy as np
import pytest
import torch

from fidstore.ctr import Predictor, PublishingTrainer, Trainer
from fidstore.featurizer import InputError
from fidstore.simulation.histories import HISTORY_SPEC, clicks_with_history

from ..clicks import learn

SPEC = {key: value for key, value in HISTORY_SPEC.to_dict().items() if key != "name"}
ROWS = clicks_with_history(2000, items=50, topics=50, length=5)
RAGGED = [{"item": 3, "history": history} for history in ([], [3], [1, 2], [4, 5, 6, 7, 8, 9, 3])]


@pytest.mark.parametrize(("items", "topics", "length"), [(500, 500, 20), (100, 10, 5)])
def test_attention_finds_the_past_item_that_averaging_loses(memory_store, items, topics, length):
    rows = clicks_with_history(25_000, items=items, topics=topics, length=length)
    aucs = {}
    for model in ("dcn", "din"):
        trainer = Trainer(memory_store(**SPEC), model=model)
        learn(trainer, rows)
        aucs[model] = trainer.metrics.whole().auc
    assert aucs["din"] > 0.8  # the truth scores 0.85
    assert aucs["dcn"] < 0.65


@pytest.mark.parametrize("history", [{"id": 2, "pooling": "none"}, {"share": "item", "split": "|"}])
def test_spec_with_nothing_to_attend_over_is_refused(memory_store, history):
    with pytest.raises(InputError, match='pooling = "none" and share'):
        Trainer(memory_store({"item": {"id": 1}, "history": history}, label="click"), model="din")


def test_prediction_does_not_depend_on_other_rows_histories(memory_store):
    trainer = Trainer(memory_store(**SPEC), model="din")
    learn(trainer, ROWS)
    trainer.learn([RAGGED[0] | {"click": 0}])  # a batch whose histories are all empty
    alone = [trainer.predict([row])[0] for row in RAGGED]
    np.testing.assert_allclose(trainer.predict(RAGGED), alone, atol=1e-6)
    assert min(alone[1], alone[3]) > max(alone[0], alone[2])


def test_numpy_and_torch_give_the_same_terms(memory_store):
    trainer = Trainer(memory_store(**SPEC), model="din")
    learn(trainer, ROWS)
    network = trainer.network
    batch = network.prepare(network.featurizer(RAGGED))
    inputs = network.inputs(batch, *network.look_up(trainer.store, batch))
    model = network.core.layers.model
    in_torch = model(model.gather(torch.from_numpy(inputs.pooled), batch), torch.from_numpy(inputs.dense))
    np.testing.assert_allclose(network.core(inputs), in_torch.detach(), atol=1e-5)


def test_history_in_the_context_is_served_as_it_was_trained(memory_store):
    store = memory_store(**SPEC)
    with PublishingTrainer(store, model="din") as trainer:
        learn(trainer, ROWS)
    served = Predictor(store)([{"item": item} for item in range(6)], context={"history": [1, 4]})
    expected = trainer.predict([{"item": item, "history": [1, 4]} for item in range(6)])
    np.testing.assert_allclose(served.probabilities, expected, atol=1e-6)


@pytest.mark.parametrize("model", ["lr", "din"])
def test_item_in_a_history_does_not_count_as_shown(memory_store, model):
    trainer = Trainer(memory_store(**SPEC), model=model)
    trainer.learn([{"item": 1, "history": [2, 1], "click": 1}, {"item": 1, "history": [2], "click": 0}])
    _, counts = trainer.store.lookup(trainer.network.featurizer({"item": [1, 2], "history": [[], []]}), counts=True)
    np.testing.assert_allclose(counts[:, :, -1], [[2, 1], [0, 0]], atol=1e-4)
