"""The built-in rule ``<money>``, whose value has an amount and an ISO 4217 currency code."""

from fractions import Fraction
from typing import NamedTuple

from malgwi.grammar.builtin_numbers import expand_cardinal, expand_unsigned_number, tag_number
from malgwi.grammar.combinators import (
    concatenate_items,
    make_choice,
    make_field_choice,
    make_weighted_choice,
    make_weighted_optional,
    reduce_fields,
    tag_field,
)
from malgwi.grammar.number_values import to_number
from malgwi.grammar.syntax import NULL, Expansion, Fields, SlotValue

FOREIGN_CURRENCY_WEIGHT = 0.05  # relative to the first currency of the language


class _Currency(NamedTuple):
    singular: str  # follows "a" or "one"; empty in Korean
    names: tuple[str, ...]  # follow any number
    minor_names: tuple[str, ...] = ()  # of its hundredth


_CURRENCIES = {
    "en": {
        "USD": _Currency("dollar", ("dollars", "bucks"), ("cents", "cent")),
        "EUR": _Currency("euro", ("euros",), ("cents", "cent")),
        "GBP": _Currency("pound", ("pounds",), ("pence",)),
        "JPY": _Currency("", ("yen",)),
        "CNY": _Currency("", ("yuan",)),
        "KRW": _Currency("", ("won",)),
    },
    "ko": {
        "KRW": _Currency("", ("원",)),
        "USD": _Currency("", ("달러", "불"), ("센트",)),
        "EUR": _Currency("", ("유로",), ("센트",)),
        "GBP": _Currency("", ("파운드",), ("펜스",)),
        "JPY": _Currency("", ("엔",)),
        "CNY": _Currency("", ("위안",)),
    },
}


def expand_money(language: str, argument: str | None) -> Expansion:
    """Return ``<money>``. `argument` is a comma-separated list of currency codes; None is the default set."""
    currencies = _CURRENCIES[language]
    if argument is None:
        weights = {code: FOREIGN_CURRENCY_WEIGHT if index else 1.0 for index, code in enumerate(currencies)}
        if language == "en":
            del weights["KRW"]  # "twenty one" would be accepted as "twenty won"
    else:
        weights = dict.fromkeys(argument.upper().split(","), 1.0)
        if not weights.keys() <= currencies.keys():
            raise ValueError(f"currencies are written <money:USD,EUR>. Choose from {', '.join(currencies)}")
    minor_amount = tag_field("minor", expand_cardinal(language, 1, 99))
    after_amount: list[tuple[float, Expansion]] = []
    without_amount: list[tuple[float, Expansion]] = []
    for code, weight in weights.items():
        currency = currencies[code]
        suffix = _expand_minor_suffix(language, currency, minor_amount)
        names = [(1 / (1 + 4 * index), tag_field("currency", name, code)) for index, name in enumerate(currency.names)]
        if currency.singular:  # "one dollar", "a five dollar bill"
            singular = tag_field("currency", currency.singular, code)
            names.append((0.2, singular))
            without_amount.append((0.01 * weight, concatenate_items(tag_field("major", "a", 1), singular, suffix)))
        after_amount.append((weight, concatenate_items(make_weighted_choice(*names), suffix)))
        if currency.minor_names:
            minor_unit = make_field_choice("currency", dict.fromkeys(currency.minor_names, code))
            without_amount.append((0.05 * weight, concatenate_items(minor_amount, minor_unit)))
    amount = tag_field("major", tag_number(expand_unsigned_number(language)))
    with_amount = concatenate_items(amount, make_weighted_choice(*after_amount))
    return reduce_fields(make_weighted_choice((sum(weights.values()), with_amount), *without_amount), _compute_money)


def _expand_minor_suffix(language: str, currency: _Currency, minor_amount: Expansion) -> Expansion:
    """Return the optional hundredths after the name of `currency`: "and five cents", or only "fifty"."""
    if not currency.minor_names:
        return NULL
    minor: Expansion = concatenate_items(minor_amount, make_choice(*currency.minor_names))
    if language == "en":
        minor = make_weighted_choice(
            (3, concatenate_items(make_weighted_optional("and", 0.7), minor)),
            (1, tag_field("minor", expand_cardinal("en", 10, 99))),
        )
    return make_weighted_optional(minor, 0.3)


def _compute_money(fields: Fields) -> SlotValue:
    amount = Fraction(str(fields.get("major", 0))) + Fraction(fields.get("minor", 0), 100)
    return {"amount": to_number(amount), "currency": fields["currency"]}
