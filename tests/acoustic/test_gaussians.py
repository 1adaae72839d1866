import numpy as np
import pytest
from mixtures import compute_component_log_densities, compute_reference_scores, make_random_gmm
from scipy.special import softmax

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.gaussians import MIN_COMPONENT_POSTERIOR
from malgwi.acoustic.scoring import PDF_BATCH_SIZE
from malgwi.numerics.simd import LANES


def make_random_frames(rng, frame_count, std=3.0):
    return rng.normal(0, std, (frame_count, 4)).astype(np.float32)


@pytest.mark.parametrize(
    ("sizes", "frames"),
    [
        ([1], 1),
        ([3, 1, 8], 0),
        ([3, 1, 8], 2 * LANES + 1),
        ([7] * (2 * PDF_BATCH_SIZE + 3), 5),
        ([2, 1033, 1], LANES),
        ([1] * PDF_BATCH_SIZE, 5),
    ],
)
def test_scores_match_scipy_for_any_block_layout(sizes, frames):
    rng = np.random.default_rng(0)
    model, frames = make_random_gmm(rng, sizes), make_random_frames(rng, frames)
    expected = compute_reference_scores(model, frames) if len(frames) else np.empty((0, len(sizes)))
    np.testing.assert_allclose(model.score_frames(frames), expected, atol=2e-4)


def test_outlier_frames_have_accurate_scores():
    rng = np.random.default_rng(0)
    model, frames = make_random_gmm(rng, [4, 4]), make_random_frames(rng, 20, std=1000)
    np.testing.assert_allclose(model.score_frames(frames), compute_reference_scores(model, frames), rtol=1e-5)


def test_selected_pdfs_are_scored_in_requested_order():
    rng = np.random.default_rng(0)
    model, frames, pdfs = make_random_gmm(rng, [2, 5, 1, 3]), make_random_frames(rng, 9), np.int32([3, 0, 2])
    np.testing.assert_allclose(
        model.score_frames(frames, pdfs), compute_reference_scores(model, frames)[:, pdfs], atol=2e-4
    )


@pytest.fixture
def aligned():
    rng = np.random.default_rng(0)
    frame, pdf = rng.integers(0, [[60], [3]], (2, 150)).astype(np.int32)
    occupancy = Occupancy(frame, pdf, rng.random(150, np.float32))
    return make_random_gmm(rng, [3, 1, 12, 2]), make_random_frames(rng, 60), occupancy


def test_stats_are_moments_weighted_by_component_posteriors(aligned):
    model, frames, occupancy = aligned
    log_densities, expected = compute_component_log_densities(model, frames), np.zeros((18, 9))
    for t, pdf, weight in zip(*occupancy, strict=True):
        gaussians = slice(model.row_splits[pdf], model.row_splits[pdf + 1])
        posteriors = softmax(log_densities[t, gaussians])
        expected[gaussians] += weight * np.outer(
            posteriors * (posteriors >= MIN_COMPONENT_POSTERIOR), [1, *frames[t], *frames[t] ** 2]
        )
    stats = model.accumulate_stats(frames, occupancy)
    np.testing.assert_allclose(
        np.column_stack([stats.counts, stats.sums, stats.squares]), expected, rtol=1e-3, atol=1e-3
    )


def test_stats_of_shards_sum_to_total_stats(aligned):
    model, frames, occupancy = aligned
    first_stats, second_stats = (
        model.accumulate_stats(frames, occupancy.select_entries(shard)) for shard in (slice(40), slice(40, None))
    )
    np.testing.assert_allclose((first_stats + second_stats).moments, model.accumulate_stats(frames, occupancy).moments)
