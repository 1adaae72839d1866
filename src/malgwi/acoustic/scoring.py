"""SIMD scoring of GMMs, in blocks of LANES frames.

Each vector lane is a frame. A Gaussian therefore costs one multiplication per coefficient, no sum crosses lanes, and a
small subset of the pdfs is scored as efficiently as all of them.
"""

from typing import NamedTuple

import numpy as np

from malgwi.core.types import Floats, Ints
from malgwi.numerics.jit import inlined, kernel
from malgwi.numerics.simd import (
    LANES,
    Vector,
    allocate_vectors,
    broadcast_scalar,
    load_vector,
    store_vector,
    vector_exp,
    vector_log,
    vector_max,
)

PDF_BATCH_SIZE = 16  # keeps a batch's log densities in the L1 cache
UNROLL_FACTOR = 4  # Gaussians per inner loop; their accumulators fill the registers


class GmmScorer(NamedTuple):
    """GMM parameters with the scratch buffers of one thread."""

    row_splits: Ints  # (pdfs + 1,)
    coefficients: Floats  # (gaussians, 1 + 2 * dim)
    powers: Floats  # (1 + 2 * dim, LANES) of the block's frames
    gaussian_ids: Ints  # the Gaussians of the current batch of pdfs
    log_densities: Floats  # (len(gaussian_ids), LANES)
    block_scores: Floats  # (pdfs, LANES)
    pending_pdfs: Ints  # (PDF_BATCH_SIZE,)
    block_stamps: Ints  # (pdfs + 1,) the block in which each pdf was last scored; the last entry is the current block

    @classmethod
    def from_coefficients(cls, row_splits: Ints, coefficients: Floats, max_mixture_size: int) -> GmmScorer:
        width, gaussian_capacity = coefficients.shape[1], PDF_BATCH_SIZE * max_mixture_size + UNROLL_FACTOR
        float_buffer = allocate_vectors(width + gaussian_capacity + len(row_splits))
        powers = float_buffer[:width]
        log_densities = float_buffer[width : width + gaussian_capacity]
        block_scores = float_buffer[width + gaussian_capacity :]
        powers[:] = 0  # unused lanes must hold finite, normal values
        int_buffer = np.zeros(gaussian_capacity + PDF_BATCH_SIZE + len(row_splits), np.int32)
        gaussian_ids = int_buffer[:gaussian_capacity]
        pending_pdfs = int_buffer[gaussian_capacity : gaussian_capacity + PDF_BATCH_SIZE]
        block_stamps = int_buffer[gaussian_capacity + PDF_BATCH_SIZE :]
        return cls(
            row_splits, coefficients, powers, gaussian_ids, log_densities, block_scores, pending_pdfs, block_stamps
        )


NO_SCORER = GmmScorer.from_coefficients(np.empty(0, np.int32), np.empty((0, 0), np.float32), 0)


@kernel
def score_gmm_frames(scorer: GmmScorer, frames: Floats, pdfs: Ints, scores: Floats) -> None:
    """Fill `scores`, of shape (frame_count, len(pdfs)), with log likelihoods."""
    for start in range(0, len(frames), LANES):
        _begin_block(scorer, frames[start:])
        for batch_start in range(0, len(pdfs), PDF_BATCH_SIZE):
            batch = pdfs[batch_start : batch_start + PDF_BATCH_SIZE]
            _score_pdf_batch(scorer, batch)
            for lane in range(min(LANES, len(frames) - start)):
                row = scores[start + lane, batch_start:]
                for index in range(len(batch)):
                    row[index] = scorer.block_scores[np.uint32(batch[index]), lane]


@inlined
def score_on_demand(scorer: GmmScorer, frames: Floats, t: int, pdfs: Ints, scores: Floats) -> None:
    """Fill `scores` with the log likelihoods of `pdfs` at frame `t`. Calls must be in frame order, starting at 0."""
    lane, current_index = t % LANES, len(scorer.block_stamps) - 1
    if lane == 0:
        _begin_block(scorer, frames[t:])
        scorer.block_stamps[current_index] += 1
    pending_count = 0
    for index in range(len(pdfs)):
        if scorer.block_stamps[pdfs[index]] != scorer.block_stamps[current_index]:
            scorer.block_stamps[pdfs[index]] = scorer.block_stamps[current_index]
            scorer.pending_pdfs[pending_count] = pdfs[index]
            pending_count += 1
        if pending_count == PDF_BATCH_SIZE or (pending_count and index == len(pdfs) - 1):
            _score_pdf_batch(scorer, scorer.pending_pdfs[:pending_count])
            pending_count = 0
    for index in range(len(pdfs)):
        scores[index] = scorer.block_scores[pdfs[index], lane]


@inlined
def compute_block_posteriors(scorer: GmmScorer, pdf: int) -> None:
    """Overwrite the first rows of `scorer.log_densities` with the component posteriors of `pdf` for each frame."""
    count = _list_gaussians(scorer, pdf, 0)
    _compute_log_densities(scorer, count)
    maximum, total = _compute_row_max(scorer.log_densities, 0, count), broadcast_scalar(0)
    for row in range(count):
        store_vector(scorer.log_densities, row, vector_exp(load_vector(scorer.log_densities, row) - maximum))
        total = total + load_vector(scorer.log_densities, row)
    total = 1 / total
    for row in range(count):
        store_vector(scorer.log_densities, row, load_vector(scorer.log_densities, row) * total)


@inlined
def load_frame(scorer: GmmScorer, lane: int, frame: Floats) -> None:
    for i in range(len(frame)):
        scorer.powers[1 + i, lane] = frame[i]


@inlined
def square_frames(scorer: GmmScorer) -> None:
    """Fill the x² rows of `scorer.powers`. Call after `load_frame` for the whole block."""
    powers, dim = scorer.powers, len(scorer.powers) // 2
    for i in range(1, 1 + dim):
        store_vector(powers, dim + i, load_vector(powers, i) * load_vector(powers, i))


@inlined
def _begin_block(scorer: GmmScorer, frames: Floats) -> None:
    """Load the first LANES of `frames`."""
    for lane in range(min(LANES, len(frames))):
        load_frame(scorer, lane, frames[lane])
    square_frames(scorer)


@inlined
def _score_pdf_batch(scorer: GmmScorer, pdfs: Ints) -> None:
    """Fill the rows of `scorer.block_scores` for at most PDF_BATCH_SIZE pdfs."""
    count = 0
    for pdf in pdfs:
        count = _list_gaussians(scorer, pdf, count)
    _compute_log_densities(scorer, count)
    start = 0
    for pdf in pdfs:
        end = start + scorer.row_splits[pdf + 1] - scorer.row_splits[pdf]
        maximum = _compute_row_max(scorer.log_densities, start, end)
        if end > start + 1:
            total = broadcast_scalar(0)
            for row in range(start, end):
                total = total + vector_exp(load_vector(scorer.log_densities, row) - maximum)
            maximum = maximum + vector_log(total)
        store_vector(scorer.block_scores, pdf, maximum)
        start = end


@inlined
def _list_gaussians(scorer: GmmScorer, pdf: int, count: int) -> int:
    for gaussian in range(scorer.row_splits[pdf], scorer.row_splits[pdf + 1]):
        scorer.gaussian_ids[count] = gaussian
        count += 1
    return count


@inlined
def _compute_row_max(rows: Floats, start: int, end: int) -> Vector:
    maximum = load_vector(rows, start)
    for row in range(start + 1, end):
        maximum = vector_max(maximum, load_vector(rows, row))
    return maximum


@inlined
def _compute_log_densities(scorer: GmmScorer, count: int) -> None:
    """Compute log(weight * density) for the first `count` of `scorer.gaussian_ids`. Later ids are stale but valid."""
    coefficients, gaussian_ids = scorer.coefficients, scorer.gaussian_ids
    for row in range(0, count, UNROLL_FACTOR):
        row0, row1 = coefficients[gaussian_ids[row]], coefficients[gaussian_ids[row + 1]]
        row2, row3 = coefficients[gaussian_ids[row + 2]], coefficients[gaussian_ids[row + 3]]
        sum0 = broadcast_scalar(row0[0])
        sum1 = broadcast_scalar(row1[0])
        sum2 = broadcast_scalar(row2[0])
        sum3 = broadcast_scalar(row3[0])
        for i in range(1, len(row0)):
            power = load_vector(scorer.powers, i)
            sum0, sum1 = sum0 + row0[i] * power, sum1 + row1[i] * power
            sum2, sum3 = sum2 + row2[i] * power, sum3 + row3[i] * power
        store_vector(scorer.log_densities, row, sum0)
        store_vector(scorer.log_densities, row + 1, sum1)
        store_vector(scorer.log_densities, row + 2, sum2)
        store_vector(scorer.log_densities, row + 3, sum3)
