"""Helpers for tests of slot values: one-slot grammars, and random sentences of a word graph."""

import math
from functools import cache

import numpy as np

from malgwi.grammar import parse_grammar
from malgwi.graph.word_graph import EPSILON


@cache
def compile_slot(body):
    """The grammar whose only slot, `n`, is the last item of `body`."""
    return parse_grammar(f"public <a> = {body} {{n}};")


def parse_value(grammar, text):
    """The value of the slot `n` for `text`, or None if `text` is not in `grammar`."""
    tokens = grammar.tokens(text)
    return None if tokens is None else grammar.interpret(tokens).values["n"]


def sample_sentence(graph, rng):
    """The tokens of a random walk through `graph`. Weights are ignored, so that rare forms are sampled too."""
    tokens, state = [], 0
    while True:
        arcs = np.flatnonzero(graph.source == state)
        if graph.final[state] > -math.inf and (not len(arcs) or rng.random() < 0.3):
            return tokens
        arc = rng.choice(arcs.tolist())
        tokens += [] if graph.word[arc] == EPSILON else [graph.words[graph.word[arc]]]
        state = graph.target[arc]
