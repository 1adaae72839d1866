"""Signs, decimals, short hundreds and repeated digits, and the value of a slot around a number."""

import itertools
import random
from decimal import Decimal

import pytest
from grammar_sampling import compile_slot, parse_value, sample_sentence
from unicode_rbnf import RbnfEngine
from word_graphs import compute_path_probabilities, enumerate_word_paths

from malgwi.core.errors import GrammarError
from malgwi.grammar import parse_grammar

DIGIT_NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
CLDR_ENGLISH = RbnfEngine.for_language("en")


def spell_english(number):
    return CLDR_ENGLISH.format_number(number).text.replace("-", " ").replace(",", "")


@pytest.mark.parametrize(
    ("body", "text", "expected"),
    [
        ("<number>", "negative seventeen", -17),
        ("<number>", "three point one four", 3.14),
        ("<number>", "two point seventy five", 2.75),
        ("<number>", "point oh five", 0.05),
        ("<number>", "minus a hundred and a half", -100.5),
        ("<number>", "one hundred and three quarters", 100.75),
        ("<number>", "a half", 0.5),
        ("<number>", "one point two million", 1_200_000),
        ("<number>", "six point oh", 6),
        ("<number>", "eight forty", 840),
        ("<number>", "three oh two", 302),
        ("<number>", "nineteen eighty four", 1984),
        ("<ko.number>", "영하 십이", -12),
        ("<ko.number>", "영상 삼", 3),
        ("<ko.number>", "삼십육 점 오", 36.5),
        ("<ko.number>", "마이너스 영 점 영오", -0.05),
        ("<ko.number>", "일 점 오억", 150_000_000),
        ("<number:-10-40>", "minus ten", -10),
        ("<number:16.0-30.0>", "twenty one and a half", 21.5),
        ("<digits>", "double oh triple two one", "002221"),
        ("제<number>", "제삼", 3),
        ("(minus <number>)", "minus eight", -8),
        ("(negative <number:1-999>)", "negative two ten", -210),
        ("(minus (five {=5} | ten {=10}))", "minus ten", -10),
        ("(minus (<number:1-9> degrees) {n})", "minus two degrees", -2),
        ("([minus] <number:0-40> [and a half])", "minus zero and a half", -0.5),
        ("(<number:1-9> hours and a half)", "three hours and a half", 3.5),
        ("(<number:1-9> and a quarter inches)", "two and a quarter inches", 2.25),
        ("(<number:0-40> degrees below zero)", "six degrees below zero", -6),
        ("(<number:1-99> point five)", "twelve point five", 12.5),
        ("(<number:1-99> point <digits>)", "twelve point oh five", 12.05),
        ("(<digits> point five)", "one two one point five", 121.5),
        ("(<number:1-99> thousand dollars)", "forty thousand dollars", 40_000),
        ("(<number:1-9> thousand <number:1-999>)", "two thousand six", 2006),
        ("(<number:1-9> dozen eggs)", "two dozen eggs", 24),
        ("(twenty <number:1-9>)", "twenty six", 26),
        ("(double <digits:1>)", "double four", "44"),
        ("(영하 <number:0-40> 도)", "영하 칠 도", -7),
        ("(<count> 시간 반)", "세 시간 반", 3.5),
        ("(<number:1-99>도 반으로)", "이십도 반으로", 20.5),
        ("(<native> 반)", "둘 반", 2.5),
        ("(<number:1-99> 점 오 도)", "이십 점 오 도", 20.5),
        ("(<number:1-99>만 원)", "삼십만 원", 300_000),
        ("(<number:1-99> 만원)", "오 만원", 50_000),
        # words that only look like a part of the number
        ("(<number>일)", "이십일", 20),
        ("(<number> 반)", "삼 반", 3),
        ("(<native>만)", "하나만", 1),
        ("(<number> 점)", "구십 점", 90),
        ("(one <number> ounce cup)", "one twelve ounce cup", 12),
        ("(a <number> second timer)", "a thirty second timer", 30),
        ("(the <ordinal> half)", "the first half", 1),
        ("(<number:1-23> <number:1-9>)", "twenty five", "twenty five"),
        ("(minus <number>) {n=7}", "minus two", 7),
    ],
)
def test_slot_value_is_the_whole_number(body, text, expected):
    value = parse_value(compile_slot(body), text)
    assert (value, type(value)) == (expected, type(expected))


def test_values_equal_the_numbers_that_cldr_spells():
    grammar, rng = compile_slot("<number>"), random.Random(2)
    for _ in range(200):
        integer, decimals = rng.randrange(10 ** rng.randint(1, 10)), rng.choice(["", "5", "08", "125"])
        sign = rng.choice(["", "-"]) if integer else ""
        words = [spell_english(int(f"{sign}{integer}")), *["point"] * bool(decimals)]
        text = " ".join(words + [DIGIT_NAMES[int(digit)] for digit in decimals])
        assert parse_value(grammar, text) == float(f"{sign}{integer}.{decimals}"), text


@pytest.mark.parametrize("rule", ["en.number", "ko.number", "en.number:-1000000.00-1000000.00"])
def test_every_sentence_has_a_number(rule):
    grammar, rng = compile_slot(f"<{rule}>"), random.Random(3)
    for _ in range(300):
        assert isinstance(grammar.interpret(sample_sentence(grammar.graph, rng)).values["n"], int | float)


@pytest.mark.parametrize("language", ["en", "ko"])
@pytest.mark.parametrize(
    ("low", "high", "step"),
    [("-10", "40", "1"), ("-25", "-18", "1"), ("-3", "0", "1"), ("-1.5", "2.3", ".1"), ("0.07", "1.42", ".01")],
)
def test_signed_and_decimal_ranges_contain_exactly_their_numbers(language, low, high, step):
    grammar = compile_slot(f"<{language}.number:{low}-{high}>")
    values = {grammar.interpret(tokens).values["n"] for tokens, _ in enumerate_word_paths(grammar.graph)}
    count = int((Decimal(high) - Decimal(low)) / Decimal(step)) + 1
    assert values == {float(Decimal(low) + index * Decimal(step)) for index in range(count)}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("number:-1--5", "must be ascending"),
        ("number:0-0.0000001", "at most 6 decimal places"),
        ("digits:1.5", "a range is written"),
        ("ordinal:-1-5", "within 1-"),
    ],
)
def test_invalid_bounds_are_reported(rule, message):
    with pytest.raises(GrammarError, match=message):
        compile_slot(f"<{rule}>")


def test_repeated_digits_count_toward_the_length():
    grammar = compile_slot("<digits:4-5>")
    groups = {"one": "1", "double two": "22", "triple oh": "000"}
    for phrases in itertools.chain.from_iterable(itertools.product(groups, repeat=count) for count in range(1, 6)):
        digits = "".join(groups[phrase] for phrase in phrases)
        assert parse_value(grammar, " ".join(phrases)) == (digits if len(digits) in (4, 5) else None)


def test_repetition_takes_the_longest_number():
    grammar, rng = parse_grammar("public <a> = <number> {n}+;"), random.Random(4)
    for number in [rng.randrange(10 ** rng.randint(2, 11)) for _ in range(200)]:
        assert parse_value(grammar, spell_english(number)) == number
    assert parse_value(grammar, "twenty five hundred and six") == 2506
    assert parse_value(grammar, "seventy two eleven minus one point two five") == [72, 11, -1.25]
    assert parse_value(grammar, "one hundred two hundred") == [100, 200]


@pytest.mark.parametrize(
    ("body", "text", "expected"),
    [
        ("<number> {h} [<number> {m}]", "nine twenty five", {"h": 9, "m": 25}),
        ("<number> {a} point <digits> {b}", "two point five", {"a": 2, "b": "5"}),
        ("[minus] {sign} <number> {n}", "minus five", {"sign": "minus", "n": 5}),
        ("<number> {a} minus <number> {b}", "six minus two", {"a": 6, "b": 2}),
    ],
)
def test_added_forms_take_no_words_from_other_slots(body, text, expected):
    assert parse_grammar(f"public <a> = {body};").interpret(text.split()).values == expected


def test_plain_forms_are_likelier_than_added_forms():
    graph = compile_slot("<number>").graph

    def get_probability(text):
        (probability,) = compute_path_probabilities(graph, text.split())
        return probability

    assert get_probability("fifty") > 20 * max(map(get_probability, ["minus fifty", "fifty and a half", "two fifty"]))
    assert get_probability("two hundred fifty") > get_probability("two fifty") / 2
