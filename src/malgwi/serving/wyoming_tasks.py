"""The requests of a Wyoming client: service information, transcription and wake word detection."""

import unicodedata
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from wyoming import wake
from wyoming.asr import Transcribe, Transcript
from wyoming.event import Eventable
from wyoming.info import AsrModel, AsrProgram, Attribution, Info, WakeModel, WakeProgram

from malgwi.audio.channels import StreamMixer, downmix_to_mono
from malgwi.audio.io import Audio
from malgwi.audio.wav import WavLayout, decode_samples
from malgwi.core.types import Seconds
from malgwi.graph.word_graph import GARBAGE
from malgwi.kws.spotter import Detection
from malgwi.recognition.result import Result
from malgwi.serving import limits
from malgwi.serving.limits import ClientError
from malgwi.serving.service import RecognitionService

MIN_SPOTTING_CHUNK_SECONDS: Seconds = 0.1  # chunks are buffered to this length; a satellite sends as little as 10 ms


def build_info(service: RecognitionService, name: str, languages: Sequence[str] = ()) -> Info:
    """Build the reply to a describe event.

    Home Assistant offers a service only to assistants in one of its `languages`.
    """
    language_codes, info = list(languages) or [service.model.language], Info()
    common_fields: dict[str, Any] = {
        "attribution": Attribution("malgwi", ""),
        "installed": True,
        "version": version("malgwi"),
    }
    if service.recognizer:
        model = AsrModel(name=name, description=name, languages=language_codes, **common_fields)
        info.asr = [AsrProgram(name="malgwi", description="Offline voice commands", models=[model], **common_fields)]
    if service.spotter:
        models = [
            WakeModel(name=keyword, description=keyword, phrase=keyword, languages=language_codes, **common_fields)
            for keyword in service.spotter.keywords
        ]
        info.wake = [WakeProgram(name="malgwi", description="Typed wake words", models=models, **common_fields)]
    return info


def match_wake_words(keywords: Sequence[str], names: Sequence[str] | None) -> dict[str, str]:
    """Map each requested keyword to the client's name for it. No `names` requests all.

    Names match in any case, and with "_" for a space.
    """

    def normalize_name(name: str) -> str:
        return unicodedata.normalize("NFC", name).replace("_", " ").casefold()

    names_by_key = {normalize_name(name): name for name in names or ()}
    if not names_by_key:
        return {keyword: keyword for keyword in keywords}
    return {keyword: names_by_key[key] for keyword in keywords if (key := normalize_name(keyword)) in names_by_key}


def select_transcript(result: Result) -> str:
    """The accepted text, else the fallback transcript. A command whose wildcard has no words is not sent."""
    return result.text if result.text and GARBAGE not in result.text else result.transcript or ""


class TranscriptionTask:
    """Speech-to-text for one utterance.

    The client does the endpointing, so the audio is buffered and decoded offline.
    """

    def __init__(self, service: RecognitionService, layout: WavLayout, request: Transcribe) -> None:
        self.layout, self._service, self._request, self._buffer = layout, service, request, bytearray()
        assert service.recognizer
        self._recognizer = service.recognizer  # a reload does not affect this utterance

    async def feed(self, content: bytes, _timestamp: Any) -> list[Eventable]:
        self._buffer += content
        if len(self._buffer) > limits.MAX_UTTERANCE_SECONDS * self.layout.rate * self.layout.block_bytes:
            raise ClientError(f"An utterance may last at most {limits.MAX_UTTERANCE_SECONDS:g} seconds.")
        return []

    async def finish(self) -> list[Eventable]:
        rate = self.layout.rate

        def recognize_buffer() -> str:
            samples = downmix_to_mono(decode_samples(bytes(self._buffer), self.layout), rate)
            return select_transcript(self._recognizer.recognize(Audio(samples, rate)))

        return [Transcript(await self._service.run_file_task(recognize_buffer), self._request.context)]


class WakeWordTask:
    """Wake word detection on a stream of any length, with one event for each detection."""

    def __init__(self, service: RecognitionService, layout: WavLayout, request: wake.Detect) -> None:
        assert service.spotter
        self.layout, self._service, self._request = layout, service, request
        self._names = match_wake_words(service.spotter.keywords, request.names)
        self._stream, self._mixer = service.spotter.stream(layout.rate), StreamMixer()
        self._buffer, self._sample_count, self._timestamp, self._has_detected = bytearray(), 0, 0, False

    async def feed(self, content: bytes, timestamp: Any) -> list[Eventable]:
        self._timestamp = timestamp if isinstance(timestamp, int) else 1000 * self._sample_count // self.layout.rate
        self._buffer += content
        self._sample_count += len(content) // self.layout.block_bytes
        if len(self._buffer) < MIN_SPOTTING_CHUNK_SECONDS * self.layout.rate * self.layout.block_bytes:
            return []
        return self._build_events(await self._service.run_stream_task(self._spot_buffered))

    async def finish(self) -> list[Eventable]:
        events = self._build_events(
            await self._service.run_stream_task(lambda: self._spot_buffered() + self._stream.finish())
        )
        return events if self._has_detected else [wake.NotDetected(self._request.context)]

    def _spot_buffered(self) -> list[Detection]:
        content, self._buffer = bytes(self._buffer), bytearray()
        return self._stream.feed(self._mixer.downmix_chunk(decode_samples(content, self.layout)))

    def _build_events(self, detections: list[Detection]) -> list[Eventable]:
        names = [self._names[detection.keyword] for detection in detections if detection.keyword in self._names]
        self._has_detected |= bool(names)
        return [wake.Detection(name, self._timestamp, context=self._request.context) for name in names]
