"""Linear hidden network (LHN) adaptation: an affine map of a hybrid model's hidden frames, merged into the softmax
layer.
"""

from dataclasses import dataclass, replace

import numpy as np

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.softmax import Softmax, merge_repeated_frames
from malgwi.core.types import Doubles, Floats

LBFGS_ITERATIONS, LBFGS_HISTORY_SIZE = 15, 4
MIN_OBSERVED_COUNT = 0.5  # in frames; a pdf with a lower occupancy is not discounted
MIN_LOGIT = np.float32(-50.0)  # relative to the maximum; avoids slow subnormal numbers


@dataclass(frozen=True)
class AlignedFrames:
    """Frames with their pdf occupancy. `+` concatenates shards."""

    frames: Floats  # (frames, dim)
    occupancy: Occupancy

    @classmethod
    def from_occupancy(cls, frames: Floats, occupancy: Occupancy, stride: int = 1) -> AlignedFrames:
        """Merge consecutive identical frames, then subsample by `stride`."""
        unique_frames, unique_ids = merge_repeated_frames(frames)
        frame, pdf, weight = occupancy.select_entries(unique_ids[occupancy.frame] % stride == 0)
        weights = (weight / np.bincount(unique_ids)[unique_ids[frame]]).astype(np.float32)
        return cls(unique_frames[::stride], Occupancy(unique_ids[frame] // stride, pdf, weights))

    def __add__(self, other: AlignedFrames) -> AlignedFrames:
        parts = [self.occupancy, other.occupancy._replace(frame=other.occupancy.frame + len(self.frames))]
        occupancy = Occupancy.from_parts(parts)
        return AlignedFrames(np.concatenate([self.frames, other.frames]), occupancy)


def adapt_lhn(trained: Softmax, aligned: AlignedFrames, l2_weight: float) -> Softmax:
    """Return the layer applied to h + [h, 1] @ A, where A minimizes cross entropy plus `l2_weight` · |A|² / 2.

    The posteriors in the loss use the pdf priors of `aligned` instead of the training priors. Otherwise the layer would
    learn the adaptation data's priors and recognize its phrases in all speech. Unobserved pdfs therefore drop out of
    the loss, and change only through the shared transform.
    """
    from scipy.optimize import minimize

    frame, pdf, weight = aligned.occupancy.select_entries(
        (aligned.occupancy.column != trained.background_pdf) & (aligned.occupancy.weight > 0)
    )
    pdfs, column = np.unique(pdf, return_inverse=True)
    targets = np.zeros((len(aligned.frames), len(pdfs)), np.float32)
    np.add.at(targets, (frame, column), weight)
    counts = targets.sum(axis=1, keepdims=True)
    initial_logits = (
        aligned.frames @ trained.weights[:, pdfs] + (trained.bias - trained.log_prior)[pdfs] + np.log(targets.sum(0))
    )
    extended = np.pad(aligned.frames, ((0, 0), (0, 1)), constant_values=1)
    shape, scale = (extended.shape[1], aligned.frames.shape[1]), np.float32(l2_weight**-0.5)
    weights = scale * trained.weights[:, pdfs]

    def compute_loss(parameters: Doubles) -> tuple[float, Doubles]:
        logits = initial_logits + extended @ (parameters.astype(np.float32).reshape(shape) @ weights)
        logits -= logits.max(axis=1, keepdims=True)
        exp_logits = np.exp(np.maximum(logits, MIN_LOGIT))
        totals = exp_logits.sum(axis=1, keepdims=True)
        cross_entropy = np.sum(targets * (np.log(totals) - logits), dtype=np.float64)
        gradient = extended.T @ (exp_logits * (counts / totals) - targets) @ weights.T
        return float(cross_entropy + parameters @ parameters / 2), gradient.ravel() + parameters

    options = {"maxiter": LBFGS_ITERATIONS, "maxcor": LBFGS_HISTORY_SIZE}
    solution = minimize(compute_loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options).x
    delta = scale * solution.astype(np.float32).reshape(shape) @ trained.weights
    return replace(trained, weights=trained.weights + delta[:-1], bias=trained.bias + delta[-1])


def discount_adaptation_gain(trained: Softmax, adapted: Softmax, aligned: AlignedFrames, discount: float) -> Softmax:
    """Lower the biases of the observed speech pdfs by `discount` times their mean score gain on `aligned`.

    These pdfs gain about that much on merely similar speech too, which would cause substitutions of other words.
    """
    frame, pdf, weight = aligned.occupancy.select_entries(aligned.occupancy.column > trained.background_pdf)
    pdfs, column = np.unique(pdf, return_inverse=True)
    gains = (adapted.score_frames(aligned.frames, pdfs) - trained.score_frames(aligned.frames, pdfs))[frame, column]
    mean_gain = max(0.0, float(gains @ weight / max(weight.sum(), 1)))
    is_observed = np.bincount(pdf, weight, trained.pdf_count) >= MIN_OBSERVED_COUNT
    return replace(adapted, bias=(adapted.bias - discount * mean_gain * is_observed).astype(np.float32))
