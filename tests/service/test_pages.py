"""The console, /docs and the reports, in Chromium."""

import re
from pathlib import Path

import httpx2
import polars as pl
import pytest

from fidstore.common.page import Axis, Column, Line, LineChart, Page, Section, Table
from fidstore.ctr import PublishingTrainer
from fidstore.featurizer import Spec, fid
from fidstore.service import Access
from fidstore.service.report import write_page
from fidstore.service.server import serving
from fidstore.simulation import ClickStream
from fidstore.store import open_store

from ..conftest import make_spec
from ..servers import wait_until
from .browsing import DESK, PHONE, chromium, proxy

pytestmark = pytest.mark.browser
HOSTILE = "</text></script><img src=x onerror=document.title='run'> $x^$"
LONG = "days_since_the_user_last_opened_the_app_from_a_push_notification_on_"
NO_MODEL = "No trainer has published yet"


@pytest.fixture(scope="module")
def reader():
    with chromium() as reader:
        yield reader


@pytest.fixture
def serve(stack, reader):
    def serve(store, access=None):
        url = stack.enter_context(serving(store, access))
        stack.callback(reader.browser.get, "about:blank")
        return url

    return serve


def train(store, examples=600):
    with PublishingTrainer(store, model="lr") as trainer:
        trainer.learn([{"user": f"u{n % 7}", "item": "i", "y": n % 2} for n in range(examples)])


@pytest.mark.parametrize("token", [None, "secret"])
def test_console_answers_the_three_questions(reader, serve, stack, fidstore, monkeypatch, token):
    store = stack.enter_context(open_store("memory://", ClickStream().spec()))
    url = serve(store, Access(token=token))
    monkeypatch.setenv("FIDSTORE_TOKEN", token or "")
    reader.open(url)
    if token:
        reader.find("#token").send_keys(f"{token}\n")
    reader.waits_for(f"fidstore train clicks.csv --store {url} --name {store.spec.name}")
    reader.check_legible("console-empty")

    fidstore("simulate", "--rows", 20_000, "--store", url)
    reader.waits_for("20,000 examples learned")
    text = reader.text()
    assert reader.text("header .verdict").startswith("Learning")
    assert f"Live rows\n{store.live_stats().rows:,}\n" in text
    assert re.search(r"Median latency\n≤ [\d.]+ m?s\n.*Known IDs\n[\d.]+%.*What should I pick\?", text, re.DOTALL)
    assert (NO_MODEL in text, len(reader.all("canvas"))) == (False, 2)
    explained = reader.explain("device", "phone")
    assert ("trained" in explained, str(fid(4, "phone")) in explained) == (True, True)
    reader.check_legible("console")


def test_console_shows_the_loop_of_each_task(reader, serve, memory_store):
    url = serve(memory_store(tasks={"click": {}, "seconds": {"loss": "mse"}}, join_window="1h"))
    httpx2.post(f"{url}/v1/predict", json={"id": "1", "rows": [{"user": "a"}]}, timeout=60).raise_for_status()
    reader.open(url)
    reader.waits_for("Do callers send what the trainer saw?")
    assert re.search("No learner is running.*Waiting\n1\n.*\nclick\t.*\nseconds\t", reader.text(), re.DOTALL)
    reader.check_legible("console-loop")


def test_wrong_token_is_said_and_the_right_one_outlasts_a_reload(reader, serve, memory_store):
    store = memory_store()
    reader.open(serve(store, Access(read_token="secret")))
    reader.find("#token")
    assert [word for word in (store.spec.name, NO_MODEL, "wrong", "Explain") if word in reader.text()] == []
    for wrong in ("guess", "пароль"):
        reader.browser.refresh()
        reader.find("#token").send_keys(f"{wrong}\n")
        reader.waits_for("That token is wrong")
    reader.check_legible("console-sign-in")
    reader.find("#token").send_keys("secret\n")
    reader.waits_for(store.spec.name)
    assert "wrong" not in reader.text()

    reader.browser.refresh()
    reader.waits_for(store.spec.name)
    reader.find("#sign-out").click()
    assert store.spec.name not in reader.text() + reader.browser.title
    reader.browser.refresh()
    reader.find("#token")


def test_users_text_stays_text_and_whole(reader, serve, memory_store):
    names = [HOSTILE, f"{LONG}android", f"{LONG}ios", "商品\u3000名", "__proto__"]
    store = memory_store({name: {"id": number} for number, name in enumerate(names, start=1)}, name=HOSTILE)
    reader.open(serve(store))
    reader.waits_for(HOSTILE, "h1")
    assert reader.slots() == names
    assert [name for name in names if name not in reader.text(".table")] == []
    assert str(fid(5, "a")) in reader.explain("__proto__", "a")
    assert reader.explain(HOSTILE, HOSTILE).count(HOSTILE) == 2
    assert (reader.browser.title, reader.all("img")) == (f"{HOSTILE} - fidstore", [])
    reader.check_legible("console-names")


def test_explain_takes_slots_and_crosses_and_follows_apply(reader, serve, stack):
    slots = {"I1": {"id": 1, "column": 2, "type": "number"}, "C1": {"id": 2, "column": 15}}
    store = stack.enter_context(open_store("data", make_spec(slots, ttl="2d")))
    other = stack.enter_context(open_store("data"))
    other.update([fid(1, "b5")], [[1.0] * 4])
    reader.open(serve(store))
    assert wait_until(reader.slots) == ["I1", "C1"]
    explained = reader.explain("I1", "10")
    assert re.search(r"Bucket\n9.35647 ≤ x < 11.5824\n.*Age\n[\d.]+ (ms|s|min)\n.*life\n2 d\n", explained, re.DOTALL)

    assert "not a number" in reader.explain("I1", "ten")
    reader.find("#values input").send_keys("0")
    assert reader.text("#refusal") == ""

    changed = slots | {"I1": slots["I1"] | {"retired": True}, "C2": {"id": 3, "column": 16}}
    changed["both"] = {"id": 4, "cross": ["C1", "C2"]}
    other.apply(Spec.from_dict(store.spec.to_dict() | {"slots": changed}))
    wait_until(lambda: reader.slots() == ["C1", "C2", "both"])
    explained = reader.explain("both", "a", "b")
    assert (explained.count("FID"), "a \N{MULTIPLICATION SIGN} b" in explained) == (1, True)


def test_selection_and_typing_outlast_refreshes(reader, serve, memory_store):
    store = memory_store()
    reader.open(serve(store))
    reader.find("#values input").send_keys("half typed")
    reader.run("getSelection().selectAllChildren(document.querySelector('tbody'))")
    selected = reader.run("return getSelection().toString()")
    store.update([fid(1, "a")], [[1.0] * 4])
    reader.waits_for("Live rows\n1\n")
    assert (reader.run("return getSelection().toString()"), "user\t0\t" in selected) == (selected, True)
    assert reader.text("#status") == "Live, except selected text"
    reader.run("getSelection().empty()")
    reader.waits_for("user\t1\t")
    assert reader.find("#values input").get_property("value") == "half typed"


def test_phone_keeps_its_place_across_refreshes(reader, serve, memory_store):
    store = memory_store({f"slot {number}": {"id": number} for number in range(1, 40)})
    reader.open(serve(store), PHONE)
    reader.find("[data-stacked]")
    store.update([fid(1, "a")], [[1.0] * 4])
    reader.waits_for("Live rows\n1\n")
    place = reader.run("scrollTo(0, 1e6); return scrollY")
    store.update([fid(1, "b")], [[1.0] * 4])
    reader.waits_for("Live rows\n2\n")
    assert reader.run("return scrollY") == place


def test_old_figures_are_marked_while_the_service_hangs_or_is_stopped(reader, memory_store):
    with serving(memory_store()) as url:
        with proxy(url) as (front, answering):
            reader.open(front)
            reader.waits_for("Live rows")
            answering.clear()
            reader.waits_for("not answering. It may be hung or overloaded. The figures below are old", "#problem")
            assert (reader.text("#status"), len(reader.all(".stale"))) == ("Not live", 1)
            answering.set()
            wait_until(lambda: reader.text("#status") == "Live")
            assert (reader.text("#problem"), reader.all(".stale")) == ("", [])
            reader.open(url)
        reader.waits_for("Live rows")
    reader.waits_for("cannot be reached. It may have stopped. The figures below are old", "#problem")
    assert ("Failed to fetch" in reader.text(), len(reader.all(".stale"))) == (False, 1)
    reader.check_legible("console-stopped")


def test_nothing_is_claimed_of_a_redis_that_is_away_or_emptied(reader, start_redis, serve, stack):
    redis = start_redis()
    spec = make_spec(label="y")
    store = stack.enter_context(open_store(redis.url, spec))
    reader.open(serve(store))
    reader.waits_for(NO_MODEL)
    redis.client.save()
    redis.kill()
    reader.waits_for("There are no figures to show")
    assert NO_MODEL not in reader.text()

    redis.start()
    train(stack.enter_context(open_store(redis.url)))
    reader.find("canvas")
    assert reader.text("#problem") == ""
    redis.client.flushall()
    reader.waits_for("There are no figures to show")
    assert (reader.all("canvas"), "Model version" in reader.text()) == ([], False)
    reader.check_legible("console-lost")

    stack.enter_context(open_store(redis.url, spec))
    reader.waits_for(NO_MODEL)
    assert (reader.all("canvas"), reader.text("#problem")) == ([], "")


@pytest.mark.parametrize(("token", "width"), [(None, DESK), ("secret", PHONE)])
def test_api_page_runs_an_example_behind_a_prefix_with_no_other_server(reader, serve, memory_store, token, width):
    url = serve(memory_store({"colour": {"id": 1}}), Access(token=token))
    with proxy(url, "/team/ranker") as (front, _):
        reader.open(f"{front}/docs", width)
        reader.waits_for("Look vectors up")
        if token:
            reader.find("button.authorize").click()
            reader.find(".modal-ux input").send_keys("guess\n")
            reader.waits_for("That token is wrong")
            reader.find(".modal-ux .modal-btn.auth").click()
            reader.find(".modal-ux input").send_keys(f"{token}\n")
            wait_until(lambda: "Press Authorize" not in reader.text())
            reader.find(".close-modal").click()
        reader.find("#operations-default-fids button").click()
        wait_until(lambda: "colour" in reader.find("textarea").get_property("value"))
        reader.find("button.execute").click()
        reader.waits_for(str(fid(1, "abc")), ".live-responses-table")
        reader.photograph(f"docs-{width}")
        loaded = reader.run("return performance.getEntriesByType('resource').map((entry) => entry.name)")
        assert (f"{front}/v1/fids" in loaded, [name for name in loaded if not name.startswith(front)]) == (True, [])
        assert (reader.run("return document.documentElement.scrollWidth"), reader.complaints()) == (width, [])

        reader.browser.get(f"{front}/")
        assert "unseen" in reader.explain("colour", "red")
        reader.browser.get(f"{front}/docs")
        reader.waits_for("Look vectors up")
        assert not token or reader.find("button.authorize.locked")
        reader.open("about:blank")


def test_page_of_many_long_names_and_odd_numbers_is_legible(reader):
    names = [f"{LONG}{number}" for number in range(30)]
    lines = [Line(name, [1, 2, 3], [number, None, float("nan")]) for number, name in enumerate(names)]
    narrow = [Line(names[0], [41_000, 43_000], [0.45001, 0.45002], "dots"), Line("none", [], [])]
    blocks = [
        Table([Column(f"heading {n}") for n in range(12)], [[names[0], *[123_456_789] * 11]], marked={0: "pick"}),
        LineChart("Many", Axis("x"), Axis("y"), lines),
        LineChart("Narrow", Axis("bytes", "bytes", log=True), Axis("loss"), narrow),
        LineChart("Wide", Axis("bytes", "bytes", log=True), Axis("y"), [Line("wide", [4e4, 9e6], [1, 2])]),
        LineChart("One point", Axis("x", log=True), Axis("y", "percent"), [Line("one", [0], [0.5])]),
    ]
    write_page(Path("page.html"), Page("Odd", [Section("All", blocks)]))
    reader.open(Path("page.html").absolute().as_uri())
    assert [name for name in [*names, "none (no data)"] if name not in reader.text()] == []
    reader.check_legible("odd")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train clicks.v2.csv --spec spec.toml", ["Log-loss", "base rate", "rows", f"soft buckets: {HOSTILE}"]),
        ("compare clicks.v2.csv --spec spec.toml --modes hash,tiered --budgets 5%,20% --model lr", ["against bytes"]),
        ("simulate ttl --rows 10000 --seeds 1", ["true probabilities", "expired", "bytes"]),
    ],
)
def test_report_opens_offline_and_keeps_users_text_as_text(reader, fidstore, command, words):
    pl.concat(ClickStream().chunks(12_000)).write_csv("clicks.v2.csv")
    encoder = "autodis" if command.startswith("train") else "log"
    slot = f'"{HOSTILE}" = {{ id = 2, column = "price", type = "number", encoder = "{encoder}" }}'
    Path("spec.toml").write_text(f'name = "{HOSTILE}"\nlabel = "click"\n[slots]\nitem_id = {{ id = 1 }}\n{slot}')
    fidstore(*command.split(), "--report", "report.html")
    reader.open(Path("report.html").absolute().as_uri())
    reader.check_legible(command.split()[0])
    assert [word for word in words if word not in reader.text()] == []
    assert reader.text("header .verdict")
    assert bool(reader.all("tr.marked")) != command.startswith("train")
    assert reader.all("img, link, [src]") == []
    assert reader.run("return JSON.parse(document.getElementById('runs').text)[0].curve.length") >= 3
