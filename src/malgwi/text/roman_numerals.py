"""Roman numerals."""

import re

from malgwi.text.normalization import normalize_characters

ROMAN_NUMERAL_CHARACTERS = re.compile("[Ⅰ-ⅿ]+")  # Unicode's dedicated code points, which are never letters
_ROMAN_LETTERS = re.compile("[IVXLCDM]+|[ivx]+")


def parse_roman_numeral(text: str) -> int | None:
    """Return the value of `text`, or None if it is no well-formed numeral. In lower case only i, v and x qualify."""
    if not _ROMAN_LETTERS.fullmatch(text):
        return None
    from roman import InvalidRomanNumeralError, fromRoman

    try:
        return fromRoman(text.upper())
    except InvalidRomanNumeralError:
        return None


def parse_roman_characters(text: str) -> int | None:
    """Return the value of `text` if it consists of ROMAN_NUMERAL_CHARACTERS, else None."""
    return parse_roman_numeral(normalize_characters(text).upper()) if ROMAN_NUMERAL_CHARACTERS.fullmatch(text) else None
