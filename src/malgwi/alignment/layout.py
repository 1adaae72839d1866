"""The written form of a transcript: each word's punctuation, and the words of each line and sentence."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from malgwi.corpus.recording import normalize_label
from malgwi.text.normalization import split_words

# Abbreviations whose period rarely ends a sentence.
TITLE_ABBREVIATIONS = ("mr", "mrs", "ms", "dr", "prof", "st", "mt", "rev", "gen", "col", "capt", "lt", "sgt", "vs")

_SENTENCE_END = re.compile(r"[.!?…。！？]")
_INITIALS = re.compile(r"[A-HJ-Z]|(?:[A-Za-z]\.)+[A-Za-z]")
_OPENING_PUNCTUATION = "([{“«「『《〈"


@dataclass(frozen=True)
class TextLayout:
    words: tuple[str, ...]
    written_words: tuple[str, ...]  # each with its punctuation and trailing space
    lines: dict[int, range]  # word indices by 1-based line number; lines without words are absent
    sentences: tuple[range, ...]

    def get_text(self, word_indices: Sequence[int]) -> str:
        return "".join(self.written_words[index] for index in word_indices).strip()


def parse_layout(text: str) -> TextLayout:
    words: list[str] = []
    written_words: list[str] = []
    lines = {}
    for line_number, line in enumerate(map(normalize_label, text.splitlines()), 1):
        if line_words := split_words(line):
            lines[line_number] = range(len(words), len(words) + len(line_words))
            words += line_words
            written_words += _attach_punctuation(line, line_words)
    sentence_ends = set(_find_punctuated_ends(words, written_words))
    # In punctuated text a single line break is only wrapping; otherwise it is the only sentence delimiter.
    is_punctuated = bool(sentence_ends)
    sentence_ends |= {line.stop for number, line in lines.items() if not is_punctuated or number + 1 not in lines}
    sentences = tuple(range(*bounds) for bounds in pairwise([0, *sorted(sentence_ends)]))
    return TextLayout(tuple(words), tuple(written_words), lines, sentences)


def _attach_punctuation(line: str, words: Sequence[str]) -> list[str]:
    """Partition `line`, with a space appended, into one substring for each of its `words`."""
    boundaries, previous_end = [0], line.index(words[0]) + len(words[0])
    for word in words[1:]:
        start = line.index(word, previous_end)
        gap = line[previous_end:start]
        boundaries.append(previous_end + (gap.rindex(" ") + 1 if " " in gap else len(gap.rstrip(_OPENING_PUNCTUATION))))
        previous_end = start + len(word)
    return [*(line[start:end] for start, end in pairwise(boundaries)), line[boundaries[-1] :] + " "]


def _find_punctuated_ends(words: Sequence[str], written_words: Sequence[str]) -> Iterator[int]:
    """Yield the index after each word whose punctuation ends a sentence."""
    is_cased = any(word[0].isupper() for word in words)
    for index, (word, written_word) in enumerate(zip(words, written_words, strict=True)):
        suffix = written_word.partition(word)[2]
        is_abbreviation = suffix.strip() == "." and (word.lower() in TITLE_ABBREVIATIONS or _INITIALS.fullmatch(word))
        continues_in_lowercase = is_cased and index + 1 < len(words) and words[index + 1][0].islower()
        if _SENTENCE_END.search(suffix) and not is_abbreviation and not continues_in_lowercase:
            yield index + 1
