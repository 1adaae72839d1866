"""Reads template documents: YAML files, directories of them, and Home Assistant's built-in sentences."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from home_assistant_intents import get_intents

from malgwi.core.errors import GrammarError, format_location
from malgwi.core.types import PathName
from malgwi.grammar.source_file import read_grammar_text

MAX_YAML_NODES = 1_000_000  # per file, after aliases are expanded
MAX_YAML_DEPTH = 50
MAX_DIRECTORY_FILES = 1_000
BUILTIN_LANGUAGES = ("en", "ko")

_SAFE_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


class Document(NamedTuple):
    name: str  # for error messages
    content: dict[str, Any]
    is_custom: bool = True  # custom sentences have priority over built-in ones

    @property
    def language(self) -> str | None:
        """The declared language, without its region."""
        language = self.content.get("language")
        return None if language is None else str(language).replace("_", "-").partition("-")[0].lower()


def load_builtin_document(language: str) -> Document:
    content = get_intents(language) if language in BUILTIN_LANGUAGES else None
    if content is None:
        raise GrammarError(f'assist: the built-in sentences are available in "en" and "ko", not in "{language}".')
    return Document("assist", content, is_custom=False)


def read_directory(directory: PathName, language: str | None) -> list[Document]:
    """Read the YAML files in and below `directory`. Those that declare another language than `language` are skipped."""
    documents = [parse_document(read_grammar_text(path), str(path)) for path in sorted(_iter_yaml_files(directory))]
    documents = [document for document in documents if language is None or document.language in (None, language)]
    if not documents:
        language_clause = f' in the language "{language}"' if language else ""
        raise GrammarError(f"{directory}: this directory has no .yaml file of sentences{language_clause}.")
    return documents


def parse_document(text: str, name: str) -> Document:
    """Parse YAML `text` with the safe loader, which constructs only plain data."""
    try:
        _check_expanded_size(text, name)
        content = yaml.load(text, _SAFE_LOADER)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        cause = " ".join(filter(None, (error.problem, error.context)))
        raise GrammarError(
            f"{format_location(name, line)}: invalid YAML: {cause}. Put sentences in double quotes."
        ) from None
    except (yaml.YAMLError, ValueError) as error:  # a control character, or an invalid date
        raise GrammarError(f"{name}: invalid YAML: {str(error).splitlines()[0]}.") from None
    if not isinstance(content, dict) or content.keys().isdisjoint(
        ("intents", "lists", "expansion_rules", "skip_words", "responses")
    ):
        raise GrammarError(f'{name}: expected Home Assistant sentences: a mapping with "intents" or "lists".')
    return Document(name, content)


def _iter_yaml_files(directory: PathName) -> Iterator[Path]:
    paths = (path for pattern in ("*.yaml", "*.yml") for path in Path(directory).rglob(pattern))
    for count, path in enumerate(paths, 1):
        if count > MAX_DIRECTORY_FILES:
            raise GrammarError(f"{directory}: a directory may have at most {MAX_DIRECTORY_FILES:,} YAML files.")
        if not path.name.startswith("."):
            yield path


def _check_expanded_size(text: str, name: str) -> None:
    """Enforce MAX_YAML_NODES and MAX_YAML_DEPTH on the event stream, before any node is constructed."""
    node_count, anchor_sizes = 0, dict[str | None, int]()
    open_collections: list[tuple[str | None, int]] = []  # (anchor, node count at its start)
    for event in yaml.parse(text, _SAFE_LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, node_count))
            anchor_sizes[event.anchor] = MAX_YAML_NODES  # an alias inside its own anchor expands without end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            anchor_sizes[anchor] = node_count - start_count
        if isinstance(event, yaml.NodeEvent):
            node_count += anchor_sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if node_count > MAX_YAML_NODES or len(open_collections) > MAX_YAML_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else None
            raise GrammarError(
                f"{format_location(name, line)}: with its aliases expanded, a YAML file may have "
                f"at most {MAX_YAML_NODES:,} nodes and {MAX_YAML_DEPTH} levels of nesting."
            )
