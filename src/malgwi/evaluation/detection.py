"""Discrimination and calibration metrics for confidence scores.

Each function takes `confidence` and `is_correct`, both of shape (sample_count,). A metric is None where it is undefined
for the samples.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from malgwi.core.types import Bools, Doubles, Longs

DEFAULT_BIN_COUNT = 10
MIN_PROBABILITY = 1e-7  # as in NIST's sclite, so that one confident error does not give an infinite loss


class DetCurve(NamedTuple):
    """Error rates when scores at or above each threshold are accepted.

    Thresholds ascend, from accept-all to accept-none.
    """

    thresholds: Doubles
    false_rejects: Doubles  # fraction of the correct samples below the threshold
    false_accepts: Doubles  # fraction of the incorrect samples at or above the threshold


class ReliabilityCurve(NamedTuple):
    """Statistics of each non-empty confidence bin. Bins have equal widths and include their upper edge."""

    confidence: Doubles  # mean of the bin
    accuracy: Doubles
    counts: Longs


def compute_det_curve(confidence: ArrayLike, is_correct: ArrayLike) -> DetCurve | None:
    """Detection error tradeoff curve. `confidence` may be any score that is higher for more confident results."""
    scores, labels = _validate_samples(confidence, is_correct)
    if labels.all() or not labels.any():
        return None
    thresholds = np.append(np.unique(scores), np.inf)
    correct_below, incorrect_below = (
        np.searchsorted(np.sort(class_scores), thresholds) / len(class_scores)
        for class_scores in (scores[labels], scores[~labels])
    )
    return DetCurve(thresholds, correct_below, 1 - incorrect_below)


def compute_auroc(confidence: ArrayLike, is_correct: ArrayLike) -> float | None:
    """Probability that a correct sample scores higher than an incorrect one. A tie counts as 0.5."""
    if (curve := compute_det_curve(confidence, is_correct)) is None:
        return None
    return float(1 - np.diff(curve.false_rejects) @ (curve.false_accepts[:-1] + curve.false_accepts[1:]) / 2)


def compute_false_accept_rate(
    confidence: ArrayLike, is_correct: ArrayLike, max_false_reject_rate: float
) -> float | None:
    """False-accept rate at the highest threshold whose false-reject rate is at most `max_false_reject_rate`."""
    if (curve := compute_det_curve(confidence, is_correct)) is None:
        return None
    return float(curve.false_accepts[curve.false_rejects <= max_false_reject_rate].min())


def compute_normalized_cross_entropy(confidence: ArrayLike, is_correct: ArrayLike) -> float | None:
    """NIST's NCE: 1 is perfect, 0 equals always predicting the overall accuracy, and negative values are worse."""
    probability, labels = _validate_samples(confidence, is_correct)
    if labels.all() or not labels.any():
        return None
    return 1 - _compute_cross_entropy(probability, labels) / _compute_cross_entropy(
        np.full(len(labels), labels.mean()), labels
    )


def compute_reliability_curve(
    confidence: ArrayLike, is_correct: ArrayLike, bin_count: int = DEFAULT_BIN_COUNT
) -> ReliabilityCurve:
    probability, labels = _validate_samples(confidence, is_correct)
    bin_indices = np.searchsorted(np.arange(1, bin_count) / bin_count, probability)
    counts = np.bincount(bin_indices)
    is_nonempty = counts > 0
    mean_confidence, accuracy = (
        np.bincount(bin_indices, weights)[is_nonempty] / counts[is_nonempty] for weights in (probability, labels)
    )
    return ReliabilityCurve(mean_confidence, accuracy, counts[is_nonempty])


def compute_calibration_error(
    confidence: ArrayLike, is_correct: ArrayLike, bin_count: int = DEFAULT_BIN_COUNT
) -> float | None:
    """Expected calibration error: the mean of |confidence - accuracy| over the bins, weighted by sample count."""
    mean_confidence, accuracy, counts = compute_reliability_curve(confidence, is_correct, bin_count)
    return float(np.average(np.abs(mean_confidence - accuracy), weights=counts)) if len(counts) else None


def _validate_samples(confidence: ArrayLike, is_correct: ArrayLike) -> tuple[Doubles, Bools]:
    scores, labels = np.asarray(confidence, np.float64), np.asarray(is_correct, np.bool_)
    if scores.ndim != 1 or scores.shape != labels.shape or np.isnan(scores).any():
        raise ValueError(
            f"confidence and is_correct must be 1-D, equally long and without NaN: {scores.shape}, {labels.shape}."
        )
    return scores, labels


def _compute_cross_entropy(probability: Doubles, labels: Bools) -> float:
    return float(-np.log(np.maximum(np.where(labels, probability, 1 - probability), MIN_PROBABILITY)).mean())
