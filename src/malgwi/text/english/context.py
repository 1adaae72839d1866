"""English readings that depend on an adjacent word, and the word classes that they require."""

import re

from malgwi.text.context import Variant
from malgwi.text.english import abbreviations, numbers
from malgwi.text.english.dates import MONTH_BY_NAME, verbalize_day
from malgwi.text.english.letters import S_SUFFIX, spell_letters
from malgwi.text.english.units import SCALES, is_mostly_literal, verbalize_unit
from malgwi.text.english.verbalizer import CURRENCY, verbalize_roman_numeral, verbalize_word
from malgwi.text.normalization import FRACTION_MARK, MAX_WORD_CHARACTERS, NUMBER, normalize_characters
from malgwi.text.roman_numerals import parse_roman_characters, parse_roman_numeral

# Word classes.
NUMERAL = "numeral"  # written in digits
QUANTITY = "quantity"  # a numeral, a number word, or a unit's modifier
ONE = "one"  # takes a singular unit
NUMERAL_ONE = "numeral one"
INTEGER = "integer"
MONTH = "month"
NAME = "name"  # capitalized, or an ordinal such as 5th
STREET = "street"  # a word such as Street or Ave
LABEL = "label"  # precedes a cardinal: Chapter IV
CAPITALIZED_LABEL = "capitalized label"
REGNAL_NAME = "regnal name"  # precedes an ordinal: Henry V
DEGREES = "degrees"
BEFORE_DATE = "before date"  # on Sun

_LABELS = """
    act annex appendix article book bowl canto category chapter class division episode figure form generation grade
    group level mark mk number page part phase plate psalm round scene schedule season section series stage table tier
    title type unit version vol volume war year zone
"""
_REGNAL_NAMES = """
    albert alexander alfonso amenhotep baldwin benedict boniface carlos catherine charles christian clement constantine
    cleopatra darius david edward elizabeth felipe ferdinand francis frederick friedrich george gregory gustaf gustav
    harald harold henri henry innocent isabella ivan james john joseph leo leopold louis ludwig mary mehmed
    mohammed napoleon nicholas olav otto paul pedro peter philip philippe pius rama ramesses ramses richard robert
    sixtus stephen thutmose urban victor wilhelm william xerxes
"""
_CLASS_BY_WORD = (
    dict.fromkeys(_LABELS.split(), LABEL)
    | dict.fromkeys(MONTH_BY_NAME, MONTH)
    | dict.fromkeys([*numbers.CARDINAL_WORDS, "half", "sq", "square", "cu", "cubic", "fl", "fluid", "per"], QUANTITY)
    | dict.fromkeys(("street", "st", "avenue", "ave", "road", "rd", "boulevard", "blvd"), STREET)
    | dict.fromkeys(("degree", "degrees", "deg", "°"), DEGREES)
    | dict.fromkeys(("on", "next", "last", "every", "until"), BEFORE_DATE)
)
_REGNAL_NAME_SET = frozenset(_REGNAL_NAMES.split())
_UNIT_MODIFIERS = {"fl": "fluid", "cu": "cubic", "sq": "square"}
_TEMPERATURE_SCALES = {"C": "celsius", "F": "fahrenheit"}
_MAX_ABBREVIATION_LENGTH = 8  # "thousand" is the longest alphabetic word with a contextual reading

_NUMERAL = re.compile(rf"[-−#]?[{FRACTION_MARK}.]?\d(?:[\d,./{FRACTION_MARK}–~-]*\d)?(?:st|nd|rd|th)?")
_DAY = r"(3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?"
_DAYS = re.compile(rf"{_DAY}(?:[-–~]{_DAY})?")
_FRACTION = re.compile(rf"{FRACTION_MARK}?([1-9]\d?)/([1-9]\d?)")
_AMOUNT = re.compile(rf"([-−]|[A-Z]{{1,2}})?({CURRENCY})({NUMBER}(?:[-–~]{CURRENCY}?{NUMBER})?)")


def classify_word(word: str) -> set[str]:
    """Return the classes of `word` that the contextual readings of its neighbors may require."""
    word = normalize_characters(word).rstrip(".,")
    key = word.lower()
    classes = {_CLASS_BY_WORD[key]} if key in _CLASS_BY_WORD else set()
    if word[:1].isupper() and not word.isupper():
        classes.add(NAME)
        if LABEL in classes:
            classes.add(CAPITALIZED_LABEL)
        if key in _REGNAL_NAME_SET:
            classes.add(REGNAL_NAME)
    elif _NUMERAL.fullmatch(word):
        classes |= {NUMERAL, NAME if word[-1].isalpha() else QUANTITY}
        if word.isdecimal():
            classes.add(INTEGER)
    elif len(word) > 1 and not word.strip("IVX"):  # Vol. II
        classes.add(NUMERAL)
    if word == "1" or word.startswith((FRACTION_MARK, "1/")):
        classes |= {ONE, NUMERAL_ONE}
    elif key in ("one", "per"):
        classes.add(ONE)
    return classes


def list_contextual_readings(word: str) -> list[Variant[str]]:
    """Return the readings of `word` that need a certain neighbor, most likely first."""
    if len(word) > (_MAX_ABBREVIATION_LENGTH if word.isalpha() else MAX_WORD_CHARACTERS):
        return []
    roman_value = None if word.isascii() else parse_roman_characters(word)
    word = normalize_characters(word)
    if any(map(str.isdecimal, word[:4])) and not verbalize_unit(word, is_plural=True):
        return _list_numeral_readings(word.rstrip(".,"))
    return [
        *_list_scale_readings(word.rstrip(".,")),
        *_list_unit_readings(word.rstrip(".,")),
        *_list_abbreviation_readings(word.rstrip(",")),
        *_list_roman_readings(word.rstrip(".,"), roman_value),
    ]


def _list_numeral_readings(word: str) -> list[Variant[str]]:
    if match := _DAYS.fullmatch(word):
        days = [verbalize_day(day) for day in match.groups() if day]
        plain, with_article = " to ".join(days), "the " + " to the ".join(days)
        after_month = [plain, with_article, " through ".join(days), " to the ".join(days)]
        return [
            *(Variant(reading, left=MONTH) for reading in dict.fromkeys(after_month)),
            *(Variant(reading, right=MONTH) for reading in (f"{with_article} of", f"{plain} of", plain)),
        ]
    if (match := _FRACTION.fullmatch(word)) and int(match[1]) < int(match[2]):
        fractions = numbers.verbalize_added_fraction(int(match[1]), int(match[2]))
        return [Variant(reading, left=INTEGER) for reading in fractions]
    if match := _AMOUNT.fullmatch(word):  # the currency is spoken after the scale word: $5 million
        prefix, currency, amount = match.groups("")
        amount = ("-" if prefix in ("-", "−") else "") + amount.replace(currency, "")
        return [
            Variant(reading, right=f"scale {currency}", provides=f"amount {currency}")
            for reading in verbalize_word(numbers.strip_trailing_zeros(amount))[:3]
        ]
    return []


def _list_scale_readings(word: str) -> list[Variant[str]]:
    if not (scale := SCALES.get(word.lower())):
        return []
    return [
        Variant(reading, left=f"amount {currency}", provides=f"scale {currency}")
        for currency, (singular, plural, *_) in numbers.CURRENCIES.items()
        for reading in dict.fromkeys([f"{scale} {plural}", f"{scale} {singular}", scale])
    ]


def _list_unit_readings(word: str) -> list[Variant[str]]:
    if word in _UNIT_MODIFIERS:
        return [Variant(_UNIT_MODIFIERS[word], left=QUANTITY)]
    if word.lower() in ("am", "pm"):
        return [Variant(spell_letters(word), left=NUMERAL)]
    if not (plurals := verbalize_unit(word, is_plural=True)):
        return []
    if word == "m":  # minutes are written 5m or 5 min
        del plurals[1:]
    singular, is_preferred = verbalize_unit(word, is_plural=False)[0], not is_mostly_literal(word)
    # After a number word, a letter is more likely part of a spelled code, and "in" a preposition.
    needs_numeral = (len(word) == 1 and word.isalpha()) or not is_preferred
    left = NUMERAL if needs_numeral else QUANTITY
    return [
        *([Variant(_TEMPERATURE_SCALES[word], left=DEGREES)] if word in _TEMPERATURE_SCALES else []),
        Variant(singular, left=NUMERAL_ONE if needs_numeral else ONE, is_preferred=is_preferred),
        *(Variant(name, left=left, is_preferred=is_preferred) for name in plurals),
        Variant(singular, left=left, is_preferred=False),
    ]


def _list_abbreviation_readings(word: str) -> list[Variant[str]]:
    key = word.lower().removesuffix(".")
    variants = [Variant(name, right=NUMERAL) for name in abbreviations.CONTEXTUAL_NUMBER_LABELS.get(word, ())]
    for name in abbreviations.COMPASS_POINTS.get(word.removesuffix("."), ()):
        variants += [Variant(name, left=STREET), Variant(name, right=NAME, is_preferred=len(key) > 1)]
    if key not in abbreviations.ABBREVIATION_KEYS:
        return variants
    variants += [Variant(name, right=NUMERAL) for name in abbreviations.NUMBER_LABELS.get(key, ())]
    for name in abbreviations.MONTHS_AND_WEEKDAYS.get(key, ()):
        is_preferred = not word.islower()
        variants.append(Variant(name, right=NUMERAL, is_preferred=is_preferred))
        if is_preferred:
            variants.append(Variant(name, left=BEFORE_DATE))
        variants.append(
            Variant(name, left=NUMERAL, is_preferred=is_preferred)
            if name in MONTH_BY_NAME
            else Variant(name, right=MONTH, is_preferred=is_preferred)
        )
    variants += [Variant(name, right=NAME) for name in abbreviations.TITLES.get(key, ())]
    for name in abbreviations.NAME_SUFFIXES.get(key, ()):
        variants.append(Variant(name, left=NAME))
    return variants


def _list_roman_readings(word: str, known_value: int | None) -> list[Variant[str]]:
    numeral, suffix = word.removesuffix(S_SUFFIX), f" {S_SUFFIX}" * word.endswith(S_SUFFIX)
    if numeral in ("i", *"LCDM") or not (value := known_value or parse_roman_numeral(numeral)):
        return []
    cardinal, *ordinals = (reading + suffix for reading in verbalize_roman_numeral(value))
    variants = [Variant(reading, left=REGNAL_NAME) for reading in [*ordinals[:1], cardinal]]
    # The pronoun I follows many words, so it needs the stronger evidence of a capital.
    variants.append(Variant(cardinal, left=CAPITALIZED_LABEL if numeral == "I" else LABEL))
    if numeral != "I" and value < 40:  # Rocky V; excludes CD, DC and XL
        variants += [Variant(reading, left=NAME, is_preferred=False) for reading in [cardinal, *ordinals[:1]]]
    return variants
