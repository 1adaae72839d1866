"""Korean readings that depend on an adjacent word, and the word classes that they require."""

import re

from malgwi.text.context import Variant
from malgwi.text.korean.codes import verbalize_event_date
from malgwi.text.korean.units import UNIT, is_mostly_literal, verbalize_unit
from malgwi.text.korean.verbalizer import verbalize_word
from malgwi.text.normalization import MAX_WORD_CHARACTERS, normalize_characters

NUMERAL = "numeral"  # ends in a digit
QUANTITY = "quantity"  # a numeral, or a token of a spelled-out Sino-Korean number
EVENT = "event"  # a noun that follows the date in the name of an event: 3.1 운동

_EVENT_NOUN = re.compile("운동|사건|사태|혁명|전쟁|항쟁|의거|민주|광복|선언|기념|공원|테러|참사|대책")
_MONTH_DAY = re.compile(r"(1[0-2]|[1-9])\.(3[01]|[12][0-9]|[1-9])")
_NUMBER_WORD = re.compile(r"[영일이삼사오육칠팔구십백천만억점쩜\d,.]+")
_UNIT_WORD = re.compile(rf"({UNIT})([가-힣]*)[.,]?", re.ASCII)


def classify_word(word: str) -> set[str]:
    """Return the classes of `word` that the contextual readings of its neighbors may require."""
    if word[-1:].isnumeric():
        return {NUMERAL, QUANTITY}
    if _EVENT_NOUN.match(word):
        return {EVENT}
    return {QUANTITY} if _NUMBER_WORD.fullmatch(word) else set()


def list_contextual_readings(word: str) -> list[Variant[str]]:
    """Return the readings of a unit symbol after a number (100 m를), or of a date before an event noun."""
    if "가" <= word[:1] <= "힣" or len(word) > MAX_WORD_CHARACTERS:
        return []
    if match := _MONTH_DAY.fullmatch(word):
        return [Variant(reading, right=EVENT) for reading in verbalize_event_date(match[1], match[2])]
    if not (match := _UNIT_WORD.fullmatch(normalize_characters(word))):
        return []
    symbol, suffix = match.groups()
    left = NUMERAL if len(symbol) == 1 and symbol.isupper() else QUANTITY  # a capital may be part of a spelled code
    return [
        Variant(reading, left=left, is_preferred=not is_mostly_literal(symbol))
        for name in verbalize_unit(symbol)
        for reading in verbalize_word(name + suffix)
    ]
