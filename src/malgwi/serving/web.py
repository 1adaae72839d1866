"""Runs an ASGI application under Uvicorn."""

import asyncio
import socket
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from malgwi.serving.limits import MAX_MESSAGE_BYTES

HEADER_TIMEOUT_SECONDS = 10.0  # for a new connection to send its request headers
SHUTDOWN_TIMEOUT_SECONDS = 4  # for requests in progress; applies to each protocol in turn


class _HeaderTimeoutProtocol(H11Protocol):
    """Closes a connection that does not complete its first request's headers in time. Uvicorn has no such timeout."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.loop.call_later(HEADER_TIMEOUT_SECONDS, self._close_if_no_request)

    def _close_if_no_request(self) -> None:
        # a connection upgraded to a WebSocket is no longer in the set
        if self.cycle is None and self in self.connections:
            self.transport.close()


def create_web_server(app: ASGIApp) -> uvicorn.Server:
    """Return a server for `app`. Its `serve([listener])` runs until a signal arrives or `should_exit` is set."""
    config = uvicorn.Config(
        app,
        http=_HeaderTimeoutProtocol,
        ws="websockets-sansio",
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,  # PCM audio compresses poorly
        ws_ping_interval=None,  # Asterisk does not read between prompts, so it would not answer a ping
        access_log=False,  # a URL may contain the token
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)


def run_app(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until Ctrl-C."""
    with suppress(KeyboardInterrupt):
        create_web_server(app).run([listener])
