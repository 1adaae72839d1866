"""Attachment of rule items that are written with no space between them: ``<room>에``, ``<room>을/를``."""

from collections.abc import Sequence
from typing import NamedTuple

from malgwi.grammar.syntax import Alternation, Attached, Concatenation, Expansion, make_optional
from malgwi.graph.word_graph import GARBAGE
from malgwi.text.particles import PARTICLE_PAIRS
from malgwi.text.tokens import ATTACH_PREFIX


def _list_pair_notations(first_form: str, second_form: str) -> list[str]:
    # (으)로
    shortened = [f"({first_form.removesuffix(second_form)}){second_form}"] if first_form.endswith(second_form) else []
    return [f"{first_form}/{second_form}", f"{first_form}({second_form})", f"({first_form}){second_form}", *shortened]


# Each conventional notation for a particle with two allomorphs -> the two allomorphs.
PARTICLE_NOTATIONS = {
    notation: (first_form, second_form)
    for first_form, second_form in PARTICLE_PAIRS
    for notation in _list_pair_notations(first_form, second_form) + _list_pair_notations(second_form, first_form)
}


class RuleItem(NamedTuple):
    """One item of an alternative, with its character span in the source."""

    body: Expansion
    start: int
    end: int
    ends_in_bracket: bool  # a following symbol attaches to such an item
    is_optional: bool = False  # the body is inside [ ] or followed by *


def join_items(items: Sequence[RuleItem]) -> Expansion:
    """Concatenate `items`, merging consecutive words into one tuple."""
    parts: list[Expansion] = []
    words: list[str] = []
    group_start = 0
    for group_end, item in enumerate(items, 1):
        if group_end < len(items) and items[group_end].start == item.end:
            continue
        part = (
            _join_adjacent(items[group_start:group_end])
            if item.is_optional or group_end - group_start > 1
            else item.body
        )
        group_start = group_end
        if isinstance(part, tuple):
            words += part
        else:
            parts += (tuple(words), part) if words else (part,)
            words = []
    if words or not parts:
        parts.append(tuple(words))
    return parts[0] if len(parts) == 1 else Concatenation(parts)


def _join_adjacent(items: Sequence[RuleItem]) -> Expansion:
    """Attach each item to the preceding ones, unless all of those are omitted: ``[안]방`` is 안방 or 방."""
    last_item = items[-1]
    joined: Expansion = make_optional(last_item.body) if last_item.is_optional else last_item.body
    suffix: list[Expansion] = []  # the attached items that follow `item`
    for item, next_item in zip(items[-2::-1], items[:0:-1], strict=True):
        suffix = [Concatenation([_attach_item(next_item, item), *suffix])]
        with_item = Concatenation([item.body, *suffix])
        joined = Alternation((with_item, joined)) if item.is_optional else with_item
    return joined


def _attach_item(item: RuleItem, previous_item: RuleItem) -> Expansion:
    # In JSGF a bracket ends a word: [please]stop is two words. Only Hangul and symbols attach, as in <number>%.
    body = item.body
    if (
        previous_item.ends_in_bracket
        and isinstance(body, tuple)
        and body
        and body[0] != GARBAGE
        and not body[0][0].isalnum()
    ):
        return (ATTACH_PREFIX + body[0], *body[1:])
    return Attached(make_optional(item.body) if item.is_optional else item.body)
