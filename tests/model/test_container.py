import json
import os

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from threadpoolctl import threadpool_limits

import malgwi
from malgwi.model.container import FORMAT_VERSION, METADATA_KEY


@pytest.mark.parametrize(
    ("name", "manifest"), [("digits", "fsdd/test.tsv"), ("an4", "an4/test.tsv"), ("korean", "pansori/dev.tsv")]
)
def test_loaded_model_gives_the_same_results_as_the_trained_one(request, corpora, name, manifest):
    audio = malgwi.read_data([corpora / manifest])[1].read()
    trained = request.getfixturevalue(f"{name}_model")
    loaded = malgwi.load(request.getfixturevalue(f"{name}_model_file"))
    assert malgwi.Recognizer(loaded).recognize(audio) == malgwi.Recognizer(trained).recognize(audio)


def test_results_do_not_depend_on_the_blas_thread_count_at_first_use(an4_model_file, corpora):
    audio, features = malgwi.read_data([corpora / "an4/test.tsv"])[1].read(), []
    for thread_count in (1, 2):
        recognizer = malgwi.Recognizer(malgwi.load(an4_model_file), clues=True)
        with threadpool_limits(thread_count, "blas"):
            recognizer.recognize(audio)
        features.append(recognizer.recognize(audio).case.word_features)
    np.testing.assert_array_equal(*features)


def test_load_save_round_trip_is_byte_identical(korean_model_file, tmp_path):
    malgwi.load(korean_model_file).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == korean_model_file.read_bytes()


def write_newer_format(source, target):
    with safe_open(source, "numpy") as file:
        header = json.loads(file.metadata()[METADATA_KEY])
    save_file(load_file(source), target, {METADATA_KEY: json.dumps(header | {"format": FORMAT_VERSION + 1})})


def make_byte_editor(edit):
    return lambda source, target: target.write_bytes(edit(source.read_bytes()))


CORRUPTIONS = {
    "missing": (lambda source, target: None, "does not exist"),
    "directory": (lambda source, target: target.mkdir(), "is a directory"),
    "empty": (make_byte_editor(lambda content: b""), "truncated"),
    "truncated header": (make_byte_editor(lambda content: content[:100]), "truncated"),
    "last byte missing": (make_byte_editor(lambda content: content[:-1]), "truncated"),
    "text": (make_byte_editor(lambda content: b"path\ttext\n" * 9), "not a malgwi model"),
    "another program's": (lambda source, target: save_file({"weights": np.ones(3)}, target), "not a malgwi model"),
    "a changed number": (
        make_byte_editor(lambda content: content[:-99] + bytes([content[-99] ^ 1]) + content[-98:]),
        "damaged",
    ),
    "a changed word": (make_byte_editor(lambda content: content.replace(b"seven", b"sevem", 1)), "damaged"),
    "newer": (write_newer_format, "Upgrade malgwi"),
}


@pytest.mark.parametrize("command", [("info",), ("recognize", "clip.wav", "-m")], ids=["info", "recognize"])
@pytest.mark.parametrize("fault", CORRUPTIONS)
def test_invalid_model_file_gives_one_line_error_with_name_and_cause(cli, digits_model_file, tmp_path, command, fault):
    corrupt, cause = CORRUPTIONS[fault]
    corrupt(digits_model_file, tmp_path / "bad.malgwi")
    code, stdout, stderr = cli(*command, tmp_path / "bad.malgwi")
    assert (code, stdout, stderr.count("\n")) == (1, "", 1)
    assert "bad.malgwi" in stderr
    assert cause in stderr


def test_full_disk_leaves_the_old_file_intact(digits_model, tmp_path, monkeypatch):
    def raise_no_space(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_bytes(b"the old model")
    monkeypatch.setattr(os, "fsync", raise_no_space)
    with pytest.raises(malgwi.MalgwiError, match="No space left"):
        digits_model.save(tmp_path / "model")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model": b"the old model"}
