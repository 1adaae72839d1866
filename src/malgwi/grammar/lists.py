"""Lists: named sets of entries, such as device names, that fill a JSGF rule or a template's list at run time."""

import csv
import json
import logging
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from malgwi.core.errors import GrammarError, format_location
from malgwi.core.files import unquote_cell
from malgwi.core.types import PathName
from malgwi.grammar.source_file import read_grammar_text
from malgwi.grammar.syntax import Alternation, Tag, Tagged, Words
from malgwi.text.normalization import split_words

MAX_LIST_ENTRIES = 200_000  # per list
MAX_ENTRY_CHARACTERS = 1_000
MAX_REPORTED_ENTRIES = 10  # per warning

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ListEntry:
    """`value` is None if the entry has none. `context` is Home Assistant's, such as ``{"domain": "light"}``."""

    text: str
    tokens: Words
    value: Any = None
    context: Mapping[str, Any] = field(default_factory=dict)


type Entries = tuple[ListEntry, ...]
type EntrySource = str | Sequence[Any] | Mapping[str, Any] | ListEntry
type Lists = Mapping[str, PathName | Iterable[EntrySource]]


def read_lists(lists: Lists) -> dict[str, Entries]:
    """Validate the entries of each list. A string or a path in place of the entries names a list file."""
    if not isinstance(lists, Mapping):
        raise GrammarError('lists must map each name to its entries, as in {"room": ["kitchen", "hall"]}.')
    return {
        name: _read_list_file(source) if isinstance(source, str | PathLike) else parse_entries(source, f'list "{name}"')
        for name, source in lists.items()
    }


def parse_entries(sources: Iterable[EntrySource], location: str) -> Entries:
    """Parse strings, (text, value) pairs, and mappings with ``in``, ``out`` and ``context``. Text is literal."""
    if not isinstance(sources, Iterable) or isinstance(sources, Mapping | bytes):
        raise GrammarError(f"{location}: expected a list of entries or a file name, not {type(sources).__name__}.")
    entries = []
    for number, source in enumerate(sources, 1):
        if number > MAX_LIST_ENTRIES:
            raise GrammarError(f"{location}: a list may have at most {MAX_LIST_ENTRIES:,} entries.")
        entries.append(_parse_entry(source, f"{location}, entry {number}"))
    return remove_entries(entries, lambda entry: not entry.tokens, location)


def remove_entries(entries: Sequence[ListEntry], is_unpronounceable: Callable[[ListEntry], bool], name: str) -> Entries:
    """Return `entries` without the unpronounceable ones, which are named in a warning."""
    if removed := [f'"{entry.text}"' for entry in entries if is_unpronounceable(entry)]:
        remainder = len(removed) - MAX_REPORTED_ENTRIES
        log.warning(
            "%s: left out %s%s: no pronunciation. Add an alias that can be spoken, or an entry with --lexicon.",
            *(name, ", ".join(removed[:MAX_REPORTED_ENTRIES]), f" and {remainder:,} more" if remainder > 0 else ""),
        )
    return tuple(entry for entry in entries if not is_unpronounceable(entry))


def check_list_names(names: Iterable[str], known_names: Collection[str], grammar_name: str) -> None:
    for name in names:
        if name not in known_names:
            choices = f" It has: {', '.join(sorted(known_names))}." if known_names else ""
            raise GrammarError(f'{grammar_name}: there is no rule or list named "{name}" to fill.{choices}')


def build_list_expansion(name: str, entries: Entries) -> Alternation:
    """The rule body for `entries`. An entry whose punctuation is not in its tokens gets its text as its value."""
    options: dict[Words, Words | Tagged] = {}
    for entry in entries:
        value = entry.text if entry.value is None else entry.value
        if not isinstance(value, str | int | float):
            raise GrammarError(f'list "{name}": the value of "{entry.text}" must be text or a number.')
        is_plain = value == " ".join(entry.tokens)
        options.setdefault(entry.tokens, entry.tokens if is_plain else Tagged(entry.tokens, Tag("", value)))
    return Alternation(list(options.values()))


def check_json_value(value: object, location: str) -> None:
    """Raise GrammarError unless `value` can be written to a JSON result."""
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError, RecursionError) as cause:
        raise GrammarError(f"{location}: the value is not valid JSON data ({cause}). Put it in quotes.") from None


def _read_list_file(path: PathName) -> Entries:
    entries = []
    for line_number, line in enumerate(read_grammar_text(path).split("\n"), 1):
        if line.startswith("# "):
            continue
        location = format_location(path, line_number)
        text, *values = _split_list_row(line, str(path).lower().endswith(".csv"), location)
        if len(values) > 1 or (values and not text):
            raise GrammarError(f"{location}: expected an entry, and optionally one tab and its value.")
        if text:
            entries.append(_parse_entry((text, *values) if values else text, location))
    return parse_entries(entries, str(path))


def _split_list_row(line: str, is_csv: bool, location: str) -> list[str]:
    """The cells of `line`, without trailing empty ones. Commas and semicolons separate cells only if `is_csv`."""
    if is_csv and "\t" not in line:
        try:
            cells = next(csv.reader([line], delimiter=";" if ";" in line else ",", strict=True))
        except csv.Error as cause:
            raise GrammarError(f"{location}: this row is not CSV ({cause}).") from None
    else:
        cells = list(map(unquote_cell, line.split("\t")))
    return [cell.strip() for cell in "\t".join(cells).rstrip().split("\t")]


def _parse_entry(source: EntrySource, location: str) -> ListEntry:
    value: Any = None
    context: Any = None
    match source:
        case ListEntry():
            return source
        case str(text):
            pass
        case [str(text), value]:
            pass
        case {"in": str(text), **fields}:
            value, context = fields.get("out"), fields.get("context")
        case _:
            raise GrammarError(
                f'{location}: expected text, a (text, value) pair or a mapping with "in", not {source!r:.60}.'
            )
    if len(text) > MAX_ENTRY_CHARACTERS:
        raise GrammarError(f"{location}: an entry may have at most {MAX_ENTRY_CHARACTERS:,} characters.")
    if not isinstance(context or {}, Mapping):
        raise GrammarError(f'{location}: "context" must be a mapping, such as {{"domain": "light"}}.')
    context = dict(context or {})
    check_json_value([text, value, context], location)
    text = " ".join(unicodedata.normalize("NFC", text).split())
    return ListEntry(text, tuple(split_words(text)), value, context)
