"""Perturbed copies for GMM and codebook training, at any sample rate: other speakers, microphones and backgrounds."""

import numpy as np

from malgwi.audio.io import Audio
from malgwi.augmentation.level import compute_noise_gain, compute_peak_power, split_windows
from malgwi.augmentation.noise import generate_lowpass_noise
from malgwi.augmentation.spectrum import sample_gain_curve
from malgwi.augmentation.speed import choose_fft_size, sample_stretched_size, stretch_spectrum

CROP_THRESHOLD_DB = (15.0, 35.0)  # below the highest-energy 10 ms frame


def perturb_audio(
    audio: Audio, rng: np.random.Generator, color_db: float, snr_db: tuple[float, float], max_pause_seconds: float
) -> Audio:
    """Apply speed perturbation, random equalization, padding up to `max_pause_seconds` per side, and colored noise."""
    left_padding, right_padding = (rng.uniform(0, max_pause_seconds, 2) * audio.rate).astype(int).tolist()
    length = left_padding + len(audio.samples) + right_padding
    fft_size = choose_fft_size(length)
    padded = np.zeros(fft_size, np.float32)
    padded[left_padding : length - right_padding] = audio.samples - audio.samples.mean()

    stretched_size = sample_stretched_size(fft_size, rng)
    spectrum = np.fft.rfft(padded, norm="forward")
    spectrum *= sample_gain_curve(rng, len(spectrum), color_db, slope_db=0)
    speech = stretch_spectrum(spectrum, stretched_size)[: length * stretched_size // fft_size]

    noise = generate_lowpass_noise(rng, stretched_size)
    gain = compute_noise_gain(compute_peak_power(speech, audio.rate // 10), np.mean(noise**2), rng.uniform(*snr_db))
    mixed = (speech + np.float32(gain) * noise[: len(speech)]) * np.float32(stretched_size**0.5)
    return Audio(mixed.astype(np.float32, copy=False), audio.rate)


def crop_tightly(audio: Audio, rng: np.random.Generator) -> Audio:
    """Remove the pauses and low-energy edges, as an aggressive VAD or manual cut would."""
    hop = min(audio.rate // 100, len(audio.samples))
    powers = split_windows(audio.samples, hop).var(axis=1)
    active_frames = np.flatnonzero(powers >= powers.max() * 10 ** (-rng.uniform(*CROP_THRESHOLD_DB) / 10))
    return Audio(audio.samples[max(0, active_frames[0] - 2) * hop : (active_frames[-1] + 4) * hop], audio.rate)
