"""Speech-to-text and wake words for Home Assistant, in the Wyoming protocol."""

import asyncio
from contextlib import suppress
from typing import Any, cast

from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_read_event, async_write_event
from wyoming.info import Describe, Info
from wyoming.ping import Ping, Pong
from wyoming.wake import Detect

from malgwi.audio.wav import WavLayout
from malgwi.serving import limits
from malgwi.serving.limits import ClientError, format_client_value, parse_integer
from malgwi.serving.service import RecognitionService, log_client_error
from malgwi.serving.wyoming_tasks import TranscriptionTask, WakeWordTask, match_wake_words


class WyomingConnection:
    """One client, which may send several requests in sequence. Unknown events are ignored, as the protocol requires."""

    def __init__(
        self, service: RecognitionService, info: Info, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._service, self._info, self._reader, self._writer = service, info, reader, writer
        self._request: Event = (Transcribe() if service.recognizer else Detect()).event()
        self._task: TranscriptionTask | WakeWordTask | None = None
        self.is_idle = asyncio.Event()  # cleared from the start of an utterance until its transcript is sent
        self.is_idle.set()

    async def serve_client(self) -> None:
        try:
            with self._service.reserve_connection():
                while event := await self._read_event():
                    for reply in await self._handle_event(event):
                        async with self._service.enforce_idle_timeout():
                            await async_write_event(reply.event(), self._writer)
                    if not isinstance(self._task, TranscriptionTask):
                        self.is_idle.set()
        except ConnectionError, asyncio.IncompleteReadError:
            pass  # the client disconnected
        except UnicodeEncodeError:  # from a client's value that is echoed in a reply
            await self._send_error(ClientError("An event holds text that is not valid Unicode."))
        except Exception as error:
            await self._send_error(error)
        finally:
            self.is_idle.set()
            self._writer.close()

    async def _handle_event(self, event: Event) -> list[Eventable]:
        if AudioChunk.is_type(event.type):
            self._task = self._task or await self._start_task(_parse_layout(event))
            return await self._task.feed(_extract_audio(event, self._task.layout), event.data.get("timestamp"))
        if AudioStart.is_type(event.type):
            self._task = await self._start_task(_parse_layout(event))
        elif AudioStop.is_type(event.type):
            task, self._task = self._task or await self._start_task(WavLayout.for_raw_pcm(limits.MIN_RATE)), None
            return await task.finish()
        elif Transcribe.is_type(event.type) or Detect.is_type(event.type):
            self._check_request(event)
            self._request, self._task = event, None
        elif Describe.is_type(event.type):
            return [self._info]
        elif Ping.is_type(event.type):
            return [Pong(event.data.get("text"))]
        return []

    def _check_request(self, request: Event) -> None:
        if Transcribe.is_type(request.type):
            if self._service.recognizer is None:
                raise ClientError("This server does no speech-to-text. Start it with --grammar.")
            return
        if self._service.spotter is None:
            raise ClientError("This server has no wake words. Start it with --keywords.")
        names, keywords = request.data.get("names") or [], self._service.spotter.keywords
        is_name_list = isinstance(names, list) and all(isinstance(name, str) for name in names)
        if not is_name_list or not match_wake_words(keywords, names):
            raise ClientError(
                f"This server has no wake word {format_client_value(names)}. Send a describe event for the list."
            )

    async def _start_task(self, layout: WavLayout) -> TranscriptionTask | WakeWordTask:
        service, request = self._service, self._request
        self._check_request(request)
        if Transcribe.is_type(request.type):
            self.is_idle.clear()
            return TranscriptionTask(service, layout, Transcribe.from_event(request))
        return await service.run_stream_task(lambda: WakeWordTask(service, layout, Detect.from_event(request)))

    async def _read_event(self) -> Event | None:
        """Return the next event, or None at EOF.

        Raises `ClientError` for a malformed event, where `async_read_event` returns None.
        """
        reader = _BoundedReader(self._reader)
        try:
            async with self._service.enforce_idle_timeout():
                event = await async_read_event(cast(asyncio.StreamReader, reader))
        except AttributeError, KeyError, TypeError, RecursionError:
            event = None
        if reader.at_eof or (event and isinstance(event.type, str) and isinstance(event.data, dict)):
            return event
        raise ClientError("This is not a Wyoming event: a line of JSON with a type, then its data and payload.")

    async def _send_error(self, error: Exception) -> None:
        message = log_client_error(error, self._writer.get_extra_info("peername"))
        with suppress(OSError, TimeoutError):
            async with asyncio.timeout(limits.ERROR_SEND_TIMEOUT):
                await async_write_event(Error(message).event(), self._writer)
                # Drain the input: closing with unread data resets the connection, which could discard the error event.
                self._writer.write_eof()
                while await self._reader.read(limits.MAX_MESSAGE_BYTES):
                    pass


class _BoundedReader:
    """Limits the size of a read. `async_read_event` otherwise reads as many bytes as an event's header declares."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader, self.at_eof = reader, False

    async def readline(self) -> bytes:
        line = await self._reader.readline()
        self.at_eof = not line
        return line

    async def readexactly(self, count: Any) -> bytes:
        if count > limits.MAX_MESSAGE_BYTES:
            raise ClientError(
                f"An event may carry at most {limits.MAX_MESSAGE_BYTES:,} bytes, not {format_client_value(count)}."
            )
        return await self._reader.readexactly(count)


def _parse_layout(event: Event) -> WavLayout:
    return WavLayout.for_raw_pcm(
        limits.parse_sample_rate(event.data.get("rate")),
        parse_integer(event.data.get("width"), "The width", 1, 4),
        parse_integer(event.data.get("channels"), "The number of channels", 1, limits.MAX_CHANNELS),
    )


def _extract_audio(chunk: Event, layout: WavLayout) -> bytes:
    """Return the payload of `chunk`, after checking that it matches `layout` and holds only complete samples."""
    content = chunk.payload or b""
    if _parse_layout(chunk) != layout:
        raise ClientError("The rate, width and channels cannot change mid-stream. Send audio-start first.")
    if len(content) % layout.block_bytes:
        raise ClientError(f"{len(content)} bytes are not a whole number of {layout.block_bytes}-byte samples.")
    return content
