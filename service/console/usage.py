"""Latencies and hit rates, read back from the Prometheus metrics, so that they cover all workers."""

import math
from collections import defaultdict
from dataclasses import dataclass

from ..metrics import Meters

_TIMED_ROUTES = (
    "POST /v1/predict",
    "POST /v1/embeddings",
    "POST /v1/gradients",
    "POST /v1/fids",
    "POST /v1/impressions",
    "POST /v1/feedback",
)


class Latency:
    """A histogram. `within` has, for each bound in seconds, the number of calls that took no longer."""

    def __init__(self) -> None:
        self.within = defaultdict[float, float](float)

    @property
    def calls(self) -> int:
        return int(self.within[math.inf])

    def quantile(self, share: float) -> float | None:
        """Return the lowest bound that this share of the calls were within. It may be infinite."""
        calls = self.calls
        if not calls:
            return None
        return min(bound for bound, within in self.within.items() if within >= share * calls)


@dataclass(frozen=True)
class Usage:
    """All of it is since the service started. A rate is None until there has been a lookup."""

    latency: Latency
    by_route: dict[str, Latency]
    cache_hit_rate: float | None
    row_hit_rate: float | None


def read_usage(meters: Meters) -> Usage:
    meters.flush()
    totals = defaultdict[str, float](float)
    latency = Latency()
    by_route = {route: Latency() for route in _TIMED_ROUTES}
    for family in meters.counters.collect():
        for sample in family.samples:
            totals[sample.name] += sample.value
            if "le" in sample.labels and sample.labels["route"] in by_route:
                for histogram in (latency, by_route[sample.labels["route"]]):
                    histogram.within[float(sample.labels["le"])] += sample.value
    called = {route: histogram for route, histogram in by_route.items() if histogram.calls}
    return Usage(latency, called, _hit_rate(totals, "fidstore_cache"), _hit_rate(totals, "fidstore_row"))


def _hit_rate(totals: dict[str, float], prefix: str) -> float | None:
    reads = totals[f"{prefix}_reads_total"]
    return max(1 - totals[f"{prefix}_misses_total"] / reads, 0.0) if reads else None
