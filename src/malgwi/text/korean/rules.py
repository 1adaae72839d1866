"""Phonological rules at a syllable boundary, within a word or between tokens.

Numbers in comments are articles of the standard pronunciation rules (표준 발음법).
"""

import re
from enum import StrEnum
from functools import cache
from typing import NamedTuple


class Boundary(StrEnum):
    """The type of morphological boundary between two syllables. The orthography does not always determine it."""

    PLAIN = "p"  # inside a morpheme, or before an ending or particle: 옷이 [오시]
    COMPOUND = "c"  # before a word or a compound's component; the coda is neutralized first: 겉옷 [거돋]
    N_INSERTION = "n"  # a compound with ㄴ insertion: 솜이불 [솜니불]
    TENSING = "t"  # 신고 [신꼬], 갈등 [갈뜽], 할 수 [할 쑤], 길가 [길까]
    LINKING_S = "s"  # 사이시옷, a ㅅ written only to mark tensing: 냇가 [내까]
    PAUSE = "-"  # no rule applies across it


class SurfaceConsonants(NamedTuple):
    """The consonants pronounced between two vowels."""

    coda: str
    liaison_onset: str  # resyllabified from the coda: the ㄹ of 거실에 [거시레], the ㅋ of 국화 [구콰]
    onset: str  # originates in the second syllable


def _map_characters(keys: str, values: str) -> dict[str, str]:
    return dict(zip(keys, values, strict=True))


NEUTRALIZED_CODAS = {"": ""} | _map_characters(  # 8-11
    "ㄱㄲㄳㄴㄵㄶㄷㄹㄺㄻㄼㄽㄾㄿㅀㅁㅂㅄㅅㅆㅇㅈㅊㅋㅌㅍㅎ", "ㄱㄱㄱㄴㄴㄴㄷㄹㄱㅁㄹㄹㄹㅂㄹㅁㅂㅂㄷㄷㅇㄷㄷㄱㄷㅂㄷ"
)
TENSE_ONSETS = _map_characters("ㄱㄷㅂㅅㅈ", "ㄲㄸㅃㅆㅉ")
GLIDING_VOWELS = frozenset("ㅣㅑㅒㅕㅖㅛㅠ")
_CLUSTER_START = _map_characters("ㄳㄵㄶㄺㄻㄼㄽㄾㄿㅀㅄ", "ㄱㄴㄴㄹㄹㄹㄹㄹㄹㄹㅂ")
_CLUSTER_END = _map_characters("ㄳㄵㄶㄺㄻㄼㄽㄾㄿㅀㅄ", "ㅆㅈㅎㄱㅁㅂㅆㅌㅍㅎㅆ")
_ASPIRATED = _map_characters("ㄱㄷㅂㅈ", "ㅋㅌㅍㅊ")
_NASAL = _map_characters("ㄱㄷㅂ", "ㅇㄴㅁ")
_PALATAL = _map_characters("ㄷㅌ", "ㅈㅊ")
_WITHOUT_GLIDE = _map_characters("ㅑㅒㅕㅖㅛㅠ", "ㅏㅐㅓㅔㅗㅜ")
_SONORANTS = frozenset("ㄴㄹㅁㅇㅎ")

# 16: the codas of letter names have irregular pronunciations. These syllables occur nowhere else.
_LETTER_NAMES = str.maketrans("귿읒읓읔읕읖읗", "긋읏읏윽읏읍읏")
# 10: the two stems whose ㄼ is ㅂ before a consonant; and 싫증 [실쯩], the one word where ㅎ does not aspirate.
_IRREGULAR = re.compile("밟(?=[가-앃자-핗])|넓(?=[죽적둥])|싫(?=증)")
IRREGULAR_STEMS = _map_characters("밟넓싫", "밥넙실")


def rewrite_exceptions(text: str) -> str:
    """Rewrite the standard's lexical exceptions in `text` so that the general rules give their pronunciation."""
    return _IRREGULAR.sub(lambda stem: IRREGULAR_STEMS[stem[0]], text.translate(_LETTER_NAMES))


@cache
def apply_boundary_rules(coda: str, onset: str, vowel: str, boundary: str) -> SurfaceConsonants:
    """Return the surface consonants for a written `coda` followed by `onset` and `vowel` across `boundary`."""
    if not coda or boundary == Boundary.PAUSE:
        return SurfaceConsonants(
            NEUTRALIZED_CODAS[coda], "", TENSE_ONSETS.get(onset, onset) if boundary == Boundary.TENSING else onset
        )
    cluster_start, cluster_end = _CLUSTER_START.get(coda, ""), _CLUSTER_END.get(coda, coda)
    triggers_tensing = boundary == Boundary.TENSING or coda == "ㄺ" or cluster_end not in _SONORANTS  # 23-28
    is_compound = boundary in (Boundary.COMPOUND, Boundary.N_INSERTION)
    if is_compound and cluster_end != "ㅎ":  # 15. No word ends in ㅎ, so a compound boundary is ignored after it.
        coda = NEUTRALIZED_CODAS[coda]
        cluster_start, cluster_end = "", coda
    if boundary == Boundary.N_INSERTION and not onset and vowel in GLIDING_VOWELS:  # 29
        onset = "ㄴ"
    if not onset or onset == "ㅎ":
        consonants = (
            _apply_aspiration(coda, cluster_start, cluster_end) if onset else _apply_liaison(cluster_start, cluster_end)
        )
        if not is_compound and cluster_end in _PALATAL and vowel in "ㅣㅕ":  # 17
            return consonants._replace(liaison_onset=_PALATAL.get(consonants.liaison_onset, consonants.liaison_onset))
        return consonants
    if cluster_end == "ㅎ" and onset in TENSE_ONSETS:  # 12
        return SurfaceConsonants(cluster_start, "", _ASPIRATED.get(onset, TENSE_ONSETS[onset]))
    if boundary == Boundary.LINKING_S and onset in TENSE_ONSETS:  # 30
        return SurfaceConsonants("", "", TENSE_ONSETS[onset])
    coda = "ㄹ" if (coda, onset) == ("ㄺ", "ㄱ") else NEUTRALIZED_CODAS[coda]  # 11
    return _apply_assimilation(coda, TENSE_ONSETS.get(onset, onset) if triggers_tensing else onset, is_compound)


def _apply_liaison(cluster_start: str, cluster_end: str) -> SurfaceConsonants:
    """12-14: before a vowel the last consonant becomes the onset, except that ㅇ remains a coda and ㅎ is deleted."""
    if cluster_end == "ㅇ":
        return SurfaceConsonants(cluster_end, "", "")
    return (
        SurfaceConsonants("", cluster_start, "")
        if cluster_end == "ㅎ"
        else SurfaceConsonants(cluster_start, cluster_end, "")
    )


def _apply_aspiration(coda: str, cluster_start: str, cluster_end: str) -> SurfaceConsonants:
    """12: a stop and a following ㅎ merge into an aspirated stop."""
    if cluster_end not in _ASPIRATED:
        cluster_start, cluster_end = "", NEUTRALIZED_CODAS[coda]
    return (
        SurfaceConsonants(cluster_start, _ASPIRATED[cluster_end], "")
        if cluster_end in _ASPIRATED
        else SurfaceConsonants(cluster_end, "", "ㅎ")
    )


def _apply_assimilation(coda: str, onset: str, is_compound: bool) -> SurfaceConsonants:
    if (coda, onset) == ("ㄹ", "ㄴ") or ((coda, onset) == ("ㄴ", "ㄹ") and not is_compound):  # 20
        return SurfaceConsonants("ㄹ", "", "ㄹ")
    if onset == "ㄹ" and coda != "ㄹ":  # 19
        onset = "ㄴ"
    return SurfaceConsonants(_NASAL.get(coda, coda) if onset in "ㄴㅁ" else coda, "", onset)  # 18


def apply_glide_deletion(consonant: str, vowel: str) -> str:
    """5: ㅈ, ㅉ and ㅊ absorb the glide that follows them, as in 가져 [가저]."""
    return _WITHOUT_GLIDE.get(vowel, vowel) if consonant in ("ㅈ", "ㅉ", "ㅊ") else vowel
