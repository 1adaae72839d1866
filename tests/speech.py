"""Helpers that build test audio from real recordings."""

import shutil

import numpy as np
import soxr

from malgwi.audio.io import read_audio

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
RATE = 8_000  # sample rate of the digit corpus, in Hz


def get_digit_path(corpora, word, speaker="jackson"):
    return corpora / f"fsdd/audio/{speaker}/{DIGITS.index(word)}_0.flac"


def concatenate_digits(corpora, *parts):
    """Concatenate `parts`, each a digit's name or a pause in seconds, and add low-level white noise."""
    samples = np.concatenate(
        [
            read_audio(get_digit_path(corpora, part)).samples if isinstance(part, str) else np.zeros(round(part * RATE))
            for part in parts
        ]
    )
    return np.float32(samples + np.random.default_rng(0).normal(0, 3e-4, len(samples)))


def resample_with_soxr(audio, rate):
    return soxr.resample(audio.samples, audio.rate, rate)


def get_top_hypothesis_text(result):
    return result.alternatives[0].text if result.alternatives else ""


def compute_top1_accuracy(results, recordings):
    """The fraction of `results` whose best hypothesis equals the reference, regardless of the decision."""
    return np.mean(
        [
            get_top_hypothesis_text(result) == recording.text
            for result, recording in zip(results, recordings, strict=True)
        ]
    )


def encode_pcm16(samples):
    return np.round(32767 * samples).astype("<i2").tobytes()


def copy_digit_recordings(corpora, directory):
    """Copy six recordings each of three digits by one speaker into `directory`, with a subdirectory for each word."""
    for digit, word in enumerate(("zero", "one", "two")):
        (directory / word).mkdir(parents=True)
        for recording_index in range(10, 16):
            shutil.copy(
                corpora / f"fsdd/audio/jackson/{digit}_{recording_index}.flac",
                directory / word / f"{recording_index}.flac",
            )
