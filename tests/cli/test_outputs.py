"""No command destroys data, and resource failures end in one line."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
from speech import RATE, concatenate_digits

import malgwi
from malgwi.cli import main


@pytest.fixture(autouse=True)
def recordings(corpora, tmp_path, monkeypatch):
    """Creates `data/one/a.wav`, `data/nine/b.wav` and `test.tsv` in the working directory."""
    monkeypatch.chdir(tmp_path)
    for word, name in (("one", "a"), ("nine", "b")):
        Path("data", word).mkdir(parents=True)
        soundfile.write(f"data/{word}/{name}.wav", concatenate_digits(corpora, 0.3, word, 0.3), RATE)
    Path("test.tsv").write_text("path\ttext\ndata/one/a.wav\tone\n")


@pytest.fixture
def recognize(cli, digits_model_file):
    return lambda *arguments: cli("recognize", "-m", digits_model_file, "--jobs", 1, "--accept", 0, *arguments)


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "evaluate data --report data/one/a.wav",
        "train data -o test.tsv",
        "train data -o x --report x",
        "train data -o x --report test.tsv",
        "adapt data -o data/one/a.wav",
        "calibrate data -o test.tsv",
        "spot --enroll data --save test.tsv",
        "demo -o test.tsv",
    ],
)
def test_destructive_output_is_a_usage_error(cli, command):
    expected = read_all_files()
    assert cli(*command.split()).exit_code == 2
    assert read_all_files() == expected


def test_html_report_of_earlier_run_is_replaced(cli, digits_model_file):
    for _ in range(2):
        assert cli("evaluate", "data", "-m", digits_model_file, "--report", "r.html", "--jobs", 1).exit_code == 0


def test_training_report_has_no_formula_and_can_be_replaced(cli):
    rows = "".join(f"data/one/a.wav\tone\t=1+{index}\ndata/nine/b.wav\tnine\t=1+{index}\n" for index in range(2))
    Path("train.tsv").write_text(f"path\ttext\tspeaker\n{rows}")
    for _ in range(2):
        assert cli("train", "train.tsv", "-o", "m", "--report", "r.tsv", "--recipe", "words").exit_code == 0
    speakers = {row["speaker"] for row in csv.DictReader(Path("r.tsv").read_text().splitlines(), delimiter="\t")}
    assert speakers == {"'=1+0", "'=1+1"}


def test_edited_textgrid_is_kept_and_batch_continues(recognize):
    (edited := Path("out/nine/b.TextGrid")).parent.mkdir(parents=True)
    edited.write_text("corrected")
    assert recognize("data", "--format", "textgrid", "-o", "out").exit_code == 1
    assert (edited.read_text(), Path("out/one/a.TextGrid").exists()) == ("corrected", True)
    assert recognize("data", "--format", "textgrid", "-o", "out", "--overwrite").exit_code == 0
    assert "nine" in edited.read_text()


def test_tab_and_newline_in_file_name_stay_in_one_field(recognize):
    shutil.copy("data/one/a.wav", "a\tb\nc.wav")
    rows = [line.split("\t") for line in recognize("a\tb\nc.wav", "data/nine/b.wav").stdout.splitlines()]
    assert [(row[0], row[-1]) for row in rows] == [(r"a\tb\nc.wav", "one"), ("data/nine/b.wav", "nine")]


def test_cp949_file_name_names_its_outputs(cli, recognize):
    stem = os.fsdecode("불".encode("cp949"))
    shutil.copy("data/one/a.wav", f"{stem}.wav")
    for output_format in ("json", "ctm", "kaldi"):
        assert recognize(f"{stem}.wav", "-o", "out", "--format", output_format).exit_code == 0
    assert json.loads(Path(f"out/{stem}.json").read_text())["path"] == f"{stem}.wav"
    assert cli("features", f"{stem}.wav", "-o", "out", "--format", "kaldi").exit_code == 0
    archive, offset = Path("out/feats.scp").read_bytes().split()[1].rsplit(b":", 1)
    assert Path(os.fsdecode(archive)).read_bytes()[int(offset) :].startswith(b"\0B")


def test_channel_selects_one_speaker(recognize, corpora):
    channels = [np.resize(concatenate_digits(corpora, 0.3, word, 2), 2 * RATE) for word in ("one", "nine")]
    soundfile.write("call.wav", np.stack(channels, axis=1), RATE)
    Path("call.csv").write_text("path,channel\ncall.wav,right\ncall.wav,\n")
    assert recognize("call.wav", "--channel", 1).stdout.split()[-1] == "nine"
    results = map(json.loads, recognize("call.csv", "--channel", "left", "--format", "json").stdout.splitlines())
    assert [(result["channel"], result["text"]) for result in results] == [(1, "nine"), (0, "one")]
    assert "has no channel 2: it has 2" in recognize("call.wav", "--channel", 2).stderr


def test_out_of_memory_fails_only_that_recording(recognize, monkeypatch):
    def limit_memory(read):
        def read_or_raise(recording):
            if "nine" in recording.path:
                raise MemoryError
            return read(recording)

        return read_or_raise

    for name in ("read", "read_chunks"):
        monkeypatch.setattr(malgwi.Recording, name, limit_memory(getattr(malgwi.Recording, name)))
    result = recognize("data/one/a.wav", "data/nine/b.wav", "data/one/a.wav")
    assert (result.exit_code, [line.split()[-1] for line in result.stdout.splitlines()]) == (1, ["one", "one"])
    assert "b.wav: out of memory" in result.stderr


def test_full_standard_output_gives_one_line():
    with Path("/dev/full").open("w") as full:
        process = subprocess.run(
            [sys.executable, "-m", "malgwi", "info", "en"], stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert (process.returncode, process.stderr) == (1, "standard output: cannot be written: No space left on device.\n")


def test_interrupt_during_imports_exits_with_130(monkeypatch):
    class InterruptingFinder:
        def find_spec(self, *_):
            raise KeyboardInterrupt

    monkeypatch.delitem(sys.modules, "malgwi.cli.commands", raising=False)
    monkeypatch.setattr("malgwi.cli.gc", Mock())
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as exit_info:
        patch.setattr(sys, "meta_path", [InterruptingFinder()])
        main()
    assert exit_info.value.code == 130
