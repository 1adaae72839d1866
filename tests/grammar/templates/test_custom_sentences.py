"""The template syntax, merging of files, and errors in custom sentences."""

import pickle
import re

import hassil
import pytest
import yaml
from hassil.sample import sample_expression
from word_graphs import enumerate_sentences, enumerate_word_paths

from malgwi.core.errors import GrammarError
from malgwi.dialog.slots import build_slot_grammar
from malgwi.grammar import load_grammar
from malgwi.grammar.loader import read_grammar
from malgwi.graph.word_graph import GARBAGE


def dump_document(*sentences, block=None, **fields):
    data = [{"sentences": list(sentences), **(block or {})}]
    return yaml.safe_dump({"intents": {"Test": {"data": data}}, **fields}, allow_unicode=True)


def compile_templates(*sentences, **fields):
    return read_grammar(dump_document(*sentences, **fields), "test.yaml")


def list_texts(grammar):
    return {grammar.format_text(tokens) for tokens, _ in enumerate_word_paths(grammar.graph)}


def parse_values(grammar, text):
    tokens = grammar.tokens(text)
    return tokens and grammar.interpret(tokens).values


@pytest.mark.parametrize(
    "template",
    [
        "turn (on|off) [the] light[s]",
        "[un]lock[ed] [the ]door[ now]",
        "(red;green;[very] blue) lamp",
        "<thing>[s] here",
        "a(b c|d)e(f|[g] h [i] j)k",
        "(조명|불)[을] 켜[줘]",
    ],
)
def test_sentences_equal_those_that_hassil_generates(template):
    rules = {"thing": "[the] (big cup|plate)"}
    expected = sample_expression(
        hassil.parse_sentence(template).expression,
        expansion_rules={name: hassil.parse_sentence(body) for name, body in rules.items()},
    )
    probabilities = enumerate_sentences(compile_templates(template, expansion_rules=rules).graph)
    assert set(probabilities) == {" ".join(text.split()) for text in expected}
    assert sum(probabilities.values()) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{who}'s room", {"Dr. Ann's room"}),
        ("un{who}", {"unDr. Ann"}),
        ("{2..3:n}( |-)hour timer", {"2 hour timer", "3 hour timer"}),
        ("{2..2:n}-hour timer", {"2-hour timer"}),
        ("{2..2:n}[[ ]%| percent]", {"2", "2 percent"}),
        ("{2..2:h}:{30..30:m}", {"2:30"}),
        ("is it on?", {"is it on"}),
    ],
)
def test_text_attached_to_a_list_is_written_so_that_it_matches(template, expected):
    grammar = compile_templates(template, lists={"who": {"values": ["Dr. Ann"]}})
    assert list_texts(grammar) == expected
    assert {grammar.interpret(tokens).intent for tokens, _ in enumerate_word_paths(grammar.graph)} == {"Test"}


@pytest.mark.parametrize("language", ["en", "ko"])
@pytest.mark.parametrize(
    "bounds",
    [
        {"from": 0, "to": 120},
        {"from": -10, "to": 35, "step": 15},
        {"from": -3, "to": 2, "fractions": "halves"},
        {"from": 19, "to": 20, "fractions": "tenths"},
    ],
)
def test_range_has_exactly_the_numbers_of_hassil(bounds, language):
    document = dump_document("{n}", language=language, lists={"n": {"range": bounds}})
    grammar = read_grammar(document, "test.yaml")
    expected = set(hassil.Intents.from_dict(yaml.safe_load(document)).slot_lists["n"].get_numbers())
    assert {grammar.interpret(tokens).values["n"] for tokens, _ in enumerate_word_paths(grammar.graph)} == expected


def test_range_keeps_the_spoken_words_as_the_slot_and_applies_its_multiplier():
    grammar = compile_templates("by {n:step}", lists={"n": {"range": {"from": -30, "to": 30, "multiplier": 0.5}}})
    parse = grammar.interpret(["by", "minus", "twenty", "one"])
    assert (parse.slots, parse.values) == ({"step": "minus twenty one"}, {"step": -10.5})


def test_context_selects_entries_and_fills_slots():
    values = [
        {"in": "lamp[s]", "out": 7, "context": {"domain": "light", "kind": "desk"}},
        {"in": "strip", "context": {"domain": "light", "kind": "hidden"}},
        {"in": "door", "context": {"domain": "lock"}},
    ]
    block = {
        "requires_context": {"domain": {"value": "light", "slot": True}},
        "excludes_context": {"kind": "hidden"},
        "slots": {"level": 10},
    }
    grammar = compile_templates("dim {thing}", block=block, lists={"thing": {"values": values}})
    assert list_texts(grammar) == {"dim lamp", "dim lamps"}
    assert parse_values(grammar, "dim lamps") == {"thing": 7, "level": 10, "domain": "light"}


def test_replaced_list_may_introduce_context():
    grammar = compile_templates(
        "dim {x}", block={"requires_context": {"domain": "light"}}, lists={"x": {"values": ["a"]}}
    )
    entries = [{"in": "lamp", "context": {"domain": "light"}}, {"in": "door", "context": {"domain": "lock"}}]
    assert list_texts(grammar.with_lists({"x": entries})) == {"dim lamp"}


def test_local_lists_and_rules_shadow_global_ones():
    block = {"lists": {"x": {"values": ["inner"]}}, "expansion_rules": {"r": "local"}}
    grammar = compile_templates(
        "<r> {x}", block=block, lists={"x": {"values": ["outer"]}}, expansion_rules={"r": "global"}
    )
    assert list_texts(grammar) == {"local inner"}
    assert parse_values(grammar, "local inner") == {"x": "inner"}


def test_wildcard_is_garbage_until_a_list_replaces_it():
    grammar = compile_templates("buy {item} now", lists={"item": {"wildcard": True}})
    assert grammar.interpret(["buy", GARBAGE, "now"]).values == {"item": GARBAGE}
    assert list_texts(grammar.with_lists({"item": ["milk"]})) == {"buy milk now"}


def test_wildcard_token_that_carries_a_transcript_fills_the_slot():
    class TranscribedGarbage(str):
        def __eq__(self, other):
            return other == GARBAGE

    grammar = compile_templates("buy {item} now", lists={"item": {"wildcard": True}})
    tokens = ["buy", TranscribedGarbage("oat milk"), "now"]
    assert (grammar.format_text(tokens), grammar.interpret(tokens).values) == ("buy oat milk now", {"item": "oat milk"})


def test_list_is_shared_by_templates_with_the_same_continuation():
    names = [f"name{index}" for index in range(300)]
    grammar = compile_templates(
        *(f"verb{index} {{name}} now" for index in range(50)), lists={"name": {"values": names}}
    )
    assert len(grammar.graph.source) < 2 * len(names)


def test_replacing_a_list_does_not_compile_the_templates_again(monkeypatch):
    grammar = compile_templates("call {name}", "stop")
    monkeypatch.setattr("malgwi.grammar.compiled_grammar.build_automaton", None)
    assert list_texts(grammar.with_lists({"name": ["ann"]})) == {"call ann", "stop"}
    assert list_texts(grammar) == {"stop"}


def test_oversized_expansion_is_refused_before_it_is_allocated():
    grammar = compile_templates(*(f"verb{index} {{name}} end{index}" for index in range(600)), "stop")
    with pytest.raises(GrammarError, match="over 1,000,000 arcs"):
        grammar.with_lists({"name": [f"name{index}" for index in range(2_000)]})


def test_grammar_survives_pickling():
    grammar = compile_templates("call {name} at {1..12:hour}", "say {x}", lists={"x": {"wildcard": True}})
    assert parse_values(grammar, f"say {GARBAGE}") == {"x": GARBAGE}  # fills the caches
    restored = pickle.loads(pickle.dumps(grammar)).with_lists({"name": ["Dr. Ann"]})
    assert parse_values(pickle.loads(pickle.dumps(restored)), "call dr ann at two") == {"name": "Dr. Ann", "hour": 2}


def test_dialog_finds_the_fillers_of_a_slot():
    grammar = compile_templates("call {name} now", lists={"name": {"values": ["ann", "bo"]}})
    assert [rule.name for rule in grammar.rules] == ["Test"]
    assert set(enumerate_sentences(build_slot_grammar(grammar, "name").graph)) == {"ann", "bo"}


def test_directory_merges_the_files_of_one_language(tmp_path):
    for language, name, document in [
        ("en", "a", dump_document("paint it {color}", language="en-GB", lists={"color": {"values": ["red"]}})),
        ("en", "b", "language: en\nlists: {color: {values: [blue]}}"),
        ("ko", "a", dump_document("안녕", language="ko")),
    ]:
        (tmp_path / language).mkdir(exist_ok=True)
        (tmp_path / language / f"{name}.yaml").write_text(document, "utf-8")
    assert list_texts(load_grammar(tmp_path, language="en")) == {"paint it red", "paint it blue"}
    assert list_texts(load_grammar(tmp_path, language="ko")) == {"안녕"}
    with pytest.raises(GrammarError, match=r'a\.yaml: these sentences are in the language "ko", not "en"'):
        load_grammar(tmp_path / "ko/a.yaml", language="en")


def test_custom_sentence_uses_builtin_rules_and_has_priority(tmp_path):
    (path := tmp_path / "custom.yaml").write_text(dump_document("<what_is> the time"), "utf-8")
    grammar = load_grammar((path, "assist"))
    assert grammar.interpret(["what", "is", "the", "time"]).intent == "Test"
    assert grammar.interpret(["what", "time", "is", "it"]).intent == "HassGetCurrentTime"


ALIAS_BOMB = "lists:\n  a0: &a0 [x, x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
DOUBLING_RULES = {"r0": "word", **{f"r{n + 1}": f"<r{n}> <r{n}>" for n in range(40)}}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (dump_document("turn (on"), 'test.yaml, intent Test: "(" is not closed'),
        (dump_document("turn on]"), 'intent Test: "]" has no opening bracket'),
        (dump_document("turn {} on"), "intent Test: invalid template syntax"),
        (dump_document("<missing> on"), "intent Test: the rule <missing> is not defined"),
        (dump_document("{missing} on"), "intent Test: the list {missing} is not defined"),
        (dump_document("<r>", expansion_rules={"r": "a [<r>]"}), "intent Test: the rule <r> refers to itself"),
        (dump_document("(a;b;c;d;e;f;g)"), "intent Test: a permutation may have at most 6 items"),
        (dump_document("[a]" * 20), "intent Test: parts with no space between them have over 10,000"),
        (dump_document("(" * 70 + "a" + ")" * 70), "nested over 60 levels"),
        (dump_document("<r40>", expansion_rules=DOUBLING_RULES), "has over 100,000 characters"),
        (dump_document(True), "intent Test: expected a template, not True"),
        (dump_document("call {name}"), "every sentence needs a list that is empty"),
        (dump_document("{n}", lists={"n": {"range": {"from": 5, "to": 1}}}), 'list "n": a range needs integers'),
        (dump_document("{n}", lists={"n": {"range": {"from": 0, "to": 10**30}}}), 'list "n": a range must lie within'),
        (dump_document("{n}", lists={"n": ["a"]}), 'list "n": expected a mapping with "values"'),
        ("lists: {n: {values: [on]}}", 'list "n": expected text'),
        ("lists: {n: {values: [{in: a, out: 2020-01-01}]}}", "not valid JSON data"),
        ("lists: {n: {values: [a]}}", 'there are no "intents"'),
        ("intents: {Test: {sentences: [a]}}", 'intent Test: "data" is missing'),
        ("intents: {Test: {data: [{sentences: a}]}}", 'intent Test: "sentences" must be a list'),
        ("intents:\n  Test:\n    - [the] light\n", "test.yaml, line 3: invalid YAML"),
        ("intents: !!python/name:builtins.len", "invalid YAML: could not determine a constructor"),
        ("- a phrase", "expected Home Assistant sentences"),
        (ALIAS_BOMB, "at most 1,000,000 nodes"),
        ("lists: &a [*a]", "at most 1,000,000 nodes"),
        ("lists: " + "[" * 100, "50 levels of nesting"),
    ],
    ids=lambda value: value[:30],
)
def test_error_names_the_file_and_the_cause(document, message):
    with pytest.raises(GrammarError, match=re.escape(message)) as error:
        read_grammar(document, "test.yaml")
    assert str(error.value).startswith("test.yaml")
