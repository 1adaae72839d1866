import json
import shutil
import unicodedata

import numpy as np
import pytest
import soundfile
from safetensors.numpy import load_file
from speech import DIGITS, RATE, compute_top1_accuracy, concatenate_digits, get_top_hypothesis_text

import malgwi
from malgwi.training.data import loading


@pytest.fixture
def data_directory(corpora, tmp_path, monkeypatch):
    """A directory with the subdirectories `one`, `two` and `six`, of three recordings each."""
    monkeypatch.chdir(tmp_path)
    for word in ("one", "two", "six"):
        (tmp_path / "takes" / word).mkdir(parents=True)
        for recording_index in (10, 11, 12):
            shutil.copy(corpora / f"fsdd/audio/jackson/{DIGITS.index(word)}_{recording_index}.flac", f"takes/{word}")
    return tmp_path / "takes"


@pytest.fixture
def train(cli, data_directory):
    return lambda *arguments: cli("train", "takes", "-o", "m", "--jobs", 1, *arguments)


def recognize_digit(corpora, word):
    return get_top_hypothesis_text(
        malgwi.Recognizer(malgwi.load("m")).recognize(concatenate_digits(corpora, 0.3, word, 0.3), RATE)
    )


def has_finite_parameters(path):
    arrays = load_file(path)
    return all(np.isfinite(array).all() for name, array in arrays.items() if not name.endswith("ngram.final"))


def test_trains_from_one_directory_per_phrase(train, corpora):
    exit_code, stdout, stderr = train()
    assert (exit_code, stdout) == (0, "")
    assert "adapted en recipe, since the recordings repeat 3 phrases" in stderr
    assert [recognize_digit(corpora, word) for word in ("one", "two", "six")] == ["one", "two", "six"]


def test_one_recording_per_word_recognizes_same_speaker(corpora):
    train_set, test_set = (malgwi.read_data([corpora / f"fsdd/{split}.tsv"]) for split in ("train", "test"))
    recording_by_text = {recording.text: recording for recording in train_set if recording.speaker == "jackson"}
    test_set = [recording for recording in test_set if recording.speaker == "jackson"]
    assert (
        compute_top1_accuracy(
            malgwi.Recognizer(malgwi.train(recording_by_text.values(), jobs=1)).recognize_all(test_set, 1), test_set
        )
        > 0.75
    )


@pytest.mark.parametrize("recipe", ["words", "phones"])
def test_single_recording_gives_finite_model_that_recognizes_it(corpora, tmp_path, recipe):
    recording = malgwi.read_data([corpora / "an4/test.tsv"])[1]
    malgwi.train([recording], recipe=recipe, jobs=1).save(tmp_path / "m")
    assert has_finite_parameters(tmp_path / "m")
    assert (
        get_top_hypothesis_text(malgwi.Recognizer(malgwi.load(tmp_path / "m")).recognize(recording.audio))
        == recording.text
    )


def test_nfd_and_nfc_hangul_are_same_label(train, cli, corpora, data_directory):
    (data_directory / "one").rename(data_directory / unicodedata.normalize("NFD", "하나"))
    (data_directory.parent / "more").mkdir()
    (data_directory / "two").rename(data_directory.parent / "more/둘")
    shutil.copytree(data_directory / unicodedata.normalize("NFD", "하나"), "more/하나")
    train("more")
    assert sorted(json.loads(cli("info", "m", "--format", "json").stdout)["phrases"]) == ["six", "둘", "하나"]
    assert recognize_digit(corpora, "one") == "하나"


def test_reject_directory_is_not_a_phrase(train, data_directory):
    (data_directory / "six").rename(data_directory / "_other")
    train()
    assert sorted(malgwi.load("m").phrases) == ["one", "two"]


@pytest.mark.parametrize("recipe", ["words", "phones"])
@pytest.mark.parametrize("fault", ["digital silence", "a few samples", "shorter than its model"])
def test_unusable_recording_is_reported_and_training_continues(train, corpora, recipe, fault):
    short_burst = np.pad(concatenate_digits(corpora, "one")[1200:1400], 200)
    samples = {
        "digital silence": np.zeros(RATE),
        "a few samples": short_burst[:9],
        "shorter than its model": short_burst,
    }[fault]
    soundfile.write("takes/six/odd.wav", samples, RATE)
    exit_code, _, stderr = train("--recipe", recipe)
    assert (exit_code, stderr.count("odd.wav")) == (0, 1)
    assert has_finite_parameters("m")


def test_unreadable_file_is_reported_and_exits_with_1(train, corpora, data_directory):
    (data_directory / "one/bad.wav").write_text("not audio")
    exit_code, _, stderr = train()
    assert (exit_code, stderr.count("bad.wav"), recognize_digit(corpora, "one")) == (1, 1, "one")


def test_unpronounceable_word_is_reported(train, data_directory):
    shutil.copytree(data_directory / "one", data_directory / "one жук")
    exit_code, _, stderr = train("--recipe", "phones")
    assert exit_code == 1
    assert 'Cannot pronounce "жук"' in stderr


@pytest.mark.parametrize("recipe", ["words", "phones"])
def test_all_silent_data_fails_and_preserves_existing_model(digits_model_file, train, data_directory, recipe):
    for path in list(data_directory.glob("*/*")):
        soundfile.write(path, np.zeros(RATE), RATE)
    (data_directory.parent / "m").write_bytes(old_model := digits_model_file.read_bytes())
    exit_code, _, stderr = train("--recipe", recipe)
    assert (exit_code, (data_directory.parent / "m").read_bytes()) == (1, old_model)
    assert "None of the recordings" in stderr


def test_more_states_than_frames_error_names_states_option(train):
    exit_code, _, stderr = train("--states", 200)
    assert exit_code == 1
    assert "--states" in stderr.splitlines()[-1]


def test_manifest_missing_columns_prints_one_error_line(cli, tmp_path):
    (tmp_path / "t.tsv").write_text("name\tage\nann\t3\n")
    exit_code, _, stderr = cli("train", tmp_path / "t.tsv", "-o", tmp_path / "m")
    assert (exit_code, stderr.count("\n"), "t.tsv" in stderr, "path" in stderr) == (1, 1, True, True)


def test_explicit_model_sizes_are_used(train):
    train("--states", 5, "--mixtures", 2, "--iterations", 4)
    acoustic = malgwi.load("m").acoustic
    assert np.diff(acoustic.units.first_state)[2:].tolist() == [5, 5, 5]
    assert np.diff(acoustic.emissions.row_splits)[-15:].tolist() == [2] * 15


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("--set", "colour=red"), "mixtures"),
        (("--set", "mixtures"), "KEY=VALUE"),
        (("--set", "mixtures=many"), "whole number"),
        (("--set", "shared_variance=nan"), "shared_variance"),
        (("--states", 0), "states"),
        (("--seed", -1), "seed"),
        (("--recipe", "magic"), "phones"),
        (("--features", "magic"), "mfcc"),
        (("-o", "takes"), "directory"),
    ],
)
def test_usage_error_lists_valid_values(train, arguments, expected_message):
    exit_code, _, stderr = train(*arguments)
    assert exit_code == 2
    assert expected_message in stderr.splitlines()[-1]


@pytest.mark.parametrize(("recipe", "corpus_name", "stride"), [("words", "fsdd", 90), ("phones", "an4", 30)])
def test_same_seed_gives_identical_model_for_any_thread_count(
    corpora, tmp_path, monkeypatch, recipe, corpus_name, stride
):
    monkeypatch.setattr(loading, "SHARD_TOKENS", 60)  # so that there are several shards to distribute
    recordings, model_contents = malgwi.read_data([corpora / corpus_name / "train.tsv"])[::stride], []
    for seed, jobs in ((1, 1), (1, 3), (2, 1)):
        malgwi.train(recordings, recipe=recipe, seed=seed, jobs=jobs).save(tmp_path / "m")
        model_contents.append((tmp_path / "m").read_bytes())
    assert model_contents[0] == model_contents[1] != model_contents[2]
