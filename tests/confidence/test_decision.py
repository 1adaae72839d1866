import numpy as np
import pytest

from malgwi.confidence.decision import SignalQuality, Thresholds, detect_signal_fault
from malgwi.core.errors import UsageError

WHITE_NOISE = np.random.default_rng(0).normal(0, 0.1, 16_000).astype(np.float32)
WORD = WHITE_NOISE * np.float32(np.hanning(16_000) ** 4 + 1e-3)


@pytest.mark.parametrize(
    ("confidence", "decision"),
    [(0.0, "reject"), (0.39, "reject"), (0.4, "confirm"), (0.69, "confirm"), (0.7, "accept")],
)
def test_thresholds_are_inclusive_lower_bounds(confidence, decision):
    assert Thresholds(accept=0.7, reject=0.4).make_decision(confidence) == decision


def test_overriding_one_threshold_clamps_the_other():
    assert Thresholds().override_thresholds(0.01, None) == Thresholds(0.01, 0.01)
    assert Thresholds().override_thresholds(None, 0.99) == Thresholds(0.99, 0.99)


@pytest.mark.parametrize(("accept", "reject"), [(0.2, 0.5), (80, None), (None, -1), (float("nan"), None)])
def test_invalid_thresholds_raise(accept, reject):
    with pytest.raises(UsageError):
        Thresholds().override_thresholds(accept, reject)


@pytest.mark.parametrize(
    ("samples", "fault"),
    [
        (WORD, None),
        (WORD / 1000, "too_quiet"),
        (np.clip(50 * WORD, -1, 1), "clipped"),
        (WORD + WHITE_NOISE, "too_noisy"),
    ],
)
def test_signal_fault_is_detected(samples, fault):
    assert detect_signal_fault(samples, 16_000) == fault


def test_tilt_varies_only_if_the_spectrum_changes():
    tone = np.float32(0.1 * np.sin(np.arange(16_000) / 10))
    assert [
        SignalQuality.from_samples(samples, 16_000).has_varying_tilt for samples in (WHITE_NOISE, tone, 0 * tone)
    ] == [False] * 3
    assert SignalQuality.from_samples(np.concatenate([tone, WHITE_NOISE]), 16_000).has_varying_tilt


def test_snr_and_level_deficits_are_in_decibels():
    steps = np.float32(10 ** (np.repeat([-70, -80], 800) / 20))
    assert SignalQuality.from_samples(steps, 16_000)[:2] == pytest.approx((20, 10), abs=0.01)
