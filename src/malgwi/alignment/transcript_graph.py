"""Word graphs for aligning speech that may deviate from its transcript and return to it.

In both graphs, `words` is the whole transcript followed by GARBAGE, so each label is a word index in the transcript.
Every deviation passes through GARBAGE, which is context-independent, so a skip needs no arc per pair of phones.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from malgwi.graph.word_graph import EPSILON, WordGraph

# Log weights.
DEVIATION_WEIGHT = -80.0
WORD_SKIP_WEIGHT = -0.05  # per word; favors the nearer of two acoustically similar positions

ENTRY_STRIDE = 4  # words between the entry points of the factor graph


class TranscriptSpan(NamedTuple):
    """The part of a transcript that one search covers."""

    word_indices: Sequence[int]  # ascending
    starts_off_transcript: bool
    must_reach_end: bool  # a path can end before the last word only by deviating from the transcript


def build_sequential_graph(words: tuple[str, ...], span: TranscriptSpan) -> WordGraph:
    """Accept the words in order.

    Two states precede each word: an on-transcript state, and an off-transcript state that allows garbage and word
    skips.
    """
    word_indices, garbage = span.word_indices, len(words) - 1
    state_count = 2 * len(word_indices) + 2
    on_states, off_states = (
        range(first, state_count, 2) for first in ((1, 0) if span.starts_off_transcript else (0, 1))
    )
    arcs = [
        (state, off_state, garbage, DEVIATION_WEIGHT) for state, off_state in zip(on_states, off_states, strict=True)
    ]
    arcs += [(state, state, garbage, 0.0) for state in off_states]
    for index, word_index in enumerate(word_indices):
        arcs += [
            (off_states[index], on_states[index + 1], word_index, 0.0),
            (off_states[index], off_states[index + 1], EPSILON, WORD_SKIP_WEIGHT),
        ]
        if index == 0 or word_index == word_indices[index - 1] + 1:
            arcs.append((on_states[index], on_states[index + 1], word_index, 0.0))
    final = np.zeros(state_count)
    if span.must_reach_end:
        final[on_states[:-1]] = -np.inf
    return WordGraph.from_arcs(words, arcs, final)


def build_factor_graph(words: tuple[str, ...], word_indices: Sequence[int]) -> WordGraph:
    """Accept substrings of the words in any order.

    All start at one off-transcript state, so they share a prefix tree.
    """
    garbage = len(words) - 1
    arcs = [(state, 0, garbage, DEVIATION_WEIGHT if state else 0.0) for state in range(len(word_indices) + 1)]
    arcs += [(index, index + 1, word_indices[index], 0.0) for index in range(1, len(word_indices))]
    arcs += [(0, index + 1, word_indices[index], 0.0) for index in range(0, len(word_indices), ENTRY_STRIDE)]
    return WordGraph.from_arcs(words, arcs, np.zeros(len(word_indices) + 1))
