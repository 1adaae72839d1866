import numpy as np
import pytest
from scipy.cluster.vq import vq

from malgwi.acoustic.discrete import DiscreteEmissions, Quantizer, SymbolTables, estimate_tables
from malgwi.acoustic.emissions import Occupancy

SCALAR_QUANTIZER = Quantizer(np.arange(6, dtype=np.float32).reshape(1, 6, 1))


def test_score_is_mean_of_stream_log_probs():
    rng = np.random.default_rng(0)
    codes, log_probs, frames = (rng.normal(size=shape).astype(np.float32) for shape in [(2, 7, 3), (2, 7, 5), (40, 6)])
    expected = (log_probs[0][vq(frames[:, :3], codes[0])[0]] + log_probs[1][vq(frames[:, 3:], codes[1])[0]]) / 2
    model = DiscreteEmissions(Quantizer(codes), SymbolTables(log_probs))
    assert model.score_frames(frames) == pytest.approx(expected, abs=1e-6)
    assert model.score_frames(frames, np.array([4, 1], np.int32)) == pytest.approx(expected[:, [4, 1]], abs=1e-6)


def test_counts_are_sums_of_occupancy():
    model = DiscreteEmissions(SCALAR_QUANTIZER, SymbolTables(np.zeros((1, 6, 2), np.float32)))
    occupancy = Occupancy(np.int32([0, 0, 1, 2]), np.int32([0, 1, 1, 1]), np.float32([0.25, 0.75, 1, 1]))
    counts = model.accumulate_stats(np.float32([[2.1], [1.8], [7]]), occupancy)
    assert counts[0].T.tolist() == [[0, 0, 0.25, 0, 0, 0], [0, 0, 1.75, 0, 0, 1]]


@pytest.mark.parametrize("prior_count", [0, 10])
def test_unobserved_symbols_and_states_have_finite_scores(prior_count):
    counts = np.zeros((1, 6, 2))
    counts[0, 0, 0] = 1e6
    log_probs = estimate_tables(counts, SCALAR_QUANTIZER, prior_count).log_probs
    assert np.isfinite(log_probs).all()
    assert np.exp(log_probs).sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_with_no_smoothing_probabilities_are_relative_frequencies():
    counts = np.array([10, 30, 0, 0, 60, 0], float).reshape(1, 6, 1)
    assert np.exp(estimate_tables(counts, SCALAR_QUANTIZER, 0).log_probs) == pytest.approx(counts / 100, abs=1e-3)


def test_smoothing_moves_mass_to_neighbors_of_observed_symbols():
    counts = np.array([0, 10, 0, 0, 0, 0], float).reshape(1, 6, 1)
    assert np.exp(estimate_tables(counts, SCALAR_QUANTIZER, 10).log_probs.ravel()) == pytest.approx(
        [0.25, 0.5, 0.25, 0, 0, 0], abs=2e-3
    )
