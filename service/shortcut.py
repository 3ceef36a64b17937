"""Hands the batch calls straight to their endpoints. It buys speed, and nothing else.

FastAPI's routing and dependency solving take about as long as a small lookup, and the batch calls use neither: they
parse their own bodies. They are registered with FastAPI too, for the OpenAPI document and for 405 replies.
"""

from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from . import problems

Endpoint = Callable[[Request], Awaitable[Response]]


class Shortcut:
    """`endpoints` are keyed by method and path, as in "POST /v1/fids"."""

    def __init__(self, app: ASGIApp, endpoints: dict[str, Endpoint]) -> None:
        self._app = app
        self._endpoints = endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = ""
        if scope["type"] == "http":
            route = f"{scope['method']} {scope['path'].removeprefix(scope.get('root_path', ''))}"
        endpoint = self._endpoints.get(route)
        if endpoint is None:
            await self._app(scope, receive, send)
            return
        scope["route_name"] = route
        request = Request(scope, receive)
        try:
            reply = await endpoint(request)
        except problems.EXPECTED as error:
            reply = await problems.reply_to(request, error)
        await reply(scope, receive, send)
