"""The abstract syntax tree of a grammar. Nodes compare by identity and may be shared."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

JSGF_SUFFIXES = (".jsgf", ".gram", ".jgram", ".jsg")

type Words = tuple[str, ...]  # a token sequence
type SlotValue = str | int | float | dict[str, str | int | float]
type Fields = Mapping[str, Any]  # the parts of a structured value, such as the hour and the minute


@dataclass(frozen=True, slots=True)
class FieldReducer:
    """A tag value that is computed from the fields that the tags inside it set."""

    compute_value: Callable[[Fields], SlotValue]


class Tag(NamedTuple):
    """A semantic tag. If `slot` is empty, `value` propagates to the enclosing slot."""

    slot: str
    # a callable computes the value from the matched tokens; a constant must be hashable
    value: SlotValue | Callable[[Sequence[str]], SlotValue] | FieldReducer | None
    field: str = ""  # the name under which an enclosing FieldReducer receives the value


@dataclass(eq=False, slots=True)
class Concatenation:
    items: Sequence[Expansion]


@dataclass(eq=False, slots=True)
class Alternation:
    """Matches one of `options`. If several match, the first determines the semantic parse."""

    options: Sequence[Expansion]
    weights: Sequence[float] | None = None  # unnormalized; uniform if None


@dataclass(eq=False, slots=True)
class Repetition:
    """One or more occurrences of `item`."""

    item: Expansion


@dataclass(eq=False, slots=True)
class Attached:
    """The first token of `item`, if it is Hangul, follows the previous token without a space."""

    item: Expansion


@dataclass(eq=False, slots=True)
class Tagged:
    item: Expansion
    tag: Tag


@dataclass(eq=False, slots=True)
class Rule:
    name: str
    public: bool
    body: Expansion
    line: int


@dataclass(eq=False, slots=True)
class RuleReference:
    name: str
    line: int
    rule: Rule | None = None  # set by the linker


type Expansion = Words | Concatenation | Alternation | Repetition | Attached | Tagged | RuleReference

NULL: Words = ()
VOID = Alternation(())


def make_optional(item: Expansion) -> Alternation:
    return Alternation((item, NULL))
