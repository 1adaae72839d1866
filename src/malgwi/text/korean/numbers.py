"""Korean number verbalization. The counter after a number selects the Sino-Korean or the native numeral system."""

from malgwi.text.korean.counters import prefers_native_numeral, takes_both_systems
from malgwi.text.korean.hangul import compose_syllable, decompose_syllable
from malgwi.text.korean.rules import TENSE_ONSETS

_DIGITS = "영일이삼사오육칠팔구"
_MYRIAD_UNITS = ("", "만", "억", "조", "경")
_NATIVE_ONES = ("", "하나", "둘", "셋", "넷", "다섯", "여섯", "일곱", "여덟", "아홉")
_NATIVE_TENS = ("", "열", "스물", "서른", "마흔", "쉰", "예순", "일흔", "여든", "아흔")
_ATTRIBUTIVE_FORMS = {"하나": "한", "둘": "두", "셋": "세", "넷": "네"}


def verbalize_sino_korean(number: int) -> str:
    """15000 gives 만오천."""
    if number == 0:
        return "영"
    words = ""
    for myriad_unit in _MYRIAD_UNITS:
        number, value = divmod(number, 10_000)
        if value:
            digits = zip(f"{value:04}", ("천", "백", "십", ""), strict=True)
            digit_words = (
                unit if digit == "1" and unit else _DIGITS[int(digit)] + unit for digit, unit in digits if digit != "0"
            )
            words = "".join(digit_words) + myriad_unit + words
    return words.removeprefix("일") if words.startswith("일만") else words


def verbalize_native(number: int, *, before_counter: bool) -> str:
    """21 gives 스물하나, or 스물한 before a counter. Hundreds and above have only Sino-Korean names."""
    hundreds, remainder = divmod(number, 100)
    tens, ones = _NATIVE_TENS[remainder // 10], _NATIVE_ONES[remainder % 10]
    if before_counter:
        tens, ones = "스무" if remainder == 20 else tens, _ATTRIBUTIVE_FORMS.get(ones, ones)
    return (verbalize_sino_korean(100 * hundreds) if hundreds or not remainder else "") + _join_with_tensing(tens, ones)


def _join_with_tensing(numeral: str, word: str) -> str:
    """Concatenate, tensing the onset of `word` after 열 or 물, a lexical exception: 열 개 [열깨]."""
    if not word or not numeral.endswith(("열", "물")):
        return numeral + word
    onset, vowel, coda = decompose_syllable(word[0])
    return numeral + compose_syllable(TENSE_ONSETS.get(onset, onset), vowel, coda) + word[1:]


def verbalize_digits(digits: str, zero: str = "공") -> str:
    return "".join(zero if digit == "0" else _DIGITS[int(digit)] for digit in digits)


def verbalize_number(number: str, counter: str = "", *, ordinal: bool = False) -> list[str]:
    """Return the readings of `number` (digits, commas, decimal points) followed by `counter`, most common first."""
    integer_part, *fractions = number.replace(",", "").split(".")
    if len(integer_part) > 4 * len(_MYRIAD_UNITS) or (len(integer_part) > 1 and integer_part[0] == "0" and not counter):
        readings = [verbalize_digits(integer_part), verbalize_digits(integer_part, "영")]
        return ["쩜".join([reading, *map(verbalize_digits, fractions)]) + counter for reading in readings]
    value = int(integer_part)
    if fractions:
        decimals = [[verbalize_digits(fraction, zero) for fraction in fractions] for zero in "영공"]
        return ["쩜".join([verbalize_sino_korean(value), *digits]) + counter for digits in decimals]
    if counter == "월" and value in (6, 10):
        return ["유월" if value == 6 else "시월"]
    if value == 1 and counter in ("번째", "째"):
        return ["첫" + counter]
    if ordinal or value == 0:
        return [verbalize_sino_korean(value) + counter]
    return _verbalize_with_counter(value, counter) if counter else [verbalize_sino_korean(value)]


def _verbalize_with_counter(value: int, counter: str) -> list[str]:
    sino_reading = verbalize_sino_korean(value) + counter
    native_reading = _join_with_tensing(verbalize_native(value, before_counter=counter != "째" or value > 10), counter)
    if not prefers_native_numeral(counter):
        return [sino_reading, native_reading] if takes_both_systems(counter) and value < 100 else [sino_reading]
    if value > (12 if counter == "시" else 99 if counter == "살" else 20):  # large counts tend to be Sino-Korean
        return [sino_reading, native_reading]
    return [native_reading, sino_reading] if takes_both_systems(counter) or value > 12 else [native_reading]


def verbalize_bare_number(number: str) -> list[str]:
    """Return the readings of a token that is only a number, in both systems: its counter may be the next token."""
    readings = verbalize_number(number)
    if not number.isdecimal() or number[0] == "0":
        return [*readings, "공"] if number == "0" else readings
    if len(number) > 2:
        return readings
    value = int(number)
    month = [verbalize_number(number, "월")[0].removesuffix("월")]
    return [
        *readings,
        verbalize_native(value, before_counter=True),
        verbalize_native(value, before_counter=False),
        *month,
    ]
