"""A class of the user's own as the model."""

import sys
from pathlib import Path

import httpx2
import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from scipy.special import expit

from fidstore.common.errors import BadModel, ModelNotGiven
from fidstore.ctr import Predictor, PublishingTrainer, Trainer
from fidstore.featurizer import InputError, Spec
from fidstore.store import open_store

from ...conftest import make_spec
from ...servers import served, wait_until
from ..clicks import learn
from ..views import SLOTS, SPEC, errors, views
from . import classes

VIEWS = views(12_000)
UNSEEN = views(200, seed=1).select("user", "item", "length", "true_click", "true_like", "true_seconds")
AWKWARD = f"{classes.__name__}:Awkward"
EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_example_is_trained_and_served_with_the_trainers_predictions():
    Path("two_tasks.py").write_text((EXAMPLES / "two_tasks.py").read_text())  # in the working directory
    spec = make_spec(**SPEC | {"tasks": {"click": {}, "seconds": {"loss": "mse"}}})
    body = {"rows": UNSEEN.select("user", "item", "length").to_dicts()}
    with open_store("data", spec) as store, PublishingTrainer(store, model="two_tasks:Experts") as trainer:
        learn(trainer, VIEWS[:6000])
        trainer.publish()
        with served("--store", "data", "--model", "two_tasks:Experts") as (url, _):
            for more in (VIEWS[:0], VIEWS[6000:]):  # the second model is reloaded
                for part in more.iter_slices(256):
                    trainer.learn(part)
                trainer.publish()
                expected = trainer.predict(UNSEEN)
                outputs = _outputs_of_version(url, body, trainer.version)
                np.testing.assert_allclose(np.transpose([outputs["click"], outputs["seconds"]]), expected, rtol=1e-5)
    assert errors(expected[:, [0, 0, 1]], UNSEEN)[[0, 2]].max() < 0.5


def _outputs_of_version(url, body, version):
    def predict():
        return httpx2.post(f"{url}/v1/predict", json=body, timeout=60).json()

    wait_until(lambda: predict().get("model_version") == version)
    return predict()["outputs"]


def test_outputs_are_taken_as_log_odds_and_values(memory_store):
    trainer = Trainer(memory_store(**SPEC), model=f"{classes.__name__}:Fixed")
    np.testing.assert_allclose(learn(trainer, VIEWS[:600]), [[0.5, expit(-1), 7]] * 600, rtol=1e-6)


def test_outputs_start_at_the_base_rates(memory_store):
    trainer = Trainer(memory_store(**SPEC), model=f"{classes.__name__}:Plain")
    trainer.learn(VIEWS[:256])
    means = VIEWS[:256].select("click", "like", "seconds").mean().row(0)
    assert trainer.predict(UNSEEN).mean(0) == pytest.approx(means, abs=0.03)


def test_awkward_class_is_published_and_resumes_exactly(memory_store):
    settings = SPEC | {"slots": SLOTS | {"length": SLOTS["length"] | {"encoder": "autodis"}}}
    rows = VIEWS[:1001]  # the last batch has one example
    expected = learn(Trainer(memory_store(**settings), model=AWKWARD), rows, 100)
    store = memory_store(**settings)
    with PublishingTrainer(store, model=AWKWARD) as first:
        learn(first, rows[:500], 100)
    with PublishingTrainer(store, model=AWKWARD) as second:
        np.testing.assert_array_equal(learn(second, rows[500:], 100), expected[500:])
    outputs = Predictor(store, model=AWKWARD)(UNSEEN).outputs
    np.testing.assert_array_equal(np.transpose(list(outputs.values())), second.predict(UNSEEN))
    assert safetensors.numpy.load(store.get_blob("model").data)["network.core.model.calls"] == 10


@pytest.mark.parametrize("learned", [0, 300])
def test_refused_update_leaves_no_trace(stack, learned):
    trainer = Trainer(stack.enter_context(open_store("data", make_spec(**SPEC, time="at"))), model=AWKWARD)
    for part in VIEWS[:learned].with_columns(at=1.7e9).iter_slices(100):
        trainer.learn(part)
    before = trainer.state()
    with pytest.raises(InputError, match="future"):
        trainer.learn(VIEWS[:100].with_columns(at=9e9))
    np.testing.assert_equal(trainer.state(), before)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("no_such_module:Net", "cannot be imported.*No module named 'no_such_module'"),
        (":Absent", "cannot be imported.*no attribute 'Absent'"),
        (":NotAModule", "subclass of torch.nn.Module"),
        (":NoArguments", r"\(dims, tasks\): TypeError"),
        (":Bare", "should return a dict.*It returned a Tensor"),
        (":WrongKeys", '"click", "like", "seconds".*clik'),
        (":Columns", r"shape \(rows,\).*\(3, 1\)"),
        (":UnknownSlot", r"failed in forward: KeyError: 'nobody' \(.*classes.py, line \d+\)"),
    ],
)
def test_class_that_does_not_fit_is_refused_before_any_learning(memory_store, name, message):
    with pytest.raises(BadModel, match=message):
        Trainer(memory_store(**SPEC), model=classes.__name__ + name if name.startswith(":") else name)


@pytest.mark.parametrize(("name", "message"), [("NanForLongVideos", 'for "click"'), ("NanGradient", "its gradients")])
def test_nan_reaches_neither_the_store_nor_the_model(memory_store, name, message):
    trainer = Trainer(memory_store(**SPEC), model=f"{classes.__name__}:{name}")
    before = trainer.state()
    with pytest.raises(BadModel, match=f"NaN or infinity.*{message}"):
        trainer.learn(VIEWS[:10].with_columns(length=1e7))
    np.testing.assert_equal(trainer.state(), before)
    assert len(trainer.store) == 0


def test_published_class_needs_its_name_and_its_weights(memory_store, monkeypatch):
    store = memory_store(**SPEC)
    name = f"{classes.__name__}:Plain"
    with PublishingTrainer(store, model=name) as trainer:
        trainer.learn(VIEWS[:10])
    for use in (lambda: Predictor(store)(UNSEEN), lambda: PublishingTrainer(store)):
        with pytest.raises(ModelNotGiven, match=f"--model {name}"):
            use()
    monkeypatch.setattr(classes, "Plain", classes.Awkward)
    with pytest.raises(BadModel, match="does not match the published weights"):
        Predictor(store, model=name)(UNSEEN)


def test_slot_added_to_the_spec_leaves_the_class_as_it_is(memory_store):
    store = memory_store(**SPEC)
    with PublishingTrainer(store, model=AWKWARD) as trainer:
        trainer.learn(VIEWS[:10])
    table = store.spec.to_dict()
    store.apply(Spec.from_dict(table | {"slots": table["slots"] | {"again": {"id": 9, "column": "user"}}}))
    with PublishingTrainer(store, model=AWKWARD) as trainer:
        trainer.learn(VIEWS[:10])
    assert trainer.network.design.slots == list(SLOTS)


def _train_on_workers(fidstore, rows, model, **options):
    Path("own_classes.py").write_text(Path(classes.__file__).read_text())
    open_store("data", make_spec(**SPEC), shards=2).close()
    rows.write_csv("views.csv")
    command = ["train", "views.csv", "--store", "data", "--workers", "2", "--json"]
    return fidstore(*command, "--model", f"own_classes:{model}", **options)


def test_workers_learn_every_task_with_a_class(fidstore):
    _train_on_workers(fidstore, VIEWS, "Awkward")
    with open_store("data") as store:
        outputs = Predictor(store, model="own_classes:Awkward")(UNSEEN).outputs
    assert errors(np.transpose(list(outputs.values())), UNSEEN).max() < 0.7


def test_nan_on_one_worker_stops_the_job_with_one_message(fidstore):
    rows = VIEWS[:2000].with_columns(length=pl.when(pl.int_range(2000) == 1999).then(1e7).otherwise("length"))
    result = _train_on_workers(fidstore, rows, "NanForLongVideos", fails=True)
    assert "returned NaN or infinity" in result.err
    assert "Traceback" not in result.err
