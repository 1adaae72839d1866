"""Boundary types that depend on morphological analysis. Numbers in comments are articles of 표준 발음법."""

from collections.abc import Sequence
from typing import NamedTuple

from malgwi.text.korean.boundaries import (
    COMPOUND,
    N_INSERTION,
    PLAIN,
    TENSING,
    allows_n_insertion,
    is_tensed_after_l,
    look_up_n_insertion,
    predict_boundary,
)
from malgwi.text.korean.hangul import decompose_syllable
from malgwi.text.korean.kiwi import NOUN_TAGS, Morpheme, compute_noun_similarity, is_noun, split_compound
from malgwi.text.korean.rules import TENSE_ONSETS, Boundary
from malgwi.text.korean.word_classes import (
    LAX_SUFFIXES,
    NATIVE_TENSING_HEADS,
    S_CODA_NOUNS,
    TENSING_CHARACTERS,
    TENSING_SUFFIXES,
    is_sino_korean,
)

MIN_HEAD_SIMILARITY = 0.45  # between a compound and its head: 등불 is a kind of 불, and 환불 is not

_VERB_TAGS = ("VV", "VA", "VX", "XSA", "XSV")
_GRAMMATICAL_TAGS = ("E", "J", "VCP")


class _BoundaryContext(NamedTuple):
    """The syllables and tags of the morphemes on both sides of a boundary."""

    left: str
    right: str
    left_tag: str
    right_tag: str  # empty if the boundary is morpheme-internal

    def is_compound(self) -> bool:
        """Whether `left` and `right` form a compound.

        If they could be one Sino-Korean word, embedding similarity decides.
        """
        if self.right_tag:
            return True
        compound = self.left + self.right
        if self.left_tag not in NOUN_TAGS or not is_noun(self.left):
            return False
        return not is_sino_korean(compound) or compute_noun_similarity(compound, self.right) >= MIN_HEAD_SIMILARITY


def has_prospective_ending(morphemes: Sequence[Morpheme]) -> bool:
    """Whether a word ends in the prospective adnominal -(으)ㄹ, which tenses the next word (27)."""
    return bool(morphemes) and morphemes[-1].tag == "ETM" and morphemes[-1].form in ("ᆯ", "을")


def derive_boundaries(word: str, morphemes: Sequence[Morpheme]) -> list[str]:
    """Return the candidate boundary types between each pair of adjacent syllables of the Hangul `word`."""
    parts = [part for morpheme in morphemes for part in split_compound(morpheme)]
    boundaries = [_derive_boundary(word, parts, index) for index in range(1, len(word))]
    # Kiwi leaves many compounds whole, or takes their 이 for a particle, so listed words override it.
    for index, boundary in enumerate(boundaries, start=1):
        if (listed := look_up_n_insertion(word, index)) and N_INSERTION not in boundary:
            boundaries[index - 1] = listed + boundary if listed[0] == N_INSERTION else boundary + N_INSERTION
    return boundaries


def _derive_boundary(word: str, morphemes: Sequence[Morpheme], index: int) -> str:
    default_boundary = predict_boundary(word, index)
    coda, onset = decompose_syllable(word[index - 1]).coda, decompose_syllable(word[index]).onset
    left = next((morpheme for morpheme in reversed(morphemes) if morpheme.start < index), None)
    right = next((morpheme for morpheme in morphemes if morpheme.start == index), None)
    if left is None or not (coda or onset in TENSE_ONSETS):
        return default_boundary
    if (
        coda == "ㄹ"
        and left.tag[0] == "E"
        and left.form[0] in "ᆯ을"
        and left.start == index - 1
        and onset in TENSE_ONSETS
    ):
        return TENSING  # 27
    if right and right.tag.startswith(_GRAMMATICAL_TAGS):
        return _classify_before_ending(left, right, word[index - 1 : index + 1])
    end = min((morpheme.start for morpheme in morphemes if morpheme.start > index), default=len(word))
    context = _BoundaryContext(word[left.start : index], word[index:end], left.tag, right.tag if right else "")
    if not onset:
        return _classify_before_vowel(context, default_boundary)
    if (coda, onset) == ("ㄴ", "ㄹ"):  # 20: 생산+량 [생산냥], but 광한루 [광할루]
        at_border = right and (index > 1 or len(context.right) > 1)
        if at_border or (len(context.left) > 1 and is_noun(context.left[-2:])):
            return COMPOUND + PLAIN
        return default_boundary if default_boundary[0] == PLAIN else PLAIN + COMPOUND
    if coda == "ㅅ" and onset in TENSE_ONSETS and left.tag in NOUN_TAGS and word[index - 1] not in S_CODA_NOUNS:
        return PLAIN + Boundary.LINKING_S
    return (
        _classify_before_lax(context, default_boundary)
        if onset in TENSE_ONSETS and coda in ("", *"ㄴㄹㅁㅇㄻ")
        else default_boundary
    )


def _classify_before_ending(left: Morpheme, right: Morpheme, syllable_pair: str) -> str:
    coda, onset = decompose_syllable(syllable_pair[0]).coda, decompose_syllable(syllable_pair[1]).onset
    if left.tag.startswith(_VERB_TAGS):
        # 24
        return (
            TENSING
            if coda in ("ㄴ", "ㅁ", "ㄻ") and onset in TENSE_ONSETS and left.form[-1] == syllable_pair[0]
            else PLAIN
        )
    if right.form == "요":
        return PLAIN + N_INSERTION
    return COMPOUND if onset else PLAIN


def _classify_before_vowel(context: _BoundaryContext, default_boundary: str) -> str:
    left, right = context.left, context.right
    if context.left_tag == "NR" or right.startswith(("있", "요일")) or right == "이":
        return default_boundary
    if right == "일":  # 일 'work' triggers ㄴ insertion, and 日 does not
        is_native = not is_sino_korean(left) or (len(left) == 1 and context.right_tag == "NNG")
        return N_INSERTION + COMPOUND if is_native else default_boundary
    if allows_n_insertion(right[0]):  # 29: applies except inside a Sino-Korean root, which a verb never is
        is_morpheme_internal = not context.right_tag and context.left_tag[0] != "V" and len(left) % 2 == 1
        is_root = is_morpheme_internal and is_sino_korean(left[-1] + right[0])
        return COMPOUND + N_INSERTION if is_root else N_INSERTION + COMPOUND
    if not context.right_tag or context.right_tag == "XSM":
        return default_boundary
    return N_INSERTION + COMPOUND if right[0] == "이" else COMPOUND


def _classify_before_lax(context: _BoundaryContext, default_boundary: str) -> str:
    left, right = context.left, context.right
    if not context.left_tag.startswith(("N", "XR", "XPN", "MAG")):
        return PLAIN if context.left_tag[0] in "VE" else default_boundary
    if context.left_tag == "NR" and left[-1] in "열물":
        return TENSING
    between_words = context.right_tag and len(left) > 1 and len(right) > 1  # 과일+주스
    if (is_tensed_after_l(left[-1], right[0]) and not between_words) or _has_tensing_head(context):  # 26, 28
        return TENSING + PLAIN
    return PLAIN + TENSING if TENSING in default_boundary else PLAIN


def _has_tensing_head(context: _BoundaryContext) -> bool:
    left, right = context.left, context.right
    if right in TENSING_SUFFIXES and len(left) > 1:
        return True
    if not decompose_syllable(left[-1]).coda:  # a native head would be written with ㅅ here
        return False
    if right in TENSING_CHARACTERS:
        return left + right != "방법"
    if right in LAX_SUFFIXES and is_sino_korean(left) and (len(left) > 1 or right != "가"):
        return False  # 한국 and 예술가, but 강가 [강까]
    return right in NATIVE_TENSING_HEADS and context.is_compound()
