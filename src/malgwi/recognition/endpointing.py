"""Endpoint detection from per-frame speech activity."""

from typing import NamedTuple

import numpy as np

from malgwi.core.errors import UsageError
from malgwi.core.types import Bools, Seconds
from malgwi.features.spectrum import FRAME_RATE

DEFAULT_PAUSE = 0.6
TIMEOUT_FACTOR = 3  # multiple of the pause to wait while the grammar is not in a final state
WINDOW_FRAMES = 4  # a frame is available only after the samples of this many frames
MAX_UTTERANCE_FRAMES = 60 * FRAME_RATE  # an utterance is cut here even without a pause
# past the soft limit a short pause ends it, to avoid cutting a word
SOFT_LIMIT_FRAMES, SHORT_PAUSE_FRAMES = 50 * FRAME_RATE, 12


class Endpoint(NamedTuple):
    frame_count: int  # up to and including the endpoint
    is_forced: bool  # if False, the utterance ends only if its sentence is complete


def check_pause(pause: Seconds) -> None:
    if not 0.05 <= pause <= 20:
        raise UsageError(f"The pause must be from 0.05 to 20 seconds, not {pause}.")


class Endpointer:
    """Tracks one utterance from its first speech frame. Only `advance_frames` changes its state."""

    def __init__(self, pause: Seconds, preroll_frames: int) -> None:
        self._pause_frames = round(pause * FRAME_RATE) - WINDOW_FRAMES
        self._timeout_frames = round(TIMEOUT_FACTOR * pause * FRAME_RATE) - WINDOW_FRAMES
        self._frame_count, self._trailing_silence = preroll_frames, 0  # in frames

    @property
    def is_speaking(self) -> bool:
        """Whether the last consumed frame is speech."""
        return self._trailing_silence == 0

    def find_endpoint(self, is_speech: Bools) -> Endpoint | None:
        """The first endpoint among the next frames, whose speech mask is `is_speech`; None if there is none."""
        positions = np.arange(1, len(is_speech) + 1)
        silence_frames = positions - np.maximum.accumulate(np.where(is_speech, positions, -self._trailing_silence))
        is_forced = silence_frames == self._timeout_frames
        if self._frame_count + len(is_speech) >= SOFT_LIMIT_FRAMES:
            lengths = self._frame_count + positions
            is_forced |= (lengths >= MAX_UTTERANCE_FRAMES) | (
                (lengths >= SOFT_LIMIT_FRAMES) & (silence_frames >= SHORT_PAUSE_FRAMES)
            )
        endpoints = np.flatnonzero(is_forced | (silence_frames == self._pause_frames))
        return Endpoint(int(endpoints[0]) + 1, bool(is_forced[endpoints[0]])) if len(endpoints) else None

    def advance_frames(self, is_speech: Bools) -> None:
        self._frame_count, self._trailing_silence = (
            self._frame_count + len(is_speech),
            self._count_trailing_silence(is_speech),
        )

    def count_frames_to_endpoint(self, lookahead: Bools) -> int:
        """The minimum audio, in frames past those consumed, that must arrive before an endpoint can be detected.

        `lookahead` is the speech mask of the next frames that are known. It must contain no endpoint.
        """
        silence_frames = self._count_trailing_silence(lookahead)
        return (
            len(lookahead)
            + (self._pause_frames if silence_frames < self._pause_frames else self._timeout_frames)
            - silence_frames
            + WINDOW_FRAMES
        )

    def _count_trailing_silence(self, is_speech: Bools) -> int:
        return int(is_speech[::-1].argmax()) if is_speech.any() else self._trailing_silence + len(is_speech)
