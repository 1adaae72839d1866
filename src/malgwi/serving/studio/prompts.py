"""Recording prompts generated from a grammar."""

import random
from collections import defaultdict

import numpy as np

from malgwi.grammar import Grammar
from malgwi.graph.word_graph import EPSILON, GARBAGE
from malgwi.text.normalization import fold_case, split_words

MAX_SAMPLED_PROMPTS = 8
SAMPLE_COUNT = 200
MAX_PATH_ARCS = 40


def generate_prompts(grammar: Grammar) -> list[str]:
    """The phrases of a list, or sentences sampled from a JSGF grammar. Deterministic for a given grammar."""
    if grammar.phrases:
        return [phrase for phrase in grammar.phrases if GARBAGE not in phrase]
    by_intent: dict[str | None, dict[str, None]] = defaultdict(dict)
    rng = random.Random(0)
    for _ in range(SAMPLE_COUNT):
        if (tokens := _sample_sentence(grammar, rng)) and GARBAGE not in tokens:
            by_intent[grammar.interpret(tokens).intent][grammar.format_text(tokens)] = None
    ranked_texts = sorted((rank, text) for texts in by_intent.values() for rank, text in enumerate(texts))
    return sorted(text for _, text in ranked_texts[:MAX_SAMPLED_PROMPTS])


def _sample_sentence(grammar: Grammar, rng: random.Random) -> list[str] | None:
    graph, state, tokens = grammar.graph, 0, list[str]()
    for _ in range(MAX_PATH_ARCS):
        arcs = np.flatnonzero(graph.source == state)
        if graph.final[state] > -np.inf and (not len(arcs) or rng.random() < 0.5):
            return tokens
        arc = arcs[rng.randrange(len(arcs))]
        state = int(graph.target[arc])
        if graph.word[arc] != EPSILON:
            tokens.append(graph.words[graph.word[arc]])
    return None


def normalize_phrase(phrase: str) -> tuple[str, ...]:
    """A comparison key that ignores letter case and punctuation."""
    return tuple(split_words(fold_case(phrase)))
