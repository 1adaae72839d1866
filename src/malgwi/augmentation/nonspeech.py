"""Synthetic non-speech audio that a recognizer should reject: melodies, beeps, knocks and noise bursts."""

import numpy as np

from malgwi.audio.io import Audio
from malgwi.augmentation.level import db_to_amplitude
from malgwi.augmentation.noise import generate_colored_noise
from malgwi.augmentation.tones import sum_sinusoids
from malgwi.core.types import Doubles

HARMONIC_COUNT = 12
SNR_RANGE_DB = (25.0, 70.0)  # level of the noise floor below the event's peak


def synthesize_nonspeech(rng: np.random.Generator, rate: int) -> Audio:
    """One to six tones or noise bursts over a low noise floor, so that an energy VAD marks them as speech."""
    synthesize, event_count = (_synthesize_tone, _synthesize_noise_burst)[rng.integers(2)], rng.choice([1, 1, 2, 3, 6])
    parts = [np.zeros(int(rng.uniform(0.1, 0.4) * rate))]
    for _ in range(event_count):
        times = np.arange(int(rng.uniform(0.08, 0.9 / event_count**0.5) * rate)) / rate
        attack_seconds, decay_seconds = np.exp(rng.uniform(np.log([0.002, 0.03]), np.log([0.1, 2.0])))
        samples = synthesize(rng, times, rate) * -np.expm1(-times / attack_seconds) * np.exp(-times / decay_seconds)
        parts += [samples / np.abs(samples).max(), np.zeros(int(rng.choice([0, 0.03, 0.15]) * rate))]
    samples = np.concatenate([*parts, parts[0]])
    samples += rng.standard_normal(len(samples)) * db_to_amplitude(-rng.uniform(*SNR_RANGE_DB))
    return Audio((samples * rng.uniform(0.02, 0.5)).astype(np.float32), rate)


def _synthesize_tone(rng: np.random.Generator, times: Doubles, rate: int) -> Doubles:
    """A note or a chord with optional vibrato and a random harmonic rolloff."""
    fundamental_hz, rolloff = 80 * 2 ** rng.uniform(0, 3.5), rng.uniform(0.3, 3)
    vibrato_times = times + rng.choice([0, 3e-4]) * np.sin(2 * np.pi * 5.5 * times)
    harmonics = np.arange(1, HARMONIC_COUNT + 1)
    frequencies = np.outer(fundamental_hz * np.array([1, 1.26, 1.5])[: rng.choice([1, 3])], harmonics)
    amplitudes = rng.uniform(0.2, 1, frequencies.shape) * harmonics**-rolloff * (frequencies < rate / 2)
    return sum_sinusoids(2 * np.pi * vibrato_times, frequencies, amplitudes)


def _synthesize_noise_burst(rng: np.random.Generator, times: Doubles, _rate: int) -> Doubles:
    """White noise shaped by a random spectral envelope with a few resonances."""
    fft_size = 1 << len(times).bit_length()
    envelope_db = np.interp(
        np.arange(fft_size // 2 + 1), np.linspace(0, 1, 10) ** 2 * fft_size / 2, rng.normal(0, 12, 10)
    )
    return generate_colored_noise(rng, fft_size, db_to_amplitude(envelope_db))[: len(times)]
