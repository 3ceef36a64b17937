"""The store's step, lookup and memory against FBGEMM's and TFRA's."""

import sys
import tempfile
from collections.abc import Iterable
from contextlib import nullcontext
from statistics import median

import numpy as np
import redis
import workload
from logs import CRITEO, real_logs
from machine import HERE, fresh_redis, peer_python, print_table, run_json

from fidstore.featurizer import Featurizer, rebatch
from fidstore.featurizer.files import read_batches

# Each is a script, whether it needs a Redis, and further arguments. Beside FBGEMM both sides use row-wise Adagrad,
# which is its fastest. TFRA has none, so beside it both use full Adagrad.
SYSTEMS = {
    "in memory, row-wise": ("fidstore", False, ["256MB", "rowwise_adagrad"]),
    "FBGEMM, 1 thread": ("fbgemm", False, ["1"]),
    "FBGEMM, 2 threads": ("fbgemm", False, ["2"]),
    "in memory": ("fidstore", False, []),
    "TFRA, cuckoo table": ("tfra", False, []),
    "Redis": ("fidstore", True, []),
    "TFRA on Redis": ("tfra", True, []),
    "Redis, cache a tenth of the table": ("fidstore", True, ["{tenth}"]),
}
PAIRS = [
    ("in memory, row-wise", "FBGEMM"),
    ("in memory", "TFRA, cuckoo table"),
    ("Redis", "TFRA on Redis"),
    ("Redis, cache a tenth of the table", "TFRA on Redis"),
]
_CACHED_ROW_BYTES = 176


def _run(batches: np.ndarray, name: str, on_redis: bool, more: list[str]) -> dict[str, float]:
    python = sys.executable if name == "fidstore" else peer_python(name)
    ids = len(np.unique(batches))
    more = [each.format(tenth=ids * _CACHED_ROW_BYTES // 10) for each in more]
    with tempfile.NamedTemporaryFile(suffix=".npy") as file, fresh_redis() if on_redis else nullcontext() as url:
        np.save(file.name, batches)
        before = url and _used_memory(url)
        times = run_json(python, HERE / f"step_{name}.py", url or "memory://", file.name, *more)
        return times | ({"bytes": (_used_memory(url) - before) / ids} if url else {})


def _used_memory(url: str) -> int:
    with redis.Redis.from_url(url) as client:
        return client.info()["used_memory"]


def _compare(workloads: Iterable[np.ndarray]) -> list[tuple[str, float, str, float]]:
    runs = [{title: _run(batches, *system) for title, system in SYSTEMS.items()} for batches in workloads]
    for run in runs:
        by_threads = [run["FBGEMM, 1 thread"], run["FBGEMM, 2 threads"]]
        run["FBGEMM"] = {work: min(each[work] for each in by_threads) for work in ("step", "lookup")}
    return [
        (f"{work}, {ours}", median(run[ours][work] for run in runs), peer, median(run[peer][work] for run in runs))
        for ours, peer in PAIRS
        for work in ("step", "lookup")
    ]


def main() -> None:
    found = _compare(map(workload.batches, range(3)))
    rows = [[work, f"{ours:.2f}", peer, f"{theirs:.2f}", f"{theirs / ours:.1f}x"] for work, ours, peer, theirs in found]
    print_table(["Work", "fidstore, ms", "Peer", "Peer, ms", "Speed"], rows)


def shapes() -> None:
    """One run of each."""
    slots = [feature.name for feature in CRITEO.features if feature.type == "text"]
    criteo = rebatch(read_batches(real_logs()[0].path, Featurizer(CRITEO, slots=slots)), workload.ROWS)
    real = np.array([batch.fids for batch in criteo if len(batch) == workload.ROWS])
    workloads = {
        "128 rows": workload.batches(7, 128, 900),
        "8,192 rows": workload.batches(8, 8192, 60),
        "Criteo's FIDs": real - (len(CRITEO.features) - len(slots) << 48),
    }
    found = [_compare([batches]) for batches in workloads.values()]
    rows = [
        [cells[0][0], cells[0][2], *(f"{theirs / ours:.1f}x" for _, ours, _, theirs in cells)]
        for cells in zip(*found, strict=True)
    ]
    print_table(["Work", "Peer", *workloads], rows)


def memory() -> None:
    batches = workload.batches(0)
    theirs = _run(batches, "tfra", True, [])["bytes"]
    rows = [["TFRA", f"{theirs:.0f}", ""]]
    for dtype in ("float32", "float16"):
        ours = _run(batches, "fidstore", True, ["256MB", "rowwise_adagrad", dtype])["bytes"]
        rows.append([f"fidstore, {dtype}", f"{ours:.0f}", f"{ours / theirs:.0%}"])
    print_table(["Store", "Redis bytes per ID", "Share"], rows)
