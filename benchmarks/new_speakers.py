"""Data for the adaptation experiments: each speaker's utterances by index, clean and in noise."""

from collections import Counter
from collections.abc import Container
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr

import malgwi
from benchmarks.experiment_utils import Recordings, load_recordings
from benchmarks.harness import WORK_DIRECTORY
from benchmarks.noise_mixing import TRAIN_NOISE_FRACTION
from malgwi.augmentation.level import compute_noise_gain, compute_window_powers

SPLITS = {"fsdd": "fsdd/train", "kdigits": "kdigits/all"}
SNR_DB = 10.0


@cache
def index_utterances(corpus: str) -> dict[malgwi.Recording, int]:
    """Map each recording to its index among its speaker's utterances of the same word."""
    counts, indices = Counter[tuple[object, object]](), {}
    for recording in load_recordings(SPLITS[corpus]):
        indices[recording] = counts[recording.speaker, recording.text]
        counts[recording.speaker, recording.text] += 1
    return indices


def list_speakers(corpus: str) -> list[str]:
    return sorted({recording.speaker or "" for recording in index_utterances(corpus)})


def select_utterances(
    corpus: str, speakers: Container[str], indices: Container[int], noisy: bool = False, *, held_out_noise: bool = False
) -> Recordings:
    """Select by speaker and index. `held_out_noise` uses only noise that the pretrained models were not trained on."""
    utterances = [
        utterance
        for utterance, index in index_utterances(corpus).items()
        if utterance.speaker in speakers and index in indices
    ]
    return [_mix_noise(corpus, utterance, held_out_noise) for utterance in utterances] if noisy else utterances


@cache
def _mix_noise(corpus: str, recording: malgwi.Recording, held_out_noise: bool) -> malgwi.Recording:
    """Mix in one fixed noise per speaker, to simulate one room. The SNR is measured on the high-energy frames."""
    path = (
        WORK_DIRECTORY
        / ("unheard-noise" if held_out_noise else "noisy")
        / corpus
        / str(recording.speaker)
        / Path(recording.audio).name
    )
    if not path.exists():
        speech, rate = soundfile.read(recording.audio)
        noises = _load_noises(rate)
        noise = noises[list_speakers(corpus).index(str(recording.speaker)) % len(noises)]
        noise = noise[int(TRAIN_NOISE_FRACTION * len(noise)) :] if held_out_noise else noise
        start = np.random.default_rng(len(speech)).integers(len(noise) - len(speech))
        powers = compute_window_powers(speech, 160)
        gain = compute_noise_gain(powers[powers > powers.max() / 100].mean(), np.mean(noise**2), SNR_DB)
        mixed = speech + gain * noise[start : start + len(speech)]
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, mixed / max(1, np.abs(mixed).max()), rate, "PCM_16")
    return replace(recording, path=str(path), audio=str(path))


@cache
def _load_noises(rate: int) -> list[np.ndarray]:
    return [soxr.resample(*soundfile.read(recording.audio), rate) for recording in load_recordings("noise/all")]
