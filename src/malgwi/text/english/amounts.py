"""English readings of prices, fractions and measures. A `segment` is a match of the verbalizer's segment pattern."""

import re

from malgwi.text.english import numbers
from malgwi.text.english.dates import verbalize_numeric_date
from malgwi.text.english.letters import spell_letters
from malgwi.text.english.units import SCALES, is_mostly_literal, verbalize_unit
from malgwi.text.phones import select_top_combinations

_MAX_MEASURE_READINGS = 8
_COMMON_DENOMINATORS = (2, 3, 4, 5, 6, 8, 10, 16, 32, 64, 100)


def verbalize_number_groups(text: str) -> list[str]:
    """Read each digit group of `text` as a number, without its separators."""
    groups = [numbers.verbalize_number(group) for group in re.findall(r"\d+", text)]
    return [" ".join(combination) for combination in select_top_combinations(groups, 2)]


def verbalize_price(segment: re.Match[str]) -> list[str]:
    currency, price = segment["currency"], re.sub(r"^\.", "0.", segment["price"])
    if scale := segment["scale"]:
        scale_names = [SCALES[scale.lower()], *["k."] * (scale.lower() == "k")]
        quantities = numbers.verbalize_quantity(numbers.strip_trailing_zeros(price))[:3]
        amounts = [f"{quantity} {name}" for quantity in quantities for name in scale_names]
        singular, plural, *_ = numbers.CURRENCIES[currency]
        readings = [f"{amount} {plural}" for amount in amounts] + [f"{amounts[0]} {singular}", *amounts[:2]]
    else:
        readings = numbers.verbalize_money(currency, price)
    if period := segment["period"]:
        name = (verbalize_unit(period, is_plural=False) or [period])[0]
        article = "an" if name.startswith(("hour", *"aeio")) else "a"
        return [f"{reading} {connector} {name}" for reading in readings for connector in ("per", article)]
    return readings


def verbalize_fraction(segment: re.Match[str]) -> list[str]:
    numerator, denominator, unit = int(segment["numerator"]), int(segment["denominator"]), segment["fraction_unit"]
    if whole := segment["whole"]:
        readings = [
            f"{numbers.verbalize_quantity(whole)[0]} {fraction}"
            for fraction in numbers.verbalize_added_fraction(numerator, denominator)
        ]
    else:
        readings = numbers.verbalize_fraction(numerator, denominator)
    if unit:
        names = [verbalize_unit(unit, is_plural=is_plural)[0] for is_plural in (bool(whole), not whole)]
        return [f"{reading} {name}" for name in names for reading in readings]
    if whole or segment["mark"] or max(len(segment["numerator"]), len(segment["denominator"])) > 2:
        return readings
    dates = verbalize_numeric_date(segment["numerator"], segment["denominator"])
    groups = verbalize_number_groups(segment[0])[:1]
    has_leading_zero = "0" in (segment["numerator"][0], segment["denominator"][0])
    if numerator < denominator and denominator in _COMMON_DENOMINATORS and not has_leading_zero:
        return readings + dates + groups
    return dates + groups + readings if numerator <= 12 else groups + dates + readings  # 12/25, but 24/7


def verbalize_measure(quantity: str, unit: str, *, is_attributive: bool = False) -> list[str]:
    is_plural = quantity != "1" and not is_attributive
    names = verbalize_unit(unit, is_plural=is_plural)
    names += verbalize_unit(unit, is_plural=False)[:1]  # "a sixty watt bulb"
    options = [numbers.verbalize_quantity(quantity), list(dict.fromkeys(names))]
    if len(quantity) == 4 and quantity.endswith("00") and quantity.isdecimal() and int(quantity) % 1000:
        options[0] = [*options[0], numbers.verbalize_digit_pairs(int(quantity))]
    options[0] = list(dict.fromkeys(options[0]))
    readings = [" ".join(combination) for combination in select_top_combinations(options, _MAX_MEASURE_READINGS)]
    if not (unit.isascii() and unit.isalpha()):
        return readings
    literal_name = unit.lower() if unit == "in" else spell_letters(unit)
    literal_readings = [f"{number} {literal_name}" for number in numbers.verbalize_number(quantity)[:4]]
    is_literal_first = is_mostly_literal(unit) and unit != "in"
    return literal_readings + readings if is_literal_first else readings + literal_readings
