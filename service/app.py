"""The FastAPI app: its routes, its errors and its OpenAPI document."""

import json
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.requests import ClientDisconnect

from ..featurizer import FidstoreError, InputError, LimitError, Spec
from ..featurizer.errors import NoModel
from ..featurizer.options import Options
from ..store import Applied, Stats, Store, StoreFull, StoreUnavailable, VersionConflict
from ..store.wire import ARROW
from . import bodies, schemas
from .access import Access, Guard
from .calls import Calls

_STATUSES: dict[type[Exception], tuple[int, str]] = {
    bodies.MalformedBody: (400, "The body cannot be parsed."),
    LimitError: (413, "The request is past a limit."),
    InputError: (422, "The request cannot be used. Nothing was changed."),
    NoModel: (409, ""),
    VersionConflict: (409, "There is no model yet, or a blob is at another version."),
    StoreFull: (507, "Redis or the disk is full. Nothing was changed."),
    StoreUnavailable: (503, "The store is away."),
    FidstoreError: (503, "The store is away, or cannot be used."),
}
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "contentMediaType": "application/octet-stream"}}}
_BINARY = {ARROW: {"schema": {"type": "string", "contentMediaType": ARROW}}}


def create_app(store: Store, access: Access | None = None) -> FastAPI:
    """Return an app that serves an open store. The caller closes the store."""
    access = access or Access()
    app = FastAPI(
        title="fidstore",
        version=version("fidstore"),
        summary="Raw features to FIDs, FIDs to vectors, and gradients back.",
        redoc_url=None,
    )
    app.add_middleware(Guard, access=access)
    app.add_exception_handler(FidstoreError, _problem)
    app.add_exception_handler(RequestValidationError, _invalid_query)
    app.add_exception_handler(ClientDisconnect, lambda request, error: Response(status_code=400))

    refusals = {401: "The token is wrong or absent."} if access.token else {403: "The host or origin is not known."}
    api = APIRouter(prefix="/v1", responses=_problems(refusals | dict(_STATUSES.values())))
    _add_batch_calls(api, store)
    _add_blob_calls(api, store)

    @api.get("/spec")
    async def spec() -> dict[str, Any]:
        """The spec, with its defaults written out. `Spec.from_dict` reads it."""
        return store.spec.to_dict()

    @api.get("/stats")
    def stats() -> Stats:
        """Rows and bytes, in all and by slot."""
        return store.stats()

    @api.post("/sweep")
    def sweep() -> schemas.Erased:
        """Erase every forgotten row now, as the background sweep does in time."""
        return schemas.Erased(erased=store.sweep())

    app.include_router(api)

    @app.get("/healthz")
    async def healthz() -> schemas.Status:
        """The process is alive."""
        return schemas.Status(status="ok")

    @app.get("/readyz", responses=_problems({503: "The store is away."}))
    def readyz() -> schemas.Status:
        """The store answers."""
        store.stats()
        return schemas.Status(status="ready")

    app.add_api_route("/", lambda: RedirectResponse("docs"), include_in_schema=False)
    if access.token:
        app.openapi()["security"] = [{"token": []}]
        app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app


def _add_batch_calls(api: APIRouter, store: Store) -> None:
    calls, spec = Calls(store), store.spec
    columns = frozenset(filter(None, [spec.label, spec.time, *(feature.column for feature in spec.features)]))

    def add(
        method: str, path: str, summary: str, call: Callable[..., Response], asked: type[Options], reply: type
    ) -> None:
        def answer(body: bytes, request: Request) -> Response:
            parsed = bodies.parse(asked, body, request.headers.get("content-type", ""), columns)
            return call(parsed, ARROW in request.headers.get("accept", ""))

        async def endpoint(request: Request) -> Response:
            return await run_in_threadpool(answer, await bodies.receive(request), request)

        as_json = {"schema": _inlined_schema(asked), "example": _example(spec, asked)}
        api.add_api_route(
            path,
            endpoint,
            methods=[method],
            summary=summary,
            operation_id=call.__name__,
            response_model=reply,
            responses={} if reply in (Applied, schemas.Erased) else {200: {"content": _BINARY}},
            openapi_extra={"requestBody": {"required": True, "content": {"application/json": as_json, **_BINARY}}},
        )

    add("POST", "/embeddings", "Look vectors up", calls.embeddings, schemas.EmbeddingsRequest, schemas.EmbeddingsReply)
    add("POST", "/gradients", "Learn from gradients", calls.gradients, schemas.GradientsRequest, Applied)
    add("PUT", "/embeddings", "Assign vectors", calls.assign, schemas.AssignRequest, Applied)
    add("POST", "/erase", "Forget FIDs", calls.erase, schemas.EraseRequest, schemas.Erased)
    add("POST", "/predict", "Predict clicks", calls.predict, schemas.PredictRequest, schemas.PredictReply)
    add("POST", "/fids", "Turn rows into FIDs", calls.fids, schemas.FidsRequest, schemas.FidsReply)


def _add_blob_calls(api: APIRouter, store: Store) -> None:
    found = {"content": _BYTES, "description": "The headers fidstore-version and fidstore-tag describe it."}

    @api.get("/blob", response_class=Response, responses={200: found, 204: {"description": "There is none."}})
    def get_blob(name: str, unless_tag: str = "") -> Response:
        """The newest version of a blob, such as the model. The body is empty if it has the tag `unless_tag`."""
        if (blob := store.get_blob(name, unless_tag=unless_tag)) is None:
            return Response(status_code=204)
        headers = {"fidstore-version": str(blob.version), "fidstore-tag": blob.tag, "x-content-type-options": "nosniff"}
        return Response(blob.data, headers=headers, media_type="application/octet-stream")

    @api.put("/blob", openapi_extra={"requestBody": {"content": _BYTES}})
    async def put_blob(request: Request, name: str, replaces: int | None = None) -> schemas.Stored:
        """Store a new version of a blob: with `replaces`, only if that is the newest one."""
        data = await bodies.receive(request)
        return schemas.Stored(version=await run_in_threadpool(store.put_blob, name, data, replaces=replaces))


def _inlined_schema(asked: type[Options]) -> dict[str, Any]:
    """Within an OpenAPI document, a reference to a schema's own `$defs` would lead nowhere."""
    schema = asked.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inline(node: dict[str, Any]) -> dict[str, Any]:
        return definitions[node["$ref"].split("/")[-1]] if "$ref" in node else node

    return json.loads(json.dumps(schema), object_hook=inline)


def _example(spec: Spec, asked: type[Options]) -> dict[str, Any]:
    """Return a request that this very spec accepts, so that the docs page's button works."""
    if asked is schemas.EraseRequest:
        return {"fids": [str(spec.features[0].id << 48)]}
    if asked not in (schemas.GradientsRequest, schemas.AssignRequest):
        return {"rows": [spec.example_row()]}
    vectors = "gradients" if asked is schemas.GradientsRequest else "embeddings"
    example = {"fids": [str(spec.features[0].id << 48)], vectors: [[0.0] * spec.width]}
    return example | ({"time": 0} if spec.time else {})


def _problems(descriptions: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": schemas.Problem, "description": text} for status, text in descriptions.items()}


async def _invalid_query(request: Request, error: Any) -> Response:
    first = error.errors()[0]
    return await _problem(request, InputError(f"{first['loc'][-1]}: {first['msg']}."))


async def _problem(request: Request, error: Exception) -> Response:
    status = next(status for kind, (status, _) in _STATUSES.items() if isinstance(error, kind))
    problem = {"error": type(error).__name__, "detail": str(error)}
    if isinstance(error, StoreUnavailable) and error.request_id:
        problem["request_id"] = error.request_id
    return bodies.json_reply(problem, status, {"retry-after": "1"} if status == 503 else None)
