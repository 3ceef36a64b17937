"""What every request passes through: access, back-pressure, metrics and the log."""

import logging
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .access import Access
from .bodies import json_reply
from .metrics import Meters

MAX_IN_FLIGHT = 512  # requests in one worker
MAX_HELD_BYTES = 1_000_000_000  # of their bodies

_log = logging.getLogger("fidstore.service")


class Overloaded(Exception):
    pass


class Gate:
    def __init__(self, app: ASGIApp, access: Access, meters: Meters) -> None:
        self._app, self._access, self._meters = app, access, meters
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
            if refusal := self._access.refusal(scope["method"], path, Headers(scope=scope)):
                await refuse(refusal[0], "AccessDenied", refusal[1])
            elif self._in_flight > MAX_IN_FLIGHT and path != "/healthz":
                raise Overloaded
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
        self._meters.count_request(route, status, seconds)
        if _log.isEnabledFor(level := logging.WARNING if status >= 400 else logging.INFO):
            facts = {"route": route, "status": status, "seconds": round(seconds, 6), "error": scope.get("error")}
            _log.log(level, "request", extra={"facts": facts})
