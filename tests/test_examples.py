"""The grammars in examples/ parse the sentences in their comments, and work with a real model."""

import re
from functools import cache
from pathlib import Path

import pytest
from word_graphs import compute_path_probabilities

import malgwi
from malgwi.grammar import load_grammar

EXAMPLES = Path(__file__).parents[1] / "examples"


@cache
def load_example_grammar(name):
    return load_grammar(EXAMPLES / f"{name}.jsgf")


def parse_sentence(name, text):
    """Return the semantic parse of `text`, or None unless the word graph has exactly one path for it.

    Only the word graph enforces particle agreement.
    """
    tokens = load_example_grammar(name).tokens(text)
    return (
        load_example_grammar(name).interpret(tokens)
        if tokens and len(compute_path_probabilities(load_example_grammar(name).graph, tokens)) == 1
        else None
    )


@pytest.mark.parametrize(
    ("name", "text", "intent", "values"),
    [
        ("home", "turn on the living room light", "lights", {"power": "on", "room": "living_room"}),
        ("home", "set a timer for twenty three minutes", "timer", {"minutes": 23}),
        (
            "bank",
            "move ten dollars and five cents to checking",
            "transfer",
            {"dollars": 10, "cents": 5, "to": "checking"},
        ),
        ("home-ko", "거실 불 켜줘", "lights", {"room": "living_room", "power": "on"}),
        ("home-ko", "불 다 꺼", "lights", {"room": "all", "power": "off"}),
        ("home-ko", "침실의 TV를 틀어주세요", "appliance", {"room": "bedroom", "device": "tv", "power": "on"}),
        ("home-ko", "온도를 이십삼도로 맞춰줘", "temperature", {"degrees": 23}),
        ("home-ko", "볼륨 십으로 해", "volume", {"level": 10}),
        ("home-ko", "한 시간 반 뒤에 알려줘", "timer", {"hours": 1, "minutes": 30}),
        ("home-ko", "저녁 열한 시 오 분에 깨워줘", "alarm", {"period": "pm", "hour": 11, "minute": 5}),
        ("home-ko", "우유를 두 개 주문해줘", "order", {"item": "우유", "quantity": 2}),
        ("bank-ko", "어머니께 만 원만 보내 주세요", "transfer", {"recipient": "mother", "amount": 10_000}),
        ("bank-ko", "백이십만 오천 원을 김민수에게 송금해", "transfer", {"recipient": "김민수", "amount": 1_205_000}),
        (
            "bank-ko",
            "월급 통장에서 농협 공일이삼사오육칠팔구 계좌로 천만 원 이체해 줘",
            "transfer",
            {"account": "salary", "bank": "NH", "account_number": "0123456789", "amount": 10_000_000},
        ),
        ("bank-ko", "적금 계좌 잔고가 얼마예요", "balance", {"account": "savings"}),
        ("bank-ko", "유월 출금 내역 조회", "history", {"month": 6, "kind": "out"}),
        ("bank-ko", "네 보내 주세요", "confirm", {"answer": "yes"}),
        ("bank-ko", "아뇨", "confirm", {"answer": "no"}),
    ],
)
def test_sentences_give_their_intent_and_values(name, text, intent, values):
    parse = parse_sentence(name, text)
    assert (parse.intent, parse.values) == (intent, values)


@pytest.mark.parametrize(
    ("name", "text"),
    [("home-ko", "에어컨를 켜"), ("home-ko", "온도 사십도로 해"), ("bank-ko", "엄마한테 이십억 원 보내 줘")],
)
def test_wrong_particles_and_out_of_range_values_are_not_in_grammar(name, text):
    assert parse_sentence(name, text) is None


@pytest.mark.parametrize("name", ["home-ko", "bank-ko"])
def test_comment_examples_parse_as_their_rule(name):
    rules = re.findall(r"((?:^//.*\n)+)public <(\w+)>", (EXAMPLES / f"{name}.jsgf").read_text("utf-8"), re.MULTILINE)
    expected_intents = {text.strip(): intent for lines, intent in rules for text in re.split("//|·", lines)[1:]}
    assert len(expected_intents) > 10
    assert {text: getattr(parse_sentence(name, text), "intent", None) for text in expected_intents} == expected_intents


@pytest.mark.parametrize("name", ["home-ko", "bank-ko"])
def test_out_of_domain_sentences_are_not_accepted(name, korean_model, corpora):
    recognizer = malgwi.Recognizer(korean_model, load_example_grammar(name))
    recordings = [
        recording for recording in malgwi.read_data([corpora / "pansori/dev.tsv"]) if len(recording.text.split()) > 3
    ][::40]
    assert "accept" not in [recognizer.recognize(recording.read()).decision for recording in recordings]
