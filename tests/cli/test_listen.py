import json
import os
import pty
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from speech import RATE, concatenate_digits, encode_pcm16

import malgwi

EXAMPLES = Path(__file__).parents[2] / "examples"
AUDIO_PARTS = (0.5, "six", 1.2, "one", 1.2)
# ALSA's file plug-in exposes a file as a capture device, which PortAudio lists like any other.
ALSA_CONFIG = 'pcm.acted { type file; slave.pcm null; file "/dev/null"; infile "%s"; format raw }'


@pytest.fixture
def listen(cli, digits_model_file):
    return lambda *arguments, stdin=None: cli("listen", "-m", digits_model_file, *arguments, stdin=stdin)


@pytest.fixture
def recording_path(corpora, tmp_path):
    soundfile.write(path := tmp_path / "said.wav", concatenate_digits(corpora, *AUDIO_PARTS), RATE)
    return path


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_file_wav_pipe_and_raw_pipe_give_same_output(listen, recording_path):
    content = recording_path.read_bytes()
    assert listen("--input", recording_path)[:2] == (0, "six\none\n")
    assert listen("--input", "-", stdin=content).stdout == "six\none\n"
    assert listen("--input", "-", "--rate", RATE, stdin=content[44:]).stdout == "six\none\n"


def test_json_lines_match_recognize_command(cli, digits_model_file, listen, recording_path):
    expected = parse_json_lines(
        cli("recognize", "-m", digits_model_file, recording_path, "--segment", "--format", "json")
    )
    assert parse_json_lines(listen("--input", recording_path, "--format", "json")) == expected


def test_rejected_result_is_not_printed_to_stdout(listen, recording_path, tmp_path):
    (grammar := tmp_path / "phrases.txt").write_text("one\ntwo\n")
    result = listen("--input", recording_path, "--grammar", grammar, "--pause", 0.3)
    assert result.stdout == "one\n"
    assert "reject (" in result.stderr


def test_command_is_recognized_after_wake_word(listen, recording_path):
    result = listen("--input", recording_path, "--wake", "six")
    assert (result.stdout, result.stderr.splitlines()[-1]) == ("one\n", "(six)")
    (line,) = parse_json_lines(listen("--input", recording_path, "--wake", "six", "--format", "json"))
    assert (line["text"], line["wake"]["keyword"]) == ("one", "six")


def test_events_report_wake_word_partial_and_result_in_order(listen, recording_path):
    lines = parse_json_lines(listen("--input", recording_path, "--wake", "six", "--events", "--pause", 1))
    assert [line["event"] for line in lines] == ["wake", "partial", "result"]
    assert lines[1]["partial"] == "one"


@pytest.fixture
def low_confidence_commands(monkeypatch):
    """Forces the first utterance of each dialog to the decision "confirm", with confidence 0.6."""
    respond = malgwi.Dialog.respond

    def respond_with_low_confidence(dialog, result):
        uncertain_result = replace(
            result, decision="confirm", alternatives=(replace(result.alternatives[0], confidence=0.6),)
        )
        return respond(dialog, result if dialog.is_asking else uncertain_result)

    monkeypatch.setattr(malgwi.Dialog, "respond", respond_with_low_confidence)


def test_dialog_prints_confirmed_command_but_not_answers(
    cli, corpora, an4_model_file, tmp_path, low_confidence_commands
):
    recordings = {recording.text: recording for recording in malgwi.read_data([corpora / "an4/train.tsv"])}
    script = [("repeat", 1.5), ("yes", 1.5), ("help", 1.5), ("no", 5), ("help", 1.5)]
    waveforms = [np.pad(recordings[text].read().samples, (0, round(16_000 * pause))) for text, pause in script]
    soundfile.write(path := tmp_path / "said.wav", np.concatenate(waveforms), 16_000)
    (grammar := tmp_path / "phrases.txt").write_text("repeat\nhelp\n")
    command = ["listen", "-m", an4_model_file, "--input", path, "--grammar", grammar, "--dialog", "--wait", 3]
    result = cli(*command)
    assert result.stdout == "repeat\n"
    assert "repeat" in result.stderr.splitlines()[0]
    lines = [line for line in parse_json_lines(cli(*command, "--events")) if line["event"] != "partial"]
    assert [(line.get("text", line["event"]), line["dialog"]["state"]) for line in lines] == [
        *(("", "ask"), ("repeat", "done")),
        *(("", "ask"), ("", "ask"), ("lapsed", "gave_up")),
        *(("", "ask"), ("lapsed", "gave_up")),
    ]


def test_always_confirm_intent_is_printed_only_after_yes(cli, tmp_path):
    command, answer = (soundfile.read(EXAMPLES / f"{name}.wav")[0] for name in ("transfer", "yes"))
    outputs = []
    for parts in ([command], [command, answer]):
        soundfile.write(
            path := tmp_path / "call.wav", np.concatenate([np.pad(waveform, (0, 2 * RATE)) for waveform in parts]), RATE
        )
        options = ("--grammar", EXAMPLES / "bank.jsgf", "--dialog", "--confirm", "transfer")
        outputs.append(cli("listen", "--input", path, *options).stdout)
    assert outputs == ["", "send two hundred and fifty dollars to my savings account\n"]


def test_once_exits_after_first_command(listen, recording_path):
    assert listen("--input", recording_path, "--once").stdout == "six\n"


@pytest.mark.parametrize(
    ("arguments", "expected_exit_code", "expected_message"),
    [
        (["--input", "gone.wav"], 1, "gone.wav does not exist"),
        (["--input", "-"], 1, "standard input: is not a WAV stream"),
        (["--input", "-", "--device", "1"], 2, "not both"),
        (["--input", "-", "--pause", "0"], 2, "pause must"),
        (["--rate", "8000"], 2, "without --input"),
        (["--device", "no such thing"], 1, "Cannot find the microphone 'no such thing'"),
    ],
)
def test_invalid_input_prints_one_error_line(listen, arguments, expected_exit_code, expected_message):
    result = listen(*arguments, stdin=bytes(100))
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (expected_exit_code, "", 1)
    assert expected_message in result.stderr


def test_microphone_is_recognized_with_level_meter_until_sigint(corpora, digits_model_file, tmp_path):
    (audio_path := tmp_path / "sound.raw").write_bytes(
        encode_pcm16(soxr.resample(concatenate_digits(corpora, *AUDIO_PARTS, 5), RATE, 16_000))
    )
    (tmp_path / ".asoundrc").write_text(ALSA_CONFIG % audio_path)
    master_fd, slave_fd = pty.openpty()
    command = [sys.executable, "-m", "malgwi", "listen", "-m", digits_model_file, "--device", "acted"]
    environment = os.environ | {"HOME": str(tmp_path), "TERM": "xterm"}
    assert "\tacted" in subprocess.check_output([*command, "--list-devices"], env=environment, text=True)
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=slave_fd, env=environment, text=True) as process,
        ThreadPoolExecutor() as executor,
    ):
        os.close(slave_fd)
        terminal_output = executor.submit(read_terminal_output, master_fd)
        lines = [process.stdout.readline() for _ in range(2)]
        process.send_signal(signal.SIGINT)
    assert (lines, process.returncode) == (["six\n", "one\n"], 0), terminal_output.result()
    assert re.search(r"░.* dB .*Listening", terminal_output.result())


def read_terminal_output(master_fd):
    output = b""
    with os.fdopen(master_fd, "rb", buffering=0) as terminal, suppress(OSError):  # reading a closed pty raises OSError
        while chunk := terminal.read(4096):
            output += chunk
    return output.decode()
