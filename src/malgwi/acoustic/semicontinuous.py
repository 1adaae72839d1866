"""Semi-continuous emissions: each pdf has its own mixture weights over one shared codebook of Gaussians."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from malgwi.acoustic.codebooks import (
    BLOCK_FRAMES,
    compute_distance_coefficients,
    compute_fcm_weights,
    compute_memberships,
)
from malgwi.acoustic.emissions import EmissionType, Occupancy
from malgwi.acoustic.gaussians import MIN_COMPONENT_POSTERIOR, Gaussians, GaussianStats, compute_powers
from malgwi.core.types import Doubles, Floats, Ints
from malgwi.numerics.jit import kernel

MIN_LOG_DENSITY = -50.0  # relative to the frame's maximum; avoids slow subnormal numbers
UNIFORM_WEIGHT = 1e-3  # interpolated into every pdf's weights, so that none is zero


@dataclass(frozen=True)
class SemiContinuousStats:
    codebook: GaussianStats
    counts: Doubles  # (pdfs, codes)

    def __add__(self, other: SemiContinuousStats) -> SemiContinuousStats:
        return SemiContinuousStats(self.codebook + other.codebook, self.counts + other.counts)


@dataclass(frozen=True)
class SemiContinuous:
    emission_type: ClassVar[EmissionType] = "semicontinuous"

    codebook: Gaussians  # one Gaussian per pdf
    weights: Floats  # (pdfs, codes)

    @property
    def pdf_count(self) -> int:
        return len(self.weights)

    def score_frames(self, frames: Floats, pdfs: Ints | None = None) -> Floats:
        weights = self.weights if pdfs is None else self.weights[pdfs]
        scores = np.empty((len(frames), len(weights)), np.float32)
        for start in range(0, len(frames), BLOCK_FRAMES):
            densities, max_log_densities = self._compute_densities(compute_powers(frames[start : start + BLOCK_FRAMES]))
            scores[start : start + BLOCK_FRAMES] = np.log(densities @ weights.T) + max_log_densities
        return scores

    def accumulate_stats(self, frames: Floats, occupancy: Occupancy) -> SemiContinuousStats:
        counts, moments = np.zeros(self.weights.shape, np.float32), np.zeros(self.codebook.coefficients.shape)
        for _, powers, posteriors in self._iterate_blocks(frames, occupancy, counts):
            moments += posteriors.T @ powers
        return SemiContinuousStats(GaussianStats(moments), counts.astype(np.float64))

    def compute_component_posteriors(self, frames: Floats, occupancy: Occupancy) -> Occupancy:
        """Convert pdf-level `occupancy` to occupancy of the codebook's Gaussians."""
        parts = []
        for start, _, posteriors in self._iterate_blocks(frames, occupancy, np.zeros_like(self.weights)):
            frame, code = np.array(np.nonzero(posteriors >= MIN_COMPONENT_POSTERIOR), np.int32, order="C")
            parts.append(Occupancy(frame + np.int32(start), code, posteriors[frame, code]))
        return Occupancy.from_parts(parts)

    def accumulate_fcm_stats(
        self, frames: Floats, occupancy: Occupancy, scales: Floats, fuzziness: float
    ) -> GaussianStats:
        """Supervised fuzzy c-means statistics: each membership is weighted by the code's weight in the aligned pdf."""
        coefficients = compute_distance_coefficients(self.codebook.means, scales)
        moments, counts = np.zeros(coefficients.shape), np.zeros_like(self.weights)
        blocks = self._iterate_blocks(
            frames,
            occupancy,
            counts,
            lambda block_powers: compute_memberships(block_powers @ coefficients.T, fuzziness),
        )
        for _, powers, posteriors in blocks:
            moments += compute_fcm_weights(posteriors, fuzziness).T @ powers
        return GaussianStats(moments)

    def _compute_densities(self, powers: Floats) -> tuple[Floats, Floats]:
        """Return (frame_count, code_count) densities divided by each frame's maximum, and the (frame_count, 1) log
        maxima.
        """
        log_densities = powers @ self.codebook.coefficients.T
        max_log_densities = log_densities.max(axis=1, keepdims=True)
        log_densities -= max_log_densities
        return np.exp(
            np.maximum(log_densities, MIN_LOG_DENSITY, out=log_densities), out=log_densities
        ), max_log_densities

    def _iterate_blocks(
        self, frames: Floats, occupancy: Occupancy, counts: Floats, affinity: Callable[[Floats], Floats] | None = None
    ) -> Iterator[tuple[int, Floats, Floats]]:
        """Yield each block's first frame, powers and (frame_count, code_count) posteriors.

        Accumulates into `counts`.
        """
        occupancy = occupancy.select_entries(np.argsort(occupancy.frame, kind="stable"))
        starts = np.arange(0, len(frames) + BLOCK_FRAMES, BLOCK_FRAMES)
        entry_splits = occupancy.frame.searchsorted(starts).tolist()
        for start, first, last in zip(starts.tolist(), entry_splits, entry_splits[1:], strict=False):
            powers = compute_powers(frames[start : start + BLOCK_FRAMES])
            densities = affinity(powers) if affinity else self._compute_densities(powers)[0]
            posteriors = np.zeros_like(densities)
            _distribute_occupancy(
                densities, self.weights, occupancy.select_entries(slice(first, last)), start, posteriors, counts
            )
            yield start, powers, posteriors


def estimate_weights(counts: Doubles, prior: Floats | Doubles, prior_count: float) -> Floats:
    """Mixture weights from `counts`, smoothed toward `prior` with a weight of `prior_count` frames."""
    smoothed_counts = counts + (prior_count + 1e-6) * prior
    weights = (1 - UNIFORM_WEIGHT) * smoothed_counts / smoothed_counts.sum(
        axis=1, keepdims=True
    ) + UNIFORM_WEIGHT / counts.shape[1]
    return np.asarray(weights, np.float32)


@kernel
def _distribute_occupancy(
    densities: Floats, weights: Floats, occupancy: Occupancy, start: int, posteriors: Floats, counts: Floats
) -> None:
    for entry in range(len(occupancy.frame)):
        t, pdf = occupancy.frame[entry] - start, occupancy.column[entry]
        density, weight, frame_posteriors, pdf_counts = densities[t], weights[pdf], posteriors[t], counts[pdf]
        total = np.float32(0)
        for code in range(len(density)):
            total += density[code] * weight[code]
        scale = occupancy.weight[entry] / total
        for code in range(len(density)):
            posterior = scale * density[code] * weight[code]
            frame_posteriors[code] += posterior
            pdf_counts[code] += posterior
