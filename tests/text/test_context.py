from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from malgwi.text.phones import select_top_combinations
from malgwi.text.pronouncer import Pronouncer
from malgwi.text.subword import list_transcriptions, transcribe_line

VOCABULARY = ["June", "5", "1", "$5", "€5", "million", "m", "Henry", "V", "volume", "St", "1/2", "kg", "No", "in"]


def list_admitted_phones(pronouncer, vocabulary, sentence):
    """The phone sequences of `sentence` between two pauses, by exhaustive search over the junction table."""
    pronunciations, junctions = pronouncer.pronounce_vocabulary(vocabulary)
    return {
        tuple(phone for pronunciation in path for phone in pronunciation.phones)
        for path in product(*(pronunciations[vocabulary.index(word)] for word in sentence))
        if junctions[-1, path[0].head]
        and junctions[path[-1].tail, -1]
        and all(junctions[left.tail, right.head] for left, right in pairwise(path))
    }


@given(st.lists(st.sampled_from(VOCABULARY), min_size=1, max_size=3))
def test_junctions_admit_exactly_the_pronunciations_of_the_line(sentence):
    expected = {transcription.phones for transcription in list_transcriptions(" ".join(sentence), max_count=10_000)}
    assert list_admitted_phones(Pronouncer("en"), VOCABULARY, sentence) == expected


def test_scale_word_agrees_with_the_currency():
    admitted = list_admitted_phones(Pronouncer("en"), VOCABULARY, ["€5", "million"])
    assert transcribe_line("five million euros").phones in admitted
    assert transcribe_line("five million dollars").phones not in admitted


@pytest.mark.parametrize(
    ("sentence", "spoken", "expected"),
    [("100 m", "백 미터", True), ("100 m", "백 엠", True), ("크기 m", "크기 미터", False)],
)
def test_korean_unit_needs_a_number_and_keeps_cross_word_rules(sentence, spoken, expected):
    admitted = list_admitted_phones(Pronouncer("ko"), ["100", "m", "크기"], sentence.split())
    assert (transcribe_line(spoken, morphemes=False).phones in admitted) == expected


def test_vocabulary_without_a_matching_pair_is_unconstrained():
    pronouncer, words = Pronouncer("en"), ["turn", "on", "5", "million", "lights"]
    pronunciations, junctions = pronouncer.pronounce_vocabulary(words)
    assert (pronunciations, junctions.tolist()) == (pronouncer.pronounce_all(words), [[True, True], [True, True]])


def test_lexicon_entry_replaces_contextual_readings():
    pronunciations, _ = Pronouncer("en", {"m": [("M",)]}).pronounce_vocabulary(["5", "m"])
    assert [pronunciation.phones for pronunciation in pronunciations[1]] == [("M",)]


@given(st.lists(st.integers(1, 5), max_size=6), st.integers(1, 400))
def test_top_combinations_have_the_smallest_rank_sums(lengths, max_count):
    options = [range(length) for length in lengths]
    combinations = select_top_combinations(options, max_count)
    assert len(set(combinations)) == len(combinations)
    assert list(map(sum, combinations)) == sorted(map(sum, product(*options)))[:max_count]
