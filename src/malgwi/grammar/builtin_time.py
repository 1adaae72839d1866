"""The built-in rule ``<time>``: a time of day, with the value HH:MM."""

from malgwi.grammar.builtin_numbers import expand_cardinal, expand_korean_count, expand_two_digits, tag_number
from malgwi.grammar.combinators import (
    concatenate_items,
    make_field_choice,
    make_weighted_choice,
    make_weighted_optional,
    reduce_fields,
    tag_field,
)
from malgwi.grammar.syntax import NULL, Expansion, Fields

MAX_MINUTES_BEFORE = 30  # "twenty to five", 다섯 시 이십 분 전

# A period is the first hour of the twelve that it covers: "at night" is 18:00 to 05:59.
_ENGLISH_MERIDIEMS = {"a.m.": 0, "p.m.": 12}
_ENGLISH_PERIODS = {"in the morning": 0, "in the afternoon": 12, "in the evening": 13, "at night": 18}
_KOREAN_PERIODS = {"오전": 0, "오후": 12, "새벽": 0, "아침": 1, "낮": 7, "저녁": 13, "밤": 18}


def expand_time(language: str, argument: str | None) -> Expansion:
    if argument is not None:
        raise ValueError("this rule has no range. Write <time>")
    return reduce_fields(_expand_english_time() if language == "en" else _expand_korean_time(), _format_time)


def _format_time(fields: Fields) -> str:
    hour, minute = fields["hour"], fields.get("minute", 0)
    if "minutes_to" in fields:  # an English period describes the result: "ten to twelve in the morning" is 11:50
        hour, minute = 12 if hour == 1 else hour - 1, 60 - fields["minutes_to"]
    if "period" in fields:
        hour = fields["period"] + (hour - fields["period"]) % 12
    if "minutes_before" in fields:  # a Korean period describes the hour: 오후 열두 시 십 분 전 is 11:50
        hour, minute = 12 if hour == 1 and "period" not in fields else hour - 1, 60 - fields["minutes_before"]
    return f"{hour % 24:02}:{minute:02}"


def _expand_english_minutes(field: str, max_minutes: int) -> Expansion:
    """Return the minutes before "past" or "to". Only multiples of five can omit the word "minutes"."""
    return make_weighted_choice(
        (3, make_field_choice(field, {"quarter": 15, "a quarter": 15})),
        (3, make_field_choice(field, {"five": 5, "ten": 10, "twenty": 20, "twenty five": 25})),
        (1, concatenate_items(tag_field(field, expand_cardinal("en", 2, max_minutes)), "minutes")),
        (0.05, make_field_choice(field, {"a minute": 1, "one minute": 1})),
    )


def _expand_english_time() -> Expansion:
    hour = tag_field("hour", expand_cardinal("en", 1, 12))
    minute = tag_field("minute", tag_number(expand_two_digits(1, 59)))
    period = make_weighted_choice(
        (3, make_field_choice("period", _ENGLISH_MERIDIEMS)), (1, make_field_choice("period", _ENGLISH_PERIODS))
    )
    optional_period = make_weighted_optional(period, 0.6)
    named_hour = make_field_choice(
        "hour", {"noon": 12, "midnight": 0, "midday": 12, "twelve noon": 12, "twelve midnight": 0}
    )
    offset = make_weighted_choice(
        (1, tag_field("minute", "half past", 30)),
        (1, concatenate_items(_expand_english_minutes("minute", 59), make_weighted_choice((3, "past"), (1, "after")))),
        (1, concatenate_items(_expand_english_minutes("minutes_to", MAX_MINUTES_BEFORE), "to")),
    )
    hour_24 = make_weighted_choice(
        (11, expand_cardinal("en", 13, 23)),
        (3, tag_number(expand_two_digits(1, 9))),
        (1, expand_cardinal("en", 0, 0)),
    )
    full_hour = concatenate_items("hundred", make_weighted_optional("hours", 0.5))
    return make_weighted_choice(
        (
            2,
            concatenate_items(
                offset, make_weighted_choice((1, named_hour), (12, concatenate_items(hour, optional_period)))
            ),
        ),
        (0.5, named_hour),
        (0.1, concatenate_items(tag_field("hour", expand_cardinal("en", 10, 12)), full_hour)),
        (10, concatenate_items(hour, make_weighted_choice((5, minute), (2, "o'clock"), (3, NULL)), optional_period)),
        (1, concatenate_items(tag_field("hour", hour_24), make_weighted_choice((3, minute), (1, full_hour)))),
    )


def _expand_korean_time() -> Expansion:
    minutes = make_weighted_choice(
        (0.5, concatenate_items(tag_field("minutes_before", expand_cardinal("ko", 1, MAX_MINUTES_BEFORE)), "분 전")),
        (4, concatenate_items(tag_field("minute", expand_cardinal("ko", 1, 59)), "분")),
        (2, tag_field("minute", "반", 30)),
        (0.5, "정각"),
        (4, NULL),
    )
    time_12 = concatenate_items(tag_field("hour", expand_korean_count(1, 12)), "시", minutes)
    hour_24 = make_weighted_choice(
        (8, expand_cardinal("ko", 13, 23)), (2, expand_korean_count(13, 23)), (1, expand_cardinal("ko", 0, 0))
    )
    return make_weighted_choice(
        (6, concatenate_items(make_field_choice("period", _KOREAN_PERIODS), time_12)),
        (4, time_12),
        (1, concatenate_items(tag_field("hour", hour_24), "시", minutes)),
        (0.5, make_field_choice("hour", {"정오": 12, "자정": 0})),
    )
