"""Long-audio alignment: align a transcript to a recording of any length, one window at a time."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from malgwi.alignment.transcript_graph import TranscriptSpan
from malgwi.alignment.window import AlignedSegment, CompiledTranscript, ScoredWindow, WindowDecoding
from malgwi.audio.io import Audio
from malgwi.core.types import Seconds
from malgwi.features.spectrum import FRAME_RATE

WINDOW_FRAMES = 3000
MIN_STEP_FRAMES = WINDOW_FRAMES // 2  # keeps the running time linear even if the transcript does not match
UNSTABLE_TAIL_FRAMES = 300  # at the end of a window, where later audio may still change the best path
NEAR_WORD_COUNT = 160  # more than a typical speaker says in one window
FAR_WORD_COUNT = 5000
MIN_ANCHOR_WORDS = 6  # consecutive far words that must match to trigger a full search around them
RETRY_BEAM_SCALE = 6
RETRY_UNALIGNED_FRAMES = 200  # speech frames outside the transcript that trigger a wider search


class SlidingWindow:
    """Presents audio chunks as one recording, while holding about one window in memory."""

    def __init__(self, chunks: Iterable[Audio]) -> None:
        self._chunks = iter(chunks)
        first = next(self._chunks)
        self._samples, self._rate = first.samples, first.rate
        self._dropped_sample_count = 0

    @property
    def duration(self) -> Seconds:
        """Duration of the audio read so far."""
        return (self._dropped_sample_count + len(self._samples)) / self._rate

    def read_window(self, frame: int) -> tuple[Audio, bool]:
        """Return up to WINDOW_FRAMES of audio starting at `frame`, and whether it is the last window."""
        start, length = round(frame * self._rate / FRAME_RATE), round(WINDOW_FRAMES * self._rate / FRAME_RATE)
        self._samples, self._dropped_sample_count = self._samples[start - self._dropped_sample_count :], start
        while len(self._samples) <= length and (chunk := next(self._chunks, None)):
            self._samples = np.concatenate([self._samples, chunk.samples])
        return Audio(self._samples[:length], self._rate), len(self._samples) <= length


def align_long_audio(transcript: CompiledTranscript, recording: SlidingWindow) -> list[AlignedSegment]:
    """Return all word and garbage segments, with frame indices relative to the start of the recording."""
    committed: list[AlignedSegment] = []
    start_frame, word_index, is_last = 0, 0, False
    while not is_last:
        audio, is_last = recording.read_window(start_frame)
        remaining = TranscriptSpan(
            range(word_index, len(transcript.words) - 1), bool(committed) and committed[-1].word_index is None, is_last
        )
        segments = _align_window(transcript, audio, remaining)
        step_frames = WINDOW_FRAMES if is_last else _find_next_window_start(segments)
        segments = [segment for segment in segments if segment.start < step_frames]
        committed += [_shift_segment(segment, start_frame, step_frames) for segment in segments]
        start_frame += step_frames
        word_index = max(
            (segment.word_index + 1 for segment in segments if segment.word_index is not None), default=word_index
        )
    return committed


def _align_window(transcript: CompiledTranscript, audio: Audio, remaining: TranscriptSpan) -> list[AlignedSegment]:
    """Align one window. Each is normalized independently, so music or another speaker does not affect later ones."""
    features = transcript.model.front_end.compute_features(audio)
    near_passage = remaining._replace(word_indices=remaining.word_indices[:NEAR_WORD_COUNT])
    if not features.is_speech.any():
        return []
    decoding = ScoredWindow(transcript, features, transcript.model.acoustic.emissions).align_passage(near_passage)
    if _count_unaligned_frames(decoding.segments) >= RETRY_UNALIGNED_FRAMES and near_passage.word_indices:
        # In unaligned speech, spurious matches of later words can push the true position out of the beam.
        decoding = decoding.window.align_passage(near_passage, RETRY_BEAM_SCALE)
        if _is_desynchronized(decoding.segments, remaining.must_reach_end) and (
            far_indices := remaining.word_indices[NEAR_WORD_COUNT:FAR_WORD_COUNT]
        ):
            decoding = _resynchronize_window(decoding, far_indices)
    return decoding.rerun_with_fmllr().segments


def _resynchronize_window(decoding: WindowDecoding, far_indices: Sequence[int]) -> WindowDecoding:
    """Search `far_indices` for an anchor, and if there is one, decode again with the words around it."""
    if len(anchor := decoding.window.find_anchor(far_indices)) < MIN_ANCHOR_WORDS:
        return decoding
    anchor_position = far_indices.index(anchor[0])
    anchor_indices = far_indices[max(anchor_position - NEAR_WORD_COUNT // 2, 0) : anchor_position + NEAR_WORD_COUNT]
    return decoding.window.align_passage(
        decoding.passage._replace(word_indices=[*decoding.passage.word_indices, *anchor_indices]), RETRY_BEAM_SCALE
    )


def _is_desynchronized(segments: list[AlignedSegment], is_last: bool) -> bool:
    """Whether speech continues after the last aligned word.

    If that word ends late in the window, the next window handles it.
    """
    end = max((segment.end for segment in segments if segment.word_index is not None), default=0)
    return (is_last or end < MIN_STEP_FRAMES) and _count_unaligned_frames(
        [segment for segment in segments if segment.start >= end]
    ) >= RETRY_UNALIGNED_FRAMES


def _count_unaligned_frames(segments: list[AlignedSegment]) -> float:
    return sum(segment.speech_frame_count for segment in segments if segment.word_index is None)


def _find_next_window_start(segments: list[AlignedSegment]) -> int:
    """Start frame of the next window: the end of a late word, preferably before a pause, so that no phone loses its
    context.
    """
    limit = WINDOW_FRAMES - UNSTABLE_TAIL_FRAMES
    cut_candidates = [
        (next_segment.start > word.end, word.end)
        for word, next_segment in pairwise([*segments, *segments[-1:]])
        if word.word_index is not None
        and word.end >= MIN_STEP_FRAMES
        and (word.end <= limit or word.start < MIN_STEP_FRAMES)
    ]
    return max(cut_candidates)[1] if cut_candidates else MIN_STEP_FRAMES


def _shift_segment(segment: AlignedSegment, frame_offset: int, step_frames: int) -> AlignedSegment:
    phones = tuple(
        phone._replace(start=frame_offset + phone.start, end=frame_offset + phone.end) for phone in segment.phones
    )
    return segment._replace(
        start=frame_offset + segment.start, end=frame_offset + min(segment.end, step_frames), phones=phones
    )
