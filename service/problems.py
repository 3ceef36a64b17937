"""Turns errors into replies of the form {"error": kind, "detail": sentence}."""

from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..common import errors
from .access import AccessDenied, Refusal
from .replies import json_reply
from .uploads import SlowBody

EXPECTED = (errors.FidstoreError, RequestValidationError, HTTPException, ClientDisconnect)
_STATUSES: dict[type[Exception], int] = {  # the first that matches
    AccessDenied: 403,
    SlowBody: 408,
    errors.LimitError: 413,
    errors.BadModel: 500,  # the operator's class, not the caller's input
    errors.InputError: 422,
    errors.NoModel: 409,
    errors.VersionConflict: 409,
    errors.DamagedData: 409,  # not a 5xx, which clients and proxies would send again
    errors.StoreUnavailable: 503,
    errors.DataLost: 503,
    errors.StoreFull: 507,
    errors.FidstoreError: 500,
}
MEANINGS = {
    401: "The token is wrong or absent.",
    403: "The token only reads; or, with no token, the host or origin is not known.",
    404: "There is no such call.",
    408: "The body did not arrive in time.",
    409: "There is no model yet, stored data is damaged, or another writer came first.",
    413: "The request is past a limit. Nothing was changed.",
    422: "The request cannot be used. Nothing was changed.",
    500: "The store cannot do this until an operator has acted.",
    503: "The store is away or has lost data, or the service is overloaded.",
    507: "Redis or the disk is full. Nothing was changed.",
}


async def reply_to(request: Request, error: Exception) -> Response:
    """Return the reply to one of the `EXPECTED` errors, and note its kind for the log."""
    kind = type(error).__name__
    request.scope["error"] = kind
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return _problem(422, kind, f"{first['loc'][-1]}: {first['msg']}.")
    if isinstance(error, HTTPException):
        return _problem(error.status_code, kind, f"{error.detail}. The calls are listed at /docs.", error.headers)
    if isinstance(error, ClientDisconnect):
        return _problem(408, kind, "The caller left before its body had arrived.")

    can_retry = isinstance(error, errors.StoreUnavailable)
    headers = {"retry-after": "1"} if can_retry else None
    if request.scope["path"].endswith("/readyz"):  # it needs no token, so it does not give the store's address
        return _problem(503, kind, "The store is away." if can_retry else "The store needs an operator.", headers)
    status = next(status for listed, status in _STATUSES.items() if isinstance(error, listed))
    if can_retry and error.request_id:
        return _problem(status, kind, str(error), headers, request_id=error.request_id)
    return _problem(status, kind, str(error), headers)


def access_denied(refusal: Refusal) -> Response:
    headers = {"www-authenticate": "Bearer"} if refusal.status == 401 else None
    return _problem(refusal.status, "AccessDenied", refusal.detail, headers)


def internal_error() -> Response:
    return _problem(500, "InternalError", "This is a fault in fidstore. The service's log says where it happened.")


def _problem(status: int, kind: str, detail: str, headers: Any = None, **more: str) -> Response:
    return json_reply({"error": kind, "detail": detail, **more}, status, headers)
