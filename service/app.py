"""Puts the FastAPI app together.

A request passes through `protocol.py` (HTTP), `gate.py` (access and metrics) and `routes.py`. A batch call then goes
through `uploads.py` (its body), `dispatch.py` (a thread), `bodies.py` (parsing), `calls.py` or `model_calls.py`, and
`replies.py`. A prediction is scored in `scoring.py`. An impression or feedback then goes through `log_lane.py`.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from importlib.metadata import version

import prometheus_client
from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import PlainTextResponse

from ..store import Store
from . import openapi, problems, routes, schemas
from .access import Access
from .api_docs import add_api_docs
from .blobs import add_blob_calls
from .console import add_console
from .dispatch import Dispatcher
from .gate import Gate
from .json_body import compile_scanner
from .learning import Learning
from .metrics import Meters
from .model_calls import ModelCalls
from .shortcut import Shortcut
from .uploads import Uploads


def create_app(
    store: Store, access: Access | None = None, *, closes_store: bool = False, model: str | None = None
) -> FastAPI:
    """Return an app that serves an open store. With `closes_store`, it closes the store when it shuts down.

    `model` is the user's class that it may serve, as "package.module:Class". The published model is loaded now.
    """
    access = access or Access()
    meters = Meters(store)
    uploads = Uploads()
    dispatcher = Dispatcher(store)
    calls = ModelCalls(store, meters, model)
    calls.watcher.prepare()
    compile_scanner()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with (
            store if closes_store else nullcontext(),
            meters.flushing(),
            meters.traffic.sampling(),
            calls.watcher.watching(),
        ):
            yield

    app = FastAPI(
        title="fidstore",
        version=version("fidstore"),
        summary="Raw features to FIDs, FIDs to vectors, and gradients back.",
        openapi_url=None,  # `api_docs.py` serves it, and its page
        lifespan=lifespan,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # it would record paths, which hold FIDs
    )
    for kind in problems.EXPECTED:
        app.add_exception_handler(kind, problems.reply_to)

    api = APIRouter(responses=openapi.problems(problems.MEANINGS))
    batch_endpoints = routes.add_batch_calls(api, calls, uploads, dispatcher)
    routes.add_store_calls(api, store)
    add_blob_calls(api, store, uploads, dispatcher)
    add_console(api, store, meters, access, model)
    _add_monitoring(api, store, meters)
    app.include_router(api)
    add_api_docs(app, store, access)

    app.add_middleware(Shortcut, endpoints=batch_endpoints)
    app.add_middleware(Gate, store=store, access=access, meters=meters)  # the last added is the first to run
    return app


def _add_monitoring(api: APIRouter, store: Store, meters: Meters) -> None:
    @api.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """Prometheus metrics, of all workers together."""
        meters.flush()
        text = prometheus_client.generate_latest(meters.registry)
        return PlainTextResponse(text, media_type="text/plain; version=0.0.4")

    @api.get("/v1/learning")
    def learning() -> Learning:
        """How many rows wait and have been learned, and the health of the model and its learner."""
        return meters.health.read()

    @api.get("/healthz")
    async def healthz() -> schemas.Status:
        """The process is alive. It needs no token."""
        return schemas.Status(status="ok")

    @api.get("/readyz")
    def readyz() -> schemas.Status:
        """Every shard of the store answers, and has its data. It needs no token."""
        store.stats()
        return schemas.Status(status="ready")
