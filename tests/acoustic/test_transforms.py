import numpy as np
import pytest
import scipy.linalg
from mixtures import make_hard_occupancy, make_random_gmm, sample_frames

from malgwi.acoustic.gaussians import accumulate_moments
from malgwi.acoustic.transforms import (
    LdaStats,
    accumulate_fmllr_stats,
    accumulate_mllt_stats,
    apply_affine,
    compute_fmllr_prior_stats,
    estimate_lda,
    estimate_transform,
)
from malgwi.acoustic.updates import estimate_single_gaussians


@pytest.fixture
def speech():
    """A model, frames sampled from it, their classes, and a mixing matrix near the identity."""
    rng = np.random.default_rng(0)
    model, classes = make_random_gmm(rng, [1] * 12), rng.integers(0, 12, 20_000)
    return model, sample_frames(rng, model, classes), classes, np.float32(np.eye(4) + rng.normal(0, 0.2, (4, 4)))


def make_lda_stats(frames, classes):
    frames = frames.astype(float)
    sums = np.array([frames[classes == class_id].sum(axis=0) for class_id in range(13)])  # the last class is empty
    return LdaStats(np.bincount(classes, minlength=13).astype(float), sums, frames.T @ frames)


def test_lda_returns_leading_generalized_eigenvectors(speech):
    _, frames, classes, mixing = speech
    frames = frames @ mixing
    centroids = np.array([frames[classes == class_id].mean(axis=0) for class_id in range(12)])[classes]
    _, vectors = scipy.linalg.eigh(np.cov(centroids.T, bias=True), np.cov((frames - centroids).T, bias=True))
    expected = vectors[:, [3, 2]]
    actual = estimate_lda(make_lda_stats(frames[:500], classes[:500]) + make_lda_stats(frames[500:], classes[500:]), 2)
    np.testing.assert_allclose(actual * np.sign(actual[0] * expected[0]), expected, atol=2e-3)


def test_lda_ignores_constant_dimension(speech):
    _, frames, classes, _ = speech
    frames[:, 1] = 0
    assert np.abs(estimate_lda(make_lda_stats(frames, classes), 2)[1]).max() < 1e-3


def test_mllt_inverts_known_mixing_matrix(speech):
    _, frames, classes, mixing = speech
    frames, total = frames @ mixing.T, mixing
    for _ in range(15):
        model = estimate_single_gaussians(accumulate_moments(frames, make_hard_occupancy(classes), 12), 0.0)
        rotation = estimate_transform(accumulate_mllt_stats(model, frames, make_hard_occupancy(classes)))
        frames, total = frames @ rotation.T, rotation @ total
    np.testing.assert_allclose(total / np.diag(total)[:, None], np.eye(4), atol=0.07)


def test_fmllr_inverts_known_affine_map(speech):
    model, frames, classes, mixing = speech
    distorted = frames @ mixing.T + np.float32([1, -2, 0, 3])
    transform = estimate_transform(accumulate_fmllr_stats(model, distorted, make_hard_occupancy(classes)))
    assert np.abs(apply_affine(transform, distorted) - frames).mean() < 0.03


def test_fmllr_prior_alone_gives_identity():
    prior = compute_fmllr_prior_stats(make_random_gmm(np.random.default_rng(0), [2, 3, 1, 4]), first_pdf=1)
    np.testing.assert_allclose(estimate_transform(prior.scale_counts(100)), np.eye(4, 5), atol=1e-4)


def test_fmllr_prior_keeps_three_frame_transform_near_identity(speech):
    model, frames, classes, _ = speech
    stats = accumulate_fmllr_stats(model, frames[:3] + 2, make_hard_occupancy(classes[:3])) + compute_fmllr_prior_stats(
        model, 0
    ).scale_counts(300)
    np.testing.assert_allclose(estimate_transform(stats), np.eye(4, 5), atol=0.1)
