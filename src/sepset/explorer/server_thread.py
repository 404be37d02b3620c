"""Runs the HTTP server on a daemon thread."""

import os
import socket
import threading

import uvicorn

from sepset.errors import OptionError
from sepset.explorer.auth_token import AuthToken
from sepset.explorer.dispatcher import Dispatcher
from sepset.explorer.server import create_app

_LOOPBACK_ADDRESS = "127.0.0.1"


class ServerThread:
    def __init__(self, dispatcher: Dispatcher, port: int) -> None:
        self.token = AuthToken()
        config = uvicorn.Config(
            create_app(dispatcher, self.token),
            lifespan="off",
            ws="none",
            proxy_headers=False,
            access_log=False,  # it would record the token
            log_config=None,  # otherwise uvicorn configures logging for the whole process
        )
        self._server = uvicorn.Server(config)
        listener = _create_listener(port)  # connections queue until the thread accepts them
        self.origin = f"http://{_LOOPBACK_ADDRESS}:{listener.getsockname()[1]}"
        self.stopped = threading.Event()  # Ctrl-C in Thread.join can mark a live thread as stopped
        threading.Thread(target=self._serve, args=[listener], name="sepset", daemon=True).start()

    def stop(self) -> None:
        """Block until the port is released."""
        self._server.should_exit = self._server.force_exit = True
        self.stopped.wait()

    def _serve(self, listener: socket.socket) -> None:
        try:
            self._server.run([listener])
        finally:
            listener.close()
            self.stopped.set()


def _create_listener(port: int) -> socket.socket:
    if not isinstance(port, int) or not 0 <= port < 2**16:
        raise OptionError(f"port must be an integer from 0 to 65535, got {port!r}")
    try:
        listener = socket.create_server((_LOOPBACK_ADDRESS, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise OptionError(f"cannot listen on port {port}: {reason}") from None
    # Inherited by connections. Nagle's algorithm would delay a small response body by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
