"""Resolves each rule reference to a rule of the same file, an imported rule or a built-in rule."""

import difflib
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from malgwi.grammar.builtin_rules import BUILTIN_RULE_NAMES, expand_builtin_rule
from malgwi.grammar.jsgf.parser import SPECIAL_RULES, GrammarFile, parse_jsgf
from malgwi.grammar.jsgf.recursion import check_recursion, unroll_left_recursion, walk_expansion
from malgwi.grammar.source_file import read_grammar_text
from malgwi.grammar.syntax import JSGF_SUFFIXES, VOID, Rule, RuleReference
from malgwi.text.korean.hangul import HANGUL

_GRAMMAR_NAME = re.compile(r"[\w$-]+(\.[\w$-]+)*")


def link_rules(main_file: GrammarFile, directory: Path | None, list_names: Collection[str] = ()) -> list[Rule]:
    """Resolve all references and return the public rules of `main_file`. If `directory` is None, imports are errors.

    A rule in `list_names` needs no definition: it is empty until its list is filled in.
    """
    public_rules = [rule for rule in main_file.rules.values() if rule.public]
    if not public_rules:
        raise main_file.make_error(None, "no rule is public. Write 'public' before each rule that is a whole sentence")
    linker = _Linker(main_file, directory, list_names)
    for file in linker.files:  # grows as imports are loaded
        linker.resolve_file(file)
    file_by_rule = {rule: file for file in linker.files for rule in file.rules.values()}
    for rule in file_by_rule:
        unroll_left_recursion(rule)
    check_recursion(file_by_rule)
    return public_rules


class _Linker:
    def __init__(self, main_file: GrammarFile, directory: Path | None, list_names: Collection[str]) -> None:
        self._list_rules = {name: Rule(name, False, VOID, 1) for name in list_names}
        self.files = [main_file]
        self._directory = directory
        self._files_by_path = {os.path.realpath(main_file.path): main_file} if directory else {}
        self._languages: dict[GrammarFile, str] = {}

    def resolve_file(self, file: GrammarFile) -> None:
        grammars: dict[str, list[GrammarFile]] = {}  # by simple and by full name
        imported: dict[str, dict[Rule, str]] = {}  # rule name -> {rule: name of its grammar}
        for statement in file.imports:
            grammar, _, name = statement.name.rpartition(".")
            imported_file = self._load_import(grammar, file, statement)
            for alias in {grammar, grammar.rpartition(".")[2]}:
                grammars.setdefault(alias, []).append(imported_file)
            for rule in (
                imported_file.rules.values()
                if name == "*"
                else [_get_public_rule(imported_file, name, file, statement)]
            ):
                if rule.public:
                    imported.setdefault(rule.name, {})[rule] = grammar
        for reference in _iter_references(file):
            reference.rule = file.rules.get(reference.name) or self._resolve_reference(
                reference, file, grammars, imported
            )

    def _resolve_reference(
        self,
        reference: RuleReference,
        file: GrammarFile,
        grammars: dict[str, list[GrammarFile]],
        imported: dict[str, dict[Rule, str]],
    ) -> Rule:
        if reference.name in self._list_rules:
            return self._list_rules[reference.name]
        if candidates := imported.get(reference.name):
            if len(candidates) > 1:
                choices = " or ".join(f"<{grammar}.{reference.name}>" for grammar in candidates.values())
                raise file.make_error(reference.line, f"<{reference.name}> is imported twice. Write {choices}")
            return next(iter(candidates))
        grammar, _, name = reference.name.rpartition(".")
        if grammar in (file.name, file.name.rpartition(".")[2]) and name in file.rules:
            return file.rules[name]
        if matching_files := set(grammars.get(grammar, ())):
            if len(matching_files) > 1:
                raise file.make_error(reference.line, f"two imported grammars are named {grammar}. Write the full name")
            return _get_public_rule(matching_files.pop(), name, file, reference)
        try:
            if (body := expand_builtin_rule(reference.name, self._get_language(file))) is not None:
                return Rule(reference.name, False, body, reference.line)
        except ValueError as cause:
            raise file.make_error(reference.line, f"<{reference.name}>: {cause}") from None
        if grammar:  # a fully qualified name needs no import
            return _get_public_rule(self._load_import(grammar, file, reference), name, file, reference)
        known_names = [*file.rules, *imported, *BUILTIN_RULE_NAMES, *SPECIAL_RULES]
        raise file.make_error(
            reference.line, f"<{reference.name}> is not defined{_suggest_rule_name(reference.name, known_names)}"
        )

    def _get_language(self, file: GrammarFile) -> str:
        """Return the language for built-in rules: from the header of `file`, else of the main file, else from their
        script.
        """
        if file not in self._languages:
            main_file = self.files[0]
            declared = file.language or main_file.language
            self._languages[file] = declared or ("ko" if _has_hangul(file) or _has_hangul(main_file) else "en")
        return self._languages[file]

    def _load_import(self, grammar: str, file: GrammarFile, reference: RuleReference) -> GrammarFile:
        if not _GRAMMAR_NAME.fullmatch(grammar):
            raise file.make_error(reference.line, f"<{reference.name}> names no grammar. Write <file.rule> or <file.*>")
        if self._directory is None:
            raise file.make_error(
                reference.line, f"<{reference.name}> needs another file, and this grammar has no import directory"
            )
        importer_directory = self._directory if file is self.files[0] else Path(file.path).parent
        stems = (grammar.replace(".", "/"), grammar, grammar.rpartition(".")[2])
        paths = (
            base / f"{stem}{suffix}"
            for stem in stems
            for base in (importer_directory, self._directory)
            for suffix in JSGF_SUFFIXES
        )
        path = next(filter(os.path.isfile, paths), None)
        if path is None:
            raise file.make_error(
                reference.line, f"<{reference.name}> needs {importer_directory / stems[0]}.jsgf, which does not exist"
            )
        key = os.path.realpath(path)
        if key not in self._files_by_path:
            self._files_by_path[key] = parse_jsgf(read_grammar_text(path), str(path))
            self.files.append(self._files_by_path[key])
        return self._files_by_path[key]


def _get_public_rule(imported_file: GrammarFile, name: str, file: GrammarFile, reference: RuleReference) -> Rule:
    rule = imported_file.rules.get(name)
    if rule is None:
        raise file.make_error(
            reference.line,
            f"{imported_file.path} has no rule <{name}>{_suggest_rule_name(name, list(imported_file.rules))}",
        )
    if not rule.public:
        raise file.make_error(reference.line, f"<{name}> is not public in {imported_file.path}")
    return rule


def _iter_references(file: GrammarFile) -> Iterator[RuleReference]:
    return (
        node for rule in file.rules.values() for node, _ in walk_expansion(rule.body) if isinstance(node, RuleReference)
    )


def _has_hangul(file: GrammarFile) -> bool:
    nodes = (node for rule in file.rules.values() for node, _ in walk_expansion(rule.body))
    return any(HANGUL.search("".join(node)) for node in nodes if isinstance(node, tuple))


def _suggest_rule_name(name: str, known_names: list[str]) -> str:
    names_by_lowercase = {rule.lower(): rule for rule in known_names}
    close_matches = difflib.get_close_matches(name.lower()[:100], names_by_lowercase, n=1)
    return f". The nearest name is <{names_by_lowercase[close_matches[0]]}>" if close_matches else ""
