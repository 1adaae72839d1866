"""Short-time power spectra, summed into bands. Framing follows Kaldi's conventions."""

from typing import NamedTuple

import numpy as np

from malgwi.core.types import Floats, Ints
from malgwi.numerics.jit import kernel

FRAME_RATE = 100  # frames per second
PRE_EMPHASIS = 0.97
BLOCK_FRAMES = 128  # a block of spectra fits in the CPU cache


class BandWeights(NamedTuple):
    """Weighted sums over the power spectrum. Each skips the bins where its weights are zero."""

    weights: Floats  # (bands, bins)
    start_bins: Ints  # (bands,)
    stop_bins: Ints  # (bands,) exclusive


class SpectrumAnalyzer:
    """Computes linear functions of each frame's power spectrum, such as mel band energies or an autocorrelation."""

    def __init__(self, sample_rate: int, window: Floats, weights: Floats, preemphasis: float = PRE_EMPHASIS) -> None:
        self.window, self._preemphasis = window, np.float32(preemphasis)
        self.hop = sample_rate // FRAME_RATE
        self.fft_size = 2 * (weights.shape[1] - 1)
        is_nonzero = weights != 0
        start_bins, stop_bins = is_nonzero.argmax(axis=1), is_nonzero.shape[1] - is_nonzero[:, ::-1].argmax(axis=1)
        # The FFT below divides by its size.
        self.bands = BandWeights(
            np.float32(self.fft_size**2) * weights, start_bins.astype(np.int32), stop_bins.astype(np.int32)
        )

    def compute_power_features(self, samples: Floats) -> Floats:
        """(frames, bands), for each complete frame of `samples`."""
        frame_count = max(0, 1 + (len(samples) - len(self.window)) // self.hop)
        power_features = np.empty((frame_count, len(self.bands.weights)), np.float32)
        for start in range(0, frame_count, BLOCK_FRAMES):
            block = power_features[start : start + BLOCK_FRAMES]
            windowed = np.empty((len(block), self.fft_size), np.float32)
            _extract_windows(samples[start * self.hop :], self.hop, self._preemphasis, self.window, windowed)
            # With its default norm, NumPy transforms float32 in double precision, seven times as slowly.
            spectra = np.fft.rfft(windowed, norm="forward")
            _sum_bands(spectra.view(np.float32), self.bands, windowed[0], block)
        return power_features


@kernel
def _extract_windows(samples: Floats, hop: int, preemphasis: np.float32, window: Floats, frames: Floats) -> None:
    """Remove each frame's DC offset, then apply pre-emphasis, the window and zero padding."""
    window_length = len(window)
    for t in range(len(frames)):
        segment, frame = samples[t * hop : t * hop + window_length], frames[t]
        total = np.float32(0)
        for i in range(window_length):
            total += segment[i]
        dc_offset = (np.float32(1) - preemphasis) * total / np.float32(window_length)
        frame[0] = (segment[0] - preemphasis * segment[0] - dc_offset) * window[0]
        for i in range(window_length - 1):
            frame[i + 1] = (segment[i + 1] - preemphasis * segment[i] - dc_offset) * window[i + 1]
        padding = frame[window_length:]
        for i in range(len(padding)):
            padding[i] = 0


@kernel
def _sum_bands(spectra: Floats, bands: BandWeights, power: Floats, power_features: Floats) -> None:
    """`spectra` interleaves real and imaginary parts; `power` is scratch space."""
    for t in range(len(spectra)):
        spectrum = spectra[t]
        for i in range(len(spectrum) // 2):
            power[i] = spectrum[2 * i] * spectrum[2 * i] + spectrum[2 * i + 1] * spectrum[2 * i + 1]
        for band in range(len(bands.start_bins)):
            start_bin, stop_bin = bands.start_bins[band], bands.stop_bins[band]
            weights, bins = bands.weights[band, start_bin:stop_bin], power[start_bin:stop_bin]
            total = np.float32(0)
            for i in range(len(weights)):
                total += weights[i] * bins[i]
            power_features[t, band] = total
