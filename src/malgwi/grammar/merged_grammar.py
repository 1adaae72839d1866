"""The union of compiled grammars, which may come from different front ends."""

import math
from collections.abc import Sequence
from functools import cached_property

from malgwi.grammar.compiled_grammar import Grammar
from malgwi.grammar.lists import Lists, check_list_names, read_lists
from malgwi.grammar.semantic_parser import SemanticParse
from malgwi.grammar.syntax import Rule, Words
from malgwi.graph.replace import replace_nonterminals
from malgwi.graph.word_graph import WordGraph
from malgwi.text.tokens import join_tokens


class MergedGrammar(Grammar):
    """Its parts are equally probable. A sentence belongs to the first part that accepts it."""

    def __init__(self, parts: Sequence[Grammar]) -> None:
        self._parts = parts
        subgraphs = {str(index): part.graph for index, part in enumerate(parts)}
        arcs = [(0, 1, index, -math.log(len(parts))) for index in range(len(parts))]
        self._union = replace_nonterminals(WordGraph.from_arcs(list(subgraphs), arcs, [-math.inf, 0.0]), subgraphs)
        self.name, self.graph = ", ".join(part.name for part in parts), self._union.graph
        self.has_slots = any(part.has_slots for part in parts)
        self.skip_words = tuple(dict.fromkeys(word for part in parts for word in part.skip_words))
        self.lists = {name: entries for part in parts for name, entries in part.lists.items()}

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(rule for part in self._parts for rule in part.rules)

    @cached_property
    def list_names(self) -> frozenset[str]:
        return frozenset(name for part in self._parts for name in part.list_names)

    @property
    def phrases(self) -> tuple[str, ...]:
        if not all(part.phrases for part in self._parts):
            return ()
        return tuple(dict.fromkeys(phrase for part in self._parts for phrase in part.phrases))

    def with_lists(self, lists: Lists) -> Grammar:
        entries = read_lists(lists)
        check_list_names(entries, self.list_names, self.name)
        return MergedGrammar(
            [
                part.with_lists({name: entries[name] for name in entries.keys() & part.list_names})
                for part in self._parts
            ]
        )

    def interpret(self, tokens: Sequence[str]) -> SemanticParse:
        part = self._find_part(tokens)
        return part.interpret(tokens) if part else SemanticParse()

    def format_text(self, tokens: Sequence[str]) -> str:
        part = self._find_part(tokens)
        return part.format_text(tokens) if part else join_tokens(tokens)

    def tokens(self, text: str) -> Words | None:
        return next(filter(None, (part.tokens(text) for part in self._parts)), None)

    def _find_part(self, tokens: Sequence[str]) -> Grammar | None:
        segments = self._union.segment_tokens(tokens)
        return next(part for part in self._parts if part.graph is segments[0].subgraph) if segments else None
