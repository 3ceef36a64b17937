"""The parts of the OpenAPI document that FastAPI cannot work out, since the batch calls parse their own bodies."""

import json
from typing import Any

from ..common.options import Options
from ..featurizer import Spec
from ..featurizer.fids.hashing import HASH_BITS
from ..store.http.arrow import ARROW
from . import schemas


def binary(media_type: str) -> dict[str, Any]:
    return {media_type: {"schema": {"type": "string", "contentMediaType": media_type}}}


def problems(descriptions: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": schemas.Problem, "description": text} for status, text in descriptions.items()}


def request_body(request: type[Options], spec: Spec | None) -> dict[str, Any]:
    """Describe a call's body. With a spec, add an example that it accepts, for the button on the docs page."""
    as_json = {"schema": _inlined_schema(request)}
    if spec is not None:
        as_json["example"] = _example(spec, request)
    return {"requestBody": {"required": True, "content": {"application/json": as_json, **binary(ARROW)}}}


def _inlined_schema(request: type[Options]) -> dict[str, Any]:
    """Return the JSON schema with its `$defs` written in place. In OpenAPI, references to them would lead nowhere."""
    schema = request.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inline(node: dict[str, Any]) -> dict[str, Any]:
        return definitions[node["$ref"].split("/")[-1]] if "$ref" in node else node

    return json.loads(json.dumps(schema), object_hook=inline)


def _example(spec: Spec, request: type[Options]) -> dict[str, Any]:
    fids = {"fids": [str(spec.features[0].id << HASH_BITS)]}
    if request is schemas.EraseRequest:
        return fids
    if request is schemas.ExplainRequest:
        return {"row": spec.example_row()}
    if request is schemas.FeedbackRequest:
        return {"id": "page-1", "row": 0}
    if request is schemas.ImpressionsRequest:
        return {"id": "page-1", "rows": [spec.example_row() | ({spec.time: 1} if spec.time else {})]}
    if request not in (schemas.GradientsRequest, schemas.AssignRequest):
        return {"rows": [spec.example_row()]}
    vectors = {"gradients" if request is schemas.GradientsRequest else "embeddings": [[0.0] * spec.width]}
    return fids | vectors | ({"time": 1} if spec.time else {})
