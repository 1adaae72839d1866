"""The ASGI application behind `--websocket`: streaming recognition, file uploads and a health check."""

import asyncio
import json
import threading
from collections import deque
from collections.abc import Awaitable, Collection, Coroutine
from contextlib import closing, suppress
from itertools import takewhile
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp, Message
from starlette.websockets import WebSocket, WebSocketDisconnect

from malgwi.audio.io import read_audio_bytes
from malgwi.audio.limits import limit_duration
from malgwi.core.errors import MalgwiError
from malgwi.graph.word_graph import GARBAGE
from malgwi.serving import limits
from malgwi.serving.access_control import AccessControlMiddleware, normalize_origin
from malgwi.serving.limits import ClientError, ServerBusyError
from malgwi.serving.phrase_lists import UNKNOWN_TOKEN, parse_phrase_list
from malgwi.serving.recognizer_cache import RecognizerKey
from malgwi.serving.service import RecognitionService, log_client_error
from malgwi.serving.vosk import VoskSession

POLICY_VIOLATION, INTERNAL_ERROR, TRY_AGAIN_LATER = 1008, 1011, 1013  # WebSocket close codes
MAX_CLOSE_REASON_BYTES = 123  # the limit of a close frame
MAX_READ_AHEAD_MESSAGES = 1_000  # buffered while a config message is applied, up to MAX_MESSAGE_BYTES in total


class UploadTooLargeError(ClientError):
    """An upload exceeds `MAX_UPLOAD_BYTES`."""


HTTP_STATUS_BY_ERROR = ((ServerBusyError, 503), (UploadTooLargeError, 413), (MalgwiError, 400), (Exception, 500))


def create_websocket_app(
    service: RecognitionService, *, token: str | None = None, hosts: Collection[str] = (), origins: Collection[str] = ()
) -> ASGIApp:
    handlers = _RouteHandlers(service)
    app = Starlette(
        routes=[
            Route("/health", handlers.handle_health),
            Route("/recognize", handlers.handle_recognize, methods=["POST"]),
            Route("/", handlers.handle_recognize, methods=["POST"]),
            WebSocketRoute("/{anywhere:path}", handlers.handle_stream),  # vosk-server ignores the path
        ]
    )
    protected_app = AccessControlMiddleware(app, token=token, hosts=hosts, origins=origins, public_paths=["/health"])
    return CORSMiddleware(protected_app, [normalize_origin(origin) for origin in origins], ["GET", "POST"], ["*"])


class _RouteHandlers:
    def __init__(self, service: RecognitionService) -> None:
        self._service, self._buffered_bytes = service, 0

    async def handle_health(self, _request: Request) -> Response:
        return JSONResponse({"status": "ok", "connections": self._service.connection_count})

    async def handle_stream(self, socket: WebSocket) -> None:
        with suppress(WebSocketDisconnect, asyncio.CancelledError):  # Uvicorn logs a cancellation as a failure
            await socket.accept()
            try:
                with self._service.reserve_connection(), closing(VoskSession(self._service)) as session:
                    await self._run_message_loop(socket, session)
            except WebSocketDisconnect:
                raise
            except Exception as error:
                await _close_with_error(error, socket)

    async def handle_recognize(self, request: Request) -> Response:
        body = bytearray()
        try:
            with self._service.reserve_connection():
                await self._read_body(body, request)
                upload_task = self._recognize_upload(body, request.query_params)
                reply = await _run_until_disconnect(upload_task, request.receive())
                content = json.dumps(reply, ensure_ascii=False, separators=(",", ":"))
                return Response(content.replace(GARBAGE, UNKNOWN_TOKEN), media_type="application/json")
        except asyncio.CancelledError:  # by Uvicorn, at the shutdown timeout
            return JSONResponse({"error": "The server is shutting down."}, 503)
        except WebSocketDisconnect, ClientDisconnect:
            return Response(status_code=400)
        except Exception as error:
            status = next(status for error_type, status in HTTP_STATUS_BY_ERROR if isinstance(error, error_type))
            return JSONResponse({"error": log_client_error(error, request.client)}, status)
        finally:
            self._buffered_bytes -= len(body)

    async def _run_message_loop(self, socket: WebSocket, session: VoskSession) -> None:
        reply, backlog = None, deque[Message]()
        while True:
            async with self._service.enforce_idle_timeout():
                if reply is not None:
                    await socket.send_text(reply)
                if session.is_finished:
                    return await socket.close()
                message = backlog.popleft() if backlog else await socket.receive()
            if message["type"] == "websocket.disconnect":
                return None
            if (content := message.get("bytes")) is not None:
                reply = await session.reply_to_audio(content)
            else:
                reply = await _run_until_disconnect(
                    session.reply_to_text(message["text"]), _read_until_disconnect(socket, backlog)
                )

    async def _recognize_upload(self, body: bytearray, query: QueryParams) -> dict[str, Any]:
        rate = limits.parse_sample_rate(query["rate"]) if "rate" in query else None
        segment = query.get("segment", "0").lower() not in ("0", "false")
        recognizer = await self._service.recognizers.get_recognizer(
            RecognizerKey(parse_phrase_list(query.getlist("phrase")), whole_phrases=True)
        )
        is_abandoned = threading.Event()

        def recognize_body() -> dict[str, Any]:
            with limit_duration(limits.MAX_RECORDING_SECONDS if segment else limits.MAX_UTTERANCE_SECONDS):
                audio = read_audio_bytes(bytes(body), "The posted file", rate)
            if not segment:
                return recognizer.recognize(audio).to_json()
            stream = recognizer.stream(audio.rate, self._service.pause)
            results = takewhile(lambda _: not is_abandoned.is_set(), stream.results(audio.samples, last=True))
            return {"utterances": [result.to_json() for result in results]}

        try:
            return await self._service.run_file_task(recognize_body)
        finally:
            is_abandoned.set()

    async def _read_body(self, body: bytearray, request: Request) -> None:
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            raise ClientError("Post the file itself, not a form: curl --data-binary @clip.wav")
        _check_upload_size(int(request.headers.get("content-length", 0)))
        async with self._service.enforce_idle_timeout():
            async for chunk in request.stream():
                body += chunk
                self._buffered_bytes += len(chunk)
                _check_upload_size(len(body))
                if self._buffered_bytes > limits.MAX_TOTAL_UPLOAD_BYTES:
                    raise ServerBusyError("The server's upload buffer is full. Try again later.")


async def _run_until_disconnect[Reply](work: Coroutine[Any, Any, Reply], disconnect: Awaitable[object]) -> Reply:
    """Return the result of `work`. If `disconnect` returns first, cancel `work` and raise `WebSocketDisconnect`."""
    work_task, disconnect_task = asyncio.create_task(work), asyncio.ensure_future(disconnect)
    try:
        await asyncio.wait([work_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
    finally:
        is_disconnected = disconnect_task.done()
        work_task.cancel()
        disconnect_task.cancel()
        await asyncio.gather(work_task, disconnect_task, return_exceptions=True)
    if is_disconnected:
        raise WebSocketDisconnect
    return work_task.result()


async def _read_until_disconnect(socket: WebSocket, backlog: deque[Message]) -> None:
    """Append the client's messages to `backlog`, and return at a disconnect. Blocks once `backlog` is full."""

    def get_size(message: Message) -> int:
        return len(message.get("bytes") or message.get("text") or "")

    byte_count = sum(map(get_size, backlog))
    while len(backlog) < MAX_READ_AHEAD_MESSAGES and byte_count < limits.MAX_MESSAGE_BYTES:
        if (message := await socket.receive())["type"] == "websocket.disconnect":
            return
        backlog.append(message)
        byte_count += get_size(message)
    await asyncio.Event().wait()


def _check_upload_size(byte_count: int) -> None:
    if byte_count > limits.MAX_UPLOAD_BYTES:
        raise UploadTooLargeError(f"A posted file may have at most {limits.MAX_UPLOAD_BYTES // 2**20} MB.")


async def _close_with_error(error: Exception, socket: WebSocket) -> None:
    """Send `error` both as a message and as the close reason, since a client may show only one of them."""
    message = log_client_error(error, socket.client)
    client_close_code = TRY_AGAIN_LATER if isinstance(error, ServerBusyError) else POLICY_VIOLATION
    reason = message.encode(errors="replace")[:MAX_CLOSE_REASON_BYTES].decode(errors="ignore")
    with suppress(TimeoutError):
        async with asyncio.timeout(limits.ERROR_SEND_TIMEOUT):
            await socket.send_text(json.dumps({"error": message}))
            await socket.close(client_close_code if isinstance(error, MalgwiError) else INTERNAL_ERROR, reason)
