"""Brute-force enumeration of the sentences that a WordGraph accepts."""

import math
from collections import defaultdict

from malgwi.graph.word_graph import EPSILON
from malgwi.text.tokens import join_tokens


def group_arcs_by_source(graph):
    arcs = defaultdict(list)
    for source, target, word, weight in zip(graph.source, graph.target, graph.word, graph.weight, strict=True):
        arcs[int(source)].append((() if word == EPSILON else (graph.words[word],), int(target), math.exp(weight)))
    return arcs


def enumerate_word_paths(graph, max_length=12):
    """The tokens and probability of every path with at most `max_length` tokens."""
    arcs, paths, stack = group_arcs_by_source(graph), [], [((), 0, 1.0)]
    while stack:
        tokens, state, probability = stack.pop()
        if graph.final[state] > -math.inf:
            paths.append((tokens, probability * math.exp(graph.final[state])))
        stack += [
            (tokens + arc_tokens, target, probability * arc_probability)
            for arc_tokens, target, arc_probability in arcs[state]
            if len(tokens + arc_tokens) <= max_length
        ]
    return paths


def enumerate_sentences(graph, max_length=12):
    """Map each sentence's text to its probability. Asserts that no sentence has two paths."""
    paths = enumerate_word_paths(graph, max_length)
    assert len(dict(paths)) == len(paths)
    return {join_tokens(tokens): probability for tokens, probability in paths}


def compute_path_probabilities(graph, tokens):
    """The probability of each path that accepts exactly `tokens`."""
    arcs, probabilities, stack = group_arcs_by_source(graph), [], [(tuple(tokens), 0, 1.0)]
    while stack:
        remaining, state, probability = stack.pop()
        if not remaining and graph.final[state] > -math.inf:
            probabilities.append(probability * math.exp(graph.final[state]))
        stack += [
            (remaining[len(arc_tokens) :], target, probability * arc_probability)
            for arc_tokens, target, arc_probability in arcs[state]
            if remaining[: len(arc_tokens)] == arc_tokens
        ]
    return probabilities
