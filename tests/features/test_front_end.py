from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from malgwi.audio.io import Audio
from malgwi.features.bandwidth import BandPrior, BandwidthExtender
from malgwi.features.front_end import FeatureStream, FrontEnd

FRONT_END = replace(FrontEnd.create_untrained("mfcc", 16_000), prior_frames=50.0)


def make_noise_bursts(rate):
    """1.5 s of noise, amplitude-modulated like syllables."""
    time = np.arange(3 * rate // 2) / rate
    envelope = 1e-3 + np.sin(2 * np.pi * time) ** 8
    return (0.2 * envelope * np.random.default_rng(0).normal(size=len(time))).astype(np.float32)


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100])
@settings(max_examples=15)
@given(fractions=st.lists(st.floats(0, 1), max_size=20))
def test_frames_are_independent_of_chunking(rate, fractions):
    samples, stream = make_noise_bursts(rate), FeatureStream(FRONT_END, rate)
    split_points = sorted([1, 2, *(int(fraction * len(samples)) for fraction in fractions)])
    parts = [stream.feed(chunk) for chunk in np.split(samples, split_points)] + [stream.feed(samples[:0], last=True)]
    frames, is_speech = map(np.concatenate, zip(*parts, strict=True))
    expected = FRONT_END.compute_features(Audio(samples, rate))
    np.testing.assert_allclose(frames, expected.frames, atol=0.02)
    np.testing.assert_array_equal(is_speech, expected.is_speech)


def test_frames_do_not_depend_on_the_gain():
    full_scale, attenuated = (
        FRONT_END.compute_features(Audio(make_noise_bursts(16_000) * np.float32(gain), 16_000)).frames
        for gain in (1, 0.01)
    )
    np.testing.assert_allclose(attenuated, full_scale, atol=0.01)


def test_digital_silence_gives_finite_nonspeech_frames():
    frames, is_speech = FRONT_END.compute_features(Audio(np.zeros(16_000, np.float32), 16_000))
    assert (np.isfinite(frames).all(), is_speech.any()) == (True, False)


def test_missing_bands_are_predicted_from_observed_bands():
    log_energies = np.random.default_rng(0).normal(0, 5, (2000, 2)) @ [[1, 0, 0.5], [0, 1, -0.25]] + [1, 2, 3]
    energies = np.exp(log_energies).astype(np.float32)
    prior = BandPrior.from_energies(np.float32([500, 2000, 6000]), energies)
    energies[:, 2] = 1e-9
    BandwidthExtender(prior, 8_000).impute_bands(energies)
    np.testing.assert_allclose(np.log(energies), log_energies, atol=0.1)


def test_peek_equals_final_frames_and_preserves_state():
    samples = np.random.default_rng(0).normal(0, 0.1, 24000).astype(np.float32) * np.hanning(24000).astype(np.float32)
    front_end = FrontEnd.create_untrained("mfcc", 16000)
    stream = FeatureStream(front_end, 16000)
    first, peeked, rest = stream.feed(samples[:16000]), stream.peek(), stream.feed(samples[16000:], last=True)
    for second, end in ((peeked, 16000), (rest, 24000)):
        expected = front_end.compute_features(Audio(samples[:end], 16000))
        np.testing.assert_allclose(np.concatenate([first.frames, second.frames]), expected.frames, atol=1e-3)
        np.testing.assert_array_equal(np.concatenate([first.is_speech, second.is_speech]), expected.is_speech)
