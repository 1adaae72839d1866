import numpy as np
import pytest
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter

from malgwi.audio.io import Audio, read_audio
from malgwi.features.extractors import ALL_LPC
from malgwi.features.front_end import FeatureStream, FrontEnd, compute_raw_statics
from malgwi.features.lpc import LPC_TYPES, ORDER, fit_mel_warp

SPECTRUM_POINTS = 8192  # of the all-pole spectrum


@pytest.fixture(scope="module")
def speech(corpora):
    return read_audio(next(iter(sorted((corpora / "fsdd/audio/george").iterdir()))))


def compute_reference_predictors(audio):
    """Each frame's predictor and prediction error, in the time domain and by SciPy."""
    window_length, hop = int(0.03 * audio.rate), audio.rate // 100
    for start in range(0, len(audio.samples) - window_length + 1, hop):
        frame = 32768.0 * audio.samples[start : start + window_length].astype(float)
        frame -= frame.mean()
        frame = (frame - 0.97 * np.append(frame[0], frame[:-1])) * np.hamming(window_length)
        autocorrelation = np.correlate(frame, frame, "full")[window_length - 1 : window_length + ORDER]
        predictor = solve_toeplitz(autocorrelation[:-1], autocorrelation[1:])
        yield predictor, autocorrelation[0] - predictor @ autocorrelation[1:]


def compute_reference_cepstra(audio, warp=0.0):
    """Terms 1 to ORDER of the all-pole log spectrum, sampled evenly on the warped frequency axis."""
    uniform_angles = 2 * np.pi * np.arange(SPECTRUM_POINTS) / SPECTRUM_POINTS
    angles = uniform_angles - 2 * np.arctan2(warp * np.sin(uniform_angles), 1 + warp * np.cos(uniform_angles))
    delays = np.exp(-1j * np.outer(angles, np.arange(1, ORDER + 1)))
    spectra = [-np.log(np.abs(1 - delays @ predictor)) for predictor, _ in compute_reference_predictors(audio)]
    return 2 * np.fft.ifft(spectra).real[:, 1 : ORDER + 1]


def test_the_predictor_solves_the_toeplitz_equations(speech):
    expected = np.array(
        [[0.5 * np.log(error), *predictor] for predictor, error in compute_reference_predictors(speech)]
    )
    assert compute_raw_statics("lpc", speech) == pytest.approx(expected, abs=5e-3)


def test_cepstrum_matches_all_pole_spectrum(speech):
    assert compute_raw_statics("lpcc", speech)[:, 1:] == pytest.approx(compute_reference_cepstra(speech), abs=5e-3)


def test_the_weighted_cepstrum_has_a_raised_sine_lifter(speech):
    lifter = 1 + 6 * np.sin(np.pi * np.arange(1, 13) / 12)
    assert compute_raw_statics("weighted-lpcc", speech)[:, 1:] == pytest.approx(
        compute_reference_cepstra(speech) * lifter, abs=2e-2
    )


def test_mel_cepstrum_matches_warped_spectrum(speech):
    assert compute_raw_statics("mel-lpcc", speech)[:, 1:] == pytest.approx(
        compute_reference_cepstra(speech, fit_mel_warp(speech.rate)), abs=5e-3
    )


def test_warp_matches_mel_scale_at_1000_hertz():
    angle, warp = np.pi * 1000 / 5500, fit_mel_warp(11_000)
    warped = angle + 2 * np.arctan2(warp * np.sin(angle), 1 - warp * np.cos(angle))
    assert warped / np.pi == pytest.approx(np.log1p(1000 / 700) / np.log1p(5500 / 700), abs=0.02)


def test_synthetic_resonance_is_recovered():
    poles = [1, -2 * 0.95 * np.cos(1.0), 0.95**2]
    noise = np.random.default_rng(0).normal(0, 0.001, 44_000)
    # pre-emphasis cancels the last pole
    samples = lfilter([1], np.convolve(poles, [1, -0.97]), noise).astype(np.float32)
    mean = compute_raw_statics("lpc", Audio(samples, 11_000))[:, 1:].mean(axis=0)
    assert mean == pytest.approx([-poles[1], -poles[2], *[0] * 10], abs=0.03)


def test_all_lpc_concatenates_every_type(speech):
    assert compute_raw_statics(ALL_LPC, speech) == pytest.approx(
        np.hstack([compute_raw_statics(lpc_type, speech) for lpc_type in LPC_TYPES])
    )


@pytest.mark.parametrize("samples", [np.zeros(4000), np.ones(4000), np.sin(0.3 * np.arange(4000))])
def test_silence_and_a_pure_tone_give_finite_features(samples):
    audio = Audio(samples.astype(np.float32), 11_000)
    assert np.isfinite(compute_raw_statics(ALL_LPC, audio)).all()
    assert np.isfinite(FrontEnd.create_untrained(ALL_LPC, 11_000).compute_features(audio).frames).all()


def test_frames_are_independent_of_chunking(speech):
    front_end = FrontEnd.create_untrained("mel-lpcc", speech.rate)
    stream = FeatureStream(front_end, speech.rate)
    frames = [stream.feed(chunk).frames for chunk in np.array_split(speech.samples, 17)]
    frames.append(stream.feed(np.empty(0, np.float32), last=True).frames)
    assert np.concatenate(frames) == pytest.approx(front_end.compute_features(speech).frames, abs=1e-3)
