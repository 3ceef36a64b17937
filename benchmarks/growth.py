"""A table that grows to 20 million rows in memory: the time of each step, and the memory of a row."""

import resource
import time

import numpy as np
from machine import print_table

from fidstore.featurizer import Spec
from fidstore.store import open_store

BATCH = 10_000


def main() -> None:
    rows, random, gradients = [], np.random.default_rng(0), np.full((BATCH, 16), 0.01, np.float32)
    with open_store("memory://", Spec.for_columns(["id"], ttl="1d")) as store:

        def step(numbers: np.ndarray) -> float:
            started, fids = time.perf_counter(), (1 << 48) + numbers
            store.lookup(fids)
            store.update(fids, gradients)
            return 1000 * (time.perf_counter() - started)

        step(np.arange(BATCH)), store.sweep()
        before = _peak_bytes()
        for total in (1_000_000, 20_000_000):
            growing = [step(start + np.arange(BATCH)) for start in range(len(store), total, BATCH)]
            known = [step(random.integers(total, size=BATCH)) for _ in range(200)]
            started = time.perf_counter()
            store.sweep()
            cells = [
                " / ".join(f"{each:.1f}" for each in np.percentile(own, [50, 99, 100])) for own in (growing, known)
            ]
            swept, size = time.perf_counter() - started, (_peak_bytes() - before) / total
            rows.append([f"{total:,}", *cells, f"{swept:.1f}", f"{size:.0f}"])
    print_table(["Rows", "New FIDs, ms", "Known FIDs, ms", "A sweep, s", "Process bytes per row"], rows)


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
