"""Find keyword candidates in a stream, and compute their features and logits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.acoustic.model import AcousticModel
from malgwi.core.types import Doubles, Floats, Ints, Longs
from malgwi.decoder.beam_search import BeamSearch, KeywordDecoderState, SearchSettings, WordEnds
from malgwi.decoder.linear_viterbi import ViterbiBuffers, align_all_frames, align_free_start, build_linear_hmm
from malgwi.features.front_end import Features
from malgwi.kws.calibration import KwsCalibration
from malgwi.kws.features import (
    KWS_FEATURE_NAMES,
    LOG_PDF_COUNT,
    SPEECH_FRACTION,
    SQRT_LLR,
    compute_pause_features,
    compute_phone_features,
)
from malgwi.kws.fillers import BLOCK_FRAMES, FillerRelativeScores, ScoreBuffer
from malgwi.kws.keyword_graph import MAX_KEYWORD_PHONES, NO_PHONE, KeywordGraph
from malgwi.numerics.jit import inlined, kernel

PEAK_HOLD_FRAMES = 20  # frames without a better end score before a peak is final; also the pause context on each side
MAX_DELAY_FRAMES = 150  # frames that a keyword waits for a longer one that is still active
MAX_FRAMES_PER_PHONE, MAX_FRAMES_PER_PAUSE = 35, 100  # upper bounds on the averages over a keyword
# in units of the filler penalty; the beam lets a keyword start with one wrong phone
SEARCH_BEAM, ALIGNMENT_BEAM, ACTIVE_THRESHOLD = 12, 6, 8
MAX_PDF_COUNT = 2500  # largest pdf count that the weights were fitted on
MIN_SPEECH_FRACTION = 0.2  # of a keyword's frames

CANDIDATE_DTYPE = np.dtype(
    [
        ("hmm_index", "i4"),
        ("start", "i4"),
        ("end", "i4"),
        ("llr", "f8"),
        ("logit", "f8"),
        ("features", "f8", len(KWS_FEATURE_NAMES)),
    ]
)
# Per keyword: the best end score at the current and previous frames, and the peak since the last candidate was scored.
PEAK_DTYPE = np.dtype(
    [("current", "f8"), ("previous", "f8"), ("llr", "f8"), ("current_hmm", "i4"), ("hmm_index", "i4"), ("age", "i4")],
    align=True,
)


class KeywordCandidate(NamedTuple):
    hmm_index: int
    start: int  # frames since the start of the stream
    end: int
    llr: float  # log-likelihood ratio against the fillers
    logit: float  # log odds that the keyword was spoken, from `features` alone
    features: Doubles


class _SearchTables(NamedTuple):
    state_row_splits: Ints
    states: NDArray[np.void]
    state_columns: Ints
    state_phone_positions: Ints
    keyword_ids: Ints
    max_frames: Ints  # (hmm_count,)
    weights: Doubles  # logistic regression weights, one per feature
    filler_penalty: float
    min_logit: float
    pdf_count: int


class _Workspace(NamedTuple):
    peaks: NDArray[np.void]
    scratch: ViterbiBuffers
    phone_stats: Doubles  # (4, max phone count) sums per phone
    candidates: NDArray[np.void]
    candidate_count: Longs  # (1,) number of valid entries in `candidates`


class KeywordSearch:
    """The compiled keyword search. Stateless and thread-safe."""

    def __init__(
        self, keyword_graph: KeywordGraph, acoustic: AcousticModel, calibration: KwsCalibration, min_logit: float
    ) -> None:
        self.keyword_graph, self.acoustic, self.calibration = keyword_graph, acoustic, calibration
        settings = SearchSettings(1.0, SEARCH_BEAM * calibration.filler_penalty, np.inf, len(keyword_graph.graph.pdf))
        self.beam_search = BeamSearch(keyword_graph.graph, keyword_graph.self_loop_probs, settings)
        state_row_splits, state_columns, state_phone_positions, keyword_ids = keyword_graph.hmms
        states = build_linear_hmm(state_columns, keyword_graph.self_loop_probs[state_columns])
        states["optional"] = state_phone_positions == NO_PHONE
        pause_counts = np.add.reduceat(state_phone_positions == NO_PHONE, state_row_splits[:-1])
        max_frames = (
            MAX_FRAMES_PER_PHONE * (state_phone_positions[state_row_splits[1:] - 1] + 2)
            + MAX_FRAMES_PER_PAUSE * pause_counts
        ).astype(np.int32)
        weights = np.array([calibration.weights.get(name, 0.0) for name in KWS_FEATURE_NAMES])
        pdf_count = min(len(acoustic.self_loop_probs), MAX_PDF_COUNT)
        self.tables = _SearchTables(
            state_row_splits,
            states,
            state_columns,
            state_phone_positions,
            keyword_ids,
            max_frames,
            weights,
            calibration.filler_penalty,
            min_logit,
            pdf_count,
        )


class CandidateFinder:
    """Search state of one stream. A candidate is emitted PEAK_HOLD_FRAMES after its end."""

    def __init__(self, search: KeywordSearch) -> None:
        self._tables = tables = search.tables
        self._endpoint_tracker = KeywordDecoderState(search.beam_search)
        max_frames, keyword_count = int(tables.max_frames.max()), int(tables.keyword_ids[-1]) + 1
        history_frames = 2 * PEAK_HOLD_FRAMES + max(max_frames, MAX_DELAY_FRAMES)
        self.score_buffer = ScoreBuffer(
            search.acoustic, search.keyword_graph.pdf_sets, search.calibration.filler_penalty, history_frames
        )
        peaks = np.zeros(keyword_count, PEAK_DTYPE)
        peaks["current"] = peaks["previous"] = -np.inf
        scratch = ViterbiBuffers.from_shape(max_frames, int(np.diff(tables.state_row_splits).max()))
        candidates = np.empty(keyword_count * (BLOCK_FRAMES // PEAK_HOLD_FRAMES + 1), CANDIDATE_DTYPE)
        self._workspace = _Workspace(
            peaks, scratch, np.empty((4, MAX_KEYWORD_PHONES)), candidates, np.zeros(1, np.int64)
        )

    @property
    def is_active(self) -> bool:
        """Whether a keyword appears to be in progress or has just ended."""
        recent_scores = self.score_buffer.frames.best_path_scores[
            max(0, self.score_buffer.row_count - 2 * PEAK_HOLD_FRAMES) : self.score_buffer.row_count
        ]
        return bool(recent_scores.max(initial=0) > ACTIVE_THRESHOLD * self._tables.filler_penalty)

    def feed(self, features: Features, is_last: bool) -> Iterator[list[KeywordCandidate]]:
        """Yield the candidates of each block.

        Their frames remain in `score_buffer` until the next block is requested.
        """
        for start in range(0, len(features.is_speech), BLOCK_FRAMES):
            block = slice(start, start + BLOCK_FRAMES)
            rows = self.score_buffer.append_block(Features(features.frames[block], features.is_speech[block]))
            frames = self.score_buffer.frames
            endings = self._endpoint_tracker.find_word_ends(frames.column_scores[rows], frames.best_path_scores[rows])
            yield self._collect_candidates(endings, rows.start, rows.stop)
        if is_last:
            no_endings = WordEnds(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
            yield self._collect_candidates(
                no_endings, self.score_buffer.row_count, self.score_buffer.row_count + PEAK_HOLD_FRAMES
            )

    def get_candidate_frames(self, candidate: KeywordCandidate) -> Floats:
        """The candidate's acoustic frames, excluding pauses between its words."""
        tables, scratch, frames = self._tables, self._workspace.scratch, self.score_buffer.frames
        state_slice = slice(*tables.state_row_splits[candidate.hmm_index : candidate.hmm_index + 2].tolist())
        rows = slice(candidate.start - self.score_buffer.frame_offset, candidate.end - self.score_buffer.frame_offset)
        if not tables.states["optional"][state_slice].any():
            return frames.features[rows]
        _realign_keyword(tables.states[state_slice], frames.column_scores[rows], scratch)
        speech_frames: Floats = frames.features[rows][
            tables.state_phone_positions[state_slice][scratch.path[: rows.stop - rows.start]] != NO_PHONE
        ]
        return speech_frames

    def _collect_candidates(self, endings: WordEnds, first_row: int, last_row: int) -> list[KeywordCandidate]:
        workspace, frame_offset = self._workspace, self.score_buffer.frame_offset
        _track_peaks(
            self._tables, endings, self.score_buffer.frames, first_row, last_row, self.score_buffer.row_count, workspace
        )
        return [
            KeywordCandidate(hmm_index, frame_offset + start, frame_offset + end, *rest)
            for hmm_index, start, end, *rest in workspace.candidates[: workspace.candidate_count[0]].copy().tolist()
        ]


@kernel
def _realign_keyword(states: NDArray[np.void], columns: Floats, scratch: ViterbiBuffers) -> None:
    align_all_frames(states, columns, scratch)


@kernel
def _track_peaks(
    tables: _SearchTables,
    endings: WordEnds,
    frames: FillerRelativeScores,
    first_row: int,
    last_row: int,
    row_count: int,
    workspace: _Workspace,
) -> None:
    """Track each keyword's peak end score. At the end of a stream, `last_row` exceeds the `row_count` valid rows."""
    workspace.candidate_count[0] = index = 0
    for row in range(first_row + 1, last_row + 1):
        while index < len(endings.label) and first_row + endings.end_frame[index] == row:
            peak = workspace.peaks[tables.keyword_ids[endings.label[index]]]
            if endings.score[index] > peak["current"]:
                peak["current"], peak["current_hmm"] = endings.score[index], endings.label[index]
            index += 1
        for keyword_id in range(len(workspace.peaks)):
            peak = workspace.peaks[keyword_id]
            if peak["current"] > peak["llr"] and peak["current"] > peak["previous"]:
                peak["llr"], peak["hmm_index"], peak["age"] = peak["current"], peak["current_hmm"], 0
            elif peak["llr"] > 0:
                peak["age"] += 1
                if peak["age"] == PEAK_HOLD_FRAMES:
                    _score_candidate(tables, frames, peak["hmm_index"], row - PEAK_HOLD_FRAMES, row_count, workspace)
                    peak["llr"] = 0.0
            peak["previous"], peak["current"] = peak["current"], -np.inf


@inlined
def _score_candidate(
    tables: _SearchTables, frames: FillerRelativeScores, hmm_index: int, end: int, row_count: int, workspace: _Workspace
) -> None:
    """Align the keyword HMM that ends at row `end`, and store a candidate if its logit and speech fraction pass the
    thresholds.
    """
    state_slice = slice(tables.state_row_splits[hmm_index], tables.state_row_splits[hmm_index + 1])
    first_row = max(0, end - tables.max_frames[hmm_index])
    llr, skipped_frames = align_free_start(
        tables.states[state_slice],
        frames.column_scores[first_row:end],
        ALIGNMENT_BEAM * tables.filler_penalty,
        workspace.scratch,
    )
    if llr <= 0:
        return
    candidate, start = workspace.candidates[workspace.candidate_count[0]], first_row + skipped_frames
    features, path = candidate["features"], workspace.scratch.path[skipped_frames : end - first_row]
    compute_phone_features(
        tables.state_columns[state_slice],
        tables.state_phone_positions[state_slice],
        path,
        frames,
        start,
        workspace.phone_stats,
        features,
    )
    compute_pause_features(frames, start, end, PEAK_HOLD_FRAMES, row_count, features)
    features[SQRT_LLR], features[LOG_PDF_COUNT] = np.sqrt(llr), np.log(tables.pdf_count)
    logit = 0.0
    for feature_index in range(len(features)):
        logit += tables.weights[feature_index] * features[feature_index]
    if logit >= tables.min_logit and features[SPEECH_FRACTION] >= MIN_SPEECH_FRACTION:
        candidate["hmm_index"] = hmm_index
        candidate["start"] = start
        candidate["end"] = end
        candidate["llr"] = llr
        candidate["logit"] = logit
        workspace.candidate_count[0] += 1
