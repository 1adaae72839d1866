import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from malgwi.core.errors import PronunciationError
from malgwi.text.normalization import split_words
from malgwi.text.pronouncer import Pronouncer
from malgwi.text.subword import split_morphemes, split_syllables, transcribe_line
from malgwi.text.tokens import join_tokens


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('"PM2.5", Wi-Fi... don\'t (pay) $5 or 50%!', "PM2.5 Wi-Fi don't pay $5 or 50%"),
        ("15,000원, 맞죠?네 ♪", "15,000원 맞죠 네"),
        ("yes,no — -3℃ - C++", "yes no -3℃ C++"),
        (unicodedata.normalize("NFD", "불 켜"), "불 켜"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया"),
    ],
)
def test_split_words_keeps_orthography(text, words):
    assert split_words(text) == words.split()


def test_syllables_keep_a_number_with_its_counter():
    assert split_syllables("거실 TV를 3개만 제2장") == ["거", "‿실", "TV", "‿를", "3개", "‿만", "제2장"]


def test_morphemes_are_split_at_syllable_boundaries():
    assert split_morphemes(["거실에 3개만 켰어요", ""]) == [["거실", "‿에", "3개", "‿만", "켰", "‿어요"], []]


@given(st.text("거실에했요제개월시만 3012,.-:/%$&TVkm'℃·~", max_size=12))
def test_subwords_round_trip_and_are_pronounceable(text):
    for tokens in (split_syllables(text), split_morphemes([text])[0]):
        assert join_tokens(tokens) == " ".join(split_words(text))
        assert all(Pronouncer("ko").try_pronounce_all(tokens))


def test_language_is_detected_per_line():
    assert transcribe_line("TV on") == ("", ("T", "IY", "V", "IY", "AA", "N"))
    assert transcribe_line("TV 켜") == ("티브이 켜", ("t", "i", "b", "eu", "i", "k", "yeo"))
    assert transcribe_line(" ... ") == ("", ())


@pytest.mark.parametrize("line", ["불 東京 켜", "go to 東京"])
def test_error_names_the_unpronounceable_word(line):
    with pytest.raises(PronunciationError, match='"東京"'):
        transcribe_line(line)


def test_every_corpus_transcript_is_pronounceable(corpora):
    lines = (corpora / "pansori" / "train.tsv").read_text(encoding="utf-8").splitlines()[1:]
    assert all(transcribe_line(line.split("\t")[1], morphemes=False).phones for line in lines)
