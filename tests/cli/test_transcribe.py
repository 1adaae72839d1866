import json
import os
import re
import subprocess
import sys

import pytest
from pages import ROOT

TINY = ("-m", "openai/whisper-tiny")
RAIN = ROOT / "examples/rain.wav"
RAIN_TEXT = "I wonder whether it will rain tomorrow."


def test_unreadable_recording_does_not_end_the_batch(cli, tmp_path):
    (tmp_path / "empty.wav").touch()
    result = cli("transcribe", *TINY, tmp_path / "empty.wav", RAIN, "--format", "json", "--beam-size", 2)
    failure, success = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, list(failure)) == (1, ["path", "error"])
    assert (success["path"], success["text"]) == (str(RAIN), RAIN_TEXT)


def test_standard_input_is_printed_as_text(cli):
    assert cli("transcribe", *TINY, "-", stdin=RAIN.read_bytes()).stdout == RAIN_TEXT + "\n"


@pytest.mark.parametrize(("suffix", "header"), [("srt", r"1\n00:00:00,\d{3}"), ("vtt", r"WEBVTT\n\n00:00:00\.\d{3}")])
def test_subtitles_are_written(cli, tmp_path, suffix, header):
    cli("transcribe", *TINY, RAIN, "--format", suffix, "-o", tmp_path)
    assert re.fullmatch(rf"{header} --> \S+\n{RAIN_TEXT}\n+", (tmp_path / f"rain.{suffix}").read_text())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("-m", "en"), "en has no Whisper encoder"),
        ((*TINY, "--language", "korean"), "has no language 'korean'. Choose from: af, am,"),
        (("--beam-size", 0), "beam size must be from 1 to 10"),
        ((RAIN, "--format", "srt"), "Give -o DIRECTORY"),
    ],
)
def test_usage_error_names_its_cause(cli, options, message):
    result = cli("transcribe", RAIN, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_offline_error_names_the_files_to_copy(tmp_path):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    command = [sys.executable, "-m", "malgwi", "transcribe", RAIN]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert re.search(
        r"model.safetensors, tokenizer.json, generation_config.json .* MALGWI_ENCODER .*\n$", result.stderr
    )
