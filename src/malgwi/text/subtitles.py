"""SubRip (SRT) and WebVTT subtitles."""

import html
import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from malgwi.core.types import Seconds

MAX_LINE_WIDTH = 42  # columns

_TIMESTAMP = r"(?:\d+:){1,2}\d+(?:[,.]\d+)?"
_TIMING_LINE = re.compile(rf"{_TIMESTAMP}\s*--?>\s*{_TIMESTAMP}")
_SRT_MARKUP = re.compile(r"</?(?:[bius]|font)(?:\s[^<>]*)?>|\{\\[^{}]*\}", re.IGNORECASE)
_VTT_MARKUP = re.compile(r"<rt>[^<]*|<[^<>]*>")  # ruby text repeats its base text


class Cue(NamedTuple):
    start: Seconds
    end: Seconds
    text: str


def format_srt(cues: Iterable[Cue]) -> str:
    """SRT has no escape syntax, so the text is written verbatim."""
    return "".join(
        f"{number}\n{_format_timing(cue, ',')}\n{_wrap_text(cue.text)}\n\n" for number, cue in enumerate(cues, 1)
    )


def format_vtt(cues: Iterable[Cue]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_format_timing(cue, '.')}\n{html.escape(_wrap_text(cue.text), quote=False)}\n\n" for cue in cues
    )


def parse_srt_texts(content: str) -> list[str]:
    """The text of each cue, without markup. Cues are delimited by timing lines, since editors vary the blank lines."""
    lines = [stripped for line in content.splitlines() if (stripped := line.strip())]
    timing_indices = [index for index, line in enumerate(lines) if _TIMING_LINE.match(line)]
    has_counters = all(index and lines[index - 1].isdecimal() for index in timing_indices[:1])
    texts = []
    for start, end in pairwise([*timing_indices, len(lines)]):
        ends_with_counter = has_counters and end < len(lines) and lines[end - 1].isdecimal()
        texts.append(_SRT_MARKUP.sub("", " ".join(lines[start + 1 : end - ends_with_counter])))
    return texts


def parse_vtt_texts(content: str) -> list[str]:
    """The text of each cue, without markup. Identifiers, comments, styles and regions are skipped."""
    cues: list[list[str]] = []
    is_in_cue = False
    for line in content.splitlines():
        if _TIMING_LINE.match(line.strip()):
            cues.append([])
            is_in_cue = True
        elif is_in_cue := is_in_cue and bool(line):
            cues[-1].append(line)
    return [" ".join(html.unescape(_VTT_MARKUP.sub("", " ".join(lines))).split()) for lines in cues]


def measure_width(text: str) -> int:
    """The display width in columns. A Hangul syllable takes two."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _wrap_text(text: str) -> str:
    """Collapse whitespace, and break text wider than MAX_LINE_WIDTH into two lines of similar width."""
    text = " ".join(text.split())
    space_indices = [index for index, character in enumerate(text) if character == " "]
    if measure_width(text) <= MAX_LINE_WIDTH or not space_indices:
        return text
    break_index = min(
        space_indices, key=lambda index: abs(measure_width(text[:index]) - measure_width(text[index + 1 :]))
    )
    return f"{text[:break_index]}\n{text[break_index + 1 :]}"


def _format_timing(cue: Cue, decimal_mark: str) -> str:
    return " --> ".join(_format_timestamp(time, decimal_mark) for time in (cue.start, cue.end))


def _format_timestamp(time: Seconds, decimal_mark: str) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimal_mark}{milliseconds:03}"
