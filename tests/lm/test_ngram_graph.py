import itertools

import numpy as np
import pytest

from malgwi.core.errors import GrammarError
from malgwi.graph.word_graph import EPSILON
from malgwi.lm.arpa import read_arpa
from malgwi.lm.ngram import estimate_ngram
from malgwi.lm.ngram_graph import build_ngram_graph

TEXT = [line.split() for line in ["a b c", "a b c", "a b", "c a b a", "b <unk> c", "b b"]]


def compute_backoff_path_weight(graph, sentence):
    """The weight of the path that backs off only where no arc matches the word."""
    arcs = {
        (source, None if word == EPSILON else graph.words[word]): (target, weight)
        for source, word, target, weight in zip(graph.source, graph.word, graph.target, graph.weight, strict=True)
    }
    arcs |= {(state, "</s>"): (None, weight) for state, weight in enumerate(graph.final) if weight > -np.inf}
    state, total = 0, 0.0
    for word in [*sentence, "</s>"]:
        matched_word = None
        while matched_word is None:
            matched_word = word if (state, word) in arcs else None
            state, weight = arcs[state, matched_word]
            total += weight
    return total


@pytest.mark.parametrize("min_counts", [(1,), (1, 2)])
@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_path_weights_match_model_scores(order, min_counts):
    model = estimate_ngram(TEXT, order, min_counts)
    graph = build_ngram_graph(model)
    assert sorted(graph.words) == ["a", "b", "c"]
    assert set(graph.target) | {0} == set(range(len(graph.final)))
    for sentence in (words for length in range(5) for words in itertools.product("abc", repeat=length)):
        assert compute_backoff_path_weight(graph, sentence) == pytest.approx(model.score_sentence(sentence), abs=1e-4)


def test_backoff_weight_of_history_without_continuations_moves_to_arc(tmp_path):
    unigrams = "-99 <s> -0.5\n-0.7 </s>\n-0.4 a -0.25\n-0.6 b -0.125"
    text = f"\\data\\\nngram 1=4\nngram 2=1\n\\1-grams:\n{unigrams}\n\\2-grams:\n-0.1 a b\n\\end\\"
    (tmp_path / "model.arpa").write_text(text)
    graph = build_ngram_graph(read_arpa(tmp_path / "model.arpa"))
    assert len(graph.final) == 3  # the start, no history, and "a"
    assert compute_backoff_path_weight(graph, "abb") == pytest.approx(
        -np.log(10) * (0.5 + 0.4 + 0.1 + 0.125 + 0.6 + 0.125 + 0.7)
    )


def test_an4_path_weights_match_model_scores(corpora):
    model = read_arpa(corpora / "an4" / "bigram.arpa")
    graph = build_ngram_graph(model)
    for line in (corpora / "an4" / "test.tsv").read_text().splitlines()[1:20]:
        words = line.split("\t")[1].split()
        assert compute_backoff_path_weight(graph, words) == pytest.approx(model.score_sentence(words), rel=1e-5)


def test_model_without_words_is_rejected():
    with pytest.raises(GrammarError, match="no words"):
        build_ngram_graph(estimate_ngram([["<unk>"]]))
