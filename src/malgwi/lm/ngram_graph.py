"""An n-gram model as a word graph, with one state per history and epsilon arcs for back-off."""

import numpy as np

from malgwi.core.errors import GrammarError
from malgwi.core.types import Bools, Doubles, Longs
from malgwi.graph.word_graph import EPSILON, WordGraph
from malgwi.lm.ngram import END, END_ID, ROOT, START, START_ID, UNKNOWN, Ngram
from malgwi.text.normalization import split_words

_START_ROW = 1 + START_ID


def build_ngram_graph(ngram: Ngram) -> WordGraph:
    """Build the back-off acceptor, with arcs sorted by source.

    As in the standard approximation, a path may also back off where the higher-order n-gram exists.
    """
    is_word_row, is_final_row = _find_usable_rows(ngram)
    if not is_word_row.any():
        raise GrammarError("The language model has no words that can be spoken.")
    has_state = np.zeros(len(is_word_row), bool)
    has_state[ngram.history[is_word_row | is_final_row]] = True
    has_state[_START_ROW] |= ngram.backoff[_START_ROW] != 0  # the start has no incoming arc to carry this weight
    suffix_rows, backoff_sums = _find_suffix_states(ngram, has_state)

    rows = np.flatnonzero(has_state)
    rows = rows[np.argsort(rows != suffix_rows[_START_ROW], kind="stable")]
    state = np.zeros(len(has_state), np.int32)
    state[rows] = np.arange(len(rows))
    final = np.full(len(rows), -np.inf, np.float32)
    final[state[ngram.history[is_final_row]]] = ngram.log_probability[is_final_row]

    backoff_rows = rows[rows != ROOT]
    target_rows = np.concatenate([np.flatnonzero(is_word_row), ngram.suffix[backoff_rows]])
    source = state[np.concatenate([ngram.history[is_word_row], backoff_rows])]
    weight = (
        np.concatenate([ngram.log_probability[is_word_row], ngram.backoff[backoff_rows]]) + backoff_sums[target_rows]
    )
    word_ids, word = np.unique(ngram.word[is_word_row], return_inverse=True)
    word = np.concatenate([word, np.full(len(backoff_rows), EPSILON)])
    arcs = np.argsort(source, kind="stable")
    arcs = arcs[np.isfinite(weight[arcs])]
    return WordGraph(
        words=tuple(ngram.words[index] for index in word_ids),
        source=source[arcs],
        target=state[suffix_rows[target_rows[arcs]]],
        word=word[arcs].astype(np.int32),
        weight=weight[arcs].astype(np.float32),
        final=final,
    )


def _is_spoken(word: str) -> bool:
    """False for sentence markers, the unknown word and punctuation. Paths back off around their n-grams."""
    return word.isalnum() or (word not in (START, END, UNKNOWN) and bool(split_words(word)))


def _find_usable_rows(ngram: Ngram) -> tuple[Bools, Bools]:
    """Masks of the n-grams with a reachable history that predict a word, and that predict the sentence end."""
    is_word = np.array(list(map(_is_spoken, ngram.words)))[ngram.word]
    is_reachable = np.ones(len(is_word), bool)
    for order in range(1, ngram.order + 1):
        rows = ngram.get_rows(order)
        is_reachable[rows] = is_reachable[ngram.history[rows]] & is_word[rows]
        is_reachable[_START_ROW] = True
    is_usable = is_reachable[ngram.history] & np.isfinite(ngram.log_probability)
    is_usable[ROOT] = False
    return is_usable & is_word, is_usable & (ngram.word == END_ID)


def _find_suffix_states(ngram: Ngram, has_state: Bools) -> tuple[Longs, Doubles]:
    """For each n-gram, its longest suffix that has a state, and the sum of the back-off weights down to that suffix."""
    suffix_rows, backoff_sums = np.arange(len(has_state)), np.zeros(len(has_state))
    for order in range(1, ngram.order + 1):
        rows = ngram.get_rows(order)
        lower_order_rows = ngram.suffix[rows]
        suffix_rows[rows] = np.where(has_state[rows], suffix_rows[rows], suffix_rows[lower_order_rows])
        backoff_sums[rows] = np.where(has_state[rows], 0.0, ngram.backoff[rows] + backoff_sums[lower_order_rows])
    return suffix_rows, backoff_sums
