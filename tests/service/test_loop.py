"""Ranking, impressions, feedback and health over HTTP. The learner is left to tests/cli/test_serve_learn.py."""

import datetime
import threading

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from fidstore.common.errors import InputError, NoModel, StoreFull
from fidstore.ctr import Predictor, PublishingTrainer
from fidstore.ctr.serving.watcher import ModelWatcher
from fidstore.featurizer import Featurizer, Spec, fid
from fidstore.service import Access, calls, log_lane, scoring
from fidstore.service.server import serving
from fidstore.store import export_store, import_store, open_store
from fidstore.store.http import client
from fidstore.store.http.arrow import ARROW, read_arrow
from fidstore.store.impressions import ImpressionLog
from fidstore.store.impressions.encoding import join

from ..conftest import make_spec
from ..servers import wait_until

ITEMS = [{"item": "bad"}, {"item": "good"}, {"item": "new"}]
JOINED = {"label": "click", "join_window": "1h"}


def train(store, good="good", bad="bad", **options):
    with PublishingTrainer(store, model="lr", **options) as trainer:
        for _ in range(10):
            trainer.learn([{"user": "ann", "item": good, "click": 1}, {"user": "ann", "item": bad, "click": 0}] * 20)


def recorded(store):
    """Close every window, and return what the learner would get."""
    store.apply(Spec.from_dict(store.spec.to_dict() | {"join_window": "0.01s"}))
    log = store.impression_log
    wait_until(lambda: not log.counts().waiting)
    return join(log.read(0, log.poll().recorded, 10**6), Featurizer(store.spec)([]))


def samples(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


@pytest.fixture
def open_service(stack):
    return lambda store: stack.enter_context(open_store(stack.enter_context(serving(store))))


def test_best_rows_are_recorded_with_their_predictions_and_labelled_by_their_place(new_lasting_store, open_service):
    store = new_lasting_store(**JOINED)
    train(store)
    service = open_service(store)
    for _ in range(2):
        ranking = service.predict(ITEMS, context={"user": "ann"}, top=2, id="page")
    assert (ranking.order, ranking.recorded) == ([1, 2], True)
    assert [service.feedback("page", 2)["status"] for _ in range(2)] == ["accepted", "repeated"]
    assert service.feedback("page", 1, labels={"click": 0.25}) == {"status": "accepted"}
    with pytest.raises(InputError, match="did not show row 0"):
        service.feedback("page", 0)
    assert service.learning()["waiting"] == 2

    batch, served = recorded(store)
    assert batch.fids.tolist() == [fid(1, "ann"), fid(1, "ann"), fid(2, "good"), fid(2, "new")]
    assert batch.labels.tolist() == [0.25, 1]
    np.testing.assert_allclose(served, ranking.probabilities[[1, 2]], rtol=1e-6)


def test_impression_may_follow_its_feedback_and_has_the_slots_that_the_model_lacks(memory_store, open_service):
    store = memory_store(**JOINED)
    train(store, slots=["item"])
    service = open_service(store)
    assert service.feedback("7", 1) == {"status": "early"}
    day = datetime.datetime(2024, 5, 1, 12)
    rows = [{"item": 2**70, "click": None}, {"item": np.int64(3)}]
    replies = [service.impressions(id, rows, context={"user": day}) for id in (7, "7")]
    assert replies == [{"recorded": True, "repeated": False}, {"recorded": True, "repeated": True}]
    batch, served = recorded(store)
    expected = Featurizer(store.spec, outcomes="ignored")(rows, context={"user": day})
    assert (batch.fids.tolist(), batch.labels.tolist()) == (expected.fids.tolist(), [0, 1])
    assert np.isfinite(served).all()


def test_prior_answers_before_the_first_model_only_with_a_join_window(memory_store, open_service):
    ranking = open_service(memory_store(**JOINED)).predict(ITEMS, top=10**30, id="first")
    assert (ranking.probabilities.tolist(), *ranking[1:4]) == ([0.2] * 3, 0, [0, 1, 2], True)
    plain = open_service(memory_store())
    with pytest.raises(NoModel):
        plain.predict(ITEMS)
    for call in (lambda: plain.predict(ITEMS, id="a"), lambda: plain.feedback("a", 0)):
        with pytest.raises(InputError, match="join_window"):
            call()


def test_order_is_in_an_arrow_reply_too(memory_store, connect):
    store = memory_store(label="click")
    train(store)
    reply = connect(store).post("/v1/predict", json={"rows": ITEMS, "top": 1}, headers={"accept": ARROW})
    assert b'"order":[1]' in read_arrow(reply.content)[1]


def test_bad_requests_are_refused_and_record_nothing(memory_store, connect):
    store = memory_store(time="at", **JOINED)
    http = connect(store)
    page = {"id": "a", "rows": ITEMS, "context": {"at": 1000}}
    for path, body, status, message in [
        ("predict", page | {"top": 0}, 422, "top"),
        ("predict", page | {"id": ""}, 422, "id should be"),
        ("predict", page | {"context": None}, 422, "needs its time"),
        ("impressions", page | {"rows": []}, 422, "at least one row"),
        ("impressions", page | {"rows": [{}] * 10_001}, 413, "at most 10,000"),
        ("feedback", {"id": "a", "row": -1}, 422, "row"),
        ("feedback", {"id": "a", "row": 0, "labels": {"clik": 1}}, 422, '"click"'),
        ("feedback", {"id": "a", "row": 0, "labels": {"click": 2}}, 422, "from 0 to 1"),
    ]:
        reply = http.post(f"/v1/{path}", json=body)
        assert (reply.status_code, message in reply.json()["detail"]) == (status, True), reply.text
    assert store.impression_log.poll().recorded == 0
    assert http.post("/v1/predict", json=page).json()["recorded"]


def test_recording_needs_the_write_token(memory_store, connect):
    store = memory_store(**JOINED)
    http = connect(store, Access(token="writer", read_token="reader"))
    writes = {"predict": {"id": "a", "rows": ITEMS}, "impressions": {"id": "b", "rows": ITEMS}}
    writes["feedback"] = {"id": "a", "row": 0}

    def statuses(token):
        http.headers["authorization"] = f"Bearer {token}"
        return [http.post(f"/v1/{path}", json=body).status_code for path, body in writes.items()]

    assert statuses("reader") == [403] * 3
    assert http.post("/v1/predict", json={"rows": ITEMS, "top": 1}).status_code == 200
    assert http.get("/v1/learning").json()["waiting"] == 0
    assert statuses("writer") == [200] * 3


def test_predictions_go_on_when_the_log_is_full(memory_store, connect):
    http = connect(memory_store(join_budget="1MB", **JOINED))
    replies = [http.post("/v1/predict", json={"id": id, "rows": ITEMS * 3000}).json() for id in range(6)]
    assert {len(reply["probabilities"]) for reply in replies} == {9000}
    lost = 9000 * sum(not reply["recorded"] for reply in replies)
    assert http.get("/v1/learning").json()["lost"] == samples(http)["fidstore_unrecorded_rows_total",] == lost > 0


def test_predictions_go_on_when_recording_fails_or_hangs(memory_store, connect, monkeypatch):
    http = connect(memory_store(**JOINED))
    released = threading.Event()

    def refuse(log, writes):
        raise StoreFull("The disk is full.")

    def ask():
        predicted = http.post("/v1/predict", json={"id": "a", "rows": ITEMS}).json()
        return predicted["recorded"], http.post("/v1/feedback", json={"id": "a", "row": 0}).status_code

    with monkeypatch.context() as patch:
        patch.setattr(ImpressionLog, "write_all", refuse)
        assert ask() == (False, 507)
        patch.setattr(log_lane, "WRITE_SECONDS", 0.1)
        patch.setattr(ImpressionLog, "write_all", lambda log, writes: released.wait(60) and refuse(log, writes))
        assert [ask(), ask()] == [(False, 503)] * 2
        released.set()
    wait_until(lambda: ask() == (True, 200))
    assert samples(http)["fidstore_unrecorded_rows_total",] >= 9


def test_health_of_a_live_trainer_with_no_join_shows_that_serving_differs(memory_store, connect):
    store = memory_store(label="click")
    http = connect(store)
    assert http.get("/v1/learning").json()["model"] == {"version": 0, "age_seconds": None}
    with PublishingTrainer(store, model="lr") as trainer:

        def learning_once_sampled():
            trainer.learn(
                [{"user": "ann", "item": "good", "click": 1}] + [{"user": "bo", "item": "bad", "click": 0}] * 9
            )
            http.post("/v1/predict", json={"rows": [{"item": "good"}, {"item": "never seen"}]})
            learning = http.get("/v1/learning").json()
            return all(learning["slots"]["user"].values()) and learning["label_rate"] and learning

        learning = wait_until(learning_once_sampled)
        metrics = samples(http)
    assert (learning["learner"]["alive"], learning["learner"]["paused"], learning["waiting"]) == (True, False, None)
    assert learning["label_rate"] == pytest.approx(0.1) == metrics["fidstore_label_rate",]
    assert learning["served"]["mean_prediction"] > learning["label_rate"]
    assert metrics["fidstore_predicted_clicks_total",] / metrics["fidstore_predicted_rows_total",] > 0.1
    assert learning["slots"]["item"]["serving"] == {"missing": 0, "unknown": 0.5}
    assert [metrics["fidstore_missing_share", side, "user"] for side in ("training", "serving")] == [0, 1]
    assert metrics["fidstore_model_version",] >= 1
    assert samples(http)["fidstore_learner_alive",] == 0


@pytest.fixture
def rollback(shared_redis, stack):
    """Give a store whose model was turned around after an export, and a function that rolls it back."""
    store = stack.enter_context(open_store(shared_redis.url, make_spec(label="click")))
    train(store)
    export_store(store, "good.parquet")
    train(store, good="bad", bad="good")
    return store, lambda: import_store("good.parquet", shared_redis.url, replace=True).close()


def after_first_call(monkeypatch, owner, name, action):
    original = getattr(owner, name)

    def once(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        result = original(*arguments, **options)
        action()
        return result

    monkeypatch.setattr(owner, name, once)


@pytest.mark.parametrize("step", [(ModelWatcher, "current"), (Predictor, "predict")], ids=["current", "predict"])
def test_prediction_that_a_rollback_interrupts_is_wholly_new(rollback, open_service, monkeypatch, step):
    store, roll_back = rollback
    service = open_service(store)
    old = service.predict(ITEMS)
    monkeypatch.setattr(scoring, "PASS_ROWS", 1)
    after_first_call(monkeypatch, *step, roll_back)
    during = service.predict(ITEMS)
    new = service.predict(ITEMS)
    assert during.probabilities.tolist() == new.probabilities.tolist() != pytest.approx(old.probabilities.tolist())
    assert during.model_version == new.model_version > old.model_version


def test_stale_reader_does_not_give_the_new_model_the_old_vectors(rollback, open_service, shared_redis, stack):
    store, roll_back = rollback
    service = open_service(stack.enter_context(open_store(shared_redis.url, name=store.spec.name, max_staleness="1h")))
    service.predict(ITEMS)
    roll_back()
    np.testing.assert_allclose(service.predict(ITEMS).probabilities, Predictor(store)(ITEMS).probabilities, rtol=1e-6)


@pytest.mark.parametrize(
    "paged_by", [(calls, "PAGE_BYTES", 1), (client, "_PAGE_BYTES", 100)], ids=["service", "client"]
)
def test_paged_lookup_that_a_rollback_interrupts_is_wholly_new(rollback, open_service, monkeypatch, paged_by):
    store, roll_back = rollback
    service = open_service(store)
    fids = [fid(2, "good"), fid(2, "bad")]
    old = service.lookup(fids)
    monkeypatch.setattr(*paged_by)
    after_first_call(monkeypatch, store, "read", lambda: (roll_back(), store.stats()))  # as another request would
    assert service.lookup(fids).tolist() == store.lookup(fids).tolist() != old.tolist()
