"""Grammars survive pickling, which multiprocessing needs."""

import pickle
import random

import pytest
from grammar_sampling import sample_sentence

from malgwi.grammar import load_grammar, parse_grammar
from malgwi.grammar.builtin_rules import BUILTIN_RULE_NAMES

BODIES = [
    *(f"<ko.{name}> {{n}}" for name in BUILTIN_RULE_NAMES),
    "<date:2030-01-31> {n} <ordinal> {m}",
    "<number:-1.5-2.5> {n}",
    "<digits:100> {n}",
    "tea [and <a> {rest}] | <VOID> | go <NULL> {speed=1}",
    "(거실 | 침대){room}을/를 <GARBAGE>",
    "[x " * 500 + "]" * 500,  # pickle is recursive, and overflows the stack before MAX_NESTING
]


@pytest.mark.parametrize("body", BODIES, ids=lambda body: body[:30])
def test_unpickled_grammar_gives_equal_parses(body):
    grammar, rng = parse_grammar(f"public <a> = {body};"), random.Random(7)
    sentences = [sample_sentence(grammar.graph, rng) for _ in range(10)]
    expected = [grammar.interpret(tokens) for tokens in sentences]
    restored = pickle.loads(pickle.dumps(grammar))
    assert [restored.interpret(tokens) for tokens in sentences] == expected


def test_unpickled_phrase_list_keeps_its_text():
    restored = pickle.loads(pickle.dumps(load_grammar(["Lights on!"])))
    assert restored.format_text(restored.tokens("lights on")) == "Lights on!"
