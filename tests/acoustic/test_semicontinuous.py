import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.semicontinuous import SemiContinuous, estimate_weights

CODE_COUNT, PDF_COUNT, FRAME_COUNT = 9, 4, 600  # more frames than one block
rng = np.random.default_rng(0)
MEANS, VARIANCES = rng.normal(size=(CODE_COUNT, 3)).astype("f4"), rng.uniform(0.5, 2, (CODE_COUNT, 3)).astype("f4")
MODEL = SemiContinuous(
    Gaussians(np.arange(CODE_COUNT + 1, dtype="i4"), np.ones(CODE_COUNT, "f4"), MEANS, VARIANCES),
    rng.dirichlet(np.ones(CODE_COUNT), PDF_COUNT).astype("f4"),
)
FEATURES = rng.normal(size=(FRAME_COUNT, 3)).astype("f4")
OCCUPANCY = Occupancy(
    rng.permutation(FRAME_COUNT).astype("i4"),
    rng.integers(PDF_COUNT, size=FRAME_COUNT, dtype="i4"),
    rng.random(FRAME_COUNT, "f4"),
)
JOINT_LOG_PROBS = norm.logpdf(FEATURES[:, None], MEANS, np.sqrt(VARIANCES)).sum(axis=2)[:, None] + np.log(MODEL.weights)
CODE_POSTERIORS = OCCUPANCY.weight[:, None] * softmax(JOINT_LOG_PROBS[OCCUPANCY.frame, OCCUPANCY.column], axis=1)


def test_a_score_is_the_log_of_the_weighted_densities():
    assert MODEL.score_frames(FEATURES) == pytest.approx(logsumexp(JOINT_LOG_PROBS, axis=2), abs=1e-4)
    assert MODEL.score_frames(FEATURES, np.int32([3, 0])) == pytest.approx(
        logsumexp(JOINT_LOG_PROBS, axis=2)[:, [3, 0]], abs=1e-4
    )


def test_a_frame_far_from_every_gaussian_has_a_finite_score():
    assert np.isfinite(MODEL.score_frames(1000 * FEATURES)).all()


def test_statistics_are_sums_under_the_posteriors_of_the_codes():
    stats = MODEL.accumulate_stats(FEATURES, OCCUPANCY)
    assert stats.counts == pytest.approx(np.eye(PDF_COUNT)[OCCUPANCY.column].T @ CODE_POSTERIORS, rel=1e-3)
    assert stats.codebook.sums == pytest.approx(CODE_POSTERIORS.T @ FEATURES[OCCUPANCY.frame], abs=1e-3)
    assert stats.codebook.squares == pytest.approx(CODE_POSTERIORS.T @ FEATURES[OCCUPANCY.frame] ** 2, rel=1e-3)


def test_sparse_posteriors_omit_only_smallest_entries():
    frame, code, weight = MODEL.compute_component_posteriors(FEATURES, OCCUPANCY)
    dense = np.zeros((FRAME_COUNT, CODE_COUNT))
    dense[frame, code] = weight
    assert dense[OCCUPANCY.frame] == pytest.approx(CODE_POSTERIORS, abs=0.0101)


def test_supervised_memberships_are_weighted_by_pdf_weights():
    fuzziness, frames = 1.5, FEATURES[OCCUPANCY.frame]
    memberships = MODEL.weights[OCCUPANCY.column] * cdist(frames, MEANS) ** (-2 / (fuzziness - 1))
    weights = (OCCUPANCY.weight[:, None] * memberships / memberships.sum(axis=1, keepdims=True)) ** fuzziness
    stats = MODEL.accumulate_fcm_stats(FEATURES, OCCUPANCY, np.ones_like(MEANS), fuzziness)
    assert stats.sums == pytest.approx(weights.T @ frames, abs=1e-2)


def test_weights_interpolate_counts_and_prior():
    weights = estimate_weights(np.array([[30.0, 0], [0, 0]]), np.array([0.2, 0.8]), prior_count=10)
    assert weights == pytest.approx(np.array([[0.8, 0.2], [0.2, 0.8]]), abs=1e-3)
