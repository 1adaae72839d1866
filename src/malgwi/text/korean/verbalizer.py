"""Verbalizes a written word as Hangul syllables, expanding digits, Latin letters, units and symbols."""

import re
from functools import cache

from malgwi.text.korean import codes
from malgwi.text.korean.amounts import ENGLISH_DIGITS, verbalize_amount, verbalize_amount_range
from malgwi.text.korean.counters import COUNTER, PARTICLE
from malgwi.text.korean.hangul import HANGUL
from malgwi.text.korean.loanwords import merge_latin_runs, verbalize_latin
from malgwi.text.korean.numbers import verbalize_bare_number, verbalize_number, verbalize_sino_korean
from malgwi.text.korean.units import CURRENCIES, UNIT, verbalize_unit
from malgwi.text.normalization import (
    FRACTION_MARK,
    LATIN_RUN,
    MAX_WORD_CHARACTERS,
    NUMBER,
    SILENT_PUNCTUATION,
    normalize_characters,
)
from malgwi.text.phones import select_top_combinations
from malgwi.text.roman_numerals import ROMAN_NUMERAL_CHARACTERS, parse_roman_characters, parse_roman_numeral
from malgwi.text.tables import parse_list_table

MAX_READINGS = 12

_SYMBOL_READINGS = parse_list_table("""
    &:앤/앤드 +:플러스/더하기 @:골뱅이/앳 #:샵 =:는 ×:곱하기 ÷:나누기 %:퍼센트/프로 °:도 $:달러 ₩:원 ₹:루피 ¢:센트
    €:유로 £:파운드 ¥:엔 ᄀ:기역 ᄂ:니은 ᄃ:디귿 ᄅ:리을 ᄆ:미음 ᄇ:비읍 ᄉ:시옷 ᄋ:이응 ᄌ:지읒 ᄎ:치읓 ᄏ:키읔
    ᄐ:티읕 ᄑ:피읖 ᄒ:히읗
""")
_RANGE_WORDS = {"-": ["에서", "부터", "다시", "빼기"], "–": ["에서", "부터"], "~": ["에서", "부터"]}
_SCALE = re.compile("[십백천만억]+")
_CURRENCY = f"[{''.join(CURRENCIES)}]"
_DATE_SUFFIX = re.compile("부터|까지|에|[일날자]")
_ATOMIC_UNIT = re.compile(rf"(?:^제(?=\d))?[^가-힣]+(?:(?<=\d)(?:{COUNTER.pattern}|[십백천만억]))?|[가-힣]")


@cache
def _compile_segment_pattern() -> re.Pattern[str]:
    """Compiled on first use, since Hangul words do not need it."""
    return re.compile(
        rf"""(?P<date>'?(?P<year>\d{{4}}|\d\d(?=[-./]\d\d[-./]\d\d))[-./](?P<month>1[0-2]|0?[1-9])[-./]
            (?P<day>3[01]|[12]\d|0?[1-9])(?![-.]?\d)(?:일(?![가-힣]*[정과]))?)
        | (?P<code>(?:(?=[\d-]{{7}})\d+(?:-\d+){{2,}}|\d{{2,4}}\.\d{{3,4}}\.\d{{4}}|0\d+-\d{{3,}}|1[568]\d\d[-.]\d{{4}}
            |(?=[\d-]{{8}})\d+-\d{{4,}}(?<!00)(?![년원]))(?!\d))
        | (?P<time>(?P<hour>[0-2]?\d):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?(?!\d))
        | (?P<fraction>(?:(?P<whole>\d+)?(?P<mark>{FRACTION_MARK}))?(?P<numerator>\d{{1,3}})/(?P<denominator>\d{{1,3}})
            (?!\d)(?P<fraction_unit>{UNIT})?)
        | (?P<event>(?P<event_month>1[0-2]|[1-9])(?P<event_separator>[·.])(?P<event_day>3[01]|[12]\d|[1-9])
            (?![·.]?\d|{UNIT}|{COUNTER.pattern}|{_SCALE.pattern}))
        | (?P<amount>(?P<minus>^[-−])?(?P<ordinal>^제)?(?P<currency>{_CURRENCY})?(?P<number>{NUMBER})
            (?:(?P<separator>[-–~])(?P<upper>{NUMBER})(?![:/]?\d))?(?P<scale>{_SCALE.pattern})?
            (?:(?P<unit>{UNIT})|(?P<counter>{COUNTER.pattern}))?)
        | (?P<range_sign>(?<=.)[~–](?=\d)|(?<=[\d월화수목금토일])[~–](?=[가-힣])|(?<=[가-힣%])-(?=\d)|(?<=:\d\d)-(?=\d)
            |(?<=/\d)-(?=\d)|(?<=/\d\d)-(?=\d)|(?<=[월화수목금])-(?=[화수목금토일](?:요일|$)))
        | (?P<lone_unit>(?<![A-Za-z])(?:°[CF]|[kcm]m|[km]g|ml|kcal|[kMG]?Hz|m[23]|μ[gm])(?![A-Za-z]))
        | (?P<latin>{LATIN_RUN})
        | (?P<hangul>[가-힣]+)
        | (?P<dot>(?<=[A-Za-z]{{2}})\.(?=[a-z]{{2}}))
        | (?P<sign>.)""",
        re.VERBOSE | re.ASCII | re.DOTALL,
    )


def verbalize_word(word: str) -> list[str]:
    """Return the readings of `word`, most common first; empty if it has a character with no Korean reading."""
    if len(word) > MAX_WORD_CHARACTERS:
        return []
    if HANGUL.fullmatch(word):
        return [word]
    word = merge_latin_runs(normalize_characters(ROMAN_NUMERAL_CHARACTERS.sub(_mark_roman_numeral, word)))
    if word in _RANGE_WORDS:
        return _RANGE_WORDS[word]
    if word.isascii() and word.replace(",", "").isdecimal() and re.fullmatch(NUMBER, word):
        return list(dict.fromkeys(codes.add_digit_readings(word, verbalize_bare_number(word))))
    segments = _compile_segment_pattern().finditer(word)
    segment_readings = [list(dict.fromkeys(_verbalize_segment(segment))) for segment in segments]
    return [
        reading
        for combination in select_top_combinations(segment_readings, MAX_READINGS)
        if (reading := "".join(combination))
    ]


def _mark_roman_numeral(match: re.Match[str]) -> str:
    """Replace dedicated Roman numeral characters with digits, unless they are read like Latin letters: II."""
    value = parse_roman_characters(match[0])
    is_counted = COUNTER.match(match.string, match.end())
    return str(value) if value and (is_counted or value in (1, 5, 10)) else match[0]


def _verbalize_segment(segment: re.Match[str]) -> list[str]:
    text = segment[0]
    match segment.lastgroup:
        case "date":
            return codes.verbalize_date(segment["month"], segment["day"], segment["year"])
        case "code":
            return codes.verbalize_digit_groups(text)
        case "time":
            return _verbalize_time(segment)
        case "fraction":
            return _verbalize_fraction(segment)
        case "event":
            return _verbalize_event(segment)
        case "amount":
            return verbalize_amount_range(segment) if segment["upper"] else verbalize_amount(segment)
        case "range_sign":
            follows_number = any(map(str.isdecimal, segment.string[: segment.start()]))
            return ["에서", "부터", ""] if follows_number or text != "-" else ["", "에서"]  # 9시-6시, but 코로나-19
        case "lone_unit":
            return verbalize_unit(text)
        case "latin":
            return _verbalize_roman_numeral(text) + verbalize_latin(text)
        case "hangul":
            return [text]
        case "dot":
            return ["닷", "쩜"]
    return [""] if text in SILENT_PUNCTUATION else _SYMBOL_READINGS.get(text, [])


def _verbalize_roman_numeral(letters: str) -> list[str]:
    """II gives 투 and 이. Empty for a single letter, and for any numeral with L, C, D or M."""
    if len(letters) < 2 or letters.strip("IVX") or not (value := parse_roman_numeral(letters)):
        return []
    return [*ENGLISH_DIGITS[value : value + 1], verbalize_sino_korean(value)]


def _verbalize_time(segment: re.Match[str]) -> list[str]:
    fields = [(segment[name], unit) for name, unit in (("minute", "분"), ("second", "초")) if int(segment[name] or 0)]
    suffixes = ["".join(verbalize_number(*field)[0] for field in fields), *["반"] * (fields == [("30", "분")])]
    return [hour + suffix for suffix in suffixes for hour in verbalize_number(segment["hour"], "시")]


def _verbalize_fraction(segment: re.Match[str]) -> list[str]:
    numerator, denominator = segment["numerator"], segment["denominator"]
    fraction = f"{verbalize_sino_korean(int(denominator))}분의{verbalize_sino_korean(int(numerator))}"
    if whole := segment["whole"]:
        whole_reading = verbalize_number(whole)[0]
        fraction = whole_reading + ("와" if whole_reading[-1] in "이사오구조" else "과") + fraction
    if unit := segment["fraction_unit"]:
        return [fraction + name for name in verbalize_unit(unit)]
    fractions = [fraction, *["반"] * ((whole, numerator, denominator) == (None, "1", "2"))]
    following_text = segment.string[segment.end() :]
    if segment["mark"] or (COUNTER.match(following_text) and not _DATE_SUFFIX.match(following_text)):
        return fractions
    dates = codes.verbalize_date(numerator, denominator)
    if following_text.startswith("일"):
        dates = [date.removesuffix("일") for date in dates]
    is_likely_fraction = int(numerator) < int(denominator) <= 10 and "0" not in (numerator[0], denominator[0])
    return fractions + dates if is_likely_fraction and not _DATE_SUFFIX.match(following_text) else dates + fractions


def _verbalize_event(segment: re.Match[str]) -> list[str]:
    """Read month·day or month.day. With a period it is more likely a decimal, unless a noun is attached."""
    month, day = segment["event_month"], segment["event_day"]
    event_readings = codes.verbalize_event_date(month, day)
    if segment["event_separator"] == "·":
        return event_readings
    decimals, following_text = verbalize_number(segment[0]), segment.string[segment.end() :]
    if following_text.startswith("."):  # the standard notation of a date: 12.25.
        return codes.verbalize_date(month, day) + decimals
    if segment.start() and segment.string[segment.start() - 1].isascii():  # PM2.5
        return decimals
    if HANGUL.match(following_text) and not PARTICLE.match(following_text):
        return event_readings[:1] + decimals
    # 2.5 must not match the digits of 25, so a one-digit day needs the evidence of an attached noun.
    return decimals + event_readings[:1] + codes.verbalize_date(month, day) if len(day) == 2 else decimals


def split_atomic_units(word: str) -> list[str]:
    """Split `word` into syllables, keeping together spans that are verbalized as a unit: 3개를 gives 3개 and 를."""
    units: list[str] = []
    for unit in _ATOMIC_UNIT.findall(word):
        if units and SILENT_PUNCTUATION.issuperset(normalize_characters(unit)):  # every token needs at least one phone
            units[-1] += unit
        else:
            units.append(unit)
    return units
