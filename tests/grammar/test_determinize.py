"""The topology and weights of compiled grammar graphs."""

import numpy as np
import pytest
from word_graphs import compute_path_probabilities, enumerate_sentences

from malgwi.core.errors import GrammarError
from malgwi.grammar import automaton, load_grammar, parse_grammar

NAMES = " | ".join(f"first{index % 500} last{index}" for index in range(10_000))


def compile_graph(body, rules=""):
    return parse_grammar(f"public <main> = {body}; {rules}").graph


def test_repetition_stays_inside_its_alternative():
    assert enumerate_sentences(compile_graph("(a+ | b)"), 3) == pytest.approx(
        {"a": 1 / 4, "a a": 1 / 8, "a a a": 1 / 16, "b": 1 / 2}
    )


def test_large_slot_does_not_reduce_probability_of_other_intent():
    grammar = parse_grammar(
        f"public <call> = call [my] [friend] <name>{{who}}; public <off> = call off; <name> = {NAMES};"
    )
    assert compute_path_probabilities(grammar.graph, ["call", "off"]) == pytest.approx([1 / 2])
    assert compute_path_probabilities(grammar.graph, ["call", "my", "first7", "last507"]) == pytest.approx(
        [1 / 80_000], rel=1e-4
    )
    assert len(grammar.graph.word) < 10_520  # the names are not copied after each optional word
    assert grammar.interpret(["call", "first7", "last507"]).slots == {"who": "first7 last507"}


def test_prefixes_and_suffixes_are_shared():
    graph = load_grammar([f"turn {state} the {room} light" for state in ("on", "off") for room in "abc"]).graph
    assert (len(graph.final), len(graph.word)) == (6, 8)


def test_equivalent_loops_are_merged():
    graph = compile_graph("x (a b)* | y (a b)*")
    assert (len(graph.final), len(graph.word)) == (3, 4)


def test_void_and_zero_weight_alternatives_are_removed():
    graph = compile_graph("/3/ a | /0/ b | /9/ c <VOID> | /1/ d | /9/ e <endless>", "<endless> = f <endless>;")
    assert enumerate_sentences(graph) == pytest.approx({"a": 3 / 4, "d": 1 / 4})
    assert sorted(graph.words) == ["a", "d"]


def test_loops_with_diverging_weights_keep_one_path_per_sentence():
    graph = compile_graph("a+ x | (a | b | c)+ y")
    assert len(graph.final) < 6
    assert len(compute_path_probabilities(graph, "aaaaaaax")) == len(compute_path_probabilities(graph, "aaaaaaay")) == 1


def test_a_grammar_whose_deterministic_graph_is_exponential_stays_small():
    graph = compile_graph("(a | b)* a" + " (a | b)" * 40)
    assert len(graph.final) < 100
    assert compute_path_probabilities(graph, "ba" + "b" * 40)
    assert not compute_path_probabilities(graph, "ab" + "b" * 40)


def test_deep_nesting_does_not_overflow_the_stack():
    chain = "".join(f"<r{index}> = w <r{index + 1}>;" for index in range(1500)) + "<r1500> = end;"
    grammar = parse_grammar(f"public <main> = {'(' * 1500}<r0>{') {all}' * 1500}; {chain}")
    tokens = ["w"] * 1500 + ["end"]
    assert np.isfinite(grammar.graph.final).sum() == 1
    assert grammar.interpret(tokens).slots == {"all": " ".join(tokens)}


@pytest.mark.parametrize("limit_name", ["MAX_NODES", "MAX_ARCS"])
def test_exponential_rule_expansion_is_rejected(monkeypatch, limit_name):
    monkeypatch.setattr(automaton, limit_name, 1000)
    doubling_rules = "".join(f"<r{level}> = <r{level + 1}> <r{level + 1}>;" for level in range(60))
    with pytest.raises(GrammarError, match=r"too large.*1,000"):
        compile_graph("<r0>", doubling_rules + "<r60> = ha;")


@pytest.mark.parametrize("option", ["(a{0} b) {{={0}}}", "a{0} b {{={0}}}", "a{0} [b] {{={0}}}"])
def test_a_long_list_with_tags_or_options_can_repeat(option):
    grammar = parse_grammar(f"public <main> = ({'|'.join(map(option.format, range(3000)))}) {{id}}+;")
    assert len(grammar.graph.word) < 3010
    assert grammar.interpret(["a7", "b", "a2999", "b"]).values == {"id": [7, 2999]}
