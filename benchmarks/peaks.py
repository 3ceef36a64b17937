"""The most memory that a writer and its Redis take while it writes without a pause."""

import json
import resource
import sys
from pathlib import Path

import numpy as np
import redis
import workload
from machine import fresh_redis, print_table, run_json

from fidstore.featurizer import Spec
from fidstore.store import open_store

SETUPS = {
    "the defaults": ("256MB", {}),
    "an 8 MB cache": ("8MB", {}),
    "a 2 MB budget, mode `qr`": ("256MB", {"mode": "qr", "budget": "2MB"}),
}


def main() -> None:
    table = []
    for title in SETUPS:
        with fresh_redis() as url:
            found = run_json(sys.executable, __file__, url, title)
        table.append([title, *(f"{found[key] / 1e6:.0f}" for key in ("writer", "peak", "rest"))])
    print_table(["Setup", "The writer grows by, MB", "Redis at its peak, MB", "Redis once compacted, MB"], table)


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def _write(url: str, title: str) -> None:
    cache, settings = SETUPS[title]
    spec = Spec.for_columns([f"C{slot}" for slot in range(len(workload.CARDINALITIES))], **settings)
    batches = workload.batches(0)
    gradients = workload.gradients(batches)
    with open_store(url, spec, cache=cache) as store, redis.Redis.from_url(url) as client:
        store.update(batches[0], np.zeros_like(gradients))  # which loads the kernels
        store.compact()
        before = most = _resident_bytes()
        for fids in batches:
            store.lookup(fids)
            store.update(fids, gradients)
            most = max(most, _resident_bytes())
        store.compact()
        info = client.info("memory")
    empty = info["used_memory_startup"]
    found = {"writer": most - before, "peak": info["used_memory_peak"] - empty, "rest": info["used_memory"] - empty}
    print(json.dumps(found))


if __name__ == "__main__":
    _write(*sys.argv[1:])
