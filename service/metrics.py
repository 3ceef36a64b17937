"""Prometheus metrics. With several workers, counters add up through files, and the rest comes from the store."""

import os
import threading
from collections import Counter as Tallies
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ..common.arrays import Int64Array
from ..common.jit import kernel
from ..featurizer import FidstoreError, fid
from ..featurizer.fids.hashing import HASH_BITS, HASH_MASK
from ..featurizer.spec.spec import MAX_SLOT_ID
from ..store import Store
from ..store.sharded import ShardedStore

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_FLUSH_SECONDS = 0.25
_LATENCIES = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_ACTIVITY = {
    "looked_up": ("fidstore_cache_reads", "Keys that calls asked this process's table for."),
    "fetched": ("fidstore_cache_misses", "Of those, the keys fetched from the backend."),
    "read": ("fidstore_row_reads", "Distinct rows that each lookup read."),
    "unknown": ("fidstore_row_misses", "Of those, the rows that did not exist, and gave initial vectors."),
    "conflicts": ("fidstore_conflicts", "Appends that another writer came before, and that were computed again."),
}
_MISSING_HASH = fid(0, "")


class Meters:
    """Per-slot counts gather in an array, since a counter for each slot of each request would cost more than it."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._by_slot, self._flushed = np.zeros((MAX_SLOT_ID + 1, 2), np.int64), Tallies[str]()
        self.registry = CollectorRegistry()
        self.registry.register(_StoreCollector(store))
        own = None if SHARED_FOLDER in os.environ else self.registry
        if own is None:
            MultiProcessCollector(self.registry)
        latency = Histogram(
            "fidstore_request_seconds", "Time to answer.", ["route", "status"], registry=own, buckets=_LATENCIES
        )
        self._latency = cache(latency.labels)
        self._values = Counter("fidstore_values", "FIDs looked up.", ["slot"], registry=own)
        self._missing = Counter("fidstore_missing_values", "Of those, the missing values.", ["slot"], registry=own)
        self._activity = {key: Counter(name, text, registry=own) for key, (name, text) in _ACTIVITY.items()}
        self.count_values(np.zeros(0, np.int64))

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._latency(route, status).observe(seconds)

    def count_values(self, fids: Int64Array) -> None:
        with self._lock:
            _count(self._by_slot, fids, _MISSING_HASH)

    def flush(self) -> None:
        with self._lock:
            for name, slot in self._store.spec.slots.items():
                if slot.id is not None and self._by_slot[slot.id, 0]:
                    self._values.labels(name).inc(int(self._by_slot[slot.id, 0]))
                    self._missing.labels(name).inc(int(self._by_slot[slot.id, 1]))
                    self._by_slot[slot.id] = 0
            if isinstance(self._store, ShardedStore):
                activity = self._store.activity()
                for key, amount in (activity - self._flushed).items():
                    self._activity[key].inc(amount)
                self._flushed = activity

    @contextmanager
    def flushing(self) -> Iterator[None]:
        """A scrape reaches one worker, so each writes its counts out by itself."""
        stop = threading.Event()

        def keep_flushing() -> None:
            while not stop.wait(_FLUSH_SECONDS):
                self.flush()

        thread = threading.Thread(target=keep_flushing, name="fidstore-metrics", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


class _StoreCollector(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> list[Metric]:
        stats = None
        with suppress(FidstoreError):
            stats = self._store.stats()
        families = {
            "rows": GaugeMetricFamily("fidstore_rows", "Stored rows.", labels=["slot"]),
            "waiting": GaugeMetricFamily("fidstore_waiting", "FIDs below min_count.", labels=["slot"]),
            "bytes": GaugeMetricFamily("fidstore_bytes", "Bytes of keys and records.", labels=["slot"]),
            "expired": CounterMetricFamily("fidstore_expired_rows", "Rows erased by sweeps.", labels=["slot"]),
        }
        for key, family in families.items():
            totals = Tallies[str]()
            for region in stats.regions if stats else ():
                totals[",".join(region.slots)] += getattr(region, key)
            for slots, total in totals.items():
                family.add_metric([slots], total)
        return [
            GaugeMetricFamily("fidstore_store_up", "1 if the store answers.", stats is not None),
            *families.values(),
        ]


@kernel
def _count(by_slot: Int64Array, fids: Int64Array, missing_hash: int) -> None:
    for each in fids:
        by_slot[each >> HASH_BITS & MAX_SLOT_ID, 0] += 1
        by_slot[each >> HASH_BITS & MAX_SLOT_ID, 1] += each & HASH_MASK == missing_hash
