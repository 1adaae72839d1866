"""Log likelihoods of phones under their target models and under their anti-models."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.acoustic.pdf_sets import PdfSets, compute_set_max
from malgwi.core.types import Bools, Doubles, Floats, Ints
from malgwi.decoder.linear_viterbi import (
    ViterbiBuffers,
    align_all_frames,
    build_linear_hmm,
    reverse_linear_hmms,
    step_viterbi,
)
from malgwi.numerics.jit import inlined, kernel

MIN_MAGNITUDE = 1.0  # floor on |g| per frame, since a log likelihood can cross zero


class AntiModels(NamedTuple):
    """Competitor HMMs, one per phone or phone group.

    State s of model m uses score column `m * states_per_phone + s`.
    """

    is_competitor: Bools  # (acoustic_state_count, model_count) the models in each state's anti-model
    # The time-reversed HMMs that are searched, and the log probability of leaving each. With `use_loop`, one per model;
    # otherwise one per acoustic state, with its competitors' mean transitions and a column per state.
    reversed_hmms: NDArray[np.void]  # (hmm_count, states_per_phone)
    exit_log_probs: Floats  # (hmm_count,)
    use_loop: bool

    @classmethod
    def from_probs(cls, is_competitor: Bools, self_loop_probs: Floats, use_loop: bool) -> AntiModels:
        if use_loop:
            probs, columns = self_loop_probs, np.arange(self_loop_probs.size, dtype=np.int32)
        else:
            counts = is_competitor.sum(axis=1, keepdims=True)
            probs = np.where(counts, is_competitor @ self_loop_probs / np.maximum(counts, 1), 0.5).astype(np.float32)
            columns = np.arange(probs.size, dtype=np.int32) % probs.shape[1]
        hmms = build_linear_hmm(columns, probs.ravel()).reshape(probs.shape)
        return cls(is_competitor, reverse_linear_hmms(hmms), hmms["forward"][:, -1].copy(), use_loop)


class MonophoneModels(NamedTuple):
    state_sets: PdfSets  # per state, its rows of `coefficients`, or its pdf ids if that is empty
    coefficients: Floats
    self_loop_log_probs: Floats  # (state_count,)
    exit_log_probs: Floats
    first_speech_state: int  # lower states are fillers


class PhoneRatios(NamedTuple):
    """One entry per phone, or per state of a whole word. g is the target log likelihood and G the anti-model's."""

    ratios: Doubles  # (g − G) / |g|
    margins: Doubles  # (g − G) per frame
    starts: Ints
    lengths: Ints  # in frames


def align_best_pronunciation(link_row_splits: Ints, links: NDArray[np.void], frame_scores: Floats) -> Ints | None:
    """The score column of each frame on the best pronunciation's Viterbi path; None if there are too few frames for
    any.
    """
    scratch = ViterbiBuffers.from_shape(len(frame_scores), len(links))
    return scratch.path if _align_best_hmm(link_row_splits, links, frame_scores, scratch) else None


def compute_phone_ratios(
    states: Ints, inputs: Floats, competitor_scores: Floats, phones: MonophoneModels, anti_models: AntiModels
) -> PhoneRatios:
    """`inputs` holds each frame's polynomial expansion, or all pdf scores.

    `competitor_scores` has a column per competitor state.
    """
    (ratios, margins), (starts, lengths) = np.empty((2, len(states))), np.empty((2, len(states)), np.int32)
    output = PhoneRatios(ratios, margins, starts, lengths)
    hmm_count, states_per_phone = anti_models.reversed_hmms.shape
    path_scores = np.empty((hmm_count if anti_models.use_loop else 1, states_per_phone + 1))
    pooled_scores = np.empty(states_per_phone, np.float32)
    phone_count = _fill_phone_ratios(
        states, inputs, competitor_scores, phones, anti_models, path_scores, pooled_scores, output
    )
    return PhoneRatios(ratios[:phone_count], margins[:phone_count], starts[:phone_count], lengths[:phone_count])


@kernel
def _align_best_hmm(
    link_row_splits: Ints, links: NDArray[np.void], frame_scores: Floats, scratch: ViterbiBuffers
) -> bool:
    pronunciation_count, best_index, best_score = len(link_row_splits) - 1, 0, -np.inf
    for pronunciation_index in range(pronunciation_count if pronunciation_count > 1 else 0):
        score = align_all_frames(
            links[link_row_splits[pronunciation_index] : link_row_splits[pronunciation_index + 1]],
            frame_scores,
            scratch,
        )
        if score > best_score:
            best_index, best_score = pronunciation_index, score
    hmm = links[link_row_splits[best_index] : link_row_splits[best_index + 1]]
    if align_all_frames(hmm, frame_scores, scratch) == -np.inf:
        return False
    for t in range(len(frame_scores)):
        scratch.path[t] = hmm[scratch.path[t]]["column"]
    return True


@kernel
def _fill_phone_ratios(
    states: Ints,
    inputs: Floats,
    competitor_scores: Floats,
    phones: MonophoneModels,
    anti_models: AntiModels,
    path_scores: Doubles,
    pooled_scores: Floats,
    output: PhoneRatios,
) -> int:
    states_per_phone, phone_count, start, target_score = anti_models.reversed_hmms.shape[1], 0, 0, 0.0
    for t in range(len(states)):
        state, next_state = states[t], states[t + 1] if t + 1 < len(states) else -1
        if state < phones.first_speech_state:
            start = t + 1
            continue
        target_score += _score_state(phones, state, inputs[t]) + (
            phones.self_loop_log_probs[state] if next_state == state else phones.exit_log_probs[state]
        )
        if next_state == state or (
            next_state == state + 1 and (next_state - phones.first_speech_state) % states_per_phone
        ):
            continue
        segment_scores = competitor_scores[start : t + 1]
        anti_score = (
            _score_phone_loop(segment_scores, anti_models, state, path_scores)
            if anti_models.use_loop
            else _score_pooled_model(segment_scores, anti_models, state, path_scores[0], pooled_scores)
        )
        llr = target_score - anti_score if anti_score > -np.inf else 0.0  # a one-word model has no competitors
        output.ratios[phone_count] = llr / max(abs(target_score), MIN_MAGNITUDE * len(segment_scores))
        output.margins[phone_count] = llr / len(segment_scores)
        output.starts[phone_count], output.lengths[phone_count] = start, len(segment_scores)
        phone_count, start, target_score = phone_count + 1, t + 1, 0.0
    return phone_count


@inlined
def _score_state(phones: MonophoneModels, state: int, inputs: Floats) -> np.float32:
    """The frame's log likelihood under the state's best component (max approximation)."""
    if not len(phones.coefficients):
        return compute_set_max(phones.state_sets, state, inputs)
    best = np.float32(-np.inf)
    for gaussian in range(phones.state_sets.row_splits[state], phones.state_sets.row_splits[state + 1]):
        row, product = phones.coefficients[gaussian], np.float32(0)
        for i in range(len(row)):
            product += row[i] * inputs[i]
        best = max(best, product)
    return best


@inlined
def _score_pooled_model(
    scores: Floats, anti_models: AntiModels, state: int, path_scores: Doubles, pooled_scores: Floats
) -> float:
    """Viterbi score of one left-to-right HMM whose states emit the maximum over that state of all competitors."""
    states_per_phone = len(pooled_scores)
    path_scores[:] = -np.inf
    for t in range(len(scores)):
        for state_index in range(states_per_phone):
            best = np.float32(-np.inf)
            for model in range(anti_models.is_competitor.shape[1]):
                if anti_models.is_competitor[state, model]:
                    best = max(best, scores[t, model * states_per_phone + state_index])
            pooled_scores[state_index] = best
        path_scores[states_per_phone] = -np.inf if t else 0.0
        step_viterbi(anti_models.reversed_hmms[state], pooled_scores, path_scores, None, None)
    return float(path_scores[0] + anti_models.exit_log_probs[state])


@inlined
def _score_phone_loop(scores: Floats, anti_models: AntiModels, state: int, path_scores: Doubles) -> float:
    """Viterbi score of the best sequence of competitor HMMs."""
    model_count, states_per_phone = anti_models.reversed_hmms.shape
    path_scores[:] = -np.inf
    loop_score = 0.0
    for t in range(len(scores)):
        exit_score = -np.inf
        for model in range(model_count):
            if anti_models.is_competitor[state, model]:
                path_scores[model, states_per_phone] = loop_score
                step_viterbi(anti_models.reversed_hmms[model], scores[t], path_scores[model], None, None)
                exit_score = max(exit_score, path_scores[model, 0] + anti_models.exit_log_probs[model])
        loop_score = exit_score
    return loop_score
