"""Many writers, and many rows, on one Redis."""

import multiprocessing
import time
from typing import Any

import numpy as np
import redis
import workload
from machine import fresh_redis, print_table

from fidstore.featurizer import Spec
from fidstore.store import open_store

_SPEC = Spec.for_columns(["id"], optimizer={"kind": "sgd", "lr": 1.0}, init_scale=0.0)
_UPDATES = 2000


def _write(url: str, size: int, seed: int, start: Any, ends: Any) -> None:
    batches = (1 << 48) + np.random.default_rng(seed).integers(10 * size, size=(_UPDATES, size))
    gradients = -np.ones((size, _SPEC.dim), np.float32)
    with open_store(url) as store:
        store.update(batches[0], 0 * gradients)
        start.wait()
        for fids in batches:
            store.update(fids, gradients)
        ends.put(time.monotonic())


def writers() -> None:
    """Each writer makes 2,000 updates of overlapping rows, and the sum is checked."""
    processes, rows = multiprocessing.get_context("spawn"), []
    for size in (50, 2000):
        rates = []
        for count in (1, 4):
            with fresh_redis() as url:
                open_store(url, _SPEC).close()
                start, ends = processes.Barrier(count + 1), processes.Queue()
                group = [processes.Process(target=_write, args=[url, size, seed, start, ends]) for seed in range(count)]
                for process in group:
                    process.start()
                start.wait()
                started = time.monotonic()
                rates.append(count * _UPDATES / (max(ends.get() for _ in group) - started))
                for process in group:
                    process.join()
                with open_store(url) as store:
                    total = store.lookup((1 << 48) + np.arange(10 * size))[:, 0].sum(dtype=np.float64)
                assert total == count * _UPDATES * size
        rows.append([f"{size:,}", *(f"{rate:,.0f}" for rate in rates), f"{rates[1] / rates[0]:.0%}"])
    print_table(["FIDs in an update", "1 writer, updates/s", "4 writers together", "Share"], rows)


def sizes(count: int = 10_000_000) -> None:
    """Sixteen weights and row-wise Adagrad. Redis's slow log sees the filling, cold lookups, a sweep and a scan."""
    rows, gradients = [], np.full((10_000, workload.DIM), 0.01, np.float32)
    for dtype, total in (("float32", count), ("float16", count // 5)):
        with fresh_redis() as url, redis.Redis.from_url(url) as client:
            client.config_set("slowlog-log-slower-than", 2000, "slowlog-max-len", 100_000)
            before = client.info()["used_memory"]
            with open_store(url, Spec.for_columns(["id"], dtype=dtype, ttl="1d")) as store:
                for start in range(0, total, len(gradients)):
                    store.update((1 << 48) + start + np.arange(len(gradients)), gradients)
                for seed in range(20):
                    store.lookup((1 << 48) + np.random.default_rng(seed).integers(total, size=26_624))
                store.sweep()
            calls = client.info("commandstats")["cmdstat_evalsha"]["calls"]
            slow = np.array([entry["duration"] for entry in client.slowlog_get(100_000)]) / 1000
            client.slowlog_reset()
            per_row = (client.info()["used_memory"] - before) / total
        rows.append(
            [dtype, f"{total:,}", f"{per_row:.0f}", f"{slow.max(initial=0):.1f}", f"{(slow > 10).sum()} of {calls:,}"]
        )
    print_table(["dtype", "Rows", "Redis bytes per row", "Longest command, ms", "Commands over 10 ms"], rows)
