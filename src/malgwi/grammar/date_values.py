"""The values of ``<date>``, and their resolution against a reference date."""

import re
from datetime import date, timedelta

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAY_OFFSETS = {"day_before_yesterday": -2, "yesterday": -1, "today": 0, "tomorrow": 1, "day_after_tomorrow": 2}
MAX_LEAP_YEAR_GAP = 8  # years between two February 29ths

_PERIOD_OFFSETS = {"last": -1, "this": 0, "next": 1}
_DAY_OFFSET = re.compile(r"today([-+][0-9]{1,5})")
_WEEKDAY = re.compile(rf"(?:(last|this|next)_(week_)?)?({'|'.join(WEEKDAYS)})")
_DAY_OF_MONTH = re.compile(r"(?:---|(last|this|next)_month_)([0-9]{2})")
_DAY_OF_YEAR = re.compile(r"(?:--|(last|this|next)_year_)([0-9]{2})-([0-9]{2})")


def resolve_date(value: str, reference_date: date) -> str:
    """Return the ``<date>`` value `value` as YYYY-MM-DD, taking `reference_date` as today.

    A weekday, or a date without its year or month, is the next such day, counting today. Weeks start on Monday.
    `value` is returned unchanged if it is a full date already, or names a day that does not exist.
    """
    try:
        return str(_find_date(value, reference_date) or value)
    except OverflowError:  # outside the years 1-9999
        return value


def _find_date(value: str, today: date) -> date | None:
    if value in DAY_OFFSETS:
        return today + timedelta(DAY_OFFSETS[value])
    if match := _DAY_OFFSET.fullmatch(value):
        return today + timedelta(int(match[1]))
    if match := _WEEKDAY.fullmatch(value):
        offset = WEEKDAYS.index(match[3]) - today.weekday()
        if match[2]:
            return today + timedelta(offset + 7 * _PERIOD_OFFSETS[match[1]])
        min_offset = {"last": -7, "next": 1}.get(match[1], 0)
        return today + timedelta(min_offset + (offset - min_offset) % 7)
    if match := _DAY_OF_MONTH.fullmatch(value):
        month_offsets, month, day = range(12), today.month, int(match[2])
    elif match := _DAY_OF_YEAR.fullmatch(value):
        month_offsets, month, day = range(0, 12 * MAX_LEAP_YEAR_GAP + 1, 12), int(match[2]), int(match[3])
    else:
        return None
    for month_offset in [_PERIOD_OFFSETS[match[1]] * month_offsets.step] if match[1] else month_offsets:
        year_offset, month_index = divmod(month - 1 + month_offset, 12)
        try:
            candidate = date(today.year + year_offset, month_index + 1, day)
        except ValueError:  # this month has no such day
            continue
        if match[1] or candidate >= today:
            return candidate
    return None
