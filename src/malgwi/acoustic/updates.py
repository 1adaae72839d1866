"""GMM updates: maximum likelihood, mixture splitting, and maximum mutual information (MMI)."""

import numpy as np

from malgwi.acoustic.gaussians import Gaussians, GaussianStats
from malgwi.core.types import Doubles, Floats, Ints
from malgwi.numerics.ragged import lengths_to_row_splits

VARIANCE_FLOOR = 0.02  # fraction of the pooled variance
MIN_VARIANCE = 1e-4  # for constant data, such as digital silence
MIN_PRIOR_COUNT = 1e-3  # weight of the old mean, in frames; keeps the mean of a Gaussian with zero occupancy
SPLIT_PERTURBATION = 0.2


def update_mle(model: Gaussians, stats: GaussianStats, variance_prior_count: float) -> Gaussians:
    """M step. Each variance is smoothed toward the pooled variance with a weight of `variance_prior_count` frames."""
    counts = stats.counts[:, None]
    means = (stats.sums + MIN_PRIOR_COUNT * model.means) / (counts + MIN_PRIOR_COUNT)
    scatter = np.maximum(stats.squares - 2 * means * stats.sums + counts * means**2, 0)
    pooled = np.maximum(scatter.sum(axis=0) / max(counts.sum(), 1), MIN_VARIANCE)
    prior = variance_prior_count + MIN_PRIOR_COUNT
    variances = np.maximum((scatter + prior * pooled) / (counts + prior), VARIANCE_FLOOR * pooled)
    return _build_mixtures(model.row_splits, stats.counts + 0.1, means, variances)


def estimate_single_gaussians(stats: GaussianStats, variance_prior_count: float) -> Gaussians:
    """One Gaussian per row of `stats`. An empty row gets the global mean."""
    row_count = len(stats.counts)
    global_means = np.tile(stats.sums.sum(axis=0) / max(stats.counts.sum(), 1), (row_count, 1))
    initial_model = _build_mixtures(
        np.arange(row_count + 1, dtype=np.int32), np.ones(row_count), global_means, np.ones_like(global_means)
    )
    return update_mle(initial_model, stats, variance_prior_count)


def split_mixtures(model: Gaussians, sizes: Ints, rng: np.random.Generator) -> Gaussians:
    """Grow each mixture to its entry in `sizes` by splitting the Gaussians with the highest weights."""
    while (missing_counts := np.maximum(sizes - np.diff(model.row_splits), 0)).any():
        weight_order = np.lexsort((-model.weights, model.pdf_ids))
        rank = np.empty_like(weight_order)
        rank[weight_order] = np.arange(len(rank)) - model.row_splits[model.pdf_ids]
        copy_counts = 1 + (rank < missing_counts[model.pdf_ids])
        parent = np.repeat(np.arange(len(copy_counts)), copy_counts)
        split_ids, means = np.flatnonzero(copy_counts == 2), model.means[parent]
        perturbations = rng.standard_normal((len(split_ids), means.shape[1]), np.float32) * np.sqrt(
            model.variances[split_ids]
        )
        means[parent.searchsorted(split_ids)] += SPLIT_PERTURBATION * perturbations
        means[parent.searchsorted(split_ids) + 1] -= SPLIT_PERTURBATION * perturbations
        row_splits = lengths_to_row_splits(np.add.reduceat(copy_counts, model.row_splits[:-1]))
        model = _build_mixtures(row_splits, (model.weights / copy_counts)[parent], means, model.variances[parent])
    return model


def update_mmi(
    model: Gaussians, numerator_stats: GaussianStats, denominator_stats: GaussianStats, prior_count: float | Doubles
) -> Gaussians:
    """Extended Baum-Welch update from the reference (numerator) and hypothesis (denominator) statistics.

    Each Gaussian's smoothing constant D is twice its denominator count plus `prior_count`.
    """
    old_means, old_variances = model.means.astype(np.float64), model.variances.astype(np.float64)
    difference = GaussianStats(numerator_stats.moments - denominator_stats.moments)
    smoothing = (2 * denominator_stats.counts + prior_count)[:, None]
    total = difference.counts[:, None] + smoothing
    means = (difference.sums + smoothing * old_means) / total
    variances = (difference.squares + smoothing * (old_variances + old_means**2)) / total - means**2
    variances = np.clip(variances, old_variances / 1.5, old_variances * 1.5)  # also keeps them positive
    return _build_mixtures(model.row_splits, model.weights.astype(np.float64), means, variances)


def _build_mixtures(
    row_splits: Ints, counts: Doubles, means: Doubles | Floats, variances: Doubles | Floats
) -> Gaussians:
    weights = counts / np.repeat(np.add.reduceat(counts, row_splits[:-1]), np.diff(row_splits))
    return Gaussians(row_splits, *(np.asarray(parameter, np.float32) for parameter in (weights, means, variances)))
