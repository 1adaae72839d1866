"""The files and Python variables that the examples in the docs assume."""

import shutil

import pytest
import soundfile
from pages import ROOT
from speech import DIGITS, copy_digit_recordings

import malgwi


def write_manifest(path, recordings):
    path.write_text("path\ttext\tspeaker\n" + "".join(f"{r.audio}\t{r.text}\t{r.speaker}\n" for r in recordings))


def write_kaldi_directory(directory, recordings):
    directory.mkdir(parents=True)
    for name, field in (("wav.scp", "audio"), ("text", "text"), ("utt2spk", "speaker")):
        lines = (
            f"{recording.speaker}-{index} {getattr(recording, field)}\n" for index, recording in enumerate(recordings)
        )
        (directory / name).write_text("".join(lines))


@pytest.fixture(scope="session")
def _example_files(corpora, digits_model_file, tmp_path_factory):
    directory = tmp_path_factory.mktemp("reader")
    shutil.copytree(ROOT / "examples", directory / "examples")
    shutil.copy(ROOT / "examples/home.jsgf", directory)
    shutil.copy(digits_model_file, directory / "home.malgwi")
    for name in ("clip.wav", "talk.wav", "first.wav", "answer.wav"):
        shutil.copy(ROOT / "examples/lights.wav", directory / name)
    soundfile.write(directory / "chapter.mp3", *soundfile.read(ROOT / "examples/rain.wav"))
    for name in ("recordings", "keywords", "my-recordings", "more-recordings"):
        copy_digit_recordings(corpora, directory / name)
    digits = malgwi.read_data([corpora / "fsdd/test.tsv"])
    commands = [malgwi.Recording("", "clip.wav", "turn on the kitchen light", "piper")] * 10
    for name, recordings in (("train", digits[::15]), ("test", digits[::50]), ("traffic", digits[::5] + commands)):
        write_manifest(directory / f"{name}.tsv", recordings)
    for split, stride in (("train", 40), ("test", 30)):
        write_kaldi_directory(directory / "data" / split, malgwi.read_data([corpora / f"an4/{split}.tsv"])[::stride])
    for name in ("lexicon.txt", "bigram.arpa"):
        shutil.copyfile(corpora / "an4" / name, directory / name)
    texts = {
        "chapter.txt": "I wonder whether it will rain tomorrow.",
        "names.txt": "\n".join(DIGITS),
        "sentences.txt": "one two three\nthree two one",
        "wake-words.txt": "hey computer",
    }
    for name, text in texts.items():
        (directory / name).write_text(text + "\n", "utf-8")
    return directory


@pytest.fixture
def example_directory(_example_files, tmp_path, monkeypatch):
    """A fresh copy of the example files for each page, as the working directory."""
    monkeypatch.chdir(shutil.copytree(_example_files, tmp_path / "reader"))


@pytest.fixture(scope="session")
def example_globals():
    model, samples = malgwi.load("en"), soundfile.read(ROOT / "examples/lights.wav", dtype="float32")[0]
    chunks = [samples[start : start + 1600] for start in range(0, len(samples), 1600)]
    recognizer = malgwi.Recognizer(model, ROOT / "examples/home.jsgf")
    return {"malgwi": malgwi, "model": model, "recognizer": recognizer, "chunks": chunks, "microphone": chunks}
