"""fMLLR from little speech: interpolate the training speakers' transforms, then use that as the prior of a full
transform.
"""

import numpy as np
from threadpoolctl import threadpool_limits

from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.transforms import TransformStats, compute_fmllr_prior_stats, estimate_transform
from malgwi.core.types import Doubles, Floats

MAX_SPEAKER_TRANSFORMS = 64
FRAME_WEIGHT = 0.2  # discounts each frame, because adjacent frames are correlated
# The prior's weight is MIN_PRIOR_COUNT + PRIOR_SCALE / frame_count. A few frames could fit any wrong hypothesis.
MIN_PRIOR_COUNT, PRIOR_SCALE = 10.0, 6e4


class FmllrPrior:
    """A prior over fMLLR transforms.

    `speaker_transforms`, of shape (speaker_count, dim, dim + 1), are those estimated in training. The speech pdfs start
    at `first_pdf`.
    """

    def __init__(self, model: Gaussians, first_pdf: int, speaker_transforms: Floats | None = None) -> None:
        # The prior is cached with its model, and BLAS rounds differently with more threads. Without this limit, all
        # later results would depend on the thread count at the model's first use.
        with threadpool_limits(1, "blas"):
            self._prior_stats = compute_fmllr_prior_stats(model, first_pdf)
        self._speaker_transforms = speaker_transforms

    def estimate_map_transform(self, stats: TransformStats) -> Floats:
        prior_mode = (
            np.eye(*stats.linear.shape)
            if self._speaker_transforms is None
            else _interpolate_transforms(self._speaker_transforms, stats)
        )
        # Statistics whose optimum is `prior_mode`.
        linear = np.einsum("ijk,ik->ij", self._prior_stats.quadratic, prior_mode) - _compute_log_det_gradient(
            prior_mode
        )
        prior = TransformStats(1.0, linear, self._prior_stats.quadratic)
        return estimate_transform(stats + prior.scale_counts(MIN_PRIOR_COUNT + PRIOR_SCALE / max(stats.frame_count, 1)))


def _interpolate_transforms(speaker_transforms: Floats, stats: TransformStats) -> Doubles:
    """MAP transform under the covariance of `speaker_transforms`: one Newton step from their mean."""
    mean = speaker_transforms.mean(axis=0, dtype=np.float64)
    basis = (speaker_transforms - mean) / np.sqrt(len(speaker_transforms))
    gradient = (
        stats.linear
        - np.einsum("ijk,ik->ij", stats.quadratic, mean)
        + stats.frame_count * _compute_log_det_gradient(mean)
    )
    flat_basis = basis.reshape(len(basis), -1)
    weighted_basis = (basis.transpose(1, 0, 2) @ stats.quadratic).transpose(1, 0, 2)
    # The squared norm of a change bounds the curvature of the log determinant, so the step cannot overshoot.
    relative_basis = (np.linalg.inv(mean[:, :-1]) @ basis[:, :, :-1]).reshape(len(basis), -1)
    curvature = (
        flat_basis @ weighted_basis.reshape(len(basis), -1).T + stats.frame_count * relative_basis @ relative_basis.T
    )
    weights = np.linalg.solve(curvature + np.eye(len(basis)) / FRAME_WEIGHT, flat_basis @ gradient.ravel())
    interpolated: Doubles = mean + np.tensordot(weights, basis, 1)
    return interpolated


def _compute_log_det_gradient(transform: Doubles) -> Doubles:
    return np.pad(np.linalg.inv(transform[:, :-1]).T, ((0, 0), (0, 1)))
