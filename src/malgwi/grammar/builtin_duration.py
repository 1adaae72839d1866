"""The built-in rule ``<duration>``, with an ISO 8601 value such as PT1H30M."""

from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from malgwi.grammar.builtin_numbers import expand_bounded_number, expand_cardinal, expand_korean_count
from malgwi.grammar.combinators import (
    concatenate_items,
    make_choice,
    make_field_choice,
    make_weighted_choice,
    make_weighted_optional,
    reduce_fields,
    tag_field,
)
from malgwi.grammar.syntax import NULL, VOID, Expansion, Fields

MAX_AMOUNT = 999  # of the first unit of a duration
DECIMAL_RANGE = Decimal("0.1"), Decimal("99.9")  # "one point five hours"
NEXT_UNIT_PROBABILITY = 0.2


class _Unit(NamedTuple):
    name: str  # in English; also the field of its amount
    korean_names: tuple[str, ...]  # after a Sino-Korean number
    korean_counter: str  # after a native Korean number
    max_remainder: int  # the largest amount after a larger unit
    weight: float


_UNITS = (
    _Unit("year", ("년",), "", 0, 0.5),
    _Unit("month", ("개월",), "달", 11, 0.5),
    _Unit("week", ("주일", "주"), "주", 4, 0.5),
    _Unit("day", ("일",), "", 30, 1),
    _Unit("hour", ("시간",), "시간", 23, 4),
    _Unit("minute", ("분",), "", 59, 6),
    _Unit("second", ("초",), "", 59, 3),
)
KOREAN_DAY_COUNTS = {
    **dict(
        zip(
            ("하루", "이틀", "사흘", "나흘", "닷새", "엿새", "이레", "여드레", "아흐레", "열흘"),
            range(1, 11),
            strict=True,
        )
    ),
    "보름": 15,
}
_ENGLISH_PHRASES = {
    "half an hour": 30,
    "a half hour": 30,
    "half hour": 30,
    "a quarter of an hour": 15,
    "quarter of an hour": 15,
    "three quarters of an hour": 45,
    "half a minute": 0.5,
}  # in minutes

# (unit, whether it is the first, the optional smaller units) -> an amount of that unit and what follows it
type _ComponentBuilder = Callable[[_Unit, bool, Expansion], Expansion]


def expand_duration(language: str, argument: str | None) -> Expansion:
    if argument is not None:
        raise ValueError("this rule has no range. Write <duration>")
    if language == "en":
        phrases = make_choice(
            *(tag_field("minute", phrase, minutes) for phrase, minutes in _ENGLISH_PHRASES.items()),
            tag_field("hour", "half a day", 12),
            tag_field("month", "half a year", 6),
        )
        components = _expand_components(_build_english_component, make_weighted_optional("and", 0.5))
    else:
        phrases = make_choice(tag_field("minute", "반 시간", 30), tag_field("month", "반년", 6))
        components = _expand_components(_build_korean_component, NULL)
    return reduce_fields(make_weighted_choice((20, components), (1, phrases)), _format_duration)


def _expand_components(build_component: _ComponentBuilder, connector: Expansion) -> Expansion:
    """Return amounts of one or more units, in descending order of unit."""
    first_components: list[tuple[float, Expansion]] = []
    smaller_components: Expansion = VOID
    for unit in reversed(_UNITS):
        suffix = make_weighted_optional(concatenate_items(connector, smaller_components), NEXT_UNIT_PROBABILITY)
        first_components.insert(0, (unit.weight, build_component(unit, True, suffix)))
        smaller_components = make_weighted_choice((4, build_component(unit, False, suffix)), (1, smaller_components))
    return make_weighted_choice(*first_components)


def _build_english_component(unit: _Unit, is_first: bool, suffix: Expansion) -> Expansion:
    amount: Expansion = expand_cardinal("en", 2, unit.max_remainder)
    if is_first:
        integers = expand_bounded_number("en", Decimal(2), Decimal(MAX_AMOUNT))
        amount = make_weighted_choice((1, integers), (0.1, expand_bounded_number("en", *DECIMAL_RANGE)))
        suffix = make_weighted_choice((0.1, tag_field(f"half_{unit.name}", "and a half", 0.5)), (1, suffix))
    article = "an" if unit.name == "hour" else "a"
    unit_words = make_weighted_choice((9, f"{unit.name}s"), (1, unit.name))  # "a five minute timer"
    component = make_weighted_choice(
        (4, concatenate_items(tag_field(unit.name, amount), unit_words)),
        (1, make_field_choice(unit.name, {f"one {unit.name}": 1, f"{article} {unit.name}": 1})),
    )
    return concatenate_items(component, suffix)


def _build_korean_component(unit: _Unit, is_first: bool, suffix: Expansion) -> Expansion:
    max_amount = MAX_AMOUNT if is_first else unit.max_remainder
    min_amount = 13 if unit.name == "hour" else 1  # up to twelve, hours are counted in native numerals only
    amount: Expansion = expand_cardinal("ko", min_amount, max_amount)
    if is_first:
        amount = make_weighted_choice((1, amount), (0.02, expand_bounded_number("ko", *DECIMAL_RANGE)))
        suffix = make_weighted_choice((0.15, tag_field(f"half_{unit.name}", "반", 0.5)), (1, suffix))
    options: list[tuple[float, Expansion]] = [
        (1, concatenate_items(tag_field(unit.name, amount), make_choice(*unit.korean_names)))
    ]
    if unit.korean_counter:
        count = tag_field(unit.name, expand_korean_count(1, min(max_amount, 99)))
        options.append((9 if unit.name == "hour" else 1, concatenate_items(count, unit.korean_counter)))
    if unit.name == "day":
        options.append((1, make_field_choice("day", KOREAN_DAY_COUNTS)))
    return concatenate_items(make_weighted_choice(*options), suffix)


def _format_duration(fields: Fields) -> str:
    """Return the normalized duration, so that "ninety minutes" equals "an hour and a half".

    Hours never carry into days, nor days into months, because those vary in length.
    """
    years, months, weeks, days, hours, minutes, seconds = (
        Decimal(str(fields.get(unit.name, 0))) + Decimal(fields.get(f"half_{unit.name}", 0)) for unit in _UNITS
    )
    years, months = divmod(12 * years + months, 12)
    days, day_fraction = divmod(7 * weeks + days, 1)
    minutes, seconds = divmod(((24 * day_fraction + hours) * 60 + minutes) * 60 + seconds, 60)
    hours, minutes = divmod(minutes, 60)
    date_part, time_part = (
        "".join(f"{amount.normalize():f}{symbol}" for amount, symbol in zip(amounts, symbols, strict=True) if amount)
        for amounts, symbols in (((years, months, days), "YMD"), ((hours, minutes, seconds), "HMS"))
    )
    return f"P{date_part}T{time_part}" if time_part else f"P{date_part}"
