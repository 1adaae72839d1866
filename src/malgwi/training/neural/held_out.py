"""Calibration data for a neural model's confidence: held-out recordings, augmented copies, and noise alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np

from malgwi.audio.io import Audio
from malgwi.audio.resampling import WIDEBAND_RATE as RATE
from malgwi.augmentation.pipeline import Augmenter, simulate_channel
from malgwi.augmentation.speed import resample_to_wideband
from malgwi.corpus.recording import Recording

NOISE_COUNT, NOISE_SECONDS = 40, 6
MAX_PAUSE_SECONDS = 0.8  # per side; contains only noise
HARSH_SPEED_RANGE, HARSH_SNR_DROP_DB = (0.85, 1.2), 3.0


@dataclass(frozen=True, slots=True)
class AugmentedRecording(Recording):
    """A recording that is augmented when read. With an empty text, it is noise only."""

    augmenters: Sequence[Augmenter] = field(default=(), compare=False, repr=False)  # applied in order
    speed: float = 1.0
    seed: int = 0

    def read(self) -> Audio:
        rng = np.random.default_rng(self.seed)
        if not self.text:
            return Audio(simulate_channel(self.augmenters[0].sample_noise(NOISE_SECONDS * RATE, rng), rng), RATE)
        audio = Recording.read(self)
        padding = rng.integers(int(MAX_PAUSE_SECONDS * RATE), size=2)
        waveform = np.pad(resample_to_wideband(audio.samples, audio.rate * self.speed), padding)
        for augmenter in self.augmenters:
            waveform = augmenter.augment_speech(waveform, rng)
        return Audio(waveform, RATE)


def build_calibration_set(held_out: Sequence[Recording], augmenter: Augmenter) -> list[Recording]:
    """Return `held_out`, two augmented copies of each recording, and noise-only recordings.

    Real conditions are worse than those of training, so the second copy is speed-perturbed and augmented twice.
    """
    rng, noisier_augmenter = (
        np.random.default_rng(0),
        replace(augmenter, min_snr_db=augmenter.min_snr_db - HARSH_SNR_DROP_DB),
    )
    noises = [Recording(f"noise {index}", "", "") for index in range(NOISE_COUNT)]
    copies = [(recording, [augmenter], 1.0) for recording in (*held_out, *noises)]
    copies += [(recording, [augmenter, noisier_augmenter], rng.uniform(*HARSH_SPEED_RANGE)) for recording in held_out]
    return [
        *held_out,
        *(
            AugmentedRecording(
                *(getattr(recording, recording_field.name) for recording_field in fields(Recording)),
                *augmentation,
                seed,
            )  # type: ignore[call-arg]
            for seed, (recording, *augmentation) in enumerate(copies)
        ),
    ]
