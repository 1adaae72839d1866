import json
import re

import numpy as np
import pytest
import soundfile
from praatio.textgrid import openTextgrid

import malgwi

SPOKEN_WORDS = ["Three", "seven", "ONE", "nine"]
TRANSCRIPT = 'Three, seven; "six eight" ONE\nnine.'
TRANSCRIPT_WORDS = ["Three", "seven", "six", "eight", "ONE", "nine"]


@pytest.fixture(scope="module")
def spoken_samples(corpora):
    """The words of SPOKEN_WORDS, each padded to one second, concatenated at 8 kHz."""
    recording_by_text = {
        recording.text: recording
        for recording in malgwi.read_data([corpora / "fsdd/test.tsv"])
        if recording.speaker == "jackson"
    }
    waveforms = [recording_by_text[word.lower()].read().samples for word in SPOKEN_WORDS]
    return np.concatenate([np.pad(samples, (0, 8_000 - len(samples))) for samples in waveforms])


@pytest.fixture
def clip_path(spoken_samples, tmp_path):
    soundfile.write(tmp_path / "clip.wav", spoken_samples, 8_000)
    (tmp_path / "clip.txt").write_text(TRANSCRIPT)
    return tmp_path / "clip.wav"


def test_json_lists_every_word_as_written(cli, digits_model_file, clip_path):
    result = cli("align", "-m", digits_model_file, clip_path)
    alignment = json.loads(result.stdout)
    assert (result.exit_code, alignment["path"]) == (0, str(clip_path))
    assert [word["word"] for word in alignment["words"]] == TRANSCRIPT_WORDS
    starts = {word["word"]: word["start"] for word in alignment["words"] if word["spoken"]}
    assert starts == pytest.approx(dict(zip(SPOKEN_WORDS, range(4), strict=True)), abs=0.15)
    assert [(span["reason"], span["text"]) for span in alignment["doubtful"]] == [("not_spoken", "six eight")]
    assert "1 doubtful span" in result.stderr


def test_ctm_gives_unspoken_words_zero_duration_and_confidence(cli, digits_model_file, clip_path):
    lines = [
        line.split() for line in cli("align", "-m", digits_model_file, clip_path, "--format", "ctm").stdout.splitlines()
    ]
    assert [(line[0], line[4]) for line in lines] == [("clip", word) for word in TRANSCRIPT_WORDS]
    assert [line[4] for line in lines if float(line[3]) == float(line[5]) == 0] == ["six", "eight"]


def test_textgrid_has_word_phone_and_doubtful_tiers(cli, an4_model_file, corpora, tmp_path):
    recording = malgwi.read_data([corpora / "an4/train.tsv"])[100]
    (tmp_path / "a.tsv").write_text(f"path\ttext\n{recording.audio}\t{recording.text} august nineteenth\n")
    result = cli("align", "-m", an4_model_file, tmp_path / "a.tsv", "--format", "textgrid", "-o", tmp_path / "out")
    assert (result.exit_code, result.stdout) == (0, "")
    [path] = (tmp_path / "out").glob("*.TextGrid")
    grid = openTextgrid(str(path), includeEmptyIntervals=False)
    words, phones, doubtful_spans = (grid.getTier(name).entries for name in ("words", "phones", "doubtful"))
    assert grid.maxTimestamp == pytest.approx(recording.read().duration, abs=1e-3)
    assert [word.label for word in words] == recording.text.split()
    assert {word.end for word in words} < {phone.end for phone in phones}
    assert [span.label for span in doubtful_spans] == ["not_spoken: august nineteenth"]


def test_lexicon_option_supplies_pronunciation(cli, an4_model_file, an4_model, corpora, tmp_path):
    recording = malgwi.read_data([corpora / "an4/train.tsv"])[100]
    first_word, *other_words = recording.text.split()
    phones = an4_model.pronouncer.pronounce_all([first_word])[0][0].phones
    (tmp_path / "lexicon.txt").write_text(f"漢 {' '.join(phones)}\n", "utf-8")
    (tmp_path / "a.tsv").write_text(f"path\ttext\n{recording.audio}\t漢 {' '.join(other_words)}\n", "utf-8")
    alignment = json.loads(
        cli("align", "-m", an4_model_file, tmp_path / "a.tsv", "--lexicon", tmp_path / "lexicon.txt").stdout
    )
    assert (alignment["words"][0]["word"], alignment["doubtful"]) == ("漢", [])


def test_bad_recording_prints_one_error_line_and_batch_continues(cli, digits_model_file, clip_path, tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(8_000), 8_000)
    rows = {
        "silent.wav\tone": "no speech",
        "gone.wav\tone": "does not exist",
        "clip.wav\tthree eleven twelve": "eleven",
    }
    rows |= {"clip.wav\ttwo two two two": "does not fit"}
    (tmp_path / "a.tsv").write_text("\n".join(["path\ttext", *rows, f"clip.wav\t{' '.join(SPOKEN_WORDS)}"]))
    result = cli("align", "-m", digits_model_file, tmp_path / "a.tsv", "--jobs", 2)
    *failures, success = map(json.loads, result.stdout.splitlines())
    assert result.exit_code == 1
    assert result.stderr.splitlines() == [failure["error"] for failure in failures]
    for line_number, (failure, expected_message) in enumerate(zip(failures, rows.values(), strict=True), 2):
        assert f"line {line_number}" in failure["error"]
        assert expected_message in failure["error"]
    assert ([word["word"] for word in success["words"]], success["doubtful"]) == (SPOKEN_WORDS, [])


def test_multiple_textgrids_require_output_directory(cli, digits_model_file, clip_path):
    result = cli("align", "-m", digits_model_file, clip_path, clip_path, "--format", "textgrid")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "-o DIRECTORY" in result.stderr


def test_json_has_line_and_sentence_spans(cli, digits_model_file, clip_path):
    clip_path.with_suffix(".txt").write_text("Three! Seven.\n\nSix eight.\nOne,\nnine?")
    alignment = json.loads(cli("align", "-m", digits_model_file, clip_path).stdout)
    lines = [(line["number"], line["text"], line["spoken"]) for line in alignment["lines"]]
    assert lines == [(1, "Three! Seven.", True), (3, "Six eight.", False), (4, "One,", True), (5, "nine?", True)]
    starts = {sentence["text"]: sentence["start"] for sentence in alignment["sentences"] if sentence["spoken"]}
    assert starts == pytest.approx({"Three!": 0, "Seven.": 1, "One, nine?": 2}, abs=0.15)


@pytest.mark.parametrize(("output_format", "decimal_mark"), [("srt", ","), ("vtt", ".")])
def test_subtitles_keep_punctuation_and_case(cli, digits_model_file, clip_path, output_format, decimal_mark):
    clip_path.with_suffix(".txt").write_text('"Three, seven!" ONE; nine.')
    output = cli("align", "-m", digits_model_file, clip_path, "--format", output_format).stdout
    cues = re.findall(rf"00:00:(\d\d)[{decimal_mark}](\d{{3}}) --> \S+\n(.+)\n\n", output)
    starts = {text: float(f"{seconds}.{milliseconds}") for seconds, milliseconds, text in cues}
    assert starts == pytest.approx({'"Three, seven!"': 0, "ONE; nine.": 2}, abs=0.15)


@pytest.mark.parametrize(("output_format", "suffix"), [("textgrid", ".TextGrid"), ("srt", ".srt"), ("vtt", ".vtt")])
def test_edited_annotation_needs_overwrite(cli, digits_model_file, clip_path, tmp_path, output_format, suffix):
    arguments = ("align", "-m", digits_model_file, clip_path, "--format", output_format, "-o", tmp_path / "out")
    assert [cli(*arguments).exit_code for _ in range(2)] == [0, 0]
    path = tmp_path / f"out/clip{suffix}"
    original = path.read_text()
    path.write_text(edited := original.replace("seven", "Seven"))
    result = cli(*arguments)
    assert (result.exit_code, path.read_text()) == (1, edited)
    assert "--overwrite" in result.stderr
    assert (cli(*arguments, "--overwrite").exit_code, path.read_text()) == (0, original)


@pytest.mark.parametrize(("output_format", "suffix"), [("textgrid", ".TextGrid"), ("srt", ".srt"), ("vtt", ".vtt")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_annotation_is_input_text_and_is_never_replaced(
    cli, digits_model_file, clip_path, tmp_path, output_format, suffix, encoding
):
    clip_path.with_suffix(".txt").write_text("Three, seven. ONE nine!")
    arguments = ("align", "-m", digits_model_file, clip_path)
    content = cli(*arguments, "--format", output_format).stdout.replace("\n", "\r\n").encode(encoding)
    clip_path.with_suffix(".txt").unlink()
    clip_path.with_suffix(suffix).write_bytes(content)
    assert [word["word"] for word in json.loads(cli(*arguments).stdout)["words"]] == SPOKEN_WORDS
    result = cli(*arguments, "--format", output_format, "-o", tmp_path, "--overwrite")
    assert (result.exit_code, clip_path.with_suffix(suffix).read_bytes()) == (1, content)
