"""Evaluates the tags along one parse: the text and the value of each slot."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from malgwi.grammar.automaton import Marker, TagClose, TagOpen, TailTagOpen
from malgwi.grammar.slot_numbers import is_spoken_value, read_enclosing_number
from malgwi.grammar.syntax import FieldReducer, SlotValue, Tag
from malgwi.text.tokens import join_tokens


class SlotMatch(NamedTuple):
    slot: str  # if empty, the value is for the enclosing tag
    text: str
    value: SlotValue
    field: str = ""
    number_spans: tuple[range, ...] = ()  # token ranges in the sentence of the spoken numbers that `value` comes from


class _OpenTag(NamedTuple):
    start: int  # token position
    match_count: int  # of the matches before it
    tail_tag: Tag | None


def collect_slot_matches(markers: Iterable[tuple[int, Marker]], tokens: Sequence[str]) -> list[SlotMatch]:
    """Return the matches of the sentence `tokens`. `markers` are the (token position, marker) pairs of its parse."""
    matches: list[SlotMatch] = []
    open_tags: list[_OpenTag] = []
    for position, marker in markers:
        if isinstance(marker, TagOpen | TailTagOpen):
            open_tags.append(_OpenTag(position, len(matches), marker.tag if isinstance(marker, TailTagOpen) else None))
        elif isinstance(marker, TagClose) and marker.length is not None:  # a tagged <NULL> fills its slot
            matches += _close_tag(marker.tag, tokens, range(position - marker.length, position), [])
        elif isinstance(marker, TagClose):
            while True:
                start, match_count, tail_tag = open_tags.pop()
                if start < position:  # an omitted optional item fills no slot
                    matches[match_count:] = _close_tag(
                        tail_tag or marker.tag, tokens, range(start, position), matches[match_count:]
                    )
                if tail_tag is None:
                    break
    return matches


def _close_tag(tag: Tag, sentence: Sequence[str], span: range, inner_matches: list[SlotMatch]) -> list[SlotMatch]:
    """Return the matches of the tagged item at `span` of `sentence`, from its `inner_matches`.

    A slot nested in one of the same name counts once.
    """
    tokens = sentence[span.start : span.stop]
    same_slot_matches = [match for match in inner_matches if match.slot == tag.slot]
    text = join_tokens(tokens)
    number_spans: tuple[range, ...] = ()
    if isinstance(tag.value, FieldReducer):
        value = tag.value.compute_value({match.field: match.value for match in inner_matches})
    elif tag.value is not None:
        value = tag.value(tokens) if callable(tag.value) else tag.value
        number_spans = (span,) if is_spoken_value(tokens, value) else ()
    elif len(same_slot_matches) > 1:
        return [match for match in inner_matches if match.slot]
    else:
        sources = same_slot_matches or [match for match in inner_matches if not match.slot]
        value = sources[0].value if len(sources) == 1 else text
        if sources and all(source.number_spans for source in sources):
            number_spans = tuple(number_span for source in sources for number_span in source.number_spans)
            relative_spans = [range(other.start - span.start, other.stop - span.start) for other in number_spans]
            is_digits = len(number_spans) == 1 and isinstance(value, str)
            if (number := read_enclosing_number(tokens, relative_spans, is_digits)) is not None:
                value = number
    other_matches = [match for match in inner_matches if match.slot not in ("", tag.slot)]
    return [*other_matches, SlotMatch(tag.slot, text, value, tag.field, number_spans)]
