"""The FastAPI app, put together."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from importlib.metadata import version
from typing import Any

import prometheus_client
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..featurizer import FidstoreError, InputError, LimitError
from ..featurizer.errors import NoModel
from ..store import Store, StoreFull, StoreUnavailable, VersionConflict
from . import bodies, openapi, routes, schemas
from .access import Access
from .calls import Calls
from .console import add_console
from .gate import Gate
from .metrics import Meters

_STATUSES: dict[type[Exception], int] = {
    bodies.SlowBody: 408,
    LimitError: 413,
    InputError: 422,
    NoModel: 409,
    VersionConflict: 409,
    StoreFull: 507,
    FidstoreError: 503,
}
_MEANINGS = {
    401: "The token is wrong or absent.",
    403: "The token only reads; or, with no token, the host or origin is not known.",
    404: "There is no such call.",
    408: "The body did not arrive in time.",
    409: "There is no model yet, or a blob is at another version.",
    413: "The request is past a limit. Nothing was changed.",
    422: "The request cannot be used. Nothing was changed.",
    503: "The store is away, or the service is overloaded.",
    507: "Redis or the disk is full. Nothing was changed.",
}


def create_app(store: Store, access: Access | None = None, *, closes_store: bool = False) -> FastAPI:
    """Return an app that serves an open store."""
    access, meters = access or Access(), Meters(store)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with store if closes_store else ExitStack(), meters.flushing():
            yield

    summary = "Raw features to FIDs, FIDs to vectors, and gradients back."
    app = FastAPI(title="fidstore", version=version("fidstore"), summary=summary, redoc_url=None, lifespan=lifespan)
    app.add_middleware(Gate, access=access, meters=meters)
    for kind in (FidstoreError, RequestValidationError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, _problem)

    api = APIRouter(responses=openapi.problems(_MEANINGS))
    # Anyone may read the document, so behind a token it does not show the spec's columns.
    routes.add_batch_calls(api, Calls(store, meters), None if access.has_token else store.spec)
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


async def _problem(request: Request, error: Any) -> Response:
    status, detail, headers = 408, str(error), None
    if isinstance(error, RequestValidationError):
        status, detail = 422, f"{error.errors()[0]['loc'][-1]}: {error.errors()[0]['msg']}."
    elif isinstance(error, HTTPException):
        status, detail, headers = error.status_code, f"{error.detail}. The calls are listed at /docs.", error.headers
    elif isinstance(error, FidstoreError):
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        headers = {"retry-after": "1"} if status == 503 else None
        detail = "The store is away." if request.url.path.endswith("/readyz") else detail  # anyone may ask that
    request.scope["error"] = type(error).__name__
    retry = {"request_id": error.request_id} if isinstance(error, StoreUnavailable) and error.request_id else {}
    return bodies.json_reply({"error": type(error).__name__, "detail": detail, **retry}, status, headers)
