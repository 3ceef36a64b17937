"""/v1/predict on Redis, with the default model of EB-NeRD. One worker, and wrk with 8 connections.

It gives the rate against that of /v1/embeddings for the same requests, and what delays a request of one row.
"""

import json
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median

import httpx2
import polars as pl
from logs import real_logs
from machine import FIDSTORE, fresh_redis, print_table, run_seconds, service
from serving import JSON, requests_per_second

TRAINED_ROWS = 60_000
CANDIDATES = 200
LARGE_ROWS = 100_000
NOT_FEATURES = ["click", "impression_time", "impression_id", "session_id"]
_SAVE_LATENCIES = """
    function done(summary, latency, requests)
        local file = io.open([==[%s]==], "w")
        file:write(string.format("[%%d, %%d, %%d]", latency:percentile(50), latency:percentile(99), latency.max))
        file:close()
    end
"""


def _ratios(url: str, bodies: dict[str, dict], turns: int, seconds: int) -> None:
    table = []
    for title, body in bodies.items():
        rates: dict[str, list[float]] = {"predict": [], "embeddings": []}
        for _ in range(turns):
            for call, own in rates.items():
                own.append(requests_per_second(f"{url}/v1/{call}", body, JSON, seconds=seconds))
        predict, embeddings = map(median, rates.values())
        table.append([title, f"{predict:,.0f}", f"{embeddings:,.0f}", f"{predict / embeddings:.2f}"])
    print_table(["Request", "/v1/predict, requests/s", "/v1/embeddings", "Ratio"], table)


def _latencies(url: str, body: dict, seconds: int, folder: Path) -> list[str]:
    path = folder / "latencies.json"
    rate = requests_per_second(f"{url}/v1/predict", body, JSON, seconds=seconds, lua=_SAVE_LATENCIES % path)
    return [f"{rate:,.0f}", *(f"{microseconds / 1000:.1f}" for microseconds in json.loads(path.read_text()))]


@contextmanager
def _trainer_running(command: list[str]) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as trainer:
        try:
            assert any("AUC" in line for line in trainer.stderr), "the trainer did not start"
            yield
            assert trainer.poll() is None, "the trainer ended before the measurement did"
        finally:
            trainer.terminate()
            trainer.communicate()


@contextmanager
def _large_requests_running(url: str, rows: list[dict]) -> Iterator[None]:
    """Send them one after another."""
    content = json.dumps({"rows": rows}).encode()
    stop = threading.Event()
    statuses = []

    def keep_sending() -> None:
        while not stop.is_set():
            statuses.append(httpx2.post(f"{url}/v1/predict", content=content, timeout=120).status_code)

    thread = threading.Thread(target=keep_sending)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert set(statuses) == {200}, statuses


def main(turns: int = 3, seconds: int = 3, latency_seconds: int = 6, trained_rows: int = TRAINED_ROWS) -> None:
    news = real_logs()[1]
    examples = pl.read_csv(news.path, infer_schema=False)
    features = examples.drop(NOT_FEATURES)
    row = features.row(trained_rows - 1, named=True)
    articles = features["article_id"][:trained_rows].unique(maintain_order=True).tail(CANDIDATES)
    context = {column: value for column, value in row.items() if column != "article_id"}
    bodies = {
        "1 row": {"rows": [row]},
        f"{CANDIDATES} candidates and a context": {"rows": articles.to_frame().to_dicts(), "context": context},
    }
    with tempfile.TemporaryDirectory() as name, fresh_redis() as redis:
        folder = Path(name)
        examples[:trained_rows].write_csv(folder / "first.csv")
        # Twice over, two weeks apart, so that the trainer outlasts its measurement.
        times = pl.col("impression_time").str.to_datetime()
        rest = [examples[trained_rows:].with_columns(times + pl.duration(days=days)) for days in (0, 14)]
        pl.concat(rest).write_csv(folder / "rest.csv", datetime_format="%Y-%m-%d %H:%M:%S")
        where = ["--store", redis, "--name", "news"]
        run_seconds(*FIDSTORE, "train", folder / "first.csv", *news.options.split(), *where)
        with service(*where) as url:
            _ratios(url, bodies, turns, seconds)
            neighbours = {
                "Alone": nullcontext(),
                "Beside a running trainer": _trainer_running([*FIDSTORE, "train", f"{folder}/rest.csv", *where]),
                f"Beside requests of {LARGE_ROWS:,} rows": _large_requests_running(
                    url, features[:LARGE_ROWS].to_dicts()
                ),
            }
            table = []
            for title, neighbour in neighbours.items():
                with neighbour:
                    table.append([title, *_latencies(url, bodies["1 row"], latency_seconds, folder)])
    print_table(["1 row", "Requests/s", "Median, ms", "p99, ms", "Longest, ms"], table)


if __name__ == "__main__":
    main()
