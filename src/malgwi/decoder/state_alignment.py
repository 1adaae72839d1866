"""Frame-level state alignment of a lattice path.

A lattice stores only null nodes. Every emitting node has one parent, so the last arc of an edge determines the edge's
state sequence, and only the state boundaries must be recomputed.
"""

from bisect import bisect
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.core.types import Floats, Ints
from malgwi.decoder.beam_search import BeamSearch
from malgwi.decoder.lattice import Lattice, LatticePath
from malgwi.decoder.linear_viterbi import LINEAR_STATE, ViterbiBuffers, align_all_frames, fill_reversed_hmm, trace_path
from malgwi.graph.decoding_graph import NULL
from malgwi.numerics.jit import find_lower_bound, kernel
from malgwi.numerics.ragged import row_splits_to_row_ids

INITIAL_STATE_CAPACITY = 64  # per edge; the buffers grow on demand


class StateAlignment(NamedTuple):
    pdf: Ints  # (frames,)
    frames_in_state: Ints  # (frames,) the number of earlier frames in the same state


class _HmmTopology(NamedTuple):
    pdf: Ints  # (nodes,)
    parent: Ints  # (nodes,) for emitting nodes
    first_arc: Ints
    self_loop_log_probs: Floats  # (pdfs,)
    forward_log_probs: Floats


class StateAligner:
    """Aligns the lattice paths of one graph. Threads may share it."""

    def __init__(self, search: BeamSearch) -> None:
        graph = search.graph
        parent = np.zeros(len(graph.pdf), np.int32)
        parent[graph.target] = row_splits_to_row_ids(graph.first_arc)
        self._topology = _HmmTopology(
            graph.pdf, parent, graph.first_arc, search.params.self_loop_log_probs, search.params.forward_log_probs
        )

    def align_path(self, lattice: Lattice, path: LatticePath, scores: Floats, first_frame: int = 0) -> StateAlignment:
        """Align the frames of `scores`, which start at `first_frame`.

        Their range must start and end at edge boundaries.
        """
        alignment, edge_ids, capacity = np.empty((2, len(scores)), np.int32), path.edges, INITIAL_STATE_CAPACITY
        vertices, edges = lattice.raw_lattice
        # a long path is aligned in many segments; keep each call's cost independent of the path length
        if len(scores) < lattice.frame_count:
            start_index, end_index = (
                bisect(edge_ids, frame, key=lattice.get_end_frame) for frame in (first_frame, first_frame + len(scores))
            )
            edge_ids = edge_ids[start_index:end_index]
        while True:
            if _align_edges(
                *self._topology,
                vertices,
                edges,
                np.array(edge_ids, np.int32),
                scores,
                first_frame,
                np.empty(capacity, np.int32),
                np.empty(capacity, LINEAR_STATE),
                ViterbiBuffers.from_shape(len(scores), capacity),
                alignment,
            ):
                return StateAlignment(alignment[0], alignment[1])
            capacity *= 4


@kernel
def _align_edges(
    pdf: Ints,
    parent: Ints,
    first_arc: Ints,
    self_loop_log_probs: Floats,
    forward_log_probs: Floats,
    vertices: NDArray[np.void],
    edges: NDArray[np.void],
    edge_ids: Ints,
    scores: Floats,
    first_frame: int,
    state_pdfs: Ints,
    hmm: NDArray[np.void],
    buffers: ViterbiBuffers,
    alignment: Ints,
) -> bool:
    """Fill `alignment`. Returns False if an edge has more than `len(state_pdfs)` states."""
    for index in edge_ids:
        edge = edges[index]
        start, end = vertices[edge["source"]]["frame"] - first_frame, vertices[edge["target"]]["frame"] - first_frame
        if not 0 <= start < end <= len(scores):
            continue
        node, state_count = find_lower_bound(first_arc, edge["arc"] + 1) - 1, 0
        while pdf[node] != NULL:
            if state_count == len(state_pdfs):
                return False
            state_pdfs[state_count], node, state_count = pdf[node], parent[node], state_count + 1
        # The HMM and the frames are both reversed, so the recursion runs forward in time.
        fill_reversed_hmm(hmm[:state_count], state_pdfs, self_loop_log_probs, forward_log_probs)
        if align_all_frames(hmm[:state_count], scores[start:end][::-1], buffers) == -np.inf:
            trace_path(0, end - start, buffers)  # every frame needs a pdf, even if no path has a finite score
        previous_state, frames_in_state = -1, 0
        for t in range(start, end):
            state = buffers.path[end - 1 - t]
            frames_in_state = frames_in_state + 1 if state == previous_state else 0
            alignment[0, t], alignment[1, t], previous_state = state_pdfs[state], frames_in_state, state
    return True
