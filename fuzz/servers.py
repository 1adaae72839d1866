"""Fuzz targets for the server protocols. They run in this process, without sockets."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest.mock import AsyncMock, Mock, patch

import malgwi
from fuzz.model_mutation import FIXTURES
from malgwi.serving.service import RecognitionService
from malgwi.serving.websocket import create_websocket_app
from malgwi.serving.wyoming import WyomingConnection
from malgwi.serving.wyoming_tasks import build_info

SPEECH_PLACEHOLDER = b"@speech"  # replaced with the PCM of a spoken word, which a fuzzer could not generate


@cache
def _get_service() -> RecognitionService:
    model = malgwi.load(FIXTURES / "phones.malgwi")
    return RecognitionService(model, {"grammar": ["일", "삼"]}, malgwi.Spotter(model, ["삼"]), jobs=1)


@cache
def _load_speech_pcm() -> bytes:
    return (malgwi.Recording("", str(FIXTURES / "f3_3.opus")).read().samples * 2**15).astype("<i2").tobytes()[:16_000]


@contextmanager
def _reraise_logged_errors() -> Iterator[None]:
    """Re-raise an exception that the server logged and suppressed."""
    with patch("malgwi.serving.service.log", spec=logging.Logger) as log:
        yield
    if log.error.called:
        raise log.error.call_args.kwargs["exc_info"]


def fuzz_wyoming(data: bytes) -> None:
    """`data` is the whole byte stream from one client."""

    async def run_connection() -> None:
        reader = asyncio.StreamReader()
        reader.feed_data(data.replace(SPEECH_PLACEHOLDER, _load_speech_pcm()))
        reader.feed_eof()
        writer = Mock(drain=AsyncMock(), get_extra_info=lambda _name: None)
        await WyomingConnection(_get_service(), build_info(_get_service(), "model"), reader, writer).serve_client()

    with _reraise_logged_errors():
        asyncio.run(run_connection())


def fuzz_websocket(data: bytes) -> None:
    """Each line of `data` is one message: text if it starts with a brace, otherwise binary."""
    messages = [
        {"text": line.decode(errors="replace")}
        if line[:1] == b"{"
        else {"bytes": line.replace(SPEECH_PLACEHOLDER, _load_speech_pcm())}
        for line in data.split(b"\n")
    ]
    events = [{"type": "websocket.connect"}, *({"type": "websocket.receive"} | message for message in messages)]
    scope = {"type": "websocket", "path": "/", "query_string": b"", "headers": [(b"host", b"localhost")]}
    _call_asgi_app(scope, events, {"type": "websocket.disconnect"})


def fuzz_http(data: bytes) -> None:
    """`data` holds a query string on the first line, then headers, an empty line and the body."""
    head, _, body = data.partition(b"\n\n")
    query, *lines = head.split(b"\n")
    headers = [(name.lower(), value.strip()) for name, _, value in (line.partition(b":") for line in lines)]
    headers = [header for header in headers if header[0] != b"content-length"]  # Uvicorn validates this header
    scope = {"type": "http", "method": "POST", "path": "/recognize", "query_string": query, "headers": headers}
    _call_asgi_app(
        scope,
        [{"type": "http.request", "body": body.replace(SPEECH_PLACEHOLDER, _load_speech_pcm())}],
        {"type": "http.disconnect"},
    )


def _call_asgi_app(scope: dict[str, Any], events: list[dict[str, Any]], disconnect_event: dict[str, Any]) -> None:
    async def receive() -> dict[str, Any]:
        return events.pop(0) if events else disconnect_event

    async def send(event: dict[str, Any]) -> None:
        event.get("text", "").encode()  # as the real server would

    with _reraise_logged_errors():
        asyncio.run(create_websocket_app(_get_service())(scope, receive, send))
