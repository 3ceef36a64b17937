"""The console and the reports, in Chromium. With SCREENSHOTS naming a folder, pictures of them are left there."""

import os
from pathlib import Path

import polars as pl
import pytest
from selenium import webdriver

from fidstore.featurizer import fid
from fidstore.service import Access
from fidstore.service.server import serving
from fidstore.simulation import ClickStream
from fidstore.store import open_store

from ..servers import program, wait_until

pytestmark = pytest.mark.browser
HOSTILE = "</text></script><img src=x onerror=document.title='run'> $x^$"
QUIET = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in [*QUIET.split(), "window-size=1200,900", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as browser:
        yield browser


def find(browser, selector):
    return browser.find_element("css selector", selector)


def photograph(browser, name):
    if folder := os.environ.get("SCREENSHOTS"):
        browser.set_window_size(1200, browser.execute_script("return document.body.scrollHeight") + 160)
        browser.save_screenshot(f"{folder}/{name}.png")


def explain(browser, column, value):
    next(option for option in browser.find_elements("css selector", "option") if option.text == column).click()
    find(browser, "#value").send_keys(value)
    find(browser, "#ask button").click()
    return wait_until(lambda: find(browser, "#explained").text or find(browser, "#refusal").text)


def test_console_shows_the_store_the_trainer_and_a_value(browser, fidstore):
    with open_store("memory://", ClickStream().spec()) as store, serving(store) as url:
        fidstore("simulate", "--rows", 60_000, "--store", url)
        browser.get(url)
        wait_until(lambda: find(browser, "#curve").get_property("naturalWidth"))
        assert find(browser, "#rows").text == f"{len(store):,}"
        assert ("ms" in find(browser, "#p50").text, "%" in find(browser, "#known").text) == (True, True)
        assert f'"phone" {fid(4, "phone")} trained' in explain(browser, "device", "phone")
        photograph(browser, "console")


def test_console_asks_for_the_token_and_keeps_users_text_as_text(browser, memory_store):
    with serving(memory_store({HOSTILE: {"id": 1}}, name=HOSTILE), Access(read_token="secret")) as url:
        browser.get(url)
        wait_until(lambda: find(browser, "#token").is_displayed())
        assert HOSTILE not in find(browser, "body").text
        find(browser, "#token").send_keys("secret\n")
        wait_until(lambda: HOSTILE in find(browser, "#slots").text)
        assert explain(browser, HOSTILE, HOSTILE).count(HOSTILE) == 2
        assert (browser.title, len(browser.find_elements("css selector", "img"))) == ("fidstore", 1)


@pytest.mark.parametrize(
    ("command", "titles"),
    [
        ("train clicks.csv --spec spec.toml", ["Log-loss", "Observed click rate", "Stored rows", "soft buckets"]),
        ("compare clicks.csv --spec spec.toml --modes hash,tiered --budgets 5%,20%", ["Log-loss against bytes"]),
        ("simulate ttl --rows 20000 --seeds 1", ["true probabilities", "Rows born and expired", "Stored bytes"]),
    ],
)
def test_report_opens_offline_and_keeps_users_text_as_text(browser, fidstore, command, titles):
    pl.concat(ClickStream().chunks(12_000)).write_csv("clicks.csv")
    slot = f'"{HOSTILE}" = {{ id = 2, column = "price", type = "number", encoder = "autodis" }}'
    Path("spec.toml").write_text(f'name = "{HOSTILE}"\nlabel = "click"\n[slots]\nitem_id = {{ id = 1 }}\n{slot}')
    fidstore(*command.split(), "--report", "report.html")
    browser.get(Path("report.html").absolute().as_uri())
    text = find(browser, "body").text
    assert [title for title in titles if title not in text] == []
    assert browser.find_elements("css selector", "img, link, [src]") == []
    assert browser.execute_script("return JSON.parse(document.getElementById('runs').text)[0].curve.length") > 3
    assert (HOSTILE in text) == command.startswith("train")
    photograph(browser, command.split()[0])
