"""Random GMMs, and reference densities computed with SciPy."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.gaussians import Gaussians


def make_random_gmm(rng, sizes, dim=4, mean_std=2.0):
    weights = np.concatenate([rng.dirichlet(np.full(size, 5)) for size in sizes])
    means, variances = rng.normal(0, mean_std, (sum(sizes), dim)), rng.uniform(0.5, 2, (sum(sizes), dim))
    return Gaussians(np.cumsum([0, *sizes], dtype=np.int32), *map(np.float32, (weights, means, variances)))


def compute_component_log_densities(model, frames):
    """Return log(weight * density). Shape (frame_count, gaussian_count)."""
    means, stds = model.means.astype(float), np.sqrt(model.variances, dtype=float)
    return np.log(model.weights) + norm.logpdf(frames[:, None], means, stds).sum(axis=2)


def compute_reference_scores(model, frames):
    mixtures = np.split(compute_component_log_densities(model, frames), model.row_splits[1:-1], axis=1)
    return np.column_stack([logsumexp(mixture, axis=1) for mixture in mixtures])


def sample_frames(rng, model, gaussian_ids):
    """Sample one frame per entry of `gaussian_ids`."""
    return rng.normal(model.means[gaussian_ids], np.sqrt(model.variances[gaussian_ids])).astype(np.float32)


def make_hard_occupancy(columns):
    """Assign frame t to `columns[t]` with weight 1."""
    return Occupancy(np.arange(len(columns), dtype=np.int32), np.int32(columns), np.ones(len(columns), np.float32))
