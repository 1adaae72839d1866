"""The accept, confirm or reject decision, and the signal quality checks that give its reason."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from malgwi.core.errors import UsageError
from malgwi.core.types import Floats
from malgwi.numerics.jit import kernel

Decision = Literal["accept", "confirm", "reject"]
Reason = Literal["no_speech", "out_of_vocabulary", "ambiguous", "too_quiet", "too_noisy", "clipped"]

MIN_PEAK = 10 ** (-50 / 20)  # of full scale
MAX_CLIPPED_FRACTION = 0.005  # of the samples
MIN_SNR_DB = 12.0  # between the blocks of highest and lowest power
BLOCKS_PER_SECOND = 20
TARGET_SNR_DB, TARGET_LEVEL_DB = 30.0, -60.0  # the deficits are 0 from these values up
# relative to the highest block power; 1% of words have a lower tilt ratio
MIN_RELATIVE_POWER, MIN_TILT_RATIO = 10 ** (-30 / 10), 10 ** (1.3 / 10)


@dataclass(frozen=True)
class Thresholds:
    accept: float = 0.8
    reject: float = 0.4

    def __post_init__(self) -> None:
        if not 0 <= self.reject <= self.accept <= 1:
            raise UsageError(
                f"Thresholds need 0 <= reject <= accept <= 1, not reject {self.reject} and accept {self.accept}."
            )

    def override_thresholds(self, accept: float | None, reject: float | None) -> Thresholds:
        """A copy with the values that are not None. A value that is None is clamped so that `reject` <= `accept`."""
        accept = max(self.accept, reject or 0) if accept is None else accept
        return Thresholds(accept, min(self.reject, accept) if reject is None else reject)

    def make_decision(self, confidence: float) -> Decision:
        return "accept" if confidence >= self.accept else "confirm" if confidence >= self.reject else "reject"


class SignalQuality(NamedTuple):
    """Quality measures of a waveform."""

    snr_deficit_db: float = 0.0  # by which the range of block powers is under TARGET_SNR_DB
    level_deficit_db: float = 0.0  # by which the highest block power is under TARGET_LEVEL_DB
    has_varying_tilt: bool = False  # spectral tilt varies in nearly every word, but not in a tone or steady noise

    @classmethod
    def from_samples(cls, samples: Floats, rate: int) -> SignalQuality:
        if len(samples) < (block_size := rate // BLOCKS_PER_SECOND):
            return cls()
        return cls(
            *_measure_blocks(
                np.ascontiguousarray(samples), block_size, np.empty((len(samples) // block_size, 2), np.float32)
            )
        )


@kernel
def _measure_blocks(samples: Floats, block_size: int, blocks: Floats) -> tuple[float, float, bool]:
    """The fields of SignalQuality.

    `blocks` is a (block_count, 2) buffer for each block's power and high-frequency fraction.
    """
    min_power, max_power = np.inf, 0.0
    for block_index in range(len(blocks)):
        block, shifted = samples[block_index * block_size :], samples[block_index * block_size + 1 :]
        power, autocorrelation = block[block_size - 1] * block[block_size - 1], np.float32(0)
        for i in range(block_size - 1):
            power, autocorrelation = power + block[i] * block[i], autocorrelation + block[i] * shifted[i]
        blocks[block_index, 0], blocks[block_index, 1] = power, 1 - autocorrelation / power
        min_power, max_power = min(min_power, power), max(max_power, power)
    min_tilt, max_tilt = np.inf, 0.0
    for block_index in range(len(blocks)):
        if blocks[block_index, 0] > MIN_RELATIVE_POWER * max_power:
            min_tilt, max_tilt = min(min_tilt, blocks[block_index, 1]), max(max_tilt, blocks[block_index, 1])
    min_db, max_db = 10 * math.log10(min_power / block_size + 1e-20), 10 * math.log10(max_power / block_size + 1e-20)
    return (
        max(0.0, TARGET_SNR_DB - max_db + min_db),
        max(0.0, TARGET_LEVEL_DB - max_db),
        max_tilt > MIN_TILT_RATIO * min_tilt,
    )


def detect_signal_fault(samples: Floats, rate: int) -> Reason | None:
    """The fault of the waveform, if any.

    It gives the reason for a result that is not accepted, and never changes a decision.
    """
    if len(samples) < rate // BLOCKS_PER_SECOND:
        return None
    magnitudes = np.abs(samples)
    peak = magnitudes.max()
    if peak < MIN_PEAK:
        return "too_quiet"
    if np.count_nonzero(magnitudes > 0.995 * peak) > MAX_CLIPPED_FRACTION * len(samples) and peak > 0.9:
        return "clipped"
    return (
        "too_noisy" if SignalQuality.from_samples(samples, rate).snr_deficit_db > TARGET_SNR_DB - MIN_SNR_DB else None
    )
