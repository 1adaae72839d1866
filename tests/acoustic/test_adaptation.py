from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from malgwi.acoustic.adaptation import (
    accumulate_fuzzy_mixture_stats,
    add_mixture_components,
    interpolate_emissions,
    penalize_pdfs,
    smooth_mean_shifts,
    update_map,
)
from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.gaussians import Gaussians, GaussianStats
from malgwi.acoustic.semicontinuous import SemiContinuous

MEANS = np.float32([[0, 0], [0, 1], [50, 50], [50, 51]])
MODEL = Gaussians(np.int32([0, 1, 4]), np.float32([1, 0.5, 0.3, 0.2]), MEANS, np.full((4, 2), 2, np.float32))
FRAMES = np.random.default_rng(0).normal(3, 1, (30, 2)).astype(np.float32)


def make_stats(frames_by_gaussian):
    moments = np.zeros((4, 5))
    for gaussian, frames in frames_by_gaussian.items():
        moments[gaussian] = [len(frames), *frames.sum(axis=0), *(frames**2).sum(axis=0)]
    return GaussianStats(moments)


def test_map_equals_pooling_data_with_prior_frames():
    prior_frames = np.repeat([MEANS[0] - 2**0.5, MEANS[0] + 2**0.5], 5, axis=0)  # the trained mean and variance
    adapted = update_map(MODEL, make_stats({0: FRAMES}), prior_count=10, variance_prior_count=10)
    assert adapted.means[0] == pytest.approx(np.vstack([FRAMES, prior_frames]).mean(axis=0), rel=1e-3)
    assert adapted.variances[0] == pytest.approx(np.vstack([FRAMES, prior_frames]).var(axis=0), rel=1e-3)


def test_map_without_prior_equals_mle_and_keeps_unobserved_gaussians():
    adapted = update_map(MODEL, make_stats({0: FRAMES}), prior_count=0, variance_prior_count=0)
    assert adapted.means[0] == pytest.approx(FRAMES.mean(axis=0), rel=1e-3)
    assert adapted.variances[0] == pytest.approx(FRAMES.var(axis=0), rel=1e-2)
    for field_name in ("weights", "means", "variances"):
        assert getattr(adapted, field_name)[1:] == pytest.approx(getattr(MODEL, field_name)[1:])


def test_mean_shift_propagates_to_nearby_gaussian():
    shifts = (
        smooth_mean_shifts(MODEL, make_stats({0: FRAMES, 2: 50 - FRAMES}), prior_count=1, kernel_width=0.1).means
        - MEANS
    )
    assert shifts[1] == pytest.approx(shifts[0], rel=0.05)
    assert shifts[3] == pytest.approx(shifts[2], rel=0.05)
    assert (0.5 * FRAMES.mean(axis=0) < shifts[0]).all()
    assert (shifts[2] < -0.5 * FRAMES.mean(axis=0)).all()


@pytest.mark.parametrize("is_semicontinuous", [False, True])
def test_interpolated_emissions_mix_both_densities(is_semicontinuous):
    old, new = MODEL, replace(MODEL, means=MEANS + 2, variances=MODEL.variances / 2)
    if is_semicontinuous:
        codebooks = (replace(gmm, row_splits=np.arange(5, dtype="i4"), weights=np.ones(4, "f4")) for gmm in (old, new))
        old, new = map(
            SemiContinuous, codebooks, np.random.default_rng(0).dirichlet(np.ones(4), (2, 3)).astype("f4"), strict=True
        )
    expected = np.logaddexp(np.log(0.3) + old.score_frames(FRAMES), np.log(0.7) + new.score_frames(FRAMES))
    assert interpolate_emissions(old, new, 0.3).score_frames(FRAMES) == pytest.approx(expected, rel=1e-4)


def test_empty_stats_shift_no_mean():
    assert (smooth_mean_shifts(MODEL, make_stats({}), 1, 1).means == MEANS).all()


def test_fuzzy_memberships_are_limited_to_aligned_mixture():
    frames = FRAMES + np.float32(25)
    occupancy = Occupancy(np.arange(30, dtype=np.int32), np.int32([0] * 10 + [1] * 20), np.ones(30, np.float32))
    memberships = cdist(frames[10:], MEANS[1:]) ** -2
    weights = (memberships / memberships.sum(axis=1, keepdims=True)) ** 2
    stats = accumulate_fuzzy_mixture_stats(MODEL, frames, occupancy, np.ones_like(MEANS), fuzziness=2)
    assert stats.sums == pytest.approx(np.vstack([frames[:10].sum(axis=0), weights.T @ frames[10:]]), rel=1e-3)


@pytest.mark.parametrize("pdf_count", [1, 2])
def test_added_components_mix_with_original_pdf(pdf_count):
    noise = Gaussians(np.int32([0, 2]), np.float32([0.4, 0.6]), FRAMES[:2], np.ones((2, 2), np.float32))
    expected = MODEL.score_frames(FRAMES)
    expected[:, :pdf_count] = np.logaddexp(
        np.log(0.75) + expected[:, :pdf_count], np.log(0.25) + noise.score_frames(FRAMES)
    )
    assert add_mixture_components(MODEL, pdf_count, noise, 0.25).score_frames(FRAMES) == pytest.approx(
        expected, abs=1e-2
    )


def test_pdf_penalty_lowers_scores_and_is_idempotent():
    pdf_mask = np.array([False, True])
    penalized_twice = penalize_pdfs(penalize_pdfs(MODEL, pdf_mask, 1.5), pdf_mask, 1.5)
    assert penalized_twice.score_frames(FRAMES) == pytest.approx(MODEL.score_frames(FRAMES) - [0, 1.5], abs=1e-2)
