"""Request and reply bodies, in JSON and in Arrow."""

import asyncio
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import orjson
import pyarrow as pa
from fastapi import Request, Response
from pydantic import ValidationError
from pydantic_core import from_json

from ..common.errors import InputError, LimitError
from ..common.options import Options, explain
from ..featurizer import Batch, Spec
from ..store.http.arrow import ARROW, column_array, read_arrow, write_arrow

MAX_BODY_BYTES = 256_000_000
MAX_JSON_BYTES = 100_000_000  # parsed, JSON takes many times its size
MAX_ROWS = 250_000
MAX_VALUE_LENGTH = 65_536
MAX_JSON_FLOATS = 2**26  # in a reply
BODY_SECONDS = 60
_GRADIENTS_OF = "gradients."

_Request = TypeVar("_Request", bound=Options)


class SlowBody(InputError):
    pass


async def receive(request: Request) -> bytes:
    binary = request.headers.get("content-type", "").lower().startswith(ARROW) or request.scope["path"].endswith(
        "/blob"
    )
    limit = MAX_BODY_BYTES if binary else MAX_JSON_BYTES
    pieces, size, declared = [], 0, int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(BODY_SECONDS):
            if declared <= limit:
                async for piece in request.stream():
                    pieces.append(piece)
                    if (size := size + len(piece)) > limit:
                        break
    except TimeoutError:
        raise SlowBody(f"The body did not arrive within {BODY_SECONDS} seconds.") from None
    if max(size, declared) > limit:
        raise LimitError(f"The body is larger than {limit:,} bytes. Send fewer rows at a time.")
    return b"".join(pieces)


def check_reply(floats: int, arrow: bool) -> None:
    if floats > MAX_JSON_FLOATS and not arrow:
        raise LimitError(f"A JSON reply holds {MAX_JSON_FLOATS:,} numbers at most. Ask for fewer rows, or for Arrow.")


def parse(kind: type[_Request], body: bytes, content_type: str, spec: Spec) -> _Request:
    fields = _from_arrow(body, kind, spec) if content_type.lower().startswith(ARROW) else _from_json(body)
    if (rows := fields.get("rows")) is not None:
        if not isinstance(rows, list | pa.Table):
            raise InputError('"rows" should be a list of objects.')
        if len(rows) > MAX_ROWS:
            raise LimitError(f"{len(rows):,} rows are too many; one request takes {MAX_ROWS:,}.")
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InputError(explain(error)) from None


def _from_json(body: bytes) -> dict[str, Any]:
    try:
        # Not orjson, which reads an integer past 64 bits as a float, and so would lose an ID's digits.
        fields = from_json(body, cache_strings="keys")
    except ValueError as error:
        if "recursion limit" in str(error):
            raise LimitError("The body's JSON is nested more than 200 deep.") from None
        raise InputError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise InputError("The body should be a JSON object.")
    return fields


def _from_arrow(body: bytes, kind: type[Options], spec: Spec) -> dict[str, Any]:
    columns = {spec.label, spec.time, spec.weight, *(feature.column for feature in spec.features)}
    table, metadata = read_arrow(body)
    fields, names = _from_json(metadata), table.column_names
    others = [name for name in names if name not in columns]
    if "fids" in names and ("fids" in others or table.schema.field("fids").type == pa.int64()):
        return fields | {name: column_array(table, name) for name in names}
    if "gradients" in kind.model_fields:
        by_slot = [name for name in others if name.startswith(_GRADIENTS_OF)]
        fields["gradients"] = {name.removeprefix(_GRADIENTS_OF): column_array(table, name) for name in by_slot}
        fields |= {name: column_array(table, name) for name in ("labels", "weights") if name in others}
        table = table.drop_columns(by_slot)
    return fields | {"rows": table}


def json_reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), status, headers, "application/json")


def fids_reply(batch: Batch, arrow: bool) -> Response:
    if not arrow:
        return json_reply({"fids": batch.split(list(map(str, batch.fids.tolist())))})
    lists = pa.ListArray.from_arrays(batch.offsets.astype(np.int32), batch.fids)
    columns = {name: lists.slice(slot * len(batch), len(batch)) for slot, name in enumerate(batch.slots)}
    return Response(write_arrow(columns), media_type=ARROW)


def reply(columns: dict[str, np.ndarray], fields: dict[str, Any], arrow: bool) -> Response:
    return Response(write_arrow(columns, fields), media_type=ARROW) if arrow else json_reply(columns | fields)


def pooled_reply(batch: Batch, vectors: np.ndarray, counts: np.ndarray | None, arrow: bool) -> Response:
    parts: dict[str, dict[str, Any]] = {"embeddings": batch.pool(vectors), "lengths": batch.sequence_lengths}
    if counts is not None:
        pooled = batch.by_slot(batch.to_cells(counts.reshape(len(counts), 2 * counts.shape[2])), narrow=False)
        parts["counts"] = {name: cells.reshape(*cells.shape[:-1], *counts.shape[1:]) for name, cells in pooled.items()}
    if arrow:
        vectors_of = parts.pop("embeddings")
        others = {f"{part}.{name}": array for part, arrays in parts.items() for name, array in arrays.items()}
        return Response(write_arrow(vectors_of | others), media_type=ARROW)
    return json_reply(
        {
            part: {name: np.ascontiguousarray(each) for name, each in arrays.items()}
            for part, arrays in parts.items()
            if arrays
        }
    )
