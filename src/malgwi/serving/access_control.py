"""Access control for the web servers: Host, Origin and token checks that run before every route."""

import ipaddress
import logging
import secrets
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

WILDCARD = "*"
MAX_LOGGED_HEADER_CHARACTERS = 200

log = logging.getLogger(__name__)


class AccessControlMiddleware:
    """ASGI middleware. Any web page can send requests to a loopback port, so binding to loopback is not sufficient.

    `hosts` and `origins` are allowed in addition to the server's own. `public_paths` require no token.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        token: str | None = None,
        hosts: Collection[str] = (),
        origins: Collection[str] = (),
        public_paths: Collection[str] = (),
    ) -> None:
        self._app, self._token, self._public_paths = app, token, public_paths
        self._hosts = {"localhost", *(_parse_host_name(host) for host in hosts)} - {""}
        self._origins = {normalize_origin(origin) for origin in origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_response = None if scope["type"] == "lifespan" else self._get_error_response(HTTPConnection(scope))
        await (error_response or self._app)(scope, receive, send)

    def _get_error_response(self, request: HTTPConnection) -> JSONResponse | None:
        if not self._is_host_allowed(request):
            _log_refused_header(request, "host")
            return JSONResponse({"error": "This host name is not allowed. See malgwi serve --allow-host."}, 403)
        if not self._is_origin_allowed(request):
            _log_refused_header(request, "origin")
            return JSONResponse(
                {"error": "Requests from this origin are not allowed. See malgwi serve --allow-origin."}, 403
            )
        if not self._is_authorized(request):
            message = "This server needs its token, as 'Authorization: Bearer TOKEN' or as ?token=TOKEN."
            return JSONResponse({"error": message}, 401, {"WWW-Authenticate": "Bearer"})
        return None

    def _is_host_allowed(self, request: HTTPConnection) -> bool:
        """Check the Host header.

        DNS rebinding can point an attacker's host name at this machine, but not an IP literal.
        """
        host_name = _parse_host_name(request.headers.get("host", ""))
        if host_name in self._hosts or WILDCARD in self._hosts or is_loopback(host_name):
            return True
        server_address, _ = request.scope.get("server") or ("localhost", None)
        return _parse_ip_address(host_name) is not None and not is_loopback(server_address)

    def _is_origin_allowed(self, request: HTTPConnection) -> bool:
        headers = request.headers
        if "origin" not in headers:  # a non-browser client, a navigation, or an embedded resource
            is_embedded = headers.get("sec-fetch-dest") != "document"
            return not (is_embedded and headers.get("sec-fetch-site") in ("cross-site", "same-site"))
        origin, host = normalize_origin(headers["origin"]), headers.get("host", "").lower()
        return origin in (f"http://{host}", f"https://{host}", *self._origins) or WILDCARD in self._origins

    def _is_authorized(self, request: HTTPConnection) -> bool:
        if self._token is None or (request.scope["type"] == "http" and request.scope["path"] in self._public_paths):
            return True
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        client_token = credentials.strip() if scheme.lower() == "bearer" else request.query_params.get("token", "")
        return secrets.compare_digest(client_token.encode(), self._token.encode())


def _log_refused_header(request: HTTPConnection, name: str) -> None:
    """A WebSocket client sees only the status code, so the log names the option."""
    if value := request.headers.get(name, "")[:MAX_LOGGED_HEADER_CHARACTERS]:
        log.warning("Refused the %s %r. To allow it, start malgwi serve with --allow-%s.", name, value, name)


def normalize_origin(origin: str) -> str:
    return origin.lower().rstrip("/")


def is_loopback(host: str) -> bool:
    address = _parse_ip_address(host)
    return host == "localhost" if address is None else address.is_loopback


def _parse_ip_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _parse_host_name(host: str) -> str:
    """Return the lowercase host name without port or brackets, or "" if `host` is malformed."""
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
