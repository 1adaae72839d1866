"""Minimizes a word graph by merging equivalent states."""

import numpy as np
from numpy.typing import NDArray

from malgwi.core.types import Floats
from malgwi.graph.word_graph import WordGraph

MAX_ARC_VISITS = 20_000_000  # each iteration visits every arc; the longest sentence sets the iteration count
WEIGHT_DECIMALS = 4  # weights equal to this many decimals are treated as equal


def minimize_graph(graph: WordGraph) -> WordGraph:
    """Moore's partition refinement on 64-bit hashes: after k iterations a state's hash covers its next k arcs.

    A graph too deep to converge within MAX_ARC_VISITS is returned unchanged.
    """
    arc_hashes = _mix_hash(_mix_hash(graph.word.astype(np.uint64)) + _weights_to_bits(graph.weight))
    final_hashes = _mix_hash(_weights_to_bits(graph.final))
    state_hashes, class_count = final_hashes, 0
    for _ in range(MAX_ARC_VISITS // max(len(arc_hashes), 1)):
        arc_hash_sums = np.zeros_like(final_hashes)
        np.add.at(arc_hash_sums, graph.source, _mix_hash(arc_hashes + state_hashes[graph.target]))
        state_hashes = _mix_hash(final_hashes + arc_hash_sums)
        previous_count, class_count = class_count, 1 + int(np.count_nonzero(np.diff(np.sort(state_hashes))))
        if class_count in (previous_count, len(state_hashes)):
            break
    else:
        return graph
    _, first_states, state_classes = np.unique(state_hashes, return_index=True, return_inverse=True)
    representatives = np.sort(first_states)
    new_state_ids = np.searchsorted(representatives, first_states)[state_classes].astype(np.int32)
    arc_mask = first_states[state_classes[graph.source]] == graph.source
    source, target = new_state_ids[graph.source[arc_mask]], new_state_ids[graph.target[arc_mask]]
    return WordGraph(
        graph.words, source, target, graph.word[arc_mask], graph.weight[arc_mask], graph.final[representatives]
    )


def _weights_to_bits(weights: Floats) -> NDArray[np.uint64]:
    return (np.round(weights.astype(np.float64), WEIGHT_DECIMALS) + 0.0).view(np.uint64)  # adding zero removes -0.0


def _mix_hash(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The SplitMix64 mixing function."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
