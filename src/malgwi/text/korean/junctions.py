"""Cross-token phonological rules, for a decoding graph in which each token is compiled without its neighbors.

A token gets one pronunciation for each form of its two edges, and a table specifies which right edge (tail) may precede
which left edge (head). A resyllabified consonant, as in 거실 ‿에 [거시레], belongs to the tail: this adds one or two
forms per coda, instead of fifteen per vowel-initial token.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from malgwi.text.korean.boundaries import SPECIAL_INITIAL_SYLLABLES, list_possible_boundaries
from malgwi.text.korean.hangul import CODAS, ONSETS, compose_syllable, decompose_syllable
from malgwi.text.korean.rules import GLIDING_VOWELS, NEUTRALIZED_CODAS, apply_boundary_rules, apply_glide_deletion
from malgwi.text.phones import CODA_PHONES, ONSET_PHONES, VOWEL_PHONES, Phones


class _InitialContext(NamedTuple):
    """The properties of a token's first syllable that the rules depend on."""

    onset: str
    vowel: str
    boundaries: tuple[str, ...]  # possible boundary types after each of CODAS


class _Tail(NamedTuple):
    written_coda: str
    coda: str
    liaison_onset: str


class _Head(NamedTuple):
    context: _InitialContext
    onset: str
    loses_glide: bool  # after a resyllabified ㅈ or ㅊ: 닫 ‿혀 [다처]


def _make_initial_context(syllable: str, attached: bool) -> _InitialContext:
    onset, vowel, _ = decompose_syllable(syllable)
    boundaries = tuple(list_possible_boundaries(coda, syllable, attached) for coda in CODAS)
    return _InitialContext(onset, vowel if onset in ("", "ㅎ") and vowel in GLIDING_VOWELS else "ㅏ", boundaries)


def _assign_class_ids[Edge: Hashable](signatures: Mapping[Edge, Hashable]) -> dict[Edge, int]:
    """Map each edge to a class id; edges with equal signatures share one."""
    class_ids: dict[Hashable, int] = {}
    return {edge: class_ids.setdefault(signature, len(class_ids)) for edge, signature in signatures.items()}


def _enumerate_edge_pairs() -> list[tuple[_Tail, _Head]]:
    """Return every (tail, head) pair that the rules can produce, in a deterministic order."""
    regular_syllables = [
        compose_syllable(onset, vowel, "ㅋ") for onset in ONSETS for vowel in ("ㅏ", *sorted(GLIDING_VOWELS))
    ]
    syllables = regular_syllables + SPECIAL_INITIAL_SYLLABLES
    pairs = []
    for context in dict.fromkeys(
        _make_initial_context(syllable, attached) for attached in (False, True) for syllable in syllables
    ):
        for coda, boundaries in zip(CODAS, context.boundaries, strict=True):
            for boundary in boundaries:
                consonants = apply_boundary_rules(coda, context.onset, context.vowel, boundary)
                loses_glide = apply_glide_deletion(consonants.liaison_onset, context.vowel) != context.vowel
                pairs.append(
                    (
                        _Tail(coda, consonants.coda, consonants.liaison_onset),
                        _Head(context, consonants.onset, loses_glide),
                    )
                )
    return pairs


class JunctionTable:
    """The equivalence classes of tails and heads, and which pairs of classes may be adjacent."""

    def __init__(self) -> None:
        pairs = _enumerate_edge_pairs()
        heads_after, tails_before = defaultdict(set), defaultdict(set)
        for tail, head in pairs:
            heads_after[tail].add(head)
            tails_before[head].add(tail)
        can_precede_pause = {
            tail: (tail.coda, tail.liaison_onset) == (NEUTRALIZED_CODAS[tail.written_coda], "") for tail in heads_after
        }
        can_follow_pause = {head: head.onset == head.context.onset and not head.loses_glide for head in tails_before}
        self.tails = _assign_class_ids(
            {tail: (can_precede_pause[tail], frozenset(heads)) for tail, heads in heads_after.items()}
        )
        self.heads = _assign_class_ids(
            {head: (can_follow_pause[head], frozenset(tails)) for head, tails in tails_before.items()}
        )

        self.allowed = np.zeros((max(self.tails.values()) + 1, max(self.heads.values()) + 1), np.bool_)
        self.allowed[[self.tails[tail] for tail, _ in pairs], [self.heads[head] for _, head in pairs]] = True
        self.before_pause = np.isin(
            range(len(self.allowed)), [self.tails[tail] for tail in can_precede_pause if can_precede_pause[tail]]
        )
        self.after_pause = np.isin(
            range(len(self.allowed.T)), [self.heads[head] for head in can_follow_pause if can_follow_pause[head]]
        )


@cache
def get_junction_table() -> JunctionTable:
    return JunctionTable()


@cache
def list_tail_forms(coda: str) -> list[tuple[Phones, int]]:
    """Return (phones after a token's last vowel, tail class) for each form of `coda`, the pre-pausal form first."""
    junctions = get_junction_table()
    forms = [
        (_jamo_to_phones(CODA_PHONES, tail.coda) + _jamo_to_phones(ONSET_PHONES, tail.liaison_onset), class_id)
        for tail, class_id in junctions.tails.items()
        if tail.written_coda == coda
    ]
    return sorted(forms, key=lambda form: not junctions.before_pause[form[1]])


@cache
def list_head_forms(syllable: str, vowel: str, attached: bool) -> list[tuple[Phones, int]]:
    """Return (phones through a token's first vowel, head class) for each form of `syllable`, the post-pausal form
    first.
    """
    junctions, context = get_junction_table(), _make_initial_context(syllable, attached)
    vowels = {False: VOWEL_PHONES[vowel], True: VOWEL_PHONES[apply_glide_deletion("ㅈ", vowel)]}
    forms = [
        ((*_jamo_to_phones(ONSET_PHONES, head.onset), vowels[head.loses_glide]), class_id)
        for head, class_id in junctions.heads.items()
        if head.context == context
    ]
    return sorted(forms, key=lambda form: not junctions.after_pause[form[1]])


def _jamo_to_phones(phone_by_jamo: Mapping[str, str], jamo: str) -> Phones:
    return (phone_by_jamo[jamo],) if jamo else ()
