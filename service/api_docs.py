"""The OpenAPI document, and the page at /docs that shows it with Swagger UI, whose files are served from here.

Anyone may read both. The examples that name the spec's columns are only for those who may also read the spec.
"""

import copy
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

from ..common.options import Options
from ..featurizer import Spec
from ..featurizer.fids.hashing import HASH_BITS
from ..store import Store
from . import schemas
from .access import Access
from .rendering import PAGES
from .replies import json_reply
from .routes import BATCH_CALLS

_ASSETS = {
    "swagger-ui-bundle.js": PAGES / "vendor/swagger-ui-dist/swagger-ui-bundle.js",
    "swagger-ui.css": PAGES / "vendor/swagger-ui-dist/swagger-ui.css",
    "docs.css": PAGES / "docs.css",
    "docs.js": PAGES / "docs.js",
    "token.js": PAGES / "token.js",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_NEEDS_TOKEN = "Press Authorize and give the token. The examples then use this namespace's own columns."


def add_api_docs(app: FastAPI, store: Store, access: Access) -> None:
    @app.get("/docs", include_in_schema=False)
    def page() -> Response:
        return FileResponse(PAGES / "docs.html", headers={"content-security-policy": _POLICY})

    @app.get("/assets/{name}", include_in_schema=False)
    def asset(name: str) -> Response:
        if name not in _ASSETS:
            raise HTTPException(404)
        return FileResponse(_ASSETS[name], headers={"x-content-type-options": "nosniff"})

    @app.get("/openapi.json", include_in_schema=False)
    def document(request: Request) -> Response:
        may_read_spec = access.refusal("GET", "/v1/spec", request.headers) is None
        api = copy.deepcopy(app.openapi())
        _add_examples(api, store.spec if may_read_spec else None)
        if prefix := request.scope.get("root_path"):
            api["servers"] = [{"url": prefix}]
        if access.has_token:
            api["security"] = [{"token": []}]
            api["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        if not may_read_spec:
            api["info"]["description"] = _NEEDS_TOKEN
        return json_reply(api, 200, {"cache-control": "no-store"})


def _add_examples(api: dict[str, Any], spec: Spec | None) -> None:
    """Give each call an example that it accepts. With no spec, they have no columns and no FIDs."""
    row = spec.example_row() if spec else {}
    fids = [str(spec.features[0].id << HASH_BITS)] if spec else []
    zeros = [[0.0] * spec.width] if spec else []
    time_column = spec.time if spec else None
    time = {"time": 1} if time_column else {}
    bodies: dict[type[Options], dict[str, Any]] = {
        schemas.EraseRequest: {"fids": fids},
        schemas.ExplainRequest: {"row": row},
        schemas.FeedbackRequest: {"id": "page-1", "row": 0},
        schemas.ImpressionsRequest: {"id": "page-1", "rows": [row | ({time_column: 1} if time_column else {})]},
        schemas.GradientsRequest: {"fids": fids, "gradients": zeros, **time},
        schemas.AssignRequest: {"fids": fids, "embeddings": zeros, **time},
    }
    for call in BATCH_CALLS:
        method, path = call.route.split()
        as_json = api["paths"][path][method.lower()]["requestBody"]["content"]["application/json"]
        as_json["example"] = bodies.get(call.request, {"rows": [row]})

    parameter_examples = {"name": "example"} | ({"fid": fids[0]} if fids else {})
    for methods in api["paths"].values():
        for operation in methods.values():
            for parameter in operation.get("parameters", ()):
                if parameter["name"] in parameter_examples:
                    parameter["example"] = parameter_examples[parameter["name"]]
