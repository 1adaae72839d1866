"""Fillers: the word graph of one list, and the conversion of its tokens to text that hassil matches."""

import math
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache, partial

from hassil.intents import RangeFractionType, RangeSlotList

from malgwi.grammar.builtin_rules import expand_builtin_rule
from malgwi.grammar.compiled_grammar import Grammar
from malgwi.grammar.lists import Entries
from malgwi.grammar.minimize import minimize_graph
from malgwi.grammar.numerals import KOREAN_COUNT, MAX_NUMBER
from malgwi.grammar.syntax import NULL, Alternation, Concatenation, Expansion, Rule, Tag, Tagged, Words
from malgwi.grammar.templates.expressions import TemplateError
from malgwi.graph.word_graph import GARBAGE, WordGraph
from malgwi.text.normalization import split_words
from malgwi.text.tokens import join_tokens

MAX_RANGE_STEPS = 2_000  # values of a range whose step is not 1
FRACTION_PROB = 0.2  # of a fraction after the integer, in a range that has fractions

_MINUS_WORDS = {"en": ("minus", "negative"), "ko": ("영하", "마이너스")}
_POINT_WORDS = {"en": "point", "ko": "점"}
_HALF_WORDS: dict[str, list[Words]] = {"en": [("and", "a", "half")], "ko": []}


@dataclass(frozen=True, eq=False)
class Filler:
    graph: WordGraph
    expansion: Expansion  # the same language as an AST
    format_text: Callable[[Words], str]


def build_text_filler(entries: Entries, prefix: str, suffix: str) -> Filler | None:
    """Entries are equally probable. Returns None if there are none."""
    texts: dict[Words, str] = {}
    for entry in entries:
        text = prefix + entry.text + suffix
        texts.setdefault(entry.tokens if text == entry.text else tuple(split_words(text)), text)
    return Filler(_build_prefix_tree(texts), Alternation(list(texts)), texts.__getitem__) if texts else None


def build_wildcard_filler(prefix: str, suffix: str) -> Filler:
    graph = WordGraph.from_arcs([GARBAGE], [(0, 1, 0, 0.0)], [-math.inf, 0.0])
    return Filler(graph, (GARBAGE,), partial(_format_wildcard, prefix, suffix))


def build_range_filler(
    numbers: RangeSlotList, language: str, has_native_numerals: bool, prefix: str, suffix: str
) -> Filler:
    """Numbers are written in digits, since hassil reads only some of their spoken forms."""
    integers = range(numbers.start, numbers.stop + 1, numbers.step)
    prefix_words = tuple(split_words(prefix))
    grammar = _compile_range(integers, numbers.fraction_type, language, has_native_numerals, prefix_words)
    format_number = partial(_format_number, grammar, prefix, suffix)
    # A filler is found by the identity of its graph, and the cached graph also serves other affixes.
    return Filler(copy(grammar.graph), grammar.rules[0].body, format_number if numbers.digits else join_tokens)


def list_number_readings(digits: str, language: str) -> list[Words]:
    """Spoken forms of a signed decimal number, as the range fillers have them. Empty if it has none."""
    whole, _, fraction = digits.removeprefix("-").partition(".")
    if language not in _POINT_WORDS or len(whole) > len(str(MAX_NUMBER)) or int(whole) > MAX_NUMBER or fraction[1:]:
        return []
    sign = _MINUS_WORDS[language][:1] if digits.startswith("-") else NULL
    ending = (_POINT_WORDS[language], *_read_integer(int(fraction), language)) if fraction else NULL
    return [sign + _read_integer(int(whole), language) + ending]


def _read_integer(number: int, language: str) -> Words:
    graph = Grammar([Rule("", True, _expand_integers(range(number, number + 1), language), 1)], "a number").graph
    labels, _ = max(graph.enumerate_sentences(lambda _: True) or [], key=lambda sentence: sentence[1])
    return tuple(graph.words[label] for label in labels)


def _build_prefix_tree(sentences: Iterable[Words]) -> WordGraph:
    """The minimal deterministic graph of distinct, equally probable `sentences`."""
    word_ids: dict[str, int] = {}
    children: dict[tuple[int, int], int] = {}  # (state, word) -> state
    counts, final_states = [0], []
    for tokens in sentences:
        state = 0
        counts[0] += 1
        for token in tokens:
            state = children.setdefault((state, word_ids.setdefault(token, len(word_ids))), len(counts))
            if state == len(counts):
                counts.append(0)
            counts[state] += 1
        final_states.append(state)
    final = [-math.inf] * len(counts)
    for state in final_states:
        final[state] = -math.log(counts[state])
    arcs = [(state, child, word, math.log(counts[child] / counts[state])) for (state, word), child in children.items()]
    return minimize_graph(WordGraph.from_arcs(list(word_ids), arcs, final))


@lru_cache(maxsize=64)
def _compile_range(
    integers: range, fraction_type: RangeFractionType | None, language: str, has_native_numerals: bool, prefix: Words
) -> Grammar:
    """A grammar with the slots "sign", "whole" and "tenths"."""
    if language not in _POINT_WORDS:
        raise TemplateError(f'numbers are built in for "en" and "ko", not for "{language}"')
    if max(-integers[0], integers[-1]) > MAX_NUMBER:
        raise TemplateError(f"a range must lie within ±{MAX_NUMBER:,}")
    if integers.step > 1 and len(integers) > MAX_RANGE_STEPS:
        raise TemplateError(f"a range with a step may have at most {MAX_RANGE_STEPS:,} values")
    negatives = range(integers.start, min(integers.stop, 0), integers.step)
    options: list[Expansion] = []
    if non_negatives := integers[len(negatives) :]:
        whole = Tagged(_expand_integers(non_negatives, language, has_native_numerals), Tag("whole", None))
        options.append(Concatenation([whole, _expand_fraction(fraction_type, language)]))
    if negatives:
        sign = Tagged(Alternation([(word,) for word in _MINUS_WORDS[language]]), Tag("sign", "-"))
        magnitudes = range(-negatives[-1], 1 - negatives[0], integers.step)
        options.append(Concatenation([sign, Tagged(_expand_integers(magnitudes, language), Tag("whole", None))]))
        if fraction_type and integers.step == 1:  # hassil adds fractions upward: -3 gives -2.5
            whole = Tagged(_expand_integers(range(magnitudes[0] - 1, magnitudes[-1]), language), Tag("whole", None))
            options.append(Concatenation([sign, whole, _expand_fraction(fraction_type, language).options[0]]))
    return Grammar([Rule("", True, Concatenation([prefix, Alternation(options)]), 1)], "a range")


def _expand_integers(integers: range, language: str, has_native_numerals: bool = False) -> Expansion:
    options = []
    for block in [integers] if integers.step == 1 else [range(number, number + 1) for number in integers]:
        options.append(expand_builtin_rule(f"number:{block[0]}-{block[-1]}", language))
        low, high = max(block[0], 1), min(block[-1], KOREAN_COUNT.max_number)
        if has_native_numerals and low <= high:
            options.append(expand_builtin_rule(f"count:{low}-{high}", language))
    return Alternation([option for option in options if option])


def _expand_fraction(fraction_type: RangeFractionType | None, language: str) -> Alternation:
    """The first option is a fraction, and the second is none."""
    options: list[Expansion] = [
        Tagged(words, Tag("tenths", tenths))
        for tenths in (round(10 * fraction) for fraction in RangeFractionType.get_fractions(fraction_type))
        for words in [
            (_POINT_WORDS[language], *_read_integer(tenths, language)),
            *_HALF_WORDS[language] * (tenths == 5),
        ]
    ]
    return Alternation([Alternation(options), NULL], [FRACTION_PROB, 1 - FRACTION_PROB])


def _format_wildcard(prefix: str, suffix: str, tokens: Sequence[str]) -> str:
    return prefix + join_tokens(tokens) + suffix


def _format_number(grammar: Grammar, prefix: str, suffix: str, tokens: Sequence[str]) -> str:
    values = grammar.interpret(tokens).values
    fraction = f".{values['tenths']}" if "tenths" in values else ""
    return f"{prefix}{values.get('sign', '')}{values['whole']}{fraction}{suffix}"
