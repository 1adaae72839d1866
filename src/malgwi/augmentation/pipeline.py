"""Waveform augmentation: gain drift, low-pass filtering, reverberation, noise, narrowband channels and clipping."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.random import Generator
from scipy.signal import butter, oaconvolve, sosfilt

from malgwi.audio.resampling import TELEPHONE_RATE
from malgwi.audio.resampling import WIDEBAND_RATE as RATE
from malgwi.augmentation.level import LEVEL_WINDOW_SAMPLES, compute_peak_rms, db_to_amplitude
from malgwi.augmentation.noise import NOISE_SAMPLES, generate_noise, loop_segment
from malgwi.augmentation.rir import generate_rir
from malgwi.augmentation.speed import resample_to_wideband
from malgwi.core.errors import AudioError
from malgwi.core.types import Floats
from malgwi.corpus.recording import Recording

RIR_COUNT, NOISE_COUNT, BABBLE_COUNT, VOCALIZATION_COUNT = 200, 160, 30, 25
MAX_RECORDED_SEGMENTS = 400  # of the user's noise recordings
# Per-example probabilities.
GAIN_DRIFT_PROB = 0.35
LOWPASS_PROB = 0.25
REVERB_PROB = 0.55
NOISE_PROB = 0.8
NARROWBAND_PROB = 0.12
CLIPPING_PROB = 0.04
GAIN_DRIFT_DB, GAIN_KNOTS_PER_SECOND = 4.0, 3
LOWPASS_CUTOFF_HZ = (1000, 5000)
VOCALIZATION_SPEEDS, VOCALIZATION_SECONDS = (0.45, 0.6, 0.75, 1.4, 1.7, 2.2), (0.3, 1.5)
RECORDED_NOISE_PROB = 0.25  # applies if the user supplied noise recordings
SECOND_NOISE_PROB = 0.25  # probability of mixing in a further noise


@dataclass(frozen=True)
class Augmenter:
    rirs: list[Floats]
    noises: list[Floats]  # synthetic noises, and babble and vocalizations derived from the training speech
    recorded_noises: list[Floats]
    min_snr_db: float

    @classmethod
    def from_recordings(
        cls, speech: Sequence[Recording], noise_recordings: Sequence[Recording], min_snr_db: float, seed: int
    ) -> Augmenter:
        rng = np.random.default_rng(seed)
        rirs = [generate_rir(rng) for _ in range(RIR_COUNT)]
        generated_noises = [generate_noise(rng) for _ in range(NOISE_COUNT)]
        generated_noises += [_generate_babble(speech, rng) for _ in range(BABBLE_COUNT)]
        generated_noises += [_generate_vocalizations(speech, rng) for _ in range(VOCALIZATION_COUNT)]
        return cls(
            rirs, generated_noises, list(_read_noise_segments(noise_recordings[:MAX_RECORDED_SEGMENTS])), min_snr_db
        )

    def augment_speech(self, speech: Floats, rng: Generator) -> Floats:
        """Apply a random subset of the augmentations to 16 kHz `speech`. The length does not change."""
        if rng.random() < GAIN_DRIFT_PROB:  # read speech has a steady level, but spoken commands often fade
            gains = db_to_amplitude(rng.normal(0, GAIN_DRIFT_DB, 2 + GAIN_KNOTS_PER_SECOND * len(speech) // RATE))
            knots = np.linspace(0, len(speech), len(gains))
            speech = speech * np.interp(np.arange(len(speech)), knots, gains).astype(np.float32)
        if rng.random() < LOWPASS_PROB:  # a speaker facing away loses high frequencies, but the noise does not
            lowpass = butter(rng.integers(1, 4), rng.uniform(*LOWPASS_CUTOFF_HZ), fs=RATE, output="sos")
            speech = sosfilt(lowpass.astype(np.float32), speech)
        if rng.random() < REVERB_PROB:
            speech = oaconvolve(speech, self.rirs[rng.integers(len(self.rirs))])[: len(speech)]
        waveform = speech / compute_peak_rms(speech)
        if rng.random() < NOISE_PROB:
            snr_db = rng.triangular(self.min_snr_db, self.min_snr_db + 8, 40)
            waveform += self.sample_noise(len(waveform), rng) * np.float32(db_to_amplitude(-snr_db))
        return simulate_channel(waveform, rng)

    def sample_noise(self, sample_count: int, rng: Generator) -> Floats:
        """Return `sample_count` samples of a random noise, normalized to a peak RMS of 1."""
        if self.recorded_noises and rng.random() < RECORDED_NOISE_PROB:
            source = resample_to_wideband(
                self.recorded_noises[rng.integers(len(self.recorded_noises))], RATE * rng.uniform(0.7, 1.4)
            )
        else:
            source = self.noises[rng.integers(len(self.noises))]
        waveform = loop_segment(source, -int(rng.integers(len(source))), sample_count)
        if rng.random() < SECOND_NOISE_PROB:
            waveform += (
                self.sample_noise(sample_count, rng) * compute_peak_rms(waveform) * np.float32(rng.uniform(0.2, 1))
            )
        return waveform / compute_peak_rms(waveform)


def simulate_channel(waveform: Floats, rng: Generator) -> Floats:
    """Apply a random gain, occasional telephone bandwidth and clipping, and 16-bit quantization."""
    if rng.random() < NARROWBAND_PROB:
        narrowband = soxr.resample(soxr.resample(waveform, RATE, TELEPHONE_RATE), TELEPHONE_RATE, RATE)
        waveform = np.resize(narrowband, len(waveform))
    peak_db = rng.uniform(0, 12) if rng.random() < CLIPPING_PROB else rng.uniform(-40, 0)
    waveform = waveform * np.float32(32768 * db_to_amplitude(peak_db) / max(float(np.abs(waveform).max()), 1e-9))
    return np.asarray(waveform.round().clip(-32768, 32767) / np.float32(32768), np.float32)


def _generate_babble(speech: Sequence[Recording], rng: Generator) -> Floats:
    """Mix enough talkers that none is intelligible."""
    waveform = np.zeros(NOISE_SAMPLES, np.float32)
    for _ in range(rng.integers(5, 16)):
        audio = speech[int(rng.integers(len(speech)))].read()
        source = resample_to_wideband(audio.samples[: 8 * audio.rate], audio.rate * rng.uniform(0.85, 1.15))
        waveform += np.roll(np.resize(source / compute_peak_rms(source), NOISE_SAMPLES), rng.integers(NOISE_SAMPLES))
    return waveform


def _generate_vocalizations(speech: Sequence[Recording], rng: Generator) -> Floats:
    """Imitate nonverbal vocalizations (pets, babies) with reversed, strongly pitch-shifted speech fragments."""
    waveform = rng.normal(0, 0.003, 2 * NOISE_SAMPLES).astype(np.float32)
    for _ in range(rng.integers(3, 8)):
        audio = speech[int(rng.integers(len(speech)))].read()
        source = resample_to_wideband(
            audio.samples[: 8 * audio.rate][::-1], audio.rate * rng.choice(VOCALIZATION_SPEEDS)
        )
        length = min(len(source), int(rng.uniform(*VOCALIZATION_SECONDS) * RATE))
        start, offset = rng.integers(len(source) - length + 1), rng.integers(NOISE_SAMPLES)
        waveform[offset : offset + length] += (
            source[start : start + length] * np.hanning(length) ** 0.5 / compute_peak_rms(source)
        )
    return waveform[:NOISE_SAMPLES].copy()


def _read_noise_segments(noises: Sequence[Recording]) -> Iterable[Floats]:
    for recording in noises:
        with suppress(AudioError):  # already reported by the recipe that trained the aligner
            audio = recording.read()
            waveform = resample_to_wideband(
                audio.samples[: MAX_RECORDED_SEGMENTS // len(noises) * 8 * audio.rate], audio.rate
            )
            if len(waveform) >= LEVEL_WINDOW_SAMPLES:
                yield from np.array_split(waveform, -(-len(waveform) // NOISE_SAMPLES))
