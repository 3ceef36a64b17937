"""Prometheus metrics. With several workers, counters add up through files, and the rest comes from the store."""

import collections
import os
import threading
from contextlib import AbstractContextManager, suppress
from functools import cache

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ..common.arrays import Int64Array
from ..common.jit import kernel
from ..common.periodic import periodically
from ..featurizer import Batch, FidstoreError, fid
from ..featurizer.fids.hashing import HASH_BITS, HASH_MASK
from ..featurizer.spec.slot import MAX_SLOT_ID
from ..store import Store
from ..store.sharded import ShardedStore
from .learning import Health
from .traffic import Traffic

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_FLUSH_SECONDS = 0.25
_LATENCIES = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_ACTIVITY = {
    "looked_up": ("fidstore_cache_reads", "Keys that calls asked this process's cache for."),
    "fetched": ("fidstore_cache_misses", "Of those, the keys fetched from the backend."),
    "read": ("fidstore_row_reads", "Distinct embedding rows that each lookup read."),
    "unknown": ("fidstore_row_misses", "Of those, the rows that did not exist, and gave initial vectors."),
    "conflicts": ("fidstore_conflicts", "Updates computed again, because another writer committed first."),
}
_MISSING_HASH = fid(0, "")


class Meters:
    """Owns a worker's metrics. Threads may share one.

    A Prometheus counter for each slot of each request would cost more than the request. So those counts gather in
    `_by_slot`, under the lock, and `flush` moves them to the counters.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._by_slot = np.zeros((MAX_SLOT_ID + 1, 2), np.int64)  # FIDs looked up, and missing values among them
        self._flushed_activity = collections.Counter[str]()
        self.registry = CollectorRegistry()
        self.registry.register(_StoreCollector(store))
        self.traffic = Traffic(store)
        self.health = Health(store, self.traffic)
        self.registry.register(self.health)
        self.counters = CollectorRegistry()
        """The part of `registry` that can be read without a call to the store."""
        self.registry.register(self.counters)
        registry = self.counters
        if SHARED_FOLDER in os.environ:  # the counters write to files, which this collector adds up
            MultiProcessCollector(self.counters)
            registry = None
        latency = Histogram(
            "fidstore_request_seconds", "Time to answer.", ["route", "status"], registry=registry, buckets=_LATENCIES
        )
        self._latency = cache(latency.labels)
        self._values = Counter("fidstore_values", "FIDs looked up.", ["slot"], registry=registry)
        self._missing = Counter("fidstore_missing_values", "Of those, the missing values.", ["slot"], registry=registry)
        self._activity = {key: Counter(name, text, registry=registry) for key, (name, text) in _ACTIVITY.items()}
        self._predicted = Counter("fidstore_predicted_rows", "Rows predicted; with top, the best.", registry=registry)
        self._clicks = Counter("fidstore_predicted_clicks", "The sum of their probabilities.", registry=registry)
        self.unrecorded = Counter("fidstore_unrecorded_rows", "Rows shown, but not recorded.", registry=registry)
        self.count_values(np.zeros(0, np.int64))  # compiles the kernel ahead of the first request

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._latency(route, status).observe(seconds)

    def count_values(self, fids: Int64Array) -> None:
        with self._lock:
            _count(self._by_slot, fids, _MISSING_HASH)

    def count_prediction(self, batch: Batch, shown_probabilities: np.ndarray) -> None:
        expected_clicks = float(shown_probabilities.sum())
        self.count_values(batch.fids)
        self._predicted.inc(len(shown_probabilities))
        self._clicks.inc(max(0.0, expected_clicks))  # a counter cannot fall, and the values of "mse" may be negative
        self.traffic.add(batch, len(shown_probabilities), expected_clicks)

    def flush(self) -> None:
        """Bring the Prometheus counters up to date."""
        with self._lock:
            for name, slot in self._store.spec.slots.items():
                if slot.id is not None and self._by_slot[slot.id, 0]:
                    values, missing = self._by_slot[slot.id].tolist()
                    self._values.labels(name).inc(values)
                    self._missing.labels(name).inc(missing)
                    self._by_slot[slot.id] = 0
            if isinstance(self._store, ShardedStore):
                activity = self._store.activity()
                for key, amount in (activity - self._flushed_activity).items():
                    self._activity[key].inc(amount)
                self._flushed_activity = activity

    def flushing(self) -> AbstractContextManager[None]:
        """Flush in the background. A scrape reaches only one worker, and reads the others' counts from files."""
        return periodically(_FLUSH_SECONDS, self.flush, name="fidstore-metrics")


class _StoreCollector(Collector):
    """Reads the store's stats at each scrape."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> list[Metric]:
        stats = None
        with suppress(FidstoreError):
            stats = self._store.stats()
        families = {
            "rows": GaugeMetricFamily("fidstore_rows", "Stored embedding rows.", labels=["slot"]),
            "waiting": GaugeMetricFamily("fidstore_waiting", "FIDs below min_count.", labels=["slot"]),
            "bytes": GaugeMetricFamily("fidstore_bytes", "Bytes of keys and records.", labels=["slot"]),
            "expired": CounterMetricFamily("fidstore_expired_rows", "Rows erased by sweeps.", labels=["slot"]),
        }
        for key, family in families.items():
            totals = collections.Counter[str]()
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
        slot_id = (each >> HASH_BITS) & MAX_SLOT_ID
        by_slot[slot_id, 0] += 1
        if (each & HASH_MASK) == missing_hash:
            by_slot[slot_id, 1] += 1
