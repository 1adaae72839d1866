"""Colored noise, synthetic background noises at 16 kHz, and segments of noise."""

import numpy as np
from numpy.random import Generator

from malgwi.audio.resampling import WIDEBAND_RATE as RATE
from malgwi.augmentation.level import db_to_amplitude
from malgwi.augmentation.spectrum import apply_frequency_response, compute_bin_frequencies, sample_gain_curve
from malgwi.augmentation.tones import synthesize_harmonics
from malgwi.core.types import Doubles, Floats

NOISE_SAMPLES = 8 * RATE


def loop_segment(source: Floats, start: int, length: int) -> Floats:
    """Return a copy of `length` samples or frames from index `start` of `source` repeated end to end."""
    head = source[start % len(source) :][:length]
    remaining_length = length - len(head)
    return np.concatenate([head, np.resize(source[:remaining_length], (remaining_length, *source.shape[1:]))])


def generate_colored_noise(rng: Generator, sample_count: int, gains: Doubles) -> Doubles:
    """Return unit-variance white Gaussian noise filtered by `gains`, one amplitude for each real-FFT bin."""
    return apply_frequency_response(rng.standard_normal(sample_count), gains)


def generate_lowpass_noise(rng: Generator, sample_count: int) -> Floats:
    """Return noise with a random spectrum that falls by up to 30 dB. It is drawn as a float32 spectrum, for speed."""
    bin_count = sample_count // 2 + 1
    white_spectrum = (rng.random(2 * bin_count, np.float32) - np.float32(0.5)).view(np.complex64)
    gains = sample_gain_curve(rng, bin_count, 5, slope_db=rng.uniform(-30, 0))
    return np.asarray(np.fft.irfft(white_spectrum * gains, sample_count, norm="ortho"), np.float32)


def generate_noise(rng: Generator) -> Floats:
    """Return NOISE_SAMPLES of a random type of noise over a stationary noise floor, with a variance near 1."""
    generators = (
        _generate_stationary_noise,
        _generate_stationary_noise,
        _generate_modulated_noise,
        _generate_impulsive_noise,
        _generate_impulsive_noise,
        _generate_hum,
        _generate_music,
        _generate_music,
    )
    waveform = generators[rng.integers(len(generators))](rng)
    waveform = waveform / waveform.std() + _generate_stationary_noise(rng) * db_to_amplitude(rng.uniform(-45, -10))
    return np.asarray(waveform, np.float32)


def _generate_stationary_noise(rng: Generator, sample_count: int = NOISE_SAMPLES) -> Doubles:
    knots = np.geomspace(40, RATE / 2, 12)
    gains_db = rng.normal(0, rng.uniform(1, 8), len(knots)) + np.linspace(0, rng.uniform(-45, 10), len(knots))
    gains = np.interp(compute_bin_frequencies(sample_count), knots, db_to_amplitude(gains_db))
    waveform = generate_colored_noise(rng, sample_count, gains)
    return waveform / float(waveform.std())


def _generate_modulated_noise(rng: Generator) -> Doubles:
    """Amplitude-modulated noise, like wind, traffic, breath and rustling."""
    return sum(
        (
            _generate_stationary_noise(rng) * db_to_amplitude(_sample_modulation(rng, rng.uniform(1, 12)) * 8)
            for _ in range(2)
        ),
        np.zeros(1),
    )


def _generate_impulsive_noise(rng: Generator) -> Doubles:
    """Decaying noise bursts and resonances, like clicks, footsteps and coughs."""
    waveform = np.zeros(2 * NOISE_SAMPLES)
    for _ in range(rng.integers(4, 50)):
        decay = np.exp(rng.uniform(np.log(0.002), np.log(0.15)))
        times = np.arange(1 << int(np.log2(8 * decay * RATE))) / RATE
        ringing = np.sin(2 * np.pi * np.outer(times, rng.uniform(150, 7000, 4))).sum(axis=1)
        carrier = ringing if rng.random() < 0.4 else _generate_stationary_noise(rng, len(times))
        impulse = carrier * np.exp(-times / decay)
        start = rng.integers(NOISE_SAMPLES)
        waveform[start : start + len(impulse)] += impulse * db_to_amplitude(rng.uniform(-20, 0))
    return waveform[:NOISE_SAMPLES]


def _generate_hum(rng: Generator) -> Doubles:
    """Harmonic tones, like motors, mains hum and sirens."""
    pitch = np.exp(rng.uniform(np.log(50), np.log(1500)) + _sample_modulation(rng, 1) * rng.choice([0, 0.01, 0.2]))
    return synthesize_harmonics(rng.random(16) ** 3, pitch)


def _generate_music(rng: Generator) -> Doubles:
    """One to three harmonic instruments on a common beat."""
    waveform, beat_samples = np.zeros(2 * NOISE_SAMPLES), int(rng.uniform(0.12, 0.5) * RATE)
    for _ in range(rng.integers(1, 4)):
        timbre, base_frequency = rng.random(10) * np.arange(1, 11) ** -rng.uniform(0, 2), rng.uniform(60, 500)
        attack, decay, vibrato = rng.uniform(0.003, 0.06), rng.uniform(0.1, 2), rng.choice([0, 0.01])
        start = 0
        while start < NOISE_SAMPLES:
            times = np.arange(beat_samples * rng.integers(1, 5)) / RATE
            pitch = base_frequency * 2 ** (rng.integers(15) / 12) * (1 + vibrato * np.sin(2 * np.pi * 5.5 * times))
            envelope = np.minimum(1, np.minimum(times, times[-1] - times) / attack) * np.exp(-times / decay)
            waveform[start : start + len(times)] += envelope * synthesize_harmonics(timbre, pitch)
            start += len(times)
    return waveform[:NOISE_SAMPLES] + (_generate_impulsive_noise(rng) / 2 if rng.random() < 0.5 else 0)


def _sample_modulation(rng: Generator, knots_per_second: float) -> Doubles:
    knot_count = 2 + int(knots_per_second * NOISE_SAMPLES / RATE)
    return np.interp(np.arange(NOISE_SAMPLES), np.linspace(0, NOISE_SAMPLES, knot_count), rng.normal(size=knot_count))
