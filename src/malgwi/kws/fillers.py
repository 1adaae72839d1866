"""Keyword state scores relative to the best filler model, buffered for the last seconds of a stream."""

from typing import NamedTuple

import numpy as np

from malgwi.acoustic.model import AcousticModel
from malgwi.acoustic.pdf_sets import PdfSets, compute_set_max
from malgwi.core.types import Bools, Doubles, Floats, Ints
from malgwi.features.front_end import Features
from malgwi.kws.keyword_graph import FILLER, FILLER_SELF_LOOP_PROB, PAUSE
from malgwi.numerics.jit import inlined, kernel

BLOCK_FRAMES = 256  # maximum frames scored at once
STATIONARY_FRAMES = 30  # a signal that is stationary for longer is a hesitation, a hum or a musical note
MAX_FRAME_COST = 4  # in units of the filler penalty; bounds what an impulsive noise costs a keyword per frame
# cancels the self-loop cost, so the filler path always scores 0
FILLER_SCORE = -np.log(np.float32(FILLER_SELF_LOOP_PROB))


class FillerRelativeScores(NamedTuple):
    """Per-frame buffers. Scores are log-likelihood ratios against the best filler."""

    column_scores: Floats  # (frame_count, column_count)
    best_scores: Floats  # of the best pdf
    background_scores: Floats
    is_pause: Bools
    is_speech: Bools
    best_path_scores: Doubles  # best score of any partial path
    features: Floats


class ScoreBuffer:
    """Row r of `frames` is frame `frame_offset + r` of the stream.

    At least `history_frames` frames before a new block are retained.
    """

    def __init__(self, acoustic: AcousticModel, pdf_sets: PdfSets, filler_penalty: float, history_frames: int) -> None:
        self._acoustic = acoustic
        self._pdf_sets = pdf_sets
        self._filler_penalty = np.float32(filler_penalty)
        self._history_frames = history_frames
        self._stationary_state = np.zeros(2, np.int32)  # (pdf of the stationary signal, its duration in frames)
        self.frame_offset = self.row_count = 0
        capacity = 2 * history_frames + BLOCK_FRAMES
        column_scores, (best_scores, background_scores) = (
            np.empty((capacity, len(pdf_sets.row_splits) - 1), np.float32),
            np.empty((2, capacity), np.float32),
        )
        is_pause, is_speech = np.empty((2, capacity), np.bool_)
        self.frames = FillerRelativeScores(
            column_scores,
            best_scores,
            background_scores,
            is_pause,
            is_speech,
            np.empty(capacity),
            np.empty((capacity, 0), np.float32),
        )

    def append_block(self, block: Features) -> slice:
        """Score `block` and append it. Return its rows in `frames`."""
        frames, frame_count = self.frames, len(block.is_speech)
        if not self.row_count:
            features = np.empty((len(frames.is_speech), block.frames.shape[1]), np.float32)
            frames = self.frames = frames._replace(features=features)
        if self.row_count + frame_count > len(frames.is_speech):
            for array in frames:
                array[: self._history_frames] = array[self.row_count - self._history_frames : self.row_count]
            self.frame_offset = self.frame_offset + self.row_count - self._history_frames
            self.row_count = self._history_frames
        rows = slice(self.row_count, self.row_count + frame_count)
        frames.features[rows], frames.is_speech[rows] = block
        scores = self._acoustic.emissions.score_frames(block.frames)
        _normalize_by_fillers(
            scores,
            scores.view(np.int32),
            self._pdf_sets,
            self._filler_penalty,
            self._stationary_state,
            frames,
            self.row_count,
        )
        self.row_count += frame_count
        return rows


@kernel
def _normalize_by_fillers(
    scores: Floats,
    score_bits: Ints,
    pdf_sets: PdfSets,
    filler_penalty: np.float32,
    stationary_state: Ints,
    frames: FillerRelativeScores,
    first_row: int,
) -> None:
    """Subtract the best filler score: silence, background noise, a stationary pdf, or the best pdf minus
    `filler_penalty` for other speech.
    """
    for t in range(len(scores)):
        pdf_scores, row = scores[t], first_row + t
        best = _find_max_float(score_bits[t])
        silence = compute_set_max(pdf_sets, PAUSE, pdf_scores)
        background = compute_set_max(pdf_sets, FILLER, pdf_scores)
        filler = max(best - filler_penalty, silence, background)
        if pdf_scores[stationary_state[0]] < best - filler_penalty:
            stationary_state[0], stationary_state[1] = _find_last_index(best, pdf_scores), 0
        stationary_state[1] = min(stationary_state[1] + 1, STATIONARY_FRAMES)
        if stationary_state[1] == STATIONARY_FRAMES:
            filler = max(filler, pdf_scores[stationary_state[0]])

        column_scores, score_floor = frames.column_scores[row], best - np.float32(MAX_FRAME_COST) * filler_penalty
        for column in range(len(column_scores)):
            column_scores[column] = max(compute_set_max(pdf_sets, column, pdf_scores), score_floor) - filler
        column_scores[FILLER] = FILLER_SCORE
        frames.best_scores[row], frames.background_scores[row] = best - filler, background - filler
        frames.is_pause[row] = silence >= best - filler_penalty or not frames.is_speech[row]


@inlined
def _find_max_float(bits: Ints) -> np.float32:
    """Maximum of float32 values given as int32 `bits`.

    Uses order-preserving integer keys, because only the integer maximum vectorizes.
    """
    max_key = np.int32(-(2**31))
    for index in range(len(bits)):
        max_key = max(max_key, np.int32(bits[index] ^ ((bits[index] >> 31) & 0x7FFFFFFF)))
    return np.float32(np.int32(max_key ^ ((max_key >> 31) & 0x7FFFFFFF)).view(np.float32))


@inlined
def _find_last_index(value: np.float32, values: Floats) -> np.int32:
    last_index = np.int32(0)
    for index in range(len(values)):
        last_index = max(last_index, np.int32(index) if values[index] == value else np.int32(0))
    return last_index
