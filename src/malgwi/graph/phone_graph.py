"""Expands pronunciations into phone arcs. Words share a prefix tree, and arcs with the same target share suffixes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.core.types import Bools, Floats, Ints
from malgwi.graph.decoding_graph import NO_LABEL
from malgwi.graph.lexicon import CompiledLexicon
from malgwi.graph.pronunciation_graph import PronunciationGraph
from malgwi.graph.word_graph import EPSILON
from malgwi.numerics.jit import inlined, kernel
from malgwi.numerics.ragged import lengths_to_row_splits

PHONE_ARC = np.dtype([("source", "i4"), ("target", "i4"), ("phone", "i4"), ("label", "i4"), ("weight", "f4")])


class PhoneGraph(NamedTuple):
    """An arc's phone is EPSILON or `unit * POSITION_COUNT + position`. A word's label is on its last phone."""

    first_arc: Ints  # (states + 1,)
    arcs: NDArray[np.void]  # PHONE_ARC
    final: Floats  # (states,)


class _PhoneSequences(NamedTuple):
    first_phone: Ints
    phones: Ints
    label: Ints


class _SuffixChains(NamedTuple):
    """One chain of states per pair of pronunciation and target state."""

    chain_ids: Ints
    first_state: Ints
    is_built: Bools


def build_phone_graph(graph: PronunciationGraph, lexicon: CompiledLexicon) -> PhoneGraph:
    """Expand each pronunciation arc into phone arcs, with language model look-ahead in the prefix trees."""
    has_word = graph.pronunciation != EPSILON
    order = np.lexsort((np.where(has_word, lexicon.rank[graph.pronunciation], -1), graph.source))
    graph = PronunciationGraph(
        graph.source[order], graph.target[order], graph.pronunciation[order], graph.weight[order], graph.final
    )
    state_count = len(graph.final)
    phone_counts = np.where(has_word[order], np.diff(lexicon.first_phone)[graph.pronunciation], 1)
    _, first_indices, chain_ids = np.unique(graph.pronunciation * np.int64(state_count) + graph.target, True, True)
    suffixes = _SuffixChains(
        chain_ids.astype(np.int32),
        state_count + lengths_to_row_splits(phone_counts[first_indices] - 1),
        np.zeros(len(first_indices), np.bool_),
    )

    arcs = np.empty(phone_counts.sum() + suffixes.first_state[-1], PHONE_ARC)
    lookahead_weights = np.zeros(suffixes.first_state[-1] + phone_counts.sum(), np.float32)
    sequences = _PhoneSequences(lexicon.first_phone, lexicon.phones, lexicon.label)
    arc_count, state_count = _write_phone_arcs(
        graph, sequences, suffixes, np.empty(phone_counts.max(initial=0) + 1, np.int32), lookahead_weights, arcs
    )

    arcs = arcs[np.argsort(arcs["source"][:arc_count], kind="stable")]
    # Language model look-ahead: each tree branch carries the weight of the most probable word below it.
    arcs["weight"] += lookahead_weights[arcs["target"]] - lookahead_weights[arcs["source"]]
    final = np.pad(graph.final, (0, state_count - len(graph.final)), constant_values=-np.inf)
    return PhoneGraph(lengths_to_row_splits(np.bincount(arcs["source"], minlength=state_count)), arcs, final)


@kernel
def _write_phone_arcs(
    graph: PronunciationGraph,
    sequences: _PhoneSequences,
    suffixes: _SuffixChains,
    path: Ints,
    lookahead_weights: Floats,
    arcs: NDArray[np.void],
) -> tuple[int, int]:
    """Return the arc and state counts.

    The arcs of `graph` must be sorted by source and phone sequence. `path` holds the previous word's tree states.
    """
    arc_count, state_count = 0, int(suffixes.first_state[-1])
    for arc in range(len(graph.source)):
        pronunciation, target, weight = graph.pronunciation[arc], graph.target[arc], graph.weight[arc]
        if pronunciation == EPSILON:
            arc_count = _add_arc(arcs, arc_count, graph.source[arc], target, EPSILON, NO_LABEL, weight)
            continue
        phones = sequences.phones[sequences.first_phone[pronunciation] : sequences.first_phone[pronunciation + 1]]
        reused_length = _count_common_prefix(graph, sequences, arc - 1)
        prefix_length = max(reused_length, _count_common_prefix(graph, sequences, arc))
        path[0] = graph.source[arc]
        for depth in range(prefix_length):
            if depth >= reused_length:
                path[depth + 1], lookahead_weights[state_count] = state_count, weight
                arc_count = _add_arc(arcs, arc_count, path[depth], state_count, phones[depth], NO_LABEL, 0.0)
                state_count += 1
            lookahead_weights[path[depth + 1]] = max(lookahead_weights[path[depth + 1]], weight)

        chain_id = suffixes.chain_ids[arc]
        for depth in range(len(phones)):
            inner_state, is_last = suffixes.first_state[chain_id] + depth, depth == len(phones) - 1
            next_state, label = (target, sequences.label[pronunciation]) if is_last else (inner_state, NO_LABEL)
            if depth == prefix_length:
                arc_count = _add_arc(arcs, arc_count, path[depth], next_state, phones[depth], label, weight)
            if depth and not suffixes.is_built[chain_id]:
                arc_count = _add_arc(arcs, arc_count, inner_state - 1, next_state, phones[depth], label, 0.0)
        suffixes.is_built[chain_id] = True
    return arc_count, state_count


@inlined
def _count_common_prefix(graph: PronunciationGraph, sequences: _PhoneSequences, arc: int) -> int:
    """Length of the phone prefix that `arc` shares with the next arc. A word's last phone is never shared."""
    if arc < 0 or arc + 1 == len(graph.source) or graph.source[arc] != graph.source[arc + 1]:
        return 0
    if graph.pronunciation[arc] == EPSILON:
        return 0
    pronunciation, next_pronunciation = graph.pronunciation[arc], graph.pronunciation[arc + 1]
    start, next_start = sequences.first_phone[pronunciation], sequences.first_phone[next_pronunciation]
    max_length = (
        min(
            sequences.first_phone[pronunciation + 1] - start, sequences.first_phone[next_pronunciation + 1] - next_start
        )
        - 1
    )
    length = 0
    while length < max_length and sequences.phones[start + length] == sequences.phones[next_start + length]:
        length += 1
    return length


@inlined
def _add_arc(
    arcs: NDArray[np.void], arc_count: int, source: int, target: int, phone: int, label: int, weight: float
) -> int:
    arc = arcs[arc_count]
    arc["source"], arc["target"], arc["phone"], arc["label"], arc["weight"] = source, target, phone, label, weight
    return arc_count + 1
