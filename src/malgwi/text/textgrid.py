"""The transcript in a Praat TextGrid, in the long or the short text format.

Both formats are one sequence of quoted strings and free-standing numbers; Praat ignores all other text.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from malgwi.core.types import Seconds

NONSPEECH_LABELS = frozenset({"", "sil", "sp", "spn", "<sil>", "<eps>", "<unk>", "<p:>"})

_TOKEN = re.compile(r'"(?P<string>(?:[^"]|"")*+)"|![^\n]*|(?P<number>[-+]?\d[\d.eE+-]*)|[^\s"=]+')
_SENTENCE_TIER = re.compile(r"\b(?:sentences?|utterances?|text|transcript(?:ion)?)$|(?:문장|발화)$", re.IGNORECASE)
_WORD_TIER = re.compile(r"\b(?:words?|ort(?:-mau)?)$|(?:단어|어절)$", re.IGNORECASE)
_OTHER_TIER = re.compile(r"\b(?:phones?|phonemes?|syllables?|doubtful|notes?|comments?)$|음소$", re.IGNORECASE)


class _Interval(NamedTuple):
    start: Seconds
    end: Seconds
    label: str


class _Tier(NamedTuple):
    name: str
    intervals: list[_Interval]  # those with speech


def parse_textgrid_lines(content: str) -> list[str]:
    """One line for each labeled interval, in time order; one line in all for word tiers.

    Raises ValueError if `content` is malformed.
    """
    tiers = list(_parse_interval_tiers(content))
    sentence_tiers = [tier for tier in tiers if _SENTENCE_TIER.search(tier.name) and tier.intervals]
    word_tiers = [tier for tier in tiers if _WORD_TIER.search(tier.name) and tier.intervals]
    labels = _merge_speaker_tiers(
        sentence_tiers or word_tiers or [tier for tier in tiers if not _OTHER_TIER.search(tier.name)]
    )
    return [" ".join(labels)] if word_tiers and not sentence_tiers else labels


def _merge_speaker_tiers(tiers: list[_Tier]) -> list[str]:
    """The labels in time order. A tier that mostly overlaps earlier tiers annotates the same speech, and is skipped."""
    merged: list[_Interval] = []
    for _, intervals in tiers:
        if 2 * sum(_contains_time(merged, (start + end) / 2) for start, end, _ in intervals) <= len(intervals):
            merged = sorted(merged + intervals, key=lambda interval: interval.start)
    return [interval.label for interval in merged]


def _contains_time(intervals: list[_Interval], time: Seconds) -> bool:
    index = bisect_right(intervals, time, key=lambda interval: interval.start)
    return index > 0 and time < intervals[index - 1].end


def _parse_interval_tiers(content: str) -> Iterator[_Tier]:
    tokens = (match for match in _TOKEN.finditer(content) if match.lastgroup)

    def read_token(kind: str) -> str:
        if (match := next(tokens, None)) is None:
            raise ValueError(f"expected a {kind}, but the file ends")
        if match.lastgroup != kind:
            raise ValueError(f"expected a {kind} on line {content.count('\n', 0, match.start()) + 1}")
        return match[kind].replace('""', '"')

    def read_times() -> tuple[Seconds, Seconds]:
        return float(read_token("number")), float(read_token("number"))

    if not read_token("string").startswith("ooTextFile") or read_token("string") != "TextGrid":
        raise ValueError('expected the file type "ooTextFile" and the object class "TextGrid"')
    read_times()
    for _ in range(int(read_token("number"))):
        tier_class, name = read_token("string"), read_token("string")
        read_times()
        entry_count = int(read_token("number"))
        if tier_class == "IntervalTier":
            intervals = [_Interval(*read_times(), " ".join(read_token("string").split())) for _ in range(entry_count)]
            yield _Tier(name.strip(), [interval for interval in intervals if interval.label not in NONSPEECH_LABELS])
        else:  # a point tier
            for kind in (kind for _ in range(entry_count) for kind in ("number", "string")):
                read_token(kind)
