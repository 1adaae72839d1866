"""Speed perturbation, which changes tempo and pitch together."""

import numpy as np
import soxr
from numpy.random import Generator
from numpy.typing import NDArray

from malgwi.audio.resampling import WIDEBAND_RATE
from malgwi.core.types import Floats

STRETCH_DENOMINATOR = 64
# Length of a copy in 64ths of the original's. Small prime factors keep the FFT fast.
STRETCH_FACTORS = (56, 60, 63, 64, 66, 70, 72)


def resample_to_wideband(samples: Floats, rate: float) -> Floats:
    """Resample from `rate` to 16 kHz. A `rate` above the true one raises the speed and pitch."""
    return np.asarray(soxr.resample(samples, round(rate, -1), WIDEBAND_RATE, "MQ"), np.float32)


def choose_fft_size(sample_count: int) -> int:
    """Return a multiple of STRETCH_DENOMINATOR, at least `sample_count`, that has only small prime factors."""
    step = max(STRETCH_DENOMINATOR, (1 << sample_count.bit_length()) // 8)
    return -(-sample_count // step) * step


def sample_stretched_size(fft_size: int, rng: Generator) -> int:
    return fft_size // STRETCH_DENOMINATOR * int(rng.choice(STRETCH_FACTORS))


def stretch_spectrum(spectrum: NDArray[np.complexfloating], stretched_size: int) -> Floats:
    """Invert a real FFT to `stretched_size` samples, which resamples it. The scaling is 1 / sqrt(`stretched_size`)."""
    return np.asarray(np.fft.irfft(spectrum, stretched_size, norm="ortho"), np.float32)
