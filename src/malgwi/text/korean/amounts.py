"""Korean readings of a number or range with its sign, counter or unit.

A `segment` is a match of the ``amount`` group of the verbalizer's segment pattern.
"""

import re

from malgwi.text.korean import codes
from malgwi.text.korean.counters import PARTICLE
from malgwi.text.korean.hangul import HANGUL
from malgwi.text.korean.loanwords import verbalize_latin
from malgwi.text.korean.numbers import verbalize_native, verbalize_number, verbalize_sino_korean
from malgwi.text.korean.ranges import verbalize_range
from malgwi.text.korean.units import CURRENCIES, is_mostly_literal, verbalize_unit
from malgwi.text.phones import select_top_combinations

_MAX_COMBINATIONS = 12  # of numerals and unit names
ENGLISH_DIGITS = ("제로", "원", "투", "쓰리", "포", "파이브", "식스", "세븐", "에잇", "나인")
# After 분, these show that it counts persons, which takes a native numeral, or minutes.
_PERSONS_SUFFIX = re.compile("이?[세셨십신]|이[시서]|께|들")
_MINUTES_SUFFIX = re.compile(r"[간뒤후전씩의음마쯤]|짜리|동안|\d")


def _list_suffixes(segment: re.Match[str]) -> list[str]:
    """Return the readings of an amount's unit or currency."""
    return verbalize_unit(segment["unit"]) if segment["unit"] else [CURRENCIES.get(segment["currency"], "")]


def _list_prefixes(segment: re.Match[str]) -> list[str]:
    if not segment["minus"]:
        return [segment["ordinal"] or ""]
    return ["마이너스", *["영하"] * (segment["counter"] == "도" or "°" in (segment["unit"] or ""))]


def verbalize_amount_range(segment: re.Match[str]) -> list[str]:
    lower, upper, counter, scale = segment["number"], segment["upper"], segment["counter"] or "", segment["scale"] or ""
    if scale or segment["ordinal"]:  # these take Sino-Korean numerals with any counter
        ranges = [reading + counter for reading in verbalize_range(lower, upper, unit=scale)]
    else:
        ranges = verbalize_range(lower, upper, counter)
    suffixes = _list_suffixes(segment)
    readings = [reading + suffix for reading, suffix in select_top_combinations([ranges, suffixes], _MAX_COMBINATIONS)]
    if suffixes[0] and not scale:
        readings[1:1] = verbalize_range(lower, upper, unit=suffixes[0])
    elif not (counter or scale):  # the counter may be the next token
        readings += [
            reading.removesuffix("개") for reading in verbalize_range(lower, upper, "개") if "개에" not in reading
        ]
        readings = [reading for reading in readings if "개" not in reading and "깨" not in reading]
    if segment["separator"] == "-" and not (scale or suffixes[0]):
        subdivided = codes.verbalize_subdivided_number(lower, upper, counter)
        if len(lower + upper) >= 5 and (lower + upper).isdecimal():
            subdivided += [reading + counter for reading in codes.verbalize_digit_groups(f"{lower}-{upper}")[:2]]
        is_ascending = (len(lower), lower) < (len(upper), upper)
        if counter in ("번지", "번길", "호") or not (is_ascending or counter == "시"):
            readings = subdivided + readings
        elif counter in ("", "번", "반"):
            readings[2:2] = subdivided
    return [prefix + reading for reading in readings for prefix in _list_prefixes(segment)]


def verbalize_amount(segment: re.Match[str]) -> list[str]:
    number, unit = segment["number"], segment["unit"] or ""
    readings = _verbalize_counted_number(segment)
    options = [_list_prefixes(segment), readings, _list_suffixes(segment)]
    unit_readings = ["".join(combination) for combination in select_top_combinations(options, _MAX_COMBINATIONS)]
    if len(unit) == 1 and unit.isascii() and unit.isupper():  # 5G is a name, 5V a voltage
        names = [*readings, ENGLISH_DIGITS[int(number)]] if len(number) == 1 else readings
        letter_readings = [name + verbalize_latin(unit)[0] for name in reversed(names)]
        return letter_readings + unit_readings if is_mostly_literal(unit) else unit_readings + letter_readings
    return unit_readings


def _verbalize_counted_number(segment: re.Match[str]) -> list[str]:
    """Return the readings of an amount's number, scale and counter."""
    number, counter = segment["number"], segment["counter"] or ""
    preceding_text, following_text = segment.string[: segment.start()], segment.string[segment.end() :]
    if scale := segment["scale"]:
        numerals = ["", "일"] if number == "1" and scale[0] != "억" else verbalize_number(number)  # 1만 원 is 만 원
        return [numeral + scale + counter for numeral in numerals]
    readings = verbalize_number(number, counter, ordinal=bool(segment["ordinal"]))
    if not number.isdecimal() or any(segment[name] for name in ("minus", "ordinal", "currency", "unit")):
        return readings
    if len(number) == 1 and not counter and re.search("[A-Za-z]", preceding_text[-1:] + following_text[:1]):
        return [ENGLISH_DIGITS[int(number)], *readings]  # MP3, 3D
    # A counter of one syllable may begin another word instead: 119대원, 3줄여, 2주먹.
    may_begin_word = len(counter) == 1 and _starts_with_word(following_text)
    if len(number) > 2:
        is_code = counter in ("", "번", "호", "번호") or may_begin_word
        return codes.add_digit_readings(number, readings, counter) if is_code else readings
    if number[0] == "0":
        return readings
    native_reading = verbalize_native(int(number), before_counter=True) + counter
    if may_begin_word and readings == [native_reading]:
        return [native_reading, verbalize_sino_korean(int(number)) + counter]
    if counter == "분" and _PERSONS_SUFFIX.match(following_text):
        return [native_reading, *readings]
    may_count_persons = counter == "분" and not preceding_text and not _MINUTES_SUFFIX.match(following_text)
    # Nearly any noun can be counted with a native numeral, so an unlisted one gets both systems.
    may_count_noun = (
        may_begin_word and counter in "인주등위급반평박회"
        if counter
        else HANGUL.match(following_text) and not PARTICLE.fullmatch(following_text)
    )
    return [*readings, native_reading] if (may_count_persons or may_count_noun) and int(number) <= 20 else readings


def _starts_with_word(text: str) -> bool:
    """Whether `text` starts with Hangul that is no particle or suffix of a counter."""
    return bool(HANGUL.match(text)) and not (
        PARTICLE.match(text) or text.startswith(("씩", "쯤", "째", "짜리", "반", "간", "동안"))
    )
