"""Expands triphones into HMM states. There can be millions of arcs, so each is written once, at its final index."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.acoustic.model import Units
from malgwi.acoustic.tree import POSITION_COUNT
from malgwi.core.types import Floats, Ints
from malgwi.graph.decoding_graph import NO_LABEL, NO_UNIT, NULL, DecodingGraph, compute_null_levels
from malgwi.graph.phone_graph import PhoneGraph
from malgwi.graph.triphones import TriphoneGraph
from malgwi.graph.word_graph import EPSILON
from malgwi.numerics.jit import inlined, kernel

# in `entry_arcs`, marks a null node that is not removed; other values are a removed node's only incoming arc
_RETAINED = -1


class HmmNodes(NamedTuple):
    """The states of the triphone graph, followed by the emitting nodes."""

    pdf: Ints  # (nodes,) or NULL
    parent: Ints  # (nodes,) of an emitting node
    weight: Floats  # (nodes,) of the arc from that parent
    last_node: Ints  # (triphone arcs,) the node from which each reaches its target


def expand_hmm_states(triphone_graph: TriphoneGraph, phone_graph: PhoneGraph, units: Units, pdfs: Ints) -> HmmNodes:
    """Create the emitting nodes. `pdfs` has one entry per HMM state of each triphone arc."""
    null_count = len(triphone_graph.final)
    capacity = null_count + len(pdfs)
    pdf, parent, weight = np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity, np.float32)
    pdf[:null_count], last_node = NULL, np.empty(len(triphone_graph.arcs), np.int32)
    node_count = _fill_hmm_nodes(
        triphone_graph.arcs,
        phone_graph.arcs,
        units.first_state,
        pdfs,
        null_count,
        HmmNodes(pdf, parent, weight, last_node),
    )
    return HmmNodes(pdf[:node_count], parent[:node_count], weight[:node_count], last_node)


def build_decoding_graph(
    hmm_nodes: HmmNodes, triphone_graph: TriphoneGraph, phone_graph: PhoneGraph, keep_phone_ends: bool
) -> DecodingGraph:
    """Connect the nodes. Unless `keep_phone_ends`, null nodes where no paths merge and no word ends are removed."""
    null_count = len(triphone_graph.final)
    entry_arcs = np.full(null_count, _RETAINED, np.int32)
    if not keep_phone_ends:
        _find_removable_states(
            triphone_graph.arcs, phone_graph.arcs, triphone_graph.final, np.zeros(null_count, np.int32), entry_arcs
        )
    is_retained = entry_arcs == _RETAINED
    new_ids = np.cumsum(is_retained, dtype=np.int32) - np.int32(1)
    removed_count = null_count - 1 - int(new_ids[-1])
    pdf = hmm_nodes.pdf[removed_count:].copy()
    arc_count = len(hmm_nodes.pdf) - null_count + len(triphone_graph.arcs) - removed_count
    final = np.full(len(pdf), -np.inf, np.float32)
    final[: null_count - removed_count] = triphone_graph.final[is_retained]
    first_arc = np.zeros(len(pdf) + 2, np.int32)
    target, weight, next_word_weight, label, unit = (
        np.empty(arc_count, dtype) for dtype in ("i4", "f4", "f4", "i4", "i4")
    )
    graph = DecodingGraph(pdf, pdf, final, first_arc, target, weight, next_word_weight, label, unit)
    _write_arcs(hmm_nodes, triphone_graph.arcs, phone_graph.arcs, entry_arcs, new_ids, graph)
    return graph._replace(first_arc=first_arc[:-1], level=compute_null_levels(pdf, first_arc, target))


@kernel
def _fill_hmm_nodes(
    triphone_arcs: NDArray[np.void],
    phone_arcs: NDArray[np.void],
    first_state: Ints,
    pdfs: Ints,
    node_count: int,
    hmm_nodes: HmmNodes,
) -> int:
    """Return the node count. Triphones of one phone arc share nodes along their common prefix of pdfs."""
    pdf_index, first_sibling = 0, node_count
    for index in range(len(triphone_arcs)):
        triphone, previous = triphone_arcs[index], triphone_arcs[index - 1]
        if triphone["source"] != previous["source"] or triphone["origin"] != previous["origin"]:
            first_sibling = node_count
        phone_arc = phone_arcs[triphone["origin"]]
        node, weight, unit = int(triphone["source"]), phone_arc["weight"], phone_arc["phone"] // POSITION_COUNT
        for _ in range(0 if phone_arc["phone"] == EPSILON else first_state[unit + 1] - first_state[unit]):
            child = first_sibling
            while child < node_count and (hmm_nodes.parent[child] != node or hmm_nodes.pdf[child] != pdfs[pdf_index]):
                child += 1
            if child == node_count:
                hmm_nodes.pdf[child], hmm_nodes.parent[child], hmm_nodes.weight[child] = pdfs[pdf_index], node, weight
                node_count += 1
            node, weight, pdf_index = child, 0.0, pdf_index + 1
        hmm_nodes.last_node[index] = node
    return node_count


@kernel
def _find_removable_states(
    triphone_arcs: NDArray[np.void], phone_arcs: NDArray[np.void], final: Floats, in_degree: Ints, entry_arcs: Ints
) -> None:
    """A non-final state whose only incoming arc is an unlabeled phone can be merged into that phone's last node."""
    for index in range(len(triphone_arcs)):
        state, phone_arc = triphone_arcs[index]["target"], phone_arcs[triphone_arcs[index]["origin"]]
        in_degree[state] += 1
        is_unlabeled_phone = phone_arc["phone"] != EPSILON and phone_arc["label"] == NO_LABEL
        entry_arcs[state] = (
            index if is_unlabeled_phone and state and in_degree[state] == 1 and final[state] == -np.inf else _RETAINED
        )


@kernel
def _write_arcs(
    hmm_nodes: HmmNodes,
    triphone_arcs: NDArray[np.void],
    phone_arcs: NDArray[np.void],
    entry_arcs: Ints,
    new_ids: Ints,
    graph: DecodingGraph,
) -> None:
    """Counting sort by source. The first pass counts at offset 2 in `first_arc`, and the second pass writes."""
    null_count, emitting_count = len(entry_arcs), len(hmm_nodes.pdf) - len(entry_arcs)
    removed_count = len(hmm_nodes.pdf) - len(graph.pdf)
    for is_writing in range(2):
        for index in range(emitting_count + len(triphone_arcs)):
            if index < emitting_count:
                source = hmm_nodes.parent[null_count + index]
                target = null_count + index - removed_count
                weight = hmm_nodes.weight[null_count + index]
                next_word_weight, label, unit = np.float32(0), NO_LABEL, NO_UNIT
            else:
                triphone = triphone_arcs[index - emitting_count]
                if entry_arcs[triphone["target"]] != _RETAINED:
                    continue
                phone_arc = phone_arcs[triphone["origin"]]
                source = hmm_nodes.last_node[index - emitting_count]
                next_word_weight = triphone["next_word_weight"]
                target = new_ids[triphone["target"]]
                weight = next_word_weight
                label = phone_arc["label"]
                unit = phone_arc["phone"] // POSITION_COUNT
                if phone_arc["phone"] == EPSILON:
                    weight, unit = weight + phone_arc["weight"], NO_UNIT
            if source < null_count and entry_arcs[source] != _RETAINED:
                source, weight = (
                    hmm_nodes.last_node[entry_arcs[source]],
                    weight + triphone_arcs[entry_arcs[source]]["next_word_weight"],
                )
            source = new_ids[source] if source < null_count else source - removed_count
            arc = _post_increment(graph.first_arc, source + 2 - is_writing)
            if is_writing:
                graph.target[arc], graph.weight[arc], graph.next_word_weight[arc] = target, weight, next_word_weight
                graph.label[arc], graph.unit[arc] = label, unit
        for node in range(0 if is_writing else len(graph.pdf) + 1):
            graph.first_arc[node + 1] += graph.first_arc[node]


@inlined
def _post_increment(counts: Ints, index: int) -> int:
    counts[index] += 1
    return int(counts[index]) - 1
