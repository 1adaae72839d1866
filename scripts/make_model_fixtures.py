"""Train a tiny model of each kind on the demo's synthetic speech, and record each model's recognition results.

    python -m scripts.make_model_fixtures

The fixtures of a released format test backward compatibility, so this script refuses to overwrite them.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import soundfile

import malgwi
from malgwi.cli.demo import DEMO_AUDIO_DIRECTORY
from malgwi.core.files import write_file
from malgwi.model.container import FORMAT_VERSION
from malgwi.training.train import RECIPES

LAST_RELEASED_FORMAT_VERSION = 1
OUTPUT_DIRECTORY = Path(__file__).parents[1] / "tests" / "fixtures" / f"format-{FORMAT_VERSION}"
WORDS = ("일", "삼", "오", "칠")
CLIPS = ("m3_1.opus", "f3_3.opus", "m7_5.opus", "m3_9.opus")  # held-out voices; 9 is out of vocabulary
NEW_WORD = "ψ"  # has no pronunciation, so only enrollment can provide one
GRAMMARS = {"enrolled": ["일", "오", NEW_WORD], "neural": list(WORDS)}
BASE_SETTINGS = {"confidence": False, "copies": 2}


def generate_sentences(utterances: list[malgwi.Recording], directory: Path) -> Iterator[malgwi.Recording]:
    """Yield concatenated numeral sequences, each in a single voice."""
    rng = np.random.default_rng(0)
    for speaker, speaker_utterances in groupby(utterances, lambda utterance: utterance.speaker):
        samples_by_word = {utterance.text or "": utterance.read().samples for utterance in speaker_utterances}
        for index in range(12):
            words = rng.choice(list(samples_by_word), 4).tolist()
            path = str(directory / f"{speaker}_{index}.wav")
            soundfile.write(path, np.concatenate([samples_by_word[word] for word in words]), 16_000)
            yield malgwi.Recording(path, path, " ".join(words), speaker)


def train_models(directory: Path) -> Iterator[tuple[str, malgwi.Model]]:
    numerals, held_out = (malgwi.read_data([DEMO_AUDIO_DIRECTORY / f"{split}.tsv"]) for split in ("train", "test"))
    utterances = [utterance for utterance in numerals if utterance.text in WORDS]

    def train_word_model(
        recipe: str, features: str | None = None, encoder: str | None = None, **settings: object
    ) -> malgwi.Model:
        small_settings = BASE_SETTINGS | {"states": 5} | settings
        return malgwi.train(
            utterances, recipe=recipe, features=features, encoder=encoder, settings=small_settings, jobs=1
        )

    yield "words", (word_model := train_word_model("words", mixtures=1, lda=8))
    yield "discrete", train_word_model("discrete", codebook=16)
    yield "similarity", train_word_model("similarity", "mfcc", codebook=8)
    yield "similarity-published", train_word_model("similarity", "lpcc", codebook=8, rule="published")
    yield "semicontinuous", train_word_model("semicontinuous", codebook=16, lda=8)
    yield "encoder", train_word_model("words", None, "openai/whisper-tiny", mixtures=1, layers="1", components=8, lda=8)
    yield (
        "adapted",
        malgwi.adapt(
            word_model,
            [utterance for utterance in held_out if utterance.speaker == "m3" and utterance.text in WORDS],
            jobs=1,
        ),
    )
    labeled = [utterance if utterance.text in WORDS else replace(utterance, text="") for utterance in held_out]
    yield "calibrated", malgwi.calibrate(word_model, labeled, false_accepts=0.2, jobs=1)

    sentences = list(generate_sentences(numerals, directory))
    small_settings = BASE_SETTINGS | {"copies": 0, "lda": 5, "leaves": 140}
    yield "phones", malgwi.train(sentences, recipe="phones", mixtures=1, settings=small_settings, jobs=1)
    recipe, defaults = RECIPES["neural"]
    RECIPES["neural"] = recipe, replace(defaults, width=16, hidden=16)  # narrower than `settings` allows
    tiny_settings = BASE_SETTINGS | {"leaves": 1, "learning_rate": 0.02}
    yield (
        "neural",
        (neural_model := malgwi.train(sentences, recipe="neural", iterations=40, settings=tiny_settings, jobs=1)),
    )
    yield (
        "enrolled",
        malgwi.enroll(
            neural_model, [replace(utterance, text=NEW_WORD) for utterance in utterances if utterance.text == "삼"][:3]
        ),
    )


def recognize_clips(file: Path) -> dict[str, object]:
    recognizer = malgwi.Recognizer(malgwi.load(file), grammar := GRAMMARS.get(file.stem))
    results = {clip: recognizer.recognize(OUTPUT_DIRECTORY / clip) for clip in CLIPS}
    return {"grammar": grammar} | {
        clip: {"confidence": result.confidence, "words": [[word.word, word.start, word.end] for word in result.words]}
        for clip, result in results.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.parse_args()
    if FORMAT_VERSION <= LAST_RELEASED_FORMAT_VERSION:
        parser.error(f"format {FORMAT_VERSION} is released, so the fixtures in {OUTPUT_DIRECTORY} must not change")
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temp_directory:
        for name, model in train_models(Path(temp_directory)):
            model.save(OUTPUT_DIRECTORY / f"{name}.malgwi")
    for clip in CLIPS:
        shutil.copyfile(DEMO_AUDIO_DIRECTORY / clip, OUTPUT_DIRECTORY / clip)
    files = sorted(OUTPUT_DIRECTORY.glob("*.malgwi"))
    lines = (f'"{file.stem}": {json.dumps(recognize_clips(file), ensure_ascii=False)}' for file in files)
    write_file(OUTPUT_DIRECTORY / "results.json", "{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
