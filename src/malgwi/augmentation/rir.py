"""Synthetic room impulse responses (RIRs), at 16 kHz."""

import numpy as np
from numpy.random import Generator

from malgwi.audio.resampling import WIDEBAND_RATE as RATE
from malgwi.augmentation.level import db_to_amplitude
from malgwi.augmentation.spectrum import apply_frequency_response, compute_bin_frequencies
from malgwi.core.types import Floats

RT60_DECAY = np.log(1000)  # the amplitude falls by 60 dB in one reverberation time


def generate_rir(rng: Generator) -> Floats:
    """Return a unit-energy RIR: direct path, early reflections, and a tail whose high band decays faster."""
    rt60 = np.exp(rng.uniform(np.log(0.15), np.log(0.9)))  # seconds
    times = np.arange(int(0.7 * rt60 * RATE)) / RATE
    white_noise = rng.normal(size=len(times))
    low_band = apply_frequency_response(white_noise, 1 / (1 + (compute_bin_frequencies(len(times)) / 2000) ** 2))
    tail = low_band * np.exp(-RT60_DECAY * times / rt60)
    tail += (white_noise - low_band) * np.exp(-RT60_DECAY * times / (rt60 * rng.uniform(0.4, 1)))
    tail *= np.minimum(1, times / rng.uniform(0.005, 0.03))
    reflection_indices = rng.integers(20, RATE // 30, rng.integers(3, 12))
    tail[reflection_indices] += rng.normal(size=len(reflection_indices)) * 0.2 * np.linalg.norm(tail)
    tail[0] = np.linalg.norm(tail) * db_to_amplitude(rng.uniform(-6, 15))
    return np.asarray(tail / np.linalg.norm(tail), np.float32)
