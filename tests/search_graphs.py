"""Small decoding graphs, and brute-force reference implementations of search over them."""

import math
from typing import NamedTuple

import numpy as np

from malgwi.acoustic.model import AcousticModel, Units
from malgwi.acoustic.tree import DecisionTree
from malgwi.decoder.beam_search import BeamSearch, DecoderState, SearchSettings
from malgwi.decoder.lattice import Lattice
from malgwi.graph.compiler import compile_graph
from malgwi.graph.decoding_graph import NO_LABEL, NULL
from malgwi.graph.lexicon import compile_lexicon
from malgwi.graph.pronunciation_graph import PauseWeights
from malgwi.graph.word_graph import EPSILON, WordGraph

WORDS = ("a", "b", "c")
UNITS = Units.from_state_counts({"a": 2, "b": 1, "c": 3}, silence_state_count=1)
PDFS = {None: [0], "a": [2, 3], "b": [4], "c": [5, 6, 7]}  # None is silence
SELF_LOOP_PROBS = np.linspace(0.3, 0.8, UNITS.state_count, dtype=np.float32)
SILENCE_ONLY = PauseWeights(silence=-1.0)
LANGUAGE_WEIGHT = 2.0
UNPRUNED = SearchSettings(language_weight=LANGUAGE_WEIGHT, beam=1e6, lattice_beam=1e6, max_active=10**6)

WORD_LOOP = WordGraph.from_arcs(WORDS, [(0, 0, word, -1.0) for word in range(3)], [0.0])
ONE_WORD = WordGraph.from_arcs(WORDS, [(0, 1, 0, -0.5), (0, 1, 1, -1.0), (0, 1, 2, -2.0)], [-np.inf, 0.0])


def make_random_word_graph(rng, words=WORDS, state_count=4):
    """A graph like an n-gram's: it has loops, acyclic epsilon arcs, and several paths for one sentence."""
    arcs = [
        (source, rng.integers(state_count), word, -rng.uniform(0, 2))
        for source in range(state_count)
        for word in rng.choice(len(words), rng.integers(1, 4), replace=False)
    ]
    for source in range(state_count - 1):
        if source == 0 or rng.random() < 0.7:
            arcs.append((source, rng.integers(source + 1, state_count), EPSILON, -rng.uniform(0, 1)))
    final = np.where(rng.random(state_count) < 0.5, -rng.uniform(0, 1, state_count), -np.inf)
    final[0], final[arcs[0][1] or 1] = -np.inf, -0.25
    arcs.append((0, arcs[0][1] or 1, 1, -2.5))
    return WordGraph.from_arcs(words, arcs, final)


def compile_test_graph(word_graph, pause_weights=SILENCE_ONLY, **options):
    model = AcousticModel(UNITS, DecisionTree.create_untied(UNITS.state_count), None, SELF_LOOP_PROBS)
    return compile_graph(word_graph, compile_lexicon(word_graph.words, UNITS, None), pause_weights, model, **options)


def make_random_scores(rng, frame_count, std=2.0):
    return rng.normal(-50, std, (frame_count, UNITS.state_count)).astype(np.float32)


def make_sentence_scores(rng, sentence, frames_per_state=4):
    """Scores that favor the words of `sentence`, where None is silence."""
    pdfs = np.repeat([pdf for word in sentence for pdf in PDFS[word]], frames_per_state)
    scores = make_random_scores(rng, len(pdfs), std=0.5)
    scores[np.arange(len(pdfs)), pdfs] += 15
    return scores


def list_outgoing_arcs(graph, node):
    return [
        (graph.target.item(arc), graph.weight.item(arc), graph.label.item(arc))
        for arc in range(graph.first_arc[node], graph.first_arc[node + 1])
    ]


class ReferencePath(NamedTuple):
    nodes: tuple = ()  # one for each frame
    self_loop_frames: tuple = ()  # the frames that a self-loop follows
    acoustic: float = 0.0
    language: float = 0.0
    word_ends: tuple = ()  # (label, frame, cumulative acoustic score) of each word and pause

    @property
    def words(self):
        return tuple(label for label, _, _ in self.word_ends if label >= 0)

    def compute_total_score(self, language_weight=1.0):
        return self.acoustic + language_weight * self.language


def enumerate_paths(graph, scores):
    outgoing_arcs = [list_outgoing_arcs(graph, node) for node in range(len(graph.pdf))]
    paths, stack = [], [(0, ReferencePath())]
    while stack:
        node, (nodes, self_loop_frames, acoustic, language, word_ends) = stack.pop()
        pdf = graph.pdf.item(node)
        if pdf != NULL:
            if len(nodes) == len(scores):
                continue
            acoustic += scores.item(len(nodes), pdf)
            nodes += (node,)
            extended_loops = (*self_loop_frames, len(nodes) - 1)
            stack.append(
                (
                    node,
                    ReferencePath(
                        nodes, extended_loops, acoustic + math.log(SELF_LOOP_PROBS[pdf]), language, word_ends
                    ),
                )
            )
            acoustic += math.log(1 - SELF_LOOP_PROBS[pdf])
        elif len(nodes) == len(scores) and graph.final[node] > -math.inf:
            paths.append(ReferencePath(nodes, self_loop_frames, acoustic, language + graph.final.item(node), word_ends))
        for target, weight, label in outgoing_arcs[node]:
            extended_ends = word_ends if label == NO_LABEL else (*word_ends, (label, len(nodes), acoustic))
            stack.append((target, ReferencePath(nodes, self_loop_frames, acoustic, language + weight, extended_ends)))
    return paths


def compute_reference_score(graph, scores, language_weight, combine):
    """Unpruned forward score with `combine=np.logaddexp`, or Viterbi score with `combine=max`."""
    outgoing_arcs = [list_outgoing_arcs(graph, node) for node in range(len(graph.pdf))]
    null_nodes = [node for node in np.argsort(graph.level).tolist() if graph.pdf[node] == NULL]

    def propagate_score(node, score, node_scores):
        for target, weight, _ in outgoing_arcs[node]:
            node_scores[target] = combine(node_scores[target], score + language_weight * weight)

    def propagate_null_nodes(node_scores):
        for node in null_nodes:
            propagate_score(node, node_scores[node], node_scores)
        return node_scores

    node_scores = propagate_null_nodes([0.0] + [-math.inf] * (len(graph.pdf) - 1))
    for frame in scores.tolist():
        previous_scores, node_scores = node_scores, [-math.inf] * len(graph.pdf)
        for node, pdf in enumerate(graph.pdf.tolist()):
            if pdf != NULL:
                node_scores[node] = combine(
                    node_scores[node], previous_scores[node] + frame[pdf] + math.log(SELF_LOOP_PROBS[pdf])
                )
                propagate_score(
                    node, previous_scores[node] + frame[pdf] + math.log(1 - SELF_LOOP_PROBS[pdf]), node_scores
                )
        propagate_null_nodes(node_scores)
    total = -math.inf
    for node in null_nodes:
        total = combine(total, node_scores[node] + language_weight * graph.final.item(node))
    return total


def decode_lattice(graph, scores, settings=UNPRUNED, split_indices=()):
    """Run a beam search on `scores` in chunks split at `split_indices`. Returns the lattice, or None."""
    search = BeamSearch(graph, SELF_LOOP_PROBS, settings)
    decoder = DecoderState(search)
    for chunk in np.split(scores, split_indices):
        decoder.feed(chunk)
    raw_lattice = decoder.finish()
    return raw_lattice and Lattice(raw_lattice, search, len(scores))


def compute_path_score(lattice, path):
    edges = lattice.raw_lattice.edges[list(path.edges)]
    final_vertex = lattice.raw_lattice.vertices[edges["target"][-1]]
    language = edges["language"].sum(dtype=float) + lattice.graph.final.item(final_vertex["node"])
    return lattice.acoustic_scores[list(path.edges)].sum() + lattice.language_weight * language
