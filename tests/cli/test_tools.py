import re
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from speech import DIGITS

import malgwi


def list_imported_modules(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "malgwi", *map(str, arguments)]
    report = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stderr
    return {line.rpartition("|")[2].strip() for line in report.splitlines()}


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["pronounce", "--no-kiwi", "불 켜", "on"]])
def test_lightweight_commands_do_not_import_numba(arguments):
    assert list_imported_modules(*arguments) & {"click", "numba"} == {"click"}


def test_info_does_not_import_numba(digits_model_file):
    assert list_imported_modules("info", digits_model_file) & {"click", "numba"} == {"click"}


def test_info_prints_recipe_rate_speakers_and_phrases(cli, digits_model_file):
    summary = {line[:14].strip(): line[14:].strip() for line in cli("info", digits_model_file).stdout.splitlines()}
    assert (summary["recipe"], summary["sample rate"], summary["speakers"]) == ("words", "8000", "6")
    assert set(summary["phrases"].split(", ")) == set(DIGITS)


def test_info_prints_confidence_training_data(cli, digits_model_file):
    assert re.search(r"^confidence +\S", cli("info", digits_model_file).stdout, re.MULTILINE)


def test_demo_recognizes_held_out_speakers(cli):
    exit_code, stdout, stderr = cli("demo")
    correct_count, total_count = map(int, re.search(r"(\d+) of (\d+) right", stdout).groups())
    assert (exit_code, "train.tsv" in stderr) == (0, False)
    assert correct_count > 0.85 * total_count
    assert re.search(r"accept [\d.]+  lights \{'power': 'on', 'room': 'kitchen'\}\n\n.*tomorrow.*\n  reject", stdout)


def test_pronounce_prints_three_columns_per_stdin_line(cli):
    stdout = cli("pronounce", "--no-kiwi", stdin="국물\nyes\n".encode()).stdout
    assert stdout == "국물\t궁물\tg u ng m u lf\nyes\t\tY EH S\n"


def test_pronounce_reports_unpronounceable_word_and_continues(cli):
    exit_code, stdout, stderr = cli("pronounce", "жук", "yes")
    assert (exit_code, stdout, "жук" in stderr) == (1, "жук\t\t\nyes\t\tY EH S\n", True)


@pytest.fixture
def noise_path(tmp_path):
    """One second of white noise at 16 kHz."""
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).normal(0, 0.1, 16_000), 16_000)
    return tmp_path / "a.wav"


@pytest.mark.parametrize(
    ("output_format", "file_name", "header_bytes", "dtype"),
    [("npy", "a.npy", 128, "<f4"), ("htk", "a.htk", 12, ">f4"), ("kaldi", "a.ark", 17, "<f4")],
)
def test_features_are_written_for_each_readable_file(
    cli, noise_path, tmp_path, output_format, file_name, header_bytes, dtype
):
    result = cli(
        "features", tmp_path / "lost.wav", noise_path, "--format", output_format, "-o", tmp_path / "out", "--jobs", 1
    )
    assert (result.exit_code, "lost.wav" in result.stderr) == (1, True)
    assert np.fromfile(tmp_path / "out" / file_name, dtype, offset=header_bytes).shape == (98 * 39,)


def test_features_with_model_match_its_front_end(cli, digits_model, digits_model_file, noise_path, tmp_path):
    cli("features", noise_path, "-m", digits_model_file, "-o", tmp_path, "--jobs", 1)
    expected = digits_model.front_end.compute_features(malgwi.Recording("", str(noise_path)).read()).frames
    np.testing.assert_allclose(np.load(tmp_path / "a.npy"), expected, atol=1e-4)
