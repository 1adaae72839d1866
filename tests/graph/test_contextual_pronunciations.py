"""Readings that span two words, from a grammar or keyword to its phone sequences."""

import math

import pytest

from malgwi.acoustic.tree import POSITION_COUNT
from malgwi.grammar import load_grammar
from malgwi.graph.lexicon import compile_lexicon
from malgwi.graph.pronunciation_graph import PauseWeights, build_pronunciation_graph
from malgwi.graph.word_graph import EPSILON
from malgwi.kws.keyword_graph import pronounce_keywords
from malgwi.model.model import ensure_model
from malgwi.text.subword import transcribe_line

PHRASES = ["pay $5 million", "pay €5 million", "pay $5", "June 5", "volume 5"]
JSGF = "#JSGF V1.0; grammar g; public <a> = pay $5 [million] | pay €5 million | (June | volume) 5;"


@pytest.fixture(scope="module")
def model():
    return ensure_model("en")


def map_phones_to_sentences(word_graph, model):
    """Enumerate the paths without pauses of an acyclic `word_graph`."""
    lexicon = compile_lexicon(word_graph.words, model.acoustic.units, model.pronouncer)
    graph = build_pronunciation_graph(word_graph, lexicon, PauseWeights(0.0))
    sentences, stack = {}, [(0, (), ())]
    while stack:
        state, phones, words = stack.pop()
        if graph.final[state] > -math.inf:
            sentences.setdefault(phones, set()).add(" ".join(words))
        for index, target in zip(
            *(field[graph.source == state] for field in (graph.pronunciation, graph.target)), strict=True
        ):
            if index == EPSILON:
                stack.append((target, phones, words))
            elif lexicon.label[index] >= 0:
                units = lexicon.phones[lexicon.first_phone[index] : lexicon.first_phone[index + 1]] // POSITION_COUNT
                names = tuple(model.acoustic.units.names[unit] for unit in units)
                stack.append((target, phones + names, (*words, word_graph.words[lexicon.label[index]])))
    return sentences


@pytest.mark.parametrize("file_name", ["phrases.txt", "grammar.jsgf"])
def test_contextual_reading_belongs_only_to_its_sentence(model, tmp_path, file_name):
    (tmp_path / file_name).write_text(JSGF if file_name.endswith("jsgf") else "\n".join(PHRASES), encoding="utf-8")
    sentences = map_phones_to_sentences(load_grammar(tmp_path / file_name).graph, model)
    expected = {
        "pay five million dollars": {"pay $5 million"},
        "pay five million euros": {"pay €5 million"},
        "June fifth": {"June 5"},
        "volume fifth": None,
        "pay five": None,
    }
    assert {spoken: sentences.get(transcribe_line(spoken).phones) for spoken in expected} == expected


def test_keyword_does_not_end_in_a_reading_that_needs_a_next_word(model):
    units, pronouncer = model.acoustic.units, model.pronouncer
    together = pronounce_keywords(["$5", "$5 million"], units, pronouncer)
    assert together[0] == pronounce_keywords(["$5"], units, pronouncer)[0]
