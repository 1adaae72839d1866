"""English and Korean numerals: expands a numeric range into a grammar, and converts number words to a value."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from malgwi.grammar.syntax import (
    NULL,
    Alternation,
    Attached,
    Concatenation,
    Expansion,
    Tag,
    Tagged,
    Words,
    make_optional,
)
from malgwi.text.tokens import ATTACH_PREFIX

MAX_NUMBER = 10**12 - 1


@dataclass(frozen=True, eq=False)
class NumeralSystem:
    """A numeral system in which a number is multiplier * scale + remainder, both expressed recursively."""

    names: Mapping[int, str]
    scales: Mapping[int, int]  # scale -> smallest number that uses it, in ascending order
    final_names: Mapping[int, str] = field(default_factory=dict)  # names that apply to a number's last word only
    one_forms: Mapping[int, Words] = field(default_factory=dict)  # scale -> words that may replace "one" before it
    connector: Expansion = NULL  # precedes a remainder
    max_number: int = MAX_NUMBER

    def get_words(self, number: int, is_last: bool) -> Words:
        return (self.final_names[number] if is_last and number in self.final_names else self.names[number],)


def _zip_number_names(numbers: Sequence[int], names: str) -> dict[int, str]:
    return dict(zip(numbers, names.split(), strict=True))


_ENGLISH_NUMBERS = [*range(20), *range(20, 100, 10), 100, 10**3, 10**6, 10**9]
ENGLISH = NumeralSystem(
    names=_zip_number_names(
        _ENGLISH_NUMBERS,
        "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
        "seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety "
        "hundred thousand million billion",
    ),
    scales={10: 20, 100: 100, 10**3: 10**3, 10**6: 10**6, 10**9: 10**9},
    one_forms=dict.fromkeys((100, 10**3, 10**6, 10**9), ("a",)),
    connector=make_optional(("and",)),
)
ENGLISH_HUNDREDS = replace(ENGLISH, scales={10: 20, 100: 100}, max_number=9999)  # fifteen hundred
ENGLISH_ORDINAL = replace(
    ENGLISH,
    final_names={
        number: f"{name[:-1]}ieth" if name.endswith("y") else f"{name}th" for number, name in ENGLISH.names.items()
    }
    | _zip_number_names([1, 2, 3, 5, 8, 9, 12], "first second third fifth eighth ninth twelfth"),
    one_forms={100: NULL, 10**3: NULL, 10**6: NULL, 10**9: NULL},
)
SINO_KOREAN = NumeralSystem(
    names=_zip_number_names([*range(10), 10, 100, 10**3, 10**4, 10**8], "영 일 이 삼 사 오 육 칠 팔 구 십 백 천 만 억"),
    scales={scale: scale for scale in (10, 100, 10**3, 10**4, 10**8)},
    one_forms=dict.fromkeys((10, 100, 10**3, 10**4), NULL),
)
NATIVE_KOREAN = NumeralSystem(
    names=_zip_number_names(
        [*range(1, 10), *range(10, 100, 10)],
        "하나 둘 셋 넷 다섯 여섯 일곱 여덟 아홉 열 스물 서른 마흔 쉰 예순 일흔 여든 아흔",
    ),
    scales={10: 10},
    max_number=99,
)
KOREAN_COUNT = replace(
    NATIVE_KOREAN, final_names=_zip_number_names([1, 2, 3, 4, 20], "한 두 세 네 스무")
)  # before a counter
KOREAN_SPACED_SCALE = 10**4  # Korean puts a space after 만 and 억, and nowhere else in a number
_WORD_VALUES = {
    name: number
    for numerals in (ENGLISH_ORDINAL, KOREAN_COUNT)
    for number, name in [*numerals.names.items(), *numerals.final_names.items()]
} | {"첫": 1}


@lru_cache(maxsize=1024)  # equal ranges become one node, so their states are shared
def expand_number_range(numerals: NumeralSystem, low: int, high: int, is_last: bool = True) -> Alternation:
    """Return the expansion of the numbers `low` to `high`, inclusive.

    Orders of magnitude are about equally probable. Options are ordered so that the longest match has priority.
    """
    scale_starts = list(numerals.scales.values())
    options: list[Expansion] = []
    weights = []
    if simple_numbers := range(low, min(high + 1, scale_starts[0])):
        options.append(Alternation([numerals.get_words(number, is_last) for number in simple_numbers]))
        weights.append(compute_range_weight(simple_numbers[0], simple_numbers[-1]))
    for scale, start, stop in zip(numerals.scales, scale_starts, [*scale_starts[1:], high + 1], strict=True):
        for multipliers, remainders in split_range(max(low, start), min(high, stop - 1), scale):
            options.append(_expand_compound(numerals, scale, multipliers, remainders, is_last))
            weights.append(
                compute_range_weight(multipliers[0] * scale + remainders[0], multipliers[-1] * scale + remainders[-1])
            )
    return Alternation(options[::-1], weights[::-1])


def tag_numeral(item: Expansion) -> Tagged:
    """Give `item`, whose sentences are ordinals or native Korean numerals, their value."""
    return Tagged(item, Tag("", _parse_numeral))


def _parse_numeral(tokens: Sequence[str]) -> int:
    words = (token.removeprefix(ATTACH_PREFIX) for token in tokens)
    return combine_numeral_values([_WORD_VALUES[word] for word in words if word in _WORD_VALUES])


def compute_range_weight(low: int, high: int) -> float:
    """Return the weight of the range `low` to `high` under Benford's law."""
    return math.log1p((high + 1 - low) / (low + 1))


def combine_numeral_values(word_values: Sequence[int]) -> int:
    """Sum the values of a number's words; a power of ten multiplies the smaller terms before it."""
    terms: list[int] = []
    for value in word_values:
        multiplier = 0
        while terms and terms[-1] < value and str(value).rstrip("0") == "1":
            multiplier += terms.pop()
        terms.append(value * (multiplier or 1))
    return sum(terms)


def split_range(low: int, high: int, scale: int) -> Iterator[tuple[range, range]]:
    """Split `low` to `high` into at most three (multipliers, remainders) blocks for `scale`."""
    while low <= high:
        multiplier, remainder = divmod(low, scale)
        if remainder == 0 and high - low >= scale - 1:
            yield range(multiplier, (high + 1) // scale), range(scale)
            low = (high + 1) // scale * scale
        else:
            yield range(multiplier, multiplier + 1), range(remainder, min(scale, high + 1 - multiplier * scale))
            low = (multiplier + 1) * scale


def _expand_compound(
    numerals: NumeralSystem, scale: int, multipliers: range, remainders: range, is_last: bool
) -> Expansion:
    options: list[Expansion] = []
    if remainders[-1] > 0:
        remainder = expand_number_range(numerals, max(remainders[0], 1), remainders[-1], is_last)
        connector = numerals.connector if scale > 10 else NULL
        multiple = _expand_multiple(numerals, scale, multipliers, is_last=False)
        options.append(
            Concatenation([multiple, connector, Attached(remainder) if scale < KOREAN_SPACED_SCALE else remainder])
        )
    if remainders[0] == 0:
        options.append(_expand_multiple(numerals, scale, multipliers, is_last))
    return Alternation(options)


def _expand_multiple(numerals: NumeralSystem, scale: int, multipliers: range, is_last: bool) -> Expansion:
    if scale == 10 and 20 in numerals.names:
        return Alternation([numerals.get_words(10 * multiplier, is_last) for multiplier in multipliers])
    scale_words = numerals.get_words(scale, is_last)
    options: list[Expansion] = []
    weights = []
    if multipliers[0] == 1 and scale in numerals.one_forms:
        options.append(numerals.one_forms[scale] + scale_words)
        weights.append(compute_range_weight(1, 1))
        # 일십, 일백 and 일천 are used only in formal amounts, as on checks
        if numerals is SINO_KOREAN and scale < KOREAN_SPACED_SCALE:
            multipliers = multipliers[1:]
    if multipliers:
        options.append(
            Concatenation(
                [expand_number_range(numerals, multipliers[0], multipliers[-1], False), Attached(scale_words)]
            )
        )
        weights.append(compute_range_weight(multipliers[0], multipliers[-1]))
    return Alternation(options, weights)
