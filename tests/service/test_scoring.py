"""Predictions that wait together, new models, and what may not hold a small prediction up."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from fidstore.common.errors import CellError, StoreUnavailable
from fidstore.ctr import Predictor, PublishingTrainer
from fidstore.ctr.blobs import MODEL_BLOB
from fidstore.ctr.network.network import Network
from fidstore.featurizer import Featurizer
from fidstore.service import priority, schemas
from fidstore.service.admission import WORK_BUDGET_BYTES, Budget, Ticket
from fidstore.service.metrics import Meters
from fidstore.service.model_calls import ModelCalls
from fidstore.service.scoring import score_all
from fidstore.store.http.arrow import ARROW, read_arrow

from ..servers import wait_until

SLOTS = {
    "user": {"id": 1},
    "item": {"id": 2},
    "history": {"share": "item", "pooling": "none"},
    "price": {"id": 3, "type": "number"},
}
TASKS = {"click": {}, "seconds": {"loss": "mse"}}
ROWS = [{"item": number, "price": number} for number in range(6)]


def train(store, model="lr"):
    random = np.random.default_rng(0)
    with PublishingTrainer(store, model=model) as trainer:
        for _ in range(10):
            items = random.integers(6, size=128)
            users = random.integers(3, size=128)
            columns = {"user": users, "item": items, "history": [[user] for user in users], "price": items}
            trainer.learn(columns | {"click": random.random(128) < (items + users) / 8, "seconds": -5.0 * items})


@pytest.fixture
def store(memory_store):
    store = memory_store(SLOTS, label="click", counts=True)
    train(store)
    return store


def score_together(store, bodies, calls=None):
    calls = calls or ModelCalls(store, Meters(store))
    budget = Budget(WORK_BUDGET_BYTES)
    tickets = [Ticket(budget) for _ in bodies]
    requests = [schemas.PredictRequest(**body) for body in bodies]
    outcomes = score_all(
        [partial(calls.predict, request, False, ticket) for request, ticket in zip(requests, tickets, strict=True)]
    )
    assert budget.used == sum(ticket.held for ticket in tickets)
    return outcomes


def spy_on_reads(store, monkeypatch):
    sizes = []
    read = store.read

    def spy(batch, **options):
        sizes.append(len(getattr(batch, "fids", batch)))
        return read(batch, **options)

    monkeypatch.setattr(store, "read", spy)
    return sizes


def assert_is_prediction_of(reply, body, store):
    rows = [body.get("context", {}) | row for row in body["rows"]]
    np.testing.assert_allclose(json.loads(reply.body)["probabilities"], Predictor(store)(rows).probabilities, rtol=1e-5)


def test_waiting_requests_share_one_lookup_in_which_each_history_comes_once(store, monkeypatch):
    bodies = [{"rows": ROWS[user:], "context": {"user": user, "history": [user] * 100}} for user in range(3)]
    sizes = spy_on_reads(store, monkeypatch)
    replies = score_together(store, bodies)
    assert sizes == [3 * 101 + (6 + 5 + 4) * 2]
    for reply, body in zip(replies, bodies, strict=True):
        assert_is_prediction_of(reply, body, store)


def test_each_request_of_a_group_gets_its_own_answer_or_error(store):
    bodies = [
        {"rows": ROWS},
        {"rows": [ROWS[0], {"price": "dear"}]},
        {"rows": []},
        {"rows": ROWS[:2], "context": {"user": 1}},
        {"rows": [{"user": 2}], "context": {"item": 5}},  # its rows have a column of the other's context
        {"rows": ROWS[3:4]},
    ]
    outcomes = score_together(store, bodies)
    error = outcomes.pop(1)
    assert (type(error), error.row, error.column) == (CellError, 1, "price")
    for reply, body in zip(outcomes, bodies[:1] + bodies[2:], strict=True):
        assert_is_prediction_of(reply, body, store)


def test_group_waits_for_an_absent_store_only_once(store, monkeypatch):
    attempts = []

    def fail(*arguments, **options):
        attempts.append(1)
        raise StoreUnavailable("It is away.")

    monkeypatch.setattr(store, "read", fail)
    assert [type(each) for each in score_together(store, [{"rows": ROWS}] * 4)] == [StoreUnavailable] * 4
    assert len(attempts) == 1


def test_history_of_a_context_is_attended_over_as_one_in_each_row(memory_store):
    store = memory_store(SLOTS, label="click", counts=True)
    train(store, "din")
    bodies = [{"rows": ROWS[size:], "context": {"user": 1, "history": list(range(size))}} for size in (0, 1, 5)]
    for reply, body in zip(score_together(store, bodies), bodies, strict=True):
        assert_is_prediction_of(reply, body, store)


def test_callers_at_once_get_their_own_predictions(store, http):
    bodies = [{"rows": ROWS[number % 6 :], "context": {"user": number % 3}} for number in range(60)]
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda body: http.post("/v1/predict", json=body).json(), bodies))
    predictor = Predictor(store)
    for reply, body in zip(replies, bodies, strict=True):
        expected = predictor(body["rows"], context=body["context"])
        np.testing.assert_allclose(reply["probabilities"], expected.probabilities, rtol=1e-5)
        assert reply["outputs"] == {"click": reply["probabilities"]}


def hold_up(monkeypatch, owner, name, when=lambda *arguments: True):
    """Make a method wait, until the second of the returned events is set. The first says that it waits."""
    waiting = threading.Event()
    go_on = threading.Event()
    original = getattr(owner, name)

    def held(*arguments):
        if when(*arguments):
            waiting.set()
            go_on.wait(60)
        return original(*arguments)

    monkeypatch.setattr(owner, name, held)
    return waiting, go_on


def test_old_model_answers_while_the_new_one_loads(store, http, monkeypatch):
    def version():
        return http.post("/v1/predict", json={"rows": ROWS}, timeout=20).json()["model_version"]

    old = version()
    loading, go_on = hold_up(monkeypatch, Predictor, "_load")
    try:
        train(store)
        assert loading.wait(30)
        assert version() == old
    finally:
        go_on.set()
    wait_until(lambda: version() == store.get_blob(MODEL_BLOB).version > old)


def test_busy_service_asks_for_no_model_and_still_gets_the_new_one(store, monkeypatch):
    calls = ModelCalls(store, Meters(store))
    monkeypatch.setattr(Predictor, "is_newest", None)

    def version():
        return json.loads(score_together(store, [{"rows": ROWS}] * 2, calls)[0].body)["model_version"]

    with calls.watcher.watching():
        old = version()
        train(store)
        wait_until(lambda: version() == store.get_blob(MODEL_BLOB).version > old)


def test_damaged_model_is_an_error_until_a_good_one_comes(store, http):
    def predict():
        return http.post("/v1/predict", json={"rows": ROWS})

    good = store.get_blob(MODEL_BLOB).data
    store.put_blob(MODEL_BLOB, good[:-1], guarded=True)
    wait_until(lambda: predict().json().get("error") == "DamagedData")
    version = store.put_blob(MODEL_BLOB, good, guarded=True)
    assert predict().json()["model_version"] == version


def test_callers_own_blob_named_model_is_not_fetched_again_and_again(memory_store, monkeypatch):
    store = memory_store(SLOTS)
    store.put_blob(MODEL_BLOB, b"weights")
    watcher = ModelCalls(store, Meters(store)).watcher
    watcher.prepare()
    fetched = []
    monkeypatch.setattr(store, "get_blob", lambda name, unless_tag: fetched.append(name))
    with watcher.watching():
        assert not fetched


def test_null_rows_are_refused(http):
    assert http.post("/v1/predict", json={"rows": None}).status_code == 422


@pytest.mark.parametrize("rows", [3000, 100_000])
def test_large_predictions_hold_no_small_one_up(http, monkeypatch, rows):
    running, go_on = hold_up(monkeypatch, Network, "predict", when=lambda network, store, batch: len(batch) > 6)
    with ThreadPoolExecutor(3) as pool:
        try:
            large = [pool.submit(http.post, "/v1/predict", json={"rows": [{"item": 1}] * rows}) for _ in range(3)]
            assert running.wait(30)
            assert http.post("/v1/predict", json={"rows": ROWS}, timeout=20).status_code == 200
            assert not any(each.done() for each in large)
        finally:
            go_on.set()
    assert [len(each.result().json()["probabilities"]) for each in large] == [rows] * 3


def test_large_prediction_pauses_only_beside_small_calls(http, monkeypatch):
    pauses = []
    monkeypatch.setattr(priority, "time", SimpleNamespace(**vars(time) | {"sleep": pauses.append}))
    monkeypatch.setattr(priority, "_QUIET_SECONDS", 600)
    large = {"rows": [{"item": 1}] * 100_000}
    http.post("/v1/predict", json=large).raise_for_status()
    assert not pauses
    http.post("/v1/predict", json={"rows": ROWS}).raise_for_status()
    http.post("/v1/predict", json=large).raise_for_status()
    assert len(pauses) > 3


def test_prior_covers_each_task(memory_store, connect):
    http = connect(memory_store(SLOTS, tasks=TASKS, join_window="1m"))
    reply = http.post("/v1/predict", json={"rows": ROWS[:2], "id": "a"}).json()
    assert (reply["outputs"], reply["recorded"]) == ({"click": [0.2, 0.2], "seconds": [0, 0]}, True)
    assert http.post("/v1/feedback", json={"id": "a", "row": 1, "labels": {"seconds": -3.5}}).status_code == 200
    assert http.post("/v1/feedback", json={"id": "a", "row": 1, "labels": {"like": 1}}).status_code == 422


@pytest.mark.parametrize("names", [["click", "seconds"], ["seconds", "click"]])
def test_each_task_has_its_outputs_and_can_rank(memory_store, connect, names):
    store = memory_store(SLOTS, tasks={name: TASKS[name] for name in names}, counts=True)
    train(store, "dcn")
    http = connect(store)
    expected = Predictor(store)(ROWS).outputs

    def predict(**fields):
        return http.post("/v1/predict", json={"rows": ROWS, "top": 3} | fields).json()

    def best(worth):
        return np.argsort(-worth)[:3].tolist()

    reply = predict()
    assert list(reply["outputs"]) == list(expected) == names
    np.testing.assert_allclose(list(reply["outputs"].values()), list(expected.values()), rtol=1e-5)
    assert reply["probabilities"] == reply["outputs"][names[0]]
    assert reply["order"] == best(expected[names[0]]) != predict(rank_by=names[1])["order"] == best(expected[names[1]])
    assert predict(rank_by={"click": 100, "seconds": -1})["order"] == best(
        100 * expected["click"] - expected["seconds"]
    )
    assert 'Did you mean "click"' in predict(rank_by="clicks")["detail"]

    table, _ = read_arrow(http.post("/v1/predict", json={"rows": ROWS}, headers={"accept": ARROW}).content)
    by_column = {f"outputs.{name}": values for name, values in reply["outputs"].items()}
    assert table.to_pydict() == {"probabilities": reply["probabilities"]} | by_column


@pytest.mark.parametrize("slots", [None, ["history"], ["item"]])
def test_lookup_sends_the_context_once_on_request(store, http, monkeypatch, slots):
    body = {"rows": ROWS, "context": {"user": 1, "history": [1, 2, 3]}, "counts": True, "slots": slots}
    repeated = http.post("/v1/embeddings", json=body).json()
    assert "context" not in repeated
    sizes = spy_on_reads(store, monkeypatch)
    once = http.post("/v1/embeddings", json=body | {"context_once": True}).json()
    assert sizes == [sum({"user": 1, "history": 3, "item": 6, "price": 6}[slot] for slot in slots or SLOTS)]
    for part, by_slot in repeated.items():
        assert once.get(part, {}) == {slot: own for slot, own in by_slot.items() if slot not in body["context"]}
        assert once["context"].get(part, {}) == {
            slot: own[0] for slot, own in by_slot.items() if slot in body["context"]
        }

    in_arrow = http.post("/v1/embeddings", json=body | {"context_once": True}, headers={"accept": ARROW})
    table, fields = read_arrow(in_arrow.content)
    assert json.loads(fields) == {"context": once["context"]}
    assert table.column_names == [*once["embeddings"], *(f"counts.{slot}" for slot in once["embeddings"])]


def test_counts_take_labels_for_each_task_with_null_for_none(memory_store, connect):
    http = connect(memory_store(SLOTS, tasks=TASKS, counts=True, half_lives=[10**12]))
    body = {"rows": [{"item": 1}] * 2, "slots": ["item"]}
    update = {"gradients": {"item": [[0] * 4] * 2}, "labels": [[True, None], [0, -2.5]]}
    http.post("/v1/gradients", json=body | update).raise_for_status()
    counts = http.post("/v1/embeddings", json=body | {"counts": True}).json()["counts"]["item"][0]
    np.testing.assert_allclose(counts, [[[2], [1]], [[1], [-2.5]]], rtol=1e-5)


def test_each_impression_of_a_group_has_its_own_rows_context_and_time(memory_store):
    store = memory_store(SLOTS, label="click", join_window="1m", time="at", weight="w")
    bodies = [
        {"id": "a", "rows": ROWS[:2], "context": {"user": 1, "history": [3, 4], "at": 1000, "w": 2}},
        {"id": "b", "rows": ROWS[2:5], "context": {"user": 2, "history": [5], "at": 2000, "w": 3}},
    ]
    for body, outcome in zip(bodies, score_together(store, bodies), strict=True):
        alone = Featurizer(store.spec)(body["rows"], context=body["context"])
        assert outcome.write == store.impression_log.check_impression(body["id"], alone, None, [0.2] * len(alone))
