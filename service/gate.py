"""What every request passes through: access, back-pressure, metrics and the log."""

import logging
import time
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .access import Access
from .bodies import json_reply
from .metrics import Meters
from .problems import EXPECTED, problem

MAX_IN_FLIGHT = 512  # requests in one worker
MAX_HELD_BYTES = 1_000_000_000  # of their bodies

Endpoint = Callable[[Request], Awaitable[Response]]

_log = logging.getLogger("fidstore.service")


class Overloaded(Exception):
    pass


class Gate:
    """It hands batch calls straight to their endpoints: FastAPI's routing would take as long as a small lookup."""

    def __init__(self, app: ASGIApp, access: Access, meters: Meters, batch_calls: dict[str, Endpoint]) -> None:
        self._app, self._access, self._meters, self._batch_calls = app, access, meters, batch_calls
        self._in_flight = self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status, held = time.perf_counter(), 0, 0

        async def counting_receive() -> Message:
            nonlocal held
            message = await receive()
            held += (size := len(message.get("body", b"")))
            self._held_bytes += size
            if self._held_bytes > MAX_HELD_BYTES:
                raise Overloaded
            return message

        async def watching_send(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        async def refuse(code: int, error: str, detail: str) -> None:
            headers = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}.get(code)
            await json_reply({"error": error, "detail": detail}, code, headers)(scope, receive, watching_send)

        self._in_flight += 1
        try:
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            request, route = Request(scope, counting_receive), f"{scope['method']} {path}"
            if refusal := self._access.refusal(scope["method"], path, request.headers):
                await refuse(refusal[0], "AccessDenied", refusal[1])
            elif self._in_flight > MAX_IN_FLIGHT and path != "/healthz":
                raise Overloaded
            elif endpoint := self._batch_calls.get(route):
                scope["batch_call"] = route
                try:
                    reply = await endpoint(request)
                except EXPECTED as error:
                    reply = await problem(request, error)
                await reply(scope, counting_receive, watching_send)
            else:
                await self._app(scope, counting_receive, watching_send)
        except Overloaded:
            await refuse(503, "Overloaded", "The service has too much to do. Nothing was changed; try again soon.")
        except Exception:
            _log.exception("A request failed")
            if not status:
                await refuse(500, "InternalError", "This is a fault in fidstore. The service's log has its place.")
        finally:
            self._in_flight, self._held_bytes = self._in_flight - 1, self._held_bytes - held
            self._record(scope, status, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern, never the path: a path may hold a FID, or anything else.
        route = f"{scope['method']} {scope['route'].path}" if "route" in scope and status != 405 else "other"
        route = scope.get("batch_call", route)
        self._meters.count_request(route, status, seconds)
        if _log.isEnabledFor(level := logging.WARNING if status >= 400 else logging.INFO):
            facts = {"route": route, "status": status, "seconds": round(seconds, 6), "error": scope.get("error")}
            _log.log(level, "request", extra={"facts": facts})
