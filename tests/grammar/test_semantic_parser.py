import csv
import json

import pytest
from word_graphs import compute_path_probabilities

from malgwi.grammar import SemanticParse, load_grammar, parse_grammar


@pytest.mark.parametrize(
    ("body", "sentence", "slots", "values"),
    [
        ("go (far away) {to}", "go far away", {"to": "far away"}, {"to": "far away"}),
        ("go far away {to}", "go far away", {"to": "away"}, {"to": "away"}),
        ("<room>에", "거실 ‿에", {"room": "거실"}, {"room": "living_room"}),
        ("(큰 <room>){room}에", "큰 거실 ‿에", {"room": "큰 거실"}, {"room": "living_room"}),
        (
            "(<room>에){place}",
            "거실 ‿에",
            {"room": "거실", "place": "거실에"},
            {"room": "living_room", "place": "거실에"},
        ),
        ("(<room>+){room}", "거실 방", {"room": ["거실", "방"]}, {"room": ["living_room", "방"]}),
        ("(a | b) {x}+", "a b a", {"x": ["a", "b", "a"]}, {"x": ["a", "b", "a"]}),
        ("(a | b)+ {x}", "a b a", {"x": "a b a"}, {"x": "a b a"}),
        ("<city>{from} <city>{to}", "seoul jeju", {"from": "seoul", "to": "jeju"}, {"from": "ICN", "to": "CJU"}),
        ("<city> <en.number>", "seoul two", {}, {}),
        ("go [fast] {speed=9}", "go", {}, {}),
        ("go (fast {speed=9} | <NULL> {speed=1})", "go", {"speed": ""}, {"speed": 1}),
        ('a {x="7"} {y = 007}', "a", {"x": "a", "y": "a"}, {"x": "7", "y": "007"}),
        ("(<number>원){price}", "오 ‿백 ‿원", {"price": "오백원"}, {"price": 500}),
        ("(<en.number> to <en.number>){x}", "two to six", {"x": "two to six"}, {"x": "two to six"}),
        ("play <GARBAGE>{song}", "play <GARBAGE>", {"song": "<GARBAGE>"}, {"song": "<GARBAGE>"}),
    ],
)
def test_slots_and_values(body, sentence, slots, values):
    rules = "<room> = 거실 {room=living_room} | 방 {room}; <city> = seoul {=ICN} | jeju {=CJU};"
    assert parse_grammar(f"public <a> = {body}; {rules}").interpret(sentence.split()) == SemanticParse(
        "a", slots, values
    )


def test_first_public_rule_has_priority_regardless_of_weights():
    grammar = parse_grammar("public <first> = /1/ x {a} | /99/ y; public <second> = x {b} | z;")
    assert grammar.interpret(["x"]) == SemanticParse("first", {"a": "x"}, {"a": "x"})
    assert grammar.interpret(["z"]).intent == "second"


@pytest.mark.parametrize("tokens", [[], ["go"], ["go", "on", "on"], ["stop"]])
def test_out_of_grammar_sentence_has_empty_parse(tokens):
    assert parse_grammar("public <a> = go {x} on;").interpret(tokens) == SemanticParse(None, {}, {})


def test_coffee_orders_parse_to_reference_slots(corpora):
    grammar = load_grammar(corpora / "coffee" / "orders.jsgf")
    with (corpora / "coffee" / "test.tsv").open() as table:
        orders = [json.loads(row["slots"]) for row in csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE)]
    assert len(orders) == 155
    for slots in orders:
        drink = " ".join(slots.get(name, "") for name in ("roast", "size", "numberOfShots", "coffeeDrink"))
        extras = " and ".join(slots[name] for name in ("sugarAmount", "milkAmount") if name in slots)
        tokens = f"i'd like a {drink} {extras and 'with'} {extras}".split()
        assert grammar.interpret(tokens) == SemanticParse("order", slots, slots)
        assert len(compute_path_probabilities(grammar.graph, tokens)) == 1


@pytest.mark.parametrize(
    ("rules", "sentence", "slots"),
    [
        ("<a> = tea [and <a> {rest}];", "tea", {}),
        ("<a> = tea [and <a> {rest}];", "tea and tea and tea", {"rest": "tea and tea"}),
        ("<a> = (x | y) {item} [<a> {rest}];", "x y y", {"item": ["x", "y", "y"], "rest": "y y"}),
        (
            "<a> = go <b> {all} now; <b> = x [<c> {c}]; <c> = y [<b> {b}];",
            "go x y x now",
            {"all": "x y x", "c": "y x", "b": "x"},
        ),
    ],
)
def test_tag_on_a_right_recursion_covers_the_rest_of_the_rule(rules, sentence, slots):
    grammar = parse_grammar(f"public {rules}")
    assert grammar.interpret(sentence.split()).slots == slots
    assert len(compute_path_probabilities(grammar.graph, sentence.split())) == 1
