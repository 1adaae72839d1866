"""Signal levels, decibel conversion, and mixing at a signal-to-noise ratio (SNR)."""

from typing import overload

import numpy as np

from malgwi.core.types import Doubles, Floats

LEVEL_WINDOW_SAMPLES = 2048  # 128 ms at 16 kHz
MIN_NOISE_POWER = 1e-12  # keeps the gain of a silent noise finite


@overload
def db_to_amplitude(level_db: float) -> float: ...
@overload
def db_to_amplitude(level_db: Doubles) -> Doubles: ...
def db_to_amplitude(level_db: float | Doubles) -> float | Doubles:
    return 10 ** (level_db / 20)


def split_windows(samples: Floats, window_size: int) -> Floats:
    """Return the complete, non-overlapping windows. Shape (window_count, min(window_size, len(samples)))."""
    window_size = min(window_size, len(samples))
    return samples[: len(samples) // window_size * window_size].reshape(-1, window_size)


def compute_window_powers(samples: Floats, window_size: int) -> Floats:
    """Return the mean square of each window. Shape (window_count,)."""
    return np.asarray((split_windows(samples, window_size) ** 2).mean(axis=1))


def compute_peak_power(samples: Floats, window_size: int) -> float:
    """Return the mean square of the highest-power window."""
    return float(compute_window_powers(samples, window_size).max())


def compute_peak_rms(samples: Floats) -> np.float32:
    """Return the RMS of the highest-power window of LEVEL_WINDOW_SAMPLES. It is positive even for silence.

    The summation order differs from that of `compute_peak_power`, and seeded trainings depend on both roundings.
    """
    windows = split_windows(samples, LEVEL_WINDOW_SAMPLES)
    return np.float32(np.sqrt(np.einsum("ij,ij->i", windows, windows).max() / windows.shape[1]) + 1e-9)


def compute_peak_energy(frame_energies: Floats, window_frames: int) -> np.float32:
    """Return the maximum of the moving average of `frame_energies`. It is positive even for silence."""
    return np.float32(max(np.convolve(frame_energies, np.ones(window_frames) / window_frames).max(), 1e-20))


def compute_noise_gain(signal_power: float, noise_power: float | np.floating, snr_db: float) -> float:
    """Return the amplitude gain that puts a noise of `noise_power` at `snr_db` below `signal_power`."""
    return float(np.sqrt(signal_power / noise_power) * db_to_amplitude(-snr_db))


def mix_at_snr(signal: Floats, noise: Floats, snr_db: float, window_size: int) -> Floats:
    """Add `noise` to a `signal` of equal length. `snr_db` compares the highest-power window of each."""
    noise_power = max(compute_peak_power(noise, window_size), MIN_NOISE_POWER)
    return signal + np.float32(compute_noise_gain(compute_peak_power(signal, window_size), noise_power, snr_db)) * noise
