"""Letter-by-letter readings of names."""

from itertools import groupby

from malgwi.text.korean.hangul import HANGUL, compose_syllable, decompose_syllable
from malgwi.text.normalization import normalize_characters

_BASIC_CONSONANT_NAMES = (
    "기역",
    "니은",
    "디귿",
    "리을",
    "미음",
    "비읍",
    "시옷",
    "이응",
    "지읒",
    "치읓",
    "키읔",
    "티읕",
    "피읖",
    "히읗",
)
_DOUBLE_CONSONANT_NAMES = ("쌍기역", "쌍디귿", "쌍비읍", "쌍시옷", "쌍지읒")
CONSONANT_NAMES = dict(
    zip("ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊㅋㅌㅍㅎㄲㄸㅃㅆㅉ", _BASIC_CONSONANT_NAMES + _DOUBLE_CONSONANT_NAMES, strict=True)
)
_CLUSTERS = {
    **{"ㄳ": "ㄱㅅ", "ㄵ": "ㄴㅈ", "ㄶ": "ㄴㅎ", "ㄺ": "ㄹㄱ", "ㄻ": "ㄹㅁ", "ㄼ": "ㄹㅂ"},
    **{"ㄽ": "ㄹㅅ", "ㄾ": "ㄹㅌ", "ㄿ": "ㄹㅍ", "ㅀ": "ㄹㅎ", "ㅄ": "ㅂㅅ"},
}


def spell_out_name(text: str) -> list[tuple[str, ...]]:
    """The word sequences that spell out `text`: A N N and A double N; or 김 (syllables) and 기역 이 미음 (jamo)."""
    letters = [letter for letter in normalize_characters(text).upper() if letter.isalnum()]
    if HANGUL.search(text):
        alternative = [name for letter in letters for name in _get_jamo_names(letter)]
    else:
        letter_groups = (list(group) for _, group in groupby(letters))
        alternative = [word for group in letter_groups for word in (["double", group[0]] if len(group) == 2 else group)]
    return [variant for variant in dict.fromkeys([tuple(letters), tuple(alternative)]) if variant]


def _get_jamo_names(letter: str) -> list[str]:
    if not HANGUL.match(letter):
        return [letter]
    onset, vowel, coda = decompose_syllable(letter)
    return [
        CONSONANT_NAMES[onset or "ㅇ"],
        compose_syllable("", vowel),
        *map(CONSONANT_NAMES.__getitem__, _CLUSTERS.get(coda, coda)),
    ]
