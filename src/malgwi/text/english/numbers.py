"""English number verbalization. Each function returns the most common reading first."""

import re

_BELOW_TWENTY = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = ((10**12, "trillion"), (10**9, "billion"), (10**6, "million"), (1000, "thousand"), (100, "hundred"))
_ORDINALS = {
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
}
CURRENCIES = {  # singular and plural of the unit, then of its hundredth
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "¥": ("yen", "yen", "", ""),
    "₩": ("won", "won", "", ""),
    "₹": ("rupee", "rupees", "", ""),
}
CARDINAL_WORDS = (*_BELOW_TWENTY, *_TENS, *(name for _, name in _SCALES))
_MAX_DIGITS = 15


def verbalize_cardinal(number: int, *, with_and: bool = False) -> str:
    if number < 20:
        return _BELOW_TWENTY[number]
    if number < 100:
        return _TENS[number // 10 - 2] + (f" {_BELOW_TWENTY[number % 10]}" if number % 10 else "")
    scale_value, name = next(scale for scale in _SCALES if number >= scale[0])
    multiplier, remainder = divmod(number, scale_value)
    words = f"{verbalize_cardinal(multiplier, with_and=with_and)} {name}"
    connector = " and " if with_and and remainder < 100 else " "
    return words + connector + verbalize_cardinal(remainder, with_and=with_and) if remainder else words


def verbalize_digits(digits: str) -> list[str]:
    return [
        " ".join(zero if digit == "0" else _BELOW_TWENTY[int(digit)] for digit in digits) for zero in ("zero", "oh")
    ]


def _verbalize_two_digits(number: int) -> str:
    return f"oh {_BELOW_TWENTY[number]}" if number < 10 else verbalize_cardinal(number)


def verbalize_digit_pairs(number: int) -> str:
    """Verbalize `number` as a year or room number: nineteen oh five."""
    high, low = divmod(number, 100)
    return f"{verbalize_cardinal(high)} {_verbalize_two_digits(low) if low else 'hundred'}"


def verbalize_number(number: str) -> list[str]:
    """Verbalize a digit string, which may have thousands separators or decimal points."""
    integer_part, *fractions = number.split(".")
    if fractions:
        fraction_readings = [
            " point ".join(digit_groups) for digit_groups in zip(*map(verbalize_digits, fractions), strict=True)
        ]
        integer_readings = ["zero", ""] if integer_part == "0" else verbalize_quantity(integer_part)[:1]
        return [
            f"{integer_reading} point {fraction_reading}"
            for fraction_reading in fraction_readings
            for integer_reading in integer_readings
        ]
    if "," in integer_part or len(integer_part) < 3 or integer_part[0] == "0" or len(integer_part) > _MAX_DIGITS:
        return [*verbalize_quantity(integer_part), "oh"] if integer_part == "0" else verbalize_quantity(integer_part)
    value, readings = int(integer_part), verbalize_quantity(integer_part)
    if value < 10_000 and value % 1000:
        is_year = 1100 <= value < 2000 or 2010 <= value < 2100
        readings.insert(0 if is_year else len(readings), verbalize_digit_pairs(value))
    return readings + verbalize_digits(integer_part) if value % 100 else readings


def verbalize_quantity(number: str) -> list[str]:
    """Verbalize `number` as a quantity, excluding the readings of a year or a code."""
    if "." in number:
        return verbalize_number(number)
    digits = number.replace(",", "")
    if len(digits) > _MAX_DIGITS or (len(digits) > 1 and digits[0] == "0"):
        return verbalize_digits(digits)
    without_and, with_and = verbalize_cardinal(int(digits)), verbalize_cardinal(int(digits), with_and=True)
    return [without_and, with_and, *(["a" + with_and.removeprefix("one")] if without_and.startswith("one ") else [])]


def strip_trailing_zeros(number: str) -> str:
    """2.50 gives 2.5, and 2.00 gives 2."""
    return number.rstrip("0").removesuffix(".") if re.search(r"\.\d+$", number) else number


def verbalize_ordinal(number: str) -> list[str]:
    readings = []
    for reading in verbalize_quantity(number)[:2]:
        *leading_words, last_word = reading.split()
        readings.append(
            " ".join(
                [
                    *leading_words,
                    _ORDINALS.get(last_word) or (last_word[:-1] + "ieth" if last_word in _TENS else last_word + "th"),
                ]
            )
        )
    return readings


def _verbalize_proper_fraction(numerator: int, denominator: int) -> list[str]:
    """Return the readings with an ordinal denominator; empty unless 0 < `numerator` < `denominator`."""
    if not 0 < numerator < denominator:
        return []
    ordinal = verbalize_ordinal(str(denominator))[0].removeprefix("one ")
    names = {2: ["half"], 4: ["quarter", "fourth"]}.get(denominator, [ordinal])
    if numerator > 1:
        return [f"{verbalize_cardinal(numerator)} {name}s" for name in names]
    return [f"{determiner} {name}" for name in names for determiner in ("one", "an" if name[0] == "e" else "a")]


def verbalize_fraction(numerator: int, denominator: int) -> list[str]:
    readings = _verbalize_proper_fraction(numerator, denominator)
    top, bottom = verbalize_cardinal(numerator), verbalize_cardinal(denominator)
    idioms = {(1, 2): ["half", "half a", "half an"], (1, 4): ["quarter"]}.get((numerator, denominator), [])
    return [*(readings or [f"{top} {bottom}"]), *idioms, f"{top} over {bottom}"]


def verbalize_added_fraction(numerator: int, denominator: int) -> list[str]:
    """Verbalize the fraction of a mixed number: "and a half"."""
    readings = _verbalize_proper_fraction(numerator, denominator) or verbalize_fraction(numerator, denominator)
    readings.sort(key=lambda reading: reading.startswith("one "))
    return [f"and {reading}" for reading in readings]


def verbalize_height(feet: int, inches: int) -> list[str]:
    feet_reading, inches_reading = verbalize_cardinal(feet), verbalize_cardinal(inches)
    return [
        f"{feet_reading} foot {inches_reading}",
        f"{feet_reading} {'foot' if feet == 1 else 'feet'} {inches_reading} {'inch' if inches == 1 else 'inches'}",
        f"{feet_reading} {inches_reading}",
    ]


def verbalize_money(symbol: str, number: str) -> list[str]:
    singular, plural, subunit_singular, subunit_plural = CURRENCIES[symbol]
    integer_part, _, fraction = number.partition(".")
    if fraction and not (len(fraction) == 2 and subunit_singular):
        return [f"{reading} {plural}" for reading in verbalize_number(number)]
    amounts = [
        f"{reading} {singular if integer_part == '1' else plural}" for reading in verbalize_quantity(integer_part)
    ]
    if not (subunit_count := int(fraction or 0)):
        # The singular is attributive: "a five dollar bill".
        return [*amounts, f"{'a' if integer_part == '1' else verbalize_quantity(integer_part)[0]} {singular}"]
    subunit_reading = (
        f"{verbalize_cardinal(subunit_count)} {subunit_singular if subunit_count == 1 else subunit_plural}"
    )
    if integer_part == "0":
        return [subunit_reading]
    integer_reading = verbalize_quantity(integer_part)[0]
    return [
        f"{amounts[0]} and {subunit_reading}",
        f"{integer_reading} {_verbalize_two_digits(subunit_count)}",
        f"{amounts[0]} {verbalize_cardinal(subunit_count)}",
    ]


def verbalize_time(hour: int, minute: int) -> list[str]:
    hours = verbalize_cardinal(hour)
    if minute == 0:
        return [f"{hours} o'clock", hours, *([f"{hours} hundred"] if hour > 12 else [])]
    idioms = {
        15: f"quarter past {hours}",
        30: f"half past {hours}",
        45: f"quarter to {verbalize_cardinal(hour % 12 + 1)}",
    }
    return [f"{hours} {_verbalize_two_digits(minute)}", *([idioms[minute]] if minute in idioms and hour <= 12 else [])]
