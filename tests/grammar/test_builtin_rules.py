import random

import pytest
from word_graphs import compute_path_probabilities, enumerate_word_paths

from malgwi.core.errors import GrammarError
from malgwi.grammar import parse_grammar
from malgwi.text.tokens import ATTACH_PREFIX, join_tokens


def compile_builtin_rule(rule):
    return parse_grammar(f"public <a> = <{rule}> {{n}};")


def enumerate_values(rule):
    grammar = compile_builtin_rule(rule)
    return {
        join_tokens(tokens): grammar.interpret(tokens).values["n"] for tokens, _ in enumerate_word_paths(grammar.graph)
    }


def split_syllable_tokens(text):
    return [ATTACH_PREFIX * bool(index) + syllable for word in text.split() for index, syllable in enumerate(word)]


def spell_sino_korean(number):
    """Reference implementation: verbalizes `number` one digit position at a time."""
    groups = []
    for group, unit in zip((number // 10**8, number // 10**4 % 10**4, number % 10**4), ("억", "만", ""), strict=True):
        digit_units = zip(map(int, f"{group:04}"), ("천", "백", "십", ""), strict=True)
        text = "".join(
            ("" if digit == 1 and digit_unit else "영일이삼사오육칠팔구"[digit]) + digit_unit
            for digit, digit_unit in digit_units
            if digit
        )
        groups += [text + unit] if text else []
    return " ".join(groups) or "영"


def test_english_numbers():
    grammar = compile_builtin_rule("number")
    for text, value in {
        "zero": 0,
        "twenty three": 23,
        "a hundred and five": 105,
        "one hundred ten": 110,
        "fifteen hundred": 1500,
        "twenty five hundred and ten": 2510,
        "a hundred thousand": 100_000,
        "two million and one": 2_000_001,
        "nine hundred twelve billion forty million six hundred five thousand eleven": 912_040_605_011,
    }.items():
        assert grammar.interpret(text.split()).values == {"n": value}
        assert len(compute_path_probabilities(grammar.graph, text.split())) == 1
    for text in ["two three", "twenty ten", "twenty and one", "one hundred zero", "one thousand two million"]:
        assert not compute_path_probabilities(grammar.graph, text.split())
    # small numbers keep a usable probability despite the large range
    assert compute_path_probabilities(grammar.graph, ["two"])[0] > 1e-3


def test_sino_korean_numbers():
    grammar, rng = compile_builtin_rule("ko.number"), random.Random(1)
    large_numbers = [int("".join(rng.choices("000112789", k=rng.randint(3, 12)))) for _ in range(60)]
    for number in [0, 10, 23, 110, 10**8, 10**12 - 1, *large_numbers]:
        tokens = split_syllable_tokens(spell_sino_korean(number))
        parse = grammar.interpret(tokens)
        assert (parse.slots, parse.values) == ({"n": spell_sino_korean(number)}, {"n": number})
        assert len(compute_path_probabilities(grammar.graph, tokens)) == 1
    assert grammar.interpret(split_syllable_tokens("만 오천")).values == {"n": 15_000}
    assert grammar.interpret(split_syllable_tokens("일십")).intent is None


@pytest.mark.parametrize("rule", ["en.number", "en.ordinal", "ko.number"])
@pytest.mark.parametrize(("low", "high"), [(7, 7), (1, 60), (19, 21), (95, 312), (999, 1203), (19_990, 20_011)])
def test_range_contains_exactly_its_numbers(rule, low, high):
    assert set(enumerate_values(f"{rule}:{low}-{high}").values()) == set(range(low, high + 1))


@pytest.mark.parametrize(
    ("rule", "expected_count", "expected_subset"),
    [
        ("ko.native", 99, {"하나": 1, "열": 10, "열둘": 12, "스물": 20, "아흔아홉": 99}),
        ("ko.count", 99, {"한": 1, "두": 2, "다섯": 5, "열네": 14, "스무": 20, "스물세": 23}),
        ("ko.ordinal:1-11", 11, {"첫 번째": 1, "두 번째": 2, "열한 번째": 11}),
        ("ko.ordinal:1", 1, {"첫 번째": 1}),
        ("ko.month", 12, {"유월": 6, "시월": 10, "십이월": 12}),
        ("month:3-5", 3, {"March": 3}),
        ("ordinal:1-31", 31, {"first": 1, "twelfth": 12, "thirteenth": 13, "twentieth": 20, "thirty first": 31}),
        ("ordinal:1,000", 2, {"thousandth": 1000, "one thousandth": 1000}),
        ("digits:2", 11**2 + 11, {"double six": "66", "oh seven": "07", "one zero": "10"}),
        ("ko.digits:2-3", 11**2 + 11**3, {"공일공": "010", "영칠": "07"}),
    ],
)
def test_builtin_rules_have_expected_sentences_and_values(rule, expected_count, expected_subset):
    values = enumerate_values(rule)
    assert len(values) == expected_count
    assert expected_subset.items() <= values.items()


def test_digits_without_a_range_repeat():
    assert compile_builtin_rule("digits").interpret(["nine"] * 200).values == {"n": "9" * 200}


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("public <a> = <number:2> 개;", "이"),
        ("#JSGF V1.0 UTF-8 ko-KR; public <a> = <number:2>;", "이"),
        ("#JSGF V1.0 UTF-8 en; public <a> = <number:2> 개;", "two"),
        ("public <a> = <number:2>; // 둘", "two"),
    ],
)
def test_language_is_inferred_from_header_or_script(text, word):
    assert word in parse_grammar(text).graph.words


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("number:9-1", "must be ascending"),
        ("ko.count:1-100", "within 1-99"),
        ("number:1..9", "a range is written"),
        ("count", "write <ko.count>"),
    ],
)
def test_invalid_range_or_language_is_reported(rule, message):
    with pytest.raises(GrammarError, match=f"line 1: <{rule}>: .*{message}"):
        compile_builtin_rule(rule)
