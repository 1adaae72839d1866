import numpy as np
import pytest
import soundfile

from malgwi.audio.channels import downmix_to_mono


@pytest.fixture(scope="module", params=["kdigits/audio/k01/0_0.flac", "pansori/audio/p07/0001.opus"])
def speech(corpora, request):
    return soundfile.read(corpora / request.param, dtype="float32")[0]


def mix_channels(*channels):
    return downmix_to_mono(np.stack(channels, axis=1).astype(np.float32), 16_000)


@pytest.mark.parametrize("decibels", [-200, -30, 0, 20])
@pytest.mark.parametrize("noise_type", ["hiss", "hum", "offset"])
def test_stationary_noise_channel_is_excluded(speech, noise_type, decibels):
    noise = {
        "hiss": np.random.default_rng(0).normal(size=len(speech)),
        "hum": np.sin(2 * np.pi * 60 * np.arange(len(speech)) / 16_000),
        "offset": np.ones(len(speech)),
    }[noise_type] * (speech.std() * 10 ** (decibels / 20))
    np.testing.assert_array_equal(mix_channels(noise, speech), speech)
    np.testing.assert_array_equal(mix_channels(speech, noise), speech)


def test_running_water_channel_is_excluded(speech, corpora):
    [noise_path] = (corpora / "noise").rglob("*tap*")
    noise = soundfile.read(noise_path, frames=len(speech))[0]
    np.testing.assert_array_equal(mix_channels(noise * speech.std() / noise.std(), speech), speech)


def test_channels_in_opposite_phase_do_not_cancel(speech):
    np.testing.assert_array_equal(mix_channels(speech, -speech), speech)


def test_both_channels_of_a_call_are_mixed(speech):
    silence = np.zeros_like(speech)
    mixed = mix_channels(np.concatenate([speech, silence]), np.concatenate([silence, 0.3 * speech]))
    np.testing.assert_allclose(np.abs(mixed), np.abs(np.concatenate([speech, 0.3 * speech])) / 2, atol=1e-7)


def test_silent_channels_mix_to_silence():
    assert mix_channels(np.zeros(999), np.zeros(999)).tolist() == [0] * 999
