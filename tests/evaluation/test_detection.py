import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score, roc_curve

from malgwi.evaluation.detection import (
    compute_auroc,
    compute_calibration_error,
    compute_det_curve,
    compute_false_accept_rate,
    compute_normalized_cross_entropy,
    compute_reliability_curve,
)

# Multiples of 1/7, so that ties are common and only 0 and 1 lie on a bin edge.
SAMPLES = st.lists(st.tuples(st.integers(0, 7).map(lambda n: n / 7), st.booleans()), min_size=2, max_size=40)
TWO_CLASS_SAMPLES = SAMPLES.filter(lambda samples: len({is_correct for _, is_correct in samples}) == 2).map(
    lambda samples: list(zip(*samples, strict=True))
)


@given(TWO_CLASS_SAMPLES)
def test_det_auroc_and_reliability_match_scikit_learn(samples):
    confidence, is_correct = samples
    assert compute_auroc(confidence, is_correct) == pytest.approx(roc_auc_score(is_correct, confidence))
    false_accepts, true_accepts, thresholds = roc_curve(is_correct, confidence, drop_intermediate=False)
    assert np.array(compute_det_curve(confidence, is_correct))[:, ::-1] == pytest.approx(
        np.array([thresholds, 1 - true_accepts, false_accepts])
    )
    accuracy, mean_confidence = calibration_curve(is_correct, confidence, n_bins=10, strategy="uniform")
    assert np.array(compute_reliability_curve(confidence, is_correct)[:2]) == pytest.approx(
        np.array([mean_confidence, accuracy])
    )


@given(TWO_CLASS_SAMPLES)
def test_normalized_cross_entropy_matches_nist_formula(samples):
    confidence, is_correct = samples
    correct, total = sum(is_correct), len(is_correct)
    max_entropy = -correct * math.log2(correct / total) - (total - correct) * math.log2(1 - correct / total)
    clipped = [min(max(probability, 0.0000001), 0.9999999) for probability in confidence]
    log_likelihood = sum(
        math.log2(probability if label else 1 - probability)
        for probability, label in zip(clipped, is_correct, strict=True)
    )
    assert compute_normalized_cross_entropy(confidence, is_correct) == pytest.approx(
        (max_entropy + log_likelihood) / max_entropy, abs=1e-5
    )


def test_calibration_error_weights_bins_by_sample_count():
    confidence, is_correct = [0.95, 0.95, 0.95, 0.95, 0.3], [True, True, True, False, False]
    assert compute_calibration_error(confidence, is_correct) == pytest.approx(0.8 * 0.2 + 0.2 * 0.3)


def test_false_accept_rate_is_not_interpolated_between_thresholds():
    confidence, is_correct = [0.9, 0.8, 0.7, 0.5, 0.75, 0.7, 0.6, 0.1], [True] * 4 + [False] * 4
    assert [
        compute_false_accept_rate(confidence, is_correct, false_reject_rate)
        for false_reject_rate in (0, 0.25, 0.49, 0.5)
    ] == [0.75, 0.5, 0.5, 0]


@pytest.mark.parametrize("is_correct", [[], [True, True], [False, False]])
def test_two_class_metrics_are_none_without_both_classes(is_correct):
    confidence = [0.5] * len(is_correct)
    assert compute_auroc(confidence, is_correct) is compute_normalized_cross_entropy(confidence, is_correct) is None
    assert compute_det_curve(confidence, is_correct) is compute_false_accept_rate(confidence, is_correct, 0.1) is None
    assert compute_calibration_error(confidence, is_correct) == (0.5 if is_correct else None)
