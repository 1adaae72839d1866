"""Filtering in the frequency domain."""

import numpy as np
from numpy.random import Generator

from malgwi.audio.resampling import WIDEBAND_RATE
from malgwi.augmentation.level import db_to_amplitude
from malgwi.core.types import Doubles, Floats

EQUALIZER_KNOTS = 6


def compute_bin_frequencies(sample_count: int) -> Doubles:
    """Return the frequency in Hz of each real-FFT bin of `sample_count` samples at 16 kHz."""
    return np.asarray(np.fft.rfftfreq(sample_count, 1 / WIDEBAND_RATE), np.float64)


def apply_frequency_response(waveform: Doubles, gains: Doubles) -> Doubles:
    """Apply a circular, zero-phase filter. `gains` has one amplitude for each real-FFT bin of `waveform`."""
    return np.fft.irfft(np.fft.rfft(waveform) * gains, len(waveform))


def sample_gain_curve(rng: Generator, bin_count: int, std_db: float, slope_db: float) -> Floats:
    """Return a smooth random gain for each frequency bin, with more detail at low frequencies."""
    gains_db = rng.normal(0, std_db, EQUALIZER_KNOTS) + np.linspace(0, slope_db, EQUALIZER_KNOTS)
    knots = np.linspace(0, 1, EQUALIZER_KNOTS) ** 2 * bin_count
    return np.interp(np.arange(bin_count), knots, db_to_amplitude(gains_db)).astype(np.float32)
