"""What runs on a GPU learns as it does on a CPU, and is served on either. These need a CUDA device."""

import json
import subprocess

import numpy as np
import pytest
import torch

from fidstore.ctr import Predictor, PublishingTrainer, RemoteEmbeddings, Trainer
from fidstore.simulation.histories import HISTORY_SPEC, clicks_with_history
from fidstore.store import open_store

from ..conftest import make_spec
from ..servers import FIDSTORE, ROOT
from .clicks import CLICKS, EVERYTHING, SPEC, learn, weighted

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")

ROWS = weighted(CLICKS[:5120], 1)
TWO_TASKS = {
    "slots": {"user_id": {"id": 1}, "item_id": {"id": 2}},
    "tasks": {"click": {}, "probability": {"loss": "mse"}},
    "counts": True,
}
HISTORIES = clicks_with_history(5120, items=50, topics=50, length=5)
CASES = {
    "fm": (SPEC, "fm", ROWS),
    "deepfm": (SPEC, "deepfm", ROWS),
    "dcn with AutoDis": (EVERYTHING, "dcn", ROWS),
    "din": ({k: v for k, v in HISTORY_SPEC.to_dict().items() if k != "name"}, "din", HISTORIES),
    "two tasks": (TWO_TASKS, "dcn", ROWS),
    "a user's class": (TWO_TASKS, "two_tasks:Experts", ROWS),
}


@pytest.mark.parametrize("case", CASES)
def test_model_learns_on_a_gpu_resumes_there_and_is_served_on_a_cpu(case, stack, memory_store, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    settings, model, rows = CASES[case]
    store = stack.enter_context(open_store("data", make_spec(**settings)))
    predicted = []
    for half in (rows[:2560], rows[2560:]):
        with PublishingTrainer(store, model=model, device="cuda") as trainer:
            predicted.append(learn(trainer, half))
            last = trainer.predict(rows[:50]).reshape(50, -1)[:, 0]
    on_cpu = learn(Trainer(memory_store(**settings), model=model), rows)
    assert np.abs(np.concatenate(predicted) - on_cpu).mean() < 0.01  # dropout and rounding differ
    for device in ("cpu", "cuda"):
        served = Predictor(store, device=device, model=model if ":" in model else None)(rows[:50])
        np.testing.assert_allclose(served.probabilities, last, atol=1e-4)


@pytest.mark.parametrize("mixed", [False, True])
def test_embeddings_on_a_gpu_send_their_gradients(memory_store, mixed):
    store = memory_store(optimizer={"kind": "sgd", "lr": 1.0}, init_scale=0.0)
    embeddings = RemoteEmbeddings(store, loss_reduction="sum").to("cuda")
    scaler = torch.amp.GradScaler(init_scale=1024.0, enabled=mixed)
    rows = [{"user": "ann", "item": 1}, {"user": "ann", "item": 2}]
    with torch.autocast("cuda", enabled=mixed):
        loss = (embeddings(rows)["user"] @ torch.ones(4, 1, device="cuda")).sum()
    scaler.scale(loss).backward()
    scaler.step(embeddings.optimizer)
    assert embeddings.eval()(rows)["user"].tolist() == [[-2.0] * 4] * 2


def test_two_workers_share_a_gpu():
    CLICKS.drop("probability").write_csv("clicks.csv")
    aucs = []
    for device in ("cpu", "cuda"):
        command = [*FIDSTORE, "train", "clicks.csv", "--label", "click", "--workers", "2", "--json"]
        output = subprocess.check_output([*command, "--device", device, "--store", device])
        aucs.append(json.loads(output)["auc"])
    assert aucs[1] == pytest.approx(aucs[0], abs=0.005)
