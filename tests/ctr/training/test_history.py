import numpy as np
import pytest

from fidstore.ctr import Metrics, PublishingTrainer
from fidstore.ctr.blobs import HISTORY_BLOB
from fidstore.ctr.training.history import MAX_POINTS, History
from fidstore.ctr.training.status import read_json, read_status

from ..clicks import CLICKS, SPEC, learn


def noise(count, seed=0):
    random = np.random.default_rng(seed)
    predicted = random.uniform(0.05, 0.6, count)
    return predicted, (random.random(count) < predicted).astype(float)


def test_curve_stays_bounded_over_many_runs_and_loses_no_example():
    curve = []
    metrics = Metrics()
    for run, count in enumerate([50] * 200 + [700] * 100):
        history = History(None, spacing=100)
        history.go_on_from(curve)
        for part in zip(*(np.split(each, count // 50) for each in noise(count, run)), strict=True):
            history.add(*part)
            metrics.add(*part)
        curve = history.curve()
        assert len(curve) <= MAX_POINTS + 1
    examples = np.diff([0, *(point["rows"] for point in curve)])
    assert examples.sum() == 80_000
    assert examples.max() < 4000
    losses = [point["log_loss"] for point in curve]
    assert np.average(losses, weights=examples) == pytest.approx(metrics.whole().log_loss)


def test_curve_of_0_1_0_is_taken_up_and_anything_else_is_ignored():
    history = History(None, losses={"click": "bce"})
    for garbage in (None, "text", [{"rows": "many"}], [3]):
        history.go_on_from(garbage)
        assert history.curve() == []
    history.go_on_from([{"rows": 2048, "auc": 0.6, "log_loss": 0.4}])
    history.add(*noise(1000))
    assert [(point["rows"], point["tasks"]["click"]["labelled"]) for point in history.curve()] == [
        (2048, 2048),
        (3048, 1000),
    ]


def test_published_curve_goes_on_across_runs_and_a_new_model_starts_another(memory_store):
    store = memory_store(**SPEC)

    def examples_after(rows, **options):
        with PublishingTrainer(store, model="lr", **options) as trainer:
            learn(trainer, rows)
        return [point["rows"] for point in read_json(store, HISTORY_BLOB)["curve"]]

    assert examples_after(CLICKS[:3000]) == [2048, 3000]
    assert examples_after(CLICKS[3000:6000]) == [2048, 3000, 5048, 6000]
    judged = read_status(store).tasks
    assert examples_after(CLICKS[6000:6010])[-1] == 6010
    assert read_status(store).tasks == judged  # ten examples cannot judge the model
    assert examples_after(CLICKS[7000:7100], new=True) == [100]
    status = read_status(store)
    assert (status.tasks["click"].rows, status.model_version) == (100, store.get_blob("model").version)
