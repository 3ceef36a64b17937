"""A service's store, over HTTP."""

from typing import Any

import httpx2
import numpy as np

from ..featurizer import Spec, errors
from ..featurizer.arrays import Float32Array, Float64Array, Int64Array
from ..featurizer.errors import InputError, StoreError, StoreUnavailable, quote
from .base import Applied, RegionStats, Stats, Store
from .document import require_same
from .wire import ARROW, column_array, read_arrow, write_arrow

TIMEOUT = httpx2.Timeout(60, connect=3)
_ERRORS = {
    400: InputError,
    413: errors.LimitError,
    422: InputError,
    502: StoreUnavailable,
    503: StoreUnavailable,
    504: StoreUnavailable,
    507: errors.StoreFull,
}


class HttpStore(Store):
    def __init__(self, url: str, spec: Spec | None, name: str | None, token: str | None) -> None:
        try:
            self._http = httpx2.Client(base_url=url, timeout=TIMEOUT)
        except httpx2.InvalidURL:
            raise InputError("This is not a service's URL. Write http://HOST:PORT.") from None
        self._shown = str(self._http.base_url.copy_with(username=None, password=None, query=None)).rstrip("/")
        try:
            if token:
                self._http.headers["authorization"] = f"Bearer {check_token(token)}"
            reply = self._call("GET", "/v1/spec")
            if reply.headers.get("content-type") != "application/json":
                raise StoreError(f"{self._shown} is not a fidstore service.")
            self.spec = Spec.from_dict(reply.json())
            if name not in (None, self.spec.name):
                raise StoreError(f"{self._shown} serves the namespace {quote(self.spec.name)}, not {quote(name)}.")
            if spec is not None:
                require_same(spec, self.spec)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._http.close()

    def stats(self) -> Stats:
        stats = self._call("GET", "/v1/stats").json()
        return Stats(**stats | {"regions": [RegionStats(**region) for region in stats["regions"]]})

    def sweep(self) -> int:
        return self._call("POST", "/v1/sweep", timeout=httpx2.Timeout(None, connect=TIMEOUT.connect)).json()["erased"]

    def _lookup(self, fids: Int64Array) -> Float32Array:
        table, _ = read_arrow(self._send("POST", "/v1/embeddings", {"fids": fids}).content)
        return np.array(column_array(table, "embeddings"))

    def _update(
        self,
        fids: Int64Array,
        gradients: Float32Array,
        request_id: str,
        labels: Float32Array | None,
        times: Float64Array | None,
    ) -> Applied:
        columns = {"fids": fids, "gradients": gradients} | ({} if labels is None else {"labels": labels})
        fields = {"request_id": request_id, "time": times}
        return Applied(**self._send("POST", "/v1/gradients", columns, fields).json())

    def _send(self, method: str, path: str, columns: dict[str, Any], fields: Any = None) -> httpx2.Response:
        body = bytes(write_arrow(columns, fields))
        return self._call(method, path, content=body, headers={"content-type": ARROW, "accept": ARROW})

    def _call(self, method: str, path: str, **options: Any) -> httpx2.Response:
        if self._http.is_closed:
            raise StoreError("This store is closed.")
        try:
            try:
                reply = self._http.request(method, path, **options)
            except (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError):
                reply = self._http.request(method, path, **options)  # safe, since an update carries its request id
        except httpx2.TransportError as error:
            raise StoreUnavailable(f"The service at {self._shown} is not available: {error}") from None
        if reply.is_success:
            return reply
        kind = _ERRORS.get(reply.status_code, StoreError)
        problem = reply.json() if reply.headers.get("content-type") == "application/json" else {}
        if "error" not in problem:
            raise kind(f"{self._shown} answered {reply.status_code} {reply.reason_phrase}. Is it a fidstore service?")
        if kind is StoreUnavailable:
            raise StoreUnavailable(problem["detail"], problem.get("request_id"))
        raise kind(problem["detail"])


def check_token(token: str) -> str:
    if not all("!" <= character <= "~" for character in token):
        raise InputError("A token is made of ASCII letters, digits and punctuation, with no spaces.")
    return token
