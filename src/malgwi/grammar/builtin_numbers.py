"""The spoken forms of ``<number>`` and ``<digits>``: signs, decimals, fractions, short hundreds and repeated digits.

The longest match has priority, except that "nine ninety" is one number only where it cannot be two.
"""

from collections.abc import Sequence
from decimal import Decimal
from functools import cache, lru_cache

from malgwi.grammar.combinators import concatenate_items, make_choice, make_weighted_choice, make_weighted_optional
from malgwi.grammar.number_values import REPEAT_COUNTS, Number, read_digits, read_number, to_words
from malgwi.grammar.numerals import (
    ENGLISH,
    ENGLISH_HUNDREDS,
    KOREAN_COUNT,
    MAX_NUMBER,
    SINO_KOREAN,
    compute_range_weight,
    expand_number_range,
    split_range,
)
from malgwi.grammar.syntax import NULL, Alternation, Attached, Expansion, Repetition, Tag, Tagged, make_optional

MAX_DIGITS = 100  # upper bound of the range in <digits:LOW-HIGH>
MAX_DECIMAL_PLACES = 6  # in a bound of <number:LOW-HIGH>
SHORT_HUNDREDS = range(101, 2000)  # "one oh one" to "nineteen ninety nine"

# Prior probabilities, each relative to the plain form.
HUNDREDS_WEIGHT = 0.5  # "fifteen hundred"
SHORT_HUNDREDS_WEIGHT = 0.25  # "nine ninety"
SIGN_WEIGHT = 0.02  # in <number> without a range
FRACTION_WEIGHT = 0.02  # likewise
RANGE_FRACTION_WEIGHT = 0.5  # in a range with decimal bounds
RARE_FORM_WEIGHT = 0.1  # "point five" for "zero point five", 영상 오 for 오
REPEAT_WEIGHTS = {"double": 0.02, "triple": 0.005}

_CARDINALS = {"en": ENGLISH, "ko": SINO_KOREAN}
_ZEROS = {"en": "oh", "ko": "공"}
_MINUS_SIGNS = {"en": make_weighted_choice((2, "minus"), (1, "negative")), "ko": make_choice("영하", "마이너스")}
_POINTS = {"en": "point", "ko": "점"}
_SCALES = {"en": make_choice("thousand", "million", "billion"), "ko": make_choice("만", "억")}
_HALF = make_weighted_choice((9, "a half"), (1, "one half"))
_FRACTIONS = make_weighted_choice((8, _HALF), (1, "a quarter"), (1, "three quarters"))


def tag_number(item: Expansion) -> Tagged:
    """Give `item`, whose sentences are numbers, their value."""
    return Tagged(item, Tag("", _parse_number))


def _parse_number(tokens: Sequence[str]) -> Number:
    value = read_number(to_words(tokens))
    assert value is not None, tokens
    return value


def _parse_digits(tokens: Sequence[str]) -> str:
    return read_digits(to_words(tokens))  # a string, to keep leading zeros


def expand_cardinal(language: str, low: int, high: int) -> Tagged:
    """Return the integers `low` to `high` in their standard form only."""
    return tag_number(expand_number_range(_CARDINALS[language], low, high))


def expand_korean_count(low: int, high: int) -> Tagged:
    """Return the native Korean integers `low` to `high`, in the form that precedes a counter."""
    return tag_number(expand_number_range(KOREAN_COUNT, low, high))


def expand_two_digits(low: int, high: int) -> Alternation:
    """Return the English numbers `low` to `high`, within 1-99, as a pair of digits is read: "oh five", "fifteen"."""
    return make_weighted_choice(
        (max(high + 1 - max(low, 10), 0), expand_number_range(ENGLISH, max(low, 10), high)),
        (max(min(high, 9) + 1 - low, 0), concatenate_items("oh", expand_number_range(ENGLISH, low, min(high, 9)))),
    )


def expand_digit_pairs(low: int, high: int) -> Alternation:
    """Return the English numbers `low` to `high`, except multiples of 100, without "hundred": "nine ninety"."""
    return make_weighted_choice(
        *(
            (
                len(hundreds) * len(remainders),
                concatenate_items(
                    expand_number_range(ENGLISH, hundreds[0], hundreds[-1]),
                    expand_two_digits(max(remainders[0], 1), remainders[-1]),
                ),
            )
            for hundreds, remainders in split_range(low, high, 100)
        )
    )


@lru_cache(maxsize=256)
def _expand_integers(language: str, low: int, high: int) -> Expansion:
    options: list[tuple[float, Expansion]] = [
        (compute_range_weight(low, high), expand_number_range(_CARDINALS[language], low, high))
    ]
    if language == "en":
        if (start := max(low, 1100)) <= (end := min(high, ENGLISH_HUNDREDS.max_number)):
            # first, because "fifteen hundred" is longer than "fifteen"
            weight = HUNDREDS_WEIGHT * compute_range_weight(start, end)
            options.insert(0, (weight, expand_number_range(ENGLISH_HUNDREDS, start, end)))
        if (start := max(low, SHORT_HUNDREDS[0])) <= (end := min(high, SHORT_HUNDREDS[-1])):
            options.append((SHORT_HUNDREDS_WEIGHT * compute_range_weight(start, end), expand_digit_pairs(start, end)))
    return make_weighted_choice(*options) if options[1:] else options[0][1]


@cache
def _expand_digit(language: str, low: int = 0, high: int = 9) -> Alternation:
    names = [_CARDINALS[language].names[digit] for digit in range(low, high + 1)]
    return make_choice(*[_ZEROS[language]] * (low == 0), *names)


def _add_sign(language: str, positive: tuple[float, Expansion], negative: tuple[float, Expansion]) -> Alternation:
    """Join the (weight, magnitudes) of the `positive` and the `negative` numbers."""
    plus_weight = RARE_FORM_WEIGHT * min(positive[0], negative[0]) if language == "ko" else 0.0
    return make_weighted_choice(
        positive,
        (negative[0], concatenate_items(_MINUS_SIGNS[language], negative[1])),
        (plus_weight, concatenate_items("영상", positive[1])),
    )


@cache
def expand_unsigned_number(language: str) -> Expansion:
    """Return every number from zero: an integer, optionally followed by decimals or a fraction."""
    digit = _expand_digit(language)
    decimals: Expansion = concatenate_items(digit, make_weighted_optional(Repetition(Attached(digit)), 0.3))
    if language == "en":  # "two point twenty five"
        decimals = make_weighted_choice((RARE_FORM_WEIGHT, expand_two_digits(10, 99)), (1, decimals))
    point = concatenate_items(_POINTS[language], decimals)
    fraction: Expansion = point
    options: list[tuple[float, Expansion]] = []
    if language == "en":
        fraction = make_choice(point, concatenate_items("and", _FRACTIONS))
        options.append((FRACTION_WEIGHT * RARE_FORM_WEIGHT, make_choice(point, _FRACTIONS)))
    scale = make_weighted_optional(Attached(_SCALES[language]), RARE_FORM_WEIGHT)  # "one point five million"
    suffix = make_weighted_optional(concatenate_items(fraction, scale), FRACTION_WEIGHT)
    return make_weighted_choice((1, concatenate_items(_expand_integers(language, 0, MAX_NUMBER), suffix)), *options)


def expand_any_number(language: str) -> Tagged:
    """Return ``<number>`` without a range."""
    magnitude = expand_unsigned_number(language)
    return tag_number(_add_sign(language, (1, magnitude), (SIGN_WEIGHT, magnitude)))


def expand_bounded_number(language: str, low: Decimal, high: Decimal) -> Tagged:
    """Return ``<number:low-high>``: the numbers in the range that have no more decimal places than its bounds."""
    place_count = max(len(f"{bound:f}".partition(".")[2]) for bound in (low, high))
    if place_count > MAX_DECIMAL_PLACES:
        raise ValueError(f"a bound has at most {MAX_DECIMAL_PLACES} decimal places")
    start, end = (int(bound.scaleb(place_count)) for bound in (low, high))
    positive = _expand_magnitudes(language, max(start, 0), end, place_count)
    if start >= 0:
        return tag_number(positive[1])
    return tag_number(_add_sign(language, positive, _expand_magnitudes(language, max(-end, 1), -start, place_count)))


def _expand_magnitudes(language: str, low: int, high: int, place_count: int) -> tuple[float, Expansion]:
    """Return the weight and the expansion of the numbers `low` to `high`, in units of the last decimal place."""
    options: list[tuple[float, Expansion]] = []
    for integers, fractions in split_range(low, high, 10**place_count):
        weight = compute_range_weight(integers[0], integers[-1]) * len(fractions) / 10**place_count
        expansion = _expand_integers(language, integers[0], integers[-1])
        if place_count:
            point = concatenate_items(_POINTS[language], _expand_decimals(language, fractions, place_count))
            half_weight = float(language == "en" and 10**place_count // 2 in fractions)
            fraction = make_weighted_choice((2, point), (half_weight, concatenate_items("and", _HALF)))
            suffix = make_weighted_choice((RANGE_FRACTION_WEIGHT, fraction), (float(0 in fractions), NULL))
            expansion = concatenate_items(expansion, suffix)
            if language == "en" and 0 in integers:
                without_zero = make_weighted_choice((2, point), (half_weight, _HALF))
                expansion = make_weighted_choice((1, expansion), (RARE_FORM_WEIGHT / len(integers), without_zero))
        options.append((weight, expansion))
    return sum(weight for weight, _ in options), make_weighted_choice(*options)


def _expand_decimals(language: str, fractions: range, place_count: int) -> Alternation:
    """Return `fractions` as `place_count` digits after the point, with optional trailing zeros."""
    options = []
    for digits, remainders in split_range(fractions[0], fractions[-1], 10 ** (place_count - 1)):
        suffix: Expansion = NULL
        if place_count > 1:
            suffix = Attached(_expand_decimals(language, remainders, place_count - 1))
            suffix = make_optional(suffix) if 0 in remainders else suffix
        digit = _expand_digit(language, digits[0], digits[-1])
        options.append((len(digits) * len(remainders), concatenate_items(digit, suffix)))
    return make_weighted_choice(*options)


def expand_digits(language: str, min_length: int, max_length: int) -> Tagged:
    """Return ``<digits:min_length-max_length>``. "double five" counts as two digits."""
    digit = _expand_digit(language)
    groups: list[tuple[float, int, Expansion]] = [(1.0, 1, digit)]  # (weight, digit count, words)
    if language == "en":
        groups += [
            (REPEAT_WEIGHTS[word], count, concatenate_items(word, digit)) for word, count in REPEAT_COUNTS.items()
        ]
    if (min_length, max_length) == (1, MAX_DIGITS):
        any_group = make_weighted_choice(*((weight, group) for weight, _, group in groups))
        body: Expansion = concatenate_items(any_group, make_optional(Repetition(Attached(any_group))))
    else:
        suffixes: dict[int, Expansion] = {max_length: NULL}  # by the number of preceding digits
        for length in reversed(range(max_length)):
            body = make_weighted_choice(
                *(
                    (weight, concatenate_items(group, suffixes[length + count]))
                    for weight, count, group in groups
                    if length + count <= max_length
                )
            )
            suffixes[length] = make_optional(Attached(body)) if length >= min_length else Attached(body)
    return Tagged(body, Tag("", _parse_digits))
