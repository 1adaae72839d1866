"""Competitor words as a prefix tree of HMM states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from malgwi.acoustic.model import AcousticModel
from malgwi.acoustic.pdf_sets import PdfSetLookup, PdfSets
from malgwi.acoustic.tree import WORD_END, WORD_START
from malgwi.core.types import Floats, Ints
from malgwi.numerics.ragged import lengths_to_row_splits

NO_WORD = -1

UnitSequence = tuple[int, ...]


class StateTrie(NamedTuple):
    """Node 0 is the root, and emits nothing. The children of a node are consecutive."""

    pdf_sets: PdfSets
    pdf_set_ids: Ints  # (nodes,)
    first_child: Ints  # (nodes + 1,)
    entry_costs: Floats  # (nodes,) their sum from the root is the lowest cost of any word at or below the node
    exit_costs: Floats  # (nodes,) the rest of the cost of the word that ends here
    word_ids: Ints  # (nodes,) the word that ends here, or NO_WORD


class WordExpander:
    """Expands a pronunciation to HMM states. A state at a word boundary has the pdfs of every possible neighbor."""

    def __init__(self, model: AcousticModel, marks_word_position: bool) -> None:
        self._first_state, self._marks_word_position = model.units.first_state.tolist(), marks_word_position
        self._lookup = PdfSetLookup(model.tree)
        self._triphone_states: dict[tuple[int | None, int, int | None], list[tuple[int, ...]]] = {}

    def expand_word(self, units: UnitSequence) -> list[tuple[int, ...]]:
        """The pdf set of each state."""
        triphones = zip((None, *units), units, (*units[1:], None), strict=False)
        return [pdfs for triphone in triphones for pdfs in self.expand_phone(*triphone)]

    def expand_any_context(self, units: UnitSequence) -> list[tuple[int, ...]]:
        """As `expand_word`, with all pdfs of each state."""
        return [self._lookup.find_pdfs(state) for unit in units for state in range(*self._first_state[unit : unit + 2])]

    def expand_phone(self, left: int | None, unit: int, right: int | None) -> list[tuple[int, ...]]:
        """The pdf set of each state of `unit`. A neighbor is None at a word boundary."""
        if (states := self._triphone_states.get((left, unit, right))) is None:
            position = (WORD_START * (left is None) + WORD_END * (right is None)) * self._marks_word_position
            context = None if left is None else (left,), None if right is None else (right,), (position,)
            states = [self._lookup.find_pdfs(state, context) for state in range(*self._first_state[unit : unit + 2])]
            self._triphone_states[left, unit, right] = states
        return states


def build_trie(words: Sequence[Sequence[tuple[int, ...]]], costs: Floats) -> StateTrie:
    """`words` has the pdf set of each state of each word; no two are equal. `costs` are in units of frame scores."""
    set_ids: dict[tuple[int, ...], int] = {}
    states = np.array([set_ids.setdefault(pdfs, len(set_ids)) for word in words for pdfs in word], np.int64)
    row_splits = lengths_to_row_splits([len(word) for word in words])
    lengths, word_nodes = np.diff(row_splits), np.zeros(len(words), np.int64)
    parents, node_sets, lowest_costs, node_count = [np.full(1, -1)], [np.zeros(1)], [np.zeros(1)], 1
    for depth in range(lengths.max(initial=0)):
        longer = np.flatnonzero(lengths > depth)
        keys, inverse = np.unique(
            word_nodes[longer] * len(set_ids) + states[row_splits[longer] + depth], return_inverse=True
        )
        word_nodes[longer], node_count = node_count + inverse, node_count + len(keys)
        parents.append(keys // len(set_ids))
        node_sets.append(keys % len(set_ids))
        lowest_costs.append(np.full(len(keys), np.inf))
        np.minimum.at(lowest_costs[-1], inverse, costs[longer])
    parent, lookahead = np.concatenate(parents), np.concatenate(lowest_costs).astype(np.float32)
    word_ids, exit_costs = np.full(node_count, NO_WORD, np.int32), np.zeros(node_count, np.float32)
    word_ids[word_nodes], exit_costs[word_nodes] = np.arange(len(words)), costs - lookahead[word_nodes]
    return StateTrie(
        pdf_sets=PdfSets.from_sets(set_ids),
        pdf_set_ids=np.concatenate(node_sets).astype(np.int32),
        first_child=parent.searchsorted(np.arange(node_count + 1)).astype(np.int32),
        entry_costs=lookahead - lookahead[parent],
        exit_costs=exit_costs,
        word_ids=word_ids,
    )
