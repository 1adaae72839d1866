"""CMUdict without stress, as sorted lines for binary search. A dict would cost start-up time and memory."""

import gzip
from bisect import bisect_left
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from malgwi.text.phones import ENGLISH_PHONES, Phones

DICTIONARY_FILE = Path(__file__).parents[1] / "data" / "english.txt.gz"

# Each line of the file is a word and its pronunciations, with one character per phone.
_PHONE_BY_CODE = {chr(ord("A") + index): phone for index, phone in enumerate(ENGLISH_PHONES)}
_CODE_BY_PHONE = {phone: code for code, phone in _PHONE_BY_CODE.items()}


def format_entry(word: str, pronunciations: Iterable[Phones]) -> str:
    """Format one line of the dictionary file."""
    return " ".join([word, *("".join(_CODE_BY_PHONE[phone] for phone in phones) for phones in pronunciations)])


@cache
def load_dictionary() -> bytes:
    """Return the sorted lines, each preceded and followed by a newline."""
    return b"\n%b\n" % gzip.decompress(DICTIONARY_FILE.read_bytes()).strip()


def look_up_word(word: str) -> list[Phones]:
    """Return the pronunciations of a lower-case `word`, most common first; empty if it is not in the dictionary."""
    text, key = load_dictionary(), f"{word} ".encode(errors="replace")

    def get_line_at(offset: int) -> bytes:
        start = text.rfind(b"\n", 0, offset) + 1
        return text[start : text.find(b"\n", start)]

    line = get_line_at(bisect_left(range(len(text)), key, 1, len(text) - 1, key=get_line_at))
    if not line.startswith(key):
        return []
    return [tuple(_PHONE_BY_CODE[code] for code in codes) for codes in line.decode().split()[1:]]
