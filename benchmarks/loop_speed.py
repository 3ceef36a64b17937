"""What recording an impression costs /v1/predict on Redis. One worker; wrk calls it on 8 connections."""

import json
import secrets
from statistics import median

import httpx2
import numpy as np
from machine import fresh_redis, print_table, service
from serving import JSON, requests_per_second

from fidstore.ctr import PublishingTrainer
from fidstore.featurizer import Spec
from fidstore.store import open_store

COLUMNS = [f"C{slot}" for slot in range(26)]
CONTEXT_COLUMNS = 13
TURNS = 3
SECONDS = 4


def _examples(count: int) -> list[dict]:
    values = np.random.default_rng(0).zipf(1.1, (count, len(COLUMNS))) % 10**6
    return [{column: f"{value:08x}" for column, value in zip(COLUMNS, row, strict=True)} for row in values]


def _train(url: str) -> None:
    spec = Spec.from_dict(Spec.for_columns(COLUMNS).to_dict() | {"label": "click", "join_window": "10m"})
    with open_store(url, spec) as store, PublishingTrainer(store) as trainer:
        trainer.learn([row | {"click": int(number % 10 == 0)} for number, row in enumerate(_examples(1000))])


def _bodies() -> dict[str, dict]:
    examples = _examples(200)
    context = {column: examples[0][column] for column in COLUMNS[:CONTEXT_COLUMNS]}
    candidates = [{column: row[column] for column in COLUMNS[CONTEXT_COLUMNS:]} for row in examples]
    return {
        "1 row": {"rows": examples[:1]},
        "200 candidates with a context, the top 10 recorded": {"rows": candidates, "context": context, "top": 10},
        "200 candidates with a context, all recorded": {"rows": candidates, "context": context},
    }


def _with_fresh_ids(body: dict) -> str:
    """Return Lua that gives each request an id of its own."""
    start = f'{{"id": "{secrets.token_hex(8)}-'
    end = f'", {json.dumps(body)[1:]}'
    return f"""
        local sent = 0
        function request()
            sent = sent + 1
            return wrk.format(nil, nil, nil, [==[{start}]==] .. sent .. [==[{end}]==])
        end
    """


def _rates(body: dict, turns: int, seconds: int) -> tuple[float, float]:
    """Return the requests a second without and with an id. The log starts empty, so it stays below its cap."""
    with fresh_redis() as redis:
        _train(redis)
        with service("--store", redis) as url:
            predict = f"{url}/v1/predict"
            plain = []
            recorded = []
            for _ in range(turns):
                plain.append(requests_per_second(predict, body, JSON, seconds=seconds))
                recorded.append(requests_per_second(predict, body, JSON, seconds=seconds, lua=_with_fresh_ids(body)))
            learning = httpx2.get(f"{url}/v1/learning", timeout=60).json()
    rows_sent = sum(recorded) * seconds * body.get("top", len(body["rows"]))
    assert learning["waiting"] >= 0.9 * rows_sent and not learning["lost"], learning
    return median(plain), median(recorded)


def main(turns: int = TURNS, seconds: int = SECONDS) -> None:
    table = []
    for title, body in _bodies().items():
        plain, recorded = _rates(body, turns, seconds)
        table.append([title, f"{plain:,.0f}", f"{recorded:,.0f}", f"{recorded / plain:.0%}"])
    print_table(["Request", "Requests/s", "With an id", "Kept"], table)
