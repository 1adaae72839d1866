"""A compiled set of templates: a root graph over words and nonterminals, and a filler for each nonterminal."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice, product
from typing import NamedTuple

from hassil.intents import RangeSlotList

from malgwi.core.errors import GrammarError
from malgwi.grammar.compiled_grammar import Grammar
from malgwi.grammar.lists import Lists, check_list_names, read_lists
from malgwi.grammar.semantic_parser import SemanticParse
from malgwi.grammar.substitution import substitute_rules
from malgwi.grammar.syntax import VOID, Alternation, Rule, Words
from malgwi.grammar.templates.converter import Nonterminal, TemplateConverter, find_context_keys
from malgwi.grammar.templates.filler_factory import FillerFactory
from malgwi.grammar.templates.fillers import Filler, list_number_readings
from malgwi.grammar.templates.interpreter import Interpreter
from malgwi.grammar.templates.node_pool import make_spoken_key
from malgwi.grammar.templates.priors import get_block_weight, get_intent_weight
from malgwi.grammar.templates.template_set import Block, SlotList, TemplateSet, add_lists
from malgwi.graph.replace import replace_nonterminals
from malgwi.graph.word_graph import WordGraph
from malgwi.text.tokens import join_tokens

MAX_NUMBER_READINGS = 64  # combinations of digits and words that `tokens` tries for one text

_PUNCTUATION = re.compile(r"[\W_]")
_NUMBER = re.compile(r"((?:(?<!\S)-)?[0-9]+(?:\.[0-9]+)?)")


class _Root(NamedTuple):
    """The part of a template grammar that does not depend on the entries of its lists."""

    graph: WordGraph
    labels: Mapping[Nonterminal, str]


class TemplateGrammar(Grammar):
    """`with_lists` reuses the root graph, and the fillers of the other lists."""

    def __init__(self, templates: TemplateSet, previous: TemplateGrammar | None = None) -> None:
        self._templates, self.name, self.skip_words = templates, templates.name, templates.skip_words
        self.has_slots = True  # sentences with one intent and equal slots are the same command
        self._root: _Root = previous._root if previous else _compile_root(templates)
        self._fillers: dict[Nonterminal, Filler | None] = {}
        factory = FillerFactory(templates)
        for nonterminal in self._root.labels:
            name = nonterminal.list_name
            if previous and previous._templates.lists.get(name) is templates.lists.get(name):
                self._fillers[nonterminal] = previous._fillers[nonterminal]
            else:
                self._fillers[nonterminal] = factory.get_filler(nonterminal)
        self._replaced = replace_nonterminals(
            self._root.graph,
            {
                self._root.labels[nonterminal]: filler.graph if filler else None
                for nonterminal, filler in self._fillers.items()
            },
        )
        self.graph = self._replaced.graph
        self.lists = {name: entries for name, entries in templates.lists.items() if isinstance(entries, tuple)}
        if not self.graph.words:
            raise GrammarError(
                f"{self.name}: every sentence needs a list that is empty. Fill it with --list NAME=FILE."
            )

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """One rule for each intent, with the lists filled in. Fixed slots and list values are not tagged."""
        converter = TemplateConverter(self._templates, adds_tags=True)
        rules = [
            Rule(intent, True, body, 1) for intent, (body, _) in _convert_intents(self._templates, converter).items()
        ]
        bodies = {
            rule.name: filler.expansion if (filler := self._fillers[nonterminal]) else VOID
            for nonterminal, rule in converter.nonterminals.items()
        }
        return tuple(substitute_rules(rules, bodies).rules)

    @cached_property
    def list_names(self) -> frozenset[str]:
        return frozenset(self._templates.lists)

    @property
    def phrases(self) -> tuple[str, ...]:
        return ()

    def with_lists(self, lists: Lists) -> Grammar:
        if not (entries := read_lists(lists)):
            return self
        check_list_names(entries, self.list_names, self.name)
        templates = add_lists(self._templates, entries)
        keeps_root = all(
            _get_list_signature(name, templates.lists[name]) == _get_list_signature(name, self._templates.lists[name])
            for name in entries
        )
        return TemplateGrammar(templates, self if keeps_root else None)

    def interpret(self, tokens: Sequence[str]) -> SemanticParse:
        """Home Assistant's intent and slot values for `format_text(tokens)`. Empty for an out-of-grammar sentence."""
        if (segments := self._format_segments(tokens)) is None:
            return SemanticParse()
        spoken_numbers = {written: spoken for written, spoken in segments if _NUMBER.fullmatch(written)}
        return self._interpreter.interpret_text(join_tokens(written for written, _ in segments), spoken_numbers)

    def format_text(self, tokens: Sequence[str]) -> str:
        """The text that hassil matches: spaced as in the template, with names as listed and numbers in digits."""
        segments = self._format_segments(tokens)
        return join_tokens(tokens if segments is None else (written for written, _ in segments))

    def tokens(self, text: str) -> Words | None:
        """The inverse of `format_text`. Spacing and case are ignored, and numbers may be in digits or in words."""
        parts = _NUMBER.split(text)  # numbers are at the odd indices
        language = self._templates.language
        readings = [
            [*map(join_tokens, list_number_readings(part, language)), part] if index % 2 else [part]
            for index, part in enumerate(parts)
        ]
        for reading in islice(product(*readings), MAX_NUMBER_READINGS):
            if tokens := self._match_key(_make_text_key("".join(reading))):
                return tokens
        return None

    def _match_key(self, key: str) -> Words | None:
        token_keys = self._token_keys
        segments = self._replaced.find_segments(
            len(key),
            lambda start, token: (start + len(token_keys[token]),) if key.startswith(token_keys[token], start) else (),
        )
        return tuple(token for segment in segments for token in segment.tokens) if segments else None

    @cached_property
    def _token_keys(self) -> dict[str, str]:
        return {token: _make_text_key(token) for token in self.graph.words}

    @cached_property
    def _interpreter(self) -> Interpreter:
        return Interpreter(self._templates)

    def _format_segments(self, tokens: Sequence[str]) -> list[tuple[str, str]] | None:
        """The written and the spoken form of each list entry and each other token."""
        if (segments := self._replaced.segment_tokens(tokens)) is None:
            return None
        forms: list[tuple[str, str]] = []
        for subgraph, words in segments:
            if subgraph is None:
                forms += zip(words, words, strict=True)
            else:
                filler = next(filler for filler in self._fillers.values() if filler and filler.graph is subgraph)
                forms.append((filler.format_text(words), join_tokens(words)))
        return forms


def _make_text_key(text: str) -> str:
    return _PUNCTUATION.sub("", make_spoken_key(text))


def _get_list_signature(name: str, slot_list: SlotList) -> object:
    """The properties of a list that the root graph depends on."""
    return isinstance(slot_list, RangeSlotList), find_context_keys(name, slot_list)


def _convert_intents(templates: TemplateSet, converter: TemplateConverter) -> dict[str, tuple[Alternation, float]]:
    """Return the expansion and the unnormalized prior of each intent."""
    blocks_by_intent: dict[str, list[Block]] = {}
    for block in templates.blocks:
        blocks_by_intent.setdefault(block.intent, []).append(block)
    return {
        intent: (
            Alternation([converter.convert_block(block) for block in blocks], list(map(get_block_weight, blocks))),
            get_intent_weight(blocks),
        )
        for intent, blocks in blocks_by_intent.items()
    }


def _compile_root(templates: TemplateSet) -> _Root:
    converter = TemplateConverter(templates)
    bodies, weights = zip(*_convert_intents(templates, converter).values(), strict=True)
    graph = Grammar([Rule("intents", True, Alternation(bodies, weights), 1)], templates.name).graph
    return _Root(graph, {nonterminal: rule.name for nonterminal, rule in converter.nonterminals.items()})
