"""Errors as replies."""

from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..common.errors import NoModel
from ..featurizer import FidstoreError, InputError, LimitError
from ..store import StoreFull, StoreUnavailable, VersionConflict
from . import bodies

EXPECTED = (FidstoreError, RequestValidationError, HTTPException, ClientDisconnect)
_STATUSES: dict[type[Exception], int] = {
    bodies.SlowBody: 408,
    LimitError: 413,
    InputError: 422,
    NoModel: 409,
    VersionConflict: 409,
    StoreFull: 507,
    FidstoreError: 503,
}
MEANINGS = {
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


async def problem(request: Request, error: Any) -> Response:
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
