"""A table that grows to 20 million embedding rows in memory: the time of each step, and the memory per row.

Times of steps are the median, the 99th percentile and the maximum.
"""

import resource
import time

import numpy as np
from machine import print_table

from fidstore.featurizer import Spec
from fidstore.store import Store, open_store

BATCH = 10_000
TABLE_SIZES = (1_000_000, 20_000_000)
_GRADIENTS = np.full((BATCH, 16), 0.01, np.float32)


def main() -> None:
    random = np.random.default_rng(0)
    table = []
    with open_store("memory://", Spec.for_columns(["id"], ttl="1d")) as store:
        _step_ms(store, np.arange(BATCH))  # this step and sweep compile the kernels
        store.sweep()
        bytes_before = _peak_bytes()
        for size in TABLE_SIZES:
            new_ms = [_step_ms(store, start + np.arange(BATCH)) for start in range(len(store), size, BATCH)]
            known_ms = [_step_ms(store, random.integers(size, size=BATCH)) for _ in range(200)]
            started = time.perf_counter()
            store.sweep()
            sweep_seconds = time.perf_counter() - started
            row_bytes = (_peak_bytes() - bytes_before) / size
            steps = [_percentiles(new_ms), _percentiles(known_ms)]
            table.append([f"{size:,}", *steps, f"{sweep_seconds:.1f}", f"{row_bytes:.0f}"])
    print_table(["Rows", "New FIDs, ms", "Known FIDs, ms", "A sweep, s", "Process bytes per row"], table)


def _step_ms(store: Store, ids: np.ndarray) -> float:
    started = time.perf_counter()
    fids = (1 << 48) + ids
    store.lookup(fids)
    store.update(fids, _GRADIENTS)
    return 1000 * (time.perf_counter() - started)


def _percentiles(times: list[float]) -> str:
    return " / ".join(f"{each:.1f}" for each in np.percentile(times, [50, 99, 100]))


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
