import kaldi_native_fbank as knf
import numpy as np
import pytest
import soxr

from malgwi.audio.io import Audio, read_audio
from malgwi.features import mfcc
from malgwi.features.front_end import compute_raw_statics


def compute_kaldi_mfcc(samples, rate):
    options = knf.MfccOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither, options.use_energy = rate, 0, False
    options.mel_opts.low_freq, options.mel_opts.high_freq = mfcc.MIN_FREQUENCY_HZ, mfcc.MAX_NYQUIST_FRACTION * rate / 2
    options.mel_opts.num_bins, options.num_ceps = mfcc.MEL_BANDS, mfcc.CEPSTRUM_COUNT
    computer = knf.OnlineMfcc(options)
    computer.accept_waveform(rate, (32768 * samples).tolist())
    computer.input_finished()
    return np.array([computer.get_frame(t) for t in range(computer.num_frames_ready)]).reshape(-1, mfcc.CEPSTRUM_COUNT)


@pytest.mark.parametrize("rate", [8_000, 16_000, 22_050, 44_100])
def test_mfcc_of_speech_matches_kaldi(corpora, rate):
    speech = read_audio(corpora / "an4/audio/fcaw/an406-fcaw-b.opus")
    samples = soxr.resample(speech.samples, speech.rate, rate)
    samples += np.random.default_rng(0).normal(0.01, 1e-3, len(samples)).astype(np.float32)
    np.testing.assert_allclose(
        compute_raw_statics("mfcc", Audio(samples, rate)), compute_kaldi_mfcc(samples, rate), atol=0.01
    )


@pytest.mark.parametrize("sample_count", [0, 399, 400, 559, 560])
def test_frame_count_and_digital_silence_match_kaldi(sample_count):
    samples = np.zeros(sample_count, np.float32)
    np.testing.assert_allclose(
        compute_raw_statics("mfcc", Audio(samples, 16_000)), compute_kaldi_mfcc(samples, 16_000), atol=0.01
    )
