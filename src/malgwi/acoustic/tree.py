"""State tying: a phonetic decision tree that maps an HMM state and its context to a pdf."""

from dataclasses import dataclass

import numpy as np

from malgwi.core.types import Bools, Ints
from malgwi.numerics.jit import kernel, select_branchless

# The columns of a context array. STATE selects the root, and questions test the other columns.
LEFT, RIGHT, POSITION, STATE = range(4)
LEAF = -1
CONTEXT_BATCH_SIZE = 16

# Bit flags of a phone's word position.
WORD_START, WORD_END = 1, 2
POSITION_COUNT = 4


@dataclass(frozen=True)
class DecisionTree:
    """A phonetic decision tree with one root per HMM state: node s is the root for state s."""

    column: Ints  # (nodes,) the context column that the node tests, or LEAF
    members: Bools  # (nodes, values) the values for which the answer is yes
    link: Ints  # (nodes,) the "no" child, with the "yes" child at the next index; for a leaf, its pdf

    @classmethod
    def create_untied(cls, state_count: int) -> DecisionTree:
        """A context-independent tree with one pdf per state."""
        return cls(
            np.full(state_count, LEAF, np.int32),
            np.zeros((state_count, 0), np.bool_),
            np.arange(state_count, dtype=np.int32),
        )

    @property
    def is_context_dependent(self) -> bool:
        return bool(self.members.size)

    def look_up_pdfs(self, contexts: Ints) -> Ints:
        """Map `contexts`, of shape (context_count, 4), to their pdfs."""
        pdfs = np.empty(len(contexts), np.int32)
        _traverse_tree(self.column, self.members, self.link, contexts, pdfs)
        return pdfs


@kernel
def _traverse_tree(column: Ints, members: Bools, link: Ints, contexts: Ints, pdfs: Ints) -> None:
    """Descend one level for a whole batch of rows at a time, so that the CPU can overlap their memory loads."""
    for start in range(0, len(contexts), CONTEXT_BATCH_SIZE):
        nodes = pdfs[start : start + CONTEXT_BATCH_SIZE]
        batch = contexts[start : start + CONTEXT_BATCH_SIZE]
        is_descending = True
        for row in range(len(nodes)):
            nodes[row] = batch[row, STATE]
        while is_descending and members.size:
            is_descending = False
            for row in range(len(nodes)):
                node = np.uint32(nodes[row])
                is_internal = column[node] != LEAF
                answer = members[node, np.uint32(batch[row, np.uint32(column[node] * is_internal)])]
                nodes[row] = select_branchless(is_internal, link[node] + answer, node)
                is_descending |= is_internal
        for row in range(len(nodes)):
            nodes[row] = link[nodes[row]]
