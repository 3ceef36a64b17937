"""The page at /, and the calls that it makes."""

import secrets
from collections import Counter
from functools import lru_cache
from typing import Any

import orjson
from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from ..common.errors import NoModel
from ..store import Store
from . import schemas
from .metrics import Meters

_HISTORY_BLOB = "history"
_TIMED_ROUTES = ("POST /v1/embeddings", "POST /v1/gradients", "POST /v1/predict", "POST /v1/fids")


def add_console(api: APIRouter, store: Store, meters: Meters) -> None:
    @api.get("/", include_in_schema=False)
    def page() -> Response:
        from .report import PAGES  # drawing is slow to import, and serving does not need it

        nonce = secrets.token_urlsafe()
        policy = f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'unsafe-inline'; connect-src 'self'"
        headers = {"content-security-policy": f"{policy}; img-src blob: data:; frame-ancestors 'none'"}
        return HTMLResponse(PAGES.get_template("console.html").render(nonce=nonce), headers=headers)

    @api.get("/v1/overview")
    def overview() -> schemas.Overview:
        """What the console shows. Rates and latencies are since the service started, over all workers."""
        totals, buckets = _totals(meters)
        history = store.get_blob(_HISTORY_BLOB)
        return schemas.Overview(
            name=store.spec.name,
            columns=list(store.spec.example_row()),
            stats=store.stats(),
            cache_hit_rate=_hit_rate(totals, "fidstore_cache"),
            row_hit_rate=_hit_rate(totals, "fidstore_row"),
            median_seconds=_quantile(buckets, 0.5),
            p99_seconds=_quantile(buckets, 0.99),
            history_version=history.version if history else None,
        )

    @api.get("/v1/curve", response_class=Response, responses={200: {"content": {"image/svg+xml": {}}}})
    def curve() -> Response:
        """The newest trainer's log-loss over its examples."""
        if (history := store.get_blob(_HISTORY_BLOB)) is None:
            raise NoModel("No trainer has published yet.")
        return Response(
            _drawn(history.data), headers={"content-security-policy": "sandbox"}, media_type="image/svg+xml"
        )


@lru_cache(maxsize=1)
def _drawn(history: bytes) -> str:
    from .charts import over_time

    try:
        return over_time("Log-loss", [orjson.loads(history)], "log_loss").svg()
    except (ValueError, TypeError, KeyError, AttributeError):
        raise NoModel(f'The blob "{_HISTORY_BLOB}" is not one that a trainer published.') from None


def _totals(meters: Meters) -> tuple[Counter[str], Counter[float]]:
    meters.flush()
    totals: Any = Counter()
    buckets: Any = Counter()
    for sample in (sample for family in meters.registry.collect() for sample in family.samples):
        totals[sample.name] += sample.value
        if "le" in sample.labels and sample.labels["route"] in _TIMED_ROUTES:
            buckets[float(sample.labels["le"])] += sample.value
    return totals, buckets


def _hit_rate(totals: Counter[str], prefix: str) -> float | None:
    return 1 - totals[f"{prefix}_misses_total"] / reads if (reads := totals[f"{prefix}_reads_total"]) else None


def _quantile(buckets: Counter[float], share: float) -> float | None:
    """Return the bound of the histogram's bucket that it lies in."""
    everything = buckets[float("inf")]
    return min(
        (bound for bound, count in buckets.items() if count >= share * everything > 0 and bound < 1e9), default=None
    )
