"""The FastAPI app, put together."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from importlib.metadata import version

import prometheus_client
from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import PlainTextResponse

from ..store import Store
from . import openapi, problems, routes, schemas
from .access import Access
from .calls import Calls
from .console import add_console
from .gate import Gate
from .metrics import Meters


def create_app(store: Store, access: Access | None = None, *, closes_store: bool = False) -> FastAPI:
    """Return an app that serves an open store."""
    access, meters = access or Access(), Meters(store)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with store if closes_store else ExitStack(), meters.flushing():
            yield

    summary = "Raw features to FIDs, FIDs to vectors, and gradients back."
    app = FastAPI(
        title="fidstore",
        version=version("fidstore"),
        summary=summary,
        redoc_url=None,
        lifespan=lifespan,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # it would record paths, which hold FIDs
    )
    for kind in problems.EXPECTED:
        app.add_exception_handler(kind, problems.problem)

    api = APIRouter(responses=openapi.problems(problems.MEANINGS))
    # Anyone may read the document, so behind a token it does not show the spec's columns.
    batch_calls = routes.add_batch_calls(api, Calls(store, meters), None if access.has_token else store.spec)
    app.add_middleware(Gate, access=access, meters=meters, batch_calls=batch_calls)
    routes.add_store_calls(api, store)
    add_console(api, store, meters)

    @api.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """Prometheus metrics, of all workers together."""
        meters.flush()
        return PlainTextResponse(
            prometheus_client.generate_latest(meters.registry), media_type="text/plain; version=0.0.4"
        )

    @api.get("/healthz")
    async def healthz() -> schemas.Status:
        """The process is alive. It needs no token."""
        return schemas.Status(status="ok")

    @api.get("/readyz")
    def readyz() -> schemas.Status:
        """The store answers. It needs no token."""
        store.stats()
        return schemas.Status(status="ready")

    app.include_router(api)
    if access.has_token:
        app.openapi()["security"] = [{"token": []}]
        app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app
