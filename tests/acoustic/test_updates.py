from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from mixtures import compute_reference_scores, make_hard_occupancy, make_random_gmm, sample_frames
from scipy.special import log_softmax, softmax

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.gaussians import accumulate_moments
from malgwi.acoustic.model import estimate_self_loop_probs
from malgwi.acoustic.updates import VARIANCE_FLOOR, estimate_single_gaussians, split_mixtures, update_mle, update_mmi


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit_gaussians(groups, variance_prior_count=0.0):
    group_ids = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return estimate_single_gaussians(
        accumulate_moments(np.float32(np.concatenate(groups)), make_hard_occupancy(group_ids), len(groups)),
        variance_prior_count,
    )


def test_a_gaussian_gets_the_mean_and_variance_of_its_frames(rng):
    groups = [rng.normal(5, 1, (300, 2)), rng.normal(-1, 3, (100, 2))]
    model = fit_gaussians(groups)
    np.testing.assert_allclose(model.means, [group.mean(axis=0) for group in groups], atol=1e-3)
    np.testing.assert_allclose(model.variances, [group.var(axis=0) for group in groups], rtol=1e-3)


def test_variance_prior_smooths_toward_pooled_variance():
    model = fit_gaussians([np.tile([[1], [-1]], (5, 1)), np.tile([[3], [-3]], (5, 1))], variance_prior_count=10)
    assert model.variances.ravel() == pytest.approx([(1 + 5) / 2, (9 + 5) / 2], rel=1e-3)


def test_constant_frames_get_variance_floor():
    model = fit_gaussians([np.full((500, 1), 7), np.tile([[2], [-2]], (250, 1))])
    assert model.variances[0, 0] == pytest.approx(VARIANCE_FLOOR * 2, rel=1e-3)


@pytest.mark.parametrize("frame_count", [0, 1, 50])
def test_digital_silence_and_empty_states_have_finite_scores(frame_count):
    model = fit_gaussians([np.zeros((frame_count, 2)), np.zeros((0, 2))])
    assert np.isfinite(model.score_frames(np.ones((1, 2), np.float32))).all()


def test_gaussian_with_zero_occupancy_keeps_its_mean(rng):
    model = make_random_gmm(rng, [1, 2])
    stats = model.accumulate_stats(sample_frames(rng, model, [0] * 20), make_hard_occupancy([0] * 20))
    np.testing.assert_allclose(update_mle(model, stats, 5.0).means[1:], model.means[1:], rtol=1e-5)


def test_em_recovers_known_mixture_with_monotonic_likelihood(rng):
    true_model = replace(make_random_gmm(rng, [2], mean_std=3), weights=np.float32([0.7, 0.3]))
    frames, occupancy = (
        sample_frames(rng, true_model, rng.choice(2, 4000, p=[0.7, 0.3])),
        make_hard_occupancy([0] * 4000),
    )
    models = [split_mixtures(fit_gaussians([frames]), np.int32([2]), rng)]
    for _ in range(30):
        models.append(update_mle(models[-1], models[-1].accumulate_stats(frames, occupancy), 0.0))
    assert all(
        current > previous - 1e-3
        for previous, current in pairwise(compute_reference_scores(model, frames).mean() for model in models)
    )
    order = np.argsort(-models[-1].weights)
    np.testing.assert_allclose(models[-1].weights[order], true_model.weights, atol=0.03)
    np.testing.assert_allclose(models[-1].means[order], true_model.means, atol=0.15)


def test_splitting_grows_mixtures_to_their_sizes_and_shrinks_none(rng):
    grown = split_mixtures(make_random_gmm(rng, [1, 3, 2, 4]), np.int32([7, 4, 2, 1]), rng)
    assert np.diff(grown.row_splits).tolist() == [7, 4, 2, 4]


def test_splitting_keeps_the_mean_of_each_mixture(rng):
    def compute_mixture_means(model):
        return np.add.reduceat(model.weights[:, None] * model.means, model.row_splits[:-1])

    model = make_random_gmm(rng, [1, 3, 2])
    np.testing.assert_allclose(
        compute_mixture_means(split_mixtures(model, np.int32([7, 4, 2]), rng)), compute_mixture_means(model), atol=1e-5
    )


def test_gaussian_with_highest_weight_is_split_first(rng):
    model = replace(make_random_gmm(rng, [3]), weights=np.float32([0.1, 0.6, 0.3]))
    assert split_mixtures(model, np.int32([4]), rng).weights == pytest.approx([0.1, 0.3, 0.3, 0.3])


def test_each_mmi_step_raises_reference_posterior(rng):
    """The classes are skewed, so that their maximum-likelihood Gaussians do not separate them best."""
    groups = [rng.exponential(1, (400, 2)) + shift for shift in ([0, 0], [1, 0], [0, 1])]
    frames, labels = np.float32(np.concatenate(groups)), np.repeat(np.arange(3), 400)
    model, objectives = fit_gaussians(groups), []
    for _ in range(6):
        scores = compute_reference_scores(model, frames)
        objectives.append(log_softmax(scores, axis=1)[np.arange(1200), labels].mean())
        denominator = Occupancy(
            *np.int32(np.indices(scores.shape)).reshape(2, -1), np.float32(softmax(scores, 1)).ravel()
        )
        numerator, denominator = (
            model.accumulate_stats(frames, make_hard_occupancy(labels)),
            model.accumulate_stats(frames, denominator),
        )
        model = update_mmi(model, numerator, denominator, prior_count=1000.0)
    assert all(later > earlier for earlier, later in pairwise(objectives))


def test_self_loop_probs_follow_counts_and_are_clipped():
    frequent_prob, min_prob, max_prob, default_prob = estimate_self_loop_probs(
        np.array([1e4, 1e4, 1e4, 0]), np.array([6e3, 0, 1e4, 0])
    )
    assert frequent_prob == pytest.approx(0.6, abs=1e-3)
    assert 0.01 < min_prob < default_prob < max_prob < 0.99
