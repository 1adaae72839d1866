"""Beam-pruned forward-backward over a graph, in the probability domain with rescaling at every frame."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.model import AcousticModel
from malgwi.acoustic.scoring import NO_SCORER, GmmScorer, score_on_demand
from malgwi.core.types import Doubles, Floats, Ints
from malgwi.graph.decoding_graph import NULL, DecodingGraph
from malgwi.numerics.jit import grow_array, inlined, kernel

MAX_BEAM = 650.0  # in nats; limited by the range of float64
MIN_POSTERIOR = 0.02  # smaller posteriors are omitted from the occupancy
INITIAL_VISITS_PER_FRAME = 200  # the buffer grows on demand
BACKWARD_PRUNE_THRESHOLD = 1e-7  # smaller posteriors are not propagated backward

# A node that is active in the forward pass. `inflow` is its probability before the emission, and `alpha` after it.
VISIT = np.dtype([("node", "i4"), ("frame", "i4"), ("inflow", "f8"), ("alpha", "f8")])


class ForwardBackwardResult(NamedTuple):
    """Columns are the values of `graph.pdf`."""

    occupancy: Occupancy
    self_loop_counts: Doubles  # (columns,) expected counts
    log_likelihoods: Doubles  # (utterances,) -inf if no path was found


class _ProbabilityGraph(NamedTuple):
    """A decoding graph with the model's transitions, in the probability domain."""

    pdf: Ints  # (nodes,) `graph.pdf`
    level: Ints
    final: Floats  # log
    first_arc: Ints
    target: Ints
    column: Ints  # (nodes,) score column, or NULL
    self_loop_probs: Doubles  # (nodes,)
    arc_probs: Doubles  # (arcs,) includes the source state's forward probability


class _ForwardBackwardBuffers(NamedTuple):
    visits: NDArray[np.void]
    mass: Doubles  # (2, nodes) all zero between frames
    queue_heads: Ints  # (levels,) the first queued null node at each level, or -1
    queue_next: Ints  # (nodes,) the next node in the same queue
    active_nodes: Ints  # (nodes,) the active emitting nodes of the next frame
    columns: Ints  # (nodes,) of `active_nodes`
    scores: Floats  # (nodes,) of `active_nodes`


def compute_transcript_posteriors(
    graph: DecodingGraph,
    context_pdfs: Ints,
    model: AcousticModel,
    frames: Floats,
    row_splits: Ints,
    beam: float,
    acoustic_scale: float,
) -> ForwardBackwardResult:
    """Forward-backward over an untied graph whose contexts have the pdfs `context_pdfs`.

    Only those pdfs are scored. GMMs are scored only for the frame blocks in which they are within the beam.
    """
    if isinstance(model.emissions, Gaussians):
        frames, scorer = np.ascontiguousarray(frames), model.emissions.create_scorer()
        return run_forward_backward(
            graph, context_pdfs, model.self_loop_probs, frames, row_splits, beam, acoustic_scale, scorer=scorer
        )
    pdfs, columns = np.unique(context_pdfs, return_inverse=True)
    scores = model.emissions.score_frames(frames, pdfs)
    return run_forward_backward(
        graph, columns.astype(np.int32), model.self_loop_probs[pdfs], scores, row_splits, beam, acoustic_scale
    )


def run_forward_backward(
    graph: DecodingGraph,
    columns: Ints,
    self_loop_probs: Floats,
    scores: Floats,
    row_splits: Ints,
    beam: float,
    acoustic_scale: float = 1.0,
    *,
    scorer: GmmScorer = NO_SCORER,
    node_ranges: Ints | None = None,
) -> ForwardBackwardResult:
    """Compute state posteriors for utterances that share a graph.

    A node with `graph.pdf == p` uses score column `columns[p]` and self-loop probability `self_loop_probs[columns[p]]`.
    Utterance u has the frames `row_splits[u] : row_splits[u + 1]`. Scores are multiplied by `acoustic_scale`. An
    utterance that reaches no final state within `beam` is retried with MAX_BEAM.

    With a `scorer`, `scores` holds feature frames, and the columns are the scorer's pdfs. For a graph from
    `concatenate_graphs`, `node_ranges` holds the start and end node of each utterance's subgraph.
    """
    node_count, arc_count = len(graph.pdf), len(graph.target)
    column, *int_buffers = np.empty((4, node_count), np.int32)
    prob_graph = _ProbabilityGraph(
        graph.pdf,
        graph.level,
        graph.final,
        graph.first_arc,
        graph.target,
        column,
        np.empty(node_count),
        np.empty(arc_count),
    )
    node_ranges = (
        np.full((len(row_splits) - 1, 2), (0, node_count), np.int32)
        if node_ranges is None
        else np.ascontiguousarray(node_ranges)
    )
    capacity, level_count = _fill_probabilities(
        prob_graph, graph.weight, columns, self_loop_probs, row_splits, node_ranges
    )
    # mostly never written
    visits, occupancy = np.empty(capacity, VISIT), Occupancy.allocate_entries(2 * len(scores) + capacity)
    result = ForwardBackwardResult(occupancy, np.zeros(len(columns)), np.empty(len(row_splits) - 1))
    completed_count = entry_count = 0
    while True:
        queue_heads, frame_scores = np.full(level_count, -1, np.int32), np.empty(node_count, np.float32)
        buffers = _ForwardBackwardBuffers(
            visits, np.zeros((2, node_count)), queue_heads, int_buffers[0], int_buffers[1], int_buffers[2], frame_scores
        )
        completed_count, entry_count, required_capacity = _process_utterances(
            prob_graph,
            scores,
            scorer,
            row_splits,
            node_ranges,
            float(beam),
            float(acoustic_scale),
            buffers,
            result,
            completed_count,
            entry_count,
        )
        if completed_count == len(row_splits) - 1:
            return result._replace(occupancy=result.occupancy.select_entries(slice(entry_count)))
        if required_capacity:
            occupancy = Occupancy(*(grow_array(array[:entry_count], 2 * required_capacity) for array in occupancy))  # type: ignore[arg-type]
            result = result._replace(occupancy=occupancy)
        else:
            visits = np.empty(4 * len(visits), VISIT)


@kernel
def _fill_probabilities(
    prob_graph: _ProbabilityGraph,
    weight: Floats,
    columns: Ints,
    self_loop_probs: Floats,
    row_splits: Ints,
    node_ranges: Ints,
) -> tuple[int, int]:
    """Fill the model-dependent fields of `prob_graph`. Returns the initial visit capacity and the level count."""
    capacity = level_count = 0
    for node in range(len(prob_graph.pdf)):
        column = prob_graph.column[node] = NULL if prob_graph.pdf[node] == NULL else columns[prob_graph.pdf[node]]
        prob_graph.self_loop_probs[node] = 0.0 if column == NULL else self_loop_probs[column]
        level_count = max(level_count, prob_graph.level[node] + 1)
        for arc in range(prob_graph.first_arc[node], prob_graph.first_arc[node + 1]):
            prob_graph.arc_probs[arc] = np.exp(np.float64(weight[arc])) * (1 - prob_graph.self_loop_probs[node])
    for utterance in range(len(row_splits) - 1):
        node_count = node_ranges[utterance, 1] - node_ranges[utterance, 0]
        capacity = max(
            capacity,
            (row_splits[utterance + 1] - row_splits[utterance] + 2) * min(node_count, INITIAL_VISITS_PER_FRAME)
            + node_count,
        )
    return capacity, level_count


@kernel
def _process_utterances(
    prob_graph: _ProbabilityGraph,
    scores: Floats,
    scorer: GmmScorer,
    row_splits: Ints,
    node_ranges: Ints,
    beam: float,
    acoustic_scale: float,
    buffers: _ForwardBackwardBuffers,
    result: ForwardBackwardResult,
    completed_count: int,
    entry_count: int,
) -> tuple[int, int, int]:
    """Process utterances from `completed_count` on, until a buffer is full.

    Returns the new `completed_count` and `entry_count`, and the required occupancy capacity if that buffer is full,
    else 0.
    """
    for utterance in range(completed_count, len(row_splits) - 1):
        utterance_scores = scores[row_splits[utterance] : row_splits[utterance + 1]]
        for current_beam in (beam, MAX_BEAM):
            visit_count, log_scale, final_prob = _run_forward(
                prob_graph,
                node_ranges[utterance],
                utterance_scores,
                scorer,
                np.exp(-current_beam),
                acoustic_scale,
                buffers,
            )
            if visit_count < 0:
                return utterance, entry_count, 0
            if final_prob > 0:
                break
        result.log_likelihoods[utterance] = log_scale + np.log(final_prob) if final_prob > 0 else -np.inf
        if final_prob > 0:
            required_capacity = entry_count + min(visit_count, int(len(utterance_scores) / MIN_POSTERIOR))
            if required_capacity > len(result.occupancy.frame):
                return utterance, entry_count, required_capacity
            entry_count = _run_backward(
                prob_graph,
                buffers,
                visit_count,
                len(utterance_scores),
                final_prob,
                row_splits[utterance],
                result,
                entry_count,
            )
    return len(row_splits) - 1, entry_count, 0


@inlined
def _run_forward(
    prob_graph: _ProbabilityGraph,
    node_range: Ints,
    scores: Floats,
    scorer: GmmScorer,
    prune_threshold: float,
    acoustic_scale: float,
    buffers: _ForwardBackwardBuffers,
) -> tuple[int, float, float]:
    """Return the visit count (-1 if the buffer is full), the total log scale, and the scaled final probability."""
    visits, mass, active_nodes = buffers.visits, buffers.mass[0], buffers.active_nodes
    visit_count, log_scale, final_prob = 0, 0.0, 0.0
    active_count = _add_inflow(prob_graph, buffers, node_range[0], 1.0, 0)
    for t in range(len(scores) + 1):
        if visit_count + node_range[1] - node_range[0] > len(visits):
            return -1, 0.0, 0.0
        for level in range(len(buffers.queue_heads)):
            while buffers.queue_heads[level] >= 0:
                node = buffers.queue_heads[level]
                buffers.queue_heads[level] = buffers.queue_next[node]
                alpha, mass[node] = mass[node], 0.0
                _set_visit(visits[visit_count], node, t, alpha, alpha)
                visit_count += 1
                if t == len(scores):
                    final_prob += alpha * np.exp(np.float64(prob_graph.final[node]))
                for arc in range(prob_graph.first_arc[node], prob_graph.first_arc[node + 1]):
                    active_count = _add_inflow(
                        prob_graph, buffers, prob_graph.target[arc], alpha * prob_graph.arc_probs[arc], active_count
                    )
        if t == len(scores) or not active_count:
            break

        first_visit = visit_count
        max_score = _gather_frame_scores(scores, scorer, t, buffers.columns[:active_count], buffers.scores)
        max_alpha = 0.0
        for index in range(active_count):
            node = active_nodes[index]
            alpha = mass[node] * np.exp(max(acoustic_scale * (buffers.scores[index] - max_score), -MAX_BEAM))
            _set_visit(visits[first_visit + index], node, t, mass[node], alpha)
            mass[node], max_alpha = 0.0, max(max_alpha, alpha)
        log_scale += acoustic_scale * max_score + np.log(max_alpha)
        rescale = 1 / max_alpha

        candidate_count, active_count = active_count, 0
        for index in range(first_visit, first_visit + candidate_count):
            node, alpha = visits[index]["node"], visits[index]["alpha"] * rescale
            if alpha > prune_threshold:
                _set_visit(visits[visit_count], node, t, visits[index]["inflow"], alpha)
                visit_count += 1
                active_count = _add_inflow(
                    prob_graph, buffers, node, alpha * prob_graph.self_loop_probs[node], active_count
                )
                for arc in range(prob_graph.first_arc[node], prob_graph.first_arc[node + 1]):
                    active_count = _add_inflow(
                        prob_graph, buffers, prob_graph.target[arc], alpha * prob_graph.arc_probs[arc], active_count
                    )
    for node in active_nodes[:active_count]:
        mass[node] = 0.0
    return visit_count, log_scale, final_prob


@inlined
def _gather_frame_scores(scores: Floats, scorer: GmmScorer, t: int, columns: Ints, frame_scores: Floats) -> np.float32:
    """Fill `frame_scores` with the scores of `columns` at frame `t`, and return their maximum."""
    if len(scorer.row_splits):
        score_on_demand(scorer, scores, t, columns, frame_scores)
    else:
        for index in range(len(columns)):
            frame_scores[index] = scores[t, columns[index]]
    max_score = np.float32(-np.inf)
    for index in range(len(columns)):
        max_score = max(max_score, frame_scores[index])
    return max_score


@inlined
def _add_inflow(
    prob_graph: _ProbabilityGraph, buffers: _ForwardBackwardBuffers, node: int, amount: float, active_count: int
) -> int:
    """Add `amount` to the inflow of `node`, and activate it if necessary. Returns the new `active_count`."""
    if buffers.mass[0, node] == 0:
        if prob_graph.column[node] == NULL:
            buffers.queue_next[node] = buffers.queue_heads[prob_graph.level[node]]
            buffers.queue_heads[prob_graph.level[node]] = node
        else:
            buffers.active_nodes[active_count], buffers.columns[active_count] = node, prob_graph.column[node]
            active_count += 1
    buffers.mass[0, node] += max(amount, 1e-300)
    return active_count


@inlined
def _set_visit(visit: np.void, node: int, frame: int, inflow: float, alpha: float) -> None:
    visit["node"], visit["frame"], visit["inflow"], visit["alpha"] = node, frame, inflow, alpha


@inlined
def _run_backward(
    prob_graph: _ProbabilityGraph,
    buffers: _ForwardBackwardBuffers,
    visit_count: int,
    frame_count: int,
    final_prob: float,
    start: int,
    result: ForwardBackwardResult,
    entry_count: int,
) -> int:
    """Propagate each node's posterior to its predecessors, in proportion to their contributions to its inflow.

    `mass[t % 2, node]` holds posterior / inflow for the visits at frame t. The null nodes of frame t precede its
    emission.
    """
    visits, mass = buffers.visits, buffers.mass
    stale_index = visit_count - 1  # visits after this index have been cleared from `mass`
    for index in range(visit_count - 1, -1, -1):
        node, t, alpha = visits[index]["node"], visits[index]["frame"], visits[index]["alpha"]
        while visits[stale_index]["frame"] > t + 1:
            mass[visits[stale_index]["frame"] & 1, visits[stale_index]["node"]] = 0.0
            stale_index -= 1
        is_emitting = prob_graph.column[node] != NULL
        next_mass = mass[(t + is_emitting) & 1]
        self_loop_posterior = alpha * prob_graph.self_loop_probs[node] * next_mass[node]
        posterior = self_loop_posterior + (
            alpha * np.exp(np.float64(prob_graph.final[node])) / final_prob if t == frame_count else 0.0
        )
        for arc in range(prob_graph.first_arc[node], prob_graph.first_arc[node + 1]):
            posterior += alpha * prob_graph.arc_probs[arc] * next_mass[prob_graph.target[arc]]
        if posterior > BACKWARD_PRUNE_THRESHOLD:
            mass[t & 1, node] = posterior / visits[index]["inflow"]
        if is_emitting and posterior >= MIN_POSTERIOR:
            result.occupancy.frame[entry_count], result.occupancy.column[entry_count] = start + t, prob_graph.pdf[node]
            result.occupancy.weight[entry_count] = posterior
            result.self_loop_counts[prob_graph.pdf[node]] += self_loop_posterior
            entry_count += 1
    for index in range(stale_index + 1):
        mass[visits[index]["frame"] & 1, visits[index]["node"]] = 0.0
    return entry_count
