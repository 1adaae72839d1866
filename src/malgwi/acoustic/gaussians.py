"""Diagonal-covariance Gaussian mixture models (GMMs): parameters, scoring and statistics."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from malgwi.acoustic.emissions import EmissionType, Occupancy
from malgwi.acoustic.scoring import GmmScorer, compute_block_posteriors, load_frame, score_gmm_frames, square_frames
from malgwi.core.types import Doubles, Floats, Ints
from malgwi.numerics.jit import inlined, kernel
from malgwi.numerics.ragged import row_splits_to_row_ids
from malgwi.numerics.simd import LANES, broadcast_scalar, store_vector

MIN_COMPONENT_POSTERIOR = np.float32(0.01)  # smaller posteriors of a Gaussian within its mixture are pruned


@dataclass(frozen=True)
class GaussianStats:
    """Sums of 1, x and x² over frames, weighted by occupancy."""

    moments: Doubles  # (gaussians, 1 + 2 * dim)

    def __add__(self, other: GaussianStats) -> GaussianStats:
        return GaussianStats(self.moments + other.moments)

    @property
    def counts(self) -> Doubles:
        return self.moments[:, 0]

    @property
    def sums(self) -> Doubles:
        return self.moments[:, 1 : 1 + self.moments.shape[1] // 2]

    @property
    def squares(self) -> Doubles:
        return self.moments[:, 1 + self.moments.shape[1] // 2 :]


@dataclass(frozen=True)
class Gaussians:
    """One GMM per pdf. Pdf p has the Gaussians `row_splits[p] : row_splits[p + 1]`."""

    emission_type: ClassVar[EmissionType] = "gaussian"

    row_splits: Ints  # (pdfs + 1,)
    weights: Floats  # (gaussians,)
    means: Floats  # (gaussians, dim)
    variances: Floats  # (gaussians, dim)

    @property
    def pdf_count(self) -> int:
        return len(self.row_splits) - 1

    @cached_property
    def pdf_ids(self) -> Ints:
        """The pdf of each Gaussian. Shape (gaussian_count,)."""
        return row_splits_to_row_ids(self.row_splits)

    @cached_property
    def coefficients(self) -> Floats:
        """Shape (gaussian_count, 1 + 2 * dim). A row's dot product with [1, x, x²] is log(weight * density)."""
        scaled_means = self.means / self.variances
        normalizers = (np.log(2 * np.pi * self.variances) + self.means * scaled_means).sum(axis=1, dtype=np.float64)
        constants = (np.log(self.weights) - normalizers / 2).astype(np.float32)
        return np.column_stack([constants, scaled_means, -0.5 / self.variances])

    @cached_property
    def max_mixture_size(self) -> int:
        return int(np.diff(self.row_splits).max())

    def create_scorer(self) -> GmmScorer:
        return GmmScorer.from_coefficients(self.row_splits, self.coefficients, self.max_mixture_size)

    def score_frames(self, frames: Floats, pdfs: Ints | None = None) -> Floats:
        pdfs = np.arange(self.pdf_count, dtype=np.int32) if pdfs is None else pdfs
        scores = np.empty((len(frames), len(pdfs)), np.float32)
        score_gmm_frames(self.create_scorer(), np.ascontiguousarray(frames), pdfs, scores)
        return scores

    def compute_component_posteriors(self, frames: Floats, occupancy: Occupancy) -> Occupancy:
        """Convert pdf-level `occupancy` to Gaussian-level occupancy."""
        return self._distribute_occupancy(
            frames, occupancy, int(np.diff(self.row_splits)[occupancy.column].sum()), np.empty((0, 0))
        )

    def accumulate_stats(self, frames: Floats, occupancy: Occupancy) -> GaussianStats:
        moments = np.zeros(self.coefficients.shape)
        self._distribute_occupancy(frames, occupancy, LANES * self.max_mixture_size, moments)
        return GaussianStats(moments)

    def _distribute_occupancy(self, frames: Floats, occupancy: Occupancy, capacity: int, moments: Doubles) -> Occupancy:
        by_pdf, ends = Occupancy.allocate_entries(len(occupancy.frame)), np.zeros(self.pdf_count + 1, np.int32)
        _sort_by_column(occupancy, ends, by_pdf)
        posteriors = Occupancy.allocate_entries(capacity)
        return posteriors.select_entries(
            slice(
                _fill_component_posteriors(
                    self.create_scorer(), np.ascontiguousarray(frames), by_pdf, ends, posteriors, moments
                )
            )
        )


def compute_powers(frames: Floats) -> Floats:
    """Return [1, x, x²] for each frame x. Shape (frame_count, 1 + 2 * dim)."""
    powers = np.empty((len(frames), 1 + 2 * frames.shape[1]), np.float32)
    _fill_powers(frames, powers)
    return powers


def accumulate_moments(frames: Floats, occupancy: Occupancy, column_count: int) -> GaussianStats:
    """Statistics of one Gaussian per column of `occupancy`."""
    moments = np.zeros((column_count, 1 + 2 * frames.shape[1]))
    _add_all_moments(frames, occupancy, moments)
    return GaussianStats(moments)


@kernel
def _fill_powers(frames: Floats, powers: Floats) -> None:
    for t in range(len(frames)):
        frame, linear, squared = frames[t], powers[t, 1:], powers[t, 1 + frames.shape[1] :]
        powers[t, 0] = 1
        for i in range(len(frame)):
            linear[i] = frame[i]
            squared[i] = frame[i] * frame[i]


@kernel
def _sort_by_column(occupancy: Occupancy, ends: Ints, ordered: Occupancy) -> None:
    """Counting sort into `ordered`. `ends` must be zeros, and receives the end offset of each column's entries."""
    for column in occupancy.column:
        ends[column + 1] += 1
    for column in range(1, len(ends)):
        ends[column] += ends[column - 1]
    for entry in range(len(occupancy.column)):
        column = occupancy.column[entry]
        sorted_index, ends[column] = ends[column], ends[column] + 1
        ordered.frame[sorted_index], ordered.weight[sorted_index] = occupancy.frame[entry], occupancy.weight[entry]


@kernel
def _fill_component_posteriors(
    scorer: GmmScorer, frames: Floats, by_pdf: Occupancy, ends: Ints, posteriors: Occupancy, moments: Doubles
) -> int:
    """Fill `posteriors` and return the entry count.

    If `moments` is not empty, each block's posteriors are accumulated into it and then discarded.
    """
    count = 0
    for pdf in range(len(ends) - 1):
        for start in range(ends[pdf - 1] if pdf else 0, ends[pdf], LANES):
            end = min(start + LANES, ends[pdf])
            frame_ids, weights = by_pdf.frame[start:end], by_pdf.weight[start:end]
            if scorer.row_splits[pdf + 1] > scorer.row_splits[pdf] + 1:
                for lane in range(len(frame_ids)):
                    load_frame(scorer, lane, frames[frame_ids[lane]])
                square_frames(scorer)
                compute_block_posteriors(scorer, pdf)
            else:
                store_vector(scorer.log_densities, 0, broadcast_scalar(1))
            for gaussian in range(scorer.row_splits[pdf], scorer.row_splits[pdf + 1]):
                lane_posteriors = scorer.log_densities[gaussian - scorer.row_splits[pdf]]
                for lane in range(len(frame_ids)):
                    entry = np.uint32(count)  # unsigned, to skip the negative-index check
                    posteriors.frame[entry], posteriors.column[entry] = frame_ids[lane], gaussian
                    posteriors.weight[entry] = weights[lane] * lane_posteriors[lane]
                    count += lane_posteriors[lane] >= MIN_COMPONENT_POSTERIOR
            if len(moments):
                _add_moments(frames, posteriors, count, moments)
                count = 0
    return count


@kernel
def _add_all_moments(frames: Floats, occupancy: Occupancy, moments: Doubles) -> None:
    _add_moments(frames, occupancy, len(occupancy.frame), moments)


@inlined
def _add_moments(frames: Floats, occupancy: Occupancy, count: int, moments: Doubles) -> None:
    for entry in range(count):
        frame, row, weight = frames[occupancy.frame[entry]], moments[occupancy.column[entry]], occupancy.weight[entry]
        sums, squares = row[1:], row[1 + len(frame) :]
        row[0] += weight
        for i in range(len(frame)):
            weighted = weight * frame[i]
            sums[i] += weighted
            squares[i] += weighted * frame[i]
