"""Viterbi search of a hypothesis with one edit: a span of its words is deleted, or competitors replace or precede it.

The graph of all such edits would hold a copy of the competitor lexicon for each word. Instead, the hypothesis is
aligned forward and backward once. Tokens enter one shared prefix tree with the forward score of a position, and leave
it with the backward score of a later one. Position i lies before word i.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.acoustic.pdf_sets import PdfSets, compute_set_max
from malgwi.core.types import Doubles, Floats, Ints, Longs
from malgwi.numerics.jit import inlined, kernel
from malgwi.numerics.ragged import lengths_to_row_splits
from malgwi.rescoring.competitor_trie import NO_WORD, StateTrie

MAX_SPAN_WORDS = 3  # that one edit replaces
NO_FRAME = -1

TOKEN = np.dtype([("score", "f8"), ("node", "u4"), ("entry_frame", "i4")])
# How the tree was entered at a frame: from the hypothesis, or after `previous_word`, which began at `previous_frame`.
ENTRY = np.dtype([("position", "i4"), ("previous_word", "i4"), ("previous_frame", "i4")])
EDIT = np.dtype([("llr", "f8"), ("last_word", "i4"), ("entry_frame", "i4"), ("end_frame", "i4")], align=True)


class ForcedAlignment(NamedTuple):
    """A hypothesis with an optional pause at each position."""

    forward: Doubles  # (frames + 1, words + 1) the best score of the frames before t that ends at a position
    backward: Doubles  # (frames + 1, words + 1) the best score of the frames from t on that starts at a position
    best_forward: Doubles  # (frames,) of any state, after each frame
    state_cost: float  # of entering a state

    @property
    def score(self) -> float:
        return float(self.backward[0, 0])

    def score_deletions(self) -> tuple[Doubles, Longs]:
        """For each word: the score without it, less that of the hypothesis; and the frame where its neighbors meet."""
        scores = self.forward[:, :-1] + self.backward[:, 1:]
        return scores.max(axis=0) - self.score, scores.argmax(axis=0)


class Edits(NamedTuple):
    best: NDArray[np.void]  # (words + 1, MAX_SPAN_WORDS + 1) the EDIT for each position and number of replaced words
    entries: NDArray[np.void]  # (frames,) ENTRY

    def trace_words(self, position: int, span: int) -> tuple[list[int], int, int]:
        """The competitor words of an edit, with its first frame and its end."""
        _, word, frame, end = self.best[position, span].item()
        word_ids, start = [], frame
        while word != NO_WORD:
            word_ids.append(word)
            start, (_, word, frame) = frame, self.entries[frame].item()
        return word_ids[::-1], start, end


class _Workspace(NamedTuple):
    tokens: NDArray[np.void]
    next_tokens: NDArray[np.void]
    token_indices: NDArray[np.uint32]  # (nodes,) into `next_tokens`; valid if that token is on this node
    set_scores: Floats  # (pdf sets,)
    set_frames: Ints  # (pdf sets,) the frame of each of `set_scores`


def align_hypothesis(
    words: list[list[tuple[int, ...]]], scores: Floats, pause_scores: Floats, state_cost: float
) -> ForcedAlignment:
    """`words` has the pdf set of each state of each word. `scores` is (frames, pdfs), `pause_scores` (frames,)."""
    set_ids: dict[tuple[int, ...], int] = {}
    columns = np.array([set_ids.setdefault(pdfs, len(set_ids)) for word in words for pdfs in word], np.int32)
    state_scores, lengths = PdfSets.from_sets(set_ids).compute_max_scores(scores), [len(word) for word in words]
    forward, backward = np.empty((2, len(scores) + 1, len(words) + 1))
    best_forward, unused, states = np.empty(len(scores)), np.empty(len(scores)), np.empty(len(columns))
    reversed_columns, frame_order = columns[::-1].copy(), np.arange(len(scores), dtype=np.int32)
    common = state_scores, pause_scores, state_cost, states
    _align_forward(columns, lengths_to_row_splits(lengths), frame_order, *common, forward, best_forward)
    _align_forward(
        reversed_columns, lengths_to_row_splits(lengths[::-1]), frame_order[::-1].copy(), *common, backward, unused
    )
    return ForcedAlignment(forward, backward[::-1, ::-1].copy(), best_forward, state_cost)


def search_edits(
    trie: StateTrie, alignment: ForcedAlignment, homophone_ids: Ints, scores: Floats, beam: float
) -> Edits:
    """`homophone_ids` has the competitor that sounds like each word, or NO_WORD. It cannot replace that word."""
    node_count, set_count = len(trie.word_ids), len(trie.pdf_sets.row_splits) - 1
    workspace = _Workspace(
        np.empty(node_count, TOKEN),
        np.empty(node_count, TOKEN),
        np.zeros(node_count, np.uint32),
        np.empty(set_count, np.float32),
        np.full(set_count, NO_FRAME, np.int32),
    )
    no_edit = np.array((-np.inf, NO_WORD, 0, 0), EDIT)
    edits = Edits(np.full((len(homophone_ids) + 1, MAX_SPAN_WORDS + 1), no_edit), np.empty(len(scores), ENTRY))
    _search(trie, alignment, homophone_ids, scores, beam, workspace, edits)
    return edits


@kernel
def _align_forward(
    columns: Ints,
    row_splits: Ints,
    frame_order: Ints,
    state_scores: Floats,
    pause_scores: Floats,
    state_cost: float,
    states: Doubles,
    forward: Doubles,
    best_forward: Doubles,
) -> None:
    """With words, states and frames reversed, this gives the backward scores."""
    states[:] = -np.inf
    forward[0, :] = -np.inf
    forward[0, 0] = 0.0
    for step, t in enumerate(frame_order):
        before, after, frame_scores = forward[step], forward[step + 1], state_scores[t]
        after[0] = best = before[0] + pause_scores[t]
        for word in range(len(row_splits) - 1):
            previous = before[word]
            for state in range(np.uint32(row_splits[word]), np.uint32(row_splits[word + 1])):
                score = max(states[state], previous - state_cost) + frame_scores[np.uint32(columns[state])]
                previous, states[state], best = states[state], score, max(best, score)
            after[word + 1] = max(before[word + 1] + pause_scores[t], states[row_splits[word + 1] - 1])
            best = max(best, after[word + 1])
        best_forward[step] = best


@kernel
def _search(
    trie: StateTrie,
    alignment: ForcedAlignment,
    homophone_ids: Ints,
    scores: Floats,
    beam: float,
    workspace: _Workspace,
    edits: Edits,
) -> None:
    tokens, next_tokens, token_count, cutoff = workspace.tokens, workspace.next_tokens, 0, -np.inf
    loop_score, loop_word, loop_frame = -np.inf, NO_WORD, NO_FRAME
    for t in range(len(scores)):
        entry, position = edits.entries[t], np.argmax(alignment.forward[t])
        entry_score, oldest_position = alignment.forward[t, position], position - MAX_SPAN_WORDS
        entry["position"], entry["previous_word"], entry["previous_frame"] = position, NO_WORD, NO_FRAME
        if loop_score > entry_score and edits.entries[loop_frame]["position"] >= oldest_position:
            entry["position"], entry_score = edits.entries[loop_frame]["position"], loop_score
            entry["previous_word"], entry["previous_frame"] = loop_word, loop_frame
        count = _enter_children(trie, 0, entry_score - alignment.state_cost, t, cutoff, next_tokens, 0, workspace)
        for index in range(token_count):
            token = tokens[index]
            score, node, frame = token["score"], token["node"], token["entry_frame"]
            if score >= cutoff and edits.entries[frame]["position"] >= oldest_position:
                count = _add_token(node, score, frame, next_tokens, count, workspace)
                count = _enter_children(
                    trie, node, score - alignment.state_cost, frame, cutoff, next_tokens, count, workspace
                )
        best, loop_score = alignment.best_forward[t], -np.inf
        for index in range(count):
            token = next_tokens[index]
            pdf_set, word = np.uint32(trie.pdf_set_ids[token["node"]]), trie.word_ids[token["node"]]
            if workspace.set_frames[pdf_set] != t:
                workspace.set_frames[pdf_set] = t
                workspace.set_scores[pdf_set] = compute_set_max(trie.pdf_sets, pdf_set, scores[t])
            token["score"] += workspace.set_scores[pdf_set]
            best = max(best, token["score"])
            if word != NO_WORD:
                score = token["score"] - trie.exit_costs[token["node"]]
                _record_edits(alignment, homophone_ids, word, score, token["entry_frame"], t + 1, edits)
                if score > loop_score:
                    loop_score, loop_word, loop_frame = score, word, token["entry_frame"]
        tokens, next_tokens, token_count, cutoff = next_tokens, tokens, count, best - beam


@inlined
def _enter_children(
    trie: StateTrie,
    node: int,
    score: float,
    entry_frame: int,
    cutoff: float,
    tokens: NDArray[np.void],
    count: int,
    workspace: _Workspace,
) -> int:
    for child in range(np.uint32(trie.first_child[node]), np.uint32(trie.first_child[node + 1])):
        if score - trie.entry_costs[child] >= cutoff:
            count = _add_token(child, score - trie.entry_costs[child], entry_frame, tokens, count, workspace)
    return count


@inlined
def _add_token(
    node: int, score: float, entry_frame: int, tokens: NDArray[np.void], count: int, workspace: _Workspace
) -> int:
    """Keep the best token of each node. Returns the new number of tokens."""
    index = workspace.token_indices[node]
    if index < count and tokens[index]["node"] == node:
        if score > tokens[index]["score"]:
            tokens[index]["score"], tokens[index]["entry_frame"] = score, entry_frame
        return count
    workspace.token_indices[node], token = count, tokens[count]
    token["score"], token["node"], token["entry_frame"] = score, node, entry_frame
    return count + 1


@inlined
def _record_edits(
    alignment: ForcedAlignment, homophone_ids: Ints, word: int, score: float, entry_frame: int, end: int, edits: Edits
) -> None:
    """Complete a competitor that ends at frame `end` with each suffix of the hypothesis."""
    entry = edits.entries[entry_frame]
    position = entry["position"]
    for span in range(min(MAX_SPAN_WORDS, len(homophone_ids) - position) + 1):
        llr, edit = (
            score + alignment.backward[end, position + span] - alignment.backward[0, 0],
            edits.best[position, span],
        )
        if llr > edit["llr"] and not (
            span == 1 and entry["previous_word"] == NO_WORD and word == homophone_ids[position]
        ):
            edit["llr"], edit["last_word"], edit["entry_frame"], edit["end_frame"] = llr, word, entry_frame, end
