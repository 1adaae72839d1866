"""The augmentation primitives, against closed forms and SciPy."""

import numpy as np
import pytest
from scipy.signal import resample, welch

from malgwi.audio.io import Audio
from malgwi.augmentation import level, noise, rir, spectrum, speed, tones
from malgwi.augmentation.perturbation import crop_tightly, perturb_audio

RATE = 16_000
TIMES = np.arange(RATE) / RATE


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_sine(frequency_hz, amplitude=1.0):
    return amplitude * np.sin(2 * np.pi * frequency_hz * TIMES)


@pytest.mark.parametrize(("level_db", "expected"), [(0, 1), (20, 10), (-60, 0.001), (6.0206, 2)])
def test_db_to_amplitude_matches_known_ratios(level_db, expected):
    assert level.db_to_amplitude(level_db) == pytest.approx(expected, rel=1e-5)


def test_peak_level_is_that_of_the_highest_amplitude_sine():
    samples = np.concatenate([make_sine(1000, 0.1), make_sine(1000, 0.5), make_sine(1000, 0.2)]).astype(np.float32)
    assert level.compute_peak_power(samples, 1600) == pytest.approx(0.5**2 / 2, rel=1e-5)
    assert level.compute_peak_rms(samples) == pytest.approx(0.5 / np.sqrt(2), rel=1e-5)


def test_signal_shorter_than_window_is_one_window():
    assert level.compute_peak_power(np.array([3, 4], np.float32), 1600) == 12.5


def test_peak_energy_averages_over_window_frames():
    assert level.compute_peak_energy(np.array([9, 0, 0, 4, 4, 4, 0], np.float32), 3) == pytest.approx(4)


@pytest.mark.parametrize("snr_db", [-6, 0, 25])
def test_mixture_has_requested_snr(snr_db):
    signal = make_sine(500, 0.3)
    added_noise = level.mix_at_snr(signal, make_sine(2000, 7), snr_db, 1600) - signal
    assert 10 * np.log10(signal.var() / added_noise.var()) == pytest.approx(snr_db, abs=1e-4)


def test_mixing_silent_noise_leaves_signal_unchanged():
    np.testing.assert_array_equal(level.mix_at_snr(make_sine(500), np.zeros(RATE), 10, 1600), make_sine(500))


@pytest.mark.parametrize("shape", [(7,), (7, 3)])
@pytest.mark.parametrize(("start", "length"), [(0, 0), (2, 3), (0, 7), (5, 4), (5, 30), (-2, 9)])
def test_loop_segment_equals_modular_indexing(rng, shape, start, length):
    source = rng.random(shape)
    segment = noise.loop_segment(source, start, length)
    np.testing.assert_array_equal(segment, source[np.arange(start, start + length) % 7])
    assert not np.shares_memory(segment, source)


def test_frequency_response_scales_each_sine():
    gains = np.where(spectrum.compute_bin_frequencies(RATE) < 1000, 2, 0.25)
    filtered = spectrum.apply_frequency_response(make_sine(990) + make_sine(1010), gains)
    np.testing.assert_allclose(filtered, make_sine(990, 2) + make_sine(1010, 0.25), atol=1e-9)


def test_gain_curve_without_deviation_falls_by_slope(rng):
    gains = spectrum.sample_gain_curve(rng, 10_000, std_db=0, slope_db=-20)
    assert (gains[0], gains[-1]) == pytest.approx((1, 0.1), rel=1e-3)


def test_colored_noise_density_equals_squared_gain(rng):
    sample_count = 30 * RATE
    gains = 1 / (1 + np.fft.rfftfreq(sample_count, 1 / RATE) / 2000)
    frequencies_hz, density = welch(noise.generate_colored_noise(rng, sample_count, gains), RATE, detrend=False)
    expected = 2 / RATE / (1 + frequencies_hz / 2000) ** 2
    np.testing.assert_allclose(density[1:-1], expected[1:-1], rtol=0.1)


def test_background_noises_have_variance_near_one(rng):
    for _ in range(12):
        assert 0.5 < noise.generate_noise(rng).std() < 2


def test_resampling_from_higher_rate_raises_speed_and_pitch():
    faster = speed.resample_to_wideband(make_sine(400).astype(np.float32), 1.25 * RATE)
    assert len(faster) == 12_800
    np.testing.assert_allclose(faster[200:-200], make_sine(500)[200:12_600], atol=2e-3)


@pytest.mark.parametrize("stretched_size", [14_000, 18_000])
def test_stretch_spectrum_matches_scipy_resample(stretched_size):
    samples = make_sine(400) + make_sine(3000)
    stretched = speed.stretch_spectrum(np.fft.rfft(samples, norm="forward"), stretched_size) * stretched_size**0.5
    np.testing.assert_allclose(stretched, resample(samples, stretched_size), atol=1e-5)


@pytest.mark.parametrize(("sample_count", "expected"), [(1, 64), (64, 64), (65, 128), (1025, 1280), (16_000, 16_384)])
def test_fft_size_is_rounded_up(sample_count, expected):
    assert speed.choose_fft_size(sample_count) == expected


def test_sum_sinusoids_equals_explicit_sum():
    tone = tones.sum_sinusoids(2 * np.pi * TIMES, np.array([100.0, 250.0]), np.array([1, 0.5]), np.float64)
    np.testing.assert_allclose(tone, make_sine(100) + make_sine(250, 0.5), atol=1e-9)


def test_harmonics_above_nyquist_frequency_are_omitted():
    tone = tones.synthesize_harmonics(np.array([1, 0.5, 0.25]), np.full(RATE, 3000.0))
    np.testing.assert_allclose(tone[:-1], (make_sine(3000) + make_sine(6000, 0.5))[1:], atol=1e-5)


def test_rir_has_unit_energy_and_a_direct_path(rng):
    for _ in range(12):
        energies = rir.generate_rir(rng) ** 2
        assert energies.sum() == pytest.approx(1, rel=1e-5)
        assert -6 <= 10 * np.log10(energies[0] / energies[1:].sum()) <= 15


def test_rir_decay_matches_its_reverberation_time(rng):
    """An RIR lasts 0.7 RT60, so its low band decays by 42 dB; the high band decays faster."""
    for _ in range(12):
        quarter_energies = [np.sum(quarter**2) for quarter in np.array_split(rir.generate_rir(rng), 4)]
        assert 10 * np.log10(quarter_energies[2] / quarter_energies[3]) == pytest.approx(42 / 4, abs=3)


def test_perturbation_without_equalization_preserves_power(rng):
    audio = Audio(make_sine(500, 0.3).astype(np.float32), RATE)
    perturbed = perturb_audio(audio, rng, color_db=0, snr_db=(60, 60), max_pause_seconds=0)
    assert perturbed.samples.var() == pytest.approx(0.3**2 / 2, rel=0.01)


def test_tight_crop_keeps_signal_and_margins_only(rng):
    samples = make_sine(500).astype(np.float32)
    cropped = crop_tightly(Audio(np.pad(samples, RATE), RATE), rng)
    np.testing.assert_array_equal(cropped.samples, np.pad(samples, (2 * 160, 3 * 160)))
