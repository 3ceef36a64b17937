"""/v1/embeddings on Redis against Feast's feature server. Each has one worker, and wrk calls it on 8 connections."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx2
import numpy as np
from machine import HERE, free_port, fresh_redis, peer_python, print_table, server, service

from fidstore.featurizer import Featurizer, Spec
from fidstore.store import open_store
from fidstore.store.http.arrow import ARROW

SPEC = Spec.for_columns([f"C{slot}" for slot in range(26)])
JSON = "application/json"
CASES = [(1, JSON), (100, JSON), (100, ARROW)]  # the examples in a request, and the type of the reply


def requests_per_second(
    url: str, body: dict, accept: str, connections: int = 8, seconds: int = 5, lua: str = ""
) -> float:
    """`lua` is added to wrk's script."""
    httpx2.post(url, json=body, headers={"accept": accept}, timeout=60).raise_for_status()
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "request.lua")
        script.write_text(
            'wrk.method = "POST"\n'
            f'wrk.headers["content-type"] = "{JSON}"\n'
            f'wrk.headers["accept"] = "{accept}"\n'
            f"wrk.body = [==[{json.dumps(body)}]==]\n{lua}"
        )
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", "-s", script, url]
        output = subprocess.check_output(command, text=True)
    assert "Non-2xx" not in output, output
    httpx2.post(url, json=body, timeout=60)  # waits for the requests that wrk left, which would slow the next run
    return float(re.search(r"Requests/sec:\s*(\S+)", output)[1])


@contextmanager
def _fidstore_with(fids: np.ndarray) -> Iterator[str]:
    with fresh_redis() as redis:
        with open_store(redis, SPEC) as store:
            store.update(fids, np.ones((len(fids), SPEC.dim)))
        with service("--store", redis) as url:
            yield f"{url}/v1/embeddings"


@contextmanager
def _feast_with(fids: np.ndarray) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder, fresh_redis() as redis:
        np.save(Path(folder, "fids.npy"), np.unique(fids))
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        with server([peer_python("feast"), HERE / "serve_feast.py", redis, port, "fids.npy"], f"{url}/health", folder):
            yield f"{url}/get-online-features"


def main() -> None:
    featurizer = Featurizer(SPEC)
    values = np.random.default_rng(0).zipf(1.1, (100, 26)) % 10**6
    examples = [{f"C{slot}": f"{value:08x}" for slot, value in enumerate(row)} for row in values]
    fids = featurizer(examples).fids

    table = []
    with _fidstore_with(fids) as fidstore_url, _feast_with(fids) as feast_url:
        for count, accept in CASES:
            feast_body = {"features": ["rows:vector"], "entities": {"fid": featurizer(examples[:count]).fids.tolist()}}
            fidstore_rates = []
            feast_rates = []
            for _ in range(3):
                fidstore_rates.append(requests_per_second(fidstore_url, {"rows": examples[:count]}, accept))
                feast_rates.append(requests_per_second(feast_url, feast_body, JSON))
            rate = median(fidstore_rates)
            feast_rate = median(feast_rates)
            reply = "JSON" if accept == JSON else "Arrow"
            table.append([count, reply, f"{rate:,.0f}", f"{feast_rate:,.1f}", f"{rate / feast_rate:.1f}x"])
    print_table(["Rows", "Reply", "fidstore, requests/s", "Feast, JSON", "Speed"], table)
