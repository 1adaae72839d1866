"""Channel selection, and downmixing to mono that preserves speech present in only some of the channels."""

import re

import numpy as np

from malgwi.core.errors import AudioError
from malgwi.core.types import Bools, Doubles, Floats, Seconds

FRAME_SECONDS: Seconds = 0.02
PEAK_FRAME_COUNT = 10  # about one syllable, so that a click is not detected as speech
BACKGROUND_QUANTILE = 0.1
# of the highest channel's power; without it, any noise amid digital silence has infinite SNR
MIN_BACKGROUND_FRACTION = 1e-4
CHANNEL_NAMES = {"left": 0, "right": 1, "a": 0, "b": 1}  # A and B are the sides of a call in NIST's formats


def parse_channel(text: str) -> int:
    """The zero-based index for a number or one of `CHANNEL_NAMES`. Raises ValueError with a message for users."""
    name = text.strip().lower()
    if name in CHANNEL_NAMES:
        return CHANNEL_NAMES[name]
    if number := re.fullmatch(r"([0-9]{1,3})(\.0+)?", name):  # pandas writes 1.0 in a column with empty cells
        return int(number[1])
    raise ValueError(f"channel must be an index from 0, left, right, A or B, not {text[:40]!r}.")


def select_channel(samples: Floats, channel: int) -> Floats:
    """(frames, channels) to (frames,). `channel` is zero-based."""
    if not 0 <= channel < (channel_count := samples.shape[1]):
        raise AudioError(f"has no channel {channel}: it has {channel_count}, numbered from 0.")
    return np.ascontiguousarray(samples[:, channel])


def downmix_to_mono(samples: Floats, rate: int) -> Floats:
    """Average the active channels, correcting inverted polarity: (frames, channels) to (frames,)."""
    if samples.shape[1] == 1 or len(samples) == 0:
        return samples.reshape(-1)
    first_channel, *other_channels = (
        samples[:, channel] for channel in np.flatnonzero(_detect_active_channels(samples, rate))
    )
    mixed: Floats = first_channel.copy()
    centered = first_channel - first_channel.mean()
    for other_channel in other_channels:
        mixed += other_channel if centered @ other_channel >= 0 else -other_channel
    mixed /= 1 + len(other_channels)
    return mixed


def _detect_active_channels(samples: Floats, rate: int) -> Bools:
    """Mask of the channels whose peak power is far above their background.

    Silence, hum and hiss fail this at any level.
    """
    frame_length = min(round(FRAME_SECONDS * rate), len(samples))
    usable_length = len(samples) // frame_length * frame_length
    # (channels, frames)
    power = np.sort([channel[:usable_length].reshape(-1, frame_length).var(axis=1) for channel in samples.T])
    peak_power = power[:, -PEAK_FRAME_COUNT:].mean(axis=1, dtype=np.float64)
    if peak_power.max() == 0:
        return np.ones(len(peak_power), dtype=bool)
    background_power = power[:, int(BACKGROUND_QUANTILE * power.shape[1])] + MIN_BACKGROUND_FRACTION * peak_power.max()
    log_snr = np.log1p(peak_power / background_power)
    is_active: Bools = log_snr >= log_snr.max() / 2
    return is_active


class StreamMixer:
    """Averages the channels of a stream, inverting any whose running correlation with channel 0 is negative."""

    def __init__(self) -> None:
        self._correlations: Doubles | float = 0.0  # (channels,)

    def downmix_chunk(self, samples: Floats) -> Floats:
        """(frames, channels) to (frames,)."""
        if samples.shape[1] == 1:
            return samples.reshape(-1)
        differences = np.diff(samples, axis=0).astype(np.float64)  # differencing removes the DC offset
        self._correlations = self._correlations + differences[:, 0] @ differences
        mixed: Floats = samples @ (np.where(self._correlations < 0, -1, 1) / samples.shape[1]).astype(np.float32)
        return mixed
