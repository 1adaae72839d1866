"""Phrase lists, JSGF and Home Assistant's templates: compilation to word graphs, and semantic parsing of sentences."""

from malgwi.grammar.compiled_grammar import Grammar
from malgwi.grammar.lists import Lists
from malgwi.grammar.loader import GrammarSource, load_grammar, parse_grammar
from malgwi.grammar.semantic_parser import SemanticParse

__all__ = ["Grammar", "GrammarSource", "Lists", "SemanticParse", "load_grammar", "parse_grammar"]
