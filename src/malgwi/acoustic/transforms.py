"""Linear transforms of features, estimated from alignments: LDA, MLLT and fMLLR."""

from dataclasses import dataclass

import numpy as np

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.gaussians import Gaussians
from malgwi.core.types import Doubles, Floats
from malgwi.numerics.jit import inlined, kernel

OUTER_PRODUCT_BLOCK_FRAMES = 256
ROW_SWEEPS = 12


@dataclass(frozen=True)
class LdaStats:
    """Sufficient statistics for LDA, from spliced frames and their classes."""

    counts: Doubles  # (classes,)
    sums: Doubles  # (classes, dim)
    outer_products: Doubles  # (dim, dim) summed over all frames

    def __add__(self, other: LdaStats) -> LdaStats:
        return LdaStats(self.counts + other.counts, self.sums + other.sums, self.outer_products + other.outer_products)

    @property
    def means(self) -> Doubles:
        """Shape (class_count, dim). Zero for an empty class."""
        means: Doubles = self.sums / np.maximum(self.counts, 1e-6)[:, None]
        return means


def estimate_lda(stats: LdaStats, dim: int) -> Floats:
    """LDA projection with unit within-class variance, most discriminative first. Shape (spliced_dim, dim)."""
    frame_count, total = stats.counts.sum(), stats.sums.sum(axis=0)
    mean_scatter = stats.means.T @ stats.sums
    within = (stats.outer_products - mean_scatter) / frame_count
    between = (mean_scatter - np.outer(total, total) / frame_count) / frame_count
    within += np.diag(1e-4 * np.diag(within) + 1e-6)
    whitening = np.linalg.inv(np.linalg.cholesky(within)).T
    _, directions = np.linalg.eigh(whitening.T @ between @ whitening)
    return np.ascontiguousarray(whitening @ directions[:, ::-1][:, :dim], np.float32)


@dataclass(frozen=True)
class TransformStats:
    """Statistics for a transform W = [A b].

    The objective is `frame_count * log|det A| + Σ_i (w_i·linear_i - w_i·quadratic_i·w_i / 2)`.
    """

    frame_count: float
    linear: Doubles  # (dim, width)
    quadratic: Doubles  # (dim, width, width)

    def __add__(self, other: TransformStats) -> TransformStats:
        return TransformStats(
            self.frame_count + other.frame_count, self.linear + other.linear, self.quadratic + other.quadratic
        )

    def scale_counts(self, factor: float) -> TransformStats:
        return TransformStats(factor * self.frame_count, factor * self.linear, factor * self.quadratic)


def accumulate_mllt_stats(model: Gaussians, frames: Floats, occupancy: Occupancy) -> TransformStats:
    """Statistics for MLLT: the transform of frames and means under which diagonal covariances fit best."""
    posteriors = model.compute_component_posteriors(frames, occupancy)
    precisions = posteriors.weight[:, None] / model.variances[posteriors.column]
    quadratic = _sum_weighted_outer_products(precisions, frames[posteriors.frame] - model.means[posteriors.column])
    return TransformStats(float(posteriors.weight.sum()), np.zeros(quadratic.shape[:2]), quadratic)


def accumulate_fmllr_stats(model: Gaussians, frames: Floats, posteriors: Occupancy) -> TransformStats:
    """Statistics for fMLLR: the maximum-likelihood affine map of `frames`, given Gaussian-level `posteriors`."""
    dim = frames.shape[1]
    frame_coefficients = np.zeros((len(frames), 1 + 2 * dim), np.float32)
    _add_coefficients(model.coefficients, posteriors, frame_coefficients)
    frame_ids = np.flatnonzero(frame_coefficients[:, -1])
    extended = np.pad(frames[frame_ids], ((0, 0), (0, 1)), constant_values=1)
    linear = frame_coefficients[frame_ids, 1 : 1 + dim].T.astype(np.float64) @ extended
    return TransformStats(
        float(posteriors.weight.sum()),
        linear,
        _sum_weighted_outer_products(-2 * frame_coefficients[frame_ids, 1 + dim :], extended),
    )


def compute_fmllr_prior_stats(model: Gaussians, first_pdf: int) -> TransformStats:
    """Expected statistics of one frame sampled from the pdfs from `first_pdf` on. Their optimum is the identity."""
    gaussians = slice(model.row_splits[first_pdf], None)
    means, variances = model.means[gaussians], model.variances[gaussians]
    precisions = (model.weights[gaussians] / model.weights[gaussians].sum())[:, None] / variances
    extended = np.pad(means, ((0, 0), (0, 1)), constant_values=1)
    quadratic = _sum_weighted_outer_products(precisions, extended)
    diagonal = np.arange(means.shape[1])
    quadratic[:, diagonal, diagonal] += precisions.T @ variances
    return TransformStats(1.0, (precisions * means).T.astype(np.float64) @ extended, quadratic)


def estimate_transform(stats: TransformStats) -> Floats:
    """Row-by-row update from the identity (Gales, 1998). Shape (dim, width)."""
    dim, width = stats.linear.shape
    transform = np.eye(dim, width)
    inverses = np.asarray(np.linalg.inv(stats.quadratic), np.float64)
    _update_rows(stats.frame_count, stats.linear, inverses, transform, np.eye(dim), np.empty((4, width)))
    return transform.astype(np.float32)


def apply_affine(transform: Floats, frames: Floats) -> Floats:
    transformed: Floats = frames @ transform[:, :-1].T + transform[:, -1]
    return transformed


def _sum_weighted_outer_products(weights: Floats, vectors: Floats) -> Doubles:
    """Return Σ_t weights[t, i] · vectors[t] vectors[t]ᵀ for each i. Shape (dim, width, width)."""
    rows, columns = np.tril_indices(vectors.shape[1])
    packed = np.zeros((weights.shape[1], len(rows)))
    products = np.empty((OUTER_PRODUCT_BLOCK_FRAMES, len(rows)), np.float32)
    for start in range(0, len(vectors), OUTER_PRODUCT_BLOCK_FRAMES):
        block = np.ascontiguousarray(vectors[start : start + OUTER_PRODUCT_BLOCK_FRAMES])
        _fill_lower_outer_products(block, products)
        packed += weights[start : start + OUTER_PRODUCT_BLOCK_FRAMES].T @ products[: len(block)]
    full = np.empty((weights.shape[1], vectors.shape[1], vectors.shape[1]))
    full[:, rows, columns] = full[:, columns, rows] = packed
    return full


@kernel
def _fill_lower_outer_products(vectors: Floats, products: Floats) -> None:
    for t in range(len(vectors)):
        for row in range(vectors.shape[1]):
            packed_row, value = products[t, row * (row + 1) // 2 :], vectors[t, row]
            for column in range(row + 1):
                packed_row[column] = value * vectors[t, column]


@kernel
def _add_coefficients(coefficients: Floats, posteriors: Occupancy, frame_coefficients: Floats) -> None:
    for entry in range(len(posteriors.frame)):
        row, weight = coefficients[posteriors.column[entry]], posteriors.weight[entry]
        total = frame_coefficients[posteriors.frame[entry]]
        for i in range(len(row)):
            total[i] += weight * row[i]


@kernel
def _update_rows(
    frame_count: float, linear: Doubles, inverses: Doubles, transform: Doubles, cofactors: Doubles, scratch: Doubles
) -> None:
    """`cofactors` is the transposed inverse of the square part, kept current by the Sherman-Morrison formula."""
    dim, width = transform.shape
    cofactor_term, linear_term, delta, old_cofactors = scratch[0], scratch[1], scratch[2], scratch[3]
    for step in range(ROW_SWEEPS * dim):
        row = step % dim
        for i in range(width):
            cofactor_term[i] = _compute_dot(cofactors[row], inverses[row, i])
            linear_term[i] = _compute_dot(linear[row], inverses[row, i])
        square, cross = _compute_dot(cofactors[row], cofactor_term), _compute_dot(cofactors[row], linear_term)
        alpha = (np.sqrt(cross * cross + 4 * square * frame_count) - cross) / (2 * square)
        for i in range(width):
            delta[i] = alpha * cofactor_term[i] + linear_term[i] - transform[row, i]
            transform[row, i] += delta[i]
        for i in range(dim):
            old_cofactors[i] = cofactors[row, i]
        determinant_ratio = 1 + _compute_dot(cofactors[row], delta)
        for other_row in range(dim):
            factor = _compute_dot(cofactors[other_row], delta) / determinant_ratio
            for i in range(dim):
                cofactors[other_row, i] -= factor * old_cofactors[i]


@inlined
def _compute_dot(shorter: Doubles, longer: Doubles) -> float:
    total = 0.0
    for i in range(len(shorter)):
        total += shorter[i] * longer[i]
    return total
