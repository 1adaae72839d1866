"""The corpus splits and the output directory of the pretrained models."""

from dataclasses import replace

import malgwi
from benchmarks.harness import ROOT, load_rows
from benchmarks.noise_mixing import TRAIN_NOISE_FRACTION

PRETRAINED_DIRECTORY = ROOT / "src" / "malgwi" / "model" / "pretrained"
# Every Nth speaker of a split is held out for fitting the confidence model.
HELD_OUT_STRIDES = {"librispeech/train": None, "librispeech/extra": 4, "an4/train": 12, "commands/train": 25}
ENGLISH_CORPORA = "LibriSpeech, AN4 and Speech Commands"


def split_english_speech():
    """Return the training recordings and the held-out recordings."""
    training, held_out = [], []
    for split, stride in HELD_OUT_STRIDES.items():
        rows = load_rows(split)
        held_out_speakers = set(sorted({row["speaker"] for row in rows})[::stride]) if stride else set()
        for row in rows:
            recording = malgwi.Recording(row["path"], row["path"], row["text"], row["speaker"])
            (held_out if row["speaker"] in held_out_speakers else training).append(recording)
    return training, held_out


def load_training_noises():
    recordings = [malgwi.Recording(row["path"], row["path"], "") for row in load_rows("noise/all")]
    return [
        replace(recording, start=0.0, end=TRAIN_NOISE_FRACTION * recording.read().duration) for recording in recordings
    ]
