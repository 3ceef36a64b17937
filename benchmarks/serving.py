"""/v1/embeddings on Redis against Feast's feature server: one worker each, and wrk with 8 connections."""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx2
import numpy as np
from machine import HERE, free_port, fresh_redis, peer_python, print_table, server

from fidstore.featurizer import Featurizer, Spec
from fidstore.store import open_store
from fidstore.store.http.arrow import ARROW

SPEC = Spec.for_columns([f"C{slot}" for slot in range(26)])
JSON = "application/json"


def _requests_per_second(url: str, body: dict, accept: str, folder: str) -> float:
    httpx2.post(url, json=body, headers={"accept": accept}, timeout=60).raise_for_status()
    script = Path(folder, "request.lua")
    headers = f'wrk.headers["content-type"] = "{JSON}"\nwrk.headers["accept"] = "{accept}"'
    script.write_text(f'wrk.method = "POST"\n{headers}\nwrk.body = [==[{json.dumps(body)}]==]\n')
    output = subprocess.check_output(["wrk", "-t1", "-c8", "-d5s", "--timeout", "10s", "-s", script, url], text=True)
    assert "Non-2xx" not in output, output
    httpx2.post(url, json=body, timeout=60)  # waits behind the requests that wrk left, which would slow the next turn
    return float(re.search(r"Requests/sec:\s*(\S+)", output)[1])


def main() -> None:
    values = np.random.default_rng(0).zipf(1.1, (100, 26)) % 10**6
    rows = [{f"C{slot}": f"{value:08x}" for slot, value in enumerate(row)} for row in values]
    cases, fids = [(1, JSON), (100, JSON), (100, ARROW)], Featurizer(SPEC)(rows).fids
    with tempfile.TemporaryDirectory() as folder, fresh_redis() as ours, fresh_redis() as theirs, ExitStack() as stack:
        with open_store(ours, SPEC) as store:
            store.update(fids, np.ones((len(fids), SPEC.dim)))
        np.save(Path(folder, "fids.npy"), np.unique(fids))
        url = f"http://127.0.0.1:{(port := free_port())}"
        stack.enter_context(
            server([sys.executable, "-m", "fidstore.cli", "serve", "--store", ours, "--port", port], url)
        )
        feast = f"http://127.0.0.1:{(port := free_port())}"
        command = [peer_python("feast"), HERE / "serve_feast.py", theirs, port, "fids.npy"]
        stack.enter_context(server(command, f"{feast}/health", folder))
        table = []
        for count, accept in cases:
            asked = {"features": ["rows:vector"], "entities": {"fid": Featurizer(SPEC)(rows[:count]).fids.tolist()}}
            calls = [
                (f"{url}/v1/embeddings", {"rows": rows[:count]}, accept),
                (f"{feast}/get-online-features", asked, JSON),
            ]
            rate, peer = np.median([[_requests_per_second(*call, folder) for call in calls] for _ in range(3)], axis=0)
            table.append(
                [count, "JSON" if accept == JSON else "Arrow", f"{rate:,.0f}", f"{peer:,.1f}", f"{rate / peer:.1f}x"]
            )
    print_table(["Rows", "Reply", "fidstore, requests/s", "Feast, JSON", "Speed"], table)
