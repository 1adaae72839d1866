"""Sets of pdfs, or of Gaussians, whose score at a frame is the maximum over their members."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from malgwi.acoustic.tree import LEAF, DecisionTree
from malgwi.core.types import Floats, Ints
from malgwi.numerics.jit import inlined, kernel
from malgwi.numerics.ragged import lengths_to_row_splits


class PdfSets(NamedTuple):
    """Set s has the columns `members[row_splits[s] : row_splits[s + 1]]` of a score matrix."""

    row_splits: Ints
    members: Ints

    @classmethod
    def from_sets(cls, pdf_sets: Iterable[Collection[int]]) -> PdfSets:
        sets = list(pdf_sets)
        members = np.array([member for pdf_set in sets for member in pdf_set], np.int32)
        return cls(lengths_to_row_splits([len(pdf_set) for pdf_set in sets]), members)

    @classmethod
    def from_row_splits(cls, row_splits: Ints) -> PdfSets:
        """Sets of consecutive columns."""
        return cls(row_splits, np.arange(row_splits[-1], dtype=np.int32))

    def compute_max_scores(self, scores: Floats) -> Floats:
        """Reduce `scores` from shape (frame_count, column_count) to (frame_count, set_count)."""
        max_scores = np.empty((len(scores), len(self.row_splits) - 1), np.float32)
        _fill_max_scores(self, scores, max_scores)
        return max_scores


class PdfSetLookup:
    """Finds the pdfs that a decision tree can give a state whose context is partly unknown."""

    def __init__(self, tree: DecisionTree) -> None:
        self._column, self._link = tree.column.tolist(), tree.link.tolist()
        self._members = [row.tobytes() for row in tree.members]

    def find_pdfs(self, state: int, context: Sequence[Sequence[int] | None] = (None, None, None)) -> tuple[int, ...]:
        """`context` lists the possible left phones, right phones and word positions. None allows any value."""
        pdfs, nodes = set(), [state]
        while nodes:
            node = nodes.pop()
            if self._column[node] == LEAF:
                pdfs.add(self._link[node])
                continue
            values = context[self._column[node]]
            answers = (0, 1) if values is None else {self._members[node][value] for value in values}
            nodes += [self._link[node] + answer for answer in answers]
        return tuple(sorted(pdfs))


@inlined
def compute_set_max(pdf_sets: PdfSets, set_index: int | np.uint32, scores: Floats) -> np.float32:
    max_score = np.float32(-np.inf)
    for index in range(pdf_sets.row_splits[set_index], pdf_sets.row_splits[set_index + 1]):
        # unsigned, to skip the negative-index check
        max_score = max(max_score, scores[np.uint32(pdf_sets.members[np.uint32(index)])])
    return max_score


@kernel
def _fill_max_scores(pdf_sets: PdfSets, scores: Floats, max_scores: Floats) -> None:
    for t in range(len(scores)):
        for set_index in range(max_scores.shape[1]):
            max_scores[t, set_index] = compute_set_max(pdf_sets, set_index, scores[t])
