from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy.stats import norm

from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.model import AcousticModel, Units
from malgwi.acoustic.tree import DecisionTree
from malgwi.confidence.antiphones import AntiPhoneSettings, AntiPhoneVerifier, compute_word_score
from malgwi.confidence.antiphones_merging import compute_distance_matrix, pool_gaussians, run_modified_k_means
from malgwi.core.errors import UsageError

NAMES = ("a", "i", "g", "t", "s", "nf")
FIRST_SPEECH = 2  # the first speech state, and the first speech unit
STATES_PER_PHONE, MIXTURES, DIM = 2, 4, 3


@pytest.fixture(scope="module")
def acoustic():
    rng = np.random.default_rng(0)
    units = Units.from_state_counts(dict.fromkeys(NAMES, STATES_PER_PHONE), silence_state_count=1)
    component_count = units.state_count * MIXTURES
    means = rng.normal(0, 3, (units.state_count, DIM)).repeat(MIXTURES, axis=0) + rng.normal(
        0, 0.5, (component_count, DIM)
    )
    parameters = (
        rng.dirichlet(np.ones(MIXTURES), units.state_count).ravel(),
        means,
        rng.uniform(0.5, 2, (component_count, DIM)),
    )
    gaussians = Gaussians(
        np.arange(0, component_count + 1, MIXTURES, dtype=np.int32), *(array.astype("f4") for array in parameters)
    )
    return AcousticModel(
        units,
        DecisionTree.create_untied(units.state_count),
        gaussians,
        rng.uniform(0.3, 0.8, units.state_count).astype("f4"),
    )


def synthesize_frames(acoustic, units, frames_per_state=2):
    states = np.concatenate([np.arange(*acoustic.units.first_state[unit : unit + 2]) for unit in units])
    states = states.repeat(frames_per_state).astype(np.int32)
    return states, acoustic.emissions.means[states * MIXTURES].copy()


def make_verifier(acoustic, whole_words=False, vocabulary=None, **settings):
    verifier_settings = AntiPhoneSettings(**settings)
    return AntiPhoneVerifier(acoustic, None, whole_words=whole_words, settings=verifier_settings, vocabulary=vocabulary)


def score_best_component(gaussians, states, frame, top_count=MIXTURES):
    rows = [
        state * MIXTURES + index
        for state in states
        for index in np.argsort(-gaussians.weights[state * MIXTURES : (state + 1) * MIXTURES])[:top_count]
    ]
    densities = norm.logpdf(frame, gaussians.means[rows], np.sqrt(gaussians.variances[rows])).sum(axis=1)
    return (np.log(gaussians.weights[rows]) + densities).max()


def score_path(acoustic, state_sets, frames, ends, top_count=MIXTURES):
    """The score of the path on which each set of `state_sets` emits the frames up to its entry in `ends`."""
    total = 0.0
    for state_set, (start, end) in zip(state_sets, pairwise([0, *ends]), strict=True):
        self_loop_prob = acoustic.self_loop_probs[state_set].mean()
        total += sum(
            score_best_component(acoustic.emissions, state_set, frame, top_count) for frame in frames[start:end]
        )
        total += (end - start - 1) * np.log(self_loop_prob) + np.log(1 - self_loop_prob)
    return total


def get_phone_states(phone):
    return [FIRST_SPEECH + STATES_PER_PHONE * phone + state_index for state_index in range(STATES_PER_PHONE)]


@pytest.mark.parametrize("top_count", [1, 2, 3, 9])
def test_ratio_matches_brute_force_over_pooled_model_paths(acoustic, top_count):
    states, frames = synthesize_frames(acoustic, [FIRST_SPEECH + 1])
    target_score = score_path(acoustic, [[state] for state in get_phone_states(1)], frames, [2, 4])
    state_sets = np.array([get_phone_states(phone) for phone in range(len(NAMES)) if phone != 1]).T.tolist()
    anti_score = max(score_path(acoustic, state_sets, frames, [boundary, 4], top_count) for boundary in (1, 2, 3))
    actual = make_verifier(acoustic, anti_gaussians=top_count).score_alignment(states, frames)
    assert actual.ratios == pytest.approx([(target_score - anti_score) / abs(target_score)], rel=1e-3)
    assert actual.margins == pytest.approx([(target_score - anti_score) / 4], rel=1e-3)


def test_loop_score_matches_best_competitor_sequence(acoustic):
    _, frames = synthesize_frames(acoustic, [FIRST_SPEECH + 2, FIRST_SPEECH + 4], frames_per_state=1)
    competitors = range(1, len(NAMES))
    sequences = [[first] for first in competitors] + [
        [first, second] for first in competitors for second in competitors
    ]
    anti_score = max(
        score_path(
            acoustic, [[state] for phone in sequence for state in get_phone_states(phone)], frames, [*boundaries, 4], 3
        )
        for sequence in sequences
        for boundaries in combinations((1, 2, 3), STATES_PER_PHONE * len(sequence) - 1)
    )
    target_score = score_path(acoustic, [[state] for state in get_phone_states(0)], frames, [2, 4])
    actual = make_verifier(acoustic, anti_matching="loop").score_alignment(
        synthesize_frames(acoustic, [FIRST_SPEECH])[0], frames
    )
    assert actual.margins == pytest.approx([(target_score - anti_score) / 4], rel=1e-3)


def test_repeated_phones_are_separate_and_fillers_are_skipped(acoustic):
    actual = make_verifier(acoustic).score_alignment(*synthesize_frames(acoustic, [0, 3, 3, 1, 4]))
    assert (actual.starts.tolist(), actual.lengths.tolist()) == ([2, 6, 12], [4, 4, 4])


@pytest.mark.parametrize("cut", ["none", "restricted", "classes", "clusters"])
def test_every_variant_scores_the_reference_word_highest(acoustic, cut):
    verifier = make_verifier(acoustic, vocabulary={2, 3, 4, 6}, anti_cut=cut, anti_clusters=4)
    frames = synthesize_frames(acoustic, [4, 2, 6])[1]
    assert verifier.verify_word(((4, 2, 6),), frames) > max(0, 2 * verifier.verify_word(((6, 3, 4),), frames))
    assert verifier.verify_word(((6, 3, 4), (4, 2, 6)), frames) == verifier.verify_word(((4, 2, 6),), frames)
    assert (verifier.gaussians_per_frame < make_verifier(acoustic).gaussians_per_frame) == (cut != "none")


def test_restricted_cut_rejects_other_onsets_and_nuclei_but_not_codas(acoustic):
    verifier = make_verifier(acoustic, vocabulary={2, 4}, anti_cut="restricted")
    assert verifier.verify_word(((5, 2),), synthesize_frames(acoustic, [5, 2])[1]) == -np.inf
    assert verifier.verify_word(((4, 2, 7),), synthesize_frames(acoustic, [4, 2, 7])[1]) > 0


def test_a_word_with_too_few_frames_is_rejected(acoustic):
    assert make_verifier(acoustic).verify_word(((2, 3),), synthesize_frames(acoustic, [2, 3])[1][:3]) == -np.inf


def test_whole_word_states_compete_with_states_of_other_words(acoustic):
    states, frames = synthesize_frames(acoustic, [FIRST_SPEECH])
    competitors = [list(range(FIRST_SPEECH + STATES_PER_PHONE, acoustic.units.state_count))]
    expected = [
        (score_path(acoustic, [[state]], state_frames, [2]) - score_path(acoustic, competitors, state_frames, [2], 3))
        / 2
        for state, state_frames in zip(get_phone_states(0), np.split(frames, 2), strict=True)
    ]
    assert make_verifier(acoustic, whole_words=True).score_alignment(states, frames).margins == pytest.approx(
        expected, rel=1e-3
    )


def test_a_model_without_gaussians_is_verified_by_its_scores(acoustic):
    class Opaque:
        score_frames = acoustic.emissions.score_frames

    opaque = AcousticModel(acoustic.units, acoustic.tree, Opaque(), acoustic.self_loop_probs)
    verifier, frames = make_verifier(opaque), synthesize_frames(acoustic, [4, 2])[1]
    assert verifier.verify_word(((4, 2),), frames) > 0 > verifier.verify_word(((2, 4),), frames)
    with pytest.raises(UsageError, match="Gaussian"):
        make_verifier(opaque, anti_cut="clusters")


def test_word_score_interpolates_from_mean_to_minimum():
    ratios = np.array([0.3, 0.1, -0.4])
    assert (
        compute_word_score(ratios, 0) == pytest.approx(0) == pytest.approx(compute_word_score(ratios, 1e-4), abs=1e-4)
    )
    assert compute_word_score(ratios, -2) == pytest.approx(np.log(np.exp(-2 * ratios).mean()) / -2)
    assert compute_word_score(ratios, -1000) == pytest.approx(-0.4, abs=0.01)


def test_distances_follow_the_formula():
    rng = np.random.default_rng(1)
    means, variances = rng.normal(size=(4, 3, 5)), rng.uniform(0.5, 2, (4, 3, 5))
    expected = ((means[:, None] - means) ** 2 / np.sqrt(variances[:, None] * variances)).mean(axis=3).sum(axis=2)
    assert compute_distance_matrix(means, variances) == pytest.approx(expected, abs=1e-9)


def test_k_means_recovers_planted_clusters():
    points = np.array([0, 50, 1, 100, 51, 2, 101, 52.0])
    clusters = run_modified_k_means((points[:, None] - points) ** 2, 3)
    assert sorted(cluster.tolist() for cluster in clusters) == [[0, 2, 5], [1, 4, 7], [3, 6]]


def test_merging_preserves_mean_and_variance(acoustic):
    original, rows = acoustic.emissions, slice(2 * MIXTURES, 5 * MIXTURES)
    merged = pool_gaussians(original, [[2, 3, 4]], MIXTURES)
    assert len(merged.weights) == MIXTURES
    assert merged.weights @ merged.means == pytest.approx(original.weights[rows] @ original.means[rows] / 3, rel=1e-4)
    squares = original.weights[rows] @ (original.variances + original.means**2)[rows] / 3
    assert merged.weights @ (merged.variances + merged.means**2) == pytest.approx(squares, rel=1e-4)
