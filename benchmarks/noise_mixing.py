"""Mix noise into speech. The SNR compares the highest-power 128 ms window of each signal."""

from functools import cache

import numpy as np

from benchmarks.harness import CORPORA_DIRECTORY, load_rows
from malgwi import Recording, read_data
from malgwi.audio.io import Audio, read_audio
from malgwi.augmentation.level import mix_at_snr
from malgwi.augmentation.noise import loop_segment

WINDOW_SECONDS = 0.128
TRAIN_NOISE_FRACTION = 0.7  # leading fraction of each noise recording; the benchmarks use the rest


@cache
def load_held_out_noises() -> list[Audio]:
    """Return the tail of each noise recording, which no pretrained model was trained on."""
    recordings = [read_audio(row["path"]) for row in load_rows("noise/all")]
    return [Audio(audio.samples[int(TRAIN_NOISE_FRACTION * len(audio.samples)) :], audio.rate) for audio in recordings]


def mix_noise(speech: Audio, snr_db: float, rng: np.random.Generator) -> Audio:
    """Add a random segment of a random noise recording to `speech` at `snr_db`."""
    source = load_held_out_noises()[rng.integers(len(load_held_out_noises()))]
    assert source.rate == speech.rate
    start = int(rng.integers(max(1, len(source.samples) - len(speech.samples))))
    noise = loop_segment(source.samples, start, len(speech.samples))
    return Audio(mix_at_snr(speech.samples, noise, snr_db, round(WINDOW_SECONDS * speech.rate)), speech.rate)


@cache
def list_unseen_noises() -> list[Recording]:
    """`esc/dev`, whose classes of noise no pretrained model was trained on."""
    return read_data([CORPORA_DIRECTORY / "esc/dev.tsv"])


def mix_unseen_noise(speech: Audio, snr_db: float, rng: np.random.Generator) -> Audio:
    """Add a random recording of `esc/dev`, repeated to the length of `speech`, at `snr_db`."""
    noise = loop_segment(
        list_unseen_noises()[rng.integers(len(list_unseen_noises()))].read().samples, 0, len(speech.samples)
    )
    return Audio(mix_at_snr(speech.samples, noise, snr_db, round(WINDOW_SECONDS * speech.rate)), speech.rate)
