"""The decoder's raw lattice: the null nodes reached at each frame, and the edges between them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.core.types import Doubles, Floats, Ints
from malgwi.numerics.jit import kernel

# A vertex's score is that of the best path to it. An edge's score is that of the best path to its target through it.
VERTEX = np.dtype(
    [("score", "f8"), ("node", "i4"), ("frame", "i4"), ("best_edge", "i4"), ("queue_next", "i4")], align=True
)
EDGE = np.dtype([("score", "f8"), ("source", "i4"), ("target", "i4"), ("arc", "i4"), ("language", "f4")], align=True)


class RawLattice(NamedTuple):
    """Vertex 0 is the start. Edges are in topological order."""

    vertices: NDArray[np.void]
    edges: NDArray[np.void]


def prune_raw_lattice(
    vertices: NDArray[np.void], edges: NDArray[np.void], final_scores: Doubles, beam: float
) -> tuple[RawLattice, Ints]:
    """Prune in place to the paths within `beam` of the best. Also returns the new id of each retained vertex.

    `final_scores` holds the score of ending at each vertex, relative to the best (at most 0). It is overwritten.
    """
    new_ids = np.empty(len(vertices), np.int32)
    vertex_count, edge_count = _prune_in_place(vertices, edges, final_scores, beam, new_ids)
    return RawLattice(vertices[:vertex_count], edges[:edge_count]), new_ids


def compute_final_scores(
    vertices: NDArray[np.void], frame: int, final_weights: Floats, language_weight: float
) -> Doubles | None:
    """The score of ending at each vertex, relative to the best. None if no vertex at `frame` is final."""
    final_scores = np.empty(len(vertices))
    return final_scores if _fill_final_scores(vertices, frame, final_weights, language_weight, final_scores) else None


@kernel
def _fill_final_scores(
    vertices: NDArray[np.void], frame: int, final_weights: Floats, language_weight: float, final_scores: Doubles
) -> bool:
    best_score = -np.inf
    for index in range(len(vertices)):
        vertex = vertices[index]
        final_scores[index] = (
            vertex["score"] + language_weight * final_weights[vertex["node"]] if vertex["frame"] == frame else -np.inf
        )
        best_score = max(best_score, final_scores[index])
    for index in range(len(vertices)):
        final_scores[index] -= best_score
    return best_score > -np.inf


@kernel
def _prune_in_place(
    vertices: NDArray[np.void], edges: NDArray[np.void], relative_scores: Doubles, beam: float, new_ids: Ints
) -> tuple[int, int]:
    for index in range(len(edges) - 1, -1, -1):
        edge = edges[index]
        edge_score = relative_scores[edge["target"]] + (edge["score"] - vertices[edge["target"]]["score"])
        if edge_score < -beam:
            edge["source"] = -1
        else:
            relative_scores[edge["source"]] = max(relative_scores[edge["source"]], edge_score)

    vertex_count = edge_count = 0
    for index in range(len(vertices)):
        if relative_scores[index] >= -beam:
            new_ids[index] = vertex_count
            vertices[vertex_count] = vertices[index]
            vertex_count += 1
    for index in range(len(edges)):
        edge = edges[index]
        if edge["source"] >= 0:
            edge["source"], edge["target"] = new_ids[edge["source"]], new_ids[edge["target"]]
            if vertices[edge["target"]]["best_edge"] == index:
                vertices[edge["target"]]["best_edge"] = edge_count
            edges[edge_count] = edge
            edge_count += 1
    return vertex_count, edge_count
