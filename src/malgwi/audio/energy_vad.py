"""Streaming voice activity detection from the SNR of frequency bands."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from malgwi.core.types import Bools, Floats

BIN_WIDTH_HZ = 50  # FFT bin spacing at any sample rate; the window lasts 1 / BIN_WIDTH_HZ seconds
BAND_EDGES = np.array([150, 300, 500, 750, 1050, 1450, 1950, 2600, 3400]) // BIN_WIDTH_HZ
HISTORY_FRAMES, MIN_HISTORY_FRAMES = 400, 150  # a shorter history may contain only speech
NOISE_QUANTILE = 0.2
MIN_SNR = 10 ** (7 / 10)
VOTE_CONTEXT_FRAMES = 4  # on each side, for a majority vote that rejects transients shorter than a vowel
POWER_FLOOR = 1e-12


class EnergyVad:
    """Compares the power of each band with a noise estimate: its `NOISE_QUANTILE` over the last `HISTORY_FRAMES`.

    Noise such as running water or machinery fluctuates far above its minimum, so minimum tracking would never detect a
    pause.
    """

    def __init__(self, sample_rate: int, frame_rate: int) -> None:
        self._sample_rate, self._frame_rate = sample_rate, frame_rate
        self._window = np.hanning(sample_rate // BIN_WIDTH_HZ).astype(np.float32)
        self._band_edges = BAND_EDGES[: BAND_EDGES.searchsorted(len(self._window) // 2, "right")]
        self._band_powers = np.empty((0, len(self._band_edges) - 1), np.float32)  # (frames, bands) up to `_frame_count`
        self._remainder, self._sample_count, self._frame_count = np.empty(0, np.float32), 0, 0

    def feed(self, samples: Floats) -> None:
        buffer, self._sample_count = np.concatenate([self._remainder, samples]), self._sample_count + len(samples)
        frame_count = (self._sample_count - len(self._window)) * self._frame_rate // self._sample_rate + 1
        frame_starts = (
            np.arange(self._frame_count, max(frame_count, self._frame_count) + 1)
            * self._sample_rate
            // self._frame_rate
        )
        frame_starts -= frame_starts[0]
        if len(frame_starts) > 1:
            windowed = sliding_window_view(buffer, len(self._window))[frame_starts[:-1]] * self._window
            spectra = np.fft.rfft(windowed, norm="forward")[:, : self._band_edges[-1]]
            powers = np.add.reduceat(spectra.real**2 + spectra.imag**2, self._band_edges[:-1], axis=1)
            self._band_powers, self._frame_count = (
                np.concatenate([self._band_powers, powers])[-HISTORY_FRAMES:],
                frame_count,
            )
        self._remainder = buffer[frame_starts[-1] :]

    def detect_speech(self, first_frame: int, frame_count: int) -> Bools:
        """Speech mask of shape (frame_count,) for recent frames from `first_frame`.

        Frames not yet fed repeat the newest one.
        """
        if len(self._band_powers) < MIN_HISTORY_FRAMES:
            return np.ones(frame_count, np.bool_)
        rank = int(NOISE_QUANTILE * len(self._band_powers))
        noise_powers = np.partition(self._band_powers, rank, axis=0)[rank] + POWER_FLOOR
        rows = np.arange(first_frame - VOTE_CONTEXT_FRAMES, first_frame + frame_count + VOTE_CONTEXT_FRAMES) - (
            self._frame_count - len(self._band_powers)
        )
        is_above_noise = (self._band_powers.take(rows, axis=0, mode="clip") / noise_powers).mean(axis=1) > MIN_SNR
        is_speech: Bools = (
            np.convolve(is_above_noise, np.ones(2 * VOTE_CONTEXT_FRAMES + 1), "valid") > VOTE_CONTEXT_FRAMES
        )
        return is_speech
