import random

import pytest

from malgwi.alignment.layout import parse_layout


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. J. Smith paid $3.50, e.g. Monday.", '"Why?" she asked.', "So did I.", "(Really!)"],
        ["hello there.", "how are you?"],
        ["사과 3개를 샀습니다.", "“정말요?”", "네…"],
        ["Wait... what?", "Nothing"],
    ],
)
def test_sentences_keep_their_punctuation(sentences):
    layout = parse_layout(" ".join(sentences))
    assert [layout.get_text(sentence) for sentence in layout.sentences] == sentences


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_wrapped_lines_continue_a_sentence_and_blank_lines_end_it(newline):
    layout = parse_layout(newline.join(["Chapter One", "", "It was", "- dark.", "* * *", "End"]))
    assert layout.lines == {1: range(2), 3: range(2, 4), 4: range(4, 5), 6: range(5, 6)}
    assert [layout.get_text(sentence) for sentence in layout.sentences] == ["Chapter One", "It was - dark.", "End"]


def test_each_line_of_unpunctuated_text_is_a_sentence():
    assert parse_layout("one two\nthree").sentences == (range(2), range(2, 3))


def test_written_words_and_sentences_partition_random_text():
    rng = random.Random(0)
    fragments = ["a", "Bc", "가", "3", "4", " - ", " ", ".", ",", "“", "”", "(", "--", "$", "'", "e\u0301"]
    for _ in range(1000):
        text = "x" + "".join(rng.choices(fragments, k=12))
        layout = parse_layout(text)
        assert layout.get_text(range(len(layout.words))) == " ".join(text.replace("e\u0301", "é").split())
        assert all(word in written for word, written in zip(layout.words, layout.written_words, strict=True))
        assert [index for sentence in layout.sentences for index in sentence] == list(range(len(layout.words)))
