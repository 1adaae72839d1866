"""Speaker adaptation of Gaussians: MAP, fuzzy c-means statistics, and Gaussian-process smoothing of mean shifts."""

from dataclasses import replace

import numpy as np

from malgwi.acoustic.codebooks import BLOCK_FRAMES, compute_fcm_weights, compute_memberships
from malgwi.acoustic.emissions import Emissions, Occupancy
from malgwi.acoustic.gaussians import Gaussians, GaussianStats, accumulate_moments
from malgwi.acoustic.semicontinuous import SemiContinuous
from malgwi.core.types import Bools, Doubles, Floats
from malgwi.numerics.ragged import lengths_to_row_splits

MIN_PRIOR_COUNT = 1e-3  # in frames; keeps a Gaussian with zero occupancy unchanged
VARIANCE_FLOOR = 0.1  # fraction of the trained variance
MAX_ANCHORS = 600  # Gaussians whose observed shifts enter the regression
MIN_ANCHOR_COUNT = 0.2
SHIFT_NOISE_FLOOR = 0.3  # noise variance that more frames do not reduce, because they come from few utterances


def update_map(trained: Gaussians, stats: GaussianStats, prior_count: float, variance_prior_count: float) -> Gaussians:
    """MAP update of means, weights and variances, with `trained` as the prior.

    `prior_count` is the prior's weight for means and weights, and `variance_prior_count` for variances, in frames.
    """
    counts = stats.counts[:, None]
    prior = prior_count + MIN_PRIOR_COUNT
    variance_prior = variance_prior_count + MIN_PRIOR_COUNT
    means = (stats.sums + prior * trained.means) / (counts + prior)
    scatter = np.maximum(stats.squares - 2 * means * stats.sums + counts * means**2, 0)
    scatter += prior * (means - trained.means) ** 2
    variances = (scatter + variance_prior * trained.variances) / (counts + variance_prior)
    variances = np.maximum(variances, VARIANCE_FLOOR * trained.variances)
    weights = stats.counts + prior * np.diff(trained.row_splits)[trained.pdf_ids] * trained.weights
    weights /= np.add.reduceat(weights, trained.row_splits[:-1])[trained.pdf_ids]
    return Gaussians(trained.row_splits, *(parameter.astype(np.float32) for parameter in (weights, means, variances)))


def interpolate_emissions(trained: Emissions, adapted: Emissions, trained_weight: float) -> Emissions:
    """Mix the two densities of each pdf: `trained_weight * trained + (1 - trained_weight) * adapted`."""
    if isinstance(trained, SemiContinuous) and isinstance(adapted, SemiContinuous):
        code_count = 2 * trained.codebook.pdf_count
        interpolated = _interpolate_gaussians(trained.codebook, adapted.codebook, trained_weight)
        codebook = replace(
            interpolated, row_splits=np.arange(code_count + 1, dtype=np.int32), weights=np.ones(code_count, np.float32)
        )
        weights = np.stack(
            [trained_weight * trained.weights, (1 - trained_weight) * adapted.weights], axis=2, dtype=np.float32
        )
        return SemiContinuous(codebook, weights.reshape(-1, code_count))
    assert isinstance(trained, Gaussians) and isinstance(adapted, Gaussians)
    return _interpolate_gaussians(trained, adapted, trained_weight)


def _interpolate_gaussians(trained: Gaussians, adapted: Gaussians, trained_weight: float) -> Gaussians:
    def interleave_rows(old: Floats, new: Floats) -> Floats:
        return np.stack([old, new], axis=1).reshape(-1, *old.shape[1:])

    return Gaussians(
        2 * trained.row_splits,
        interleave_rows(trained_weight * trained.weights, (1 - trained_weight) * adapted.weights),
        interleave_rows(trained.means, adapted.means),
        interleave_rows(trained.variances, adapted.variances),
    )


def add_mixture_components(trained: Gaussians, pdf_count: int, mixture: Gaussians, mixture_weight: float) -> Gaussians:
    """Append the Gaussians of `mixture`, with total weight `mixture_weight`, to each of the first `pdf_count` pdfs."""
    insert_indices = trained.row_splits[1 : pdf_count + 1].repeat(len(mixture.weights))

    def insert_rows(old: Floats, new: Floats) -> Floats:
        return np.insert(old, insert_indices, np.concatenate([new] * pdf_count), axis=0)

    weights = np.where(trained.pdf_ids < pdf_count, (1 - mixture_weight) * trained.weights, trained.weights)
    return Gaussians(
        lengths_to_row_splits(
            np.diff(trained.row_splits) + len(mixture.weights) * (np.arange(trained.pdf_count) < pdf_count)
        ),
        insert_rows(weights, (mixture_weight * mixture.weights).astype(np.float32)),
        insert_rows(trained.means, mixture.means),
        insert_rows(trained.variances, mixture.variances),
    )


def penalize_pdfs(model: Gaussians, pdf_mask: Bools, penalty: float) -> Gaussians:
    """Lower the log likelihoods of the pdfs in `pdf_mask` by `penalty` nats. Replaces any earlier penalty on them."""
    weight_sums = np.add.reduceat(model.weights, model.row_splits[:-1])
    factors = np.where(pdf_mask, np.exp(-penalty) / weight_sums, 1).astype(np.float32)
    return replace(model, weights=model.weights * factors[model.pdf_ids])


def accumulate_fuzzy_mixture_stats(
    model: Gaussians, frames: Floats, occupancy: Occupancy, scales: Floats, fuzziness: float
) -> GaussianStats:
    """Fuzzy c-means statistics with each mixture as a codebook: its aligned frames have the weights u^m."""
    sizes = np.diff(model.row_splits)[occupancy.column]
    blocks = []
    for size in np.unique(sizes).tolist():
        entries = np.flatnonzero(sizes == size)
        for start in range(0, len(entries), BLOCK_FRAMES):
            frame, pdf, weight = occupancy.select_entries(entries[start : start + BLOCK_FRAMES])
            gaussian_ids = model.row_splits[pdf, None] + np.arange(size, dtype=np.int32)
            distances: Floats = np.asarray(
                ((frames[frame, None] - model.means[gaussian_ids]) ** 2 / scales[gaussian_ids]).sum(axis=2)
            )
            weights = np.multiply(
                weight[:, None], compute_fcm_weights(compute_memberships(distances, fuzziness), fuzziness)
            )
            blocks.append(Occupancy(frame.repeat(size), gaussian_ids.ravel(), weights.ravel()))
    return accumulate_moments(frames, Occupancy.from_parts(blocks), len(model.weights))


def smooth_mean_shifts(trained: Gaussians, stats: GaussianStats, prior_count: float, kernel_width: float) -> Gaussians:
    """Shift every mean by the observed shifts of nearby Gaussians, even if its occupancy is zero.

    This is Gaussian-process regression of the shifts on the means. `kernel_width` is a fraction of the mean squared
    distance between Gaussians.
    """
    anchors = np.argsort(-stats.counts, kind="stable")[:MAX_ANCHORS]
    anchors = anchors[stats.counts[anchors] >= MIN_ANCHOR_COUNT]
    if not len(anchors):
        return trained
    normalized_means = (trained.means - trained.means.mean(axis=0)) / np.sqrt(trained.variances.mean(axis=0))
    squared_norms = np.einsum("ij,ij->i", normalized_means, normalized_means)
    distances = np.maximum(
        squared_norms[:, None] + squared_norms[anchors] - 2 * normalized_means @ normalized_means[anchors].T, 0
    )
    kernel_matrix = np.exp(-np.minimum(distances / (2 * kernel_width * squared_norms.mean() + 1e-6), 30))
    counts = stats.counts[anchors]
    shifts: Doubles = stats.sums[anchors] / counts[:, None] - trained.means[anchors]
    noise_covariance = np.diag(prior_count / counts + SHIFT_NOISE_FLOOR)
    dual_weights = np.linalg.solve(kernel_matrix[anchors] + noise_covariance, shifts).astype(np.float32)
    return replace(trained, means=trained.means + kernel_matrix @ dual_weights)
