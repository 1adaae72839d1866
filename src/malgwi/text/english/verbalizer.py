"""Verbalizes a written English word as dictionary words, expanding numbers, units, abbreviations and symbols.

A reading is a string of lower-case words. A letter name is written ``a.``, as in CMUdict.
"""

import re
from functools import cache

from malgwi.text.english import numbers
from malgwi.text.english.abbreviations import ABBREVIATION_KEYS, DOTTED, UNAMBIGUOUS, expand_abbreviation
from malgwi.text.english.amounts import verbalize_fraction, verbalize_measure, verbalize_number_groups, verbalize_price
from malgwi.text.english.dates import MONTH_BY_NAME, WEEKDAY_BY_NAME, verbalize_date, verbalize_numeric_date
from malgwi.text.english.dictionary import look_up_word
from malgwi.text.english.letters import S_SUFFIX, spell_letters, verbalize_letters
from malgwi.text.english.units import SCALE, UNIT, verbalize_unit
from malgwi.text.normalization import (
    FRACTION_MARK,
    LATIN_RUN,
    MAX_WORD_CHARACTERS,
    NUMBER,
    SILENT_PUNCTUATION,
    normalize_characters,
)
from malgwi.text.phones import select_top_combinations
from malgwi.text.roman_numerals import parse_roman_characters, parse_roman_numeral
from malgwi.text.tables import parse_list_table

MAX_READINGS = 12
CURRENCY = f"[{''.join(numbers.CURRENCIES)}]"

_SYMBOL_READINGS = parse_list_table("""
    &:and +:plus @:at #:number/hash/sharp %:percent =:equals ×:times ÷:divided_by °:degrees $:dollar €:euro £:pound
    ¥:yen ₩:won ₹:rupee ¢:cents ‰:per_mille Ω:ohms
""")
_RANGE_WORDS = {"-": ["to", "through", "minus", "dash"], "–": ["to", "through"], "~": ["to", "through"]}
# Unit symbols that are no word or initialism, so they are expanded without a preceding number.
_STANDALONE_UNITS = frozenset(
    """km cm mm kg mg ml oz lb lbs ft yd yds qt tsp tbsp hr hrs wk wks yr yrs mins secs kgs kms mph kph km/h kb mb gb tb
    kbps mbps gbps hz khz mhz ghz kw kwh mah db kcal hpa kpa mcg sqft sqm pcs °c °f μg μm μs m/s""".split()  # noqa: SIM905
)
_SPECIAL_WORDS = ABBREVIATION_KEYS | _STANDALONE_UNITS
_ENDPOINT = rf"{CURRENCY}?\d[^-–~]*"
_RANGE = re.compile(rf"([-−]?{_ENDPOINT})([-–~])({_ENDPOINT}(?:-[a-z]+)*)", re.ASCII)
_CALENDAR_RANGE = re.compile(r"([A-Za-z]{3,9})\.?[-–~]([A-Za-z]{3,9})\.?")
_NOT_A_RANGE = re.compile(r"\d+-\d/\d\d?(?![\d/]).*|0\d+-\d+")  # a mixed fraction or a code
_TELEPHONE = re.compile(r"\d{3}-\d{4}|\d{5}-\d{4}")  # or a ZIP+4 code
_AFFIXED_NUMBER = re.compile(rf"({CURRENCY}?)({NUMBER})(\D*)")


@cache
def _compile_segment_pattern() -> re.Pattern[str]:
    """Compiled on first use, since dictionary words do not need it."""
    return re.compile(
        rf"""(?P<money>(?P<currency>{CURRENCY})(?P<price>{NUMBER}|\.\d\d)(?:-?(?P<scale>{SCALE}))?
            (?:/(?P<period>{UNIT}|[a-z]+))?)
        | (?P<iso_date>(?P<iso_year>[12]\d{{3}})(?P<iso_separator>[-/.])(?P<iso_month>1[0-2]|0?[1-9])(?P=iso_separator)
            (?P<iso_day>3[01]|[12]\d|0?[1-9])(?![-/.]?\d))
        | (?P<date>(?P<first>[0-3]?\d)(?P<separator>[-/]|\.(?=\d\d?\.\d{{4}}|\d\d\.\d\d))(?P<second>[0-3]?\d)
            (?P=separator)(?P<year>[12]\d{{3}}|\d\d)(?![-/.]?\d))
        | (?P<named_date>(?P<day>[0-3]?\d)-?(?P<month>(?i:{"|".join(MONTH_BY_NAME)}))(?![A-Za-z])
            (?:-?(?P<named_year>\d{{4}}|\d\d)(?!\d))?)
        | (?P<telephone>\d+(?:-\d+)+-\d{{3,}}|\d{{3}}\.\d{{3}}\.\d{{4}}(?!\d)|\d{{3,5}}-\d{{4}}(?!\d))
        | (?P<time>(?P<hour>[0-2]?\d):(?P<minute>[0-5]\d)(?!\d))
        | (?P<height>(?P<feet>\d\d?)['′](?P<inches>1[01]|\d)(?:''|["″])?(?![\w'′]))
        | (?P<fraction>(?<![\d/])(?:(?P<whole>\d+)(?:{FRACTION_MARK}|-(?=\d/))|(?P<mark>{FRACTION_MARK}))?
            (?P<numerator>\d{{1,3}})/(?P<denominator>\d{{1,3}})(?![\d/])(?:-?(?P<fraction_unit>{UNIT}))?)
        | (?P<ordinal>(?P<rank>[\d,]*\d)(?i:st|nd|rd|th)(?![A-Za-z]))
        | (?P<decade>(?P<years>\d+0)'?s(?![A-Za-z]))
        | (?P<measure>(?P<quantity>{NUMBER})(?P<hyphen>-(?![A-Za-z]-|in-))?(?P<unit>{UNIT}))
        | (?P<number>{NUMBER})
        | (?P<point>^\.(?P<decimals>\d+))
        | (?P<minus>^[-−](?={CURRENCY}?{FRACTION_MARK}?\d))
        | (?P<meridiem>(?<=\d)(?i:[ap]\.?m)\.?$)
        | (?P<possessive>'[sS]$|(?<=[A-Z]{{2}})s$)
        | (?P<letters>[A-Z]{{2,}}(?=s$)|{LATIN_RUN})
        | (?P<dot>(?<=[A-Za-z]{{2}})\.(?=[a-z]{{2}}))
        | (?P<sign>.)""",
        re.VERBOSE | re.ASCII | re.DOTALL,
    )


def is_plain_word(word: str) -> bool:
    """Whether `word` is ASCII letters in lower or title case, and no abbreviation, unit symbol or Roman numeral."""
    return (
        word.isascii()
        and word.isalpha()
        and word[1:].islower()
        and word.lower() not in _SPECIAL_WORDS
        and bool(word.strip("ivx"))
    )


def verbalize_word(word: str) -> list[str]:
    """Return the context-free readings of `word`, most likely first; empty if a character has no English reading."""
    if not word.isascii() and (value := parse_roman_characters(word)):
        return verbalize_roman_numeral(value)
    word = normalize_characters(word)
    if len(word) > MAX_WORD_CHARACTERS:
        return []
    readings = (" ".join(reading.split()) for reading in _verbalize_normalized_word(word))
    return list(dict.fromkeys(readings))[:MAX_READINGS]


def _verbalize_normalized_word(word: str) -> list[str]:
    if word in _RANGE_WORDS:
        return _RANGE_WORDS[word]
    literal_readings = _verbalize_literally(word)
    if range_readings := _verbalize_range(word):
        is_code = _TELEPHONE.fullmatch(word) and not word.endswith("00")
        return literal_readings + range_readings[:1] if is_code else range_readings + literal_readings[:2]
    key = word.lower().removesuffix(".")
    expansions = expand_abbreviation(word) + DOTTED.get(key, []) + _verbalize_roman_word(word)
    if key in _STANDALONE_UNITS:
        symbol = word.removesuffix(".")
        expansions += verbalize_unit(symbol, is_plural=True) + verbalize_unit(symbol, is_plural=False)
    is_expansion_first = (
        (key in UNAMBIGUOUS and not word.isupper())
        or key[:1] in ("°", "μ")
        or (not word.strip("IVX") and word != "XXX")
        or (len(word) > 3 and parse_roman_numeral(word))
    )
    return expansions + literal_readings if is_expansion_first else literal_readings + expansions


def _verbalize_literally(word: str) -> list[str]:
    if word.isascii() and word.isalpha() and word[1:].islower():
        return verbalize_letters(word)
    if not word.isupper() and word.lower() != S_SUFFIX and look_up_word(word.lower()):
        return [word.lower()]
    if re.fullmatch(r"[A-Za-z](\.[A-Za-z])+\.?", word):
        return [spell_letters(word.replace(".", ""))]
    if re.fullmatch("[A-Z]*'[A-Z]+", word) and look_up_word(word.lower()):
        return [word.lower()]
    segments = _compile_segment_pattern().finditer(word)
    segment_readings = [list(dict.fromkeys(_verbalize_segment(segment))) for segment in segments]
    return [" ".join(combination) for combination in select_top_combinations(segment_readings, MAX_READINGS)]


def verbalize_roman_numeral(value: int) -> list[str]:
    """Return the cardinal, and the ordinal of a regnal number if `value` is small enough to be one."""
    cardinal, ordinal = numbers.verbalize_number(str(value))[0], numbers.verbalize_ordinal(str(value))[0]
    return [cardinal, f"the {ordinal}", ordinal] if value < 40 else [cardinal]


def _verbalize_roman_word(word: str) -> list[str]:
    """Return the readings of `word` as a Roman numeral; empty for a letter or a likely initialism, such as CD."""
    numeral, suffix = word.rstrip(".,").removesuffix(S_SUFFIX), S_SUFFIX * word.endswith(S_SUFFIX)
    if len(numeral) < (4 if numeral.upper().strip("IVX") else 2) or not (value := parse_roman_numeral(numeral)):
        return []
    return [f"{reading} {suffix}" for reading in verbalize_roman_numeral(value)]


def _verbalize_range(word: str) -> list[str]:
    """Return the readings of `word` as two endpoints around a dash or tilde; empty if it is no range."""
    if match := _CALENDAR_RANGE.fullmatch(word):
        for names in (WEEKDAY_BY_NAME, MONTH_BY_NAME):
            if (start := names.get(match[1].lower())) and (end := names.get(match[2].lower())):
                return [f"{start} to {end}", f"{start} through {end}"]
    if not (match := _RANGE.fullmatch(word.rstrip(".,"))) or _NOT_A_RANGE.fullmatch(word):
        return []
    lower, upper = match[1], match[3]
    endpoint_pairs = [(lower, upper)]
    if (lower_parts := _AFFIXED_NUMBER.fullmatch(lower)) and (upper_parts := _AFFIXED_NUMBER.fullmatch(upper)):
        currency, number, suffix = lower_parts.groups()
        if suffix in ("", upper_parts[3]):  # a shared currency or unit is usually spoken once, at the end
            endpoint_pairs.insert(0, (number, (upper_parts[1] or currency) + upper_parts[2] + upper_parts[3]))
            if currency and not upper_parts[1]:
                endpoint_pairs.pop()
    readings = [
        [
            " to ".join(pair)
            for pair in select_top_combinations([_verbalize_literally(start), _verbalize_literally(end)], 6)
        ]
        for start, end in dict.fromkeys(endpoint_pairs)
    ]
    first_readings = [reading for pair_readings in readings for reading in pair_readings[:1]]
    through_readings = [reading.replace(" to ", " through ", 1) for reading in first_readings[:1]]
    return first_readings + through_readings + readings[0][1:]


def _verbalize_segment(segment: re.Match[str]) -> list[str]:
    text = segment[0]
    match segment.lastgroup:
        case "money":
            return verbalize_price(segment)
        case "iso_date":
            dates = verbalize_date(segment["iso_month"], segment["iso_day"], segment["iso_year"])
            return dates + verbalize_number_groups(text)
        case "date":
            dates = verbalize_numeric_date(segment["first"], segment["second"], segment["year"])
            return dates + verbalize_number_groups(text)
        case "named_date":
            dates = verbalize_date(segment["month"], segment["day"], segment["named_year"] or "", is_day_first=True)
            return dates or [" ".join(_verbalize_literally(part)[0] for part in re.findall(r"\d+|[A-Za-z]+", text))]
        case "telephone":
            readings = numbers.verbalize_digits(re.sub(r"\D", "", text))
            if re.match(r"(1-)?[89]00\D", text):  # a toll-free or premium area code
                readings.insert(0, readings[0].replace("zero zero", "hundred", 1))
            return readings + verbalize_number_groups(text)[:1]
        case "time":
            return numbers.verbalize_time(int(segment["hour"]), int(segment["minute"]))
        case "height":
            return numbers.verbalize_height(int(segment["feet"]), int(segment["inches"]))
        case "fraction":
            return verbalize_fraction(segment)
        case "ordinal":
            return numbers.verbalize_ordinal(segment["rank"])
        case "decade":
            seconds = verbalize_measure(segment["years"], "s")[:2] if len(text) < 5 and "'" not in text else []
            return [f"{numbers.verbalize_number(segment['years'])[0]} {S_SUFFIX}", *seconds]
        case "measure":
            return verbalize_measure(segment["quantity"], segment["unit"], is_attributive=bool(segment["hyphen"]))
        case "number":
            return numbers.verbalize_number(text)
        case "point":
            return [f"point {digits}" for digits in numbers.verbalize_digits(segment["decimals"])]
        case "minus":
            return ["minus", "negative"]
        case "meridiem":
            return [spell_letters(text.replace(".", ""))]
        case "possessive":
            return [S_SUFFIX]
        case "letters":
            in_code = text != segment.string and (len(text) == 1 or (text.isupper() and len(text) == 2))  # AT&T, 4x4
            literal_readings = [spell_letters(text)] if in_code else verbalize_letters(text)
            if text == segment.string.rstrip("."):
                return literal_readings
            return literal_readings + expand_abbreviation(text) + _verbalize_roman_word(text)[:1]  # Apt.4, Type-II
        case "dot":
            return ["dot"]
    return [""] if text in SILENT_PUNCTUATION else _SYMBOL_READINGS.get(text, [])
