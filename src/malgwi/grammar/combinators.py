"""Shorthand for writing the built-in rules as syntax trees. A string stands for its words."""

from collections.abc import Callable, Mapping

from malgwi.grammar.syntax import (
    NULL,
    Alternation,
    Concatenation,
    Expansion,
    FieldReducer,
    Fields,
    SlotValue,
    Tag,
    Tagged,
)

type Item = Expansion | str


def to_expansion(item: Item) -> Expansion:
    return tuple(item.split()) if isinstance(item, str) else item


def concatenate_items(*items: Item) -> Concatenation:
    return Concatenation([to_expansion(item) for item in items])


def make_choice(*options: Item) -> Alternation:
    """Return the alternation of equally probable `options`."""
    return Alternation([to_expansion(option) for option in options])


def make_weighted_choice(*options: tuple[float, Item]) -> Alternation:
    """Return the alternation of (weight, option) pairs. The earlier option has priority, whatever its weight."""
    return Alternation([to_expansion(option) for _, option in options], [weight for weight, _ in options])


def make_weighted_optional(item: Item, probability: float) -> Alternation:
    return make_weighted_choice((probability, item), (1 - probability, NULL))


def tag_field(field: str, item: Item, value: SlotValue | None = None) -> Tagged:
    """Make `item` set `field` to `value`; if that is None, to the value of the number inside `item`."""
    return Tagged(to_expansion(item), Tag("", value, field))


def make_field_choice(field: str, values_by_phrase: Mapping[str, SlotValue]) -> Alternation:
    return Alternation([tag_field(field, phrase, value) for phrase, value in values_by_phrase.items()])


def reduce_fields(item: Expansion, compute_value: Callable[[Fields], SlotValue]) -> Tagged:
    """Give `item` the value that `compute_value` returns for the fields inside it."""
    return Tagged(item, Tag("", FieldReducer(compute_value)))
