import io
import json
import shutil

import numpy as np
import pytest
import soundfile
from praatio.textgrid import openTextgrid
from speech import RATE, concatenate_digits, get_digit_path

GRAMMAR = "#JSGF V1.0;\ngrammar keys;\npublic <press> = one (two{key=b} | six{key=f});\n"


@pytest.fixture
def recognize(cli, corpora, digits_model_file, tmp_path, monkeypatch):
    """Runs `malgwi recognize` in a directory of recordings.

    Accepts every hypothesis unless `--accept` is overridden.
    """
    monkeypatch.chdir(tmp_path)
    for word in ("one", "two"):
        shutil.copy(get_digit_path(corpora, word), f"{word}.flac")
    soundfile.write("pair.wav", concatenate_digits(corpora, 0.5, "one", 0.1, "six", 0.5), RATE)
    soundfile.write("long.wav", concatenate_digits(corpora, 0.5, "one", 2, "nine", 0.5), RATE)
    soundfile.write("silent.wav", np.zeros(RATE), RATE)
    (tmp_path / "keys.jsgf").write_text(GRAMMAR)

    def run_recognize(*arguments, stdin=None):
        return cli("recognize", "-m", digits_model_file, "--jobs", 1, "--accept", 0, *arguments, stdin=stdin)

    return run_recognize


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_single_file_prints_only_text(recognize):
    assert recognize("one.flac")[:2] == (0, "one\n")


def test_multiple_files_print_paths_verbatim_in_input_order(recognize):
    assert recognize("two.flac", "./one.flac").stdout == "two.flac\ttwo\n./one.flac\tone\n"


def test_accepted_result_has_every_field(recognize):
    (output,) = parse_json_lines(recognize("pair.wav", "--grammar", "keys.jsgf", "--format", "json"))
    expected_parse = {"text": "one six", "intent": "press", "slots": {"key": "six"}}
    assert output.items() >= {"path": "pair.wav", "decision": "accept", "reason": None, "values": {"key": "f"}}.items()
    assert output.items() >= expected_parse.items()
    assert output["alternatives"][0].items() >= (expected_parse | {"confidence": output["confidence"]}).items()
    one, six = output["words"]
    assert (one["word"], six["word"]) == ("one", "six")
    assert 0.4 < one["start"] < one["end"] <= six["start"] < six["end"] < 2.1
    assert all(0 <= entry["confidence"] <= 1 for entry in (output, one, six))


@pytest.mark.parametrize(("reject", "decision"), [(0, "confirm"), (1, "reject")])
def test_unaccepted_result_has_empty_text_intent_and_slots(recognize, reject, decision):
    result = recognize("long.wav", "--grammar", "keys.jsgf", "--format", "json", "--accept", 1, "--reject", reject)
    (output,) = parse_json_lines(result)
    assert (result.exit_code, output["decision"]) == (0, decision)
    assert [output[key] for key in ("text", "intent", "slots", "values")] == ["", None, {}, {}]
    assert output["reason"] in ("out_of_vocabulary", "ambiguous")
    assert " ".join(word["word"] for word in output["words"]) == output["alternatives"][0]["text"] != ""


def test_silence_exits_zero_and_prints_reason_to_stderr(recognize):
    exit_code, stdout, stderr = recognize("silent.wav")
    assert (exit_code, stdout) == (0, "\n")
    assert "no_speech" in stderr


@pytest.mark.parametrize("content", [None, b"", b"RIFF\x10\0\0\0WAVEfmt ", b"not audio at all, but text"])
def test_bad_file_prints_one_error_line_and_batch_continues(recognize, tmp_path, content):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    result = recognize("one.flac", "bad.wav", "two.flac", "--format", "json")
    one, failure, two = parse_json_lines(result)
    assert (result.exit_code, one["text"], two["text"]) == (1, "one", "two")
    assert failure == {"path": "bad.wav", "error": result.stderr.splitlines()[-1]}
    assert failure["error"].startswith("bad.wav")


def test_bad_manifest_is_reported_in_input_order(recognize, tmp_path):
    (tmp_path / "bad.tsv").write_text("name\tage\nann\t3\n")
    result = recognize("one.flac", "bad.tsv", "two.flac", "lost.tsv", "--format", "json")
    assert result.exit_code == 1
    assert [(entry["path"], "error" in entry) for entry in parse_json_lines(result)] == [
        ("one.flac", False),
        ("bad.tsv", True),
        ("two.flac", False),
        ("lost.tsv", True),
    ]


def test_wav_with_unknown_length_is_read_from_stdin(recognize, corpora):
    soundfile.write(file := io.BytesIO(), concatenate_digits(corpora, 0.3, "nine", 0.3), RATE, format="WAV")
    content = bytearray(file.getvalue())
    content[4:8] = content[40:44] = b"\xff" * 4
    assert recognize("-", stdin=bytes(content)).stdout == "nine\n"


def test_raw_pcm_is_read_from_stdin_with_rate(recognize, corpora):
    content = (32767 * concatenate_digits(corpora, 0.3, "nine", 0.3)).astype("<i2").tobytes()
    assert recognize("-", "--rate", RATE, stdin=content).stdout == "nine\n"


def test_segment_times_enclose_word_times(recognize):
    one, nine = parse_json_lines(recognize("long.wav", "--segment", "--format", "json"))
    assert (one["text"], nine["text"]) == ("one", "nine")
    assert one["end"] <= nine["start"] <= nine["words"][0]["start"] < nine["words"][0]["end"] <= nine["end"]


def test_ctm_and_textgrid_times_match_json(recognize):
    arguments = ("pair.wav", "--grammar", "keys.jsgf", "--format")
    words = [
        (word["start"], word["end"], word["word"])
        for word in parse_json_lines(recognize(*arguments, "json"))[0]["words"]
    ]
    lines = [line.split() for line in recognize(*arguments, "ctm").stdout.splitlines()]
    assert [line[:2] for line in lines] == [["pair", "1"]] * 2
    assert [
        (float(start), round(float(start) + float(duration), 2), word) for _, _, start, duration, word, _ in lines
    ] == words
    recognize(*arguments, "textgrid", "-o", "out")
    assert [tuple(entry) for entry in openTextgrid("out/pair.TextGrid", False).getTier("words").entries] == words


def test_slf_lattice_contains_word(recognize):
    stdout = recognize("one.flac", "--format", "slf").stdout
    assert stdout.startswith("VERSION=1.0\nUTTERANCE=one.flac\n")
    assert " W=one " in stdout


def test_files_with_same_name_get_separate_outputs(recognize, tmp_path):
    for word in ("one", "two"):
        (tmp_path / "in" / word).mkdir(parents=True)
        shutil.copy(f"{word}.flac", f"in/{word}/1.flac")
    assert recognize("in", "--format", "json", "-o", "out").stdout == ""
    text_by_directory = {
        path.parent.name: json.loads(path.read_text())["text"] for path in tmp_path.glob("out/*/1.json")
    }
    assert text_by_directory == {"one": "one", "two": "two"}


def test_kaldi_segment_times_are_relative_to_recording(recognize, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/wav.scp").write_text(f"long {tmp_path / 'long.wav'}\n")
    (tmp_path / "data/segments").write_text("late long 2.5 4.0\n")
    (output,) = parse_json_lines(recognize("data", "--format", "json"))
    assert (output["text"], output["start"], output["end"]) == ("nine", 2.5, 4.0)
    assert output["words"][0]["start"] == pytest.approx(3.0, abs=0.15)


@pytest.mark.parametrize(
    "arguments",
    [("--nbest", 51), ("--accept", 2), ("--format", "xml"), ("--jobs", 0), ("--segment", "--pause", 0), ("--lm", "a")],
)
def test_usage_error_exits_with_2(recognize, arguments):
    assert recognize("one.flac", "--grammar", "keys.jsgf", *arguments)[:2] == (2, "")


@pytest.mark.parametrize(
    ("option", "content", "expected_message"),
    [
        ("--grammar", "#JSGF V1.0;\ngrammar g;\npublic <a> = (yes | no;\n", "bad, line 3"),
        ("--grammar", "#JSGF V1.0;\ngrammar g;\npublic <nest> = go <nest> stop | no;\n", "<nest>"),
        ("--grammar", "yes\nno жук\n", "жук"),
        ("--grammar", "", "bad"),
        ("--lm", "\\data\\\nngram 1=1\n\n\\1-grams:\nlikely yes\n\\end\\\n", "bad, line 5"),
        ("--lm", "\n", "bad"),
        ("--lexicon", "yes Y EH S\nno N QQ\n", "bad, line 2"),
    ],
)
def test_invalid_grammar_lm_or_lexicon_prints_one_line_with_location(
    cli, an4_model_file, tmp_path, option, content, expected_message
):
    (tmp_path / "bad").write_text(content, encoding="utf-8")
    exit_code, stdout, stderr = cli("recognize", "-m", an4_model_file, "clip.wav", option, tmp_path / "bad")
    assert (exit_code, stdout, stderr.count("\n")) == (1, "", 1)
    assert expected_message in stderr


def test_evaluate_counts_wrong_label_and_reports_missing_file(recognize, cli, digits_model_file, tmp_path):
    rows = ["path\ttext\tspeaker", "one.flac\tone\tann", "two.flac\tnine\tbob", "lost.flac\tone\tann"]
    (tmp_path / "test.tsv").write_text("\n".join(rows))
    result = cli("evaluate", "-m", digits_model_file, "test.tsv", "--format", "json", "--report", "r.html", "--jobs", 1)
    (output,) = parse_json_lines(result)
    assert (result.exit_code, output["accuracy"]) == (1, 0.5)
    assert output["confusions"] == [{"expected": "nine", "guessed": "two", "count": 1}]
    assert "test.tsv, line 4: lost.flac does not exist" in result.stderr
    assert all(part in (tmp_path / "r.html").read_text(encoding="utf-8") for part in ("ann", "bob", "two.flac"))


@pytest.mark.parametrize("output_format", ["textgrid", "slf"])
def test_multiple_textgrids_or_lattices_require_output_directory(recognize, output_format):
    result = recognize("one.flac", "pair.wav", "--format", output_format)
    assert result[:2] == (2, "")
    assert "-o DIRECTORY" in result.stderr
