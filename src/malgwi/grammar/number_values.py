"""Reads English and Korean number words as a value: signs, decimals, fractions and digit strings."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

from malgwi.grammar.numerals import ENGLISH, KOREAN_COUNT, SINO_KOREAN, combine_numeral_values
from malgwi.text.tokens import ATTACH_PREFIX

type Number = int | float

NUMERAL_VALUES = {
    name: number
    for numerals in (ENGLISH, SINO_KOREAN, KOREAN_COUNT)
    for number, name in [*numerals.names.items(), *numerals.final_names.items()]
} | {"oh": 0, "공": 0}
REPEAT_COUNTS = {"double": 2, "triple": 3}
_SCALE_VALUES = {word: value for word, value in NUMERAL_VALUES.items() if value >= 100 or word == "십"} | {"dozen": 12}
_DENOMINATORS = {"half": 2, "third": 3, "thirds": 3, "quarter": 4, "quarters": 4}

# Each word is mapped to one character, so that a regular expression can describe a number.
WORD_CLASSES = {
    **dict.fromkeys(NUMERAL_VALUES, "n"),
    **dict.fromkeys(_SCALE_VALUES, "k"),
    **dict.fromkeys(_DENOMINATORS, "f"),
    **dict.fromkeys(REPEAT_COUNTS, "r"),
    **dict.fromkeys(("minus", "negative", "마이너스", "영하"), "-"),
    **dict.fromkeys(("point", "점", "쩜"), "."),
    **{"영상": "+", "dozen": "z", "a": "a", "and": "&"},
}
_NUMBER = re.compile(
    r"""
    [-+]?
    (?P<integer>(?:a(?=[kz])|(?<=k)&(?=[nk]|ak)|r(?=n)|[nk])+)?
    (?:\.(?P<decimals>(?:r?n)+) | (?(integer)&)(?P<numerator>[an]?)(?P<denominator>f))?
    (?P<scales>k*z?)
    """,
    re.VERBOSE,
)


def to_words(tokens: Sequence[str]) -> list[str]:
    return [token.removeprefix(ATTACH_PREFIX) for token in tokens]


def to_number(value: Fraction) -> Number:
    """Return `value` as an int if it is whole, else as a float."""
    return value.numerator if value.denominator == 1 else float(value)


def read_number(words: Sequence[str], allow_groups: bool = True) -> Number | None:
    """Return the value of `words`, or None if they are not exactly one number.

    With `allow_groups`, the integer part may be several numbers in a row, as in "nine ninety" and "one oh five".
    """
    match = _NUMBER.fullmatch("".join(WORD_CLASSES.get(word, "?") for word in words))
    if match is None or not (match["integer"] or match["decimals"] or match["denominator"] or match["scales"]):
        return None
    integer, decimals, numerator, denominator, scales = (words[slice(*match.span(name))] for name in match.groupdict())
    if not allow_groups and len(_read_groups(integer)) > 1:
        return None
    value = Fraction(Decimal(f"0{read_digits(integer)}.{read_digits(decimals)}"))
    if denominator:
        value += Fraction(NUMERAL_VALUES.get("".join(numerator), 1), _DENOMINATORS[denominator[0]])
    value *= math.prod(_SCALE_VALUES[word] for word in scales)
    return to_number(-value if match[0].startswith("-") else value)


def read_digits(words: Sequence[str]) -> str:
    """Return the digits of the numbers in `words`, with leading zeros: "double oh seven" gives "007"."""
    return "".join(map(str, _read_groups(words)))


def _read_groups(words: Sequence[str]) -> list[int]:
    """Split `words` into the longest possible integers. Words without a value, such as "and", are skipped."""
    groups: list[list[str]] = []
    for previous_word, word in zip(("", *words), words, strict=False):
        if word not in NUMERAL_VALUES:
            continue
        if groups and _can_extend_group(groups[-1], word):
            groups[-1].append(word)
        else:
            groups += [[word] for _ in range(REPEAT_COUNTS.get(previous_word, 1))]
    return [combine_numeral_values([NUMERAL_VALUES[word] for word in group]) for group in groups]


def _can_extend_group(group: Sequence[str], word: str) -> bool:
    value, previous_value = NUMERAL_VALUES[word], NUMERAL_VALUES[group[-1]]
    if word in _SCALE_VALUES:  # a scale repeats only after a larger one: 삼천만 오천, but not "two thousand thousand"
        larger_scales = [other for other in group if _SCALE_VALUES.get(other, 0) >= value]
        return previous_value > 0 and larger_scales[-1:] != [word]
    if group[-1] in _SCALE_VALUES:
        return value > 0
    return 0 < value < 10 and previous_value > 0 and previous_value % 10 == 0 and group[-1] != "ten"
