"""Streaming sample rate conversion."""

import math

import numpy as np

from malgwi.audio.limits import check_format
from malgwi.core.types import Floats

WIDEBAND_RATE = 16_000
TELEPHONE_RATE = 8_000
FILTER_HALF_LENGTH = 256  # samples at the lower rate; taps beyond it are below float32 precision


class Resampler:
    """Resamples one mono stream. The output is independent of chunk boundaries and has no time offset."""

    def __init__(self, source_rate: int, target_rate: int) -> None:
        check_format(source_rate)
        check_format(target_rate)
        self._source_rate, self._target_rate = source_rate, target_rate
        self._stream = None
        self._input_history = np.empty(0, np.float32)  # the input on which future output depends
        self._emitted_count = 0  # output samples since the start of `_input_history`
        if source_rate != target_rate:
            import soxr

            self._stream = soxr.ResampleStream(source_rate, target_rate, num_channels=1, dtype="float32")

    def feed(self, samples: Floats, last: bool = False) -> Floats:
        """Return the available output. The filter buffers some samples until `last`, which ends the stream."""
        if self._stream is None:
            return samples
        samples = np.ascontiguousarray(samples, np.float32)
        resampled: Floats = self._stream.resample_chunk(samples, last=last)
        if not last:
            self._update_history(samples, len(resampled))
        return resampled

    def peek(self) -> Floats:
        """The buffered output that ending the stream now would return, up to rounding. Changes no state."""
        if self._stream is None:
            return self._input_history
        import soxr

        resampled: Floats = soxr.resample(self._input_history, self._source_rate, self._target_rate)
        return resampled[self._emitted_count :]

    def _update_history(self, samples: Floats, emitted_count: int) -> None:
        """Append `samples`, and drop old input only up to an instant at which both rates have a sample."""
        rate_gcd = math.gcd(self._source_rate, self._target_rate)  # common sample instants per second
        source_step, target_step = self._source_rate // rate_gcd, self._target_rate // rate_gcd
        half_length = FILTER_HALF_LENGTH * self._target_rate // min(self._source_rate, self._target_rate)
        dropped_steps = max(0, (self._emitted_count + emitted_count - half_length) // target_step)
        self._input_history = np.concatenate([self._input_history, samples])[dropped_steps * source_step :].copy()
        self._emitted_count += emitted_count - dropped_steps * target_step
