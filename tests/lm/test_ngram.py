import itertools
import math
from collections import Counter

import numpy as np
import pytest

from malgwi.core.errors import GrammarError, UsageError
from malgwi.lm.ngram import estimate_ngram


def generate_zipf_text(sentence_count, vocabulary_size):
    rng = np.random.default_rng(3)
    return [[f"w{rank % vocabulary_size}" for rank in rng.zipf(1.4, rng.integers(1, 9))] for _ in range(sentence_count)]


TEXTS = {
    "one word": [["yes"]],
    "one sentence many times": [["a", "b"]] * 7,
    "every pair": [list(pair) for pair in itertools.product("ab", repeat=2)],
    "zipf": generate_zipf_text(400, 150),
}


def build_reference_kneser_ney(sentences, order, min_counts):
    """The textbook recursion on dictionaries. Returns compute_probability(word, history)."""
    padded = [("<s>", *sentence, "</s>") for sentence in sentences]
    raw_counts = Counter(s[i : i + n] for s in padded for n in range(1, order + 1) for i in range(len(s) - n + 1))
    del raw_counts["<s>",]
    continuation_counts = Counter(ngram[1:] for ngram in raw_counts)
    counts = {
        ngram: raw_counts[ngram] if len(ngram) == order or ngram[0] == "<s>" else continuation_counts[ngram]
        for ngram in raw_counts
    }
    discounts = {}
    for length in range(1, order + 1):
        n = Counter(count for ngram, count in counts.items() if len(ngram) == length)
        discounts[length] = [0.5, 1.0, 1.5]
        if all(n[k] for k in (1, 2, 3, 4)):
            estimated = [k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3)]
            discounts[length] = estimated if min(estimated) > 0 else discounts[length]

    def get_discounted_count(ngram):
        if raw_counts[ngram] < max(min_counts[: len(ngram)]):
            return 0
        return counts[ngram] - discounts[len(ngram)][min(counts[ngram], 3) - 1]

    def compute_probability(word, history):
        lower = compute_probability(word, history[1:]) if history else 1 / sum(len(ngram) == 1 for ngram in counts)
        successors = [ngram for ngram in counts if ngram[:-1] == history]
        total = sum(counts[ngram] for ngram in successors)
        return (
            (get_discounted_count((*history, word)) + (total - sum(map(get_discounted_count, successors))) * lower)
            / total
            if total
            else lower
        )

    return compute_probability


@pytest.mark.parametrize("min_counts", [(1,), (1, 2, 3), (1, 3, 1)])
@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize("text", TEXTS)
def test_scores_equal_reference_kneser_ney(text, order, min_counts):
    sentences = TEXTS[text]
    model = estimate_ngram(iter(sentences), order, min_counts)
    compute_probability = build_reference_kneser_ney(sentences, order, min_counts)
    for sentence in [[], *sentences[:3], *(sentence[::-1] * 2 for sentence in sentences[-2:])]:
        padded = ("<s>", *sentence, "</s>")
        expected = sum(
            math.log(compute_probability(padded[i], padded[max(0, i - order + 1) : i])) for i in range(1, len(padded))
        )
        assert model.score_sentence(sentence) == pytest.approx(expected)


@pytest.mark.parametrize("min_counts", [(1,), (2, 2, 3)])
@pytest.mark.parametrize("text", TEXTS)
def test_every_history_sums_to_one(text, min_counts):
    model = estimate_ngram(TEXTS[text], 3, min_counts)
    history, word = np.indices((len(model.word), len(model.words)))
    log_probability, _ = model.score_words(history.ravel(), word.ravel())
    assert np.exp(log_probability).reshape(history.shape).sum(axis=1) == pytest.approx(1.0)


def test_pruning_drops_rare_ngrams_and_keeps_every_word():
    model = estimate_ngram([["a", "b"], ["a", "c"]], 3, (1, 2))
    assert model.order == 2
    assert [model.words[word] for word in model.word[model.get_rows(2)]] == ["a"]
    assert math.isfinite(model.score_sentence(["c", "b"]))


def test_oov_word_has_zero_probability_unless_text_has_unk():
    assert estimate_ngram([["a"]]).score_sentence(["b"]) == -math.inf
    model = estimate_ngram([["a", "<unk>"]])
    assert model.score_sentence(["b"]) == model.score_sentence(["<unk>"]) > -math.inf


def test_sentence_marks_and_empty_sentences_in_the_text_are_ignored():
    assert estimate_ngram([["<s>", "a", "</s>"], []]).score_sentence(["a"]) == estimate_ngram([["a"]]).score_sentence(
        ["a"]
    )


def test_empty_text_and_order_zero_are_rejected():
    with pytest.raises(GrammarError, match="no sentences"):
        estimate_ngram([[]])
    with pytest.raises(UsageError, match="order"):
        estimate_ngram([["a"]], order=0)
