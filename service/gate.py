"""What every request passes through: the access check, the limit on requests, the metrics and the log."""

import logging
import time

from fastapi import Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..store import Store
from ..store.http.spec_tag import GENERATION_HEADER, SPEC_TAG_HEADER, spec_tag
from . import problems
from .access import Access
from .admission import WORK_BUDGET_BYTES, Budget, Overloaded, Ticket
from .metrics import Meters

MAX_IN_FLIGHT = 512  # requests in one worker

_log = logging.getLogger("fidstore.service")


def ticket_of(request: Request) -> Ticket:
    return request.scope["ticket"]


class Gate:
    """Owns the count of requests in flight, and the budget for their work.

    It gives each request a ticket, and releases that when the reply has been sent, however the request ends.
    """

    def __init__(self, app: ASGIApp, store: Store, access: Access, meters: Meters) -> None:
        self._app = app
        self._store = store
        self._access = access
        self._meters = meters
        self._budget = Budget(WORK_BUDGET_BYTES)
        self._in_flight = 0
        self._tagged_spec = None
        self._spec_tag = b""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        status = 0
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        headers = Headers(scope=scope)
        refusal = self._access.refusal(scope["method"], path, headers)
        scope["may_write"] = self._access.may_write(headers)

        async def watched_send(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                if refusal is None and path.startswith("/v1/"):
                    generation = (GENERATION_HEADER.encode(), b"%d" % self._store.generation)
                    message["headers"] = [*message["headers"], self._spec_header(), generation]
            await send(message)

        ticket = Ticket(self._budget)
        scope["ticket"] = ticket
        self._in_flight += 1
        try:
            if refusal is not None:
                await problems.access_denied(refusal)(scope, receive, watched_send)
            elif self._in_flight > MAX_IN_FLIGHT and path != "/healthz":
                reply = await problems.reply_to(Request(scope), Overloaded())
                await reply(scope, receive, watched_send)
            else:
                await self._app(scope, receive, watched_send)
        except Exception:
            _log.exception("A request failed")
            if not status:
                await problems.internal_error()(scope, receive, watched_send)
        finally:
            self._in_flight -= 1
            ticket.release()
            self._record(scope, status, time.perf_counter() - started)

    def _spec_header(self) -> tuple[bytes, bytes]:
        spec = self._store.spec
        if spec is not self._tagged_spec:
            self._spec_tag = spec_tag(spec).encode()
            self._tagged_spec = spec
        return SPEC_TAG_HEADER.encode(), self._spec_tag

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = _route_name(scope, status)
        self._meters.count_request(route, status, seconds)
        level = logging.WARNING if status >= 400 else logging.INFO
        if _log.isEnabledFor(level):
            facts = {"route": route, "status": status, "seconds": round(seconds, 6), "error": scope.get("error")}
            _log.log(level, "request", extra={"facts": facts})


def _route_name(scope: Scope, status: int) -> str:
    """Return the route's pattern, never the path: a path may hold a FID, or anything else."""
    if "route_name" in scope:
        return scope["route_name"]
    if "route" in scope and status != 405:
        return f"{scope['method']} {scope['route'].path}"
    return "other"
