"""Online level normalization with a short look-ahead, and causal mean normalization."""

from typing import NamedTuple

import numpy as np

from malgwi.core.types import Bools, Doubles, Floats
from malgwi.numerics.jit import inlined, kernel

LOOK_AHEAD = 40  # frames, so that a word's onset is scaled by its vowel
PEAK_DECAY = 10 ** (-0.03 / 10)  # 3 dB per second
NOISE_RISE = 10 ** (0.03 / 10)
MIN_LEVEL_TO_NOISE = 10 ** (20 / 10)  # stationary noise is never scaled up to the speech level
IDLE_LEVEL_TO_NOISE = 10 ** (35 / 10)  # far from speech, noise is scaled to the level of a typical pause
IDLE_FRAMES = LOOK_AHEAD + 30
SILENT_ENERGY = 1e-12  # far below the quantization noise of 16-bit audio
SMOOTHING = 0.3  # a click is shorter than a syllable, and must not set the level
SPEECH_PEAK_FRACTION = 10 ** (-22 / 10)  # minimum energy of speech, relative to the peak
SPEECH_MIN_SNR = 10 ** (8 / 10)
MEAN_WINDOW_FRAMES = 500.0  # frames of speech

_SMOOTHED, _PEAK, _NOISE, _NONSPEECH_FRAMES, _FRAME_COUNT = range(5)


class LevelNormalizedFrames(NamedTuple):
    power_features: Floats  # (frames, power_dim) with the speech level at 1
    is_speech: Bools  # (frames,) energy is near the peak and well above the noise


class LevelNormalizer:
    """Scales power features so that recent speech peaks at 1, regardless of the recording's gain."""

    def __init__(self, energy_weights: Floats, floor: Floats, look_ahead: int = LOOK_AHEAD) -> None:
        self._energy_weights, self._floor, self._look_ahead = energy_weights, floor, look_ahead
        self._trackers = np.array([0.0, 0.0, np.inf, 0.0, 0.0])
        self._pending = np.empty((0, len(floor)), np.float32)

    def feed(self, power_features: Floats, last: bool) -> LevelNormalizedFrames:
        tracked_count = len(self._pending)
        if tracked_count:
            power_features = np.concatenate([self._pending, power_features])
        ready_count = len(power_features) if last else max(0, len(power_features) - self._look_ahead)
        normalized = LevelNormalizedFrames(
            np.empty((ready_count, len(self._floor)), np.float32), np.empty(ready_count, np.bool_)
        )
        self._trackers = self._trackers.copy()
        _normalize_level(
            power_features,
            tracked_count,
            self._look_ahead,
            self._energy_weights,
            self._floor,
            self._trackers,
            normalized,
        )
        self._pending = power_features[ready_count:]
        return normalized


class MeanNormalizer:
    """Subtracts, in place, an interpolation of the training mean and the running mean of recent speech frames.

    The training mean's weight never decays, which protects the first words and those after a long noise.
    """

    def __init__(self, prior_mean: Floats, prior_frames: float) -> None:
        self._prior_mean, self._prior_frames = prior_mean, float(prior_frames)
        self._offset = np.zeros(len(prior_mean))  # running mean minus prior mean
        self._frame_count = 0.0

    def subtract_mean(self, statics: Floats, is_speech: Bools) -> None:
        self._offset = self._offset.copy()
        self._frame_count = _subtract_mean(
            statics, is_speech, self._prior_mean, self._prior_frames, self._offset, self._frame_count
        )


@kernel
def _normalize_level(
    power_features: Floats,
    tracked_count: int,
    look_ahead: int,
    energy_weights: Floats,
    floor: Floats,
    trackers: Doubles,
    out: LevelNormalizedFrames,
) -> None:
    """Scale each frame by the tracker state `look_ahead` frames later.

    `trackers` already covers the first `tracked_count` frames.
    """
    for t in range(len(out.is_speech)):
        while tracked_count < min(t + look_ahead + 1, len(power_features)):
            _update_trackers(_compute_energy(power_features[tracked_count], energy_weights), trackers)
            tracked_count += 1
        noise = trackers[_NOISE] if trackers[_NOISE] < np.inf else SILENT_ENERGY
        if trackers[_FRAME_COUNT] <= LOOK_AHEAD:  # a recording this short may contain only speech
            noise = max(SILENT_ENERGY, min(noise, trackers[_PEAK] / MIN_LEVEL_TO_NOISE))
        level_to_noise = IDLE_LEVEL_TO_NOISE if trackers[_NONSPEECH_FRAMES] > IDLE_FRAMES else MIN_LEVEL_TO_NOISE
        gain = np.float32(1 / max(trackers[_PEAK], level_to_noise * noise))
        out.is_speech[t] = _compute_energy(power_features[t], energy_weights) > max(
            SPEECH_PEAK_FRACTION * trackers[_PEAK], SPEECH_MIN_SNR * noise
        )
        for band in range(len(floor)):
            out.power_features[t, band] = gain * power_features[t, band] + floor[band]
    for t in range(tracked_count, len(power_features)):
        _update_trackers(_compute_energy(power_features[t], energy_weights), trackers)


@inlined
def _compute_energy(power_features: Floats, energy_weights: Floats) -> np.float32:
    energy = np.float32(0)
    for band in range(len(energy_weights)):
        energy += power_features[band] * energy_weights[band]
    return energy


@inlined
def _update_trackers(energy: np.float32, trackers: Doubles) -> None:
    trackers[_SMOOTHED] += SMOOTHING * (np.sqrt(energy) - trackers[_SMOOTHED])
    trackers[_PEAK] = max(trackers[_SMOOTHED] ** 2, trackers[_PEAK] * PEAK_DECAY)
    if energy > SILENT_ENERGY:
        trackers[_NOISE] = min(float(energy), trackers[_NOISE] * NOISE_RISE)
    trackers[_NONSPEECH_FRAMES] = 0 if energy > SPEECH_MIN_SNR * trackers[_NOISE] else trackers[_NONSPEECH_FRAMES] + 1
    trackers[_FRAME_COUNT] += 1


@kernel
def _subtract_mean(
    statics: Floats, is_speech: Bools, prior_mean: Floats, prior_frames: float, offset: Doubles, frame_count: float
) -> float:
    for t in range(len(statics)):
        if is_speech[t]:
            frame_count = min(frame_count + 1, MEAN_WINDOW_FRAMES)
            for i in range(len(prior_mean)):
                offset[i] += (statics[t, i] - prior_mean[i] - offset[i]) / frame_count
        data_weight = frame_count / (frame_count + prior_frames)
        for i in range(len(prior_mean)):
            statics[t, i] -= prior_mean[i] + data_weight * offset[i]
    return frame_count
