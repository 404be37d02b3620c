"""Runs requests one at a time on a worker thread, and cancels one whose client disconnects."""

import threading
from collections.abc import Callable

import anyio
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from sepset.explorer.dispatcher import MAX_QUEUE_LENGTH
from sepset.runtime.cancellation import Cancelled, cancel_on, raise_if_cancelled


class RequestQueue:
    def __init__(self) -> None:
        self._limiter = anyio.CapacityLimiter(1)

    async def run_handler(self, request: Request, handler: Callable[[], Response]) -> Response:
        """The body of `request` must already have been read."""
        if self._limiter.statistics().tasks_waiting >= MAX_QUEUE_LENGTH:
            return PlainTextResponse("the request queue is full; try again shortly", 503)
        cancelled = threading.Event()

        async def wait_for_disconnect() -> None:
            try:
                await request.receive()  # after the body, the only message is the disconnect
            finally:
                cancelled.set()

        async with self._limiter, anyio.create_task_group() as tasks:
            if await request.is_disconnected():
                cancelled.set()
            tasks.start_soon(wait_for_disconnect)
            response = await anyio.to_thread.run_sync(
                _run_unless_cancelled, handler, cancelled, abandon_on_cancel=True
            )
            tasks.cancel_scope.cancel()
        return response


def _run_unless_cancelled(handler: Callable[[], Response], cancelled: threading.Event) -> Response:
    cancel_on(cancelled)  # each call runs in its own contextvars context
    try:
        raise_if_cancelled()
        return handler()
    except Cancelled:
        return PlainTextResponse("the client cancelled the request", 400)
