"""What the console and /docs are made from. test_pages.py has what needs a browser."""

import html
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import orjson
import polars as pl
import pytest

from fidstore.ctr import PublishingTrainer
from fidstore.ctr.blobs import HISTORY_BLOB, PAUSE_BLOB
from fidstore.featurizer import Spec, fid
from fidstore.featurizer.buckets import Log, Quantile
from fidstore.service import Access
from fidstore.service.console import facts
from fidstore.service.console.loop import loop_verdict
from fidstore.service.explaining import bucket_range
from fidstore.service.metrics import Meters
from fidstore.simulation import ClickStream
from fidstore.store import open_store

from ..conftest import make_spec
from ..servers import wait_until
from .conftest import SLOTS

NO_MODEL = "No trainer has published yet"


def body_of(http):
    return http.get("/v1/console").raise_for_status().json()["body"]


def text_of(http):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body_of(http))).split())


def commands_of(http):
    return [shlex.split(html.unescape(line)) for line in re.findall("<pre>(fidstore train.*)</pre>", body_of(http))]


def charts_of(http):
    return [orjson.loads(html.unescape(chart)) for chart in re.findall('data-chart="([^"]*)"', body_of(http))]


def train(store, log):
    with PublishingTrainer(store, model="lr") as trainer:
        for batch in log.iter_slices(500):
            trainer.learn(batch)


@pytest.fixture(scope="module")
def log():
    return pl.concat(ClickStream().chunks(20_000))


@pytest.mark.parametrize(("shuffled", "verdict"), [(False, "Learning"), (True, "No better than the base rate")])
def test_verdict_tells_a_good_model_from_one_of_shuffled_labels(connect, stack, log, shuffled, verdict):
    store = stack.enter_context(open_store("memory://", ClickStream().spec()))
    train(store, log.with_columns(pl.col("click").shuffle(1)) if shuffled else log)
    http = connect(store)
    text = text_of(http)
    learning = http.get("/v1/learning").json()
    assert text.startswith(f"{store.spec.name} {verdict}")
    assert f"Model version {learning['model']['version']} lr, 20,000 examples learned" in text
    assert re.search(r"Model age [\d.]+ (ms|s|min)", text)
    assert f"AUC {learning['training']['auc']:.4f}" in text
    assert f"base rate gives {learning['tasks']['click']['training']['base_log_loss']:.4f}" in text


def test_curve_goes_on_across_runs_to_the_last_example(connect, stack, log):
    store = stack.enter_context(open_store("memory://", ClickStream().spec()))
    http = connect(store)
    assert http.get("/v1/curve").status_code == 409
    train(store, log[:9000])
    first = charts_of(http)[0]["series"][0]["points"]
    train(store, log[9000:12_345])
    both = charts_of(http)[0]["series"][0]["points"]
    assert (first[-1][0], both[-1][0], both[0]) == (9000, 12_345, first[0])
    picture = ElementTree.fromstring(http.get("/v1/curve").text)
    assert len(picture.find("{*}polyline").get("points").split()) == len(both)


@pytest.mark.parametrize("history", [b"[", b"[]", b'{"curve": [{"rows": "x"}]}', b'{"curve": [{"rows": 5, "auc": 1}]}'])
def test_history_that_no_trainer_wrote_is_no_model(http, store, history):
    store.put_blob(HISTORY_BLOB, history)
    assert (NO_MODEL in text_of(http), charts_of(http)) == (True, [])


def test_model_of_the_first_release_keeps_its_curve(connect, memory_store):
    store = memory_store(label="y")
    train(store, pl.DataFrame({"user": ["a"], "item": ["b"], "y": [1]}))
    store.put_blob(HISTORY_BLOB, b'{"title": "", "curve": [{"rows": 5, "log_loss": 0.5}]}', guarded=True)
    http = connect(store)
    assert NO_MODEL not in text_of(http)
    assert charts_of(http)[0]["series"][0]["points"] == [[5, 0.5]]


def test_class_that_the_service_was_not_given_is_the_verdict(connect, memory_store):
    store = memory_store(label="y")
    train(store, pl.DataFrame({"user": ["a"], "item": ["b"], "y": [1]}))
    history = orjson.loads(store.get_blob(HISTORY_BLOB).data)
    store.put_blob(HISTORY_BLOB, orjson.dumps(history | {"model": "mine:Net"}), guarded=True)
    assert re.search("cannot serve the published model.* --model mine:Net", text_of(connect(store)))


def test_rows_past_their_ttl_are_not_counted(connect, memory_store):
    store = memory_store(time="at", ttl="1h")
    store.update([fid(1, str(user)) for user in range(7)], [[1.0] * 4] * 7, time=1000)
    store.update([fid(1, "new")], [[1.0] * 4], time=4700)
    http = connect(store)
    assert "Live rows 1 " in text_of(http)
    assert http.get("/v1/overview").json()["stats"]["rows"] == 1


def test_advice_names_the_largest_slot_that_never_forgets(connect, memory_store):
    store = memory_store({"user": {"id": 1, "ttl": "1d"}, "item": {"id": 2}, "shop": {"id": 3}})
    fids = [fid(slot, str(value)) for slot, count in ((1, 9), (2, 3), (3, 2)) for value in range(count)]
    store.update(fids, [[1.0] * 4] * len(fids))
    assert "To limit memory, start with item:" in text_of(connect(store))


def test_loop_is_shown_for_each_task_and_says_what_stops_it(connect, memory_store):
    store = memory_store(tasks={"click": {}, "seconds": {"loss": "mse"}}, join_window="1h")
    http = connect(store)
    http.post("/v1/impressions", json={"id": "1", "rows": [{"user": "a"}, {"user": "b"}]}).raise_for_status()
    text = text_of(http)
    assert ("No learner is running" in text, "Waiting 2 " in text) == (True, True)
    assert re.search("What was served .* click 0 .* seconds 0 ", text)
    store.put_blob(PAUSE_BLOB, b'{"reason": "Every label is 1."}')
    assert "Learning is paused. Every label is 1." in text_of(http)


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        ({}, "The learner keeps up."),
        ({"learned": 0, "positives": 0}, "The learner is waiting for rows."),
        ({"lag_seconds": 600}, "The learner is 10 min behind."),
        ({"positives": 0}, "No feedback has come for y."),
        ({"lost": 40}, "The learner keeps up."),
        ({"lost": 60}, "60 shown rows were not recorded."),
        ({"late": 50, "unmatched": 50}, "The learner keeps up."),
        ({"late": 100, "unmatched": 50}, "150 pieces of feedback were late or unmatched."),
    ],
)
def test_running_loop_is_judged_by_its_counts(memory_store, counts, verdict):
    store = memory_store(label="y", join_window="1m")
    known = facts.FactReader(store, Meters(store)).read()
    learning = known.learning
    learning.learner.alive = True
    for name, count in ({"learned": 5000, "positives": 1000} | counts).items():
        setattr(learning.learner if name == "lag_seconds" else learning, name, count)
    learning.tasks["y"].positives = learning.positives
    assert loop_verdict(known).headline == verdict


def test_large_store_is_counted_seldom_and_a_larger_one_says_that_it_is_not(connect, memory_store, monkeypatch):
    monkeypatch.setattr(facts, "_ALWAYS_SCANNED", 0)
    monkeypatch.setattr(facts, "_SCAN_TIME_SHARE", 1e-12)
    store = memory_store(ttl="1h")
    http = connect(store)
    fids = [fid(1, str(user)) for user in range(5)]
    store.update(fids[:3], [[1.0] * 4] * 3)
    assert "Live rows 3 " in text_of(http)
    store.update(fids, [[1.0] * 4] * 5)
    assert "Live rows 3 " in text_of(http)
    store.erase(fids[:3])
    assert "Live rows 2 " in text_of(http)
    monkeypatch.setattr(facts, "SCAN_LIMIT", 1)
    assert ("Stored rows 2 " in text_of(http), "Live rows" in text_of(http)) == (True, False)


@pytest.mark.parametrize("url", ["my data", "memory://", "redis", "redis with a password"])
def test_empty_service_gives_the_command_that_trains_it(connect, stack, start_redis, fidstore, url):
    if url == "redis":
        url = start_redis().url
    elif url.startswith("redis"):
        url = start_redis("--requirepass", "hunter2", password="hunter2").url.replace("//", "//:hunter2@")
    stack.enter_context(open_store(url, make_spec()))  # another namespace
    http = connect(stack.enter_context(open_store(url, make_spec(name="-it's $HOME; `x`"))))
    assert "hunter2" not in body_of(http)
    (command,) = commands_of(http)
    Path("clicks.csv").write_text("user,item,click\na,b,1\nc,d,0\n")
    fidstore(*command[1:], "--model", "lr")
    assert NO_MODEL not in text_of(http)
    http.post("/v1/predict", json={"rows": [{}]}).raise_for_status()


def test_empty_service_with_a_join_window_also_gives_its_learner(connect, stack):
    store = stack.enter_context(open_store("data", make_spec(name="shop", label="y", join_window="1m")))
    where = ["--store", str(Path("data").absolute()), "--name", "shop"]
    assert [command[2:] for command in commands_of(connect(store))] == [["clicks.csv", *where], ["--feedback", *where]]


def test_looking_into_the_store_is_not_traffic(connect, stack, shared_redis):
    store = stack.enter_context(open_store(shared_redis.url, make_spec(label="y", join_window="1m")))
    http = connect(store)
    http.post("/v1/explain", json={"row": {"user": "a"}}).raise_for_status()
    body_of(http)
    overview = http.get("/v1/overview").json()
    assert [overview[key] for key in ("cache_hit_rate", "row_hit_rate", "median_seconds")] == [None] * 3

    http.post("/v1/predict", json={"rows": [{"user": "a"}]}).raise_for_status()  # the prior looks nothing up
    wait_until(lambda: http.get("/v1/learning").json()["slots"]["user"]["serving"])
    overview = http.get("/v1/overview").json()
    assert (overview["row_hit_rate"], overview["median_seconds"] > 0) == (None, True)


@pytest.mark.parametrize(
    ("encoder", "number", "expected"),
    [
        (Log(), 0, "x = 0"),
        (Log(), 1e-30, "0 < x < 1.81459e-05"),
        (Log(), 1.9, "1.68179 ≤ x < 2"),
        (Log(), 100, "97.7659 ≤ x < 108.898"),  # e to the roots of 21 and of 22
        (Quantile(edges=(-1.5, 0)), -1.5, "-1.5 ≤ x < 0"),
        (Quantile(edges=(1700000000.5, 1700000001)), 1700000000.75, "1700000000.5 ≤ x < 1700000001"),
        (Quantile(edges=()), 3, "any number"),
    ],
)
def test_range_is_that_of_the_numbers_bucket(encoder, number, expected):
    assert bucket_range(encoder, number) == expected


def test_explained_number_has_a_range_by_slot_or_by_column(connect, memory_store):
    http = connect(memory_store({"price": {"id": 1, "column": 2, "type": "number"}, "user": {"id": 2}}))
    rows = [{"price": "2.5", "user": "a"}, {"2": 2}, {"price": ""}]
    ranges = [[each["range"] for each in http.post("/v1/explain", json={"row": row}).json()] for row in rows]
    assert ranges == [["2 < x < 2.71828", None], ["x = 2"], [None]]


@pytest.mark.parametrize("token", ["right", "wrong", None])
def test_examples_work_behind_a_token_and_name_columns_only_to_who_has_it(connect, memory_store, token):
    http = connect(memory_store(SLOTS, label="y", join_window="1m"), Access(token="right"))
    document = http.get("/openapi.json", headers={"authorization": f"Bearer {token}"} if token else {})
    assert ("price" in document.text) == (token == "right")
    http.headers["authorization"] = "Bearer right"
    statuses = []
    for path, methods in document.json()["paths"].items():
        for method, operation in methods.items():
            if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                statuses.append(http.request(method, path, json=body["example"]).status_code)
    assert (set(statuses), len(statuses) >= 9) == ({200}, True)


def test_examples_follow_an_applied_spec(http, store):
    store.apply(Spec.from_dict(store.spec.to_dict() | {"slots": SLOTS | {"colour": {"id": 9}}}))
    assert "colour" in http.get("/openapi.json").text


def test_pages_need_no_token_and_allow_no_foreign_or_unlisted_script(connect, store):
    http = connect(store, Access(token="right"))
    for path in ("/", "/docs"):
        page = http.get(path).raise_for_status()
        policy = page.headers["content-security-policy"]
        assert (policy.startswith("default-src 'none'"), "unsafe" in policy, "http" in policy) == (True, False, False)
        assert store.spec.name not in page.text
    files = re.findall('(?:src|href)="(assets/[^"]*)"', page.text)
    assert {http.get(file).status_code for file in files} == {200}
    assert [http.get(path).status_code for path in ("/v1/console", "/assets/body.html")] == [401, 404]
