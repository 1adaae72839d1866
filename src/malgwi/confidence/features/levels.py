"""Which frames belong to the speaker of a command, by their level and their distance from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from malgwi.audio.io import Audio
from malgwi.core.types import Bools, Floats
from malgwi.decoder.decoded_utterance import FrameReferenceScores
from malgwi.decoder.surface_words import SurfaceWord
from malgwi.features.spectrum import FRAME_RATE

BACKGROUND_DB = -20.0  # relative to the speaker
SYLLABLE_RADIUS = 8  # frames; a consonant has the level of its vowel
LONG_PAUSE_FRAMES = 100


class Background(NamedTuple):
    levels: Floats  # (frames,) in dB relative to the speaker
    mask: Bools  # (frames,) true where a frame is not the speaker's, so that no word need explain it

    @classmethod
    def from_audio(cls, audio: Audio, is_speech: Bools, words: Sequence[SurfaceWord]) -> Background:
        """`audio` starts at the first frame of `is_speech`. Some of `words` must be of the kind "word"."""
        levels = _compute_relative_levels(audio, len(is_speech), [word for word in words if word.kind == "word"])
        return cls(levels, _find_background_frames(levels, is_speech, words))

    def mask_scores(self, scores: FrameReferenceScores) -> FrameReferenceScores:
        """With no speech in the background, where no pdf then scores above silence."""
        best = np.where(self.mask, np.float32(-np.inf), scores.best)
        return scores._replace(best=best, is_speech=scores.is_speech & ~self.mask)


def _compute_relative_levels(audio: Audio, frame_count: int, words: Sequence[SurfaceWord]) -> Floats:
    """(frame_count,) the highest power near each frame, in dB over the median of the peak powers of `words`."""
    starts = np.arange(min(frame_count, len(audio.samples) * FRAME_RATE // audio.rate)) * audio.rate // FRAME_RATE
    powers = np.zeros(frame_count + 2 * SYLLABLE_RADIUS, np.float32)
    if len(starts):
        samples = audio.samples[: starts[-1] + audio.rate // FRAME_RATE]
        samples = samples - samples.mean()
        powers[SYLLABLE_RADIUS : SYLLABLE_RADIUS + len(starts)] = np.add.reduceat(samples * samples, starts)
    peaks = sorted(powers[SYLLABLE_RADIUS + word.start : SYLLABLE_RADIUS + word.end].max() for word in words)
    nearby = np.lib.stride_tricks.sliding_window_view(powers, 2 * SYLLABLE_RADIUS + 1).T.max(axis=0)
    levels: Floats = 10 * np.log10((nearby + 1e-12) / (peaks[len(peaks) // 2] + 1e-12))
    return levels


def _find_background_frames(levels: Floats, is_speech: Bools, words: Sequence[SurfaceWord]) -> Bools:
    """The frames outside `words` that are far below the speaker's level, or beyond a long pause at either end."""
    is_background = levels < BACKGROUND_DB
    is_speech = is_speech & ~is_background
    start, end = words[0].start, words[-1].end
    is_background[: start - _measure_reach(is_speech[:start][::-1])] = True
    is_background[end + _measure_reach(is_speech[end:]) :] = True
    for word in words:
        is_background[word.start : word.end] = False
    return is_background


def _measure_reach(is_speech: Bools) -> int:
    """The number of frames up to the middle of the first long pause, or of all frames if there is none."""
    bounds = np.concatenate([[-1], np.flatnonzero(is_speech), [len(is_speech)]])
    long_pauses = np.flatnonzero(np.diff(bounds) > LONG_PAUSE_FRAMES)
    return int(bounds[long_pauses[0]]) + LONG_PAUSE_FRAMES // 2 if len(long_pauses) else len(is_speech)
