"""Listening sockets. They are bound before any server starts, so that a port in use gives one clear error."""

import errno
import os
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from malgwi.core.errors import UsageError

LOOPBACK = "127.0.0.1"
BACKLOG = 1024
TCP_USER_TIMEOUT_MS = 300_000  # drops a client that has stopped reading


def bind_tcp(host: str = LOOPBACK, port: int = 0) -> socket.socket:
    """Return a listening TCP socket. `port` 0 selects a free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, OverflowError, TypeError) as cause:
        raise _make_bind_error(f"{host}:{port}", cause) from None
    # Accepted connections inherit TCP_NODELAY. Replies are small, and the client waits for each one.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, TCP_USER_TIMEOUT_MS)
    return listener


def parse_host_port(address: str) -> tuple[str, int]:
    """Parse HOST:PORT, optionally preceded by a scheme. A bare port means loopback."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}" if ":" in address else f"//:{address}")
        if parts.port is not None and parts.scheme in ("", "tcp", "ws", "http"):
            return parts.hostname or LOOPBACK, parts.port
    except ValueError:
        pass
    raise UsageError(f"{address!r} is not an address to listen on. Give PORT, HOST:PORT or tcp://HOST:PORT.")


def bind_uri(uri: str) -> socket.socket:
    """Return a listening socket for unix://PATH, or for any address that `parse_host_port` accepts."""
    if not uri.startswith("unix://"):
        return bind_tcp(*parse_host_port(uri))
    if not hasattr(socket, "AF_UNIX"):
        raise UsageError(f"Cannot listen on {uri}: this system has no Unix sockets. Give tcp://HOST:PORT.")
    path = Path(uri.removeprefix("unix://"))
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        if path.is_socket() and probe.connect_ex(str(path)) == errno.ECONNREFUSED:  # stale socket file
            path.unlink()
    try:
        return socket.create_server(str(path), family=socket.AF_UNIX, backlog=BACKLOG)
    except (OSError, TypeError) as cause:
        raise _make_bind_error(uri, cause) from None


def _make_bind_error(address: str, cause: Exception) -> UsageError:
    error_number = getattr(cause, "errno", None) or 0
    reason = os.strerror(error_number) if error_number > 0 else "there is no such address"
    return UsageError(f"Cannot listen on {address}: {reason}. Choose another address.")


def format_address(listener: socket.socket) -> str:
    """Return the socket's address as HOST:PORT, with an IPv6 host in brackets as in a URL."""
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
