"""Encodes contextual pronunciations as junction classes, so that a graph admits them only beside the required words."""

from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np

from malgwi.core.types import Bools
from malgwi.text.context import Variant
from malgwi.text.phones import Pronunciation


class PronouncedVocabulary(NamedTuple):
    pronunciations: list[list[Pronunciation]]  # per token, citation form first
    junctions: Bools  # (tails, heads) whether the head may follow the tail; the last row and column are a pause's


class _Edge(NamedTuple):
    phonological_class: int  # row or column in the language's junction table; -1 for a pause
    provided: frozenset[str] = frozenset()  # word classes that this edge presents to its neighbor
    required: str = ""  # word class that the neighbor must present


def add_contextual_pronunciations(
    vocabulary: PronouncedVocabulary,
    contextual: Sequence[Sequence[Variant[Pronunciation]]],
    classes: Sequence[Set[str]],
) -> PronouncedVocabulary:
    """Append each token's `contextual` variants, and refine the junction classes to enforce their requirements.

    Variants whose requirement no token meets are dropped. If none remains, `vocabulary` is returned unchanged.
    """
    available = {"", *(variant.provides for variants in contextual for variant in variants)}.union(*classes)
    feasible = [
        [
            variant
            for variant in variants
            if {variant.left, variant.right} <= available and (variant.provides or variant.value not in context_free)
        ]
        for variants, context_free in zip(contextual, vocabulary.pronunciations, strict=True)
    ]
    if not any(feasible):
        return vocabulary
    required_of_tails = frozenset(variant.left for variants in feasible for variant in variants if variant.left)
    required_of_heads = frozenset(variant.right for variants in feasible for variant in variants if variant.right)
    head_ids: dict[_Edge, int] = {}
    tail_ids: dict[_Edge, int] = {}

    def assign_edges(variant: Variant[Pronunciation], word_classes: Set[str]) -> Pronunciation:
        provided = {variant.provides, *word_classes}
        head = _Edge(variant.value.head, required_of_heads & provided, variant.left)
        tail = _Edge(variant.value.tail, required_of_tails & provided, variant.right)
        return Pronunciation(
            variant.value.phones, head_ids.setdefault(head, len(head_ids)), tail_ids.setdefault(tail, len(tail_ids))
        )

    pronunciations = [
        list(dict.fromkeys(assign_edges(variant, word_classes) for variant in [*map(Variant, context_free), *variants]))
        for context_free, variants, word_classes in zip(vocabulary.pronunciations, feasible, classes, strict=True)
    ]
    junctions = [
        [
            vocabulary.junctions[tail.phonological_class, head.phonological_class]
            and (not tail.required or tail.required in head.provided)
            and (not head.required or head.required in tail.provided)
            for head in [*head_ids, _Edge(-1)]
        ]
        for tail in [*tail_ids, _Edge(-1)]
    ]
    return PronouncedVocabulary(pronunciations, np.array(junctions, np.bool_))
