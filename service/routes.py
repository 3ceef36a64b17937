"""The calls under /v1."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from ..common.options import Options
from ..featurizer import Spec
from ..store import Applied, Explanation, Stats, Store
from ..store.http.arrow import ARROW
from . import bodies, openapi, schemas
from .calls import Calls
from .dispatch import Dispatcher
from .gate import Endpoint

_TABLES = (schemas.EmbeddingsReply, schemas.PredictReply, schemas.FidsReply)
_BYTES = "application/octet-stream"


def add_batch_calls(api: APIRouter, calls: Calls, example_spec: Spec | None) -> dict[str, Endpoint]:
    """Return them by method and path."""
    dispatcher, lookups, endpoints = Dispatcher(), (calls.embeddings, calls.fids), {}

    def add(route: str, summary: str, call: Callable[..., Response], asked: type[Options], reply: type) -> None:
        def answer(body: bytes, request: Request) -> Response:
            parsed = bodies.parse(asked, body, request.headers.get("content-type", ""), calls.store.spec)
            return call(parsed, ARROW in request.headers.get("accept", ""))

        async def endpoint(request: Request) -> Response:
            body = await bodies.receive(request)
            return await dispatcher.run(partial(answer, body, request), len(body), call in lookups)

        (method, path), endpoints[route] = route.split(), endpoint
        api.add_api_route(
            path,
            endpoint,
            methods=[method],
            summary=summary,
            operation_id=call.__name__,
            response_model=reply,
            responses={200: {"content": openapi.binary(ARROW)}} if reply in _TABLES else {},
            openapi_extra=openapi.request_body(asked, example_spec),
        )

    add("POST /v1/embeddings", "Look vectors up", calls.embeddings, schemas.EmbeddingsRequest, schemas.EmbeddingsReply)
    add("POST /v1/gradients", "Learn from gradients", calls.gradients, schemas.GradientsRequest, Applied)
    add("POST /v1/predict", "Predict clicks", calls.predict, schemas.PredictRequest, schemas.PredictReply)
    add("POST /v1/fids", "Turn rows into FIDs", calls.fids, schemas.FidsRequest, schemas.FidsReply)
    add("PUT /v1/embeddings", "Assign vectors", calls.assign, schemas.AssignRequest, Applied)
    add(
        "POST /v1/explain",
        "Explain raw values",
        calls.explain_row,
        schemas.ExplainRequest,
        list[schemas.ExplainedValue],
    )
    add("POST /v1/erase", "Forget FIDs", calls.erase, schemas.EraseRequest, schemas.Erased)
    return endpoints


def add_store_calls(api: APIRouter, store: Store) -> None:
    @api.get("/v1/spec")
    async def spec() -> dict[str, Any]:
        """The spec, with its defaults written out. `Spec.from_dict` reads it."""
        return store.spec.to_dict()

    @api.get("/v1/stats")
    def stats() -> Stats:
        """Rows and bytes, in all and by slot."""
        return store.stats()

    @api.get("/v1/fids/{fid}")
    def explain(fid: schemas.Fid) -> Explanation:
        """Why a FID has the vector that it has. This does not count as seeing it."""
        return store.explain(fid)

    @api.delete("/v1/fids/{fid}")
    def erase_one(fid: schemas.Fid) -> schemas.Erased:
        """Forget a FID. A mode that cannot forget one alone refuses."""
        return schemas.Erased(erased=store.erase([fid]))

    @api.post("/v1/sweep")
    def sweep() -> schemas.Erased:
        """Erase every forgotten row now, as the background sweep does in time."""
        return schemas.Erased(erased=store.sweep())

    found = {"content": openapi.binary(_BYTES), "description": "The headers fidstore-version and -tag describe it."}

    @api.get("/v1/blob", response_class=Response, responses={200: found, 204: {"description": "There is none."}})
    def get_blob(name: str, unless_tag: str = "") -> Response:
        """The newest version of a blob, such as the model. The body is empty if it has the tag `unless_tag`."""
        if (blob := store.get_blob(name, unless_tag=unless_tag)) is None:
            return Response(status_code=204)
        headers = {"fidstore-version": str(blob.version), "fidstore-tag": blob.tag, "x-content-type-options": "nosniff"}
        return Response(blob.data, 200, headers, _BYTES)

    @api.put("/v1/blob", openapi_extra={"requestBody": {"content": openapi.binary(_BYTES)}})
    async def put_blob(
        request: Request, name: str, replaces: int | None = None, guarded: bool = False, exported: bool = True
    ) -> schemas.Stored:
        """Store a new version of a blob: with `replaces`, only if that is the newest one."""
        data = await bodies.receive(request)
        return schemas.Stored(
            version=await run_in_threadpool(
                store.put_blob, name, data, replaces=replaces, guarded=guarded, exported=exported
            )
        )
