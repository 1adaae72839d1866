"""Phrases that differ from what was said by one word, so that real speech becomes a hard negative."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Literal

import numpy as np

from malgwi.grammar.syntax import Words
from malgwi.rescoring.word_lists import load_word_list

# Named from the side of the speech: it has an extra word, has another word, or lacks a word of the phrase.
# A harmless difference is in a function word, and leaves the result correct.
type EditKind = Literal["extra", "replaced", "missing", "harmless"]

CRITICAL_PROBABILITY = 0.4  # that an edit concerns a negation, a number or a unit
EDGE_PROBABILITY = 0.3  # that an extra word is the first or the last, as "don't" and "tomorrow" are
TWO_WORD_PROBABILITY = 0.15  # that two words are extra
SIMILAR_CANDIDATES = 30  # a similar word is the closest in spelling of so many


class PhraseEditor:
    """`words` are those that the model can pronounce."""

    def __init__(self, words: Sequence[str], language: str, rng: np.random.Generator) -> None:
        self._rng, self._critical = rng, frozenset(load_word_list("critical", language))
        skip_words = (word for phrase in load_word_list("skip", language) for word in phrase.split() if word == phrase)
        self.harmless_words = frozenset([*load_word_list("function", language), *skip_words])
        self._content_words = [word for word in words if word not in self.harmless_words] or list(words)
        self._critical_words = [word for word in words if word in self._critical] or self._content_words
        self._function_words = [word for word in words if word in load_word_list("function", language)]

    def edit_phrase(self, text: Words, kind: EditKind, *, is_typical: bool = False) -> Words | None:
        """A phrase beside which `text` has a difference of `kind`, or None if `text` allows none.

        Training needs the hardest cases. With `is_typical`, one word changes, and a replacement need not be similar.
        """
        if kind == "harmless":
            return self._edit_function_word(text)
        if kind == "missing":
            position = self._rng.integers(len(text) + 1)
            return (*text[:position], self._choose_word(), *text[position:])
        if not (indices := [index for index, word in enumerate(text) if word not in self.harmless_words]):
            return None
        critical_indices = [index for index in indices if text[index] in self._critical]
        if critical_indices and self._rng.random() < CRITICAL_PROBABILITY:
            indices = critical_indices
        elif kind == "extra" and self._rng.random() < EDGE_PROBABILITY:
            indices = [indices[0], indices[-1]]
        index = indices[self._rng.integers(len(indices))]
        if kind == "replaced":
            return (*text[:index], self._choose_replacement(text[index], is_typical), *text[index + 1 :])
        return (
            *text[:index],
            *text[index + 1 + (not is_typical and self._rng.random() < TWO_WORD_PROBABILITY) :],
        ) or None

    def _edit_function_word(self, text: Words) -> Words | None:
        indices = [index for index, word in enumerate(text) if word in self._function_words]
        if len(text) < 3 or not indices:
            return None
        index = indices[self._rng.integers(len(indices))]
        replacement = self._function_words[self._rng.integers(len(self._function_words))]
        is_exchanged = self._rng.random() < 0.5 and max(len(text[index]), len(replacement)) <= 3  # as "a" for "the"
        return (*text[:index], *[replacement] * is_exchanged, *text[index + 1 :])

    def _choose_word(self) -> str:
        words = self._critical_words if self._rng.random() < CRITICAL_PROBABILITY else self._content_words
        return words[self._rng.integers(len(words))]

    def _choose_replacement(self, word: str, is_typical: bool) -> str:
        """Of a large list, the search picks the entry that sounds closest, so half of the replacements are similar."""
        candidates = [other for _ in range(SIMILAR_CANDIDATES) if (other := self._choose_word()) != word] or [word]
        if is_typical or self._rng.random() < 0.5:
            return min(candidates[:4], key=lambda other: abs(len(other) - len(word)))
        return max(candidates, key=lambda other: SequenceMatcher(None, word, other).ratio())
