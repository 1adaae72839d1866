"""Home Assistant's built-in sentences, checked in both directions against hassil as Home Assistant calls it."""

import random
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import hassil
import numpy as np
import pytest
from hassil import expression
from home_assistant_intents import get_intents, get_languages
from word_graphs import compute_path_probabilities, enumerate_sentences

import malgwi
from malgwi.core.errors import GrammarError
from malgwi.graph.word_graph import EPSILON, GARBAGE

EXAMPLES = Path(__file__).parents[3] / "examples"
SAMPLE_COUNT = 150
SATELLITE_AREA = "the satellite's area"
DOMAINS = [
    "light",
    "switch",
    "fan",
    "media_player",
    "climate",
    "cover",
    "valve",
    "lock",
    "binary_sensor",
    "sensor",
    "todo",
    "vacuum",
    "person",
    "lawn_mower",
    "scene",
    "script",
    "weather",
    "button",
]
NAMES = {
    "en": ["Mr. Coffee", "Kid's Lamp (left)", "TV 2", *(f"acme {chr(97 + index)}o" for index in range(15))],
    "ko": ["스탠드 2", "TV", "무드 조명", *(f"장치{syllable}" for syllable in "가나다라마바사아자차카타파하거")],
}
AREAS = {"en": ["kitchen", "Living Room"], "ko": ["거실", "아이 방"]}
FLOORS = {"en": ["upstairs"], "ko": ["2층"]}


@cache
def load_assist(language):
    names = [{"in": name, "context": {"domain": domain}} for name, domain in zip(NAMES[language], DOMAINS, strict=True)]
    lists = {"name": names, "area": AREAS[language], "floor": FLOORS[language]}
    return malgwi.load_grammar("assist", language=language, lists=lists)


@cache
def load_reference(language):
    intents = hassil.Intents.from_dict(get_intents(language))
    for list_name, values in {
        "name": [(name, name, {"domain": domain}) for name, domain in zip(NAMES[language], DOMAINS, strict=True)],
        "area": list(zip(AREAS[language], AREAS[language], strict=True)),
        "floor": list(zip(FLOORS[language], FLOORS[language], strict=True)),
    }.items():
        intents.slot_lists[list_name] = hassil.TextSlotList.from_tuples(values, allow_template=False)
    return intents


def recognize_in_hassil(text, language):
    result = hassil.recognize_best(
        text, load_reference(language), intent_context={"area": SATELLITE_AREA}, best_slot_name="name"
    )
    if result is None:
        return None
    values = {name: entity.value for name, entity in result.entities.items() if entity.value != SATELLITE_AREA}
    return result.intent.name, {
        name: value.strip() if isinstance(value, str) else value for name, value in values.items()
    }


def sample_sentences(graph, count, seed):
    """Random walks that ignore the weights, so that rare templates are covered too."""
    generator, choices = random.Random(seed), defaultdict(list)
    for source, target, word in zip(graph.source.tolist(), graph.target.tolist(), graph.word.tolist(), strict=True):
        choices[source].append((target, word))
    for state in np.flatnonzero(graph.final > -np.inf).tolist():
        choices[state].append((None, EPSILON))
    for _ in range(count):
        state, tokens = 0, []
        while state is not None:
            state, word = generator.choice(choices[state])
            tokens += [] if word == EPSILON else [graph.words[word]]
        yield tokens


def sample_template(node, intents, block, generator):
    """One random text of a hassil expression."""

    def sample(item):
        return sample_template(item, intents, block, generator)

    match node:
        case expression.TextChunk():
            return node.text
        case expression.RuleReference():
            return sample(intents.expansion_rules[node.rule_name].expression)
        case expression.Alternative():
            return sample(generator.choice(node.items))
        case expression.Permutation():
            return "".join(map(sample, generator.sample(node.items, len(node.items))))
        case expression.Sequence():
            return "".join(map(sample, node.items))
    match slot_list := intents.slot_lists[node.list_name]:
        case hassil.RangeSlotList():
            return str(generator.choice(list(slot_list.get_numbers())))
        case hassil.TextSlotList():
            domains = block.requires_context.get("domain", DOMAINS) if node.list_name == "name" else None
            values = [value for value in slot_list.values if domains is None or value.context["domain"] in domains]
            return sample(generator.choice(values).text_in)
    return GARBAGE


@pytest.mark.parametrize("language", ["en", "ko"])
def test_sampled_sentences_have_the_same_intent_and_values_in_hassil(language):
    grammar, intents = load_assist(language), set()
    for tokens in sample_sentences(grammar.graph, SAMPLE_COUNT, seed=0):
        text, parse = grammar.format_text(tokens), grammar.interpret(tokens)
        assert (parse.intent, parse.values) == recognize_in_hassil(text, language), text
        assert grammar.tokens(text), text
        intents.add(parse.intent)
    assert len(intents) > 15


@pytest.mark.parametrize("language", ["en", "ko"])
def test_a_sentence_of_every_template_is_in_the_grammar(language):
    intents, generator = load_reference(language), random.Random(0)
    texts = [
        " ".join(sample_template(sentence.expression, intents, block, generator).split())
        for intent in intents.intents.values()
        for block in intent.data
        for sentence in block.sentences
    ]
    assert len(texts) > 400
    assert [text for text in texts if not load_assist(language).tokens(text)] == []


@pytest.mark.parametrize(
    ("language", "spoken", "text", "intent", "values"),
    [
        ("ko", "거실 불 켜 줘", "거실 불 켜줘", "HassTurnOn", {"area": "거실", "domain": "light"}),
        ("ko", "두 시간 타이머 맞춰 줘", "2시간 타이머 맞춰줘", "HassStartTimer", {"hours": 2}),
        (
            "ko",
            "온도를 이십삼 점 오 도로 맞춰 줘",
            "온도를 23.5도로 맞춰줘",
            "HassClimateSetTemperature",
            {"temperature": 23.5},
        ),
        ("en", "turn on mr coffee", "turn on Mr. Coffee", "HassTurnOn", {"name": "Mr. Coffee"}),
        ("en", "set a five minute timer", "set a 5 minute timer", "HassStartTimer", {"minutes": 5}),
        (
            "en",
            "set the temperature to twenty and a half degrees",
            "set the temperature to 20.5 degrees",
            "HassClimateSetTemperature",
            {"temperature": 20.5},
        ),
    ],
)
def test_speech_is_written_as_home_assistant_expects(language, spoken, text, intent, values):
    grammar = load_assist(language)
    tokens = grammar.tokens(spoken)
    parse = grammar.interpret(tokens)
    assert (grammar.format_text(tokens), parse.intent, parse.values) == (text, intent, values)


def test_entity_domain_restricts_the_templates():
    assert load_assist("en").tokens("unlock acme eo")
    assert load_assist("en").tokens("unlock mr coffee") is None


def test_entity_without_a_domain_fits_every_template():
    grammar = load_assist("en").with_lists({"name": ["front door"]})
    parses = [grammar.interpret(text.split()) for text in ("unlock the front door", "turn on front door")]
    assert [(parse.intent, parse.values) for parse in parses] == [
        ("HassTurnOff", {"name": "front door"}),
        ("HassTurnOn", {"name": "front door"}),
    ]


def test_intent_with_few_templates_keeps_its_prior():
    (probability,) = compute_path_probabilities(load_assist("en").graph, ["what", "time", "is", "it"])
    assert probability > 0.01  # equally probable templates would give less than 0.001


def test_skip_words_are_reported_and_not_in_the_graph():
    assert "could you" in load_assist("en").skip_words
    assert load_assist("en").tokens("could you pause the timer") is None


def test_unsupported_language_is_an_error():
    assert "de" in get_languages()
    with pytest.raises(GrammarError, match='not in "de"'):
        malgwi.load_grammar("assist", language="de")


@pytest.mark.parametrize(
    ("model", "suffix", "text", "area"),
    [("en", "", "turn on the kitchen light", "kitchen"), ("ko", "-ko", "거실 불 켜줘", "거실")],
)
def test_spoken_command_is_recognized_among_all_sentences(model, suffix, text, area):
    recognizer = malgwi.Recognizer(malgwi.load(model), ("assist", EXAMPLES / f"assist-lists{suffix}.yaml"))
    best = recognizer.recognize(EXAMPLES / f"lights{suffix}.wav").alternatives[0]
    assert (best.text, best.intent, best.values) == (text, "HassTurnOn", {"area": area, "domain": "light"})


def test_every_sentence_of_the_korean_guide_matches_in_hassil():
    guide = (EXAMPLES.parent / "docs/guides/home.md").read_text("utf-8")
    grammar = malgwi.parse_grammar(re.search(r"```jsgf.*?\n(.*?)```", guide, re.DOTALL)[1], lists={"room": AREAS["ko"]})
    texts = list(enumerate_sentences(grammar.graph))
    assert len(texts) > 20
    assert [text for text in texts if recognize_in_hassil(text, "ko") is None] == []
