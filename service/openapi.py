"""The parts of the OpenAPI document that FastAPI cannot work out, since the batch calls parse their own bodies."""

import json
from typing import Any

from ..common.options import Options
from ..store.http.arrow import ARROW
from . import schemas


def binary(media_type: str) -> dict[str, Any]:
    return {media_type: {"schema": {"type": "string", "contentMediaType": media_type}}}


def problems(descriptions: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": schemas.Problem, "description": text} for status, text in descriptions.items()}


def request_body(request: type[Options]) -> dict[str, Any]:
    """Describe a call's body. `api_docs.py` adds its example."""
    as_json = {"schema": _inlined_schema(request)}
    return {"requestBody": {"required": True, "content": {"application/json": as_json, **binary(ARROW)}}}


def _inlined_schema(request: type[Options]) -> dict[str, Any]:
    """Return the JSON schema with its `$defs` written in place. In OpenAPI, references to them would lead nowhere."""
    schema = request.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inline(node: dict[str, Any]) -> dict[str, Any]:
        return definitions[node["$ref"].split("/")[-1]] if "$ref" in node else node

    return json.loads(json.dumps(schema), object_hook=inline)
