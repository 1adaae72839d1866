"""A dialog over streaming audio."""

from collections.abc import Iterable
from typing import Protocol

from numpy.typing import ArrayLike

from malgwi.core.errors import UsageError
from malgwi.core.types import Seconds
from malgwi.dialog.turn import Turn
from malgwi.recognition.recognizer import Recognizer
from malgwi.recognition.result import Result

DEFAULT_ANSWER_TIMEOUT = 10.0  # seconds from the end of an utterance, so it includes prompt playback


class DialogPolicy(Protocol):
    """The members of `Dialog` that a stream uses."""

    @property
    def recognizer(self) -> Recognizer: ...

    @property
    def is_asking(self) -> bool: ...

    def respond(self, result: Result) -> Turn: ...

    def lapse(self) -> Turn: ...


class DialogStream:
    """Created by `Dialog.stream`. The turns do not depend on how the audio is chunked."""

    def __init__(self, dialog: DialogPolicy, sample_rate: int, pause: Seconds, timeout: Seconds) -> None:
        if not timeout > 0:
            raise UsageError(f"wait, the answer timeout, must be above 0 seconds, not {timeout}.")
        self._dialog, self._timeout = dialog, timeout
        self._deadline = timeout
        self._pending_turns: list[Turn] = []
        self._stream = dialog.recognizer.stream(sample_rate, pause)
        self._stream.follow(self._select_recognizer)

    @property
    def partial(self) -> str:
        """The partial hypothesis of the current utterance."""
        return self._stream.partial

    def feed(self, chunk: ArrayLike | bytes) -> list[Turn]:
        """Process mono samples, or bytes of 16-bit PCM.

        Return a turn for each utterance and each timed-out question.
        """
        self._handle_results(self._stream.results(chunk))
        if not self._stream.in_speech:
            self._check_timeout()
        return self._drain_turns()

    def finish(self) -> list[Turn]:
        """End the audio and return the remaining turns. An open question times out."""
        self._handle_results(self._stream.results(last=True))
        if self._dialog.is_asking:
            self._pending_turns.append(self._dialog.lapse())
        return self._drain_turns()

    def _handle_results(self, results: Iterable[Result]) -> None:
        for result in results:
            if result.reason != "no_speech":  # a click does not count as a turn
                self._pending_turns.append(self._dialog.respond(result))
                self._deadline = (result.end or 0.0) + self._timeout

    def _select_recognizer(self) -> Recognizer:
        self._check_timeout()
        return self._dialog.recognizer

    def _check_timeout(self) -> None:
        if self._dialog.is_asking and self._stream.seconds > self._deadline:
            self._pending_turns.append(self._dialog.lapse())

    def _drain_turns(self) -> list[Turn]:
        turns, self._pending_turns = self._pending_turns, []
        return turns
