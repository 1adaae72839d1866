"""Finds the intent and slots of a text with hassil's matcher, ranked as Home Assistant ranks them."""

from collections.abc import Mapping
from typing import Any

from hassil import intents as hassil
from hassil.expression import TextChunk
from hassil.recognize import RecognizeResult, recognize_ranked
from hassil.util import check_excluded_context, check_required_context, normalize_text, remove_punctuation

from malgwi.grammar.semantic_parser import SemanticParse
from malgwi.grammar.templates.template_set import Block, SlotList, TemplateSet

_IS_CUSTOM, _BLOCK = "is_custom", "block"  # metadata keys


def satisfies_conditions(context: Mapping[str, Any], required: dict[str, Any], excluded: dict[str, Any]) -> bool:
    """A missing key satisfies any condition: Home Assistant may supply it, as it does a satellite's area."""
    return check_required_context(required, dict(context), allow_missing_keys=True) and check_excluded_context(
        excluded, dict(context)
    )


class Interpreter:
    def __init__(self, templates: TemplateSet) -> None:
        intents: dict[str, hassil.Intent] = {}
        for block in templates.blocks:
            data = hassil.IntentData(
                sentence_texts=[],
                slots=block.slots,
                expansion_rules=block.rules,
                slot_lists=_convert_lists(block.lists),
                metadata={_IS_CUSTOM: block.is_custom, _BLOCK: block},
            )
            vars(data)["sentences"] = list(block.sentences)  # fills a cached property, so that no text is parsed twice
            intents.setdefault(block.intent, hassil.Intent(block.intent)).data.append(data)
        self._intents = hassil.Intents(
            templates.language,
            intents,
            _convert_lists(templates.lists),
            templates.rules,
            list(templates.skip_words),
            hassil.IntentsSettings(ignore_whitespace=templates.ignore_whitespace),
        )

    def interpret_text(self, text: str, spoken_texts: Mapping[str, str]) -> SemanticParse:
        """`spoken_texts` maps the written form of a list entry or number to the words that were spoken."""
        results = [
            result
            for result in recognize_ranked(text, self._intents, best_metadata_key=_IS_CUSTOM, best_slot_name="name")
            if satisfies_conditions(
                result.context, _get_block(result).requires_context, _get_block(result).excludes_context
            )
        ]
        if not results:
            return SemanticParse()
        best = results[0]
        if "domain" in _get_block(best).requires_context and "domain" not in best.context:
            # The entity's domain is unknown, so do not prefer a block that assumes one.
            best = min(
                (result for result in results if result.intent is best.intent and "name" in result.entities),
                key=lambda result: "domain" in result.entities,
                default=best,
            )
        slots: dict[str, Any] = {}
        values: dict[str, Any] = {}
        for name, entity in best.entities.items():
            slots[name] = spoken_texts.get(entity.text.strip(), entity.text.strip())
            values[name] = _normalize_value(entity.value)
        for key, condition in _get_block(best).requires_context.items():
            if isinstance(condition, dict) and (slot := condition.get("slot")) and key in best.context:
                name = slot if isinstance(slot, str) else key
                slots.setdefault(name, "")
                values.setdefault(name, best.context[key])
        return SemanticParse(best.intent.name, slots, values)


def _get_block(result: RecognizeResult) -> Block:
    block: Block = (result.intent_metadata or {})[_BLOCK]
    return block


def _normalize_value(value: Any) -> Any:
    """hassil returns every number of a range as a float, and keeps the spaces around matched text."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.strip() if isinstance(value, str) else value


def _convert_lists(lists: Mapping[str, SlotList]) -> dict[str, hassil.SlotList]:
    return {
        name: slot_list
        if isinstance(slot_list, hassil.SlotList)
        else hassil.TextSlotList(
            name,
            [
                hassil.TextSlotValue(
                    TextChunk(remove_punctuation(normalize_text(entry.text))),
                    entry.text if entry.value is None else entry.value,
                    dict(entry.context),
                )
                for entry in slot_list
            ],
        )
        for name, slot_list in lists.items()
    }
