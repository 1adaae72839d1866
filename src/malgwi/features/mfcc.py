"""Mel-frequency cepstra, as Kaldi defines them."""

import numpy as np
from numpy.typing import ArrayLike

from malgwi.core.types import Doubles, Floats
from malgwi.features.normalization import LOOK_AHEAD
from malgwi.features.spectrum import SpectrumAnalyzer

WINDOW_SECONDS = 0.025
MEL_BANDS = 23
CEPSTRUM_COUNT = 13
LIFTER = 22
MIN_FREQUENCY_HZ = 60.0
MAX_NYQUIST_FRACTION = 0.95  # resamplers and codecs differ above it
ENERGY_BAND_HZ = (150.0, 2500.0)  # contains most vowel energy, and survives a telephone channel
BAND_FLOOR = 3e-5  # relative to the speech level; makes low background noise and digital silence equivalent


def hertz_to_mel(hertz: ArrayLike) -> Doubles:
    return np.asarray(1127.0 * np.log1p(np.asarray(hertz) / 700.0))


class MelFilterbank:
    """Base of the extractors whose power features are mel band energies."""

    look_ahead = LOOK_AHEAD

    def __init__(self, sample_rate: int, band_count: int, floor: float) -> None:
        window_length = int(WINDOW_SECONDS * sample_rate)
        edges = np.linspace(
            hertz_to_mel(MIN_FREQUENCY_HZ), hertz_to_mel(MAX_NYQUIST_FRACTION * sample_rate / 2), band_count + 2
        )
        bins = hertz_to_mel(np.fft.rfftfreq(1 << (window_length - 1).bit_length(), 1 / sample_rate))
        triangles = np.maximum(0, 1 - np.abs(bins - edges[1:-1, None]) / (edges[1] - edges[0]))
        povey_window = np.hanning(window_length) ** 0.85
        self.spectrum_analyzer = SpectrumAnalyzer(
            sample_rate, povey_window.astype(np.float32), triangles.astype(np.float32)
        )
        self.center_frequencies = 700.0 * np.expm1(edges[1:-1] / 1127.0)  # Hz
        self.energy_weights = self.compute_vowel_band_mask()
        self.floor = np.full(band_count, floor, np.float32)

    def compute_vowel_band_mask(self) -> Floats:
        return ((self.center_frequencies > ENERGY_BAND_HZ[0]) & (self.center_frequencies < ENERGY_BAND_HZ[1])).astype(
            np.float32
        )


class Mfcc(MelFilterbank):
    dim = CEPSTRUM_COUNT

    def __init__(self, sample_rate: int) -> None:
        super().__init__(sample_rate, MEL_BANDS, BAND_FLOOR)
        order = np.arange(CEPSTRUM_COUNT)
        cosines = np.cos(np.pi / MEL_BANDS * np.outer(np.arange(MEL_BANDS) + 0.5, order))
        lifter = 1 + LIFTER / 2 * np.sin(np.pi * order / LIFTER)
        self._transform = (cosines * np.sqrt(np.where(order, 2, 1) / MEL_BANDS) * lifter).astype(np.float32)

    def compute_statics(self, power_features: Floats) -> Floats:
        cepstra: Floats = np.log(power_features) @ self._transform
        return cepstra
