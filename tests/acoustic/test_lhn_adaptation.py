"""LHN adaptation of the Bayes-optimal classifier of some Gaussians to a speaker who shifts all their means."""

import numpy as np
import pytest
from scipy.special import softmax

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.lhn_adaptation import AlignedFrames, adapt_lhn, discount_adaptation_gain
from malgwi.acoustic.softmax import Softmax

PDF_COUNT, DIM, BACKGROUND = 40, 6, 1
MEANS = np.random.default_rng(0).normal(0, 1.2, (PDF_COUNT, DIM)).astype(np.float32)
BIAS = np.where(np.arange(PDF_COUNT) == BACKGROUND, -1e4, -(MEANS**2).sum(axis=1) / 2).astype(np.float32)
LAYER = Softmax(MEANS.T.copy(), BIAS, np.full(PDF_COUNT, -np.log(PDF_COUNT - 1), np.float32), BACKGROUND)
OBSERVED_PDFS, UNOBSERVED_PDFS = np.arange(2, 16), np.arange(16, PDF_COUNT)


def sample_aligned_frames(pdfs, frames_per_pdf, shift=0.0):
    labels = pdfs.repeat(frames_per_pdf).astype(np.int32)
    frames = MEANS[labels] + np.random.default_rng(frames_per_pdf).normal(shift, 1, (len(labels), DIM))
    return AlignedFrames(
        np.float32(frames), Occupancy(np.arange(len(labels)), labels, np.ones(len(labels), np.float32))
    )


def compute_posteriors(layer, aligned):
    return softmax(aligned.frames @ layer.weights + layer.bias, axis=1)


def compute_accuracy(layer, aligned):
    return np.mean(compute_posteriors(layer, aligned).argmax(axis=1) == aligned.occupancy.column)


def test_adaptation_compensates_shift_for_unobserved_pdfs():
    layer, shifted = (
        adapt_lhn(LAYER, sample_aligned_frames(OBSERVED_PDFS, 60, shift=1.0), l2_weight=10),
        sample_aligned_frames(UNOBSERVED_PDFS, 100, shift=1.0),
    )
    baseline_accuracy = compute_accuracy(LAYER, sample_aligned_frames(UNOBSERVED_PDFS, 100))
    assert compute_accuracy(LAYER, shifted) < 0.75 * baseline_accuracy
    assert compute_accuracy(layer, shifted) > 0.93 * baseline_accuracy


def test_adaptation_does_not_learn_pdf_priors():
    layer, held_out = (
        adapt_lhn(
            LAYER,
            sample_aligned_frames(OBSERVED_PDFS[:2], 3000) + sample_aligned_frames(OBSERVED_PDFS, 200),
            l2_weight=10,
        ),
        sample_aligned_frames(UNOBSERVED_PDFS, 100),
    )
    for pdfs in (OBSERVED_PDFS[:2], OBSERVED_PDFS):
        assert compute_posteriors(layer, held_out)[:, pdfs].sum() == pytest.approx(
            compute_posteriors(LAYER, held_out)[:, pdfs].sum(), rel=0.15
        )


def test_discount_lowers_biases_of_observed_pdfs_by_fraction_of_gain():
    aligned = sample_aligned_frames(OBSERVED_PDFS, 60, shift=1.0)
    layer = adapt_lhn(LAYER, aligned, l2_weight=10)
    target_indices = aligned.occupancy.frame, aligned.occupancy.column
    gain = np.mean(
        layer.score_frames(aligned.frames)[target_indices] - LAYER.score_frames(aligned.frames)[target_indices]
    )
    assert gain > 0.5
    bias_reduction = layer.bias - discount_adaptation_gain(LAYER, layer, aligned, 0.25).bias
    assert bias_reduction == pytest.approx(0.25 * gain * np.isin(np.arange(PDF_COUNT), OBSERVED_PDFS), abs=1e-4)


def test_repeated_frames_are_merged_with_split_label_weights():
    frames = np.float32([[1], [1], [2], [3], [3]])
    occupancy = Occupancy(np.arange(5), np.int32([7, 8, 8, 9, 9]), np.ones(5, np.float32))
    aligned = AlignedFrames.from_occupancy(frames, occupancy, stride=2)
    assert aligned.frames.tolist() == [[1], [3]]
    assert list(zip(*aligned.occupancy, strict=True)) == [(0, 7, 0.5), (0, 8, 0.5), (1, 9, 0.5), (1, 9, 0.5)]
