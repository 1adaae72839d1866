"""The studio's ASGI application: the static page and its private HTTP API."""

import json
import mimetypes
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from malgwi.audio.io import Audio
from malgwi.core.errors import MalgwiError
from malgwi.serving.access_control import AccessControlMiddleware
from malgwi.serving.studio.limits import MAX_AUDIO_BYTES, MAX_GRAMMAR_BYTES, MAX_ID_LIST_BYTES, RequestError
from malgwi.serving.studio.recordings import read_upload, validate_phrase
from malgwi.serving.studio.session import Studio
from malgwi.serving.studio.visualization import render_waveform

PAGE_DIRECTORY = Path(__file__).parent / "page"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
# The Windows registry may map these suffixes to text/plain, which browsers reject.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".html": "text/html"}

HandlerResult = Response | dict[str, Any] | None  # None responds with the current state
Handler = Callable[[Studio, Request, bytes], HandlerResult]


def create_studio_app(studio: Studio, token: str) -> Starlette:
    """Every API route requires `token`. The static files hold no user data and are public, so a reload works."""
    public_paths = {"/", *(f"/{path.name}" for path in PAGE_DIRECTORY.iterdir())}
    for suffix, media_type in MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    routes = [
        Route(f"/api/{path}", _create_endpoint(studio, handler, max_bytes), methods=[method])
        for method, path, handler, max_bytes in ROUTES
    ]
    return Starlette(
        routes=[*routes, Mount("/", StaticFiles(directory=PAGE_DIRECTORY, html=True))],
        middleware=[
            Middleware(_add_default_headers),
            Middleware(AccessControlMiddleware, token=token, public_paths=public_paths),
        ],
    )


def _decode_body(body: bytes) -> str:
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise RequestError("bad_request", "The request body is not UTF-8 text.") from None


def _parse_threshold(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (threshold := float(text)) <= 1:
            return threshold
    raise RequestError("bad_request", f"The threshold must be a number from 0 to 1, not {text!r}.")


def _set_threshold(studio: Studio, request: Request, body: bytes) -> HandlerResult:
    """An empty body restores the model's default."""
    name = request.query_params.get("model", studio.models.selected)
    studio.models.set_threshold(name, _parse_threshold(_decode_body(body)) if body else None)
    return None


def _parse_phrase(request: Request) -> str:
    if (phrase := request.query_params.get("phrase")) is None:
        raise RequestError("bad_request", "The parameter phrase is required. It is empty for a negative example.")
    return validate_phrase(phrase)


def _add_recording(studio: Studio, request: Request, body: bytes) -> HandlerResult:
    return {
        "id": studio.recordings.add_recording(
            _parse_phrase(request), read_upload(body), deleted="partial" in request.query_params
        ).id
    }


def _move_recording(studio: Studio, request: Request, body: bytes) -> HandlerResult:
    return {"id": studio.recordings.set_deleted(request.path_params["id"], deleted=request.method == "DELETE").id}


def _relabel_recordings(studio: Studio, request: Request, body: bytes) -> HandlerResult:
    """The body lists recording IDs, separated by whitespace."""
    recordings = studio.recordings.relabel_recordings(_decode_body(body).split(), _parse_phrase(request))
    return {"ids": [recording.id for recording in recordings]}


def _read_audio(studio: Studio, request: Request) -> Audio:
    return studio.recordings.get_recording(request.path_params["id"]).corpus_recording.read()


def _get_audio(studio: Studio, request: Request, body: bytes) -> HandlerResult:
    return FileResponse(studio.recordings.get_recording(request.path_params["id"]).path)


def _get_waveform(studio: Studio, request: Request, body: bytes) -> HandlerResult:
    headers = {"Cache-Control": "private, max-age=86400"}  # a recording's ID changes with its file
    return Response(render_waveform(_read_audio(studio, request)), headers=headers, media_type="image/svg+xml")


def _download_model(studio: Studio, request: Request, body: bytes) -> HandlerResult:
    """The request carries all that the page shows: the model's key, the threshold, and the grammar as the body."""
    threshold = _parse_threshold(request.query_params.get("threshold", ""))
    content = studio.export_model(request.query_params.get("key", ""), threshold, _decode_body(body))
    return Response(content, media_type="application/octet-stream")


# (HTTP method, path, handler, maximum body size in bytes)
ROUTES: tuple[tuple[str, str, Handler, int], ...] = (
    ("GET", "state", lambda *_: None, 0),
    ("PUT", "grammar", lambda studio, _, body: studio.set_grammar(_decode_body(body)), MAX_GRAMMAR_BYTES),
    ("PUT", "model/{name}", lambda studio, request, _: studio.models.select_model(request.path_params["name"]), 0),
    ("POST", "prepare", lambda studio, *_: studio.prepare_recognizers(), 0),
    ("POST", "recognize", lambda studio, _, body: studio.recognize(read_upload(body)), MAX_AUDIO_BYTES),
    ("GET", "validate-phrase", lambda _, request, __: {"phrase": _parse_phrase(request)}, 0),
    ("POST", "recordings", _add_recording, MAX_AUDIO_BYTES),
    ("POST", "recordings/relabel", _relabel_recordings, MAX_ID_LIST_BYTES),
    ("DELETE", "recordings/{id}", _move_recording, 0),
    ("POST", "recordings/{id}/restore", _move_recording, 0),
    ("POST", "recordings/{id}/recognize", lambda studio, request, _: studio.recognize(_read_audio(studio, request)), 0),
    ("GET", "recordings/{id}/audio", _get_audio, 0),
    ("GET", "recordings/{id}/waveform", _get_waveform, 0),
    ("POST", "job/{method}", lambda studio, request, _: studio.start_job(request.path_params["method"]), 0),
    ("GET", "job", lambda studio, *_: {"job": studio.trainer.get_status()}, 0),
    ("DELETE", "job", lambda studio, *_: studio.trainer.cancel_job(), 0),
    ("PUT", "threshold", _set_threshold, 32),
    ("POST", "download", _download_model, MAX_GRAMMAR_BYTES),
)


def _create_endpoint(studio: Studio, handler: Handler, max_bytes: int) -> Callable[[Request], Awaitable[Response]]:
    def call_handler(request: Request, body: bytes) -> Response:
        result = handler(studio, request, body) or studio.get_state()
        return result if isinstance(result, Response) else _create_json_response(result)

    async def handle_request(request: Request) -> Response:
        try:
            # An open page may reach a restarted studio with another directory. Older pages send this header too.
            directory = unquote(request.headers.get("studio-folder", ""))
            if directory and ("\0" in directory or os.path.realpath(directory) != str(studio.directory)):
                raise RequestError("directory_mismatch", "The studio now uses another directory. Reload the page.", 409)
            return await run_in_threadpool(call_handler, request, await _read_body(request, max_bytes))
        except RequestError as error:
            return _create_json_response({"error": str(error), "code": error.code}, error.status)
        except MalgwiError as error:
            return _create_json_response({"error": str(error)}, 422)
        except OSError as cause:
            return _create_json_response({"error": f"{cause.filename or studio.directory}: {cause.strerror}."}, 507)

    return handle_request


def _create_json_response(content: dict[str, Any], status: int = 200) -> Response:
    """Encode `content` as ASCII, because a file name need not be valid Unicode."""
    return Response(json.dumps(content), status, media_type="application/json")


async def _read_body(request: Request, max_bytes: int) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise RequestError("too_large", f"The request body exceeds the limit of {max_bytes:,} bytes.", 413)
    except ClientDisconnect:
        raise RequestError("bad_request", "The client disconnected before the end of the request body.") from None
    return bytes(body)


def _add_default_headers(app: ASGIApp) -> ASGIApp:
    async def call_app(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        await app(scope, receive, send_with_headers)

    return call_app
