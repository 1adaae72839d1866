"""Goodness of pronunciation (GOP) and other phone-level features.

They need only pdf scores, so they work for every model.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.model import SILENCE, AcousticModel
from malgwi.acoustic.tree import LEAF, DecisionTree
from malgwi.confidence.antiphones import AntiPhoneVerifier, compute_word_score
from malgwi.confidence.features.phone_confusion import PhoneConfusionScorer
from malgwi.confidence.features.word_centroids import WordCentroids, compute_word_embeddings, map_states_to_segments
from malgwi.core.types import Bools, Doubles, Floats, Ints
from malgwi.decoder.state_alignment import StateAlignment
from malgwi.numerics.jit import inlined, kernel
from malgwi.numerics.ragged import lengths_to_row_splits, row_splits_to_row_ids

STATES_PER_PHONE = 3
SPEECH_MARGIN = 2.0  # per frame; on silence, the best of many pdfs exceeds the silence model by about this much
GOP_FEATURE_NAMES = (
    "log_phone_count",
    "mean_phone_gop_cost",
    "max_phone_gop_cost",
    "max_phone_sqrt_cost",
    "min_phone_llr",
    "mean_competitor_llr",
    "max_competitor_llr",
    "frame_agreement",
    "single_frame_state_fraction",
    "log_max_state_frames",
    "log_frames_per_state",
    "first_phone_gop_cost",
    "first_phone_llr",
    "last_phone_llr",
    "antiphone_score",
    "min_antiphone_margin",
    "phone_edit_llr",
    "word_deletion_llr",
    "centroid_cosine_distance",
)
GOP_FEATURE_DTYPE = np.dtype([(name, "f8") for name in GOP_FEATURE_NAMES])


class _PdfLayout(NamedTuple):
    unit: Ints  # (pdf_count,)
    starts_phone: Bools  # (pdf_count,) whether its state is the first of a phone
    sorted_pdfs: Ints  # (pdf_count,) sorted by unit
    row_splits: Ints  # (unit_count + 1,) into `sorted_pdfs`
    background_pdf: int


class GopScorer:
    def __init__(
        self, model: AcousticModel, monophones: Gaussians | None, word_centroids: WordCentroids | None
    ) -> None:
        self._word_centroids, self._state_to_segment = word_centroids, map_states_to_segments(model.units)
        self._verifier = AntiPhoneVerifier(model, monophones, whole_words=False) if monophones else None
        self.pdf_to_state = map_pdfs_to_states(model.tree, model.units.state_count)
        unit = row_splits_to_row_ids(model.units.first_state)[self.pdf_to_state]
        starts_phone = (self.pdf_to_state - model.units.first_state[unit]) % STATES_PER_PHONE == 0
        sorted_pdfs = np.argsort(unit, kind="stable").astype(np.int32)
        row_splits = lengths_to_row_splits(np.bincount(unit))
        self._layout = _PdfLayout(unit, starts_phone, sorted_pdfs, row_splits, model.units.background_pdf)

    def compute_features(
        self,
        frames: Floats,
        scores: Floats,
        best_scores: Floats,
        trace: StateAlignment,
        bounds: Ints,
        confusion_scorer: PhoneConfusionScorer | None,
    ) -> tuple[NDArray[np.void], float]:
        """A GOP_FEATURE_DTYPE record per word, and the largest speech LLR in a gap between words.

        `bounds` has shape (word_count, 2): start and end frames.
        """
        features, unit_count = np.zeros(len(bounds), GOP_FEATURE_DTYPE), len(self._layout.row_splits) - 1
        unit_scores = np.empty((len(scores), unit_count), np.float32)
        gap_llr = _fill_gop_features(
            scores,
            best_scores,
            trace.pdf,
            trace.frames_in_state,
            bounds,
            *self._layout,
            unit_scores,
            np.empty(unit_count),
            features,
        )
        if self._verifier:
            phones = self._verifier.score_alignment(self.pdf_to_state[trace.pdf], frames)
            for word, (start, end) in zip(features, phones.starts.searchsorted(bounds).tolist(), strict=True):
                if start < end:
                    word["antiphone_score"] = compute_word_score(phones.ratios[start:end], 0.0)
                    word["min_antiphone_margin"] = phones.margins[start:end].min()
        if confusion_scorer:
            features["phone_edit_llr"], features["word_deletion_llr"] = confusion_scorer.compute_llrs(
                scores, unit_scores, trace, bounds[:, 0]
            ).T
        if self._word_centroids:
            frame_indices = np.arange(len(frames), dtype=np.int32)
            segments = Occupancy(frame_indices, self._state_to_segment[trace.pdf], np.ones(len(frames), np.float32))
            embeddings, word_ids, word_indices = compute_word_embeddings(
                frames, segments, bounds[1:, 0].searchsorted(frame_indices, "right")
            )
            np.maximum.at(
                features["centroid_cosine_distance"],
                word_indices,
                self._word_centroids.compute_cosine_distances(embeddings, word_ids),
            )
        return features, gap_llr


def map_pdfs_to_states(tree: DecisionTree, state_count: int) -> Ints:
    """Shape (pdf_count,): the HMM state, which is the tree root, of each leaf."""
    pdf_to_state = np.zeros(int(tree.link[tree.column == LEAF].max()) + 1, np.int32)
    nodes = roots = np.arange(state_count)
    while len(nodes):
        is_leaf = tree.column[nodes] == LEAF
        pdf_to_state[tree.link[nodes[is_leaf]]] = roots[is_leaf]
        no_children = tree.link[nodes[~is_leaf]]
        nodes, roots = np.concatenate([no_children, no_children + 1]), np.tile(roots[~is_leaf], 2)
    return pdf_to_state


@kernel
def _fill_gop_features(
    scores: Floats,
    best_scores: Floats,
    pdf: Ints,
    age: Ints,
    bounds: Ints,
    unit: Ints,
    starts_phone: Bools,
    sorted_pdfs: Ints,
    row_splits: Ints,
    background_pdf: int,
    unit_scores: Floats,
    totals: Doubles,
    features: NDArray[np.void],
) -> float:
    """Fills `features`, and `unit_scores` (frame_count, unit_count) with the maximum over each unit's pdfs.

    Returns the largest gap LLR.
    """
    for t in range(len(scores)):
        _fill_unit_scores(scores[t], sorted_pdfs, row_splits, unit_scores[t])
    gap_llr, gap_start = 0.0, 0
    for word_index in range(len(bounds)):
        word, start, end = features[word_index], bounds[word_index, 0], bounds[word_index, 1]
        gap_llr, gap_start = max(gap_llr, _compute_gap_llr(unit_scores, best_scores, gap_start, start)), end
        _fill_duration_features(age[start:end], word)
        word["min_phone_llr"], word["max_competitor_llr"], phone_start, phone_count = np.inf, -np.inf, start, 0
        for phone_end in range(start + 1, end + 1):
            if phone_end < end and (age[phone_end] or not starts_phone[pdf[phone_end]]):
                continue
            aligned_unit, frame_count, cost, llr = unit[pdf[phone_start]], phone_end - phone_start, 0.0, 0.0
            for t in range(phone_start, phone_end):
                cost += best_scores[t] - scores[t, pdf[t]]
                llr += (scores[t, pdf[t]] - scores[t, background_pdf]) / frame_count
                word["frame_agreement"] += (unit_scores[t, aligned_unit] >= best_scores[t]) / (end - start)
            competitor_llr = (
                _compute_competitor_llr(unit_scores[phone_start:phone_end], aligned_unit, totals) / frame_count
            )
            if not phone_count:
                word["first_phone_gop_cost"], word["first_phone_llr"] = cost / frame_count, llr
            word["last_phone_llr"], word["min_phone_llr"] = llr, min(word["min_phone_llr"], llr)
            word["mean_phone_gop_cost"] += cost / frame_count
            word["max_phone_gop_cost"] = max(word["max_phone_gop_cost"], cost / frame_count)
            word["max_phone_sqrt_cost"] = max(word["max_phone_sqrt_cost"], np.sqrt(cost))
            word["mean_competitor_llr"] += competitor_llr
            word["max_competitor_llr"] = max(word["max_competitor_llr"], competitor_llr)
            phone_count, phone_start = phone_count + 1, phone_end
        word["log_phone_count"] = np.log(phone_count)
        word["mean_phone_gop_cost"] /= phone_count
        word["mean_competitor_llr"] /= phone_count
    return max(gap_llr, _compute_gap_llr(unit_scores, best_scores, gap_start, len(scores)))


@inlined
def _fill_unit_scores(scores: Floats, sorted_pdfs: Ints, row_splits: Ints, unit_scores: Floats) -> None:
    for unit in range(len(unit_scores)):
        max_score = np.float32(-np.inf)
        for i in range(row_splits[unit], row_splits[unit + 1]):
            score = scores[np.uint32(sorted_pdfs[np.uint32(i)])]  # unsigned indices skip the wraparound check
            max_score = score if score > max_score else max_score
        unit_scores[unit] = max_score


@inlined
def _fill_duration_features(age: Ints, word: np.void) -> None:
    state_count = single_frame_count = max_duration = 0
    for t in range(len(age)):
        if t + 1 == len(age) or age[t + 1] == 0:
            state_count = state_count + 1
            single_frame_count = single_frame_count + (age[t] == 0)
            max_duration = max(max_duration, age[t] + 1)
    word["single_frame_state_fraction"] = single_frame_count / state_count
    word["log_max_state_frames"] = np.log(max_duration)
    word["log_frames_per_state"] = np.log(len(age) / state_count)


@inlined
def _compute_competitor_llr(unit_scores: Floats, aligned_unit: int, totals: Doubles) -> float:
    """The log likelihood of the best competing unit minus that of `aligned_unit`, over these frames."""
    totals[:] = 0.0
    for t in range(len(unit_scores)):
        for unit in range(len(totals)):
            totals[unit] += unit_scores[t, unit]
    aligned_score, totals[aligned_unit], competitor_score = totals[aligned_unit], -np.inf, -np.inf
    for total in totals:
        competitor_score = max(competitor_score, total)
    return float(competitor_score - aligned_score)


@inlined
def _compute_gap_llr(unit_scores: Floats, best_scores: Floats, start: int, end: int) -> float:
    """The maximum subarray sum of the best pdfs' LLR against silence, less SPEECH_MARGIN per frame."""
    max_sum = running_sum = 0.0
    for t in range(start, end):
        running_sum = max(0.0, running_sum + best_scores[t] - unit_scores[t, SILENCE] - SPEECH_MARGIN)
        max_sum = max(max_sum, running_sum)
    return max_sum
