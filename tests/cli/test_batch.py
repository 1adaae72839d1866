"""Behavior common to the batch commands: inputs, output names and output files."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile
from speech import RATE, concatenate_digits, encode_pcm16

import malgwi


@pytest.fixture
def run_command(cli, corpora, digits_model_file, tmp_path, monkeypatch):
    """Runs a command in a directory with `call.wav`, and a Kaldi data directory `data` with a segment for each of its
    two words.
    """
    monkeypatch.chdir(tmp_path)
    samples = concatenate_digits(corpora, 0.5, "one", 2, "nine", 1)
    soundfile.write("call.wav", samples, RATE)
    Path("call.raw").write_bytes(encode_pcm16(samples))
    Path("data").mkdir()
    Path("data/wav.scp").write_text("tape7 call.wav\n")
    Path("data/segments").write_text("kim-1 tape7 0 2\n../kim-2 tape7 2.5 4\n")
    Path("data/text").write_text("kim-1 one\n../kim-2 nine\n")
    return lambda command, *arguments, stdin=None: cli(
        command, "-m", digits_model_file, *arguments, "--jobs", 1, stdin=stdin
    )


def test_kaldi_format_output_equals_text_file(run_command):
    assert run_command("recognize", "data", "--accept", 0, "--format", "kaldi").stdout == Path("data/text").read_text()


@pytest.mark.parametrize("command", [("recognize", "--accept", 0), ("align",)])
def test_ctm_uses_recording_id_and_recording_relative_times(run_command, command):
    lines = [line.split() for line in run_command(*command, "data", "--format", "ctm").stdout.splitlines()]
    assert [(line[0], round(float(line[2]) - 0.25), line[4]) for line in lines] == [
        ("tape7", 0, "one"),
        ("tape7", 3, "nine"),
    ]


@pytest.mark.parametrize("command", [("recognize",), ("align",), ("spot", "--keyword", "one")])
def test_json_includes_utterance_ids(run_command, command):
    lines = run_command(*command, "data", "--format", "json").stdout.splitlines()
    assert [json.loads(line)["id"] for line in lines] == ["kim-1", "../kim-2"]


def test_feats_scp_points_to_each_matrix_in_output_directory(run_command):
    run_command("features", "data", "--format", "kaldi", "-o", "feats")
    scp_entries = dict(line.split() for line in Path("feats/feats.scp").read_text().splitlines())
    assert list(scp_entries) == ["../kim-2", "kim-1"]
    for key, frame_count in (("kim-1", 198), ("../kim-2", 148)):
        path, offset = scp_entries[key].rsplit(":", 1)
        assert Path(path).resolve().parent == Path("feats").resolve()
        assert struct.unpack_from("<5sbi", Path(path).read_bytes(), int(offset)) == (b"\0BFM ", 4, frame_count)


def test_outputs_are_named_after_symlinks_and_never_collide(run_command):
    names = ("a.wav", "a.flac", "A.aiff", "a-2.wav")
    for name in names:
        Path(name).symlink_to("call.wav")
    run_command("recognize", *names, "--format", "json", "-o", "out")
    input_by_output = {path.name.casefold(): json.loads(path.read_text())["path"] for path in Path("out").iterdir()}
    assert (sorted(input_by_output.values()), input_by_output["a.json"]) == (sorted(names), "a.wav")


@pytest.mark.parametrize("command", [("recognize", "--segment"), ("spot", "--keyword", "nine")])
def test_raw_file_and_stdin_match_wav_file(run_command, command):
    def get_timed_fields(*source, stdin=None):
        return [line.split("\t")[-4:] for line in run_command(*command, *source, stdin=stdin).stdout.splitlines()]

    expected = get_timed_fields("call.wav")
    assert expected
    assert get_timed_fields("-", stdin=Path("call.wav").read_bytes()) == expected
    assert [line[:3] for line in get_timed_fields("call.raw", "--rate", RATE)] == [line[:3] for line in expected]


def test_raw_file_requires_rate(run_command):
    exit_code, _, stderr = run_command("recognize", "call.raw")
    assert (exit_code, "--rate" in stderr) == (1, True)


def test_evaluate_warns_when_using_default_model(run_command, cli):
    assert ["-m" in result.stderr for result in (cli("evaluate", "data"), run_command("evaluate", "data"))] == [
        True,
        False,
    ]


def test_train_requires_output_except_with_check(run_command, cli):
    assert [
        cli("train", "data", "--recipe", "words", *extra_arguments).exit_code for extra_arguments in (["--check"], [])
    ] == [0, 2]


def test_spot_reports_invalid_manifest(run_command):
    Path("bad.tsv").write_text("name\tage\nann\t3\n")
    exit_code, _, stderr = run_command("spot", "--keyword", "one", "bad.tsv")
    assert (exit_code, "bad.tsv" in stderr, "path" in stderr) == (1, True, True)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("recognize", "call.wav", "--rate", 8000), "--rate"),
        (("recognize", "call.wav", "--pause", 1), "--segment"),
        (("features", "call.wav", "--raw", "-o", "out"), "--raw"),
        (("evaluate", "data", "--report", "data"), "directory"),
        (("adapt", "data", "-o", "ko"), "ko.malgwi"),
    ],
)
def test_conflicting_option_is_usage_error(run_command, arguments, expected_message):
    exit_code, stdout, stderr = run_command(*arguments)
    assert (exit_code, stdout, expected_message in stderr) == (2, "", True)


@pytest.mark.parametrize(
    "arguments",
    [
        ("train", "t.tsv", "-o", "t.tsv"),
        ("train", "t.tsv", "-o", "m", "--report", "./t.tsv"),
        ("evaluate", "t.tsv", "--report", "t.tsv"),
        ("calibrate", "data", "--grammar", "t.tsv", "-o", "t.tsv"),
        ("spot", "--enroll", "t.tsv", "--save", "t.tsv"),
    ],
)
def test_input_file_is_never_overwritten(run_command, cli, arguments):
    Path("t.tsv").write_text(table := "path\ttext\ncall.wav\tone nine\n")
    assert (cli(*arguments).exit_code, Path("t.tsv").read_text()) == (2, table)


def test_pretrained_model_without_grammar_warns(cli, tmp_path):
    soundfile.write(clip := tmp_path / "quiet.wav", np.zeros(RATE), RATE)
    (grammar := tmp_path / "phrases.txt").write_text("yes\n")
    has_warning = [
        "--grammar" in cli("recognize", clip, *extra_arguments).stderr
        for extra_arguments in ([], ["--grammar", grammar])
    ]
    assert has_warning == [True, False]


def test_keyboard_interrupt_exits_with_130(run_command, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(malgwi.Recognizer, "recognize_all", raise_interrupt)
    assert run_command("recognize", "call.wav")[:2] == (130, "")
