"""Decoding lattices: n-best paths, word times and scores, posteriors, and minimum Bayes risk (MBR) decoding."""

import heapq
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.core.types import Doubles, Ints, Longs
from malgwi.decoder.beam_search import BeamSearch
from malgwi.decoder.raw_lattice import RawLattice, compute_final_scores
from malgwi.graph.decoding_graph import NO_LABEL, NO_UNIT
from malgwi.numerics.jit import find_lower_bound, kernel

# A word's risk is its expected frame errors / (1 + this × its frame count): between frame and word error counts.
RISK_LENGTH_NORMALIZATION = 0.05
RISK_TIE_WEIGHT = 1e-6  # of paths with equal words, the best scoring one wins, and not the one that rounding favors
COMPETITOR_WINDOW_FRAMES = 200  # a competing edge ends at most this plus the word's length after the word


class LatticeSpan(NamedTuple):
    """A word or phone with its frame range and scores."""

    label: int
    start: int
    end: int  # exclusive
    acoustic_score: float  # log likelihood, including HMM transitions
    language_score: float  # log probability


class LatticePath(NamedTuple):
    words: tuple[int, ...]
    edges: tuple[int, ...]
    relative_cost: float  # the best path's score minus this path's, in graph weight units


class LatticeWordStats(NamedTuple):
    """Lattice statistics of a word relative to its competitors."""

    posterior: float  # of the word at the middle frame of its span
    mean_posterior: float  # averaged over the frames of its span
    margin: float  # relative cost of the best path with another label at the middle frame
    density: float  # mean number of word edges per frame


class _EdgeInfo(NamedTuple):
    """Per-edge arrays for a raw lattice."""

    label: Ints
    start: Ints  # the start frame of the edge's word
    end: Ints
    local_cost: Doubles  # relative to the best edge into the same vertex, in graph weight units
    posterior: Doubles
    extra_cost: Doubles  # of the best path through the edge, relative to the best path overall
    previous_edge: Ints  # the next entry in the linked list of edges into the same vertex, or -1
    last_edge: Ints  # (vertices,) the head of that list


class Lattice:
    """A raw lattice with its edge posteriors and costs."""

    def __init__(self, raw_lattice: RawLattice, search: BeamSearch, frame_count: int) -> None:
        self.raw_lattice, self.graph, self.frame_count = raw_lattice, search.graph, frame_count
        self.language_weight, self.word_penalty = float(search.settings.language_weight), search.settings.word_penalty
        final_scores = compute_final_scores(raw_lattice.vertices, frame_count, self.graph.final, self.language_weight)
        assert final_scores is not None
        self.final_scores = final_scores / self.language_weight
        edge_count, vertex_count = len(raw_lattice.edges), len(raw_lattice.vertices)
        label, start, end, previous_edge = np.empty((4, edge_count), np.int32)
        local_cost, posterior, extra_cost = np.empty((3, edge_count))
        self._edge_info = _EdgeInfo(
            label, start, end, local_cost, posterior, extra_cost, previous_edge, np.empty(vertex_count, np.int32)
        )
        _fill_edge_info(
            *raw_lattice,
            self.graph.label,
            self.final_scores,
            self.language_weight,
            np.empty((3, vertex_count)),
            self._edge_info,
        )

    def iterate_nbest(self) -> Iterator[LatticePath]:
        """Yield the best path of each distinct word sequence, best first (backward A* search)."""
        edge_info, source = self._edge_info, self.raw_lattice.edges["source"]
        # `suffixes` maps (word, suffix id) to the extended suffix's id. `backpointers` holds linked lists of edges.
        suffixes: dict[tuple[int, int], int] = {}
        visited: set[tuple[int, int]] = set()
        backpointers: list[tuple[int, int]] = [(-1, -1)]
        queue = [
            (-self.final_scores.item(final_vertex), 0, final_vertex, 0)
            for final_vertex in np.flatnonzero(self.final_scores > -np.inf).tolist()
        ]
        heapq.heapify(queue)
        while queue:
            cost, negated_index, vertex, suffix = heapq.heappop(queue)
            if (vertex, suffix) in visited:
                continue
            visited.add((vertex, suffix))
            if vertex == 0:
                yield self._build_path(backpointers, -negated_index, cost)
            edge = edge_info.last_edge.item(vertex)
            while edge >= 0:
                word = edge_info.label.item(edge)
                extended_suffix = suffixes.setdefault((word, suffix), len(suffixes) + 1) if word >= 0 else suffix
                backpointers.append((edge, -negated_index))
                heapq.heappush(
                    queue,
                    (cost + edge_info.local_cost.item(edge), 1 - len(backpointers), source.item(edge), extended_suffix),
                )
                edge = edge_info.previous_edge.item(edge)

    def find_mbr_path(self) -> LatticePath:
        """Return the path with the minimum expected word error, estimated from frame-level word posteriors."""
        edge_info, vertex_count = self._edge_info, len(self.raw_lattice.vertices)
        risk, best_edges = np.zeros(len(edge_info.label)), np.empty(vertex_count, np.int32)
        _compute_edge_risks(edge_info, np.argsort(edge_info.label, kind="stable"), np.empty(self.frame_count + 1), risk)
        risk += RISK_TIE_WEIGHT * edge_info.local_cost
        vertex = _find_min_risk_path(
            self.raw_lattice.edges, risk, self.final_scores, np.empty(vertex_count), best_edges
        )
        backpointers, cost = [(-1, -1)], -self.final_scores.item(vertex)
        while vertex:
            edge = best_edges.item(vertex)
            backpointers.append((edge, len(backpointers) - 1))
            vertex, cost = self.raw_lattice.edges["source"].item(edge), cost + edge_info.local_cost.item(edge)
        return self._build_path(backpointers, len(backpointers) - 1, cost)

    def get_word_spans(self, path: LatticePath) -> list[LatticeSpan]:
        return [span for span in self._iterate_spans(path, self.graph.label, NO_LABEL) if span.label >= 0]

    def get_phone_spans(self, path: LatticePath) -> list[LatticeSpan]:
        """Return the phone spans, including silences. The graph must be compiled with `keep_phone_ends`."""
        return list(self._iterate_spans(path, self.graph.unit, NO_UNIT))

    def get_end_frame(self, edge: int) -> int:
        return self._edge_info.end.item(edge)

    def compute_word_posterior(self, word: LatticeSpan) -> float:
        """The posterior probability of `word.label` at the middle frame of the span."""
        return self.compute_word_stats(word, np.inf).posterior

    def compute_word_stats(self, word: LatticeSpan, beam: float) -> LatticeWordStats:
        """Only paths within `beam` of the best path count toward the margin and the density."""
        return LatticeWordStats(*_compute_word_stats(self._edge_info, word.label, word.start, word.end, beam))

    @cached_property
    def acoustic_scores(self) -> Doubles:
        """Acoustic log likelihoods. Shape (edge_count,)."""
        vertices, edges = self.raw_lattice
        total_scores: Doubles = edges["score"] - vertices["score"][edges["source"]]
        graph_weights: Doubles = edges["language"] - self.word_penalty * (self._edge_info.label >= 0)
        return total_scores - self.language_weight * graph_weights

    def _build_path(self, backpointers: list[tuple[int, int]], backpointer: int, cost: float) -> LatticePath:
        edges = []
        while backpointer:
            edge, backpointer = backpointers[backpointer]
            edges.append(edge)
        return LatticePath(
            tuple(word for edge in edges if (word := self._edge_info.label.item(edge)) >= 0), tuple(edges), cost
        )

    def _iterate_spans(self, path: LatticePath, labels: Ints, no_label: int) -> Iterator[LatticeSpan]:
        start, acoustic_score, language_score = 0, 0.0, 0.0
        for edge in path.edges:
            _, _, _, arc, weight = self.raw_lattice.edges.item(edge)
            acoustic_score, language_score = acoustic_score + self.acoustic_scores.item(edge), language_score + weight
            if (label := labels.item(arc)) != no_label:
                end, next_word_weight = self._edge_info.end.item(edge), self.graph.next_word_weight.item(arc)
                yield LatticeSpan(label, start, end, acoustic_score, language_score - next_word_weight)
                start, acoustic_score, language_score = end, 0.0, next_word_weight


@kernel
def _fill_edge_info(
    vertices: NDArray[np.void],
    edges: NDArray[np.void],
    labels: Ints,
    final_scores: Doubles,
    language_weight: float,
    buffers: Doubles,
    edge_info: _EdgeInfo,
) -> None:
    """Forward-backward over the edges. `alpha` is a vertex's forward log probability minus its Viterbi score."""
    alpha, vertex_posteriors, word_start = buffers[0], buffers[1], buffers[2]
    for vertex in range(len(vertices)):
        alpha[vertex], word_start[vertex], edge_info.last_edge[vertex] = -np.inf, 0, -1
    alpha[0] = 0.0
    for index in range(len(edges)):
        edge = edges[index]
        source, target = edge["source"], edge["target"]
        edge_info.label[index], edge_info.start[index] = labels[edge["arc"]], word_start[source]
        edge_info.end[index] = vertices[target]["frame"]
        edge_info.local_cost[index] = (vertices[target]["score"] - edge["score"]) / language_weight
        edge_info.previous_edge[index], edge_info.last_edge[target] = edge_info.last_edge[target], index
        alpha[target] = np.logaddexp(alpha[target], alpha[source] - edge_info.local_cost[index])
        if vertices[target]["best_edge"] == index:
            word_start[target] = word_start[source] if edge_info.label[index] == NO_LABEL else edge_info.end[index]

    total = -np.inf
    for vertex in range(len(vertices)):
        total = np.logaddexp(total, alpha[vertex] + final_scores[vertex])
    for vertex in range(len(vertices)):
        vertex_posteriors[vertex] = np.exp(alpha[vertex] + final_scores[vertex] - total)
    backward_costs = word_start  # reuses the buffer for the cost of the best path from each vertex to the end
    for vertex in range(len(vertices)):
        backward_costs[vertex] = -final_scores[vertex]
    for index in range(len(edges) - 1, -1, -1):
        source, target = edges[index]["source"], edges[index]["target"]
        edge_info.extra_cost[index] = backward_costs[target] + edge_info.local_cost[index]
        backward_costs[source] = min(backward_costs[source], edge_info.extra_cost[index])
        edge_info.posterior[index] = vertex_posteriors[target] * np.exp(
            alpha[source] - edge_info.local_cost[index] - alpha[target]
        )
        vertex_posteriors[source] += edge_info.posterior[index]


@kernel
def _compute_word_stats(
    edge_info: _EdgeInfo, word: int, start: int, end: int, beam: float
) -> tuple[float, float, float, float]:
    """Return the fields of LatticeWordStats. The edges must be sorted by end frame."""
    middle, frame_count = (start + end) // 2, end - start
    posterior, posterior_sum, margin, density = 0.0, 0.0, beam, 0.0
    for index in range(
        find_lower_bound(edge_info.end, start + 1),
        find_lower_bound(edge_info.end, end + frame_count + COMPETITOR_WINDOW_FRAMES),
    ):
        label = edge_info.label[index]
        overlap_frames = min(end, edge_info.end[index]) - max(start, edge_info.start[index])
        if label == NO_LABEL or overlap_frames <= 0:
            continue
        covers_middle = edge_info.start[index] <= middle < edge_info.end[index]
        if label == word:
            posterior = posterior + covers_middle * edge_info.posterior[index]
            posterior_sum = posterior_sum + overlap_frames * edge_info.posterior[index]
        elif covers_middle:
            margin = min(margin, edge_info.extra_cost[index])
        density += overlap_frames * (label >= 0 and edge_info.extra_cost[index] <= beam)
    return min(1.0, posterior), min(1.0, posterior_sum / frame_count), margin, density / frame_count


@kernel
def _compute_edge_risks(edge_info: _EdgeInfo, by_label: Longs, cumulative_posteriors: Doubles, risk: Doubles) -> None:
    """Fill `risk`, one group of overlapping edges with the same label at a time.

    `cumulative_posteriors[t]` receives the expected number of frames before t that have the label.
    """
    last = len(by_label)
    while last:
        edge = by_label[last - 1]  # edges with the same label are sorted by end frame
        label, start, end, first = edge_info.label[edge], edge_info.start[edge], edge_info.end[edge], last - 1
        while first and edge_info.label[by_label[first - 1]] == label and edge_info.end[by_label[first - 1]] > start:
            first -= 1
            start = min(start, edge_info.start[by_label[first]])
        if label != NO_LABEL:
            cumulative_posteriors[start : end + 1] = 0.0
            for edge in by_label[first:last]:
                cumulative_posteriors[edge_info.start[edge]] += edge_info.posterior[edge]
                cumulative_posteriors[edge_info.end[edge]] -= edge_info.posterior[edge]
            posterior = total = 0.0
            for t in range(start, end + 1):
                posterior += cumulative_posteriors[t]
                cumulative_posteriors[t], total = total, total + posterior
            for edge in by_label[first:last]:
                frame_count = edge_info.end[edge] - edge_info.start[edge]
                risk[edge] = (
                    frame_count
                    - cumulative_posteriors[edge_info.end[edge]]
                    + cumulative_posteriors[edge_info.start[edge]]
                ) / (1 + RISK_LENGTH_NORMALIZATION * frame_count)
        last = first


@kernel
def _find_min_risk_path(
    edges: NDArray[np.void], risk: Doubles, final_scores: Doubles, min_risks: Doubles, best_edges: Ints
) -> int:
    """Fill `best_edges` with the minimum-risk edge into each vertex, and return the minimum-risk final vertex."""
    min_risks[:] = np.inf
    min_risks[0] = 0.0
    for index in range(len(edges)):
        source, target = edges[index]["source"], edges[index]["target"]
        if min_risks[source] + risk[index] < min_risks[target]:
            min_risks[target], best_edges[target] = min_risks[source] + risk[index], index
    final_vertex = -1
    for vertex in range(len(final_scores)):
        if final_scores[vertex] > -np.inf and (final_vertex < 0 or min_risks[vertex] < min_risks[final_vertex]):
            final_vertex = vertex
    return final_vertex
