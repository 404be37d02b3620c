"""The explorer as a Jupyter widget. Requests travel over its comm channel, so it needs no port.

The page sends {"id", "endpoint", "body"} or {"id", "cancel": true}. The reply is
{"reply_to", "status"}, with the JSON payload as its one buffer.
"""

import threading
from http import HTTPStatus
from importlib import resources
from typing import Any

import anywidget
import orjson

from sepset.explorer.dispatcher import MAX_QUEUE_LENGTH, QUEUE_NAMES, Dispatcher, select_queue
from sepset.runtime.cancellation import Cancelled, cancel_on, raise_if_cancelled

_PAGE_DIRECTORY = resources.files(__package__) / "page"
_TEXT_SUFFIXES = (".html", ".css", ".js")


class ExplorerWidget(anywidget.AnyWidget):
    """Its synchronised state holds only the loader, so a saved notebook has no network data."""

    _esm = (_PAGE_DIRECTORY / "notebook-loader.js").read_text(encoding="utf-8")

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._queue_locks = {name: threading.Lock() for name in QUEUE_NAMES}
        self._pending: dict[str, dict[str, threading.Event]] = {name: {} for name in QUEUE_NAMES}
        super().__init__()
        self.on_msg(self._receive_message)

    def close(self) -> None:
        """Cancel the pending requests, and remove the widget's views."""
        for requests in self._pending.values():
            for cancelled in [*requests.values()]:
                cancelled.set()
        super().close()

    def __repr__(self) -> str:
        return "<Explorer: shown inline where widgets are supported; otherwise open its .url>"

    def _receive_message(self, _widget: object, message: Any, _buffers: object) -> None:
        """Returns at once, as the kernel handles no other message meanwhile."""
        match message:
            case {"id": str(identifier), "cancel": True}:
                for requests in self._pending.values():
                    if cancelled := requests.get(identifier):
                        cancelled.set()
            case {"id": str(identifier), "endpoint": "assets"}:
                self._send_reply(identifier, HTTPStatus.OK, orjson.dumps(_read_page_files()))
            case {"id": str(identifier), "endpoint": str(endpoint), "body": str(body)}:
                self._start_request(identifier, endpoint, body.encode(errors="replace"))

    def _start_request(self, identifier: str, endpoint: str, body: bytes) -> None:
        requests = self._pending[select_queue(endpoint)]
        if sum(not event.is_set() for event in [*requests.values()]) > MAX_QUEUE_LENGTH:
            self._send_error(identifier, 503, "the request queue is full; try again shortly")
            return
        requests[identifier] = cancelled = threading.Event()
        arguments = identifier, endpoint, body, cancelled
        threading.Thread(None, self._run_request, "sepset", arguments, daemon=True).start()

    def _run_request(
        self, identifier: str, endpoint: str, body: bytes, cancelled: threading.Event
    ) -> None:
        queue = select_queue(endpoint)
        cancel_on(cancelled)  # each thread has its own contextvars context
        try:
            with self._queue_locks[queue]:
                raise_if_cancelled()
                self._send_reply(identifier, *self._dispatcher.dispatch(endpoint, body))
        except Cancelled:
            pass  # the page no longer waits for the reply
        except Exception as error:
            self._send_error(identifier, 500, f"internal error: {error!r}")
            raise
        finally:
            self._pending[queue].pop(identifier, None)

    def _send_error(self, identifier: str, status: int, message: str) -> None:
        self._send_reply(identifier, status, orjson.dumps({"error": message}))

    def _send_reply(self, identifier: str, status: int, payload: bytes) -> None:
        self.send({"reply_to": identifier, "status": int(status)}, [payload])


def _read_page_files() -> dict[str, str]:
    files = (file for file in _PAGE_DIRECTORY.iterdir() if file.name.endswith(_TEXT_SUFFIXES))
    return {file.name: file.read_text(encoding="utf-8") for file in files}
