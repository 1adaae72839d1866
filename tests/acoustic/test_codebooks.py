import numpy as np
import pytest
from scipy.cluster.vq import vq
from scipy.spatial.distance import cdist

from malgwi.acoustic.codebooks import (
    accumulate_fcm_stats,
    find_nearest_codes,
    train_fcm_codebook,
    train_kmeans_codebook,
    train_lbg_codebook,
)

CENTROIDS = np.array([[0, 0], [10, 1], [21, 9], [30, 22], [45, 30]], np.float32)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def blobs(rng):
    return (CENTROIDS.repeat(200, axis=0) + rng.normal(0, 0.5, (1000, 2))).astype(np.float32)


def test_nearest_codes_match_scipy(rng):
    frames, codes = rng.normal(size=(700, 5)).astype(np.float32), rng.normal(size=(33, 5)).astype(np.float32)
    assert (find_nearest_codes(frames, codes) == vq(frames, codes)[0]).all()


def test_lbg_recovers_clusters_when_count_is_not_power_of_two(blobs):
    codes = train_lbg_codebook(blobs, 5)
    assert codes[codes[:, 0].argsort()] == pytest.approx(CENTROIDS, abs=0.15)


def test_kmeans_codes_converge_to_cluster_centroids(blobs, rng):
    codes = train_kmeans_codebook(blobs, 3, rng)
    cluster_ids = vq(blobs, codes)[0]
    assert codes == pytest.approx(np.array([blobs[cluster_ids == code].mean(axis=0) for code in range(3)]), abs=1e-3)


def test_fcm_recovers_synthetic_clusters(blobs):
    assert train_fcm_codebook(blobs, CENTROIDS + 3, fuzziness=2.0) == pytest.approx(CENTROIDS, abs=0.15)


@pytest.mark.parametrize("fuzziness", [1.2, 2.0])
def test_fcm_stats_match_published_formulas(rng, fuzziness):
    frames, codes = rng.normal(size=(300, 4)).astype(np.float32), rng.normal(size=(6, 4)).astype(np.float32)
    variances = rng.uniform(0.5, 2, codes.shape).astype(np.float32)
    distances = np.hstack(
        [cdist(frames, [code], "seuclidean", V=variance) for code, variance in zip(codes, variances, strict=True)]
    )
    weights = (1 / ((distances[:, :, None] / distances[:, None, :]) ** (2 / (fuzziness - 1))).sum(axis=2)) ** fuzziness
    stats = accumulate_fcm_stats(frames, codes, variances, fuzziness)
    assert stats.counts == pytest.approx(weights.sum(axis=0), rel=1e-3)
    assert stats.sums == pytest.approx(weights.T @ frames, abs=1e-2)
    assert stats.squares == pytest.approx(weights.T @ frames**2, rel=1e-3)


def test_codes_are_finite_with_fewer_unique_frames_than_codes(rng):
    frames = CENTROIDS[:2].repeat(20, axis=0)
    for codes in (
        train_lbg_codebook(frames, 8),
        train_fcm_codebook(frames, train_kmeans_codebook(frames, 8, rng), 1.1),
    ):
        assert codes.shape == (8, 2)
        assert vq(frames, codes)[1] == pytest.approx(0, abs=1e-3)
