"""English readings of a run of letters: as a word, or by the letters' names, written ``a.`` as in CMUdict."""

import re

from malgwi.text.english.dictionary import look_up_word

S_SUFFIX = "'s"


def spell_letters(letters: str) -> str:
    return " ".join(f"{letter}." for letter in letters.lower() if letter != "'")


def verbalize_letters(letters: str) -> list[str]:
    word = letters.lower()
    if letters.isupper() and len(word) <= 3:  # US and IT are initialisms, but the text may be all upper case
        return [word, spell_letters(word)] if look_up_word(word) else [spell_letters(word)]
    if look_up_word(word):
        return [word]
    if word.endswith(S_SUFFIX):
        return [f"{reading} {S_SUFFIX}" for reading in verbalize_letters(letters[:-2])]
    if not re.search("[aeiouy]", word):
        return [spell_letters(word)]
    return [spell_letters(word), word] if letters.isupper() and len(word) <= 5 else [word]
