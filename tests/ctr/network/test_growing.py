import numpy as np
import pytest

from fidstore.common.auc import auc
from fidstore.ctr import Trainer
from fidstore.ctr.network.growing import displaced_slot, grow
from fidstore.featurizer import Spec

OLD = {
    "user": {"id": 10, "counts": True},
    "item": {"id": 20, "dim": 2},
    "age": {"id": 30, "type": "number", "encoder": "autodis", "dense": True},
    "price": {"id": 40, "type": "number", "encoder": "mlp"},
    "size": {"id": 50, "type": "number", "encoder": "youtube"},
}
PLAIN = {"user": {"id": 10, "dim": 2}, "item": {"id": 20, "dim": 2}, "wide": {"id": 60}}
NUMBER = {"type": "number", "column": "x"}
NEW = {
    "text": {"id": 1, "counts": True},
    "list": {"id": 15, "split": "|"},
    "history": {"share": "item", "split": "|", "pooling": "none"},
    "cross": {"id": 25, "cross": ["user", "item"]},
    "autodis": {"id": 3, "encoder": "autodis", "dense": True, **NUMBER},
    "field": {"id": 2, "encoder": "field", **NUMBER},
    "mlp": {"id": 45, "encoder": "mlp", **NUMBER},
    "youtube": {"id": 4, "encoder": "youtube", **NUMBER},
    "raw": {"id": 70, "encoder": "raw", **NUMBER},
}
MODELS = ["lr", "fm", "deepfm", "dcn"]


def examples(seed, count=256, decided_by_new_slot=False):
    random = np.random.default_rng(seed)
    user, item, text = random.integers(0, 8, (3, count))
    age, price, size = random.lognormal(size=(3, count))
    logits = 3 * (text % 2 - 0.5) * 2 if decided_by_new_slot else (user + item) % 3 - 1 + np.log(age * price)
    columns = {"user": user, "item": item, "age": age, "price": price, "size": size, "text": text}
    columns |= {"x": text % 2 + random.random(count), "click": random.random(count) < 1 / (1 + np.exp(-logits))}
    return columns | {"list": [f"{each}|a" for each in text], "history": [f"{each}|3" for each in text]}


def trained(memory_store, model, slots):
    trainer = Trainer(memory_store(slots, label="click"), model=model, slots=slots.keys() - {"wide"})
    for seed in range(12):
        trainer.learn(examples(seed))
    return trainer


def grown(trainer, added):
    store = trainer.store
    table = store.spec.to_dict()
    store.apply(Spec.from_dict(table | {"slots": table["slots"] | {name: NEW[name] for name in added}}))
    design, state = grow(store.spec, trainer.network.design, trainer.state(), added)
    wider = Trainer(store, model=design.model, slots=design.slots)
    wider.restore(state)
    assert wider.state().keys() == state.keys()
    return wider


@pytest.mark.parametrize("slots", [OLD, PLAIN], ids=["encoders and counts", "plain and narrow"])
@pytest.mark.parametrize("model", MODELS)
def test_predictions_stay_the_same_as_each_kind_of_slot_is_added(memory_store, model, slots):
    trainer = trained(memory_store, model, slots)
    held_out = examples(99)
    for seed, name in enumerate(reversed(NEW), start=100):
        before = trainer.predict(held_out)
        trainer = grown(trainer, [name])
        assert name in trainer.network.design.slots
        assert before.std() > 0.01
        np.testing.assert_allclose(trainer.predict(held_out), before, atol=1e-5, err_msg=name)
        trainer.learn(examples(seed))


@pytest.mark.parametrize("added", ["text", "field"])
@pytest.mark.parametrize("model", MODELS)
def test_new_slot_that_decides_the_click_is_learned(memory_store, model, added):
    trainer = grown(trained(memory_store, model, OLD), [added])
    held_out = examples(99, 2000, decided_by_new_slot=True)
    assert auc(trainer.predict(held_out), held_out["click"], ~held_out["click"]) < 0.55
    for seed in range(100, 130):
        trainer.learn(examples(seed, decided_by_new_slot=True))
    assert auc(trainer.predict(held_out), held_out["click"], ~held_out["click"]) > 0.9


def test_slot_that_would_take_over_the_mlp_vector_is_named():
    spec = Spec.from_dict({"slots": OLD | {"early": NEW["mlp"] | {"id": 5}, "late": NEW["mlp"]}})
    assert displaced_slot(spec, list(OLD), ["early"]) == "price"
    assert displaced_slot(spec, list(OLD), ["late"]) is None
