"""Korean readings of numeric ranges."""

from malgwi.text.korean.counters import prefers_native_numeral, takes_both_systems
from malgwi.text.korean.numbers import verbalize_native, verbalize_number, verbalize_sino_korean
from malgwi.text.tables import parse_list_table

# Approximate native numerals for n or n + 1, by n.
_NATIVE_PAIRS = parse_list_table("""
    1:한두 2:두세/두어 3:서너/세네 4:네다섯/네댓/너덧/너댓 5:대여섯/다섯여섯 6:예닐곱/여섯일곱 7:일고여덟/일곱여덟
    8:여덟아홉
""")


def verbalize_range(lower: str, upper: str, counter: str = "", unit: str = "") -> list[str]:
    """Return the readings of `lower` to `upper`, most common first.

    A `counter` selects the numeral system; a `unit` takes Sino-Korean numerals.
    """
    suffix = counter or unit
    lower_readings, upper_readings = (
        [reading + unit for reading in verbalize_number(number, counter)] for number in (lower, upper)
    )
    full_pairs = list(zip(lower_readings, upper_readings, strict=False))
    bare_lower = verbalize_number(lower)[:1]
    if prefers_native_numeral(counter) and lower.isdecimal() and 0 < int(lower) <= 20:
        bare_lower = [verbalize_native(int(lower), before_counter=flag) for flag in (False, True)] + bare_lower
    long_readings = [
        *(f"{start}에서{end}" for start, end in full_pairs),
        *(f"{start}에서{upper_readings[0]}" for start in bare_lower),
        *(f"{bare_lower[-1]}에서{end}" for end in upper_readings[1:]),
        f"{lower_readings[0]}부터{upper_readings[0]}",
    ]
    short_readings = [numeral + suffix for numeral in _verbalize_adjacent_pair(lower, upper, counter)]
    is_short_first = len(upper) == 1 and counter not in ("시", "월")
    readings = short_readings + long_readings if is_short_first else long_readings + short_readings
    return list(dict.fromkeys(readings))


def _verbalize_adjacent_pair(lower: str, upper: str, counter: str) -> list[str]:
    """Return the contracted numerals of bounds whose last nonzero digits are consecutive: 두세, 이삼, 이삼십."""
    lower, upper = lower.replace(",", ""), upper.replace(",", "")
    if not (lower.isdecimal() and upper.isdecimal() and len(lower) == len(upper) <= 8 and lower[0] != "0"):
        return []
    stem = lower.rstrip("0")
    digit, scale = int(stem[-1]), 10 ** (len(lower) - len(stem))
    if digit == 9 or int(upper) - int(lower) != scale or (len(stem) > 1 and len(lower) > 2):
        return []
    tens = int(stem) - digit
    sino = (verbalize_sino_korean(tens) if tens else "") + verbalize_sino_korean(digit)
    sino_readings = [sino + verbalize_sino_korean((digit + 1) * scale)]
    if digit == 5:
        sino_readings.insert(0, sino_readings[0].replace("오육", "오륙"))
    if scale > 1 or not (prefers_native_numeral(counter) or takes_both_systems(counter)):
        return sino_readings
    native_tens = verbalize_native(tens, before_counter=False) if tens else ""
    native_readings = [native_tens + numeral for numeral in _NATIVE_PAIRS[str(digit)]]
    return native_readings + (sino_readings[:1] if digit > 3 or takes_both_systems(counter) else [])
