"""A service's store, over HTTP."""

from collections.abc import Iterator
from typing import Any

import httpx2
from pydantic import TypeAdapter

from ...common import errors
from ...common.arrays import Float32Array, Float64Array, Int64Array, padded
from ...common.errors import InputError, StoreError, StoreUnavailable, quote
from ...featurizer import Spec
from ...featurizer.inference.fitting import with_edges_of
from ..base import Store, not_over_http
from ..schema.document import require_same
from ..table.deduplicate import deduplicate_coded
from ..types import Applied, Blob, Explanation, Lookup, Stats, Update
from .arrow import ARROW, column_array, read_arrow, write_arrow

TIMEOUT = httpx2.Timeout(60, connect=3)
_STATS = TypeAdapter(Stats)
_ERRORS = {
    408: StoreUnavailable,
    409: errors.VersionConflict,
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
                require_same(with_edges_of(spec, self.spec), self.spec)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._http.close()

    def stats(self) -> Stats:
        return _STATS.validate_json(self._call("GET", "/v1/stats").content)

    def refresh_spec(self) -> Spec:
        self.spec = Spec.from_dict(self._call("GET", "/v1/spec").json())
        return self.spec

    def sweep(self) -> int:
        return self._call("POST", "/v1/sweep", timeout=httpx2.Timeout(None, connect=TIMEOUT.connect)).json()["erased"]

    def scan(self) -> Iterator[tuple[Int64Array, Float32Array]]:
        raise not_over_http("scanned")

    def apply(self, spec: Spec) -> list[str]:
        raise not_over_http("changed")

    def _explain(self, fids: Int64Array) -> Explanation:
        return Explanation(**self._call("GET", f"/v1/fids/{fids[0]}").json())

    def _erase(self, fids: Int64Array) -> int:
        return self._send("POST", "/v1/erase", {"fids": fids}).json()["erased"]

    def _read(self, fids: Int64Array, codes: Int64Array | None, dim: int, counts: bool, asked_at: int | None) -> Lookup:
        asked, codes = deduplicate_coded(fids, codes)
        reply = self._send("POST", "/v1/embeddings", {"fids": asked.keys, "codes": codes}, {"counts": counts})
        table, _ = read_arrow(reply.content)
        vectors = column_array(table, "embeddings")[:, :dim].take(asked.inverse, 0)
        return Lookup(vectors, column_array(table, "counts").take(asked.inverse, 0) if counts else None)

    def _update(self, update: Update) -> Applied:
        columns = {name: getattr(update, name) for name in ("fids", "codes", "labels", "weights")}
        columns["gradients"] = padded(update.gradients, self.spec.width)
        fields = {"request_id": update.request_id, "time": update.times, "mark": update.mark, "fence": update.fence}
        return Applied(**self._send("POST", "/v1/gradients", columns, fields).json())

    def _assign(self, fids: Int64Array, vectors: Float32Array, request_id: str, times: Float64Array | None) -> Applied:
        fields = {"request_id": request_id, "time": times}
        return Applied(**self._send("PUT", "/v1/embeddings", {"fids": fids, "embeddings": vectors}, fields).json())

    def _get_blob(self, name: str, unless_tag: str) -> Blob | None:
        reply = self._call("GET", "/v1/blob", params={"name": name, "unless_tag": unless_tag})
        if reply.status_code == 204:
            return None
        return Blob(int(reply.headers["fidstore-version"]), reply.headers["fidstore-tag"], reply.content)

    def _put_blob(self, name: str, data: bytes, replaces: int | None, guarded: bool, exported: bool) -> int:
        query = {"name": name, "guarded": guarded, "exported": exported} | (
            {} if replaces is None else {"replaces": replaces}
        )
        return self._call("PUT", "/v1/blob", params=query, content=data).json()["version"]

    def _send(self, method: str, path: str, columns: dict[str, Any], fields: Any = None) -> httpx2.Response:
        body = bytes(write_arrow({name: each for name, each in columns.items() if each is not None}, fields))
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
