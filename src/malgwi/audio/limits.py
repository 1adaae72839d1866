"""Limits on audio format and length. Decoders check them before allocating."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from malgwi.core.errors import AudioError
from malgwi.core.types import Seconds

MIN_RATE = 1_000  # Hz
MAX_RATE = 768_000  # Hz
MAX_CHANNELS = 64
MAX_SECONDS: Seconds = 6 * 3600
MAX_SAMPLES = 2**30  # over all channels: 4 GB decoded, or three hours of 48 kHz stereo
MAX_PIPED_BYTES = 2**31  # of a piped recording, which is buffered in memory
MAX_LEVEL = 2.0**32  # times full scale; float audio is sometimes left at integer scale
MAX_OVERSHOOT: Seconds = 0.5  # of a segment past its recording's end, as in Kaldi's extract-segments
# samples per second over all channels; above it, the `limit_duration` limit shrinks in proportion
MAX_UPLOAD_RATE = 384_000

_max_duration: ContextVar[Seconds | None] = ContextVar("max_duration", default=None)


@contextmanager
def limit_duration(seconds: Seconds) -> Iterator[None]:
    """Lower the duration limit to `seconds` for untrusted audio: a few kilobytes of FLAC can decode to hours."""
    token = _max_duration.set(seconds)
    try:
        yield
    finally:
        _max_duration.reset(token)


def check_format(rate: float, channel_count: int = 1) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"a sample rate of {rate} Hz is outside the range {MIN_RATE:,} to {MAX_RATE:,} Hz.")
    if not 1 <= channel_count <= MAX_CHANNELS:
        raise AudioError(f"has {channel_count} channels; 1 to {MAX_CHANNELS} can be read.")


def check_length(frame_count: int, rate: int, channel_count: int) -> None:
    if (max_duration := _max_duration.get()) and frame_count > (
        max_frames := max_duration * min(rate, MAX_UPLOAD_RATE / channel_count)
    ):
        raise AudioError(f"is longer than the {max_frames / rate:g} seconds allowed here. Split it.")
    if frame_count > MAX_SECONDS * rate or frame_count * channel_count > MAX_SAMPLES:
        max_hours = min(MAX_SECONDS, MAX_SAMPLES / (rate * channel_count)) / 3600
        raise AudioError(f"is longer than the {max_hours:.2g} hours that can be read at once. Split it.")


def compute_frame_range(frame_count: int, rate: int, start: Seconds | None, end: Seconds | None) -> tuple[int, int]:
    """The half-open frame range for `start` to `end` seconds in a recording of `frame_count` frames."""
    if frame_count == 0:
        raise AudioError("holds no samples.")
    if start is None and end is None:
        return 0, frame_count
    duration = frame_count / rate
    start, end = start or 0.0, duration if end is None else end
    if math.isfinite(start) and start >= 0 and 0 < end <= duration + MAX_OVERSHOOT:
        first_frame, stop_frame = round(min(start, duration) * rate), min(round(end * rate), frame_count)
        if first_frame < stop_frame:
            return first_frame, stop_frame
    raise AudioError(f"has no segment from {start:g} to {end:g} s: it lasts {duration:.2f} s.")


def make_truncation_error(detail: str) -> AudioError:
    return AudioError(f"is cut short: {detail}. Copy or record it again.")
