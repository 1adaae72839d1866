"""Selects the entries and the filler for each nonterminal of a template set."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hassil.intents import RangeSlotList

from malgwi.core.errors import GrammarError
from malgwi.grammar.lists import Entries
from malgwi.grammar.templates.converter import Nonterminal, get_slot_list
from malgwi.grammar.templates.expressions import TemplateError
from malgwi.grammar.templates.fillers import Filler, build_range_filler, build_text_filler, build_wildcard_filler
from malgwi.grammar.templates.interpreter import satisfies_conditions
from malgwi.grammar.templates.template_set import TemplateSet


class FillerFactory:
    """Nonterminals with the same language and spelling get the same filler, so that they can share its instances."""

    def __init__(self, templates: TemplateSet) -> None:
        self._templates = templates
        self._fillers: dict[object, Filler | None] = {}
        self._context_keys: dict[int, list[str]] = {}  # id of a list -> the serialized context of each entry

    def get_filler(self, nonterminal: Nonterminal) -> Filler | None:
        """Returns None if no entry satisfies the conditions of `nonterminal`."""
        name, owner, conditions, prefix, suffix, has_native_numerals = nonterminal
        slot_list = get_slot_list(self._templates, owner, name)
        build_filler: Callable[[str, str], Filler | None] = build_wildcard_filler
        content_key: object = None
        if isinstance(slot_list, tuple):
            entries = self._select_entries(slot_list, conditions)
            build_filler, content_key = partial(build_text_filler, entries), tuple(map(id, entries))
        elif isinstance(slot_list, RangeSlotList):
            build_filler = partial(build_range_filler, slot_list, self._templates.language, has_native_numerals)
            content_key = has_native_numerals, repr(replace(slot_list, name=None, multiplier=None))
        if (key := (content_key, prefix, suffix)) not in self._fillers:
            try:
                self._fillers[key] = build_filler(prefix, suffix)
            except TemplateError as cause:
                location = owner.location if owner else self._templates.name
                raise GrammarError(f'{location}, list "{name}": {cause}.') from None
        return self._fillers[key]

    def _select_entries(self, entries: Entries, conditions: str) -> Entries:
        """Evaluates `conditions` once for each distinct context, of which a list has few."""
        if id(entries) not in self._context_keys:
            self._context_keys[id(entries)] = [repr(entry.context) for entry in entries]
        keys, (required, excluded) = self._context_keys[id(entries)], json.loads(conditions)
        is_selected = {
            key: satisfies_conditions(entry.context, required, excluded)
            for key, entry in dict(zip(keys, entries, strict=True)).items()
        }
        return tuple(entry for key, entry in zip(keys, entries, strict=True) if is_selected[key])
