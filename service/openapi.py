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


def request_body(asked: type[Options], spec: Spec | None) -> dict[str, Any]:
    """With a spec, add an example that it accepts, so that the button on the docs page works."""
    as_json = {"schema": _inlined_schema(asked)} | ({"example": _example(spec, asked)} if spec else {})
    return {"requestBody": {"required": True, "content": {"application/json": as_json, **binary(ARROW)}}}


def _inlined_schema(asked: type[Options]) -> dict[str, Any]:
    """Within an OpenAPI document, a reference to a schema's own `$defs` would lead nowhere."""
    schema = asked.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inline(node: dict[str, Any]) -> dict[str, Any]:
        return definitions[node["$ref"].split("/")[-1]] if "$ref" in node else node

    return json.loads(json.dumps(schema), object_hook=inline)


def _example(spec: Spec, asked: type[Options]) -> dict[str, Any]:
    fids = {"fids": [str(spec.features[0].id << HASH_BITS)]}
    if asked is schemas.EraseRequest:
        return fids
    if asked is schemas.ExplainRequest:
        return {"row": spec.example_row()}
    if asked not in (schemas.GradientsRequest, schemas.AssignRequest):
        return {"rows": [spec.example_row()]}
    vectors = {"gradients" if asked is schemas.GradientsRequest else "embeddings": [[0.0] * spec.width]}
    return fids | vectors | ({"time": 1} if spec.time else {})
