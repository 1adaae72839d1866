"""A buffer of the recent samples of an unbounded stream."""

import numpy as np
from numpy.typing import ArrayLike

from malgwi.audio.io import as_audio
from malgwi.core.types import Floats

INT16_SCALE = np.float32(2**-15)  # converts 16-bit samples to full scale 1.0


class SampleBuffer:
    """Accepts chunks and returns samples by their index in the stream. Returned arrays are never modified."""

    def __init__(self, sample_rate: int) -> None:
        self.rate = as_audio(b"", sample_rate).rate
        self.start = self.end = 0  # range of the retained samples
        # start and end are stream indices
        self._buffer, self._buffer_start, self._buffer_end = np.empty(0, np.float32), 0, 0
        self._pending_pcm = bytearray()  # converted lazily; a pipe or a socket may split a sample

    def append(self, chunk: ArrayLike | bytes) -> None:
        """Append mono samples, or bytes of 16-bit PCM."""
        if isinstance(chunk, bytes | bytearray):
            self._pending_pcm += chunk
        else:
            self._flush_pcm()
            self._store_samples(as_audio(chunk, self.rate).samples)
        self.end = self._buffer_end + len(self._pending_pcm) // 2

    def get_samples(self, start: int, end: int) -> Floats:
        """The retained samples with stream indices from `start` to `end` (exclusive)."""
        self._flush_pcm()
        return self._buffer[
            max(start, self.start) - self._buffer_start : max(min(end, self.end), self.start) - self._buffer_start
        ]

    def discard_before(self, sample_index: int) -> None:
        self._flush_pcm()
        self.start = min(max(self.start, sample_index), self.end)

    def _flush_pcm(self) -> None:
        if sample_count := len(self._pending_pcm) // 2:
            self._store_samples(np.frombuffer(self._pending_pcm, "<i2", sample_count) * INT16_SCALE)
            self._pending_pcm = self._pending_pcm[2 * sample_count :]

    def _store_samples(self, samples: Floats) -> None:
        if self._buffer_end + len(samples) - self._buffer_start > len(self._buffer):
            retained = self._buffer[self.start - self._buffer_start : self._buffer_end - self._buffer_start]
            self._buffer, self._buffer_start = (
                np.empty(2 * len(retained) + len(samples) + self.rate, np.float32),
                self.start,
            )
            self._buffer[: len(retained)] = retained
        self._buffer[self._buffer_end - self._buffer_start :][: len(samples)] = samples
        self._buffer_end += len(samples)
