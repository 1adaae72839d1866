import numpy as np
import pytest
from scipy.spatial.distance import cdist

from malgwi.rescoring.similarity_patterns import compute_ratio_patterns
from malgwi.training.recipes.references import HeldOutScores, fit_published_rule, fit_states_rule

SENTENCES = (("a",), ("b",), ("c",))
PHRASE_IDS, FOLD_IDS = np.arange(6000) % 3, np.arange(6000) // 2000


def test_the_published_rule_follows_its_formulas():
    log_likelihoods = -np.random.default_rng(0).uniform(100, 300, (6000, 4, 3))
    patterns = fit_published_rule(
        SENTENCES, (), HeldOutScores(compute_ratio_patterns(log_likelihoods), log_likelihoods, PHRASE_IDS, FOLD_IDS)
    ).patterns
    first_utterance, expected = log_likelihoods[0], []
    for word in range(3):
        mean = log_likelihoods[word::3].mean(axis=0)
        expected.append(
            sum(
                (first_utterance[stream, hmm] / first_utterance[stream].sum() - mean[stream, hmm] / mean[stream].sum())
                ** 2
                for stream in range(4)
                for hmm in range(3)
            )
        )
    assert patterns.mean_squared_distance * patterns.compute_distances(compute_ratio_patterns(log_likelihoods[:1]))[
        0
    ] == pytest.approx(expected, rel=1e-4)
    assert patterns.likelihood_weight == 0


def test_states_rule_distances_match_mahalanobis_distances():
    rng, means = np.random.default_rng(0), np.array([[0, 0, 0, 0], [3, 0, 20, 0], [0, 0.3, 0, 1]])
    covariance = np.diag([1, 0.01, 100, 1.0])
    covariance[0, 3] = covariance[3, 0] = 0.4
    points = means[PHRASE_IDS] + rng.multivariate_normal(np.zeros(4), covariance, 6000)
    fit = fit_states_rule(SENTENCES, HeldOutScores(points, rng.normal(size=(6000, 1, 3)), PHRASE_IDS, FOLD_IDS))
    actual = fit.patterns.mean_squared_distance * fit.patterns.compute_distances(means)
    assert actual == pytest.approx(
        cdist(means, means, "mahalanobis", VI=np.linalg.inv(covariance)) ** 2, rel=0.15, abs=0.05
    )
    assert fit.accuracy > 0.9
    assert fit.baseline_accuracy == pytest.approx(1 / 3, abs=0.03)


def test_uninformative_patterns_get_no_weight():
    """The patterns have enough dimensions to overfit their training utterances."""
    rng, phrase_ids = np.random.default_rng(0), PHRASE_IDS[:90]
    log_likelihoods = (30 * np.eye(3)[phrase_ids] + rng.normal(0, 12, (90, 3)))[:, None]
    fit = fit_states_rule(
        SENTENCES, HeldOutScores(rng.normal(size=(90, 200)), log_likelihoods, phrase_ids, np.arange(90) // 30)
    )
    assert fit.patterns.distance_weight <= 0.25
    assert fit.accuracy == pytest.approx(fit.baseline_accuracy, abs=0.03)
