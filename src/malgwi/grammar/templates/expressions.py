"""Parses templates with hassil, and checks their rule references and size."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hassil.expression import Alternative, Expression, Group, Permutation, RuleReference, Sentence, TextChunk
from hassil.parse_expression import parse_sentence
from hassil.parser import ParseError

from malgwi.core.errors import GrammarError

MAX_TEMPLATE_CHARACTERS = 10_000
MAX_INLINED_CHARACTERS = 100_000  # of a template with its rules inlined
MAX_NESTING = 60  # levels of groups and rule references in one template
MAX_PERMUTATION_ITEMS = 6

_BRACKET_PAIRS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_ESCAPE = re.compile(r"\\.")
# hassil removes these from its input, so a template that kept them could not match
_SENTENCE_PUNCTUATION = re.compile(r"[?!,]+(?=\s|$)")


class TemplateError(Exception):
    """A template cannot be used. The caller adds its location to the message."""


class _PicklableSentence(Sentence):
    """Pickled as its text, since hassil keeps a `re.Match` for each inline range."""

    def __reduce__(self) -> tuple[object, ...]:
        return parse_template, (self.text, "a pickled template")


def parse_template(text: object, location: str) -> Sentence:
    if not isinstance(text, str):
        raise GrammarError(f"{location}: expected a template, not {text!r:.60}. Put it in double quotes.")
    try:
        if len(text) > MAX_TEMPLATE_CHARACTERS:
            raise TemplateError(f"a template may have at most {MAX_TEMPLATE_CHARACTERS:,} characters")
        if not text.strip():
            raise TemplateError("the template is empty")
        _check_brackets(text)
        try:
            sentence = parse_sentence(text)
        except ParseError, AssertionError, ValueError:
            raise TemplateError("invalid template syntax, such as empty brackets") from None
        for node in iter_nodes(sentence.expression):
            if isinstance(node, TextChunk):
                node.text = _SENTENCE_PUNCTUATION.sub("", node.text)
            elif isinstance(node, Permutation) and len(node.items) > MAX_PERMUTATION_ITEMS:
                raise TemplateError(f"a permutation may have at most {MAX_PERMUTATION_ITEMS} items")
    except TemplateError as cause:
        raise make_template_error(location, text, cause) from None
    return _PicklableSentence(sentence.expression, text)


def make_template_error(location: str, text: str | None, cause: Exception) -> GrammarError:
    return GrammarError(f"{location}: {cause}, in {(text or '')[:100]!r}.")


def iter_nodes(expression: Expression) -> Iterator[Expression]:
    """Yield `expression` and its descendants, without following rule references."""
    pending = [expression]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Group):
            pending += node.items


class ExpressionSize(NamedTuple):
    """The size of an expression with its rules inlined."""

    height: int
    character_count: int
    sentence_count: float  # a list counts as one


class RuleScope:
    """The expansion rules that a template may refer to."""

    def __init__(self, rules: Mapping[str, Sentence]) -> None:
        self.rules = rules
        self._sizes: dict[str, ExpressionSize | None] = {}  # None while a rule is being measured

    def measure_expression(self, expression: Expression, depth: int = 0) -> ExpressionSize:
        """Raises TemplateError for an undefined or recursive rule, or if a size limit is exceeded."""
        size = ExpressionSize(0, 1 + len(expression.text) if isinstance(expression, TextChunk) else 1, 1.0)
        if isinstance(expression, RuleReference) and depth <= MAX_NESTING:
            size = self._measure_rule(expression.rule_name, depth)
        elif isinstance(expression, Group) and expression.items and depth <= MAX_NESTING:
            sizes = [self.measure_expression(item, depth + 1) for item in expression.items]
            heights, character_counts, counts = zip(*sizes, strict=True)
            order_count = math.factorial(len(counts)) if isinstance(expression, Permutation) else 1
            count = sum(counts) if isinstance(expression, Alternative) else order_count * math.prod(counts)
            size = ExpressionSize(1 + max(heights), sum(character_counts), count)
        if depth + size.height > MAX_NESTING:
            raise TemplateError(f"groups and rules are nested over {MAX_NESTING} levels deep")
        if size.character_count > MAX_INLINED_CHARACTERS:
            raise TemplateError(f"with its rules inlined, the template has over {MAX_INLINED_CHARACTERS:,} characters")
        return size

    def _measure_rule(self, name: str, depth: int) -> ExpressionSize:
        if name not in self.rules:
            raise TemplateError(f'the rule <{name}> is not defined under "expansion_rules"')
        if name not in self._sizes:
            self._sizes[name] = None
            self._sizes[name] = self.measure_expression(self.rules[name].expression, depth)
        if (size := self._sizes[name]) is None:
            raise TemplateError(f"the rule <{name}> refers to itself")
        return size


def _check_brackets(text: str) -> None:
    open_brackets: list[str] = []
    for character in _ESCAPE.sub("", text):
        if character in _BRACKET_PAIRS:
            open_brackets.append(character)
            if len(open_brackets) > MAX_NESTING:
                raise TemplateError(f"groups are nested over {MAX_NESTING} levels deep")
        elif character in ")]}>":
            if not open_brackets:
                raise TemplateError(f'"{character}" has no opening bracket')
            if _BRACKET_PAIRS[open_brackets[-1]] != character:
                break
            open_brackets.pop()
    if open_brackets:
        raise TemplateError(f'"{open_brackets[-1]}" is not closed')
