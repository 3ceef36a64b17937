"""/v1/embeddings on Redis against Feast's feature server: one worker each, and wrk with 8 connections."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2
import numpy as np
from machine import HERE, free_port, fresh_redis, peer_python, print_table, server

from fidstore.featurizer import Featurizer, Spec
from fidstore.store import open_store
from fidstore.store.wire import ARROW

SPEC = Spec.for_columns([f"C{slot}" for slot in range(26)])
JSON = "application/json"


def _requests_per_second(url: str, body: dict, accept: str, folder: str) -> float:
    httpx2.post(url, json=body, headers={"accept": accept}, timeout=60).raise_for_status()
    script = Path(folder, "request.lua")
    headers = f'wrk.headers["content-type"] = "{JSON}"\nwrk.headers["accept"] = "{accept}"'
    script.write_text(f'wrk.method = "POST"\n{headers}\nwrk.body = [==[{json.dumps(body)}]==]\n')
    output = subprocess.check_output(["wrk", "-t1", "-c8", "-d5s", "--timeout", "10s", "-s", script, url], text=True)
    assert "Non-2xx" not in output, output
    return float(re.search(r"Requests/sec:\s*(\S+)", output)[1])


def main() -> None:
    values = np.random.default_rng(0).zipf(1.1, (100, 26)) % 10**6
    rows = [{f"C{slot}": f"{value:08x}" for slot, value in enumerate(row)} for row in values]
    cases, fids = [(1, JSON), (100, JSON), (100, ARROW)], Featurizer(SPEC)(rows).fids
    with tempfile.TemporaryDirectory() as folder:
        with fresh_redis() as redis:
            with open_store(redis, SPEC) as store:
                store.update(fids, np.ones((len(fids), SPEC.dim)))
            url = f"http://127.0.0.1:{(port := free_port())}"
            with server([sys.executable, "-m", "fidstore.cli", "serve", "--store", redis, "--port", port], url, folder):
                ours = [
                    _requests_per_second(f"{url}/v1/embeddings", {"rows": rows[:count]}, accept, folder)
                    for count, accept in cases
                ]
        with fresh_redis() as redis:
            np.save(Path(folder, "fids.npy"), np.unique(fids))
            url, theirs = f"http://127.0.0.1:{(port := free_port())}", {}
            with server(
                [peer_python("feast"), HERE / "serve_feast.py", redis, port, "fids.npy"], f"{url}/health", folder
            ):
                for count in (1, 100):
                    body = {
                        "features": ["rows:vector"],
                        "entities": {"fid": Featurizer(SPEC)(rows[:count]).fids.tolist()},
                    }
                    theirs[count] = _requests_per_second(f"{url}/get-online-features", body, JSON, folder)
    table = [
        [
            count,
            "JSON" if accept == JSON else "Arrow",
            f"{rate:,.0f}",
            f"{theirs[count]:,.1f}",
            f"{rate / theirs[count]:.1f}x",
        ]
        for (count, accept), rate in zip(cases, ours, strict=True)
    ]
    print_table(["Rows", "Reply", "fidstore, requests/s", "Feast, JSON", "Speed"], table)
