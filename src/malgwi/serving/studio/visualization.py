"""Spectrograms and waveform thumbnails for the page."""

import base64
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from malgwi.audio.io import Audio
from malgwi.audio.resampling import Resampler
from malgwi.features.front_end import WIDEBAND_RATE
from malgwi.features.mfcc import hertz_to_mel
from malgwi.features.spectrum import PRE_EMPHASIS
from malgwi.recognition.result import Result

ROW_COUNT, COLUMN_COUNT = 160, 800
WINDOW_SIZE, FFT_SIZE = 400, 1024  # samples; 25 ms resolves pitch harmonics
RANGE_DB = 62.0
MIN_PEAK_DB = -25.0  # of the power spectrum; audio with a lower peak is drawn dimmer
ACTIVITY_FRACTION = 0.1  # of the peak amplitude
MARGIN_SECONDS = 0.3
TICK_FREQUENCIES_HZ = (500, 1000, 2000, 4000)
BAR_COUNT = 15


def compute_spectrogram(audio: Audio, result: Result) -> dict[str, Any]:
    """Spectrogram of the non-silent span: one byte per cell, in mel-spaced rows from the highest frequency down."""
    amplitudes = np.abs(audio.samples)
    active_span = np.flatnonzero(amplitudes >= ACTIVITY_FRACTION * amplitudes.max())[[0, -1]] / audio.rate
    times = [*active_span.tolist(), *(time for word in result.words for time in (word.start, word.end))]
    start, end = max(0.0, min(times) - MARGIN_SECONDS), min(audio.duration, max(times) + MARGIN_SECONDS)
    samples = np.pad(
        Resampler(audio.rate, WIDEBAND_RATE).feed(audio.samples, last=True), (WINDOW_SIZE // 2 + 1, WINDOW_SIZE)
    )
    windows = sliding_window_view(samples[1:] - PRE_EMPHASIS * samples[:-1], WINDOW_SIZE)
    centers = (np.linspace(start, end, COLUMN_COUNT) * WIDEBAND_RATE).astype(np.intp)
    power = np.abs(np.fft.rfft(windows[centers] * np.hanning(WINDOW_SIZE), FFT_SIZE)) ** 2  # (columns, bins)
    mels = hertz_to_mel(np.fft.rfftfreq(FFT_SIZE, 1 / WIDEBAND_RATE))
    bins = np.searchsorted(mels, np.linspace(mels[-1], 0, ROW_COUNT))
    decibels = 10 * np.log10(power[:, bins].T + 1e-12)
    levels = np.clip(1 + (decibels - max(decibels.max(), MIN_PEAK_DB)) / RANGE_DB, 0, 1)
    return {
        "start": start,
        "end": end,
        "rows": ROW_COUNT,
        "columns": COLUMN_COUNT,
        "levels": base64.b64encode((255 * levels).astype(np.uint8).tobytes()).decode(),
        "frequency_ticks": [
            {"hertz": hertz, "height": float(hertz_to_mel(hertz) / mels[-1])} for hertz in TICK_FREQUENCIES_HZ
        ],
    }


def render_waveform(audio: Audio) -> str:
    """An SVG thumbnail whose color suits both the light and the dark theme."""
    peaks = np.array([np.abs(chunk).max(initial=0) for chunk in np.array_split(audio.samples, BAR_COUNT)])
    heights = 9 * peaks / max(peaks.max(), 0.02)
    bars = "".join(f"M{1.5 + 3 * index} {10 - height:.1f}v{2 * height:.1f}" for index, height in enumerate(heights))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {3 * BAR_COUNT} 20">'
        f'<path d="{bars}" stroke="#2a9d8f" stroke-width="2" stroke-linecap="round"/></svg>'
    )
