"""Joins the numbers inside a slot with the number words around them, so that ``(minus <number>){n}`` is negative."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise, product

from malgwi.grammar.number_values import REPEAT_COUNTS, WORD_CLASSES, Number, read_digits, read_number, to_words
from malgwi.grammar.numerals import SINO_KOREAN
from malgwi.grammar.syntax import SlotValue

MAX_CONTEXT_WORDS = 8  # on each side of a number

_SINO_KOREAN_WORDS = frozenset(SINO_KOREAN.names.values())
_KOREAN_DIGITS = _SINO_KOREAN_WORDS - set("십백천만억") | {"공"}
_KOREAN_SCALE_WORD = re.compile("((?:[이삼사오육칠팔구]?[십백천만억])+)(원.*)?")  # 만원, 이천
_HALF_AFTER_UNIT = re.compile(r"\S+ and (?:a|one) half\b|(?P<unit>\S+ ?)?반(?:으로|만|을|이|은|에|부터|까지|쯤)?(?!\S)")
_BELOW_ZERO = re.compile(r"(?:\S+ ){0,5}below zero\b")


def is_spoken_value(tokens: Sequence[str], value: SlotValue) -> bool:
    """Whether `value` is the number or the digit string that `tokens` spell, and not an ordinal or a code."""
    words = to_words(tokens)
    if isinstance(value, str):
        return value.isdecimal() and read_digits(words) == value
    return read_number(words) == value


def read_enclosing_number(tokens: Sequence[str], spans: Sequence[range], is_digits: bool) -> Number | str | None:
    """Return the value of the longest number in a slot's `tokens` that covers all of `spans`; None if there is none.

    `spans` are the token ranges of the numbers that rules matched, in order. `is_digits` is true if the value of the
    only one is a digit string.
    """
    words = to_words(tokens)
    if any(words[left.stop : right.start] in ([], ["and"]) for left, right in pairwise(spans)):
        return None  # a list of numbers
    prefix, core, suffix = (
        _split_scale_words(part)
        for part in (words[: spans[0].start], words[spans[0].start : spans[-1].stop], words[spans[-1].stop :])
    )
    allow_groups = read_number(words[spans[0].start : spans[0].stop], allow_groups=False) is None
    lengths = product(*(range(min(len(part), MAX_CONTEXT_WORDS) + 1) for part in (prefix, suffix)))
    for prefix_length, suffix_length in sorted(lengths, key=sum, reverse=True):
        before, after = prefix[len(prefix) - prefix_length :], suffix[:suffix_length]
        number_words = [*before, *core, *after]
        if _has_korean_homonym(before, core, after) or (value := read_number(number_words, allow_groups)) is None:
            continue
        if is_digits and not any(WORD_CLASSES[word] in "-." for word in number_words):
            return read_digits([word for word in prefix[-1:] if word in REPEAT_COUNTS] + core)
        return _apply_modifiers(value, number_words[-1], " ".join(suffix[suffix_length:]))
    return None


def _split_scale_words(words: Sequence[str]) -> list[str]:
    """Split the Korean words that start with a multiple of a scale: 만원 gives 만 and 원."""
    parts: list[str] = []
    for word in words:
        match = _KOREAN_SCALE_WORD.fullmatch(word)
        parts += [*match[1], *filter(None, [match[2]])] if match else [word]
    return parts


def _has_korean_homonym(before: Sequence[str], core: Sequence[str], after: Sequence[str]) -> bool:
    """Whether the outermost word around `core` is likelier a unit or a particle: 일 in 이십 일, or 만 in 하나만."""
    words = [*before, *core, *after]
    if before and before[0] in _KOREAN_DIGITS and (len(before) == 1 or WORD_CLASSES.get(before[1], "?") not in "k."):
        return True
    if after and after[-1] in _KOREAN_DIGITS:
        return WORD_CLASSES.get(words[-2]) != "."
    return bool(after) and after[0] in _SINO_KOREAN_WORDS and core[-1] not in _SINO_KOREAN_WORDS


def _apply_modifiers(value: Number, last_word: str, suffix: str) -> Number:
    """Apply what follows a number's unit: "hours and a half", 시간 반, "degrees below zero"."""
    half = _HALF_AFTER_UNIT.match(suffix)
    if half and (half["unit"] or last_word not in _SINO_KOREAN_WORDS):  # 삼 반 is class 3
        value += math.copysign(0.5, value)
    return -abs(value) if _BELOW_ZERO.match(suffix) else value
