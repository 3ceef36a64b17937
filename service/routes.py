"""The routes under /v1, but for those of blobs and of the console."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from ..common.errors import ModelNotGiven, NoModel, quote
from ..common.options import Options
from ..store import Applied, Explanation, Stats, Store
from ..store.http.arrow import ARROW
from . import bodies, openapi, schemas
from .access import AccessDenied
from .admission import Ticket
from .commands import training_commands
from .dispatch import Answer, Dispatcher, Kind
from .gate import ticket_of
from .model_calls import ModelCalls
from .shortcut import Endpoint
from .uploads import Uploads

_REPLIES_IN_ARROW = (schemas.EmbeddingsReply, schemas.PredictReply, schemas.FidsReply)


class BatchCall(NamedTuple):
    route: str
    summary: str
    answer: Callable[[ModelCalls, Any, bool, Ticket], Answer]
    kind: Kind
    request: type[Options]
    reply: type


# fmt: off
BATCH_CALLS = (
    BatchCall("POST /v1/embeddings", "Look vectors up", ModelCalls.embeddings, Kind.LOOKUP,
              schemas.EmbeddingsRequest, schemas.EmbeddingsReply),
    BatchCall("POST /v1/gradients", "Learn from gradients", ModelCalls.gradients, Kind.UPDATE,
              schemas.GradientsRequest, Applied),
    BatchCall("POST /v1/predict", "Predict clicks", ModelCalls.predict, Kind.PREDICT,
              schemas.PredictRequest, schemas.PredictReply),
    BatchCall("POST /v1/impressions", "Record what was shown", ModelCalls.impressions, Kind.PREDICT,
              schemas.ImpressionsRequest, schemas.ImpressionsReply),
    BatchCall("POST /v1/feedback", "Label a row that was shown", ModelCalls.feedback, Kind.WRITE,
              schemas.FeedbackRequest, schemas.FeedbackReply),
    BatchCall("POST /v1/fids", "Turn rows into FIDs", ModelCalls.fids, Kind.LOOKUP,
              schemas.FidsRequest, schemas.FidsReply),
    BatchCall("PUT /v1/embeddings", "Assign vectors", ModelCalls.assign, Kind.WRITE,
              schemas.AssignRequest, Applied),
    BatchCall("POST /v1/explain", "Explain raw values", ModelCalls.explain_row, Kind.OTHER,
              schemas.ExplainRequest, list[schemas.ExplainedValue]),
    BatchCall("POST /v1/erase", "Forget FIDs", ModelCalls.erase, Kind.WRITE,
              schemas.EraseRequest, schemas.Erased),
)
# fmt: on


def add_batch_calls(api: APIRouter, calls: ModelCalls, uploads: Uploads, dispatcher: Dispatcher) -> dict[str, Endpoint]:
    """Add the calls that take rows or FIDs in bulk. Return their endpoints by method and path."""
    endpoints = {}
    for call in BATCH_CALLS:
        method, path = call.route.split()
        endpoints[call.route] = _batch_endpoint(call, calls, uploads, dispatcher)
        api.add_api_route(
            path,
            endpoints[call.route],
            methods=[method],
            summary=call.summary,
            operation_id=call.answer.__name__,
            response_model=call.reply,
            responses={200: {"content": openapi.binary(ARROW)}} if call.reply in _REPLIES_IN_ARROW else {},
            openapi_extra=openapi.request_body(call.request),
        )
    return endpoints


def _batch_endpoint(call: BatchCall, calls: ModelCalls, uploads: Uploads, dispatcher: Dispatcher) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        ticket = ticket_of(request)
        content_type = request.headers.get("content-type", "")
        accepts_arrow = ARROW in request.headers.get("accept", "")
        async with uploads.body_of(request, binary=bodies.is_arrow(content_type)) as body:

            def answer() -> Answer:
                parsed = bodies.parse(call.request, body, content_type, calls.store.spec, ticket)
                if getattr(parsed, "id", None) is not None and not request.scope["may_write"]:
                    raise AccessDenied('This token only reads, and "id" records an impression.')
                return call.answer(calls, parsed, accepts_arrow, ticket)

            try:
                return await dispatcher.run(answer, call.kind, ticket, len(body))
            except ModelNotGiven:
                raise
            except NoModel:
                raise _no_model(calls.store, request) from None

    return endpoint


def _no_model(store: Store, request: Request) -> NoModel:
    commands = " ; or, from feedback: ".join(training_commands(store, str(request.base_url)))
    return NoModel(f"{quote(store.spec.name)} has no model yet. Train one on a log of yours: {commands}")


def add_store_calls(api: APIRouter, store: Store) -> None:
    scanning = asyncio.Lock()  # each scan holds a page of records

    @api.get("/v1/spec")
    def spec() -> dict[str, Any]:
        """The spec as it is stored now, with its defaults written out. `Spec.from_dict` reads it."""
        return store.refresh_spec().to_dict()

    @api.get("/v1/stats")
    async def stats(live: bool = False, scan_limit: Annotated[int | None, Query(ge=0)] = None) -> Stats:
        """Embedding rows and their bytes, in all and by slot.

        With `live`, rows that are past their ttl are left out. That scans the store, unless it has more records than
        `scan_limit`.
        """
        if not live:
            return await run_in_threadpool(store.stats)
        async with scanning:
            return await run_in_threadpool(store.live_stats, scan_limit)

    @api.get("/v1/fids/{fid}")
    def explain(fid: schemas.Fid) -> Explanation:
        """Why a FID has the vector that it has. This does not renew its ttl."""
        return store.explain(fid)

    @api.delete("/v1/fids/{fid}")
    def erase_one(fid: schemas.Fid) -> schemas.Erased:
        """Forget a FID. A mode in which FIDs share embedding rows refuses."""
        return schemas.Erased(erased=store.erase([fid]))

    @api.post("/v1/sweep")
    async def sweep() -> schemas.Erased:
        """Erase every expired embedding row now. The background sweep does the same in its own time."""
        async with scanning:
            return schemas.Erased(erased=await run_in_threadpool(store.sweep))
