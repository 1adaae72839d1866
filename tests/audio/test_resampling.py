import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from malgwi.audio.resampling import Resampler


def make_tone(hertz, rate):
    return np.sin(2 * np.pi * hertz * np.arange(rate) / rate).astype(np.float32)


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100, 48_000])
def test_tone_keeps_frequency_phase_and_length(rate):
    resampled = Resampler(rate, 16_000).feed(make_tone(440, rate), last=True)
    assert len(resampled) == 16_000
    np.testing.assert_allclose(resampled[400:-400], make_tone(440, 16_000)[400:-400], atol=1e-3)


def test_frequencies_above_target_nyquist_do_not_alias():
    assert np.abs(Resampler(48_000, 16_000).feed(make_tone(9_000, 48_000), last=True)[400:-400]).max() < 1e-3


@given(rate=st.sampled_from([8_000, 22_050, 48_000]), split_points=st.lists(st.integers(0, 5000), max_size=8))
def test_output_is_independent_of_chunking(rate, split_points):
    samples = np.random.default_rng(0).standard_normal(5000, dtype=np.float32)
    stream = Resampler(rate, 16_000)
    chunks = [stream.feed(chunk) for chunk in np.split(samples, sorted(split_points))] + [
        stream.feed(samples[:0], last=True)
    ]
    np.testing.assert_allclose(np.concatenate(chunks), Resampler(rate, 16_000).feed(samples, last=True), atol=1e-5)


@pytest.mark.parametrize("rate", [8_000, 11_025, 16_000, 16_001, 44_100, 48_000])
@pytest.mark.parametrize("seconds", [0.001, 0.3, 2.5])
def test_peek_equals_final_output_and_preserves_state(rate, seconds):
    samples = np.random.default_rng(0).uniform(-1, 1, round(seconds * rate)).astype(np.float32)
    peeked, reference = Resampler(rate, 16_000), Resampler(rate, 16_000)
    for chunk in np.array_split(samples, 7):
        assert np.array_equal(peeked.feed(chunk), reference.feed(chunk))
        buffered = peeked.peek()
    assert buffered == pytest.approx(reference.feed(samples[:0], last=True), abs=1e-4)
