"""Korean readings of numbers that are no quantities: telephone and account numbers, hotlines, and dates."""

import re

from malgwi.text.korean.numbers import verbalize_digits, verbalize_number, verbalize_sino_korean

# Service numbers that are read digit by digit more often than as a quantity.
_HOTLINES = frozenset({"112", "114", "117", "118", "119", "129", "131", "132", "182", "911"})
_HOTLINE_PATTERN = re.compile(r"13[0-9][1-9]|1330")
_MIN_CODE_DIGITS = 7  # an unformatted digit string of this length is more likely a code than a quantity


def add_digit_readings(digits: str, readings: list[str], suffix: str = "") -> list[str]:
    """Return the quantity `readings` of `digits` together with its digit-by-digit reading, if it can be a code."""
    if not digits.isdecimal() or len(digits) < 3 or digits[0] == "0" or not digits.rstrip("0")[1:]:
        return readings
    spelled = verbalize_digits(digits) + suffix
    is_code = (
        digits in _HOTLINES
        or _HOTLINE_PATTERN.fullmatch(digits)
        or (len(digits) >= _MIN_CODE_DIGITS and not digits.endswith("000"))
    )
    return [spelled, *readings] if is_code and suffix != "호" else [*readings, spelled]


def verbalize_digit_groups(text: str) -> list[str]:
    """Read a telephone or account number digit by digit, with and without spoken separators."""
    groups = re.findall(r"\d+", text)
    readings = [separator.join(map(verbalize_digits, groups)) for separator in ("", "에", "다시")]
    return [*readings, verbalize_digits("".join(groups), "영")]


def verbalize_subdivided_number(main: str, sub: str, counter: str) -> list[str]:
    """Read a lot, route or section number: 12-3번지 gives 십이 다시 삼 번지."""
    numerals = [verbalize_number(number)[0] for number in (main, sub)]
    return [separator.join(numerals) + counter for separator in ("다시", "의", "")]


def verbalize_date(month: str, day: str, year: str = "") -> list[str]:
    """Return the reading of a date; empty if `month` or `day` is out of range."""
    if not (1 <= int(month) <= 12 and 1 <= int(day) <= 31):
        return []
    fields = ((year, "년"), (month, "월"), (day, "일"))
    return ["".join(verbalize_number(number, counter)[0] for number, counter in fields if number)]


def verbalize_event_date(month: str, day: str) -> list[str]:
    """Read the date in the name of a historical event: 6·25 gives 육이오, and 10·26 gives 십이륙."""
    month_reading, day_reading = verbalize_sino_korean(int(month)), verbalize_sino_korean(int(day))
    if day.endswith("0") or month == day:  # 6·10 육십, 12·12 십이십이
        return [month_reading + day_reading, month_reading + verbalize_digits(day)]
    digits = month_reading + verbalize_digits(day)
    return [re.sub("(?<=[이오])육$", "륙", digits), digits, month_reading + day_reading]
