"""Drives Chromium as a reader would. With SCREENSHOTS naming a folder, pictures of the pages are left there."""

import os
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
from selenium import webdriver
from selenium.webdriver.support.select import Select

from ..servers import program, wait_until

DESK = 1200
PHONE = 390
_QUIET = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)
_FAULTS = """
const faults = [];
const root = document.documentElement;
if (root.scrollWidth > arguments[0]) faults.push(`the page is ${root.scrollWidth} wide`);
for (const element of document.querySelectorAll("main *")) {
  if (!element.checkVisibility() || element.matches("option")) continue;
  if (element.getBoundingClientRect().right > arguments[0]) faults.push(`out of sight: ${element.textContent}`);
  if (parseFloat(getComputedStyle(element).fontSize) < 12) faults.push(`small: ${element.textContent}`);
}
for (const holder of document.querySelectorAll(".table")) {
  if (holder.scrollWidth > holder.clientWidth) faults.push(`hidden columns: ${holder.textContent}`);
}
const colours = new Map();
for (const plot of document.querySelectorAll(".plot")) {
  const chart = Chart.getChart(plot.querySelector("canvas"));
  const fault = (text) => faults.push(`${plot.ariaLabel}: ${text}`);
  if (chart.width > plot.clientWidth || chart.chartArea.width < 150) fault("it does not fit");
  const isLine = chart.config.type === "line";
  for (const scale of isLine ? [chart.scales.x, chart.scales.y] : [chart.scales.x]) {
    const labels = new Set(scale.ticks.map((tick) => tick.label).filter((label) => /\\d/.test(label)));
    if (labels.size < 2 || labels.size < scale.ticks.length) fault(`an axis has the numbers ${[...labels]}`);
  }
  const boxes = chart.scales.x.ticks.map(({ value, label }) => [chart.scales.x.getPixelForValue(value), label]);
  chart.ctx.font = Chart.helpers.toFont(Chart.defaults.font).string;
  const room = ([left, one], [right, other]) => right - left - chart.ctx.measureText(one + other).width / 2;
  if (boxes.slice(1).some((box, index) => room(boxes[index], box) < 2)) fault("the axis's numbers collide");
  if (!isLine) continue;
  const lines = chart.data.datasets;
  if (new Set(lines.map((line) => line.borderColor)).size < lines.length) fault("lines share a colour");
  for (const { label, borderColor } of lines) {
    if ((colours.get(label) ?? borderColor) !== borderColor) fault(`${label} changes colour`);
    colours.set(label, borderColor);
  }
}
return faults;
"""


class Reader:
    def __init__(self, browser):
        self.browser = browser
        self.run = browser.execute_script

    def open(self, url, width=DESK):
        self.browser.get("about:blank")
        self.complaints()
        self.resize(width)
        self.browser.get(url)

    def resize(self, width, height=800):
        self.width = width
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width == PHONE}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def find(self, selector):
        return wait_until(lambda: [each for each in self.all(selector) if each.is_displayed()])[0]

    def text(self, selector="body"):
        """Return what can be seen of an element."""
        script = "const it = document.querySelector(arguments[0]); return it?.checkVisibility() && it.innerText"
        return self.run(script, selector) or ""

    def waits_for(self, text, selector="body"):
        with suppress(AssertionError):
            wait_until(lambda: text in self.text(selector), 60)
        assert text in self.text(selector)

    def explain(self, slot, *values):
        Select(self.find("#slot")).select_by_index(self.slots().index(slot))
        for field, value in zip(self.all("#values input"), values, strict=True):
            field.clear()
            field.send_keys(value)
        self.run("document.getElementById('explained').replaceChildren()")
        self.find("#ask button").click()
        return wait_until(lambda: self.text("#explained") or self.text("#refusal"))

    def slots(self):
        return self.run("return [...document.querySelectorAll('#slot option')].map((option) => option.textContent)")

    def complaints(self):
        """Return script errors and breaches of the page's policy since the last call."""
        return [entry["message"] for entry in self.browser.get_log("browser") if entry["source"] != "network"]

    def check_legible(self, name):
        """Check the open page at a desk's width and at a phone's."""
        for width in (DESK, PHONE):
            self.resize(width)
            with suppress(AssertionError):  # charts follow a change of size in a later frame
                wait_until(lambda: not self.run(_FAULTS, self.width), 10)
            self.photograph(f"{name}-{width}")
            assert self.run(_FAULTS, width) == []
        assert self.complaints() == []

    def photograph(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            self.resize(self.width, self.run("return document.documentElement.scrollHeight"))
            self.browser.save_screenshot(f"{folder}/{name}.png")
            self.resize(self.width)


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    for flag in [*_QUIET.split(), "hide-scrollbars", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as browser:
        yield Reader(browser)


@contextmanager
def proxy(service_url, prefix=""):
    """Serve a service under a path prefix. Give the URL, and an event: while it is clear, no request is answered."""
    answering = threading.Event()
    answering.set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answering.wait()
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            reply = httpx2.Response(404)
            if self.path.startswith(f"{prefix}/"):
                path = self.path.removeprefix(prefix)
                reply = client.request(self.command, path, content=body, headers=self.headers.items())
            with suppress(ConnectionError):  # the page has given up
                self.send_response(reply.status_code)
                for header in reply.headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply.content)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with httpx2.Client(base_url=service_url, timeout=60) as client:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}", answering
        finally:
            answering.set()
            server.shutdown()
            server.server_close()
