"""The common form of phrase lists, grammars and n-grams: a weighted acceptor of words."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from malgwi.core.types import Floats, Ints

EPSILON = -1  # the label of an arc that consumes no word
GARBAGE = "<GARBAGE>"  # the word that matches any speech

type Labels = tuple[int, ...]  # indices into `WordGraph.words`


@dataclass(frozen=True)
class WordGraph:
    """State 0 is the start. Weights are natural-log probabilities. Epsilon arcs form no cycle."""

    words: tuple[str, ...]
    source: Ints  # (arcs,)
    target: Ints  # (arcs,)
    word: Ints  # (arcs,) an index into `words`, or EPSILON
    weight: Floats  # (arcs,)
    final: Floats  # (states,) minus infinity where a sentence cannot end

    @classmethod
    def from_arcs(
        cls, words: Sequence[str], arcs: Sequence[tuple[int, int, int, float]], final: ArrayLike
    ) -> WordGraph:
        """From (source, target, word, weight) tuples."""
        table = np.array(arcs, np.float64).reshape(-1, 4)
        source, target, word = np.ascontiguousarray(table[:, :3].T, np.int32)
        return cls(tuple(words), source, target, word, table[:, 3].astype(np.float32), np.asarray(final, np.float32))

    @classmethod
    def from_sentence(cls, words: Sequence[str], sentence: Sequence[int]) -> WordGraph:
        """A linear acceptor of `sentence`, which holds indices into `words`."""
        arcs = [(index, index + 1, word, 0.0) for index, word in enumerate(sentence)]
        return cls.from_arcs(words, arcs, [-np.inf] * len(sentence) + [0.0])

    def enumerate_sentences(
        self, is_valid_prefix: Callable[[Labels], bool], *, max_count: float = math.inf, merge_paths: bool = False
    ) -> list[tuple[Labels, float]] | None:
        """The labels and log weight of each complete path, in depth-first order from a state's last arc to its first.

        Returns None as soon as a partial or complete path fails `is_valid_prefix`, which must bound the length in a
        cyclic graph, or there are more than `max_count` sentences. With `merge_paths`, only the first path that reaches
        a state with given labels is continued.
        """
        outgoing_arcs: dict[int, list[tuple[int, int, float]]] = {}
        for source, target, word, weight in zip(
            self.source.tolist(), self.target.tolist(), self.word.tolist(), self.weight.tolist(), strict=True
        ):
            outgoing_arcs.setdefault(source, []).append((target, word, weight))
        final_weights = self.final.tolist()
        sentences: list[tuple[Labels, float]] = []
        stack: list[tuple[int, Labels, float]] = [(0, (), 0.0)]
        visited: set[tuple[int, Labels]] = set()
        while stack:
            state, labels, path_weight = stack.pop()
            if merge_paths:
                if (state, labels) in visited:
                    continue
                visited.add((state, labels))
            if final_weights[state] > -math.inf:
                sentences.append((labels, path_weight + final_weights[state]))
            if len(sentences) > max_count or not is_valid_prefix(labels):
                return None
            for target, word, weight in outgoing_arcs.get(state, ()):
                stack.append((target, labels if word == EPSILON else (*labels, word), path_weight + weight))
        return sentences

    def remove_empty_sentence(self) -> WordGraph:
        """Make the start state non-final. Arcs into it are redirected to a copy that has its final weight."""
        if self.final[0] == -np.inf:
            return self
        start_copy, start_arcs = np.int32(len(self.final)), np.flatnonzero(self.source == 0)
        arcs = np.concatenate([np.arange(len(self.source)), start_arcs])
        source = np.concatenate([self.source, np.full(len(start_arcs), start_copy)])
        final = np.concatenate([[-np.inf], self.final[1:], self.final[:1]], dtype=np.float32)
        target = np.where(self.target == 0, start_copy, self.target)[arcs]
        return WordGraph(self.words, source, target, self.word[arcs], self.weight[arcs], final)

    def add_pause_states(self) -> WordGraph:
        """An equivalent graph in which each sentence-final word and each GARBAGE arc has a separate state for pauses.

        Competing final words then need not end at the same frame, and GARBAGE can continue after a pause.
        """
        is_garbage = self.word == (self.words.index(GARBAGE) if GARBAGE in self.words else len(self.words))
        redirected_arcs = np.flatnonzero(is_garbage | (self.word != EPSILON) & (self.final[self.target] > -np.inf))
        state_count = len(self.final)
        _, first_indices, inverse = np.unique(
            self.word[redirected_arcs] * np.int64(state_count) + self.target[redirected_arcs], True, True
        )
        representative_arcs = redirected_arcs[first_indices]
        new_states = np.arange(state_count, state_count + len(first_indices), dtype=np.int32)
        target = self.target.copy()
        target[redirected_arcs] = new_states[inverse]
        has_loop = is_garbage[representative_arcs]
        return WordGraph(
            self.words,
            np.concatenate([self.source, new_states, new_states[has_loop]]),
            np.concatenate([target, self.target[representative_arcs], new_states[has_loop]]),
            np.concatenate([self.word, np.full_like(new_states, EPSILON), self.word[representative_arcs[has_loop]]]),
            np.pad(self.weight, (0, len(new_states) + int(has_loop.sum()))),
            np.pad(self.final, (0, len(new_states)), constant_values=-np.inf),
        )
