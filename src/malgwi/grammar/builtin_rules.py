"""The table of built-in rules, such as ``<number>``, ``<digits:4>``, ``<ko.count:1-20>`` and ``<date:today>``."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache, partial

from malgwi.grammar.builtin_date import expand_date, expand_months
from malgwi.grammar.builtin_duration import expand_duration
from malgwi.grammar.builtin_money import expand_money
from malgwi.grammar.builtin_numbers import MAX_DIGITS, expand_any_number, expand_bounded_number, expand_digits
from malgwi.grammar.builtin_time import expand_time
from malgwi.grammar.numerals import (
    ENGLISH_ORDINAL,
    KOREAN_COUNT,
    MAX_NUMBER,
    NATIVE_KOREAN,
    NumeralSystem,
    expand_number_range,
    tag_numeral,
)
from malgwi.grammar.syntax import Alternation, Concatenation, Expansion

_RULE_NAME = re.compile(r"(?:(en|ko)\.)?([a-z]+)(?::(.*))?")
_BOUND = r"(-?[0-9]{1,20}(?:\.[0-9]{1,20})?)"
_RANGE = re.compile(f"{_BOUND}(?:[-~]{_BOUND})?")

type _RuleExpander = Callable[[str, str | None], Expansion]  # (language, the text after the colon) -> the rule's body


def _parse_range(argument: str, name: str, min_value: int, max_value: int) -> tuple[Decimal, Decimal]:
    match = _RANGE.fullmatch(argument.replace(",", ""))
    if match is None or (name != "number" and "." in argument):
        raise ValueError(f"a range is written <{name}:1-12>")
    low, high = Decimal(match[1]), Decimal(match[2] or match[1])
    if not min_value <= low <= high <= max_value:
        raise ValueError(f"the range must be ascending and lie within {min_value}-{max_value}")
    return low, high


def _parse_count_range(argument: str | None, name: str, max_value: int) -> tuple[int, int]:
    """Return the integer bounds in `argument`; 1 and `max_value` if it is None."""
    low, high = (1, max_value) if argument is None else _parse_range(argument, name, 1, max_value)
    return int(low), int(high)


def _expand_number(language: str, argument: str | None) -> Expansion:
    if argument is None:
        return expand_any_number(language)
    return expand_bounded_number(language, *_parse_range(argument, "number", -MAX_NUMBER, MAX_NUMBER))


def _expand_digits(language: str, argument: str | None) -> Expansion:
    return expand_digits(language, *_parse_count_range(argument, "digits", MAX_DIGITS))


def _expand_month(language: str, argument: str | None) -> Expansion:
    low, high = _parse_count_range(argument, "month", 12)
    return expand_months(language, range(low, high + 1))


def _expand_numerals(name: str, numerals: NumeralSystem, _language: str, argument: str | None) -> Expansion:
    return tag_numeral(expand_number_range(numerals, *_parse_count_range(argument, name, numerals.max_number)))


def _expand_korean_ordinal(_language: str, argument: str | None) -> Expansion:
    low, high = _parse_count_range(argument, "ordinal", KOREAN_COUNT.max_number)
    forms = Alternation(
        [("첫",), expand_number_range(KOREAN_COUNT, max(low, 2), high)], (float(low == 1), high - max(low, 2) + 1)
    )
    return tag_numeral(Concatenation([forms, ("번째",)]))


_BILINGUAL_RULES: dict[str, _RuleExpander] = {
    "number": _expand_number,
    "digits": _expand_digits,
    "month": _expand_month,
    "date": expand_date,
    "time": expand_time,
    "duration": expand_duration,
    "money": expand_money,
}
_BUILTIN_RULES: dict[tuple[str, str], _RuleExpander] = {
    **{(language, name): expand for language in ("en", "ko") for name, expand in _BILINGUAL_RULES.items()},
    ("en", "ordinal"): partial(_expand_numerals, "ordinal", ENGLISH_ORDINAL),
    ("ko", "ordinal"): _expand_korean_ordinal,
    ("ko", "native"): partial(_expand_numerals, "native", NATIVE_KOREAN),
    ("ko", "count"): partial(_expand_numerals, "count", KOREAN_COUNT),
}
BUILTIN_RULE_NAMES = tuple(dict.fromkeys(name for _, name in _BUILTIN_RULES))


@lru_cache(maxsize=256)
def expand_builtin_rule(reference: str, language: str) -> Expansion | None:
    """Return the body of the built-in rule `reference`, or None. Raises ValueError for an invalid range or language."""
    match = _RULE_NAME.fullmatch(reference)
    if match is None or match[2] not in BUILTIN_RULE_NAMES:
        return None
    language = match[1] or language
    expand = _BUILTIN_RULES.get((language, match[2]))
    if expand is None:
        alternatives = " or ".join(f"<{code}.{name}>" for code, name in _BUILTIN_RULES if name == match[2])
        raise ValueError(f"this is not built in for the language '{language}'. Define it, or write {alternatives}")
    return expand(language, match[3])
