"""Pronunciation variants of English keywords, for accents that the lexicon lacks."""

from collections.abc import Iterator
from itertools import chain

from malgwi.acoustic.model import Units
from malgwi.acoustic.tree import POSITION_COUNT, WORD_END
from malgwi.text.phones import ENGLISH_VOWELS

MIN_NONRHOTIC_PHONES = 6  # a shorter keyword without its /r/ is too often another word

PhoneIds = tuple[int, ...]  # each is `unit * POSITION_COUNT + position`
KeywordPronunciation = tuple[PhoneIds, ...]  # one entry per word


def add_accent_variants(
    pronunciations: list[list[KeywordPronunciation]], units: Units
) -> list[list[KeywordPronunciation]]:
    """Extend each keyword's pronunciations, skipping variants that equal an existing pronunciation of any keyword."""
    existing, rules = set(chain.from_iterable(pronunciations)), _AccentRules(units)
    all_variants = (
        dict.fromkeys(chain.from_iterable(map(rules.generate_variants, originals))) for originals in pronunciations
    )
    return [
        originals + [variant for variant in variants if variant not in existing]
        for originals, variants in zip(pronunciations, all_variants, strict=True)
    ]


class _AccentRules:
    def __init__(self, units: Units) -> None:
        self._unit_ids, self._vowels = units.index, {units.index[name] for name in ENGLISH_VOWELS}

    def generate_variants(self, pronunciation: KeywordPronunciation) -> Iterator[KeywordPronunciation]:
        """Yield the variants with vowel tensing, with /r/ deletion, and with both."""
        yield (tensed := tuple(map(self._tense_vowels, pronunciation)))
        if sum(map(len, pronunciation)) >= MIN_NONRHOTIC_PHONES:
            yield from (tuple(map(self._drop_postvocalic_r, variant)) for variant in (pronunciation, tensed))

    def _tense_vowels(self, word: PhoneIds) -> PhoneIds:
        """Replace IH with IY after the first vowel, as in "service"."""
        first_vowel_index = next(
            (index for index, phone in enumerate(word) if phone // POSITION_COUNT in self._vowels), 0
        )
        return (
            *word[: first_vowel_index + 1],
            *(self._substitute_phone(phone, "IH", "IY") for phone in word[first_vowel_index + 1 :]),
        )

    def _drop_postvocalic_r(self, word: PhoneIds) -> PhoneIds:
        """Keep /r/ after a vowel only if a vowel follows, as in non-rhotic accents of Britain, Asia and Africa."""
        # the padding also serves as index -1
        is_vowel = [phone // POSITION_COUNT in self._vowels for phone in word] + [False]
        *leading, last = (
            phone
            for index, phone in enumerate(word)
            if phone // POSITION_COUNT != self._unit_ids["R"] or is_vowel[index + 1] or not is_vowel[index - 1]
        )
        return (*leading, self._substitute_phone(last | WORD_END, "ER", "AH"))

    def _substitute_phone(self, phone: int, old_name: str, new_name: str) -> int:
        return (
            self._unit_ids[new_name] * POSITION_COUNT + phone % POSITION_COUNT
            if phone // POSITION_COUNT == self._unit_ids[old_name]
            else phone
        )
