"""Estimation of reference patterns, their distance metric and their weights from utterances held out from the HMMs."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from malgwi.acoustic.model import AcousticModel
from malgwi.core.types import Doubles, Floats, Longs
from malgwi.rescoring.similarity_patterns import Sentence, SimilarityPatterns, compute_ratio_patterns

SHRINKAGE = 0.05  # toward a diagonal covariance, added to a term that depends on the sample size
DISTANCE_WEIGHTS = (0.0, *(0.25 * 1.5**step for step in range(11)))
LIKELIHOOD_WEIGHTS = tuple(0.02 * 1.5**step for step in range(8))


class HeldOutScores(NamedTuple):
    """Scores of held-out utterances, one row per utterance."""

    patterns: Doubles
    log_likelihoods: Doubles
    phrase_ids: Longs
    fold_ids: Longs


class PatternFit(NamedTuple):
    patterns: SimilarityPatterns
    accuracy: float  # on utterances held out from the HMMs and, under the rule `states`, from the references
    baseline_accuracy: float  # of the summed log likelihoods, on the same utterances
    # rule `states` only: per fold, with references from the other folds
    held_out_patterns: tuple[SimilarityPatterns, ...] = ()


def fit_published_rule(
    sentences: tuple[Sentence, ...], streams: tuple[AcousticModel, ...], held_out: HeldOutScores
) -> PatternFit:
    """Average each HMM's log likelihood over a phrase's utterances, then divide by the sum. Distances are Euclidean."""
    means = _compute_phrase_means(held_out.log_likelihoods, held_out.phrase_ids, len(sentences))
    patterns = SimilarityPatterns(
        sentences, streams, None, compute_ratio_patterns(means).astype(np.float32), 1.0, likelihood_weight=0.0
    )
    return _tune_weights(
        patterns, patterns.compute_distances(held_out.patterns), held_out, DISTANCE_WEIGHTS[1:], (0.0,)
    )


def fit_states_rule(sentences: tuple[Sentence, ...], held_out: HeldOutScores) -> PatternFit:
    """Use Mahalanobis distances. Their weight is tuned on each fold with references from the other folds."""

    def fit_rows(rows: Longs) -> SimilarityPatterns:
        return SimilarityPatterns(
            sentences,
            (),
            *_estimate_discriminants(held_out.patterns[rows], held_out.phrase_ids[rows], len(sentences)),
            1.0,
        )

    distances = np.empty((len(held_out.phrase_ids), len(sentences)))
    fold_patterns = []
    for fold_id in np.unique(held_out.fold_ids):
        in_fold = held_out.fold_ids == fold_id
        fold_patterns.append(fit_rows(np.flatnonzero(~in_fold)))
        distances[in_fold] = fold_patterns[-1].compute_distances(held_out.patterns[in_fold])
    fit = _tune_weights(fit_rows(np.arange(len(distances))), distances, held_out, DISTANCE_WEIGHTS, LIKELIHOOD_WEIGHTS)
    return fit._replace(
        held_out_patterns=tuple(
            replace(fit.patterns, metric=fold_pattern.metric, references=fold_pattern.references)
            for fold_pattern in fold_patterns
        )
    )


def _tune_weights(
    patterns: SimilarityPatterns,
    distances: Doubles,
    held_out: HeldOutScores,
    distance_weights: tuple[float, ...],
    likelihood_weights: tuple[float, ...],
) -> PatternFit:
    """Choose the weights that minimize the posteriors' squared error, which a mislabeled utterance cannot dominate."""
    one_hot = np.eye(distances.shape[1])[held_out.phrase_ids]
    mean_distance = max(float(distances[one_hot > 0].mean()), 1e-12)
    distances = distances / mean_distance

    def compute_brier_score(candidate: SimilarityPatterns) -> float:
        scores = candidate.fuse_scores(distances, held_out.log_likelihoods)
        weights = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -50))
        return float(((weights / weights.sum(axis=1, keepdims=True) - one_hot) ** 2).sum())

    candidates = (
        replace(
            patterns,
            mean_squared_distance=mean_distance,
            distance_weight=distance_weight,
            likelihood_weight=likelihood_weight,
        )
        for distance_weight, likelihood_weight in product(distance_weights, likelihood_weights)
    )
    best = min(candidates, key=compute_brier_score)
    predictions = (
        scores.argmax(axis=1)
        for scores in (best.fuse_scores(distances, held_out.log_likelihoods), held_out.log_likelihoods.sum(1))
    )
    accuracy, baseline_accuracy = (float(np.mean(prediction == held_out.phrase_ids)) for prediction in predictions)
    return PatternFit(best, accuracy, baseline_accuracy)


def _estimate_discriminants(patterns: Doubles, phrase_ids: Longs, phrase_count: int) -> tuple[Floats, Floats]:
    """Return the metric and the references, keeping only the directions in which the references differ."""
    means = _compute_phrase_means(patterns, phrase_ids, phrase_count)
    deviations = patterns - means[phrase_ids]
    within_covariance = deviations.T @ deviations / len(patterns)
    floor = 1e-3 * patterns.var(axis=0) + 1e-6
    within_covariance += np.diag(
        (SHRINKAGE + len(within_covariance) / len(patterns) / 4) * np.diag(within_covariance) + floor
    )
    centered = means - means.mean(axis=0)
    directions = np.linalg.solve(within_covariance, centered.T)
    eigenvalues, rotation = np.linalg.eigh(centered @ directions)
    is_significant = eigenvalues > 1e-9 * max(eigenvalues[-1], 1)
    metric = directions @ rotation[:, is_significant] / np.sqrt(eigenvalues[is_significant])
    return metric.astype(np.float32), (means @ metric).astype(np.float32)


def _compute_phrase_means(values: Doubles, phrase_ids: Longs, phrase_count: int) -> Doubles:
    """Return the mean row of each phrase. A phrase with no rows gets the global mean."""
    return np.stack(
        [
            (values[phrase_ids == phrase_id] if phrase_id in phrase_ids else values).mean(axis=0)
            for phrase_id in range(phrase_count)
        ]
    )
