"""The page at /, and the calls that it makes."""

import asyncio
import math
import secrets
from collections import defaultdict

import orjson
from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from ..common.errors import NoModel
from ..ctr.blobs import HISTORY_BLOB
from ..store import Store
from . import schemas
from .metrics import Meters

_MAX_HISTORY_BYTES = 5_000_000  # far more than a trainer writes; parsing and drawing hold the GIL
_TIMED_ROUTES = ("POST /v1/embeddings", "POST /v1/gradients", "POST /v1/predict", "POST /v1/fids")


def add_console(api: APIRouter, store: Store, meters: Meters) -> None:
    history = _History(store)

    @api.get("/", include_in_schema=False)
    def page() -> Response:
        from .report import PAGES  # drawing is slow to import, and serving does not need it

        nonce = secrets.token_urlsafe()
        policy = f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'unsafe-inline'; connect-src 'self'"
        headers = {"content-security-policy": f"{policy}; img-src blob: data:; frame-ancestors 'none'"}
        return HTMLResponse(PAGES.get_template("console.html").render(nonce=nonce), headers=headers)

    @api.get("/v1/overview")
    async def overview() -> schemas.Overview:
        """What the console shows. Rates and latencies are since the service started, over all workers."""
        async with history.lock:
            return await run_in_threadpool(_overview, store, meters, history)

    @api.get("/v1/curve", response_class=Response, responses={200: {"content": {"image/svg+xml": {}}}})
    async def curve() -> Response:
        """The newest trainer's log-loss over its examples."""
        async with history.lock:
            svg = await run_in_threadpool(history.svg)
        return Response(svg, headers={"content-security-policy": "sandbox"}, media_type="image/svg+xml")


class _History:
    """Keeps the trainer's history blob and its chart until the blob changes. Hold `lock` while using it."""

    def __init__(self, store: Store) -> None:
        self.lock = asyncio.Lock()
        self._store = store
        self._tag = ""
        self._data = b""
        self._svg: str | None = None

    def refresh(self) -> int | None:
        """Return the newest version, or None if no trainer has published."""
        blob = self._store.get_blob(HISTORY_BLOB, unless_tag=self._tag)
        if blob is None:
            return None
        if blob.tag != self._tag:
            self._tag = blob.tag
            self._data = blob.data if len(blob.data) <= _MAX_HISTORY_BYTES else b""
            self._svg = None
        return blob.version

    def svg(self) -> str:
        from .old_charts import over_time

        if self.refresh() is None:
            raise NoModel("No trainer has published yet.")
        if self._svg is None:
            try:
                self._svg = over_time("Log-loss", [orjson.loads(self._data)], "log_loss").svg()
            except (ValueError, TypeError, KeyError, AttributeError):
                raise NoModel(f'The blob "{HISTORY_BLOB}" is not one that a trainer published.') from None
        return self._svg


def _overview(store: Store, meters: Meters, history: _History) -> schemas.Overview:
    totals, buckets = _read_metrics(meters)
    return schemas.Overview(
        name=store.spec.name,
        columns=list(store.spec.example_row()),
        stats=store.stats(),
        cache_hit_rate=_hit_rate(totals, "fidstore_cache"),
        row_hit_rate=_hit_rate(totals, "fidstore_row"),
        median_seconds=_quantile(buckets, 0.5),
        p99_seconds=_quantile(buckets, 0.99),
        history_version=history.refresh(),
    )


def _read_metrics(meters: Meters) -> tuple[dict[str, float], dict[float, float]]:
    """Return the total of each metric, and for each bound of latency the number of batch calls within it."""
    meters.flush()
    totals = defaultdict[str, float](float)
    buckets = defaultdict[float, float](float)
    for family in meters.registry.collect():
        for sample in family.samples:
            totals[sample.name] += sample.value
            if "le" in sample.labels and sample.labels["route"] in _TIMED_ROUTES:
                buckets[float(sample.labels["le"])] += sample.value
    return totals, buckets


def _hit_rate(totals: dict[str, float], prefix: str) -> float | None:
    reads = totals[f"{prefix}_reads_total"]
    return 1 - totals[f"{prefix}_misses_total"] / reads if reads else None


def _quantile(buckets: dict[float, float], share: float) -> float | None:
    """Return the lowest bound that this share of the calls were within, or None if there is none."""
    calls = buckets[math.inf]
    if not calls:
        return None
    bounds = [bound for bound, within in buckets.items() if within >= share * calls and bound != math.inf]
    return min(bounds, default=None)
