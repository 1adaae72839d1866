"""Expands a word graph into pronunciation arcs, with optional pauses and cross-word phonological constraints."""

from typing import NamedTuple

import numpy as np

from malgwi.core.types import Floats, Ints, Longs
from malgwi.graph.lexicon import CompiledLexicon
from malgwi.graph.word_graph import EPSILON, WordGraph
from malgwi.numerics.ragged import gather_rows, lengths_to_row_splits, row_splits_to_row_ids


class PauseWeights(NamedTuple):
    """Log weights of the optional pauses before, between and after words."""

    silence: float
    filler: float | None = None  # a breath, a click or an out-of-grammar word, matched by the background model


class PronunciationGraph(NamedTuple):
    source: Ints
    target: Ints
    pronunciation: Ints  # or EPSILON
    weight: Floats
    final: Floats


def build_pronunciation_graph(
    graph: WordGraph, lexicon: CompiledLexicon, pause_weights: PauseWeights
) -> PronunciationGraph:
    """Replace each word arc with one arc per pronunciation, and add pause self-loops at the start and after words."""
    pause_states = np.union1d(0, graph.target[graph.word != EPSILON]).astype(np.int32)
    loop_weights = [weight for weight in pause_weights if weight is not None]
    source = np.concatenate([graph.source, np.tile(pause_states, len(loop_weights))])
    target = np.concatenate([graph.target, np.tile(pause_states, len(loop_weights))])
    word = np.concatenate([graph.word, np.repeat(lexicon.word_count + np.arange(len(loop_weights)), len(pause_states))])
    weight = np.concatenate([graph.weight, np.repeat(loop_weights, len(pause_states))], dtype=np.float32)

    epsilon_arcs, word_arcs = np.flatnonzero(word == EPSILON), np.flatnonzero(word != EPSILON)
    pronunciation, row_splits = gather_rows(lexicon.first_pronunciation, word[word_arcs])
    arcs = np.concatenate([epsilon_arcs, word_arcs[row_splits_to_row_ids(row_splits)]])
    pronunciation = np.concatenate([np.full(len(epsilon_arcs), EPSILON, np.int32), pronunciation])
    expanded = PronunciationGraph(source[arcs], target[arcs], pronunciation, weight[arcs], graph.final)
    return expanded if lexicon.junctions.all() else _apply_junction_constraints(expanded, lexicon)


def _apply_junction_constraints(graph: PronunciationGraph, lexicon: CompiledLexicon) -> PronunciationGraph:
    """Split each state into entry states by previous tail class, and exit states by next head class."""
    tail_count, head_count = lexicon.junctions.shape
    state_count = len(graph.final)
    epsilon_arcs = np.flatnonzero(graph.pronunciation == EPSILON)
    word_arcs = np.flatnonzero(graph.pronunciation != EPSILON)
    pronunciation = graph.pronunciation[word_arcs]
    # Keys order the tail classes in reverse, so that the start state, which follows a pause, sorts first.
    arc_entry_keys = graph.target[word_arcs] * np.int64(tail_count) + (tail_count - 1 - lexicon.tail[pronunciation])
    arc_exit_keys = graph.source[word_arcs] * np.int64(head_count) + lexicon.head[pronunciation]
    exit_keys = np.unique(arc_exit_keys)

    entry_keys, entry_count = np.union1d(0, arc_entry_keys), 0
    while entry_count < len(entry_keys):  # propagate tail classes along epsilon arcs
        entry_count = len(entry_keys)
        entry_indices, epsilon_indices = _join_by_state(
            entry_keys // tail_count, graph.source[epsilon_arcs], state_count
        )
        propagated_keys = (
            graph.target[epsilon_arcs[epsilon_indices]] * np.int64(tail_count) + entry_keys[entry_indices] % tail_count
        )
        entry_keys = np.union1d(entry_keys, propagated_keys)

    tail = tail_count - 1 - entry_keys % tail_count
    junction_sources, junction_targets = _join_by_state(entry_keys // tail_count, exit_keys // head_count, state_count)
    is_allowed = lexicon.junctions[tail[junction_sources], exit_keys[junction_targets] % head_count]
    junction_sources, junction_targets = junction_sources[is_allowed], junction_targets[is_allowed]
    final = np.where(lexicon.junctions[tail, -1], graph.final[entry_keys // tail_count], -np.inf)
    return PronunciationGraph(
        source=np.concatenate(
            [entry_count + exit_keys.searchsorted(arc_exit_keys), entry_indices, junction_sources]
        ).astype(np.int32),
        target=np.concatenate(
            [
                entry_keys.searchsorted(arc_entry_keys),
                entry_keys.searchsorted(propagated_keys),
                entry_count + junction_targets,
            ]
        ).astype(np.int32),
        pronunciation=np.pad(pronunciation, (0, len(entry_indices) + len(junction_sources)), constant_values=EPSILON),
        weight=np.pad(
            graph.weight[np.concatenate([word_arcs, epsilon_arcs[epsilon_indices]])], (0, len(junction_sources))
        ),
        final=np.pad(final.astype(np.float32), (0, len(exit_keys)), constant_values=-np.inf),
    )


def _join_by_state(left_states: Longs, right_states: Longs | Ints, state_count: int) -> tuple[Ints, Longs]:
    """Return the index pairs (i, j) with `left_states[i] == right_states[j]`, as two arrays."""
    order = np.argsort(right_states, kind="stable")
    right, row_splits = gather_rows(
        lengths_to_row_splits(np.bincount(right_states, minlength=state_count)), left_states
    )
    return row_splits_to_row_ids(row_splits), order[right]
