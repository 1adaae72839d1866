"""The state of one connection in vosk-server's protocol, independent of the transport."""

import json

from malgwi.core.types import Seconds
from malgwi.dialog.policy import Dialog
from malgwi.recognition.recognizer import Recognizer
from malgwi.recognition.stream import Stream
from malgwi.serving.limits import ClientError, format_client_value
from malgwi.serving.replies import Outcome, encode_final_reply, encode_json
from malgwi.serving.service import RecognitionService
from malgwi.serving.vosk_config import VoskConfig

EMPTY_PARTIAL_REPLY = encode_json({"partial": ""})


class VoskSession:
    """Maps one client's messages to replies. Every message except `config` has exactly one reply.

    Partial results are empty unless requested: Asterisk's connector returns the last non-empty one with score 100.
    """

    def __init__(self, service: RecognitionService) -> None:
        self.is_finished = False
        self._service, self._config = service, VoskConfig(service.pause, service.include_partials)
        self._recognizers = service.recognizers  # a reload does not affect this connection
        self._recognizer: Recognizer | None = None
        self._dialog: Dialog | None = None
        self._answer_deadline: Seconds = 0.0
        self._stream: Stream | None = None
        self._outcomes: list[Outcome] = []  # not yet sent
        self._time_offset, self._sample_count = 0.0, 0  # timestamps continue across a reset
        self._partial_reply = EMPTY_PARTIAL_REPLY

    async def reply_to_audio(self, content: bytes) -> str:
        pcm = self._config.audio_format.decode_message(content)
        stream = self._stream = self._stream or await self._open_stream()
        self._sample_count += len(pcm) // 2
        if not stream.gather(pcm):
            return self._partial_reply
        await self._service.run_stream_task(lambda: self._decode_buffered(stream))
        return self._drain_outcomes() if self._outcomes else self._partial_reply

    async def reply_to_text(self, text: str) -> str | None:
        try:
            message = json.loads(text)
        except ValueError, RecursionError:
            message = None
        match message:
            case {"config": update}:
                await self._apply_config(self._config.merge_update(update))
                return None
            case {"eof": 1} | {"reset": 1}:
                self.is_finished = message.get("eof") == 1
                return await self._finish_stream()
        raise ClientError(
            f'A text message must be {{"config": {{...}}}}, {{"eof": 1}} or {{"reset": 1}}, '
            f"not {format_client_value(text)}. "
            "Send audio as binary messages."
        )

    def close(self) -> None:
        """Break the reference cycle with the stream, so that its audio is freed without waiting for the garbage
        collector.
        """
        self._stream = None

    async def _apply_config(self, config: VoskConfig) -> None:
        previous = self._config
        if self._stream and (config.audio_format, config.pause) != (previous.audio_format, previous.pause):
            raise ClientError('The audio format and the pause cannot change mid-stream. Send {"reset": 1} first.')
        self._config = config
        if (config.recognizer_key, config.dialog) == (previous.recognizer_key, previous.dialog):
            return
        if self._stream and (config.dialog or previous.dialog):  # an answer must not be decoded as a new command
            raise ClientError('A dialog and its grammar cannot change mid-stream. Send {"reset": 1} first.')
        if config.phrases or config.lists_json or config.dialog or self._recognizer:
            await self._load_recognizer()

    async def _load_recognizer(self) -> Recognizer:
        recognizer = self._recognizer = await self._recognizers.get_recognizer(self._config.recognizer_key)
        self._dialog = None
        if dialog_config := self._config.dialog:
            self._dialog = await self._service.run_file_task(
                lambda: Dialog(recognizer, always_confirm=dialog_config.always_confirm)
            )
        return recognizer

    async def _open_stream(self) -> Stream:
        recognizer, config = self._recognizer or await self._load_recognizer(), self._config
        stream = await self._service.run_stream_task(
            lambda: recognizer.stream(config.audio_format.rate, config.pause, self._time_offset)
        )
        stream.follow(self._select_recognizer)
        return stream

    def _select_recognizer(self) -> Recognizer:
        """Called as each utterance begins."""
        assert self._recognizer
        if self._stream:
            self._expire_question(self._stream.seconds)
        return self._dialog.recognizer if self._dialog else self._recognizer

    def _decode_buffered(self, stream: Stream, *, last: bool = False) -> None:
        for result in stream.results(last=last):
            if self._dialog and self._config.dialog and result.reason != "no_speech":  # a click is not a turn
                self._outcomes.append(Outcome(result, self._dialog.respond(result)))
                self._answer_deadline = (result.end or 0.0) + self._config.dialog.answer_timeout
            else:
                self._outcomes.append(Outcome(result))
        if not stream.in_speech:
            self._expire_question(stream.seconds)
        self._partial_reply = encode_json({"partial": stream.partial if self._config.include_partials else ""})

    def _expire_question(self, time: Seconds) -> None:
        if self._dialog and self._dialog.is_asking and time > self._answer_deadline:
            self._outcomes.append(Outcome(None, self._dialog.lapse()))

    async def _finish_stream(self) -> str:
        """An open question survives a reset, which a client may send after each utterance."""
        if stream := self._stream:
            await self._service.run_stream_task(lambda: self._decode_buffered(stream, last=True))
        if self.is_finished:
            self._expire_question(float("inf"))
        self._time_offset += self._sample_count / self._config.audio_format.rate
        self._stream, self._sample_count, self._partial_reply = None, 0, EMPTY_PARTIAL_REPLY
        return self._drain_outcomes()

    def _drain_outcomes(self) -> str:
        outcomes, self._outcomes = self._outcomes, []
        return encode_final_reply(outcomes, self._config)
