"""The decoding graph for beam search and forward-backward, as flat arrays of nodes and arcs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.core.types import Floats, Ints
from malgwi.numerics.ragged import gather_rows, lengths_to_row_splits, row_splits_to_row_ids

NULL = -1  # the pdf of a non-emitting (null) node
NO_LABEL = -1
PAUSE = -2  # the label at the end of a silence or a filler; word labels start at 0
NO_UNIT = -1

ARC = np.dtype(
    [("source", "i4"), ("target", "i4"), ("weight", "f4"), ("next_word_weight", "f4"), ("label", "i4"), ("unit", "i4")]
)


class DecodingGraph(NamedTuple):
    """A node with a pdf emits one frame and has an implicit self-loop. Node 0 is the start.

    Paths merge, end and carry labels only at null nodes, so these become the vertices of a lattice.
    """

    pdf: Ints  # (nodes,) or NULL
    level: Ints  # (nodes,) topological level; strictly increases along arcs between null nodes
    final: Floats  # (nodes,) log weight
    first_arc: Ints  # (nodes + 1,)
    target: Ints  # (arcs,)
    weight: Floats  # (arcs,) grammar log probability; HMM transition probabilities are in the acoustic model
    next_word_weight: Floats  # (arcs,) the part of `weight` that is attributed to the next word
    label: Ints  # (arcs,) the word that ends here, PAUSE or NO_LABEL
    unit: Ints  # (arcs,) the phone that ends here, or NO_UNIT


def concatenate_graphs(graphs: Sequence[DecodingGraph]) -> DecodingGraph:
    """Disjoint union of `graphs`.

    Nodes and arcs keep their order, and each graph's pdfs are offset past the previous.
    """
    combined = DecodingGraph(*map(np.concatenate, zip(*graphs, strict=True)))
    node_splits, arc_splits, pdf_splits = (
        lengths_to_row_splits(sizes)
        for sizes in zip(*((len(graph.pdf), len(graph.target), graph.pdf.max() + 1) for graph in graphs), strict=True)
    )
    return combined._replace(
        pdf=np.where(combined.pdf == NULL, combined.pdf, combined.pdf + pdf_splits[row_splits_to_row_ids(node_splits)]),
        first_arc=lengths_to_row_splits(np.concatenate([np.diff(graph.first_arc) for graph in graphs])),
        target=combined.target + node_splits[row_splits_to_row_ids(arc_splits)],
    )


def extract_subgraph(graph: DecodingGraph, nodes: slice, first_pdf: int) -> DecodingGraph:
    """Recover one input of `concatenate_graphs` from its node range and pdf offset."""
    pdf, first_arc = graph.pdf[nodes], graph.first_arc[nodes.start : nodes.stop + 1]
    arcs = slice(first_arc[0], first_arc[-1])
    return DecodingGraph(
        np.where(pdf == NULL, pdf, pdf - first_pdf),
        *(graph.level[nodes], graph.final[nodes], first_arc - arcs.start, graph.target[arcs] - nodes.start),
        *(graph.weight[arcs], graph.next_word_weight[arcs], graph.label[arcs], graph.unit[arcs]),
    )


def pack_graph(pdf: Ints, final: Floats, arcs: NDArray[np.void]) -> DecodingGraph:
    """Build a graph from ARC records in any order."""
    arcs = arcs[np.argsort(arcs["source"], kind="stable")]
    first_arc = lengths_to_row_splits(np.bincount(arcs["source"], minlength=len(pdf)))
    target, *arc_fields = (arcs[field].copy() for field in ("target", "weight", "next_word_weight", "label", "unit"))
    return DecodingGraph(pdf, compute_null_levels(pdf, first_arc, target), final, first_arc, target, *arc_fields)


def compute_null_levels(pdf: Ints, first_arc: Ints, target: Ints) -> Ints:
    """For each node, the length of the longest path of arcs between null nodes that ends there."""
    level, null_nodes = np.zeros(len(pdf), np.int32), np.flatnonzero(pdf == NULL)
    arcs, row_splits = gather_rows(first_arc, null_nodes)
    is_null_arc = pdf[target[arcs]] == NULL
    source, target = null_nodes[row_splits_to_row_ids(row_splits)[is_null_arc]], target[arcs[is_null_arc]]
    depth = 0
    while len(source):
        depth += 1
        level[target] = depth
        is_active = level[source] == depth
        source, target = source[is_active], target[is_active]
    return level
