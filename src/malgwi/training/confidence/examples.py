"""Labeled recognition results, and training of the confidence classifiers on them."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from malgwi.confidence.classes import CORRECT, MISRECOGNIZED, OUT_OF_VOCABULARY
from malgwi.confidence.features.hypothesis import HypothesisFeatures
from malgwi.confidence.features.schema import MIN_MISMATCH_SCORE, compute_logit
from malgwi.confidence.maxent import MaxEnt
from malgwi.confidence.maxent_training import MaxEntDataset, RidgePenalties, expand_features, fit_maxent
from malgwi.confidence.model import RESULT_LOGIT_COLUMN, ConfidenceClassifiers
from malgwi.evaluation.correctness import is_correct_result
from malgwi.graph.word_graph import GARBAGE
from malgwi.recognition.result import Result
from malgwi.text.edit_distance import align_words, compare_slots, normalize_words
from malgwi.text.normalization import fold_case
from malgwi.text.tokens import ATTACH_PREFIX

_ACOUSTIC_FEATURES = (
    "background_llr",
    "gop_cost",
    "speech_fraction",
    "pattern_distance",
    "normalized_llr",
    "excess_silence",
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
    "log_frame_count",
    "margin",
    "snr_deficit_db",
    "level_deficit_db",
)
_VERIFICATION_FEATURES = (
    "insertion_llr",
    "insertion_relative_llr",
    "insertion_explained_fraction",
    "foreground_insertion_llr",
    "substitution_llr",
    "substitution_relative_llr",
    "substitution_explained_fraction",
    "critical_insertion_llr",
    "critical_substitution_llr",
    "critical_explained_fraction",
    "phone_loop_llr",
    "phone_loop_explained_fraction",
    "deletion_llr",
    "deletion_relative_llr",
    "word_level_deficit_db",
    "mismatch_score",
)
# Commands omit features that depend on the grammar size or the channel, which would not transfer to another.
COMMAND_WORD_FEATURES = (
    *_VERIFICATION_FEATURES,
    *_ACOUSTIC_FEATURES,
    "phone_edit_llr",
    "word_deletion_llr",
    "centroid_cosine_distance",
    "unaligned_speech_fraction",
    "unaligned_speech",
    "gap_speech_llr",
    "utterance_gop_cost",
    "utterance_llr",
    "pattern_missing",
)
SENTENCE_WORD_FEATURES = (
    *_ACOUSTIC_FEATURES,
    "frame_posterior_logit",
    "log_lattice_density",
    "acoustic_score",
    "lm_log_prob",
    "total_score",
    "neighbor_posterior_logit",
    "neighbor_gop_cost",
    "next_lm_log_prob",
    "adjacent_pause_count",
    "utterance_posterior",
)
COMMAND_SPAN_FEATURES = (
    *_VERIFICATION_FEATURES,
    "key_edit_llr",
    "gop_cost",
    "snr_deficit_db",
    "key_words_logit",
    "other_words_logit",
    "in_vocabulary_logit",
    "min_word_logit",
    "log_key_word_count",
    "log_frame_count",
    "unaligned_speech",
    "unaligned_speech_fraction",
    "gap_speech_llr",
    "margin",
)
SLOT_FEATURES = (*COMMAND_SPAN_FEATURES, "result_logit")
MIN_SLOTS_PER_CLASS = 15  # correct ones, and others; with fewer, slots use the classifier of results
SENTENCE_SPAN_FEATURES = (
    "posterior_logit",
    "margin",
    "log_key_word_count",
    "gap_speech_llr",
)


class ConfidenceExample(NamedTuple):
    features: HypothesisFeatures
    word_labels: list[int]  # class of each word; empty if the reference text is unknown
    span_labels: list[int]
    kind: str = ""  # examples of one kind have the same weight


class Vocabulary:
    """The written words that can be formed from `tokens`."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self._tokens = {fold_case(token) for token in tokens}

    def __contains__(self, word: object) -> bool:
        assert isinstance(word, str)
        ends = [end for end in range(1, len(word) + 1) if word[:end] in self._tokens]
        for start in range(1, len(word)):
            if start in ends:
                ends += [
                    end for end in range(start + 1, len(word) + 1) if ATTACH_PREFIX + word[start:end] in self._tokens
                ]
        return len(word) in ends


def build_transcription_example(result: Result, reference: str, vocabulary: Container[str]) -> ConfidenceExample:
    assert result.case
    reference_words = normalize_words(reference)
    is_correct = is_correct_result(reference, result.alternatives[0].text)
    is_in_search_space = all(word in vocabulary for word in reference_words)
    span_labels = label_spans(result, is_correct, is_in_search_space and bool(reference_words), {})
    return ConfidenceExample(result.case, label_words(result, reference, vocabulary), span_labels)


def label_words(result: Result, reference: str, vocabulary: Container[str]) -> list[int]:
    """Class of each hypothesis word.

    An incorrect word is OUT_OF_VOCABULARY if it replaces, or is inserted next to, a reference word outside
    `vocabulary`.
    """
    hypothesis_words = [
        " ".join(normalize_words(word.word)) or word.word for word in result.words if word.word != GARBAGE
    ]
    alignment = align_words(normalize_words(reference), tuple(hypothesis_words))
    labels = []
    for index, (reference_word, hypothesis_word) in enumerate(alignment):
        if hypothesis_word:
            nearby_words = (
                [reference_word]
                if reference_word
                else [word for word, _ in alignment[max(0, index - 1) : index + 2] if word]
            )
            is_in_vocabulary = bool(reference) and all(word in vocabulary for word in nearby_words)
            labels.append(
                CORRECT
                if reference_word == hypothesis_word
                else MISRECOGNIZED
                if is_in_vocabulary
                else OUT_OF_VOCABULARY
            )
    return labels


def label_spans(
    result: Result, is_correct: bool, is_in_search_space: bool, reference_slots: Mapping[str, Any]
) -> list[int]:
    """Class of the whole result, then of each slot.

    `is_in_search_space` is whether the decoder could have produced the reference.
    """
    error_label = MISRECOGNIZED if is_in_search_space else OUT_OF_VOCABULARY
    hypothesis_slots = result.alternatives[0].slots
    slot_matches = compare_slots(reference_slots, hypothesis_slots, result.alternatives[0].values)
    return [
        CORRECT if is_match else error_label
        for is_match in (is_correct, *(is_correct or slot_matches.get(name) for name in hypothesis_slots))
    ]


def compute_example_weights(examples: Sequence[ConfidenceExample], kind_priors: Mapping[str, float]) -> list[float]:
    """Weight the examples so that each kind's total matches `kind_priors`. Weights are capped for rare kinds."""
    counts = Counter(example.kind for example in examples)
    weights = {kind: min(kind_priors[kind] * len(examples) / count, 4.0) for kind, count in counts.items()}
    return [weights[example.kind] for example in examples]


def estimate_mismatch_tolerance(examples: Sequence[ConfidenceExample], quantile: float) -> float:
    """The smallest non-negative tolerance that covers the mismatch scores of the fraction `quantile` of the correct
    results.
    """
    mismatch_scores = [
        example.features.spans[0].features.mismatch_score + MIN_MISMATCH_SCORE
        for example in examples
        if example.span_labels[0] == CORRECT
    ]
    return max(0.0, float(np.quantile(mismatch_scores or [0.0], quantile)))


def train_classifiers(
    initial: ConfidenceClassifiers,
    examples: Sequence[ConfidenceExample],
    weights: Sequence[float],
    regularization: RidgePenalties,
) -> ConfidenceClassifiers:
    """Train the word classifier, then that of results, then that of slots. Each takes the outputs of those before."""
    for_commands = examples[0].features.is_command
    word_classifier = initial.word_classifier
    if with_word_labels := [
        (example, weight) for example, weight in zip(examples, weights, strict=True) if example.word_labels
    ]:
        counts = np.array([len(example.word_labels) for example, _ in with_word_labels])
        # The words of one command are correlated, so a long command must not outweigh many short ones.
        row_weights = np.array([weight for _, weight in with_word_labels]) / counts ** (0.5 * for_commands)
        training_set = MaxEntDataset(
            np.concatenate([example.features.word_features for example, _ in with_word_labels]),
            np.concatenate([example.word_labels for example, _ in with_word_labels]),
            row_weights.repeat(counts),
            [indicators for example, _ in with_word_labels for indicators in example.features.indicators],
        )
        word_classifier = _fit_classifier(
            word_classifier,
            COMMAND_WORD_FEATURES if for_commands else SENTENCE_WORD_FEATURES,
            training_set,
            regularization,
        )
    span_matrices = [
        features.build_span_matrix(
            word_classifier.predict_posteriors(features.word_features, features.indicators).tolist()
        )
        for features, *_ in examples
    ]
    results = MaxEntDataset(
        np.array([matrix[0] for matrix in span_matrices]),
        np.array([example.span_labels[0] for example in examples]),
        np.array(weights),
    )
    feature_names = COMMAND_SPAN_FEATURES if for_commands else SENTENCE_SPAN_FEATURES
    span_classifier = _fit_classifier(initial.span_classifier, feature_names, results, regularization)
    slot_counts = np.array([len(matrix) - 1 for matrix in span_matrices])
    slot_labels = np.array([label for example in examples for label in example.span_labels[1:]], np.int64)
    if (
        not initial.slot_classifier
        and min(np.sum(slot_labels == CORRECT), np.sum(slot_labels != CORRECT)) < MIN_SLOTS_PER_CLASS
    ):
        return ConfidenceClassifiers(word_classifier, span_classifier)
    if not len(slot_labels):
        return ConfidenceClassifiers(word_classifier, span_classifier, initial.slot_classifier)
    slot_matrix = np.concatenate([matrix[1:] for matrix in span_matrices])
    result_probs = span_classifier.predict_posteriors(results.feature_matrix)[:, CORRECT].repeat(slot_counts)
    slot_matrix[:, RESULT_LOGIT_COLUMN] = [*map(compute_logit, result_probs.tolist())]
    slots = MaxEntDataset(slot_matrix, slot_labels, (results.weights / np.maximum(slot_counts, 1)).repeat(slot_counts))
    slot_classifier = _fit_classifier(
        initial.slot_classifier or initial.span_classifier, SLOT_FEATURES, slots, regularization
    )
    return ConfidenceClassifiers(word_classifier, span_classifier, slot_classifier)


def _fit_classifier(
    initial: MaxEnt, feature_names: Sequence[str], training_set: MaxEntDataset, regularization: RidgePenalties
) -> MaxEnt:
    """Fit a classifier from `initial`. One that is already fitted keeps its features and ignores `feature_names`."""
    return fit_maxent(
        expand_features(initial, feature_names, training_set.feature_matrix) if initial.is_untrained else initial,
        training_set,
        regularization,
    )
