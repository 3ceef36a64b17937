"""The routes of /v1/blob."""

from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from ..store import Store
from ..store.base import MAX_BLOB_BYTES
from . import costs, openapi, schemas
from .admission import Ticket
from .dispatch import Dispatcher, Kind
from .gate import ticket_of
from .replies import Reply, json_reply
from .uploads import Uploads

_BYTES = "application/octet-stream"
_REMEMBERED_NAMES = 10_000


class _Seen(NamedTuple):
    tag: str | None
    size: int


class Blobs:
    """Reads and writes blobs within a ticket's memory.

    A blob's size is not known until it has been read. So this remembers the size that each name had last time, and
    a read takes memory for that, or for the largest possible blob if the name is new.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._seen: dict[str, _Seen] = {}

    def get(self, name: str, unless_tag: str, ticket: Ticket) -> Reply:
        seen = self._seen.get(name, _Seen(None, MAX_BLOB_BYTES))
        if seen.tag != unless_tag:
            ticket.hold(costs.blob(seen.size))
        blob = self._store.get_blob(name, unless_tag=unless_tag)
        if blob is None:
            self._remember(name, None, 0)
            return Reply(b"", _BYTES, 204)
        self._remember(name, blob.tag, seen.size if blob.tag == unless_tag else len(blob.data))
        ticket.hold(len(blob.data))
        headers = {"fidstore-version": str(blob.version), "fidstore-tag": blob.tag, "x-content-type-options": "nosniff"}
        return Reply(blob.data, _BYTES, headers=headers)

    def put(self, name: str, data: bytes, replaces: int | None, guarded: bool, exported: bool, ticket: Ticket) -> Reply:
        ticket.take(costs.blob(len(data)))
        version = self._store.put_blob(name, data, replaces=replaces, guarded=guarded, exported=exported)
        self._remember(name, None, len(data))
        return json_reply({"version": version})

    def _remember(self, name: str, tag: str | None, size: int) -> None:
        if len(self._seen) >= _REMEMBERED_NAMES:
            self._seen.clear()
        self._seen[name] = _Seen(tag, size)


def add_blob_calls(api: APIRouter, store: Store, uploads: Uploads, dispatcher: Dispatcher) -> None:
    blobs = Blobs(store)
    content = {"content": openapi.binary(_BYTES)}
    found = content | {"description": "The headers fidstore-version and fidstore-tag describe the blob."}

    @api.get("/v1/blob", response_class=Response, responses={200: found, 204: {"description": "There is none."}})
    async def get_blob(request: Request, name: str, unless_tag: str = "") -> Response:
        """The newest version of a blob, such as the model. The body is empty if it has the tag `unless_tag`."""
        ticket = ticket_of(request)
        return await dispatcher.run(lambda: blobs.get(name, unless_tag, ticket), Kind.BLOB_READ, ticket, body_bytes=0)

    @api.put("/v1/blob", response_model=schemas.Stored, openapi_extra={"requestBody": content})
    async def put_blob(
        request: Request, name: str, replaces: int | None = None, guarded: bool = False, exported: bool = True
    ) -> Response:
        """Store a new version of a blob. With `replaces`, store it only if that is the newest version.

        A `guarded` blob can be replaced only by a call that gives `replaces`. One that is not `exported` is left
        out of exports.
        """
        ticket = ticket_of(request)
        async with uploads.body_of(request, binary=True) as data:

            def put() -> Reply:
                return blobs.put(name, data, replaces, guarded, exported, ticket)

            return await dispatcher.run(put, Kind.WRITE, ticket, len(data))
