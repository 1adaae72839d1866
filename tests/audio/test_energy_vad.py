import numpy as np
import pytest

from malgwi.audio.energy_vad import EnergyVad


def feed_vad(samples, rate, chunk_count=1):
    vad = EnergyVad(rate, 100)
    for chunk in np.array_split(np.float32(samples), chunk_count):
        vad.feed(chunk)
    return vad


def make_noisy_tone(rate, start, seconds):
    times = np.arange(round(3.5 * rate)) / rate
    tone = np.sin(2 * np.pi * 400 * times) * ((start <= times) & (times < start + seconds))
    return np.random.default_rng(0).normal(0, 0.01, len(times)) + 0.1 * tone


@pytest.mark.parametrize("rate", [1_000, 8_000, 11_025, 48_000])
@pytest.mark.parametrize("chunk_count", [1, 999])
def test_tone_frames_are_speech_and_noise_frames_are_not(rate, chunk_count):
    speech_indices = np.flatnonzero(feed_vad(make_noisy_tone(rate, 2.5, 0.3), rate, chunk_count).detect_speech(0, 350))
    assert (speech_indices[0], speech_indices[-1], len(speech_indices)) == pytest.approx((249, 279, 31), abs=1)


def test_short_transient_is_not_speech():
    assert not feed_vad(make_noisy_tone(8_000, 2.5, 0.02), 8_000).detect_speech(0, 350).any()


def test_recording_shorter_than_min_history_is_all_speech():
    assert feed_vad(np.ones(8_000), 8_000).detect_speech(0, 90).all()
