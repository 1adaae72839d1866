"""Emissions of a hybrid model: a softmax layer on the network's hidden frames."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from malgwi.acoustic.emissions import EmissionType, Occupancy
from malgwi.acoustic.gaussians import GaussianStats, accumulate_moments
from malgwi.core.types import Floats, Ints
from malgwi.numerics.jit import fast_exp, inlined, kernel
from malgwi.numerics.packed_matmul import PackedMatrix

MIN_LOG_POSTERIOR = np.float32(-20.0)  # keeps a single frame from eliminating a path


@dataclass(frozen=True)
class Softmax:
    """A pdf's score is log(posterior / prior). The background pdf uses the total posterior of all speech pdfs."""

    emission_type: ClassVar[EmissionType] = "softmax"

    weights: Floats  # (dim, pdfs)
    bias: Floats  # (pdfs,) the background's is low enough to make its softmax output zero
    log_prior: Floats  # (pdfs,) the background's is the total prior of speech
    background_pdf: int  # silence pdfs precede it, speech pdfs follow it

    @property
    def pdf_count(self) -> int:
        return len(self.bias)

    @cached_property
    def _packed_weights(self) -> PackedMatrix:
        return PackedMatrix.from_matrix(self.weights)

    def score_frames(self, frames: Floats, pdfs: Ints | None = None) -> Floats:
        unique_frames, unique_ids = merge_repeated_frames(frames)
        scores = self._packed_weights.multiply_rows(unique_frames)
        scores += self.bias
        _divide_by_priors(scores, scores.max(axis=1), self.log_prior, self.background_pdf)
        return (scores if pdfs is None else scores.take(pdfs, axis=1))[unique_ids]

    def accumulate_stats(self, frames: Floats, occupancy: Occupancy) -> GaussianStats:
        return accumulate_moments(frames, occupancy, self.pdf_count)


def merge_repeated_frames(frames: Floats) -> tuple[Floats, Ints]:
    """Merge consecutive identical frames, which a subsampling network emits. Also returns each frame's merged index."""
    is_new = np.ones(len(frames), np.bool_)
    is_new[1:] = (frames[1:] != frames[:-1]).any(axis=1)
    return frames[is_new], is_new.cumsum(dtype=np.int32) - np.int32(1)


@kernel
def _divide_by_priors(logits: Floats, max_logits: Floats, log_prior: Floats, background_pdf: int) -> None:
    for t in range(len(logits)):
        row, max_logit = logits[t], max_logits[t]
        speech_sum = _sum_exp(row[background_pdf + 1 :], max_logit)
        log_total = max_logit + np.log(speech_sum + _sum_exp(row[:background_pdf], max_logit))
        row[background_pdf] = max_logit + np.log(speech_sum)
        for pdf in range(len(row)):
            row[pdf] = max(row[pdf] - log_total, MIN_LOG_POSTERIOR) - log_prior[pdf]


@inlined
def _sum_exp(logits: Floats, max_logit: np.float32) -> np.float32:
    total = np.float32(0)
    for pdf in range(len(logits)):
        total += fast_exp(logits[pdf] - max_logit)
    return total
