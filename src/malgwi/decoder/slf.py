"""Word lattices in HTK's Standard Lattice Format."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from malgwi.decoder.lattice import Lattice
from malgwi.features.spectrum import FRAME_RATE
from malgwi.graph.decoding_graph import NO_LABEL

NO_WORD = "!NULL"


class SlfLink(NamedTuple):
    source: int
    target: int
    label: int  # a word id, or negative for a pause or the sentence end
    acoustic_score: float
    language_score: float


def build_word_links(lattice: Lattice) -> list[SlfLink]:
    """Merge the edges within each word. Links use the raw lattice's vertex ids, and `len(vertices)` for the end."""
    vertices, edges = lattice.raw_lattice
    language_weight, end_vertex = lattice.language_weight, len(vertices)
    # For each vertex, the best (acoustic, language) scores from each preceding word boundary.
    partial_scores: dict[int, dict[int, tuple[float, float]]] = defaultdict(dict, {0: {0: (0.0, 0.0)}})
    links: dict[tuple[int, int, int], tuple[float, float]] = {}

    def select_best_scores(scores: tuple[float, float], current: tuple[float, float] | None) -> tuple[float, float]:
        return (
            scores
            if current is None or scores[0] - current[0] + language_weight * (scores[1] - current[1]) > 0
            else current
        )

    labels = lattice.graph.label[edges["arc"]].tolist()
    for (_, source, target, _, language), acoustic, label in zip(
        edges.tolist(), lattice.acoustic_scores.tolist(), labels, strict=True
    ):
        for start, prefix_scores in partial_scores[source].items():
            scores = (prefix_scores[0] + acoustic, prefix_scores[1] + language)
            if label == NO_LABEL:
                partial_scores[target][start] = select_best_scores(scores, partial_scores[target].get(start))
            else:
                links[start, target, label] = select_best_scores(scores, links.get((start, target, label)))
                partial_scores[target][target] = (0.0, 0.0)
    for final_vertex in np.flatnonzero(lattice.final_scores > -np.inf).tolist():
        for start, prefix_scores in partial_scores[final_vertex].items():
            scores = (prefix_scores[0], prefix_scores[1] + lattice.graph.final.item(vertices["node"][final_vertex]))
            links[start, end_vertex, NO_LABEL] = select_best_scores(scores, links.get((start, end_vertex, NO_LABEL)))
    return [SlfLink(*key, *scores) for key, scores in links.items()]


def to_slf(lattice: Lattice, words: Sequence[str], utterance: str, offset: float = 0.0) -> str:
    """Words are on the links, with natural-log scores; pauses are !NULL. `offset` is added to times, in seconds."""
    links = build_word_links(lattice)
    vertex_frames = [*lattice.raw_lattice.vertices["frame"].tolist(), lattice.frame_count]
    nodes = {vertex: node for node, vertex in enumerate(sorted({0} | {link.target for link in links}))}
    lines = [
        "VERSION=1.0",
        f"UTTERANCE={_escape_htk_string(utterance)}",
        f"lmscale={lattice.language_weight:g} wdpenalty={-lattice.language_weight * lattice.word_penalty + 0:g}",
        f"N={len(nodes)} L={len(links)}",
        *(f"I={node} t={offset + vertex_frames[vertex] / FRAME_RATE:.2f}" for vertex, node in nodes.items()),
        *(
            f"J={link_index} S={nodes[link.source]} E={nodes[link.target]} "
            f"W={_escape_htk_string(words[link.label]) if link.label >= 0 else NO_WORD} "
            f"a={link.acoustic_score:.3f} l={link.language_score:.4f}"
            for link_index, link in enumerate(links)
        ),
    ]
    return "\n".join(lines) + "\n"


def _escape_htk_string(text: str) -> str:
    """Escape for HTK, where a space ends a string, a leading quote opens one, and \\ooo is an octal byte."""
    text = "".join(
        f"\\{ord(character):03o}" if character <= " " else character for character in text.replace("\\", "\\\\")
    )
    return f"\\{text}" if text.startswith(("'", '"')) else text
