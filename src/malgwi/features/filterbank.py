"""Log mel filterbank features for the TDNN and for Whisper."""

import numpy as np

from malgwi.core.types import Doubles, Floats
from malgwi.features.mfcc import MelFilterbank
from malgwi.features.spectrum import SpectrumAnalyzer

FBANK_BAND_COUNT = 48
ENERGY_FLOOR = 1e-6  # relative to the speech level
WHISPER_WINDOW = 400  # samples at 16 kHz, and the size of its FFT
SLANEY_STEP = np.log(6.4) / 27  # log frequency per mel above 1 kHz; the 15 mels below it are linear


class Filterbank(MelFilterbank):
    dim = FBANK_BAND_COUNT
    look_ahead = 10  # a network tolerates an onset that is scaled too high, and needs low latency

    def __init__(self, sample_rate: int) -> None:
        super().__init__(sample_rate, FBANK_BAND_COUNT, ENERGY_FLOOR)

    def compute_statics(self, power_features: Floats) -> Floats:
        return np.log(power_features)


class WhisperFilterbank(MelFilterbank):
    """A Hann window with no pre-emphasis, and triangles of equal area on Slaney's mel scale."""

    def __init__(self, band_count: int, sample_rate: int) -> None:
        super().__init__(sample_rate, band_count, ENERGY_FLOOR)
        self.dim = band_count
        edges = _slaney_mel_to_hertz(np.linspace(0, 15 + np.log(8) / SLANEY_STEP, band_count + 2))
        bins = np.fft.rfftfreq(WHISPER_WINDOW, 1 / sample_rate)
        corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
        triangles = np.array(
            [
                np.interp(bins, corner_hertz, [0, 2 / (corner_hertz[2] - corner_hertz[0]), 0])
                for corner_hertz in corners
            ],
            np.float32,
        )
        window = np.hanning(WHISPER_WINDOW + 1)[:-1].astype(np.float32)
        self.spectrum_analyzer = SpectrumAnalyzer(sample_rate, window, triangles, preemphasis=0.0)
        self.center_frequencies = edges[1:-1]
        # The weights approximate pre-emphasis, so that hum is attenuated as in the other extractors.
        self.energy_weights = self.compute_vowel_band_mask() * (self.center_frequencies / 1000).astype(np.float32) ** 2

    def compute_statics(self, power_features: Floats) -> Floats:
        return np.log(power_features)


def _slaney_mel_to_hertz(mels: Doubles) -> Doubles:
    return np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(SLANEY_STEP * (mels - 15)))
