"""Linear prediction by the autocorrelation method, and LPC cepstra."""

import numpy as np

from malgwi.core.types import Doubles, Floats
from malgwi.features.mfcc import ENERGY_BAND_HZ, hertz_to_mel
from malgwi.features.normalization import LOOK_AHEAD
from malgwi.features.spectrum import SpectrumAnalyzer
from malgwi.numerics.jit import inlined, kernel

LPC_TYPES = ("lpc", "lpcc", "weighted-lpcc", "mel-lpcc")
WINDOW_SECONDS = 0.03
ORDER = 12
LPC_DIM = 1 + ORDER  # the log gain comes first
CEPSTRUM_LENGTH = 40  # terms; each mel-warped term depends on many linear ones
NOISE_FLOOR = 1e-4  # relative to the speech level; added as white noise to keep the recursion well conditioned
MIN_PREDICTION_ERROR = 1e-6  # relative to the frame's energy; anything smaller is rounding error


class Lpc:
    """LPC extractor. Its power features are the autocorrelation and the telephone-band energy.

    The statics of `lpc_types` are concatenated.
    """

    look_ahead = LOOK_AHEAD

    def __init__(self, lpc_types: tuple[str, ...], sample_rate: int) -> None:
        self.dim = LPC_DIM * len(lpc_types)
        window_length = int(WINDOW_SECONDS * sample_rate)
        fft_size = 1 << (window_length + ORDER - 1).bit_length()  # so that no lag wraps around
        hertz = np.fft.rfftfreq(fft_size, 1 / sample_rate)
        lag_weights = np.cos(2 * np.pi * np.outer(np.arange(1 + ORDER), hertz / sample_rate))
        weights = np.vstack([lag_weights, (hertz > ENERGY_BAND_HZ[0]) & (hertz < ENERGY_BAND_HZ[1])]) / fft_size
        weights[:, 1:-1] *= 2  # these bins also represent the negative frequencies
        self.spectrum_analyzer = SpectrumAnalyzer(
            sample_rate, np.hamming(window_length).astype(np.float32), weights.astype(np.float32)
        )
        self.energy_weights, self.floor = np.zeros((2, len(weights)), np.float32)
        self.energy_weights[-1], self.floor[0] = 1, NOISE_FLOOR
        self._transform = np.hstack([_build_output_transform(lpc_type, sample_rate) for lpc_type in lpc_types])

    def compute_statics(self, power_features: Floats) -> Floats:
        terms = np.empty((len(power_features), len(self._transform)))
        _compute_lpc_terms(power_features, terms)
        return (terms @ self._transform).astype(np.float32)


def fit_mel_warp(sample_rate: int) -> float:
    """The coefficient of the all-pass filter whose phase is closest to the mel scale."""
    angles, candidates = np.linspace(0, np.pi, 100), np.arange(0, 0.9, 0.005)[:, None]
    phases = angles + 2 * np.arctan2(candidates * np.sin(angles), 1 - candidates * np.cos(angles))
    target_phases = np.pi * hertz_to_mel(angles / np.pi * sample_rate / 2) / hertz_to_mel(sample_rate / 2)
    return float(candidates[((phases - target_phases) ** 2).sum(axis=1).argmin(), 0])


def _build_output_transform(lpc_type: str, sample_rate: int) -> Doubles:
    """(terms, LPC_DIM): each LPC type is a linear function of the log gain, the predictor and the cepstrum."""
    terms = np.eye(LPC_DIM + CEPSTRUM_LENGTH)
    cepstrum, order = terms[:, LPC_DIM:], np.arange(1, ORDER + 1)
    match lpc_type:
        case "lpc":
            coefficients = terms[:, 1:LPC_DIM]
        case "lpcc":
            coefficients = cepstrum[:, :ORDER]
        case "weighted-lpcc":
            coefficients = cepstrum[:, :ORDER] * (1 + ORDER / 2 * np.sin(np.pi * order / ORDER))
        case _:
            coefficients = cepstrum @ _build_warping_matrix(fit_mel_warp(sample_rate))
    return np.column_stack([terms[:, 0], coefficients])


def _build_warping_matrix(warp: float) -> Doubles:
    """(CEPSTRUM_LENGTH, ORDER): the bilinear transform of a cepstrum, by Oppenheim and Johnson's recursion."""
    warped = np.zeros((1 + CEPSTRUM_LENGTH, 1 + ORDER))  # row n is the transform of term n alone
    warped[0, 0] = 1
    for term in range(1, 1 + CEPSTRUM_LENGTH):
        previous_row, row = warped[term - 1], warped[term]
        row[0], row[1] = warp * previous_row[0], (1 - warp**2) * previous_row[0] + warp * previous_row[1]
        for index in range(2, 1 + ORDER):
            row[index] = previous_row[index - 1] + warp * (previous_row[index] - row[index - 1])
    return warped[1:, 1:]


@kernel
def _compute_lpc_terms(power_features: Floats, terms: Doubles) -> None:
    for t in range(len(power_features)):
        predictor = terms[t, 1:LPC_DIM]
        terms[t, 0] = 0.5 * np.log(_solve_levinson_durbin(power_features[t], predictor))
        _lpc_to_cepstrum(predictor, terms[t, LPC_DIM:])


@inlined
def _solve_levinson_durbin(autocorrelation: Floats, predictor: Doubles) -> float:
    """Write the a of x[n] ≈ Σ a[k] · x[n - 1 - k] to `predictor`, and return the prediction error."""
    error = np.float64(autocorrelation[0])
    for order in range(ORDER):
        residual = np.float64(autocorrelation[order + 1])
        for k in range(order):
            residual -= predictor[k] * autocorrelation[order - k]
        reflection = residual / error
        if error * (1 - reflection**2) < MIN_PREDICTION_ERROR * autocorrelation[0]:
            reflection = np.float64(0)
        for k in range((order + 1) // 2):
            low, high = predictor[k], predictor[order - 1 - k]
            predictor[k], predictor[order - 1 - k] = low - reflection * high, high - reflection * low
        predictor[order] = reflection
        error *= 1 - reflection**2
    return error


@inlined
def _lpc_to_cepstrum(predictor: Doubles, cepstrum: Doubles) -> None:
    """Write the cepstral terms from c[1] to `cepstrum`. The recursion runs on n · c[n], which needs no division."""
    for n in range(CEPSTRUM_LENGTH):
        total = (n + 1) * predictor[n] if n < ORDER else 0.0
        for k in range(min(n, ORDER)):
            total += predictor[k] * cepstrum[n - 1 - k]
        cepstrum[n] = total
    for n in range(CEPSTRUM_LENGTH):
        cepstrum[n] /= n + 1
