"""Validates template documents and merges them into one set of blocks, lists and rules."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hassil.expression import ListReference, Sentence
from hassil.intents import RangeFractionType, RangeSlotList, WildcardSlotList
from hassil.sample import sample_expression
from hassil.util import is_template

from malgwi.core.errors import GrammarError
from malgwi.grammar.lists import Entries, EntrySource, check_json_value, parse_entries
from malgwi.grammar.templates.documents import Document
from malgwi.grammar.templates.expressions import (
    RuleScope,
    TemplateError,
    iter_nodes,
    make_template_error,
    parse_template,
)
from malgwi.text.korean.hangul import HANGUL

MAX_ENTRY_EXPANSIONS = 1_000  # of the template in one list entry
INSTANCE_LIST_NAMES = ("name", "area", "floor")  # Home Assistant fills these, so they need no definition

type SlotList = Entries | RangeSlotList | WildcardSlotList

_TYPE_NAMES: dict[type, str] = {dict: "a mapping", list: "a list"}


@dataclass(frozen=True, eq=False)
class Block:
    """One item of an intent's ``data``: sentences that share their fixed slots and context conditions."""

    intent: str
    location: str
    is_custom: bool
    sentences: Sequence[Sentence]
    slots: dict[str, Any]
    requires_context: dict[str, Any]
    excludes_context: dict[str, Any]
    rules: dict[str, Sentence]  # local
    lists: dict[str, SlotList]  # local


@dataclass(frozen=True)
class TemplateSet:
    name: str
    language: str
    blocks: Sequence[Block]
    lists: Mapping[str, SlotList]
    rules: dict[str, Sentence]
    skip_words: tuple[str, ...]
    ignore_whitespace: bool


def merge_documents(documents: Sequence[Document], language: str | None) -> TemplateSet:
    """Merge as Home Assistant does: sentences and list values accumulate, and a later rule replaces an earlier one."""
    rules: dict[str, Sentence] = {}
    for document in documents:
        if language and document.language not in (None, language):
            raise GrammarError(
                f'{document.name}: these sentences are in the language "{document.language}", not "{language}". '
                "Select a model of that language with -m."
            )
        rules |= _parse_rules(document.content, document.name)

    blocks, skip_words, ignore_whitespace = list[Block](), list[str](), False
    lists: dict[str, SlotList] = dict.fromkeys(INSTANCE_LIST_NAMES, ())
    for document in documents:
        content, location = document.content, document.name
        for name, slot_list in _parse_lists(content, location, rules).items():
            previous = lists.get(name)
            is_extension = isinstance(previous, tuple) and isinstance(slot_list, tuple)
            lists[name] = previous + slot_list if is_extension else slot_list  # type: ignore[operator]
        blocks += _iter_blocks(document, rules)
        skip_words += map(str, _get_field(content, "skip_words", list, location))
        ignore_whitespace |= bool(_get_field(content, "settings", dict, location).get("ignore_whitespace"))

    if language is None:
        has_hangul = any(HANGUL.search(sentence.text or "") for block in blocks for sentence in block.sentences)
        language = "ko" if has_hangul else "en"
    name = documents[0].name + (" and its merged files" if documents[1:] else "")
    return TemplateSet(name, language, blocks, lists, rules, tuple(dict.fromkeys(skip_words)), ignore_whitespace)


def add_lists(templates: TemplateSet, lists: Mapping[str, Entries]) -> TemplateSet:
    """Add those of `lists` that `templates` define or refer to. Each replaces a list of the same name."""
    names = set(templates.lists)
    if not names.issuperset(lists):
        sentences = [*templates.rules.values()]
        sentences += [sentence for block in templates.blocks for sentence in (*block.sentences, *block.rules.values())]
        nodes = (node for sentence in sentences for node in iter_nodes(sentence.expression))
        names.update(node.list_name for node in nodes if isinstance(node, ListReference))
    return replace(templates, lists={**templates.lists, **{name: lists[name] for name in lists if name in names}})


def _get_field[Value](mapping: object, key: str, expected_type: type[Value], location: str) -> Value:
    """Return `mapping[key]`, or an empty `expected_type` if it is absent or null."""
    if not isinstance(mapping, dict):
        raise GrammarError(f'{location}: expected a mapping with "{key}", not {mapping!r:.60}.')
    value = expected_type() if mapping.get(key) is None else mapping[key]
    if not isinstance(value, expected_type):
        raise GrammarError(f'{location}: "{key}" must be {_TYPE_NAMES[expected_type]}, not {value!r:.60}.')
    if isinstance(value, dict) and (invalid_keys := [name for name in value if not isinstance(name, str)]):
        raise GrammarError(f'{location}: the key {invalid_keys[0]} under "{key}" is not text. Put it in quotes.')
    return value


def _iter_blocks(document: Document, global_rules: Mapping[str, Sentence]) -> Iterator[Block]:
    for intent, definition in _get_field(document.content, "intents", dict, document.name).items():
        location = f"{document.name}, intent {intent}"
        if not (items := _get_field(definition, "data", list, location)):
            raise GrammarError(f'{location}: "data" is missing. It is a list of mappings with "sentences".')
        for item in items:
            if not (texts := _get_field(item, "sentences", list, location)):
                raise GrammarError(f'{location}: an item of "data" has no "sentences".')
            fields = [
                _get_field(item, key, dict, location) for key in ("slots", "requires_context", "excludes_context")
            ]
            check_json_value(fields, location)
            slots, requires_context, excludes_context = fields
            rules = _parse_rules(item, location)
            yield Block(
                *(intent, location, document.is_custom, [parse_template(text, location) for text in texts]),
                *(slots, requires_context, excludes_context),
                rules=rules,
                lists=_parse_lists(item, location, {**global_rules, **rules}),
            )


def _parse_rules(parent: object, location: str) -> dict[str, Sentence]:
    return {
        name: parse_template(text, f"{location}, rule <{name}>")
        for name, text in _get_field(parent, "expansion_rules", dict, location).items()
    }


def _parse_lists(parent: object, location: str, rules: Mapping[str, Sentence]) -> dict[str, SlotList]:
    return {
        name: _parse_list(name, definition, f'{location}, list "{name}"', rules)
        for name, definition in _get_field(parent, "lists", dict, location).items()
    }


def _parse_list(name: str, definition: object, location: str, rules: Mapping[str, Sentence]) -> SlotList:
    match definition:
        case {"values": _}:
            values = _get_field(definition, "values", list, location)
            return parse_entries(
                (entry for value in values for entry in _expand_value(value, location, rules)), location
            )
        case {"range": _}:
            return _parse_range(name, _get_field(definition, "range", dict, location), location)
        case {"wildcard": True}:
            return WildcardSlotList(name)
    raise GrammarError(f'{location}: expected a mapping with "values", "range" or "wildcard: true".')


def _expand_value(value: object, location: str, rules: Mapping[str, Sentence]) -> Iterator[EntrySource]:
    """Yield one literal entry for each expansion of the template in `value`."""
    fields = value if isinstance(value, dict) else {"in": value}
    if not isinstance(text := fields.get("in"), str):
        raise GrammarError(f'{location}: expected text, or "in" with text, not {value!r:.60}. Put the text in quotes.')
    if not is_template(text):
        yield fields
        return
    expression = parse_template(text, location).expression
    try:
        if RuleScope(rules).measure_expression(expression).sentence_count > MAX_ENTRY_EXPANSIONS:
            raise TemplateError(f"a list entry may have at most {MAX_ENTRY_EXPANSIONS:,} expansions")
        if any(isinstance(node, ListReference) for node in iter_nodes(expression)):
            raise TemplateError("a list entry cannot refer to a list")
    except TemplateError as cause:
        raise make_template_error(location, text, cause) from None
    for expansion in sample_expression(expression, expansion_rules=dict(rules), expand_lists=False):
        if expansion.strip():
            yield {**fields, "in": expansion}


def _parse_range(name: str, fields: Mapping[str, Any], location: str) -> RangeSlotList:
    try:
        start, stop, step = int(fields["from"]), int(fields["to"]), int(fields.get("step", 1))
        multiplier = None if fields.get("multiplier") is None else float(fields["multiplier"])
        fraction_type = None if fields.get("fractions") is None else RangeFractionType(fields["fractions"])
        if start > stop or step < 1:
            raise ValueError
    except KeyError, TypeError, ValueError, OverflowError:
        raise GrammarError(
            f'{location}: a range needs integers "from" and "to" in ascending order. "step" must be positive, '
            '"multiplier" a number, and "fractions" halves or tenths.'
        ) from None
    check_json_value(multiplier, location)
    has_digits = bool(fields.get("digits", True))
    return RangeSlotList(name, start, stop, step, fraction_type=fraction_type, multiplier=multiplier, digits=has_digits)
