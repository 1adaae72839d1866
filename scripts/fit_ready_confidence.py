"""Refit the confidence models inside the pretrained model files. This is the last step of `build_ready.py`.

    python -m scripts.fit_ready_confidence --common-voice DIRECTORY en en-accurate ko

DIRECTORY is a Common Voice English release, with validated.tsv and clips/. Each model takes about ten CPU minutes.
"""

import argparse
import csv
from collections import Counter
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

import malgwi
from benchmarks.harness import CORPORA_DIRECTORY
from malgwi.augmentation.pipeline import Augmenter
from malgwi.confidence.model import load_baseline
from malgwi.text.english.dictionary import look_up_word
from malgwi.text.normalization import fold_case, split_words
from malgwi.training.confidence.fitting import fit_confidence
from malgwi.training.neural.held_out import AugmentedRecording
from scripts.pretrained_data import ENGLISH_CORPORA, PRETRAINED_DIRECTORY, load_training_noises, split_english_speech

MAX_CLIPS_PER_SPEAKER, MAX_CLIP_WORDS = 4, 12  # of Common Voice English
COMMON_VOICE_COUNT, KOREAN_COUNT, MAX_KOREAN_PER_SPEAKER = 300, 701, 40
NOISE_COUNT = 60  # recordings without speech
MIN_SNR_DB = 0.0
ENCODER_STRIDE = 3  # an encoder is slow, so its models are fitted on a part of the recordings
DESCRIPTIONS = {
    "en": f"held-out speakers of {ENGLISH_CORPORA} and Common Voice, clean and in noise",
    "ko": "Common Voice Korean and Zeroth-Korean, clean and in noise",
}


def sample_recordings(recordings, max_per_speaker, count):
    counts, sample = Counter(), []
    for index in np.random.default_rng(0).permutation(len(recordings)):
        counts[speaker := recordings[index].speaker] += 1
        sample += [recordings[index]] * (counts[speaker] <= max_per_speaker)
    return sample[:count]


def load_common_voice(directory):
    """Short clips that nobody voted down, and whose words are in the dictionary, as a grammar's words mostly are."""
    with (directory / "validated.tsv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE) if row["down_votes"] == "0"]
    recordings = []
    for row in rows:
        words, path = split_words(fold_case(row["sentence"])), directory / "clips" / row["path"]
        if len(words) <= MAX_CLIP_WORDS and all(map(look_up_word, words)) and path.exists():
            recordings.append(malgwi.Recording(row["path"], str(path), " ".join(words), row["client_id"]))
    return sample_recordings(recordings, MAX_CLIPS_PER_SPEAKER, COMMON_VOICE_COUNT)


def list_recordings(model, common_voice_directory):
    """Speech that the acoustic model was not trained on, a copy of it in a room and noise, and noise alone."""
    if model.language == "ko":
        speech = malgwi.read_data([CORPORA_DIRECTORY / "korean/train.tsv"])
        speech = sample_recordings(
            [recording for recording in speech if recording.text], MAX_KOREAN_PER_SPEAKER, KOREAN_COUNT
        )
    else:
        speech = [*split_english_speech()[1], *load_common_voice(common_voice_directory)]
    noises = malgwi.read_data([CORPORA_DIRECTORY / "household/train.tsv", CORPORA_DIRECTORY / "esc/train.tsv"])
    augmenter = Augmenter.from_recordings(speech, [*load_training_noises(), *noises[::3]], MIN_SNR_DB, seed=1)
    copies = [
        AugmentedRecording(*(getattr(recording, field.name) for field in fields(recording)), [augmenter], 1.0, seed)
        for seed, recording in enumerate(speech)
    ]
    recordings = [*speech, *copies, *noises[1 :: len(noises) // NOISE_COUNT]]
    return recordings[::ENCODER_STRIDE] if model.front_end.encoder else recordings


def refit_pretrained_model(name, common_voice_directory):
    model = malgwi.load(name)
    # Without its n-gram, which was estimated on some held-out transcripts.
    unfitted = replace(model, confidence_model=load_baseline("phones"), ngram=None)
    fitted = fit_confidence(
        unfitted, list_recordings(model, common_voice_directory), about=DESCRIPTIONS[model.language]
    )
    replace(model, confidence_model=fitted.confidence_model).save(PRETRAINED_DIRECTORY / f"{name}.malgwi")


def parse_arguments(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", choices=("en", "en-accurate", "ko"))
    parser.add_argument("--common-voice", type=Path, metavar="DIRECTORY")
    arguments = parser.parse_args()
    if arguments.names != ["ko"] and not arguments.common_voice:
        parser.error("The English models need --common-voice.")
    return arguments


if __name__ == "__main__":
    arguments = parse_arguments(__doc__)
    for name in arguments.names:
        refit_pretrained_model(name, arguments.common_voice)
