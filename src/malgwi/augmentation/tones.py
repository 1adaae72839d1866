"""Additive synthesis of tones."""

import numpy as np
from numpy.typing import NDArray

from malgwi.audio.resampling import WIDEBAND_RATE as RATE
from malgwi.core.types import Doubles, Floats


def sum_sinusoids(
    phases: Floats | Doubles, multiples: NDArray[np.number], amplitudes: Doubles, dtype: type[np.floating] = np.float32
) -> Doubles:
    """Return the sum over k of `amplitudes[k] * sin(multiples[k] * phases)`. Shape (len(phases),).

    The sines are computed in `dtype`; float32 is several times faster than float64.
    """
    return np.asarray(np.sin(np.outer(phases, multiples).astype(dtype, copy=False)) @ amplitudes.ravel())


def synthesize_harmonics(amplitudes: Doubles, pitch_hz: Doubles) -> Doubles:
    """Return a 16 kHz tone with the per-sample fundamental `pitch_hz`. Harmonics that would alias are omitted."""
    orders = np.arange(1, len(amplitudes) + 1, dtype=np.float32)
    phases = (2 * np.pi * (pitch_hz.cumsum() / RATE % 1)).astype(np.float32)
    return sum_sinusoids(phases, orders, amplitudes * (orders * pitch_hz.max() < RATE / 2))
