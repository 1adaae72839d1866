"""The compiled form of a grammar, whichever front end produced its rules."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from malgwi.core.errors import GrammarError, format_location
from malgwi.grammar.automaton import START_STATE, GrammarSizeError, build_automaton
from malgwi.grammar.determinize import determinize_automaton
from malgwi.grammar.lists import Entries, Lists, build_list_expansion, check_list_names, read_lists
from malgwi.grammar.minimize import minimize_graph
from malgwi.grammar.phrase_list import make_phrase_key, tokenize_phrase
from malgwi.grammar.semantic_parser import SemanticParse, SemanticParser
from malgwi.grammar.substitution import substitute_rules
from malgwi.grammar.syntax import Rule, Words
from malgwi.graph.word_graph import WordGraph
from malgwi.text.tokens import join_tokens


class Grammar:
    """A compiled grammar: the word graph of its sentences, and their semantic parser."""

    graph: WordGraph
    lists: Mapping[str, Entries]  # the entries of each filled list
    skip_words: tuple[str, ...] = ()  # harmless extras that the grammar declares; they are not in `graph`

    def __init__(
        self,
        rules: Sequence[Rule],
        name: str,
        phrases: Mapping[Words, str] | None = None,
        lists: Mapping[str, Entries] | None = None,
    ) -> None:
        self.name, self.lists = name, lists or {}
        if self.lists:
            bodies = {list_name: build_list_expansion(list_name, entries) for list_name, entries in self.lists.items()}
            rules = substitute_rules(rules, bodies).rules
        try:
            automaton = build_automaton(rules)
            graph = determinize_automaton(automaton) if automaton.epsilon_arcs[START_STATE] else None
        except GrammarSizeError as limit:
            raise GrammarError(
                f"{name}: the grammar is too large: when expanded, it exceeds {limit}. "
                "A rule is copied for each distinct continuation; refer to long lists less often."
            ) from None
        if graph is None or not graph.words:
            raise GrammarError(
                f"{format_location(name, rules[0].line)}: the grammar matches no words. "
                f"<{rules[0].name}> is empty, or always reaches <VOID>, an empty list or an infinite recursion."
            )
        self.graph, self._rules = minimize_graph(graph), tuple(rules)
        self.has_slots = automaton.has_slots
        self._parser = SemanticParser(automaton)
        self._phrases = phrases or {}
        self._tokens_by_key = {make_phrase_key(tokens): tokens for tokens in self._phrases}

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The public rules."""
        return self._rules

    @property
    def phrases(self) -> tuple[str, ...]:
        """The lines of a phrase list in their original form. Empty for JSGF."""
        return tuple(self._phrases.values())

    @cached_property
    def list_names(self) -> frozenset[str]:
        """The names that `with_lists` accepts: the rules of a JSGF grammar, or the lists of templates."""
        names = substitute_rules(self.rules, {}).reachable_names
        return frozenset(name for name in names if name and ":" not in name)  # a colon marks a built-in range

    def with_lists(self, lists: Lists) -> Grammar:
        """Return a grammar in which `lists` replace the rules or lists of the same names. This one is unchanged.

        Each value of `lists` is a list file, or entries: strings, (text, value) pairs, or mappings with ``in``, ``out``
        and ``context``.
        """
        if not (entries := read_lists(lists)):
            return self
        check_list_names(entries, self.list_names, self.name)
        return Grammar(self.rules, self.name, lists={**self.lists, **entries})

    def interpret(self, tokens: Sequence[str]) -> SemanticParse:
        """Parse `tokens` with the first public rule that matches.

        Empty for a phrase list or an out-of-grammar sentence.
        """
        return SemanticParse() if self._phrases else self._parser.parse_tokens(tokens)

    def format_text(self, tokens: Sequence[str]) -> str:
        """Return the text of `tokens` as it is written in the grammar."""
        return self._phrases.get(tuple(tokens)) or join_tokens(tokens)

    def tokens(self, text: str) -> Words | None:
        """The inverse of `format_text`. Returns None if `text` is not in the grammar."""
        if not self._phrases:
            return self._parser.tokenize_text(text)
        tokens = tokenize_phrase(text)
        return self._tokens_by_key.get(make_phrase_key(tokens)) or self._parser.tokenize_text(" ".join(tokens))
