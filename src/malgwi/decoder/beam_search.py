"""Token-passing Viterbi beam search, fed one chunk of scores at a time.

Tokens are on emitting nodes. Each null node that they reach becomes a lattice vertex, and each arc into it an edge, so
a token stores only the last vertex on its path.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.core.types import Doubles, Floats, Ints, Longs
from malgwi.decoder.raw_lattice import EDGE, VERTEX, RawLattice, compute_final_scores, prune_raw_lattice
from malgwi.graph.decoding_graph import NULL, DecodingGraph
from malgwi.numerics.jit import grow_array, inlined, kernel, select_branchless

HISTOGRAM_BINS = 128
GRAMMAR_BEAM_SCALE, GRAMMAR_MAX_ACTIVE = 1.5, 7000
MAX_ACTIVE_SCALE_LIMIT = 16  # limits how far `beam_scale` raises `max_active`, which bounds the time per frame
SPARE_EDGES = 200_000  # edges added between two prunings of the raw lattice

# `language` is the graph weight since the vertex `origin`.
TOKEN = np.dtype([("score", "f8"), ("node", "u4"), ("pdf", "u4"), ("origin", "i4"), ("language", "f4")])
# A token and the arc that it traverses. Indices are unsigned, to skip the negative-index check.
TRANSITION = np.dtype([("token", "u4"), ("arc", "u4")])
_TOKENS, _VERTICES, _EDGES, _FRAME, _FIRST_VERTEX = range(5)


@dataclass(frozen=True)
class SearchSettings:
    """A path's score is its acoustic log likelihood plus `language_weight` times its graph log weight.

    Beams are in graph weight units, so their meaning does not depend on `language_weight`.
    """

    language_weight: float
    beam: float
    lattice_beam: float
    max_active: int
    word_penalty: float = 0.0  # suppresses insertions of short words; in graph weight units
    word_end_beam_fraction: float = 1.0  # a tighter beam for word ends, each of which creates many tokens

    def widen_for_grammar(self) -> SearchSettings:
        """Wider pruning limits: a grammar has few paths, and the only one that can finish may score low at first."""
        max_active = max(self.max_active, GRAMMAR_MAX_ACTIVE)
        return SearchSettings(self.language_weight, GRAMMAR_BEAM_SCALE * self.beam, self.lattice_beam, max_active)


class _DecoderParams(NamedTuple):
    self_loop_log_probs: Floats  # (pdfs,)
    forward_log_probs: Floats
    language_weight: float
    beam: float
    lattice_beam: float
    word_penalty: float
    max_active: int
    max_edges_per_frame: int
    word_end_beam_fraction: float
    max_cutoff: float = np.inf


class _DecoderBuffers(NamedTuple):
    tokens: NDArray[np.void]  # active tokens for the next frame
    exit_tokens: NDArray[np.void]  # tokens that consumed the last frame, or vertices, with their exit scores
    transitions: NDArray[np.void]
    null_transitions: NDArray[np.void]  # the transitions into null nodes
    vertices: NDArray[np.void]
    edges: NDArray[np.void]
    slot: NDArray[np.uint32]  # (nodes,) the index of the node's current token or vertex; stale if it has none
    queue_heads: Ints  # (levels,) the first queued vertex at each level, or -1
    histogram: Ints
    counts: Longs
    best_scores: Doubles  # the best score at each frame of a chunk, up to this array's length


class BeamSearch:
    """A decoding graph with its search parameters. It is immutable, so threads may share it."""

    def __init__(self, graph: DecodingGraph, self_loop_probs: Floats, settings: SearchSettings) -> None:
        self.graph, self.settings = graph, settings
        self.level_count = int(graph.level.max()) + 1
        weight = float(settings.language_weight)
        costs = (weight * settings.beam, weight * settings.lattice_beam, weight * settings.word_penalty)
        max_edges_per_frame = int(np.count_nonzero((graph.pdf == NULL)[graph.target])) + 1
        self.params = _DecoderParams(
            np.log(self_loop_probs),
            np.log1p(-self_loop_probs),
            weight,
            *costs,
            settings.max_active,
            max_edges_per_frame,
            float(settings.word_end_beam_fraction),
        )


class DecoderState:
    """The search state of one utterance. `beam_scale` multiplies `beam` and `max_active`."""

    def __init__(self, search: BeamSearch, beam_scale: int = 1) -> None:
        self._graph, self._params = search.graph, search.params
        if beam_scale > 1:
            self._params = self._params._replace(
                beam=self._params.beam * beam_scale,
                max_active=self._params.max_active * min(beam_scale, MAX_ACTIVE_SCALE_LIMIT),
                word_end_beam_fraction=1.0,
            )
        node_count = len(search.graph.pdf)
        capacity = self._params.max_edges_per_frame + min(SPARE_EDGES, 200 * self._params.max_edges_per_frame)
        self._buffers = _DecoderBuffers(
            np.empty(node_count + 1, TOKEN),
            np.empty(node_count + 1, TOKEN),
            np.empty(len(search.graph.target) + 1, TRANSITION),
            np.empty(self._params.max_edges_per_frame, TRANSITION),
            np.empty(capacity, VERTEX),
            np.empty(capacity, EDGE),
            np.zeros(node_count + 1, np.uint32),
            np.empty(search.level_count, np.int32),
            np.empty(HISTOGRAM_BINS, np.int32),
            np.zeros(5, np.int64),
            np.empty(0),
        )

    def feed(self, scores: Floats) -> None:
        """Consume log likelihoods of shape (frame_count, pdf_count)."""
        while (consumed_count := _advance_decoding(self._graph, self._params, scores, self._buffers)) < len(scores):
            scores = scores[consumed_count:]
            self._prune_history()

    def finish(self) -> RawLattice | None:
        """Return the pruned lattice of complete paths, or None if no final state is active."""
        vertices, edges = self._get_vertices_and_edges()
        final_scores = compute_final_scores(
            vertices, self._buffers.counts[_FRAME], self._graph.final, self._params.language_weight
        )
        return (
            None
            if final_scores is None
            else prune_raw_lattice(vertices, edges, final_scores, self._params.lattice_beam)[0]
        )

    def compute_final_relative_cost(self) -> float:
        """Score difference between the best active path and the best complete path, in graph weight units."""
        vertices = self._get_vertices_and_edges()[0][self._buffers.counts[_FIRST_VERTEX] :]
        weight = self._params.language_weight
        best_final_score = (vertices["score"] + weight * self._graph.final[vertices["node"]]).max(initial=-np.inf)
        best_score = self._buffers.tokens["score"][: self._buffers.counts[_TOKENS]].max(initial=best_final_score)
        return float(best_score - best_final_score) / weight if best_final_score > -np.inf else np.inf

    def get_partial_words(self) -> list[int]:
        """Return the completed words of the best active path."""
        tokens = self._buffers.tokens[: self._buffers.counts[_TOKENS]]
        if not len(tokens):
            return []
        best_token = tokens[tokens["score"].argmax()]
        vertices, edges = self._get_vertices_and_edges()
        arcs, vertex = [], best_token["origin"]
        while vertex:
            edge = edges[vertices[vertex]["best_edge"]]
            arcs.append(int(edge["arc"]))
            vertex = edge["source"]
        return [label for label in self._graph.label[arcs[::-1]].tolist() if label >= 0]

    def _get_vertices_and_edges(self) -> tuple[NDArray[np.void], NDArray[np.void]]:
        return self._buffers.vertices[: self._buffers.counts[_VERTICES]], self._buffers.edges[
            : self._buffers.counts[_EDGES]
        ]

    def _prune_history(self) -> None:
        """Discard history that no active token descends from, so that memory grows with words and not with frames."""
        vertices, edges = self._get_vertices_and_edges()
        origins = self._buffers.tokens["origin"][: self._buffers.counts[_TOKENS]]
        final_scores = np.full(len(vertices), -np.inf)
        final_scores[origins] = 0.0
        pruned, new_ids = prune_raw_lattice(vertices, edges, final_scores, self._params.lattice_beam)
        origins[:] = new_ids[origins]
        self._buffers.counts[[_VERTICES, _EDGES, _FIRST_VERTEX]] = (
            len(pruned.vertices),
            len(pruned.edges),
            len(pruned.vertices),
        )
        if (capacity := 2 * len(pruned.edges) + 2 + self._params.max_edges_per_frame) > len(self._buffers.edges):
            self._buffers = self._buffers._replace(
                vertices=grow_array(pruned.vertices, 2 * capacity), edges=grow_array(pruned.edges, 2 * capacity)
            )


class WordEnds(NamedTuple):
    """Traversals of labeled arcs, in frame order."""

    label: Ints
    end_frame: Ints  # exclusive; relative to the chunk
    score: Doubles


class KeywordDecoderState(DecoderState):
    """An unbounded search without history, for scores relative to a filler path that always scores 0.

    The cutoff never exceeds `-beam`, so no other path can cause the filler path to be pruned.
    """

    def __init__(self, search: BeamSearch) -> None:
        super().__init__(search)
        self._params = self._params._replace(max_cutoff=-self._params.beam)

    def find_word_ends(self, scores: Floats, best_scores: Doubles) -> WordEnds:
        """Consume (frame_count, pdf_count) `scores`, and fill `best_scores` with the best path score at each frame."""
        batches, consumed_count = list[WordEnds](), 0
        while not batches or consumed_count < len(scores):
            counts = self._buffers.counts
            frame_offset = int(counts[_FRAME]) - consumed_count
            consumed_count += _advance_decoding(
                self._graph,
                self._params,
                scores[consumed_count:],
                self._buffers._replace(best_scores=best_scores[consumed_count:]),
            )
            vertices, edges = self._get_vertices_and_edges()
            label = self._graph.label[edges["arc"]]
            word_edges = edges[label >= 0]
            batches.append(
                WordEnds(
                    label[label >= 0],
                    vertices["frame"][word_edges["target"]] - frame_offset,
                    word_edges["score"].copy(),
                )
            )
            counts[_VERTICES] = counts[_EDGES] = counts[_FIRST_VERTEX] = 0
            counts[_FRAME] = 1  # 0 would restart the search
        return batches[0] if len(batches) == 1 else WordEnds(*map(np.concatenate, zip(*batches, strict=True)))


@kernel
def _advance_decoding(graph: DecodingGraph, params: _DecoderParams, scores: Floats, buffers: _DecoderBuffers) -> int:
    """Return the number of frames consumed, which is less than `len(scores)` if the edge buffer is full."""
    counts, t, exit_count, cutoff, word_cutoff = buffers.counts, 0, 0, -np.inf, -np.inf
    if not counts[_VERTICES] and not counts[_FRAME]:
        buffers.queue_heads[:] = -1
        buffers.vertices[_add_vertex(graph, buffers, 0)]["score"] = 0.0
    while True:
        # Expand null nodes in topological order, so that a vertex has all its incoming edges before it is expanded.
        for level in range(-1, len(buffers.queue_heads)):
            exit_count = _dequeue_vertices(buffers, level) if level >= 0 else exit_count
            transition_count = _expand_arcs(graph, params, buffers, exit_count, cutoff)
            _process_nonemitting(
                graph, params, buffers, _process_emitting(graph, params, buffers, transition_count, word_cutoff)
            )
        if t == len(scores) or counts[_EDGES] + params.max_edges_per_frame > len(buffers.edges):
            return t
        tokens, best_score, frame_scores = buffers.tokens[: counts[_TOKENS]], -np.inf, scores[t]
        for index in range(len(tokens)):
            tokens[index]["score"] += frame_scores[tokens[index]["pdf"]]
            best_score = max(best_score, tokens[index]["score"])
        cutoff = min(
            best_score - _compute_adaptive_beam(tokens, best_score, params, buffers.histogram), params.max_cutoff
        )
        word_cutoff = cutoff + (1 - params.word_end_beam_fraction) * (best_score - cutoff)
        if t < len(buffers.best_scores):
            buffers.best_scores[t] = best_score
        exit_count = counts[_TOKENS] = _prune_tokens(params, buffers, cutoff)
        counts[_FIRST_VERTEX] = counts[_VERTICES]
        counts[_FRAME] += 1
        t += 1


@inlined
def _compute_adaptive_beam(
    tokens: NDArray[np.void], best_score: float, params: _DecoderParams, histogram: Ints
) -> float:
    """Histogram pruning: the beam, narrowed to keep about `max_active` tokens."""
    if len(tokens) <= params.max_active:
        return params.beam
    histogram[:] = 0
    bin_width = params.beam / HISTOGRAM_BINS
    for index in range(len(tokens)):
        histogram[np.uint32(min((best_score - tokens[index]["score"]) / bin_width, HISTOGRAM_BINS - 1))] += 1
    active_count = 0
    for bin_index in range(HISTOGRAM_BINS - 1):
        active_count += histogram[bin_index]
        if active_count >= params.max_active:
            return (bin_index + 1) * bin_width
    return params.beam


# Pruning and recombination outcomes are unpredictable branches. The following steps are therefore branchless: they
# always write, by default past the end of a list, and then conditionally increment its length.


@inlined
def _prune_tokens(params: _DecoderParams, buffers: _DecoderBuffers, cutoff: float) -> int:
    """For each token above `cutoff`, apply the self-loop and create an exit token. Returns their count."""
    count = 0
    for index in range(buffers.counts[_TOKENS]):
        token = buffers.tokens[index]
        score = token["score"]
        node = token["node"]
        pdf = token["pdf"]
        origin = token["origin"]
        graph_weight = token["language"]
        _set_token(
            buffers.exit_tokens[np.uint32(count)],
            score + params.forward_log_probs[pdf],
            node,
            pdf,
            origin,
            graph_weight,
        )
        _set_token(
            buffers.tokens[np.uint32(count)], score + params.self_loop_log_probs[pdf], node, pdf, origin, graph_weight
        )
        buffers.slot[node] = count
        count += score >= cutoff
    return count


@inlined
def _dequeue_vertices(buffers: _DecoderBuffers, level: int) -> int:
    count, index = 0, buffers.queue_heads[level]
    while index >= 0:
        vertex = buffers.vertices[index]
        _set_token(buffers.exit_tokens[count], vertex["score"], vertex["node"], 0, index, 0.0)
        count, index = count + 1, vertex["queue_next"]
    buffers.queue_heads[level] = -1
    return count


@inlined
def _expand_arcs(
    graph: DecodingGraph, params: _DecoderParams, buffers: _DecoderBuffers, exit_count: int, cutoff: float
) -> int:
    """List the transitions that score at least `cutoff`, and return their count."""
    count = 0
    for index in range(exit_count):
        node, score = buffers.exit_tokens[index]["node"], buffers.exit_tokens[index]["score"]
        for arc in range(graph.first_arc[node], graph.first_arc[np.uint32(node + 1)]):
            transition = buffers.transitions[np.uint32(count)]
            transition["token"], transition["arc"] = index, arc
            count += score + params.language_weight * graph.weight[np.uint32(arc)] >= cutoff
    return count


@inlined
def _process_emitting(
    graph: DecodingGraph, params: _DecoderParams, buffers: _DecoderBuffers, transition_count: int, word_cutoff: float
) -> int:
    """Apply the transitions into emitting nodes. Lists the others in `null_transitions`, and returns their count."""
    count, null_count, dummy_slot = buffers.counts[_TOKENS], 0, len(graph.pdf)
    for index in range(transition_count):
        token, arc = buffers.transitions[index]["token"], buffers.transitions[index]["arc"]
        source, target, weight = buffers.exit_tokens[token], np.uint32(graph.target[arc]), graph.weight[arc]
        score, pdf = source["score"] + params.language_weight * weight, graph.pdf[target]
        slot = np.uint32(select_branchless(pdf == NULL, dummy_slot, target))
        token_index = np.int64(buffers.slot[slot])
        competitor = buffers.tokens[np.uint32(token_index)]
        has_token = (token_index < count) & (competitor["node"] == target)
        buffers.slot[slot] = token_index = select_branchless(has_token, token_index, count)
        token_index = select_branchless(score > competitor["score"], token_index, count)
        _set_token(
            buffers.tokens[np.uint32(token_index)],
            score,
            graph.target[arc],
            pdf,
            source["origin"],
            source["language"] + weight,
        )
        count += (pdf != NULL) & (not has_token)
        null_transition = buffers.null_transitions[np.uint32(null_count)]
        null_transition["token"], null_transition["arc"] = token, arc
        null_count += (pdf == NULL) & ((score >= word_cutoff) | (graph.label[arc] < 0))
    buffers.counts[_TOKENS] = count
    return null_count


@inlined
def _process_nonemitting(
    graph: DecodingGraph, params: _DecoderParams, buffers: _DecoderBuffers, transition_count: int
) -> None:
    """Apply the transitions into null nodes, adding lattice vertices and edges."""
    count, first_vertex = buffers.counts[_EDGES], buffers.counts[_FIRST_VERTEX]
    for transition_index in range(transition_count):
        source = buffers.exit_tokens[buffers.null_transitions[transition_index]["token"]]
        arc = buffers.null_transitions[transition_index]["arc"]
        target, weight = np.uint32(graph.target[arc]), graph.weight[arc]
        score = source["score"] + params.language_weight * weight - params.word_penalty * (graph.label[arc] >= 0)
        index: Any = np.int64(buffers.slot[target])
        if (
            not first_vertex <= index < buffers.counts[_VERTICES]
            or buffers.vertices[np.uint32(index)]["node"] != target
        ):
            index = _add_vertex(graph, buffers, graph.target[arc])
        vertex, edge = buffers.vertices[np.uint32(index)], buffers.edges[np.uint32(count)]
        edge["source"], edge["target"], edge["arc"] = source["origin"], index, arc
        edge["score"], edge["language"] = score, source["language"] + weight
        best_score = vertex["score"]
        vertex["best_edge"] = select_branchless(score > best_score, count, vertex["best_edge"])
        vertex["score"] = max(score, best_score)
        count += score > best_score - params.lattice_beam
    buffers.counts[_EDGES] = count


@inlined
def _set_token(token: np.void, score: float, node: int, pdf: int, origin: int, graph_weight: float) -> None:
    token["score"] = score
    token["node"] = node
    token["pdf"] = pdf
    token["origin"] = origin
    token["language"] = graph_weight


@inlined
def _add_vertex(graph: DecodingGraph, buffers: _DecoderBuffers, node: int) -> int:
    index = buffers.slot[node] = buffers.counts[_VERTICES]
    buffers.counts[_VERTICES] += 1
    vertex = buffers.vertices[index]
    vertex["node"], vertex["frame"], vertex["score"], vertex["best_edge"] = node, buffers.counts[_FRAME], -np.inf, -1
    vertex["queue_next"], buffers.queue_heads[graph.level[node]] = buffers.queue_heads[graph.level[node]], index
    return int(index)
