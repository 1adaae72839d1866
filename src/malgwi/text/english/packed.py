"""Dictionary pronunciations packed into integers, so that a kernel can test whether a phone sequence is a word."""

from functools import cache

import numpy as np

from malgwi.core.types import Longs
from malgwi.text.english.dictionary import format_entry, load_dictionary
from malgwi.text.phones import ENGLISH_PHONES

PHONE_BITS, MAX_PACKED_PHONES = 6, 10


@cache
def pack_pronunciations() -> Longs:
    """Return the sorted packed pronunciations; those longer than MAX_PACKED_PHONES are omitted.

    Each phone is PHONE_BITS bits holding its 1-based index in ENGLISH_PHONES. The first phone is the most significant.
    """
    text = np.frombuffer(load_dictionary() + b"\n" * MAX_PACKED_PHONES, np.uint8)
    phone_codes = np.zeros(256, np.uint8)
    phone_codes[list(format_entry("", [ENGLISH_PHONES]).strip().encode())] = np.arange(1, len(ENGLISH_PHONES) + 1)
    separators = np.flatnonzero(text <= ord(" "))
    lengths = np.diff(separators) - 1
    mask = (text[separators[:-1]] == ord(" ")) & (lengths <= MAX_PACKED_PHONES)
    starts, packed = separators[:-1][mask] + 1, np.zeros(np.count_nonzero(mask), np.int64)
    for position in range(MAX_PACKED_PHONES):
        packed <<= PHONE_BITS
        packed |= phone_codes[text[starts + position]]
    pronunciations: Longs = np.sort(packed >> PHONE_BITS * (MAX_PACKED_PHONES - lengths[mask]))
    return pronunciations
