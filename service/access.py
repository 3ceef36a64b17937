"""Who may call the service."""

import hmac
import ipaddress
import re
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from .bodies import json_reply

_OPEN_PATHS = ("/healthz", "/readyz", "/docs", "/openapi.json")


@dataclass(frozen=True)
class Access:
    """With a `token`, a caller must give it. Without, it must call by a loopback name or one of `hosts`.

    The name is checked because a web page can point its own name at 127.0.0.1, and would then count as our origin.
    """

    token: str | None = None
    hosts: tuple[str, ...] = ()

    def refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        if path in _OPEN_PATHS[:2]:
            return None
        if self.token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if path in _OPEN_PATHS or (
                scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self.token.encode())
            ):
                return None
            return 401, "This service needs its token: send Authorization: Bearer TOKEN, or set FIDSTORE_TOKEN."
        host = headers.get("host", "localhost").lower()
        name = re.sub(r":[0-9]*$", "", host).strip("[]")
        if not (is_loopback(name) or name in self.hosts or "*" in self.hosts):
            return 403, "This service has no token, so it answers only to known host names. See --allow-host."
        if headers.get("origin", f"//{host}").lower().partition("//")[2] != host:
            return 403, "This service has no token, so it does not answer other sites' web pages."
        return None


def is_loopback(host: str) -> bool:
    if host in ("localhost", "127.0.0.1"):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and (refusal := self._access.refusal(scope["path"], Headers(scope=scope))):
            status, detail = refusal
            challenge = {"www-authenticate": "Bearer"} if status == 401 else None
            app = json_reply({"error": "AccessDenied", "detail": detail}, status, challenge)
        await app(scope, receive, send)
