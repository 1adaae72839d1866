import numpy as np
import pytest

from malgwi.features.normalization import LOOK_AHEAD, MEAN_WINDOW_FRAMES, LevelNormalizer, MeanNormalizer


def normalize_energies(energies):
    normalizer = LevelNormalizer(np.ones(1, np.float32), np.zeros(1, np.float32))
    normalized, is_speech = normalizer.feed(np.array(energies, np.float32)[:, None], last=True)
    return normalized[:, 0], is_speech


def make_word_energies(gain=1.0):
    return gain * np.repeat([1e-5, 1.0, 1e-5], [80, 30, 80])


@pytest.mark.parametrize("gain", [1e-3, 1.0, 1e3])
def test_speech_is_scaled_to_one_from_its_first_frame(gain):
    assert normalize_energies(make_word_energies(gain))[0][80:110] == pytest.approx(1, rel=0.5)


def test_speech_mask_covers_exactly_the_word():
    assert np.flatnonzero(normalize_energies(make_word_energies())[1]).tolist() == list(range(80, 110))


def test_stationary_noise_is_not_speech():
    assert not normalize_energies(np.random.default_rng(0).uniform(0.7, 1.3, 500) * 100)[1].any()


def test_a_frame_depends_on_nothing_beyond_the_look_ahead():
    energies = np.random.default_rng(0).lognormal(0, 3, 300)
    changed = np.concatenate([energies[:200], 1e6 * energies[200:]])
    np.testing.assert_array_equal(
        normalize_energies(changed)[0][: 200 - LOOK_AHEAD], normalize_energies(energies)[0][: 200 - LOOK_AHEAD]
    )


def test_mean_interpolates_prior_and_past_speech_frames():
    rng = np.random.default_rng(0)
    statics, is_speech, prior = (
        rng.normal(3, 1, (200, 2)).astype(np.float32),
        rng.random(200) < 0.5,
        np.array([1.0, -1.0]),
    )
    means = [(20 * prior + statics[:t][is_speech[:t]].sum(axis=0)) / (20 + is_speech[:t].sum()) for t in range(1, 201)]
    expected = statics - means
    normalizer = MeanNormalizer(prior, 20.0)
    for part in (slice(70), slice(70, None)):
        normalizer.subtract_mean(statics[part], is_speech[part])
    np.testing.assert_allclose(statics, expected, atol=1e-5)


def test_running_mean_adapts_to_channel_change():
    statics = np.repeat(np.float32([[10], [0]]), 5 * int(MEAN_WINDOW_FRAMES), axis=0)
    MeanNormalizer(np.zeros(1), 1.0).subtract_mean(statics, np.ones(len(statics), bool))
    assert statics[-1, 0] == pytest.approx(0, abs=0.1)


def test_noise_is_attenuated_further_after_idle_frames():
    normalized = normalize_energies(np.ones(300))[0]
    assert (normalized[0], normalized[-1]) == pytest.approx((10**-2.0, 10**-3.5), rel=0.01)


def test_a_short_recording_with_no_pause_is_all_speech():
    assert normalize_energies(np.ones(LOOK_AHEAD))[1].all()
    assert not normalize_energies(np.zeros(LOOK_AHEAD))[1].any()
