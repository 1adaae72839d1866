"""The names and sentence triggers of a Home Assistant instance."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from malgwi.grammar.lists import MAX_ENTRY_CHARACTERS

type JsonObject = Mapping[str, Any]


@dataclass(frozen=True)
class HomeSnapshot:
    """`lists` has the entries of "name", "area" and "floor", in the form that `Grammar.with_lists` takes."""

    lists: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    trigger_sentences: list[str] = field(default_factory=list)


def build_entity_entries(
    states: Sequence[JsonObject], registry_entries: Mapping[str, JsonObject | None]
) -> list[dict[str, Any]]:
    """An entry for each name and alias of the entities in `registry_entries`, with the context that Assist checks.

    An entity without a state is disabled or removed. One without a unique ID has the registry entry None.
    """
    entries = []
    for state in sorted(states, key=lambda state: state["entity_id"]):
        if (entity_id := state["entity_id"]) not in registry_entries:
            continue
        (domain, _, object_id), attributes = entity_id.partition("."), state["attributes"]
        context = {"domain": domain}
        if device_class := attributes.get("device_class"):
            context["device_class"] = device_class
        name = attributes.get("friendly_name") or object_id.replace("_", " ")
        aliases = (registry_entries[entity_id] or {}).get("aliases") or ()
        entries += [{"in": text, "context": context} for text in _clean_names([name, *aliases])]
    return entries


def build_location_entries(locations: Sequence[JsonObject]) -> list[dict[str, Any]]:
    """An entry for each name and alias of the areas or floors in `locations`."""
    names = (name for location in locations for name in (location["name"], *(location.get("aliases") or ())))
    return [{"in": name} for name in _clean_names(names)]


def _clean_names(names: Iterable[object]) -> list[str]:
    """Sorted, because aliases are sets, whose order must not count as a change."""
    texts = {name.strip() for name in names if isinstance(name, str)}
    return sorted(text for text in texts if 0 < len(text) <= MAX_ENTRY_CHARACTERS)
