"""A voice assistant session on a continuous stream: wake word, command, then clarification dialog."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from malgwi.audio.sample_buffer import SampleBuffer
from malgwi.confidence.decision import Decision
from malgwi.core.errors import UsageError
from malgwi.core.types import Seconds
from malgwi.dialog import Dialog, Turn
from malgwi.kws.spotter import Detection, Spotter
from malgwi.recognition.endpointing import DEFAULT_PAUSE, check_pause
from malgwi.recognition.recognizer import Recognizer
from malgwi.recognition.result import Result
from malgwi.recognition.stream import Stream

DEFAULT_COMMAND_TIMEOUT = 8.0
POLL_INTERVAL: Seconds = 0.2  # wake words and deadlines are checked at this interval, regardless of chunk size
# a wake word may be reported seconds after its end, and the command may follow immediately
BUFFER_DURATION: Seconds = 10.0
LEFT_CONTEXT: Seconds = 1.0  # audio before a wake word, from which the command stream estimates the noise
MAX_WAKE_ONSET: Seconds = 0.5  # a wake word that starts within this time of the speech onset is utterance-initial


@dataclass(frozen=True)
class UtteranceEvent:
    """An utterance's result, the preceding wake word, and the dialog's turn."""

    result: Result
    wake: Detection | None
    turn: Turn | None

    @property
    def effective_result(self) -> Result:
        """The result to act on. In a dialog, this is the confirmed command, never a "yes" or "no" answer."""
        result, turn = self.result, self.turn
        if turn is None:
            return result
        if turn.result:
            return replace(turn.result, start=result.start, end=result.end)
        decision: Decision = "confirm" if turn.state == "ask" else "reject"
        return replace(result, decision=decision, text="", intent=None, slots={}, values={})


@dataclass(frozen=True)
class TimeoutEvent:
    """No command followed the wake word, or no answer followed the question, within the timeout."""

    time: Seconds
    turn: Turn | None


type AssistantEvent = Detection | UtteranceEvent | TimeoutEvent


def validate_timeouts(pause: Seconds, wait: Seconds) -> None:
    check_pause(pause)
    if not wait >= 1:
        raise UsageError(f"The wait timeout must be a second or more, not {wait}.")


class AssistantSession:
    """Recognizes commands in a continuous stream.

    With a `spotter`, speech is recognized only from a wake word until one command is accepted. A command or an answer
    must begin within `wait` seconds.
    """

    def __init__(
        self,
        recognizer: Recognizer,
        sample_rate: int,
        *,
        spotter: Spotter | None = None,
        dialog: Dialog | None = None,
        pause: Seconds = DEFAULT_PAUSE,
        wait: Seconds = DEFAULT_COMMAND_TIMEOUT,
    ) -> None:
        validate_timeouts(pause, wait)
        self._recognizer, self._dialog, self._pause, self._timeout = recognizer, dialog, pause, wait
        self._buffer = SampleBuffer(sample_rate)
        self._keyword_stream = spotter.stream(sample_rate) if spotter else None
        self._stream = None if spotter else self._open_stream(0.0)
        self._wake: Detection | None = None
        self._deadline: Seconds | None = None
        self._last_command_end: Seconds = 0.0
        self._recognized_sample_count = self._spotted_sample_count = 0

    @property
    def is_awake(self) -> bool:
        return self._stream is not None

    @property
    def partial(self) -> str:
        return self._stream.partial if self._stream else ""

    def feed(self, chunk: ArrayLike | bytes) -> list[AssistantEvent]:
        self._buffer.append(chunk)
        poll_samples, events = round(POLL_INTERVAL * self._buffer.rate), list[AssistantEvent]()
        while self._recognized_sample_count < self._buffer.end:
            start = self._recognized_sample_count
            self._recognized_sample_count = min(self._spotted_sample_count + poll_samples, self._buffer.end)
            events += self._recognize_samples(start)
            if self._recognized_sample_count == self._spotted_sample_count + poll_samples:
                events += self._spot_wake_words(is_last=False)
                events += [self._handle_timeout()] if self._is_timed_out() else []
                self._buffer.discard_before(self._spotted_sample_count - round(BUFFER_DURATION * self._buffer.rate))
        return events

    def finish(self) -> list[AssistantEvent]:
        """End the audio and return the remaining events. An open question times out."""
        events = [
            *self._spot_wake_words(is_last=True),
            *self._recognize_samples(self._recognized_sample_count, is_last=True),
        ]
        return [*events, self._handle_timeout()] if self._dialog and self._dialog.is_asking else events

    @property
    def _current_time(self) -> Seconds:
        return self._recognized_sample_count / self._buffer.rate

    def _open_stream(self, start: Seconds) -> Stream:
        stream = self._recognizer.stream(self._buffer.rate, self._pause, start)
        if dialog := self._dialog:
            stream.follow(lambda: dialog.recognizer)
        return stream

    def _recognize_samples(self, start: int, is_last: bool = False) -> Iterator[AssistantEvent]:
        for result in (
            self._stream.results(self._buffer.get_samples(start, self._recognized_sample_count), last=is_last)
            if self._stream
            else ()
        ):
            if result.reason == "no_speech":  # noise does not count as an answer
                yield UtteranceEvent(result, self._wake, None)
                continue
            turn = self._dialog.respond(result) if self._dialog else None
            yield UtteranceEvent(result, self._wake, turn)
            if result.text:
                self._last_command_end = result.words[-1].end
            if self._dialog and self._dialog.is_asking:
                self._deadline = (result.end or 0.0) + self._timeout
            elif turn or result.text:
                self._enter_idle_state()
                if not self.is_awake:
                    return

    def _spot_wake_words(self, is_last: bool) -> Iterator[AssistantEvent]:
        start, self._spotted_sample_count = self._spotted_sample_count, self._recognized_sample_count
        if not self._keyword_stream:
            return
        detections = self._keyword_stream.feed(self._buffer.get_samples(start, self._recognized_sample_count))
        for wake in [*detections, *self._keyword_stream.finish()] if is_last else detections:
            if wake.near_miss or self._is_inside_command(wake):
                continue
            if self._dialog:
                self._dialog.reset()
            start_sample = max(round((wake.start - LEFT_CONTEXT) * self._buffer.rate), self._buffer.start)
            self._wake, self._stream = wake, self._open_stream(start_sample / self._buffer.rate)
            self._stream.skip_to(wake.end)
            self._deadline = self._current_time + self._timeout
            yield wake
            yield from self._recognize_samples(start_sample)

    def _is_inside_command(self, wake: Detection) -> bool:
        """Whether `wake` is part of a command, as in "computer, turn off the computer".

        A repeated wake word restarts the session.
        """
        speech_start = self._stream.speech_start if self._stream else None
        return wake.start < self._last_command_end - MAX_WAKE_ONSET / 2 or (
            speech_start is not None and speech_start + MAX_WAKE_ONSET < wake.start
        )

    def _is_timed_out(self) -> bool:
        in_speech = self._stream and self._stream.in_speech
        return self._deadline is not None and self._current_time >= self._deadline and not in_speech

    def _handle_timeout(self) -> TimeoutEvent:
        self._enter_idle_state()
        return TimeoutEvent(
            round(self._current_time, 3), self._dialog.lapse() if self._dialog and self._dialog.is_asking else None
        )

    def _enter_idle_state(self) -> None:
        self._deadline = self._wake = None
        if self._keyword_stream:
            self._stream = None
