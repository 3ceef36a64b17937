"""A service's store, over HTTP."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import httpx2
import numpy as np
from pydantic import TypeAdapter

from ...common.arrays import Float32Array, Float64Array, Int64Array, joined, padded
from ...common.errors import InputError, StoreError, quote
from ...featurizer import Spec
from ...featurizer.inference.fitting import with_edges_of
from ..base import Store, not_over_http
from ..schema.document import require_same
from ..table.deduplicate import deduplicate_coded
from ..types import Applied, Blob, Explanation, Lookup, Stats, Update
from .arrow import ARROW, column_array, read_arrow, write_arrow
from .connection import TIMEOUT, Connection
from .json_rows import write_json
from .spec_tag import GENERATION_HEADER, SPEC_TAG_HEADER

_SPEC_SECONDS = 1  # after this long without a call, `spec` asks the service whether it has changed
_PAGE_BYTES = 64_000_000  # of FIDs and vectors in one lookup, which is well within what a service admits
_NO_READ_TIMEOUT = httpx2.Timeout(None, connect=TIMEOUT.connect)  # for a call that scans the whole store
_STATS = TypeAdapter(Stats)

Rows = Sequence[Mapping[str, Any]]


class Ranking(NamedTuple):
    """The reply of /v1/predict. `order` is None without `top`, and `recorded` is None without `id`.

    `outputs` has the predictions of each task, and `probabilities` those of the first.
    """

    probabilities: Float64Array
    model_version: int
    order: list[int] | None
    recorded: bool | None
    outputs: dict[str, Float64Array]


class HttpStore(Store):
    """Owns a connection, and a copy of the service's spec. Any reply with another spec's tag refreshes that copy."""

    def __init__(self, url: str, spec: Spec | None, name: str | None, token: str | None) -> None:
        self._connection = Connection(url, token)
        self._spec_tag: str | None = None
        self._spec_json = b""
        self._heard_at = time.monotonic()
        try:
            served = self.refresh_spec()
            if name not in (None, served.name):
                raise StoreError(f"{self._connection} serves the namespace {quote(served.name)}, not {quote(name)}.")
            if spec is not None:
                require_same(with_edges_of(spec, served), served)
        except BaseException:
            self.close()
            raise

    @property
    def spec(self) -> Spec:  # pyright: ignore[reportIncompatibleVariableOverride]
        """The spec that the service had a moment ago or, if it does not answer, the last one seen."""
        if time.monotonic() - self._heard_at > _SPEC_SECONDS:
            with suppress(StoreError):
                self._fetch_spec(timeout=_SPEC_SECONDS)
            self._heard_at = time.monotonic()
        return self._spec

    def refresh_spec(self) -> Spec:
        self._fetch_spec()
        return self._spec

    def close(self) -> None:
        self._connection.close()

    def stats(self) -> Stats:
        return _STATS.validate_json(self._call("GET", "/v1/stats").content)

    def live_stats(self, scan_limit: int | None = None) -> Stats:
        query = {"live": True} if scan_limit is None else {"live": True, "scan_limit": scan_limit}
        return _STATS.validate_json(self._call("GET", "/v1/stats", params=query, timeout=_NO_READ_TIMEOUT).content)

    def sweep(self) -> int:
        return self._call("POST", "/v1/sweep", timeout=_NO_READ_TIMEOUT).json()["erased"]

    def scan(self) -> Iterator[tuple[Int64Array, Float32Array]]:
        raise not_over_http("scanned")

    def apply(self, spec: Spec) -> list[str]:
        raise not_over_http("changed")

    def predict(
        self,
        rows: Rows,
        *,
        context: Mapping[str, Any] | None = None,
        top: int | None = None,
        id: str | None = None,
        rank_by: str | None = None,
    ) -> Ranking:
        """Predict with the service's model. With `top`, also rank the best rows. With `id`, record those as shown.

        `rank_by` names the task that ranks them, which by default is the first.
        """
        reply = self._post_json(
            "/v1/predict", {"rows": rows, "context": context, "top": top, "id": id, "rank_by": rank_by}
        )
        probabilities = np.array(reply["probabilities"], np.float64)
        outputs = {task: np.array(values, np.float64) for task, values in reply.get("outputs", {}).items()}
        return Ranking(probabilities, reply["model_version"], reply.get("order"), reply.get("recorded"), outputs)

    def impressions(self, id: str, rows: Rows, *, context: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Record that these rows were shown, and return the reply of /v1/impressions. It is safe to repeat."""
        return self._post_json("/v1/impressions", {"id": id, "rows": rows, "context": context})

    def feedback(self, id: str, row: int, *, labels: Mapping[str, float] | None = None) -> dict[str, Any]:
        """Label a row of an impression: by task, or else with 1 for the first task. It is safe to repeat."""
        return self._post_json("/v1/feedback", {"id": id, "row": row, "labels": labels})

    def learning(self) -> dict[str, Any]:
        """Return the reply of /v1/learning: the counts of the impression log, and the health of model and learner."""
        return self._call("GET", "/v1/learning").json()

    def _post_json(self, path: str, fields: dict[str, Any]) -> dict[str, Any]:
        body = write_json({name: value for name, value in fields.items() if value is not None})
        return self._call("POST", path, content=body, headers={"content-type": "application/json"}).json()

    def _explain(self, fids: Int64Array) -> Explanation:
        return Explanation(**self._call("GET", f"/v1/fids/{fids[0]}").json())

    def _erase(self, fids: Int64Array) -> int:
        return self._send_arrow("POST", "/v1/erase", {"fids": fids}).json()["erased"]

    def _read(self, fids: Int64Array, codes: Int64Array | None, dim: int, counts: bool, asked_at: int | None) -> Lookup:
        """The service renews the embedding rows itself."""
        return self._fetch(fids, codes, dim, {"counts": counts})

    def _peek(self, fids: Int64Array, codes: Int64Array | None, dim: int, counts: bool, asked_at: int | None) -> Lookup:
        return self._fetch(fids, codes, dim, {"counts": counts, "renew": False})

    def _fetch(self, fids: Int64Array, codes: Int64Array | None, dim: int, fields: dict[str, bool]) -> Lookup:
        """Each distinct FID is sent once."""
        distinct, codes = deduplicate_coded(fids, codes)
        page_fids = _PAGE_BYTES // (80 + 4 * self._spec.width)
        pages = [slice(start, start + page_fids) for start in range(0, max(len(distinct.keys), 1), page_fids)]
        tables = []
        generation = self.generation
        while len(tables) < len(pages):
            page = pages[len(tables)]
            columns = {"fids": distinct.keys[page], "codes": None if codes is None else codes[page]}
            table, _ = read_arrow(self._send_arrow("POST", "/v1/embeddings", columns, fields).content)
            tables.append(table)
            if len(pages) > 1 and self.generation != generation:  # a rollback may have come between the pages
                generation = self.generation
                tables.clear()
        vectors = joined([column_array(table, "embeddings")[:, :dim] for table in tables]).take(distinct.inverse, 0)
        if not fields["counts"]:
            return Lookup(vectors, None)
        return Lookup(vectors, joined([column_array(table, "counts") for table in tables]).take(distinct.inverse, 0))

    def _update(self, update: Update) -> Applied:
        columns = {"fids": update.fids, "codes": update.codes, "labels": update.labels, "weights": update.weights}
        fields = {"request_id": update.request_id, "time": update.times, "mark": update.mark, "fence": update.fence}
        while True:
            width = self._spec.width
            columns["gradients"] = padded(update.gradients, width)
            try:
                return Applied(**self._send_arrow("POST", "/v1/gradients", columns, fields).json())
            except InputError:
                if self._spec.width <= width:  # otherwise a wider slot has just been applied
                    raise

    def _assign(self, fids: Int64Array, vectors: Float32Array, request_id: str, times: Float64Array | None) -> Applied:
        columns = {"fids": fids, "embeddings": vectors}
        fields = {"request_id": request_id, "time": times}
        return Applied(**self._send_arrow("PUT", "/v1/embeddings", columns, fields).json())

    def _get_blob(self, name: str, unless_tag: str) -> Blob | None:
        reply = self._call("GET", "/v1/blob", params={"name": name, "unless_tag": unless_tag})
        if reply.status_code == 204:
            return None
        return Blob(int(reply.headers["fidstore-version"]), reply.headers["fidstore-tag"], reply.content)

    def _put_blob(self, name: str, data: bytes, replaces: int | None, guarded: bool, exported: bool) -> int:
        query: dict[str, Any] = {"name": name, "guarded": guarded, "exported": exported}
        if replaces is not None:
            query["replaces"] = replaces
        return self._call("PUT", "/v1/blob", params=query, content=data).json()["version"]

    def _send_arrow(self, method: str, path: str, columns: dict[str, Any], fields: Any = None) -> httpx2.Response:
        given = {name: column for name, column in columns.items() if column is not None}
        body = bytes(write_arrow(given, fields))
        return self._call(method, path, content=body, headers={"content-type": ARROW, "accept": ARROW})

    def _call(self, method: str, path: str, **options: Any) -> httpx2.Response:
        reply = self._connection.request(method, path, **options)
        self._heard_at = time.monotonic()
        self.generation = int(reply.headers.get(GENERATION_HEADER, self.generation))
        if reply.headers.get(SPEC_TAG_HEADER, self._spec_tag) != self._spec_tag:
            with suppress(StoreError):  # the call itself is done, and the next reply brings the tag again
                self._fetch_spec()
        if not reply.is_success:
            raise self._connection.error_in(reply)
        return reply

    def _fetch_spec(self, **options: Any) -> None:
        reply = self._connection.request("GET", "/v1/spec", **options)
        if not reply.is_success:
            raise self._connection.error_in(reply)
        if reply.headers.get("content-type") != "application/json":
            raise StoreError(f"{self._connection} is not a fidstore service.")
        if reply.content != self._spec_json:  # callers notice a change by the spec being another object
            self._spec = Spec.from_dict(reply.json())
            self._spec_json = reply.content
        self._spec_tag = reply.headers.get(SPEC_TAG_HEADER)
