"""Many rows on one Redis."""

import numpy as np
import redis
import workload
from machine import fresh_redis, print_table

from fidstore.featurizer import Spec
from fidstore.store import open_store


def sizes(count: int = 10_000_000) -> None:
    """Sixteen weights and row-wise Adagrad. Redis's slow log sees the filling, cold lookups, a sweep and a scan."""
    rows = []
    gradients = np.full((10_000, workload.DIM), 0.01, np.float32)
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
