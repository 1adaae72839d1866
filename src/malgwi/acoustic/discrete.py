"""Discrete emissions: frames are vector-quantized, and each pdf is a categorical distribution over the symbols."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from malgwi.acoustic.codebooks import find_nearest_codes
from malgwi.acoustic.emissions import EmissionType, Occupancy
from malgwi.core.types import Doubles, Floats, Ints
from malgwi.numerics.jit import kernel

SMOOTHING_KERNEL_WIDTH = 0.5  # relative to the squared distance from a code to its nearest neighbor
UNIFORM_WEIGHT = 1e-3  # interpolated into every pdf, so that an unobserved symbol has a finite score


@dataclass(frozen=True)
class SymbolTables:
    """Emissions for quantized frames, with one symbol per stream. Training quantizes once and then uses only these."""

    emission_type: ClassVar[EmissionType] = "discrete"

    log_probs: Floats  # (streams, symbols, pdfs) log probabilities

    @property
    def pdf_count(self) -> int:
        return int(self.log_probs.shape[2])

    def score_frames(self, frames: Floats, pdfs: Ints | None = None) -> Floats:
        """Mean log probability over the streams. The streams are correlated, so a sum would overcount the evidence."""
        pdfs = np.arange(self.pdf_count, dtype=np.int32) if pdfs is None else pdfs
        scores = np.zeros((len(frames), len(pdfs)), np.float32)
        _look_up_scores(frames, self.log_probs, pdfs, scores)
        return scores

    def accumulate_stats(self, frames: Floats, occupancy: Occupancy) -> Doubles:
        """Expected counts. Shape (stream_count, symbol_count, pdf_count)."""
        counts = np.zeros(self.log_probs.shape)
        _count_symbols(frames, occupancy, counts)
        return counts


@dataclass(frozen=True)
class Quantizer:
    """One codebook per stream. The streams are equal, consecutive slices of a frame."""

    codes: Floats  # (streams, symbols, dim)

    def quantize_frames(self, frames: Floats) -> Floats:
        """Symbol indices, as float32 like all frames. Shape (frame_count, stream_count)."""
        streams = np.split(frames, len(self.codes), axis=1)
        return np.stack(
            [*map(find_nearest_codes, streams, self.codes, strict=False)], axis=1, dtype=np.float32, casting="unsafe"
        )

    @cached_property
    def smoothing_matrix(self) -> Floats:
        """Shape (stream_count, symbol_count, symbol_count). Column l is a distribution over the neighbors of code l."""
        products = self.codes @ self.codes.transpose(0, 2, 1)
        squared_norms = np.einsum("nii->ni", products)
        distances = np.maximum(squared_norms[:, :, None] + squared_norms[:, None, :] - 2 * products, 1e-9)
        np.einsum("nii->ni", distances)[:] = np.inf
        min_distances = distances.min(axis=1, keepdims=True)
        weights: Floats = np.exp(np.maximum((1 - distances / min_distances) / SMOOTHING_KERNEL_WIDTH, -30))
        weights /= weights.sum(axis=1, keepdims=True)
        return weights


@dataclass(frozen=True)
class DiscreteEmissions:
    """A vector quantizer followed by symbol probability tables."""

    emission_type: ClassVar[EmissionType] = "discrete"

    quantizer: Quantizer
    tables: SymbolTables

    @property
    def pdf_count(self) -> int:
        return self.tables.pdf_count

    def score_frames(self, frames: Floats, pdfs: Ints | None = None) -> Floats:
        return self.tables.score_frames(self.quantizer.quantize_frames(frames), pdfs)

    def accumulate_stats(self, frames: Floats, occupancy: Occupancy) -> Doubles:
        return self.tables.accumulate_stats(self.quantizer.quantize_frames(frames), occupancy)


def estimate_tables(counts: Doubles, quantizer: Quantizer, prior_count: float) -> SymbolTables:
    """M step. Each pdf is smoothed toward the neighbors of its symbols, with a weight of `prior_count` frames."""
    symbol_count = counts.shape[1]
    floored_counts = (counts + 1e-6).astype(np.float32)
    pdf_totals = floored_counts.sum(axis=1, keepdims=True)
    smoothed = (floored_counts + prior_count * (quantizer.smoothing_matrix @ floored_counts) / pdf_totals) / (
        pdf_totals + prior_count
    )
    return SymbolTables(np.log((1 - UNIFORM_WEIGHT) * smoothed + UNIFORM_WEIGHT / symbol_count, dtype=np.float32))


@kernel
def _look_up_scores(frames: Floats, log_probs: Floats, pdfs: Ints, scores: Floats) -> None:
    stream_weight = np.float32(1 / len(log_probs))
    for t in range(len(frames)):
        frame_scores = scores[t]
        for stream in range(len(log_probs)):
            table = log_probs[stream, int(frames[t, stream])]
            for column in range(len(pdfs)):
                frame_scores[column] += stream_weight * table[pdfs[column]]


@kernel
def _count_symbols(frames: Floats, occupancy: Occupancy, counts: Doubles) -> None:
    for entry in range(len(occupancy.frame)):
        for stream in range(len(counts)):
            symbol = int(frames[occupancy.frame[entry], stream])
            counts[stream, symbol, occupancy.column[entry]] += occupancy.weight[entry]
