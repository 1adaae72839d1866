"""Back-off n-gram models of any order, and their estimation by interpolated modified Kneser-Ney."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from malgwi.core.errors import GrammarError, UsageError
from malgwi.core.types import Doubles, Ints, Longs

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
START_ID, END_ID = 0, 1  # their indices in every vocabulary
ROOT = 0  # the row of the empty n-gram, which is the history of the unigrams
FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)  # for counts of 1, 2 and 3+, when the text is too small to estimate them


class NgramLevel(NamedTuple):
    """The n-grams of one order, sorted by history and then by word."""

    history: Longs  # rows of the model
    word: Longs
    log_probability: Doubles
    backoff: Doubles


@dataclass(frozen=True, eq=False)
class Ngram:
    """A trie in flat arrays with one row per n-gram, sorted by history and then by word. Logarithms are natural.

    Every word has a unigram, and the history of every n-gram has a row.
    """

    words: tuple[str, ...]  # START and END first
    level_ends: tuple[int, ...]  # (order + 1,) the row after the last n-gram of each length, from length 0
    history: Ints  # (rows,) the row of this n-gram without its last word
    word: Ints  # (rows,) its last word
    suffix: Ints  # (rows,) the row of its longest proper suffix
    log_probability: Doubles  # (rows,) of the word after the history
    backoff: Doubles  # (rows,) log back-off weight of this n-gram as a history

    @classmethod
    def from_vocabulary(cls, words: Sequence[str]) -> Ngram:
        """A model of order 0, to extend with `add_level`."""
        sentinel = np.full(1, -1, np.int32)
        return cls(tuple(words), (1,), sentinel, sentinel, np.zeros(1, np.int32), np.zeros(1), np.zeros(1))

    @property
    def order(self) -> int:
        return len(self.level_ends) - 1

    def get_rows(self, length: int) -> slice:
        return slice(self.level_ends[length - 1], self.level_ends[length])

    def add_level(self, level: NgramLevel) -> Ngram:
        """A new model with `level` as its highest order."""
        suffix = self.score_words(self.suffix[level.history], level.word)[1] if self.order else level.history
        return Ngram(
            self.words,
            (*self.level_ends, self.level_ends[-1] + len(level.word)),
            np.concatenate([self.history, level.history], dtype=np.int32),
            np.concatenate([self.word, level.word], dtype=np.int32),
            np.concatenate([self.suffix, suffix], dtype=np.int32),
            np.concatenate([self.log_probability, level.log_probability]),
            np.concatenate([self.backoff, level.backoff]),
        )

    def score_words(self, history: Ints | Longs, word: Ints | Longs) -> tuple[Doubles, Longs]:
        """For each (history row, word id) pair, the log probability with back-off and the row of the matched n-gram."""
        row = history.astype(np.int64)
        log_probability = np.zeros(len(row))
        pending = np.arange(len(row))
        while len(pending):
            key = row[pending] * len(self.words) + word[pending]
            nearest = np.minimum(np.searchsorted(self._keys, key), len(self._keys) - 1)
            is_match = self._keys[nearest] == key
            log_probability[pending] += np.where(is_match, self.log_probability[nearest], self.backoff[row[pending]])
            row[pending] = np.where(is_match, nearest, self.suffix[row[pending]])
            pending = pending[~is_match]
        return log_probability, row

    def score_sentence(self, sentence: Sequence[str]) -> float:
        """The log probability of `sentence`, including END.

        An OOV word is scored as UNKNOWN if the model has it; otherwise the result is -inf.
        """
        total, row = 0.0, np.array([1 + START_ID])
        for word in (*sentence, END):
            word_id = self._word_ids.get(word, self._word_ids.get(UNKNOWN))
            if word_id is None:
                return -np.inf
            log_probability, row = self.score_words(row, np.array([word_id]))
            total += float(log_probability[0])
        return total

    @cached_property
    def _keys(self) -> Longs:
        return self.history.astype(np.int64) * len(self.words) + self.word

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}


class _NgramCounts(NamedTuple):
    """The distinct n-grams of one order. `history` and `suffix` index those of the order below."""

    history: Longs
    word: Longs
    suffix: Longs
    counts: Longs  # occurrences


def estimate_ngram(sentences: Iterable[Sequence[str]], order: int = 3, min_counts: Sequence[int] = (1,)) -> Ngram:
    """Interpolated modified Kneser-Ney (Chen and Goodman), stored in back-off form.

    ``min_counts[k]`` is the count cutoff for order ``k + 1`` and all higher orders: ``(1, 1, 2)`` prunes singleton
    trigrams and 4-grams. Their mass goes to the back-off weight. Unigrams are never pruned. The model's order is below
    `order` if no n-gram of that order remains.
    """
    if order < 1:
        raise UsageError(f"The order of an n-gram must be 1 or more, not {order}.")
    words, word_ids = _encode_sentences(sentences)
    levels = _count_ngrams(word_ids, len(words), order)
    model = Ngram.from_vocabulary(words)
    probabilities = np.array([1 / (len(words) - 1)])  # uniform over all but START
    row = np.array([ROOT])  # of each n-gram of the order below
    for length, level in enumerate(levels, 1):
        is_retained = level.counts >= max(min_counts[:length], default=1)
        counts = _compute_kneser_ney_counts(level, levels[length] if length < len(levels) else None)
        discounted_counts = np.where(is_retained, counts - _estimate_discounts(counts), 0.0)
        totals = np.maximum(np.bincount(level.history, counts, len(probabilities)), 1)
        backoff_mass = 1 - np.bincount(level.history, discounted_counts, len(probabilities)) / totals
        probabilities = (
            discounted_counts / totals[level.history] + backoff_mass[level.history] * probabilities[level.suffix]
        )
        log_probability = np.log(probabilities)
        if length == 1:
            is_retained[:], log_probability[START_ID] = True, -np.inf
        elif not is_retained.any():
            break
        else:
            backoff = model.backoff.copy()
            backoff[row[level.history[is_retained]]] = np.log(backoff_mass[level.history[is_retained]])
            model = replace(model, backoff=backoff)
        history, row = row[level.history[is_retained]], len(model.word) + np.cumsum(is_retained) - 1
        model = model.add_level(
            NgramLevel(history, level.word[is_retained], log_probability[is_retained], np.zeros(len(history)))
        )
    return model


def _encode_sentences(sentences: Iterable[Sequence[str]]) -> tuple[list[str], Longs]:
    """The vocabulary, and the whole text as word ids with START and END around each sentence."""
    vocabulary = {START: START_ID, END: END_ID}
    word_ids: list[int] = []
    for sentence in sentences:
        if sentence_ids := [
            vocabulary.setdefault(word, len(vocabulary)) for word in sentence if word not in (START, END)
        ]:
            word_ids += (START_ID, *sentence_ids, END_ID)
    if not word_ids:
        raise GrammarError("There are no sentences to estimate a language model from.")
    return list(vocabulary), np.array(word_ids, np.int64)


def _count_ngrams(word_ids: Longs, vocabulary_size: int, order: int) -> list[_NgramCounts]:
    root = np.zeros(vocabulary_size, np.int64)
    levels = [_NgramCounts(root, np.arange(vocabulary_size), root, np.bincount(word_ids))]
    ngram_ids = word_ids  # the n-gram that ends at each position, or -1 where the sentence is too short
    while len(levels) < order:
        ends = 1 + np.flatnonzero((ngram_ids[:-1] >= 0) & (word_ids[1:] != START_ID))
        if not len(ends):
            break
        keys, first_indices, inverse, counts = np.unique_all(ngram_ids[ends - 1] * vocabulary_size + word_ids[ends])
        levels.append(
            _NgramCounts(keys // vocabulary_size, keys % vocabulary_size, ngram_ids[ends[first_indices]], counts)
        )
        ngram_ids = np.full(len(word_ids), -1)
        ngram_ids[ends] = inverse
    return levels


def _compute_kneser_ney_counts(level: _NgramCounts, higher_level: _NgramCounts | None) -> Longs:
    """The continuation count of each n-gram; its raw count at the highest order or at the start of a sentence."""
    continuation_counts = (
        np.bincount(higher_level.suffix, minlength=len(level.counts)) if higher_level else np.zeros_like(level.counts)
    )
    return np.where(level.word == START_ID, 0, np.where(continuation_counts > 0, continuation_counts, level.counts))


def _estimate_discounts(counts: Longs) -> Doubles:
    """The discount of each count, estimated from the numbers of n-grams with counts 1 to 4."""
    discounts = np.array(FALLBACK_DISCOUNTS)
    counts_of_counts = np.bincount(np.minimum(counts, 5), minlength=5)[1:5]
    if counts_of_counts.all():
        ratio = counts_of_counts[0] / (counts_of_counts[0] + 2 * counts_of_counts[1])
        estimated = np.arange(1, 4) - np.arange(2, 5) * ratio * counts_of_counts[1:] / counts_of_counts[:-1]
        if (estimated > 1e-6).all():
            discounts = estimated
    return np.append(0.0, discounts)[np.minimum(counts, 3)]
