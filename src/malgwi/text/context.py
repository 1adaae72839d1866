"""Readings that depend on an adjacent word: 5 is "fifth" after June, and m is "meters" after a numeral.

Each word has a set of classes, such as ``month``, and a contextual variant requires a class of its left or right
neighbor. This module resolves those requirements for a known word sequence; `context_junctions` does so for a graph.
"""

from collections.abc import Sequence, Set
from heapq import nsmallest
from operator import itemgetter
from typing import NamedTuple

# Exceeds any rank, so sequences that deviate in one word precede those that deviate in two.
_DEVIATION_COST = 1_000


class Variant[T](NamedTuple):
    """A reading or pronunciation of a word, with its requirements on the adjacent words."""

    value: T
    left: str = ""  # class required of the previous word
    right: str = ""  # class required of the next word
    provides: str = ""  # class that the word has only with this variant; expresses agreement between two variants
    is_preferred: bool = True  # whether it ranks above the word's context-free variants

    def with_value[U](self, value: U) -> Variant[U]:
        return Variant(value, self.left, self.right, self.provides, self.is_preferred)


class _Prefix[T](NamedTuple):
    cost: int
    variant: Variant[T]
    previous: _Prefix[T] | None


def select_sequences[T](
    context_free: Sequence[Sequence[T]],
    contextual: Sequence[Sequence[Variant[T]]],
    classes: Sequence[Set[str]],
    max_count: int,
) -> list[tuple[T, ...]]:
    """Return up to `max_count` sequences of one value per word that meet all requirements, most likely first.

    The first three arguments have one entry per word. Every word must have a context-free value.
    """
    word_classes: list[Set[str]] = [set(), *classes, set()]
    possible_classes = [
        names | {variant.provides for variant in variants} | {""}
        for names, variants in zip(word_classes, [[], *contextual, []], strict=True)
    ]
    beam: Sequence[_Prefix[T] | None] = [None]
    for index, (values, variants) in enumerate(zip(context_free, contextual, strict=True), start=1):
        feasible = [
            variant
            for variant in variants
            if variant.left in possible_classes[index - 1] and variant.right in possible_classes[index + 1]
        ]
        options = _rank_variants(values, feasible)
        extended = [
            _Prefix((prefix.cost if prefix else 0) + (rank and _DEVIATION_COST + rank), option, prefix)
            for prefix in beam
            for rank, option in enumerate(options)
            if prefix is None
            or (
                _meets_requirement(option.left, prefix.variant, word_classes[index - 1])
                and _meets_requirement(prefix.variant.right, option, word_classes[index])
            )
        ]
        beam = nsmallest(max_count, extended, key=itemgetter(0))
    return list(dict.fromkeys(map(_trace_back, beam)))


def _rank_variants[T](values: Sequence[T], variants: Sequence[Variant[T]]) -> list[Variant[T]]:
    """Order one word's variants by likelihood, without duplicates. `variants` are all feasible."""
    ranked = sorted([*variants, *map(Variant, values)], key=lambda variant: not variant.is_preferred)
    unique: dict[tuple[T, str], Variant[T]] = {}
    for variant in ranked:
        unique.setdefault((variant.value, variant.provides), variant)
    return list(unique.values())


def _meets_requirement[T](required_class: str, neighbor: Variant[T], neighbor_classes: Set[str]) -> bool:
    return required_class in ("", neighbor.provides) or required_class in neighbor_classes


def _trace_back[T](prefix: _Prefix[T] | None) -> tuple[T, ...]:
    values = []
    while prefix:
        values.append(prefix.variant.value)
        prefix = prefix.previous
    return tuple(reversed(values))
