"""Who may call the service."""

import hmac
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from starlette.datastructures import Headers

from ..common.errors import FidstoreError
from ..store.http.loopback import is_loopback

_HEALTH_PATHS = ("/healthz", "/readyz")
_PAGES = ("/", "/docs", "/openapi.json")  # they hold no data
_ASSETS = "/assets/"  # the scripts and styles of those pages
_READING_POSTS = ("/v1/fids", "/v1/embeddings", "/v1/predict", "/v1/explain")


class AccessDenied(FidstoreError):
    """The body asks for a write, and the token only reads."""


class Refusal(NamedTuple):
    status: int
    detail: str


@dataclass(frozen=True)
class Access:
    """If there is a `token` or a `read_token`, callers must give one of them. The `read_token` allows no writes.

    With no token, callers must use a loopback name or one of `hosts`. The name is checked because any web page can
    point its own host name at 127.0.0.1, and a browser would then let it call the service.
    """

    token: str | None = field(default=None, repr=False)
    read_token: str | None = field(default=None, repr=False)
    hosts: tuple[str, ...] = ()

    @property
    def has_token(self) -> bool:
        return bool(self.token or self.read_token)

    def refusal(self, method: str, path: str, headers: Headers) -> Refusal | None:
        """Return why a request is refused, or None if it is allowed."""
        if path in _HEALTH_PATHS:
            return None
        if not self.has_token:
            return self._check_host(headers)
        if path in _PAGES or path.startswith(_ASSETS):
            return None
        return self._check_token(method, path, headers.get("authorization", ""))

    def may_write(self, headers: Headers) -> bool:
        """Whether a request that was allowed may also write."""
        return not self.read_token or _bears(headers.get("authorization", ""), self.token)

    def _check_host(self, headers: Headers) -> Refusal | None:
        host = headers.get("host", "localhost").lower()
        name = re.sub(r":[0-9]*$", "", host).strip("[]")
        if not (is_loopback(name) or name in self.hosts or "*" in self.hosts):
            return Refusal(403, "This service has no token, so it answers only to known host names. See --allow-host.")
        origin = headers.get("origin")
        if origin is not None and origin.lower().partition("//")[2] != host:
            return Refusal(403, "This service has no token, so it does not answer other sites' web pages.")
        return None

    def _check_token(self, method: str, path: str, authorization: str) -> Refusal | None:
        if _bears(authorization, self.token):
            return None
        if not _bears(authorization, self.read_token):
            advice = "send Authorization: Bearer TOKEN, or set FIDSTORE_TOKEN"
            return Refusal(401, f"This service needs its token: {advice}.")
        only_reads = method == "GET" or (method == "POST" and path in _READING_POSTS)
        return None if only_reads else Refusal(403, "This token only reads.")


def _bears(authorization: str, token: str | None) -> bool:
    scheme, _, given = authorization.partition(" ")
    if not token or scheme.lower() != "bearer":
        return False
    return hmac.compare_digest(given.encode(), token.encode())
