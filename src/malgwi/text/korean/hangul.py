"""Composition and decomposition of Hangul syllables and jamo."""

import re
from functools import cache
from typing import NamedTuple

ONSETS = ("ㄱ", "ㄲ", "ㄴ", "ㄷ", "ㄸ", "ㄹ", "ㅁ", "ㅂ", "ㅃ", "ㅅ", "ㅆ", "", *"ㅈㅉㅊㅋㅌㅍㅎ")  # onset ㅇ is silent
VOWELS = "ㅏㅐㅑㅒㅓㅔㅕㅖㅗㅘㅙㅚㅛㅜㅝㅞㅟㅠㅡㅢㅣ"
CODAS = ("", *"ㄱㄲㄳㄴㄵㄶㄷㄹㄺㄻㄼㄽㄾㄿㅀㅁㅂㅄㅅㅆㅇㅈㅊㅋㅌㅍㅎ")
HANGUL = re.compile("[가-힣]+")


class Syllable(NamedTuple):
    onset: str  # empty where ㅇ is written
    vowel: str
    coda: str = ""


@cache
def decompose_syllable(syllable: str) -> Syllable:
    onset_vowel_index, coda_index = divmod(ord(syllable) - ord("가"), len(CODAS))
    onset_index, vowel_index = divmod(onset_vowel_index, len(VOWELS))
    return Syllable(ONSETS[onset_index], VOWELS[vowel_index], CODAS[coda_index])


def compose_syllable(onset: str, vowel: str, coda: str = "") -> str:
    return chr(ord("가") + (ONSETS.index(onset) * len(VOWELS) + VOWELS.index(vowel)) * len(CODAS) + CODAS.index(coda))
