"""Vector quantization codebooks: LBG binary splitting, k-means and fuzzy c-means (FCM)."""

import numpy as np

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.gaussians import GaussianStats, accumulate_moments, compute_powers
from malgwi.core.types import Floats, Ints

BLOCK_FRAMES = 256  # keeps a block's distances to all codes in the CPU cache
ITERATIONS_PER_SPLIT, ITERATIONS = 3, 10
SPLIT_PERTURBATION = 0.1
MIN_SQUARED_DISTANCE = 1e-6  # a frame that equals a code gets membership 1 in it
MIN_LOG_MEMBERSHIP = -25.0  # relative to the maximum; avoids slow subnormal numbers


def find_nearest_codes(frames: Floats, codes: Floats) -> Ints:
    """Index of the nearest code to each frame, by Euclidean distance. Shape (frame_count,)."""
    symbols = np.empty(len(frames), np.int32)
    hyperplanes = np.vstack([codes.T, -0.5 * np.einsum("ij,ij->i", codes, codes)])
    extended = np.ones((BLOCK_FRAMES, len(hyperplanes)), np.float32)
    for start in range(0, len(frames), BLOCK_FRAMES):
        block = frames[start : start + BLOCK_FRAMES]
        extended[: len(block), :-1] = block
        symbols[start : start + BLOCK_FRAMES] = (extended[: len(block)] @ hyperplanes).argmax(axis=1)
    return symbols


def accumulate_cluster_stats(frames: Floats, codes: Floats) -> GaussianStats:
    """Statistics of the frames nearest to each code."""
    frame_ids = np.arange(len(frames), dtype=np.int32)
    return accumulate_moments(
        frames, Occupancy(frame_ids, find_nearest_codes(frames, codes), np.ones(len(frames), np.float32)), len(codes)
    )


def train_lbg_codebook(frames: Floats, code_count: int) -> Floats:
    """Linde-Buzo-Gray binary splitting. Shape (code_count, dim).

    If `code_count` is not a power of two, the last iteration splits only the clusters with the highest distortion.
    """
    codes: Floats = frames.mean(axis=0, keepdims=True)
    while len(codes) < code_count:
        codes = _split_clusters(
            codes, accumulate_cluster_stats(frames, codes), min(len(codes), code_count - len(codes))
        )
        codes = _run_lloyd(frames, codes, ITERATIONS_PER_SPLIT)
    return _run_lloyd(frames, codes, ITERATIONS_PER_SPLIT)


def train_kmeans_codebook(frames: Floats, code_count: int, rng: np.random.Generator) -> Floats:
    """K-means, initialized with random frames. Shape (code_count, dim)."""
    return _run_lloyd(frames, frames[rng.choice(len(frames), code_count, replace=False)], ITERATIONS)


def train_fcm_codebook(frames: Floats, codes: Floats, fuzziness: float, iteration_count: int = ITERATIONS) -> Floats:
    """Refine `codes` by fuzzy c-means with Euclidean distance."""
    for _ in range(iteration_count):
        codes = _compute_centroids(codes, accumulate_fcm_stats(frames, codes, np.ones_like(codes), fuzziness))
    return codes


def accumulate_fcm_stats(frames: Floats, codes: Floats, variances: Floats, fuzziness: float) -> GaussianStats:
    """Moments weighted by u^m, where the memberships u use distances scaled by each code's `variances`."""
    coefficients = compute_distance_coefficients(codes, variances)
    moments = np.zeros(coefficients.shape)
    for start in range(0, len(frames), BLOCK_FRAMES):
        powers = compute_powers(frames[start : start + BLOCK_FRAMES])
        moments += compute_fcm_weights(compute_memberships(powers @ coefficients.T, fuzziness), fuzziness).T @ powers
    return GaussianStats(moments)


def compute_distance_coefficients(codes: Floats, variances: Floats) -> Floats:
    """Shape (code_count, 1 + 2 * dim). A row's dot product with [1, x, x²] is the squared distance to that code."""
    scaled = codes / variances
    return np.column_stack([(codes * scaled).sum(axis=1), -2 * scaled, 1 / variances])


def compute_memberships(distances: Floats, fuzziness: float) -> Floats:
    """Memberships u[t, l] = 1 / Σ_k (d[t, l] / d[t, k]) ^ (2 / (m - 1)).

    `distances` holds d², with shape (frame_count, code_count), and m is `fuzziness`.
    """
    log_memberships = np.log(np.maximum(distances, MIN_SQUARED_DISTANCE)) / np.float32(1 - fuzziness)
    memberships: Floats = np.exp(
        np.maximum(log_memberships - log_memberships.max(axis=1, keepdims=True), MIN_LOG_MEMBERSHIP)
    )
    memberships /= memberships.sum(axis=1, keepdims=True)
    return memberships


def compute_fcm_weights(memberships: Floats, fuzziness: float) -> Floats:
    """Return u^m for the memberships u and the fuzziness m."""
    log_weights = np.float32(fuzziness) * np.log(memberships + np.float32(1e-30))
    weights: Floats = np.exp(np.maximum(log_weights, 2 * MIN_LOG_MEMBERSHIP))
    return weights


def _run_lloyd(frames: Floats, codes: Floats, iteration_count: int) -> Floats:
    """Lloyd iterations. The code of an empty cluster is replaced by splitting a cluster with high distortion."""
    for _ in range(iteration_count):
        cluster_stats = accumulate_cluster_stats(frames, codes)
        is_used, code_count = cluster_stats.counts > 0, len(codes)
        codes = _compute_centroids(codes, cluster_stats)[is_used]
        cluster_stats = GaussianStats(cluster_stats.moments[is_used])
        codes = _split_clusters(codes, cluster_stats, code_count - len(codes))
    return codes


def _compute_centroids(codes: Floats, cluster_stats: GaussianStats) -> Floats:
    counts = cluster_stats.counts[:, None]
    return np.divide(cluster_stats.sums, counts, out=codes.astype(np.float64), where=counts > 0).astype(np.float32)


def _split_clusters(codes: Floats, cluster_stats: GaussianStats, split_count: int) -> Floats:
    """Split the `split_count` clusters with the highest distortion, along their standard deviations."""
    counts = np.maximum(cluster_stats.counts, 1)[:, None]
    scatter = np.maximum(cluster_stats.squares - cluster_stats.sums**2 / counts, 0)
    split_ids = np.resize(np.argsort(-scatter.sum(axis=1), kind="stable"), split_count)
    perturbations = SPLIT_PERTURBATION * np.sqrt(scatter / counts)[split_ids]
    new_codes = np.concatenate([codes, codes[split_ids] + perturbations], dtype=np.float32)
    new_codes[split_ids] -= perturbations
    return new_codes
