"""Cuts a recording into the speech segments that Whisper transcribes, with the voice activity detector of `en`."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from malgwi.audio.io import Audio
from malgwi.audio.resampling import WIDEBAND_RATE, Resampler
from malgwi.confidence.features.vad import SMOOTHING_FRAMES
from malgwi.core.types import Bools, Floats, Seconds
from malgwi.features.front_end import FeatureStream
from malgwi.features.spectrum import FRAME_RATE
from malgwi.model.model import load_vad_front_end

MAX_SEGMENT_SECONDS = 28  # with the margins, a segment fits in Whisper's window
MIN_SEGMENT_SECONDS = 1
MARGIN_FRAMES = 30  # kept on each side of the speech, for weak onsets and endings
MIN_PAUSE_FRAMES = 9
LONG_PAUSE_FRAMES = 200  # always ends a segment: Whisper may stop at it, or invent text in it
LOOKAHEAD_FRAMES = MAX_SEGMENT_SECONDS * FRAME_RATE + LONG_PAUSE_FRAMES  # these determine a cut
BLOCK_SECONDS = 10  # bounds the detector's memory
HOP = WIDEBAND_RATE // FRAME_RATE


class SpeechSegment(NamedTuple):
    samples: Floats  # at WIDEBAND_RATE
    start: Seconds
    peak_logit: float  # the detector's highest mean speech logit over SMOOTHING_FRAMES
    speech_duration: Seconds  # without its pauses


def iter_speech_segments(chunks: Iterable[Audio], target_duration: Seconds) -> Iterator[SpeechSegment]:
    """Yield the segments of consecutive `chunks`. They last at most `target_duration` where a pause permits."""
    front_end = load_vad_front_end()
    assert front_end.network
    stream, vad_weights = FeatureStream(front_end, WIDEBAND_RATE), front_end.network.vad_weights
    samples, logits, offset = np.empty(0, np.float32), np.empty(0, np.float32), 0
    for block, last in _resample_blocks(chunks):
        samples = np.concatenate([samples, block])
        logits = np.concatenate([logits, stream.feed(block, last).frames @ vad_weights[:-1] + vad_weights[-1]])
        while len(is_speech := logits > 0) > (0 if last else LOOKAHEAD_FRAMES):
            if is_speech[: MARGIN_FRAMES + 1].any():
                stop = find_segment_end(is_speech, round(target_duration * FRAME_RATE), samples)
                peak_logit = (
                    float(np.convolve(logits[:stop], np.ones(SMOOTHING_FRAMES), "valid").max()) / SMOOTHING_FRAMES
                )
                segment_samples = samples if stop == len(logits) else samples[: stop * HOP]
                speech_duration = int(is_speech[:stop].sum()) / FRAME_RATE
                yield SpeechSegment(segment_samples, offset / FRAME_RATE, peak_logit, speech_duration)
            elif is_speech.any():
                stop = int(is_speech.argmax()) - MARGIN_FRAMES
            else:  # speech may begin in the next block
                stop = len(logits) - (0 if last else MARGIN_FRAMES)
            samples, logits, offset = samples[stop * HOP :], logits[stop:], offset + stop


def find_segment_end(is_speech: Bools, target_frames: int, samples: Floats) -> int:
    """The frame count of the segment that starts at frame 0. `is_speech` has a speech frame near its start."""
    max_frames = MAX_SEGMENT_SECONDS * FRAME_RATE
    speech_frames = np.flatnonzero(is_speech[:LOOKAHEAD_FRAMES])
    pause_lengths = np.diff(speech_frames, append=speech_frames[-1] + 1 + LONG_PAUSE_FRAMES) - 1
    is_pause = (pause_lengths >= MIN_PAUSE_FRAMES) & (speech_frames < max_frames)
    starts, lengths = speech_frames[is_pause] + 1, pause_lengths[is_pause]
    cuts = np.minimum(starts + np.minimum(lengths // 2, MARGIN_FRAMES), len(is_speech))
    is_in_target = starts <= target_frames
    if (is_forced := is_in_target & (lengths >= LONG_PAUSE_FRAMES)).any():
        return int(cuts[is_forced.argmax()])
    if is_in_target.any():  # prefers a long pause and a long segment
        return int(cuts[(lengths * starts * is_in_target).argmax()])
    if len(cuts):
        return int(cuts[0])
    energies = np.square(samples[max_frames // 2 * HOP : max_frames * HOP]).reshape(-1, HOP).sum(axis=1)
    smoothed = np.convolve(energies, np.ones(MIN_PAUSE_FRAMES), "valid")
    return max_frames // 2 + int(smoothed.argmin()) + MIN_PAUSE_FRAMES // 2


def _resample_blocks(chunks: Iterable[Audio]) -> Iterator[tuple[Floats, bool]]:
    """Yield blocks at WIDEBAND_RATE, each with whether it is the last."""
    resampler = None
    for chunk in chunks:
        resampler, block_size = resampler or Resampler(chunk.rate, WIDEBAND_RATE), BLOCK_SECONDS * chunk.rate
        for start in range(0, len(chunk.samples), block_size):
            yield resampler.feed(chunk.samples[start : start + block_size]), False
    if resampler:
        yield resampler.feed(np.empty(0, np.float32), last=True), True
