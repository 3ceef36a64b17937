"""The client's connection to a service: tokens, proxies, retries, and errors as the classes that the service raised."""

import time
from functools import lru_cache
from typing import Any

import httpx2

from ...common import errors
from ...common.errors import FidstoreError, InputError, StoreError, StoreUnavailable
from .loopback import is_this_machine

# Each applies to one read or write on the socket, so a large body may take as long as it keeps moving.
TIMEOUT = httpx2.Timeout(60, connect=3)
_OVERLOAD_PAUSES = (0.5, 1, 2)  # seconds before each new try of a call that the service had no room for

# For the errors that only the service has, and for those of a proxy in front of it.
_ERRORS_BY_STATUS: dict[int, type[FidstoreError]] = {
    408: StoreUnavailable,
    413: errors.LimitError,
    422: InputError,
    502: StoreUnavailable,
    503: StoreUnavailable,
    504: StoreUnavailable,
}


class Connection:
    """Owns a pool of HTTP connections. Threads may share one. Its `str` is the URL without any password."""

    def __init__(self, url: str, token: str | None) -> None:
        headers = {"authorization": f"Bearer {check_token(token)}"} if token else None
        try:
            address = httpx2.URL(url)
        except httpx2.InvalidURL:
            raise InputError("This is not a service's URL. Write http://HOST:PORT.") from None
        # With a transport of its own, httpx ignores HTTP_PROXY. A proxy would see the token, and call its own machine.
        transport = httpx2.HTTPTransport() if is_this_machine(address.host) else None
        self._http = httpx2.Client(base_url=address, headers=headers, timeout=TIMEOUT, transport=transport)
        # httpx spends more time on joining a URL than a small call takes in the store.
        self._url_of = lru_cache(maxsize=32)(lambda path: self._http.build_request("GET", path).url)
        self._shown = str(address.copy_with(username=None, password=None, query=None)).rstrip("/")

    def __str__(self) -> str:
        return self._shown

    def close(self) -> None:
        self._http.close()

    def request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        """Return the reply, whatever its status. `options` are those of httpx."""
        for pause in _OVERLOAD_PAUSES:
            reply = self._send(method, path, options)
            if reply.status_code != 503 or _problem_in(reply).get("error") != "Overloaded":
                return reply
            time.sleep(pause)
        return self._send(method, path, options)

    def error_in(self, reply: httpx2.Response) -> FidstoreError:
        """Return the error that a failed reply stands for."""
        problem = _problem_in(reply)
        by_status = _ERRORS_BY_STATUS.get(reply.status_code, StoreError)
        if not problem:
            return by_status(f"{self} answered {reply.status_code} {reply.reason_phrase}. Is it a fidstore service?")
        kind = errors.error_class(problem["error"]) or by_status
        if kind is StoreUnavailable:
            return StoreUnavailable(problem["detail"], problem.get("request_id"))
        return kind(problem["detail"])

    def _send(self, method: str, path: str, options: dict[str, Any]) -> httpx2.Response:
        if self._http.is_closed:
            raise StoreError("This store is closed.")
        url = self._url_of(path)
        try:
            try:
                return self._http.request(method, url, **options)
            except (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError):
                # The service may have closed an idle connection. An update carries its request id, so this is safe.
                return self._http.request(method, url, **options)
        except httpx2.TransportError as error:
            raise StoreUnavailable(f"The service at {self} is not available: {error}") from None


def _problem_in(reply: httpx2.Response) -> dict[str, Any]:
    """Return the body of a fidstore service's error, or {} if the reply is not one."""
    try:
        problem = reply.json()
    except ValueError:
        return {}
    is_ours = isinstance(problem, dict) and isinstance(problem.get("error"), str) and "detail" in problem
    return problem if is_ours else {}


def check_token(token: str) -> str:
    if not all("!" <= character <= "~" for character in token):
        raise InputError("A token is made of ASCII letters, digits and punctuation, with no spaces.")
    return token
