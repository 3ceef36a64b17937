"""The batches that every system is timed on. It needs NumPy alone, since peers run in environments of their own."""

import json
import time
from collections.abc import Callable

import numpy as np

# The number of distinct values in each categorical column of Criteo's Display Advertising Challenge.
CARDINALITIES = (
    *(1460, 583, 10131227, 2202608, 305, 24, 12517, 633, 3, 93145, 5683, 8351593, 3194),
    *(27, 14992, 5461306, 10, 5652, 2173, 4, 7046547, 18, 15, 286181, 105, 142572),
)
DIM = 16
ROWS = 1024
RANK_ROWS = 1000
RANK_BATCHES = 250  # for each rank or writer, of which the first are not timed
RANK_WARM_UP = 50


def batches(seed: int, rows: int = ROWS, count: int = 300) -> np.ndarray:
    """Return `count` batches of FIDs, shape (count, slots * rows), in slot order. Each slot's values are Zipf(1.1)."""
    random = np.random.default_rng(seed)
    ranks = np.empty((count, len(CARDINALITIES), rows), np.int64)
    for slot, cardinality in enumerate(CARDINALITIES):
        cumulative = np.cumsum(np.arange(1, cardinality + 1) ** -1.1)
        ranks[:, slot] = np.searchsorted(cumulative, random.random((count, rows)) * cumulative[-1])
    hashes = ((ranks.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(16)
    slot_bits = np.arange(1, len(CARDINALITIES) + 1)[:, None] << 48
    fids = slot_bits | hashes.astype(np.int64)
    return fids.reshape(count, -1)


def gradients(fids: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).normal(0, 0.1, (fids.shape[1], DIM)).astype(np.float32)


def measure(step: Callable, lookup: Callable, settle: Callable, inputs: list) -> None:
    """Print mean milliseconds per batch as JSON. `settle` finishes background work, which counts towards the steps."""
    warm_up = inputs[: len(inputs) // 3]
    timed = inputs[len(inputs) // 3 :]
    for fids in warm_up:
        step(fids)
    settle()
    started = time.perf_counter()
    for fids in timed:
        step(fids)
    settle()
    stepped = time.perf_counter()
    for fids in timed:
        lookup(fids)
    seconds = {"step": stepped - started, "lookup": time.perf_counter() - stepped}
    print(json.dumps({work: 1000 * each / len(timed) for work, each in seconds.items()}))


def measure_rank(step: Callable, inputs: list, barrier: Callable) -> None:
    """Time one rank of several. It prints a line when it is warm and waits for one, and then prints its seconds."""
    for fids in inputs[:RANK_WARM_UP]:
        step(fids)
    barrier()
    print("warm", flush=True)
    input()
    started = time.perf_counter()
    cpu_started = time.process_time()
    for fids in inputs[RANK_WARM_UP:]:
        step(fids)
    print(json.dumps({"wall": time.perf_counter() - started, "cpu": time.process_time() - cpu_started}), flush=True)
    input()
