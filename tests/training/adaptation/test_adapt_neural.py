"""Adaptation of the bundled English model to an accented speaker on a low-pass channel."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import butter, sosfilt
from speech import DIGITS, RATE, compute_top1_accuracy

import malgwi
from malgwi.core.errors import DataError

NO_CHECK = {"check": False}


@pytest.fixture(scope="module")
def pretrained_model():
    return malgwi.load("en")


@pytest.fixture(scope="module")
def lowpass_recordings(corpora, tmp_path_factory):
    """Eight recordings of each digit."""
    directory, recordings = tmp_path_factory.mktemp("muffled"), []
    for index, recording in enumerate(malgwi.read_data([corpora / "fsdd/train.tsv"])):
        if recording.speaker == "nicolas" and index % 45 < 8:
            path = str(directory / f"{Path(recording.audio).stem}.wav")
            soundfile.write(
                path, sosfilt(butter(2, 900, fs=RATE, output="sos"), recording.read().samples), RATE, "FLOAT"
            )
            recordings.append(replace(recording, path=path, audio=path))
    return recordings


@pytest.fixture(scope="module")
def adaptation_recordings(lowpass_recordings):
    return sorted([*lowpass_recordings[::8], *lowpass_recordings[1::8]], key=lambda recording: recording.text)


@pytest.fixture(scope="module")
def held_out_recordings(lowpass_recordings, adaptation_recordings):
    return [recording for recording in lowpass_recordings if recording not in adaptation_recordings]


@pytest.fixture(scope="module")
def adapted(pretrained_model, adaptation_recordings):
    return malgwi.adapt(pretrained_model, adaptation_recordings)


def compute_error_rate(model, recordings, grammar=None):
    recognizer = malgwi.Recognizer(model, grammar)
    return 1 - compute_top1_accuracy([recognizer.recognize(recording.read()) for recording in recordings], recordings)


def test_adaptation_reduces_held_out_errors_and_sets_default_phrases(pretrained_model, adapted, held_out_recordings):
    baseline_error = compute_error_rate(pretrained_model, held_out_recordings, DIGITS)
    assert baseline_error > 0.1
    assert compute_error_rate(adapted, held_out_recordings) < 0.6 * baseline_error
    assert adapted.about["accuracy_before"] < adapted.about["accuracy_after"]
    assert not adapted.skipped


def test_other_sentences_are_still_not_accepted(adapted, corpora):
    recognizer = malgwi.Recognizer(adapted)
    sentences = malgwi.read_data([corpora / "librispeech/dev.tsv"])[::30]
    assert [recognizer.recognize(recording.read()).text for recording in sentences] == [""] * len(sentences)


def test_adapting_again_adds_the_new_commands(pretrained_model, adaptation_recordings):
    once = malgwi.adapt(pretrained_model, adaptation_recordings[:4], settings=NO_CHECK)
    assert once.phrases == ("eight", "five")
    assert malgwi.adapt(once, adaptation_recordings[2:6], settings=NO_CHECK).phrases == ("eight", "five", "four")


def test_user_trained_default_search_is_preserved(pretrained_model, adaptation_recordings):
    user_model = replace(
        pretrained_model,
        about={key: value for key, value in pretrained_model.about.items() if key != "ready"},
        ngram=None,
    )
    assert malgwi.adapt(
        replace(user_model, phrases=("hello",)), adaptation_recordings[:2], settings=NO_CHECK
    ).phrases == ("hello",)
    assert malgwi.adapt(user_model, adaptation_recordings[:2], settings=NO_CHECK).phrases == ("eight",)


def test_unrepeated_sentences_do_not_become_phrases(pretrained_model, corpora):
    sentences = malgwi.read_data([corpora / "librispeech/dev.tsv"])[:2]
    adapted = malgwi.adapt(pretrained_model, sentences)
    assert adapted.ngram is pretrained_model.ngram
    assert not adapted.phrases
    assert adapted.about["accuracy_after"] > 0.5


def test_mislabeled_recording_is_reported(pretrained_model, adaptation_recordings):
    mislabeled = next(recording for recording in adaptation_recordings if recording.text == "one")
    adapted = malgwi.adapt(
        pretrained_model,
        [
            replace(recording, text="seven") if recording is mislabeled else recording
            for recording in adaptation_recordings
        ],
    )
    (message,) = map(str, adapted.skipped)
    assert "sounds like 'one', and its text is 'seven'" in message


def test_reject_recordings_do_not_become_phrases(pretrained_model, adaptation_recordings, tmp_path):
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, RATE), RATE)
    rejects = [
        replace(adaptation_recordings[0], audio=str(tmp_path / "hiss.wav"), text=""),
        replace(adaptation_recordings[-1], text=""),
    ]
    adapted = malgwi.adapt(pretrained_model, [*adaptation_recordings[:2], *rejects])
    assert adapted.phrases == ("eight",)
    assert compute_error_rate(adapted, adaptation_recordings[:2]) == 0


@pytest.mark.parametrize("method", ["fcm", "map", "fmllr"])
def test_gaussian_methods_fall_back_to_retuning_with_a_warning(pretrained_model, adaptation_recordings, method, caplog):
    """`train` may select a neural model automatically, and a script that adapts it must still run."""
    adapted = malgwi.adapt(pretrained_model, adaptation_recordings[:4], method=method, settings=NO_CHECK)
    assert adapted.about["adapted"].startswith("by retuning")
    assert f"{method} adapts Gaussians, and this model is neural" in caplog.text


def test_the_command_adapts_the_default_model_without_pytorch(adaptation_recordings, adapted, tmp_path):
    manifest, new = tmp_path / "takes.tsv", tmp_path / "new"
    manifest.write_text(
        "path\ttext\n" + "".join(f"{recording.audio}\t{recording.text}\n" for recording in adaptation_recordings)
    )
    program = "import runpy, sys; sys.modules['torch'] = None; runpy.run_module('malgwi', run_name='__main__')"
    command = [sys.executable, "-c", program, "adapt", manifest, "-o", new, "--jobs", "1"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert f"{adapted.about['accuracy_after']:.1%} after" in result.stdout
    assert set(malgwi.load(new).phrases) == set(DIGITS)


def test_korean_text_with_english_model_suggests_korean_model(adaptation_recordings):
    with pytest.raises(DataError, match="For Korean, give -m ko"):
        malgwi.adapt("en", [replace(adaptation_recordings[0], text="불 켜")])
