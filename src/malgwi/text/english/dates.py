"""English readings of calendar dates. Each function returns the most common reading first."""

from malgwi.text.english.numbers import verbalize_digit_pairs, verbalize_number, verbalize_ordinal, verbalize_quantity

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTH_BY_NAME = {name: month for month in MONTHS for name in (month, month[:3])} | {"sept": "september"}
WEEKDAY_BY_NAME = {name: day for day in WEEKDAYS for name in (day, day[:3])} | {
    "tues": "tuesday",
    "thur": "thursday",
    "thurs": "thursday",
}


def verbalize_day(day: str) -> str:
    """``05`` gives ``fifth``."""
    return verbalize_ordinal(str(int(day)))[0]


def _verbalize_year(year: str) -> list[str]:
    if len(year) == 2:
        return [verbalize_digit_pairs(2000 + int(year)).removeprefix("twenty "), verbalize_number(f"20{year}")[0]]
    return list(dict.fromkeys([verbalize_number(year)[0], *verbalize_quantity(year)[:2]]))[:2]


def verbalize_date(month: str, day: str, year: str = "", *, is_day_first: bool = False) -> list[str]:
    """Return the readings of a date; empty if `month`, a number or a name, or `day` is out of range."""
    if month.isdecimal():
        month = MONTHS[int(month) - 1] if 1 <= int(month) <= len(MONTHS) else ""
    if not ((name := MONTH_BY_NAME.get(month.lower())) and 1 <= int(day) <= 31):
        return []
    ordinal = verbalize_day(day)
    orders = [f"{name} {ordinal}", f"the {ordinal} of {name}"]
    if is_day_first:
        orders.reverse()
    if not year:
        return [*orders, f"{name} the {ordinal}"]
    return [f"{order} {year_reading}" for order in orders for year_reading in _verbalize_year(year)]


def verbalize_numeric_date(first: str, second: str, year: str = "") -> list[str]:
    """Return the readings of month/day, then those of day/month; empty if neither is a date."""
    month_first = verbalize_date(first, second, year)
    day_first = verbalize_date(second, first, year, is_day_first=True)
    return month_first + day_first[:: 2 if year else 3] if month_first else day_first
