import random
from contextlib import suppress

import pytest
from praatio.textgrid import IntervalTier, PointTier, Textgrid

from malgwi.core.errors import DataError
from malgwi.text.transcript_files import read_transcript_file

SRT = (
    "1\n00:00:01,000 --> 00:00:02,000 X1:0\n{\\an8}<i>Room</i>\n101\n\n"
    '2\n00:00:03,000 --> 00:00:04,000\n[door slams] <font color="red">If a < b,</font> go.\n\n'
    "3\n00:00:05,000 --> 00:00:06,000\n42\n"
)
VTT = (
    "WEBVTT - title\n\nNOTE not speech\n\nSTYLE\n::cue { color: red }\n\n"
    "intro\n00:01.000 --> 00:02.000 line:0\n<v Anna>Salt &amp;\n<00:01.500><c.red>pepper</c>\n\n"
    "NOTE more\n\n2\n00:00:03.000 --> 00:00:04.000\n<ruby>東<rt>ひがし</rt></ruby>\n"
)


def read_content(path, content):
    path.write_bytes(content.encode())
    return read_transcript_file(path)


def write_textgrid(path, tiers, file_format="long_textgrid"):
    grid = Textgrid(0, 9)
    grid.addTier(PointTier("events", [(0.5, "click")], 0, 9))
    for name, intervals in tiers.items():
        grid.addTier(IntervalTier(name, intervals, 0, 9))
    grid.save(str(path), file_format, includeBlankSpaces=True)
    return path


@pytest.mark.parametrize(
    "content",
    [
        SRT,
        "\ufeff" + SRT.replace("\n", "\r\n"),
        SRT.replace("\n", "\r\r\n"),
        SRT.replace("\n\n", "\n"),
        "Title\n" + SRT,
    ],
    ids=["plain", "windows", "double_spaced", "no_blank_lines", "title"],
)
def test_srt_gives_one_line_per_cue_without_markup(tmp_path, content):
    assert read_content(tmp_path / "a.SRT", content) == "Room 101\nIf a < b, go.\n42"


def test_vtt_skips_comments_identifiers_and_markup(tmp_path):
    assert read_content(tmp_path / "a.vtt", VTT) == "Salt & pepper\n東"


@pytest.mark.parametrize("file_format", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize(
    ("tiers", "expected"),
    [
        ({"words": [(0, 1, "say")], "sentences": [(0, 2, 'Say "item [2]"!'), (3, 4, "7")]}, 'Say "item [2]"!\n7'),
        ({"phones": [(0, 1, "G")], "A - words": [(0, 1, "go"), (1, 2, "sp"), (2, 3, "on")]}, "go on"),
        ({"Anna": [(0, 1, "one"), (4, 5, "three")], "Bo": [(2, 3, "two")]}, "one\ntwo\nthree"),
        ({"Korean": [(0, 1, "하나")], "English": [(0, 1, "one")]}, "하나"),
    ],
    ids=["sentence_tier", "word_tier", "speakers", "translation"],
)
def test_textgrid_tier_selection(tmp_path, tiers, expected, file_format):
    assert read_transcript_file(write_textgrid(tmp_path / "a.TextGrid", tiers, file_format)) == expected


def test_truncated_textgrid_is_an_error(tmp_path):
    path = write_textgrid(tmp_path / "a.TextGrid", {"words": [(0, 1, "go")]})
    with pytest.raises(DataError, match=r"a\.TextGrid: invalid TextGrid"):
        read_content(path, path.read_text()[:-40])


def test_subtitle_file_without_cues_is_an_error(tmp_path):
    with pytest.raises(DataError, match=r"a\.srt: no cues"):
        read_content(tmp_path / "a.srt", "only prose")


@pytest.mark.parametrize("suffix", [".srt", ".vtt", ".TextGrid"])
def test_mutated_files_raise_only_data_errors(tmp_path, suffix):
    path, rng = tmp_path / f"a{suffix}", random.Random(0)
    seed = {".srt": SRT, ".vtt": VTT}.get(suffix) or write_textgrid(path, {"words": [(0, 1, "go")]}).read_text()
    fragments = ['"', "\n", "-->", "<", "[", "1e999", "-1", "9" * 30, "!", "²", ""]
    parsed_count = 0
    for _ in range(300):
        index = rng.randrange(len(seed))
        with suppress(DataError):
            read_content(path, seed[:index] + rng.choice(fragments) + seed[index + rng.randrange(20) :])
            parsed_count += 1
    assert parsed_count > 0
