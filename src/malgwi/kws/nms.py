"""Non-maximum suppression: keep the best of overlapping keyword candidates, so each occurrence gives one detection."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from malgwi.kws.candidates import MAX_DELAY_FRAMES, PEAK_HOLD_FRAMES
from malgwi.kws.fillers import ScoreBuffer

END_TOLERANCE_FRAMES = 5  # difference allowed between the end frames of competitors for the same audio
MAX_EXIT_COST = 3.0  # largest margin of a path that stays in a keyword's last state over the path that exited it
OVERLAP_THRESHOLD = 0.3  # fraction of the shorter candidate; consecutive words may have a phone in common
LIKELY_PROBABILITY = 0.5
MAX_COMPETITOR_LOGIT = 5.0  # bounds how much a competitor lowers the confidence reported for a near miss
MIN_CANDIDATE_PROBABILITY = 0.002  # below this, a candidate is neither verified nor counted as a competitor


@dataclass
class ScoredCandidate:
    keyword_id: int
    start: int
    end: int
    llr: float
    probability: float  # that the keyword was spoken, ignoring competitors
    decision_frame: int = 0  # 0 until it is known
    status: Literal["open", "detection", "near miss", "repeat"] = "open"
    confidence: float = 0.0  # set at `decision_frame`

    @property
    def rank(self) -> tuple[bool, float, int]:
        """Sort key.

        Among likely keywords the higher LLR wins, which favors the longer one: "lights off" over "lights".
        """
        is_likely = self.probability >= LIKELY_PROBABILITY
        return is_likely, self.llr if is_likely else self.probability, -self.keyword_id

    def overlaps_with(self, other: ScoredCandidate) -> bool:
        if other.end <= self.start or self.end <= other.start:
            return False
        overlap_frames = min(self.end, other.end) - max(self.start, other.start)
        return overlap_frames > OVERLAP_THRESHOLD * min(self.end - self.start, other.end - other.start)


class NonMaxSuppressor:
    """Decides each candidate at a frame that depends only on the audio, using the candidates known at that frame."""

    def __init__(self, threshold: float, language_weight: float, max_keyword_frames: int) -> None:
        self._threshold = threshold
        self._language_weight = language_weight
        self._max_keyword_frames = max_keyword_frames
        self._candidates: list[ScoredCandidate] = []

    def select_candidates(
        self, new_candidates: list[ScoredCandidate], score_buffer: ScoreBuffer, is_last: bool
    ) -> list[ScoredCandidate]:
        """Add `new_candidates`, and return the candidates that have become detections or near misses."""
        self._candidates += new_candidates
        current_frame = score_buffer.frame_offset + score_buffer.row_count
        pending = [candidate for candidate in self._candidates if candidate.status == "open"]
        for candidate in pending:
            candidate.decision_frame = _find_decision_frame(candidate, score_buffer) or (
                current_frame + PEAK_HOLD_FRAMES if is_last else 0
            )
        decidable = sorted(
            (candidate for candidate in pending if candidate.decision_frame),
            key=lambda candidate: (candidate.decision_frame, candidate.end),
        )
        for candidate in decidable:
            self._decide_candidate(candidate)
        self._candidates = [
            candidate
            for candidate in self._candidates
            if candidate.end > current_frame - self._max_keyword_frames - MAX_DELAY_FRAMES - PEAK_HOLD_FRAMES
        ]
        return [candidate for candidate in decidable if candidate.status != "repeat"]

    def _decide_candidate(self, candidate: ScoredCandidate) -> None:
        competitors = [
            other
            for other in self._candidates
            if other is not candidate
            and other.end + PEAK_HOLD_FRAMES <= candidate.decision_frame
            and other.overlaps_with(candidate)
        ]
        stronger = [
            other
            for other in competitors
            if other.status == "detection" or (other.status == "open" and other.rank > candidate.rank)
        ]
        reported_near_misses = [
            other for other in competitors if other.status == "near miss" and other.probability >= candidate.probability
        ]
        candidate.confidence = candidate.probability * self._compute_posterior(
            candidate, competitors, is_suppressed=bool(stronger)
        )
        if candidate.confidence >= self._threshold and not stronger:
            candidate.status = "detection"
        else:
            candidate.status = (
                "repeat"
                if any(other.keyword_id == candidate.keyword_id for other in stronger + reported_near_misses)
                else "near miss"
            )

    def _compute_posterior(
        self, candidate: ScoredCandidate, competitors: list[ScoredCandidate], is_suppressed: bool
    ) -> float:
        """Posterior of `candidate` among overlapping keywords. Homophones have equal LLRs and do not compete."""
        weights: dict[int, float] = {}
        for competitor in competitors:
            if (
                competitor.keyword_id != candidate.keyword_id
                and competitor.probability >= MIN_CANDIDATE_PROBABILITY
                and competitor.llr != candidate.llr
            ):
                # A longer but unlikely competitor has a higher LLR, which must not lower the winner's confidence.
                llr_margin = min(
                    (competitor.llr - candidate.llr) / self._language_weight,
                    MAX_COMPETITOR_LOGIT if is_suppressed else 0.0,
                )
                weights[competitor.keyword_id] = max(
                    competitor.probability * math.exp(llr_margin), weights.get(competitor.keyword_id, 0.0)
                )
        return candidate.probability / (candidate.probability + sum(weights.values())) if weights else 1.0


def _find_decision_frame(candidate: ScoredCandidate, score_buffer: ScoreBuffer) -> int | None:
    """First frame at which no path has outscored `candidate` for PEAK_HOLD_FRAMES, so any better keyword is known.

    None if not reached yet.
    """
    deadline, current_frame = candidate.end + MAX_DELAY_FRAMES, score_buffer.frame_offset + score_buffer.row_count
    best_path_scores = score_buffer.frames.best_path_scores[
        candidate.end + END_TOLERANCE_FRAMES - score_buffer.frame_offset : min(deadline, current_frame)
        - score_buffer.frame_offset
    ]
    if len(best_path_scores) >= PEAK_HOLD_FRAMES:
        unchallenged_offsets = np.flatnonzero(
            sliding_window_view(best_path_scores, PEAK_HOLD_FRAMES).max(axis=1) <= candidate.llr + MAX_EXIT_COST
        )
        if len(unchallenged_offsets):
            return candidate.end + END_TOLERANCE_FRAMES + PEAK_HOLD_FRAMES + int(unchallenged_offsets[0])
    return deadline if current_frame >= deadline else None
