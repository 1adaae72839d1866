"""Loads grammars: selects the front end for each source, fills the lists, and merges the results.

Front ends are imported where they are used, since a phrase list needs neither Lark nor hassil.
"""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from malgwi.core.errors import GrammarError
from malgwi.core.types import PathName
from malgwi.grammar.compiled_grammar import Grammar
from malgwi.grammar.lists import Entries, Lists, check_list_names, read_lists
from malgwi.grammar.merged_grammar import MergedGrammar
from malgwi.grammar.phrase_list import iter_phrase_lines, parse_phrase_list
from malgwi.grammar.source_file import check_size, read_grammar_text
from malgwi.grammar.substitution import substitute_rules
from malgwi.grammar.syntax import JSGF_SUFFIXES
from malgwi.lm.arpa import is_arpa

ASSIST = "assist"  # the source that names Home Assistant's built-in sentences
YAML_SUFFIXES = (".yaml", ".yml")

type GrammarSource = PathName | Sequence[str] | Grammar | tuple[PathName | list[str] | Grammar, ...]

# A header, a rule, an import or a grammar name. Misspelled ones match too, so that the JSGF parser reports them.
_JSGF = re.compile(
    r"""^[ \t]*+(?:
        \#JSGF
      | (?:\w++[ \t]*+)? <[ \t]*+ (?!GARBAGE>) [^\s<>=]++ [ \t]*+ >? [ \t]*+ :?=
      | (?:public|import) [ \t]*+ <(?!GARBAGE>)
      | (?:public[ \t][^=\n]*+=.* | grammar[ \t]++[\w.]++) ;[ \t\r]*+$
    )""",
    re.MULTILINE | re.IGNORECASE | re.VERBOSE,
)
_YAML = re.compile(r"^(?:intents|lists|expansion_rules):[ \t]*+(?:[#{].*)?\r?$", re.MULTILINE)


class _Format(Enum):
    PHRASES = auto()
    JSGF = auto()
    YAML = auto()
    YAML_DIRECTORY = auto()
    BUILTIN_TEMPLATES = auto()


class _Source(NamedTuple):
    format: _Format
    name: str
    text: str = ""
    directory: PathName | None = None  # where JSGF imports are resolved


def load_grammar(source: GrammarSource, *, language: str | None = None, lists: Lists | None = None) -> Grammar:
    """Load a list of phrases, a file of phrases, JSGF or Home Assistant's YAML, a directory of YAML, or ``"assist"``.

    A tuple of these is merged. `language` is that of ``"assist"`` and of the YAML; by default, the one that the YAML
    declares, else English. For `lists`, see `Grammar.with_lists`.
    """
    if isinstance(source, Grammar):
        return source.with_lists(lists or {})
    is_merge = isinstance(source, tuple) and not all(map(_is_phrase, source))
    sources = list(map(_open_source, source)) if is_merge else [_open_source(source)]  # type: ignore[arg-type]
    return _compile_sources(sources, language, read_lists(lists or {}))


def read_grammar(
    text: str, name: str, directory: PathName | None = None, *, language: str | None = None, lists: Lists | None = None
) -> Grammar:
    """Compile the content of the file `name`: JSGF, YAML or phrases. JSGF imports are resolved in `directory`."""
    return _compile_sources([_detect_format(text, name, directory)], language, read_lists(lists or {}))


def parse_grammar(
    text: str, name: str = "the grammar", folder: PathName | None = None, *, lists: Lists | None = None
) -> Grammar:
    """Compile JSGF `text`. `name` is used in error messages.

    Imports are resolved in `folder`; if None, no file is read.
    """
    return _compile_sources([_Source(_Format.JSGF, name, text, folder)], None, read_lists(lists or {}))


def _is_phrase(item: object) -> bool:
    """Whether an item of a tuple names no source."""
    if not isinstance(item, str) or item == ASSIST or os.path.exists(item):  # noqa: PTH110 (this never raises)
        return False
    return not item.lower().endswith((*JSGF_SUFFIXES, *YAML_SUFFIXES, ".txt"))


def _open_source(source: PathName | Sequence[str] | Grammar) -> _Source | Grammar:
    if isinstance(source, Grammar):
        return source
    if not isinstance(source, str | PathLike):
        return _load_phrases(source)
    if source == ASSIST:
        return _Source(_Format.BUILTIN_TEMPLATES, ASSIST)
    if os.path.isdir(source):  # noqa: PTH112 (unlike Path.is_dir, this never raises)
        return _Source(_Format.YAML_DIRECTORY, str(source))
    if isinstance(source, str) and not os.path.exists(source):  # noqa: PTH110
        _reject_inline_grammar(source)
    return _detect_format(read_grammar_text(source), str(source), Path(source).parent)


def _load_phrases(source: object) -> Grammar:
    name = "the phrase list"
    if not isinstance(source, Iterable) or isinstance(source, bytes):
        raise GrammarError(f"A grammar is a file name, a list of phrases or a Grammar, not {source!r:.60}.")
    phrases = list(enumerate(source, 1))
    for number, phrase in phrases:
        if not isinstance(phrase, str):
            hint = " To merge files, give them as a tuple." if isinstance(phrase, PathLike) else ""
            raise GrammarError(f"{name}: item {number} is {phrase!r:.60}, not text.{hint}")
    check_size(sum(len(phrase) for _, phrase in phrases), name)
    return _build_phrase_grammar(phrases, name)


def _detect_format(text: str, name: str, directory: PathName | None) -> _Source:
    check_size(len(text), name)
    suffix = Path(name).suffix.lower()
    if suffix in YAML_SUFFIXES or _YAML.search(text):
        return _Source(_Format.YAML, name, text)
    if suffix in JSGF_SUFFIXES or _JSGF.search(text):
        return _Source(_Format.JSGF, name, text, directory)
    if is_arpa(text, name):
        raise GrammarError(f"{name}: this is an ARPA language model, not a grammar. Give it as --lm.")
    return _Source(_Format.PHRASES, name, text)


def _compile_sources(sources: Sequence[_Source | Grammar], language: str | None, lists: dict[str, Entries]) -> Grammar:
    """All template sources form one part, since they share their lists and rules."""
    template_sources = [
        source
        for source in sources
        if isinstance(source, _Source) and source.format not in (_Format.PHRASES, _Format.JSGF)
    ]
    parts, available_lists = list[Grammar](), lists
    if template_sources:
        template_grammar, yaml_lists = _compile_templates(template_sources, language, lists)
        parts += [template_grammar] if template_grammar else []
        available_lists = {**yaml_lists, **lists}
    for source in sources:
        if isinstance(source, Grammar):
            parts.append(source.with_lists({name: lists[name] for name in lists if name in source.list_names}))
        elif source.format is _Format.JSGF:
            parts.append(_compile_jsgf(source, available_lists))
        elif source.format is _Format.PHRASES:
            parts.append(_build_phrase_grammar(iter_phrase_lines(source.text, source.name), source.name))
    if not parts:
        raise GrammarError(
            f'{template_sources[0].name}: there are no "intents". To add lists to the built-in sentences, '
            "give --grammar assist too."
        )
    grammar = MergedGrammar(parts) if parts[1:] else parts[0]
    if lists:
        check_list_names(lists, grammar.list_names, grammar.name)
    return grammar


def _compile_templates(
    sources: Sequence[_Source], language: str | None, lists: Mapping[str, Entries]
) -> tuple[Grammar | None, dict[str, Entries]]:
    """Return the grammar, or else None and the text lists if the sources have no sentences."""
    from malgwi.grammar.templates.documents import load_builtin_document, parse_document, read_directory
    from malgwi.grammar.templates.template_grammar import TemplateGrammar
    from malgwi.grammar.templates.template_set import add_lists, merge_documents

    documents = []
    for source in sources:
        if source.format is _Format.YAML:
            documents.append(parse_document(source.text, source.name))
        elif source.format is _Format.YAML_DIRECTORY:
            documents += read_directory(source.name, language)
    language = language or next(filter(None, (document.language for document in documents)), None)
    if any(source.format is _Format.BUILTIN_TEMPLATES for source in sources):
        documents.insert(0, load_builtin_document(language or "en"))
    templates = merge_documents(documents, language)
    if templates.blocks:
        return TemplateGrammar(add_lists(templates, lists)), {}
    return None, {name: entries for name, entries in templates.lists.items() if isinstance(entries, tuple) and entries}


def _compile_jsgf(source: _Source, lists: Mapping[str, Entries]) -> Grammar:
    from malgwi.grammar.jsgf.linker import link_rules
    from malgwi.grammar.jsgf.parser import parse_jsgf

    file = parse_jsgf(unicodedata.normalize("NFC", source.text).removeprefix("\ufeff"), source.name)
    rules = link_rules(file, None if source.directory is None else Path(source.directory), lists)
    rule_names = substitute_rules(rules, {}).reachable_names if lists else ()
    return Grammar(rules, source.name, lists={name: lists[name] for name in lists if name in rule_names})


def _reject_inline_grammar(source: str) -> None:
    """Raise GrammarError if `source`, which is not an existing path, looks like JSGF text or a phrase."""
    if _JSGF.search(source):
        raise GrammarError("This is a grammar's text, not a file's name. In Python, use malgwi.parse_grammar(text).")
    if "\n" in source or not Path(source).suffix:
        raise GrammarError(f"{source[:60]!r} is not a file. Put phrases into a file, or in Python into a list.")


def _build_phrase_grammar(lines: Iterable[tuple[int, str]], name: str) -> Grammar:
    rule, phrases = parse_phrase_list(lines, name)
    return Grammar([rule], name, phrases)
