"""Converts written syllables and their boundary types to surface syllables and phones."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from malgwi.text.korean.hangul import Syllable, decompose_syllable
from malgwi.text.korean.rules import SurfaceConsonants, apply_boundary_rules, apply_glide_deletion
from malgwi.text.phones import CODA_PHONES, ONSET_PHONES, VOWEL_PHONES, Phones, select_top_combinations


def generate_surface_forms(
    word: str, boundaries: Sequence[str], max_count: int, *, attached: bool = False
) -> list[list[Syllable]]:
    """Return up to `max_count` surface forms of `word`, the standard one first.

    The first onset, the first glide and the last coda are left as written, since they depend on the adjacent tokens.
    """
    syllables = [decompose_syllable(syllable) for syllable in word]
    vowels = [_list_vowel_variants(word, index, attached) for index in range(len(word))]
    consonant_variants = [
        list(
            dict.fromkeys(
                apply_boundary_rules(left.coda, right.onset, right.vowel, boundary) for boundary in candidates
            )
        )
        for (left, right), candidates in zip(pairwise(syllables), boundaries, strict=True)
    ]
    first_options = [(SurfaceConsonants("", "", syllables[0].onset), vowel) for vowel in vowels[0]]
    other_options = [
        [(consonants, vowel) for consonants in consonant_options for vowel in vowel_options]
        for consonant_options, vowel_options in zip(consonant_variants, vowels[1:], strict=True)
    ]
    return [
        _build_syllables(combination, syllables[-1].coda)
        for combination in select_top_combinations([first_options, *other_options], max_count)
    ]


def _build_syllables(combination: Sequence[tuple[SurfaceConsonants, str]], last_coda: str) -> list[Syllable]:
    codas = [consonants.coda for consonants, _ in combination[1:]] + [last_coda]
    return [
        Syllable(
            consonants.liaison_onset + consonants.onset,
            apply_glide_deletion(consonants.liaison_onset + consonants.onset, vowel),
            coda,
        )
        for (consonants, vowel), coda in zip(combination, codas, strict=True)
    ]


def _list_vowel_variants(word: str, index: int, attached: bool) -> str:
    """Return the standard vowel of syllable `index`, followed by its permitted variants (articles 5 and 22)."""
    onset, vowel, _ = decompose_syllable(word[index])
    if vowel == "ㅢ":
        if onset:
            return "ㅣ"
        if index == 0 and not (attached and len(word) == 1):
            return "ㅢㅣ" if attached else "ㅢㅔ" if word == "의" else "ㅢ"
        return "ㅢㅔㅣ" if index == len(word) - 1 else "ㅢㅣ"  # word-final 의 may be the particle
    if vowel == "ㅖ" and onset not in ("", "ㄹ"):
        return "ㅖㅔ"
    if index and word[index] in "어었":
        _, previous_vowel, coda = decompose_syllable(word[index - 1])
        return "ㅓㅕ" if previous_vowel in "ㅣㅚㅟ" and not coda else vowel
    return vowel


def syllables_to_phones(syllables: Iterable[Syllable]) -> Phones:
    """Return the phones of surface `syllables`."""
    phones = []
    for onset, vowel, coda in syllables:
        if onset:
            phones.append(ONSET_PHONES[onset])
        phones.append(VOWEL_PHONES[vowel])
        if coda:
            phones.append(CODA_PHONES[coda])
    return tuple(phones)
