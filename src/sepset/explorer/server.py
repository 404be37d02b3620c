"""The ASGI application: the page's static files and the API routes."""

from importlib import resources
from pathlib import PurePath

import anyio
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from sepset.explorer.auth_token import AuthToken
from sepset.explorer.dispatcher import MAX_BODY_BYTES, QUEUE_NAMES, Dispatcher, select_queue
from sepset.explorer.middleware import SecurityMiddleware
from sepset.explorer.request_queue import RequestQueue

_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".png": "image/png",
}


def create_app(dispatcher: Dispatcher, token: AuthToken) -> ASGIApp:
    queues = {name: RequestQueue() for name in QUEUE_NAMES}

    def call_handler(endpoint: str, body: bytes) -> Response:
        status, content = dispatcher.dispatch(endpoint, body)
        return Response(content, status, media_type="application/json")

    async def dispatch_request(request: Request) -> Response:
        endpoint = request.path_params["endpoint"]
        try:
            body = await request.body()
        except ClientDisconnect:
            return Response(status_code=400)
        queue = queues[select_queue(endpoint)]
        try:
            return await queue.run_handler(request, lambda: call_handler(endpoint, body))
        except anyio.get_cancelled_exc_class():  # otherwise shutdown would print a traceback
            return PlainTextResponse("the explorer has stopped", 503)

    async def redeem_ticket(request: Request) -> Response:
        is_valid = token.redeem_ticket(request.path_params["ticket"])
        return RedirectResponse(token.page_path if is_valid else "/")

    routes = [
        *_build_page_routes(),
        Route("/open/{ticket}", redeem_ticket),
        Route("/api/{endpoint}", dispatch_request, methods=["POST"]),
    ]
    return SecurityMiddleware(Starlette(routes=routes, max_body_size=MAX_BODY_BYTES), token)


def _build_page_routes() -> list[Route]:
    """One route per static file, so that a request path is never used as a file path."""
    return [
        _build_static_route(
            "/" + file.name.removesuffix("index.html"), file.read_bytes(), media_type
        )
        for file in (resources.files(__package__) / "page").iterdir()
        if (media_type := _MEDIA_TYPES.get(PurePath(file.name).suffix))
    ]


def _build_static_route(path: str, content: bytes, media_type: str) -> Route:
    async def send_content(_: Request) -> Response:
        return Response(content, media_type=media_type)

    return Route(path, send_content)
