"""Who may call the service."""

import hmac
import ipaddress
import re
from dataclasses import dataclass, field

from starlette.datastructures import Headers

_HEALTH_PATHS = ("/healthz", "/readyz")
_PAGES = ("/", "/docs", "/openapi.json")  # they hold no data
_READING_POSTS = ("/v1/fids", "/v1/embeddings", "/v1/predict", "/v1/explain")


@dataclass(frozen=True)
class Access:
    """With a token, a caller must give it; `read_token` allows no writes.

    With neither, it must call by a loopback name or one of `hosts`. The name is checked because a web page can point
    its own at 127.0.0.1, and would then count as our origin.
    """

    token: str | None = field(default=None, repr=False)
    read_token: str | None = field(default=None, repr=False)
    hosts: tuple[str, ...] = ()

    @property
    def has_token(self) -> bool:
        return bool(self.token or self.read_token)

    def refusal(self, method: str, path: str, headers: Headers) -> tuple[int, str] | None:
        if path in _HEALTH_PATHS:
            return None
        if self.has_token:
            return None if path in _PAGES else self._check_token(method, path, headers.get("authorization", ""))
        host = headers.get("host", "localhost").lower()
        name = re.sub(r":[0-9]*$", "", host).strip("[]")
        if not (is_loopback(name) or name in self.hosts or "*" in self.hosts):
            return 403, "This service has no token, so it answers only to known host names. See --allow-host."
        if headers.get("origin", f"//{host}").lower().partition("//")[2] != host:
            return 403, "This service has no token, so it does not answer other sites' web pages."
        return None

    def _check_token(self, method: str, path: str, authorization: str) -> tuple[int, str] | None:
        scheme, _, given = authorization.partition(" ")

        def matches(token: str | None) -> bool:
            return bool(token and scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode()))

        if matches(self.token):
            return None
        if not matches(self.read_token):
            return 401, "This service needs its token: send Authorization: Bearer TOKEN, or set FIDSTORE_TOKEN."
        return (
            None
            if method == "GET" or (method == "POST" and path in _READING_POSTS)
            else (403, "This token only reads.")
        )


def is_loopback(host: str) -> bool:
    if host in ("localhost", "127.0.0.1"):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
