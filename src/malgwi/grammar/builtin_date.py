"""The built-in rule ``<date>``. Its sentences are dates that exist: there is no April 31."""

import calendar
import re
from collections.abc import Callable, Iterable
from datetime import date
from functools import partial
from typing import Literal

from malgwi.grammar.builtin_duration import KOREAN_DAY_COUNTS
from malgwi.grammar.builtin_numbers import expand_cardinal, expand_digit_pairs, tag_number
from malgwi.grammar.combinators import (
    concatenate_items,
    make_choice,
    make_field_choice,
    make_weighted_choice,
    make_weighted_optional,
    reduce_fields,
    tag_field,
)
from malgwi.grammar.date_values import DAY_OFFSETS, WEEKDAYS, resolve_date
from malgwi.grammar.numerals import ENGLISH, ENGLISH_ORDINAL, expand_number_range, tag_numeral
from malgwi.grammar.syntax import Alternation, Expansion, Fields, make_optional

FIRST_YEAR, LAST_YEAR = 1900, 2099
MAX_RELATIVE_DAYS, MAX_RELATIVE_WEEKS = 99, 12  # "in three days", "two weeks ago"
LEAP_DAY_WEIGHT = 0.01  # relative to a whole month
MONTH_NAMES = {
    "en": "January February March April May June July August September October November December",
    "ko": "일월 이월 삼월 사월 오월 유월 칠월 팔월 구월 시월 십일월 십이월",
}

_MONTHS_BY_LENGTH = {31: (1, 3, 5, 7, 8, 10, 12), 30: (4, 6, 9, 11), 28: (2,)}
_ENGLISH_DAYS = {name.replace("_", " "): name for name in DAY_OFFSETS}
_KOREAN_DAYS = {
    "오늘": "today",
    "내일": "tomorrow",
    "어제": "yesterday",
    "모레": "day_after_tomorrow",
    "내일모레": "day_after_tomorrow",
    "그제": "day_before_yesterday",
    "그저께": "day_before_yesterday",
    "글피": "today+3",
}

type _ReferenceDate = date | Literal["today"] | None
type _DateBuilder = Callable[[Expansion, range, Expansion], Expansion]  # (months, days, years) -> their dates


def expand_date(language: str, argument: str | None) -> Expansion:
    """Return ``<date>``. `argument` is the reference date: YYYY-MM-DD, "today" for the local clock, or None."""
    body = _expand_english_date() if language == "en" else _expand_korean_date()
    return reduce_fields(body, partial(_format_date, _parse_reference_date(argument)))


def expand_months(language: str, months: Iterable[int], field: str = "") -> Alternation:
    names = MONTH_NAMES[language].split()
    return make_field_choice(field, {names[month - 1]: month for month in months})


def _parse_reference_date(argument: str | None) -> _ReferenceDate:
    if argument is None:
        return None
    if argument == "today":
        return "today"
    if not re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", argument):
        raise ValueError("a reference date is written <date:2030-01-31> or <date:today>")
    try:
        return date.fromisoformat(argument)
    except ValueError:
        raise ValueError(f"the reference date {argument} does not exist") from None


def _format_date(reference_date: _ReferenceDate, fields: Fields) -> str:
    if "name" in fields:  # "tomorrow", "monday"
        value = f"{fields.get('prefix', '')}{fields['name']}"
    elif "direction" in fields:
        value = f"today{fields['direction']}{fields.get('days', 0) + 7 * fields.get('weeks', 0)}"
    elif "month" in fields:
        prefix = f"{fields['year']}-" if "year" in fields else fields.get("prefix", "--")
        value = f"{prefix}{fields['month']:02}-{fields['day']:02}"
    else:
        value = f"{fields.get('prefix', '---')}{fields['day']:02}"
    if reference_date is None:
        return value
    return resolve_date(value, date.today() if reference_date == "today" else reference_date)


def _expand_calendar_dates(
    language: str, expand_years: Callable[[int, int], Expansion], build_dates: _DateBuilder
) -> Alternation:
    years = expand_years(FIRST_YEAR, LAST_YEAR)
    leap_years = [expand_years(year, year) for year in range(FIRST_YEAR, LAST_YEAR + 1) if calendar.isleap(year)]
    leap_days = build_dates(expand_months(language, [2], "month"), range(29, 30), Alternation(leap_years))
    return make_weighted_choice(
        (LEAP_DAY_WEIGHT, leap_days),  # first, because "twenty nine" is longer than "twenty"
        *(
            (len(months), build_dates(expand_months(language, months, "month"), range(1, length + 1), years))
            for length, months in _MONTHS_BY_LENGTH.items()
        ),
    )


def _expand_english_years(low: int, high: int) -> Expansion:
    return tag_field(
        "year",
        tag_number(
            make_weighted_choice(
                (1, expand_number_range(ENGLISH, max(low, 2000), high)),
                (4, expand_digit_pairs(low, high)),
                (0.02 * (low == 1900), "nineteen hundred"),
            )
        ),
    )


def _expand_english_day(days: range) -> Expansion:
    return tag_field("day", tag_numeral(expand_number_range(ENGLISH_ORDINAL, days[0], days[-1])))


def _build_english_dates(months: Expansion, days: range, years: Expansion) -> Expansion:
    ordinal, cardinal = _expand_english_day(days), tag_field("day", expand_cardinal("en", days[0], days[-1]))
    month_and_day = make_weighted_choice(
        (5, concatenate_items(months, make_weighted_optional("the", 0.2), ordinal)),
        (2, concatenate_items(months, cardinal)),
        (3, concatenate_items(make_optional(("the",)), ordinal, make_weighted_optional("of", 0.9), months)),
    )
    return concatenate_items(month_and_day, make_optional(years))


def _expand_english_date() -> Expansion:
    weekday = make_field_choice("name", {name.capitalize(): name for name in WEEKDAYS})
    periods = ("this", "next", "last")
    week = make_field_choice("prefix", {f"{period} week": f"{period}_week_" for period in periods})
    month = make_field_choice("prefix", {f"of {period} month": f"{period}_month_" for period in periods})
    interval = make_weighted_choice(
        (3, concatenate_items(tag_field("days", expand_cardinal("en", 2, MAX_RELATIVE_DAYS)), "days")),
        (1, concatenate_items(tag_field("weeks", expand_cardinal("en", 2, MAX_RELATIVE_WEEKS)), "weeks")),
        (1, make_field_choice("days", {"a day": 1, "one day": 1, "a week": 7, "one week": 7})),
    )
    article_days = {f"the {phrase}": name for phrase, name in _ENGLISH_DAYS.items() if phrase.startswith("day")}
    return make_weighted_choice(
        (10, _expand_calendar_dates("en", _expand_english_years, _build_english_dates)),
        (1, concatenate_items("the", _expand_english_day(range(1, 32)), make_weighted_optional(month, 0.3))),
        (4, make_field_choice("name", _ENGLISH_DAYS | article_days)),
        (0.5, make_choice(concatenate_items(weekday, week), concatenate_items(week, weekday))),
        (2, weekday),
        (1.5, concatenate_items(make_field_choice("prefix", {period: f"{period}_" for period in periods}), weekday)),
        (0.5, concatenate_items(tag_field("direction", "in", "+"), interval)),
        (0.5, concatenate_items(interval, make_field_choice("direction", {"ago": "-", "from today": "+"}))),
    )


def _expand_korean_years(low: int, high: int) -> Expansion:
    return concatenate_items(tag_field("year", expand_cardinal("ko", low, high)), "년")


def _expand_korean_day(days: range) -> Expansion:
    return concatenate_items(tag_field("day", expand_cardinal("ko", days[0], days[-1])), "일")


def _build_korean_dates(months: Expansion, days: range, years: Expansion) -> Expansion:
    month_and_day = concatenate_items(months, _expand_korean_day(days))
    relative_year = make_field_choice("prefix", {"올해": "this_year_", "내년": "next_year_", "작년": "last_year_"})
    return make_weighted_choice(
        (6, month_and_day),
        (3, concatenate_items(years, month_and_day)),
        (1, concatenate_items(relative_year, month_and_day)),
    )


def _expand_korean_date() -> Expansion:
    weekday = make_field_choice(
        "name", {f"{initial}요일": name for initial, name in zip("월화수목금토일", WEEKDAYS, strict=True)}
    )
    week = make_field_choice("prefix", {"이번 주": "this_week_", "다음 주": "next_week_", "지난주": "last_week_"})
    period = make_field_choice("prefix", {"이번": "this_", "다음": "next_", "지난": "last_"})
    month = make_field_choice("prefix", {"이번 달": "this_month_", "다음 달": "next_month_", "지난달": "last_month_"})
    day = _expand_korean_day(range(1, 32))
    weeks = tag_field("weeks", expand_cardinal("ko", 1, MAX_RELATIVE_WEEKS))
    interval = make_weighted_choice(
        (2, concatenate_items(tag_field("days", expand_cardinal("ko", 1, MAX_RELATIVE_DAYS)), "일")),
        (1, concatenate_items(weeks, make_choice("주일", "주"))),
        (1, make_field_choice("days", KOREAN_DAY_COUNTS)),
    )
    return make_weighted_choice(
        (9, _expand_calendar_dates("ko", _expand_korean_years, _build_korean_dates)),
        (1, concatenate_items(interval, make_field_choice("direction", {"후": "+", "뒤": "+", "전": "-"}))),
        (1, day),
        (1, concatenate_items(month, day)),
        (4, make_field_choice("name", _KOREAN_DAYS)),
        (2, weekday),
        (2, concatenate_items(make_weighted_choice((3, week), (1, period)), weekday)),
    )
