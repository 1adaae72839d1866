import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from malgwi.confidence.features.schema import ConfidenceFeatures, compute_logit
from malgwi.confidence.maxent import UNTRAINED_CLASSIFIER, MaxEnt
from malgwi.confidence.maxent_training import MaxEntDataset, RidgePenalties, expand_features, fit_maxent

EMPTY_CLASSIFIER = MaxEnt((), np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(2))
NO_PENALTY = RidgePenalties(1e-6, 1e-6, 1e-6, 1e-6)


def make_feature_matrix(**columns):
    feature_matrix = np.zeros((len(next(iter(columns.values()))), len(ConfidenceFeatures._fields)))
    for name, values in columns.items():
        feature_matrix[:, ConfidenceFeatures._fields.index(name)] = values
    return feature_matrix


def sample_labels(logits, rng):
    """Sample class ids from the logits of the two error classes."""
    return (rng.random(len(logits))[:, None] > softmax(np.pad(logits, ((0, 0), (1, 0))), axis=1).cumsum(axis=1)).sum(
        axis=1
    )


def test_linear_features_and_indicators_match_scikit_learn():
    rng = np.random.default_rng(0)
    values, has_indicator = rng.integers(-3, 4, (3000, 2)) * [1, 50], rng.random(3000) < 0.3
    labels = sample_labels(values @ [[1, -0.5], [0.01, 0.02]] + has_indicator[:, None] * [1, -1], rng)
    feature_matrix = make_feature_matrix(acoustic_score=values[:, 0], lm_log_prob=values[:, 1])
    weights = rng.uniform(0.5, 2, 3000)
    indicators = [("tag NNG",) * int(is_active) for is_active in has_indicator]
    fitted = fit_maxent(
        expand_features(EMPTY_CLASSIFIER, ["acoustic_score", "lm_log_prob"], feature_matrix, ()),
        MaxEntDataset(feature_matrix, labels, weights, indicators),
        NO_PENALTY,
    )
    inputs = np.column_stack([values / [1, 50], has_indicator])
    oracle = LogisticRegression(alpha=1e-9, tol=1e-8).fit(inputs, labels, weights)
    assert fitted.predict_posteriors(feature_matrix, indicators) == pytest.approx(
        oracle.predict_proba(inputs), abs=0.005
    )


def test_untrained_classifier_is_baseline_times_posterior():
    posterior, baseline_logit = compute_logit(0.6), np.log(0.9 / 0.1 * 0.6)
    actual = UNTRAINED_CLASSIFIER.predict_posteriors(
        make_feature_matrix(posterior_logit=[posterior], baseline_logit=[baseline_logit])
    )
    assert actual[0] == pytest.approx([0.54, 0.36, 0.1])


def test_expanding_features_preserves_posteriors():
    rng = np.random.default_rng(1)
    feature_matrix = make_feature_matrix(
        **{name: rng.normal(1, 3, 200) for name in ("posterior_logit", "baseline_logit", "background_llr")}
    )
    expanded = expand_features(UNTRAINED_CLASSIFIER, ["background_llr", "log_frames_per_state"], feature_matrix)
    assert expanded.predict_posteriors(3 * feature_matrix) == pytest.approx(
        UNTRAINED_CLASSIFIER.predict_posteriors(3 * feature_matrix)
    )


def test_piecewise_linear_function_is_learned():
    rng = np.random.default_rng(2)
    durations = rng.normal(0, 1, 4000)
    labels = sample_labels(np.column_stack([3 * abs(durations) - 3, np.full(4000, -9)]), rng)
    feature_matrix = make_feature_matrix(log_frames_per_state=durations)
    fitted = fit_maxent(
        expand_features(EMPTY_CLASSIFIER, ["log_frames_per_state"], feature_matrix),
        MaxEntDataset(feature_matrix, labels, np.ones(4000)),
        NO_PENALTY,
    )
    assert fitted.predict_posteriors(make_feature_matrix(log_frames_per_state=[-2, 0, 2]))[:, 0] == pytest.approx(
        [0.05, 0.95, 0.05], abs=0.04
    )


def test_monotonicity_constraint_holds_against_the_data():
    rng = np.random.default_rng(3)
    unaligned_speech = rng.normal(0, 1, 1000)
    feature_matrix = make_feature_matrix(unaligned_speech=unaligned_speech)
    labels = sample_labels(np.column_stack([-2 * unaligned_speech, -2 * unaligned_speech]), rng)
    initial = expand_features(EMPTY_CLASSIFIER, ["unaligned_speech"], feature_matrix)
    examples = MaxEntDataset(feature_matrix, labels, np.ones(1000))
    probes = make_feature_matrix(unaligned_speech=[-2, 0, 2, 50])
    assert (np.diff(fit_maxent(initial, examples).predict_posteriors(probes)[:, 0]) <= 1e-9).all()
    assert np.diff(fit_maxent(initial, examples, monotonic=False).predict_posteriors(probes)[:, 0]).max() > 0.2


def test_extreme_features_give_finite_posteriors():
    actual = UNTRAINED_CLASSIFIER.predict_posteriors(
        make_feature_matrix(posterior_logit=[-1e6, 1e6], baseline_logit=[-1e6, 1e6])
    )
    assert actual == pytest.approx(np.array([[0, 0.5, 0.5], [1, 0, 0]]), abs=1e-9)
