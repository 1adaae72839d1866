"""Scores each hypothesized word against its confusable variants: one phone substituted, deleted or inserted, or the
whole word deleted.

A variant gets its own triphones, and is realigned over the edited phone and its two neighbors. In English, only
dictionary words count, since any other edit is more likely an accent.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.acoustic.model import BACKGROUND, SILENCE, AcousticModel
from malgwi.acoustic.softmax import Softmax
from malgwi.acoustic.tree import LEAF, LEFT, RIGHT, WORD_END, WORD_START
from malgwi.confidence.features.schema import ConfidenceFeatures
from malgwi.core.types import Bools, Doubles, Floats, Ints, Longs
from malgwi.decoder.linear_viterbi import LINEAR_STATE, NO_COLUMN, fill_reversed_hmm, step_viterbi
from malgwi.decoder.state_alignment import StateAlignment
from malgwi.numerics.jit import find_lower_bound, inlined, kernel
from malgwi.numerics.ragged import row_splits_to_row_ids
from malgwi.text.english.packed import MAX_PACKED_PHONES, PHONE_BITS, pack_pronunciations
from malgwi.text.phones import ENGLISH_PHONES
from malgwi.text.pronouncer import Pronouncer

MIN_LLR = -4.0  # in graph weight units
# A correct word seldom exceeds these LLRs, tuned on fsdd train, Speech Commands dev and Pansori dev. In a longer
# command an edited phone is more likely an accent, so the threshold is `llr + (phone_count / phone_scale) ** 4`.
DICTIONARY_EDIT_THRESHOLD, ANY_EDIT_THRESHOLD = (0.0, 7), (2.0, 12)  # (llr, phone_scale)
NEURAL_THRESHOLD_OFFSET = 1.3  # a network's errors have larger LLRs than those of Gaussians
WORD_DELETION_THRESHOLD = 1.5
LONG_WORD_PHONES = 4  # speakers omit shorter words of a long command without changing its meaning
MAX_CANDIDATES = 3  # per phone and edit; the other phones score lower even with their best pdfs
PAUSE_CONTEXT_FRAMES = 15  # of an adjacent pause, which a variant may align to
# around a phone boundary; the window there that ranks phones to insert
BOUNDARY_CONTEXT_FRAMES, INSERTION_FRAMES = 4, 3
PADDING = 2  # empty pauses at each end of the path, so that every phone has two neighbors on each side
NONE = -1  # no unit or word
DELETE, SUBSTITUTE, INSERT_AFTER, INSERT_BEFORE = range(4)


class _ModelArrays(NamedTuple):
    first_state: Ints
    column: Ints  # `column`, `members` and `link` are the decision tree
    members: Bools
    link: Ints
    self_loop_log_probs: Floats  # (pdf_count,)
    exit_log_probs: Floats
    is_position_dependent: bool  # whether the tree uses a phone's position in its word
    dictionary: Longs  # the packed pronunciations that are allowed; empty allows all


class _PhoneAlignment(NamedTuple):
    """The best path as a phone sequence. A pause or a filler is one SILENCE phone."""

    scores: Floats  # (frame_count, pdf_count)
    unit_scores: Floats  # (frame_count, unit_count) maximum over each unit's pdfs
    pdf: Ints  # (frame_count,)
    unit: Ints  # (phone_count,)
    word: Ints
    start: Ints  # frame indices


class _EditBuffers(NamedTuple):
    unit: Ints  # (6,) the phones from two before an edit to two after it
    word: Ints
    pdfs: Ints  # of the linear HMM; NO_COLUMN is a pause
    reversed_hmm: NDArray[np.void]
    path_scores: Doubles  # per state of `reversed_hmm`, then the entry score
    candidate_scores: Doubles  # (unit_count,)


class PhoneConfusionScorer:
    """Phone-edit and word-deletion LLRs for a phone-based model. Thread-safe."""

    def __init__(self, model: AcousticModel, states: Ints, pronouncer: Pronouncer, language_weight: float) -> None:
        """`states` maps each pdf to its HMM state."""
        units, tree = model.units, model.tree
        unit = row_splits_to_row_ids(units.first_state)[states]
        self._pdf_to_unit = np.where(unit > BACKGROUND, unit, SILENCE).astype(np.int32)
        self._starts_phone = (states == units.first_state[unit]) & (unit > BACKGROUND)
        self._max_state_count, self._language_weight = 4 * int(np.diff(units.first_state).max()), language_weight
        use_dictionary = pronouncer.language == "en" and units.names[BACKGROUND + 1 :] == ENGLISH_PHONES
        self._threshold, self._phone_scale = DICTIONARY_EDIT_THRESHOLD if use_dictionary else ANY_EDIT_THRESHOLD
        self._threshold += NEURAL_THRESHOLD_OFFSET * isinstance(model.emissions, Softmax)
        self._model = _ModelArrays(
            *(
                units.first_state,
                tree.column,
                tree.members,
                tree.link,
                np.log(model.self_loop_probs),
                np.log1p(-model.self_loop_probs),
            ),
            is_position_dependent=pronouncer.language != "ko",
            dictionary=pack_pronunciations() if use_dictionary else np.empty(0, np.int64),
        )

    def compute_llrs(self, scores: Floats, unit_scores: Floats, trace: StateAlignment, word_starts: Ints) -> Doubles:
        """Shape (word_count, 2), in graph weight units: the LLRs of the best phone edit and of deleting the word."""
        unit = self._pdf_to_unit[trace.pdf]
        is_phone_start = self._starts_phone[trace.pdf] & (trace.frames_in_state == 0)
        is_phone_start[0], is_phone_start[1:] = True, is_phone_start[1:] | (unit[1:] != unit[:-1])
        start_frames = np.flatnonzero(is_phone_start)
        units, words, starts = np.zeros((3, len(start_frames) + 2 * PADDING + 1), np.int32)
        units[PADDING : -PADDING - 1] = unit[start_frames]
        starts[PADDING : -PADDING - 1] = start_frames
        starts[-PADDING - 1 :] = len(unit)
        words[:] = np.where(units == SILENCE, NONE, word_starts.searchsorted(starts, "right") - 1)
        capacity, raw_llrs = self._max_state_count, np.full((len(word_starts), 2), -np.inf)
        context_units, context_words = np.empty((2, 6), np.int32)
        buffers = _EditBuffers(
            context_units,
            context_words,
            np.empty(capacity, np.int32),
            np.empty(capacity, LINEAR_STATE),
            np.empty(capacity + 1),
            np.empty(unit_scores.shape[1]),
        )
        _score_edits(
            _PhoneAlignment(scores, unit_scores, trace.pdf, units, words, starts), self._model, buffers, raw_llrs
        )
        llrs: Doubles = np.maximum(raw_llrs / self._language_weight, MIN_LLR)
        return llrs

    def compute_mismatch_scores(self, words: Sequence[ConfidenceFeatures]) -> list[float]:
        """For each word of a command, the amount by which its LLRs exceed the thresholds for a correct word."""
        phone_counts = [round(math.exp(word.log_phone_count)) for word in words]
        threshold = self._threshold + (sum(phone_counts) / self._phone_scale) ** 4
        return [
            max(
                word.phone_edit_llr - threshold,
                word.word_deletion_llr
                - (threshold if phone_count < LONG_WORD_PHONES else min(threshold, WORD_DELETION_THRESHOLD)),
            )
            for word, phone_count in zip(words, phone_counts, strict=True)
        ]


@kernel
def _score_edits(alignment: _PhoneAlignment, model: _ModelArrays, buffers: _EditBuffers, llrs: Doubles) -> None:
    for phone_index in range(PADDING, len(alignment.unit) - PADDING - 1):
        word = alignment.word[phone_index]
        if word == NONE:
            continue
        first, last = phone_index, phone_index
        while alignment.word[first - 1] == word:
            first -= 1
        while alignment.word[last + 1] == word:
            last += 1
        baseline_score = _score_replacement(
            alignment, model, buffers, phone_index, phone_index, alignment.unit[phone_index], NONE
        )
        for edit in range(SUBSTITUTE if first == last else DELETE, INSERT_BEFORE + (phone_index == first)):
            _score_candidates(alignment, phone_index, edit, buffers.candidate_scores)
            remaining = MAX_CANDIDATES
            while remaining:
                candidate = int(np.argmax(buffers.candidate_scores))
                if buffers.candidate_scores[candidate] == -np.inf:
                    break
                buffers.candidate_scores[candidate] = -np.inf
                first_unit = (
                    NONE if edit == DELETE else alignment.unit[phone_index] if edit == INSERT_AFTER else candidate
                )
                second_unit = (
                    NONE if edit <= SUBSTITUTE else alignment.unit[phone_index] if edit == INSERT_BEFORE else candidate
                )
                if not len(model.dictionary) or _is_dictionary_word(
                    model.dictionary, alignment.unit[first : last + 1], phone_index - first, first_unit, second_unit
                ):
                    llrs[word, 0] = max(
                        llrs[word, 0],
                        _score_replacement(alignment, model, buffers, phone_index, phone_index, first_unit, second_unit)
                        - baseline_score,
                    )
                    remaining = remaining - 1
        if phone_index == first:
            baseline_score = _score_alignment(alignment, model, first, last)
            for replacement in (NONE, SILENCE):
                llrs[word, 1] = max(
                    llrs[word, 1],
                    _score_replacement(alignment, model, buffers, first, last, replacement, NONE) - baseline_score,
                )


@inlined
def _get_window(alignment: _PhoneAlignment, first: int, last: int, context_frames: int) -> tuple[int, int]:
    """The frame range of phones `first` to `last`, plus up to `context_frames` of an adjacent phone or
    PAUSE_CONTEXT_FRAMES of a pause.
    """
    start = alignment.start[first] - (PAUSE_CONTEXT_FRAMES if alignment.word[first - 1] == NONE else context_frames)
    end = alignment.start[last + 1] + (PAUSE_CONTEXT_FRAMES if alignment.word[last + 1] == NONE else context_frames)
    return max(alignment.start[first - 1], start), min(alignment.start[last + 2], end)


@inlined
def _score_candidates(alignment: _PhoneAlignment, phone_index: int, edit: int, candidate_scores: Doubles) -> None:
    """Score each unit's best pdfs on the phone's frames, or for an insertion on a window at its boundary.

    DELETE has one candidate.
    """
    candidate_scores[:] = -np.inf
    if edit == DELETE:
        candidate_scores[SILENCE] = 0.0
        return
    start, end, (window_start, window_end) = (
        alignment.start[phone_index],
        alignment.start[phone_index + 1],
        _get_window(alignment, phone_index, phone_index, BOUNDARY_CONTEXT_FRAMES),
    )
    window_start = max(start, end - 2 * BOUNDARY_CONTEXT_FRAMES) if edit == INSERT_AFTER else window_start
    window_end = min(end, start + 2 * BOUNDARY_CONTEXT_FRAMES) if edit == INSERT_BEFORE else window_end
    for unit in range(BACKGROUND + 1, len(candidate_scores)):
        if (
            unit == alignment.unit[phone_index]
            or unit == alignment.unit[phone_index - 1 if edit == INSERT_BEFORE else phone_index + 1]
        ):
            continue
        if edit == SUBSTITUTE:
            candidate_scores[unit] = alignment.unit_scores[start:end, unit].sum()
            continue
        for t in range(window_start, window_end - INSERTION_FRAMES + 1):
            llr = 0.0
            for frame in range(t, t + INSERTION_FRAMES):
                aligned_unit = alignment.unit[phone_index - (frame < start) + (frame >= end)]
                llr += alignment.unit_scores[frame, unit] - alignment.unit_scores[frame, aligned_unit]
            candidate_scores[unit] = max(candidate_scores[unit], llr)


@inlined
def _is_dictionary_word(dictionary: Longs, units: Ints, phone_index: int, first_unit: int, second_unit: int) -> bool:
    """Whether `units` is in `dictionary` after replacing `units[phone_index]` with `first_unit` and `second_unit`."""
    packed = length = 0
    for position in range(len(units) + 1):
        unit = (
            units[position]
            if position < phone_index
            else first_unit
            if position == phone_index
            else second_unit
            if position == phone_index + 1
            else units[position - 1]
        )
        if unit != NONE:
            packed, length = packed << PHONE_BITS | unit - BACKGROUND, length + 1
    match_index = find_lower_bound(dictionary, packed)
    return bool(length <= MAX_PACKED_PHONES and match_index < len(dictionary) and dictionary[match_index] == packed)


@inlined
def _score_alignment(alignment: _PhoneAlignment, model: _ModelArrays, first: int, last: int) -> float:
    """The best path's score over the same frames as `_score_replacement`."""
    total, (window_start, window_end) = 0.0, _get_window(alignment, first, last, len(alignment.pdf))
    for t in range(window_start, window_end):
        pdf = alignment.pdf[t]
        total += alignment.scores[t, pdf]
        if t + 1 < window_end and pdf >= model.first_state[BACKGROUND + 1]:
            total += model.self_loop_log_probs[pdf] if alignment.pdf[t + 1] == pdf else model.exit_log_probs[pdf]
    return total


@inlined
def _score_replacement(
    alignment: _PhoneAlignment,
    model: _ModelArrays,
    buffers: _EditBuffers,
    first: int,
    last: int,
    first_unit: int,
    second_unit: int,
) -> float:
    """Viterbi score of phones `first` to `last` and their neighbors, with those phones replaced by `first_unit` and
    `second_unit`.
    """
    replacement_count = (first_unit != NONE) + (second_unit != NONE)
    for position in range(2):
        buffers.unit[position] = alignment.unit[first - 2 + position]
        buffers.word[position] = alignment.word[first - 2 + position]
        buffers.unit[2 + position] = second_unit if position else first_unit
        buffers.word[2 + position] = NONE if first_unit == SILENCE else alignment.word[first]
    for position in range(2):
        buffers.unit[2 + replacement_count + position] = alignment.unit[last + 1 + position]
        buffers.word[2 + replacement_count + position] = alignment.word[last + 1 + position]
    state_count, (window_start, window_end) = 0, _get_window(alignment, first, last, len(alignment.pdf))
    for position in range(
        1 + (window_start == alignment.start[first]), 2 + replacement_count + (window_end > alignment.start[last + 1])
    ):
        state_count = _append_phone_pdfs(model, buffers, position, state_count)
    if not state_count:
        return -np.inf
    hmm, path_scores = buffers.reversed_hmm[:state_count], buffers.path_scores
    fill_reversed_hmm(hmm, buffers.pdfs[:state_count][::-1], model.self_loop_log_probs, model.exit_log_probs)
    path_scores[:state_count] = -np.inf
    for t in range(window_start, window_end):
        path_scores[state_count], pause_score = 0.0 if t == window_start else -np.inf, alignment.unit_scores[t, SILENCE]
        # filler frames, such as a breath, keep the filler's score
        if alignment.pdf[t] == model.first_state[BACKGROUND]:
            pause_score = max(pause_score, alignment.unit_scores[t, BACKGROUND])
        step_viterbi(hmm, alignment.scores[t], path_scores, None, pause_score)
    return float(path_scores[0])


@inlined
def _append_phone_pdfs(model: _ModelArrays, buffers: _EditBuffers, position: int, state_count: int) -> int:
    """Append the pdfs of the phone at `position`, in its context, to `buffers.pdfs`. Returns the new state count."""
    unit, word = buffers.unit[position], buffers.word[position]
    if unit == SILENCE:
        buffers.pdfs[state_count] = NO_COLUMN
        return state_count + 1
    word_position = WORD_START * (buffers.word[position - 1] != word) + WORD_END * (buffers.word[position + 1] != word)
    for root in range(model.first_state[unit], model.first_state[unit + 1]):
        node = root
        while model.column[node] != LEAF:
            column = model.column[node]
            neighbor = buffers.unit[position - 1 if column == LEFT else position + 1]
            node = (
                model.link[node]
                + model.members[node, neighbor if column <= RIGHT else word_position * model.is_position_dependent]
            )
        buffers.pdfs[state_count], state_count = model.link[node], state_count + 1
    return state_count
