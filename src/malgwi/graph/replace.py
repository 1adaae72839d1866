"""Replaces the nonterminal labels of a word graph with subgraphs, like OpenFst's Replace."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from malgwi.core.errors import GrammarError
from malgwi.core.types import Bools, Ints
from malgwi.graph.word_graph import EPSILON, WordGraph
from malgwi.numerics.ragged import lengths_to_row_splits, row_splits_to_row_ids

MAX_WORD_ARCS = 1_000_000  # in all instances together
ROOT = -1  # the subgraph index and the instance of a state of the root graph


class Segment(NamedTuple):
    """The tokens of a sentence that one subgraph matched, or a run of tokens of the root graph."""

    subgraph: WordGraph | None
    tokens: tuple[str, ...]


@dataclass(frozen=True)
class ReplacedGraph:
    """The result of `replace_nonterminals`. An instance is one copy of a subgraph."""

    graph: WordGraph
    state_instances: Ints  # (states,) an index into `instance_subgraphs`, or ROOT
    instance_subgraphs: Sequence[WordGraph]

    def segment_tokens(self, tokens: Sequence[str]) -> list[Segment] | None:
        """Split a sentence at the boundaries of subgraphs. Returns None if the graph does not accept it."""
        segments = self.find_segments(
            len(tokens), lambda position, token: (position + 1,) if tokens[position] == token else ()
        )
        remaining = iter(tokens)  # the caller's objects are kept, since a GARBAGE token may carry its transcript
        return segments and [Segment(subgraph, tuple(islice(remaining, len(words)))) for subgraph, words in segments]

    def find_segments(self, length: int, match_token: Callable[[int, str], Iterable[int]]) -> list[Segment] | None:
        """Find a path that consumes an input of `length` positions, by depth-first search.

        `match_token(position, token)` returns the positions at which `token` ends if it starts at `position`.
        """
        graph, (arc_order, first_arc) = self.graph, self._arcs_by_source
        pending: list[tuple[int, int, tuple[tuple[int, str], ...]]] = [(0, 0, ())]
        visited = set()
        while pending:
            state, position, path = pending.pop()
            if (state, position) in visited:
                continue
            visited.add((state, position))
            if position == length and graph.final[state] > -np.inf:
                return [
                    Segment(None if instance == ROOT else self.instance_subgraphs[instance], tuple(t for _, t in steps))
                    for instance, steps in groupby(path, key=lambda step: step[0])
                ]
            arcs, instance = arc_order[first_arc[state] : first_arc[state + 1]][::-1], int(self.state_instances[state])
            for word, target in zip(graph.word[arcs].tolist(), graph.target[arcs].tolist(), strict=True):
                if word == EPSILON:
                    pending.append((target, position, path))
                elif position < length:
                    token = graph.words[word]
                    pending += [(target, end, (*path, (instance, token))) for end in match_token(position, token)]
        return None

    @cached_property
    def _arcs_by_source(self) -> tuple[Ints, Ints]:
        counts = np.bincount(self.graph.source, minlength=len(self.graph.final))
        return np.argsort(self.graph.source, kind="stable").astype(np.int32), lengths_to_row_splits(counts)


def replace_nonterminals(root: WordGraph, subgraphs: Mapping[str, WordGraph | None]) -> ReplacedGraph:
    """Replace each arc whose word is a key of `subgraphs`. None stands for the empty language, and removes the arc.

    Arcs with the same subgraph and target share one instance, which they enter by epsilon arcs.
    """
    distinct_subgraphs = {id(subgraph): subgraph for subgraph in subgraphs.values() if subgraph is not None}
    subgraph_indices = {key: index for index, key in enumerate(distinct_subgraphs)}
    is_void = np.array([word in subgraphs and subgraphs[word] is None for word in root.words] + [False])
    root = _connect_graph(root, ~is_void[root.word])
    arc_subgraphs = np.array([subgraph_indices.get(id(subgraphs.get(word)), ROOT) for word in root.words] + [ROOT])[
        root.word
    ]

    word_ids: dict[str, int] = {}
    root_words = np.where(arc_subgraphs == ROOT, root.word, EPSILON)
    root_targets = root.target.copy()
    blocks = [(root.source, root_targets, _relabel_words(root_words, root.words, word_ids), root.weight)]
    state_count, instance_subgraphs = len(root.final), list[WordGraph]()
    for index, subgraph in enumerate(distinct_subgraphs.values()):
        if not len(arcs := np.flatnonzero(arc_subgraphs == index)):
            continue
        return_states, arc_instances = np.unique(root.target[arcs], return_inverse=True)
        instance_count, final_states = len(return_states), np.flatnonzero(subgraph.final > -np.inf)
        if sum(len(block[0]) for block in blocks) + instance_count * len(subgraph.source) > MAX_WORD_ARCS:
            raise GrammarError(
                f"The grammar is too large: with its lists filled in, it has over {MAX_WORD_ARCS:,} arcs. "
                "Shorten the lists, or give each name a domain."
            )
        offsets = state_count + len(subgraph.final) * np.arange(instance_count, dtype=np.int32)
        root_targets[arcs] = offsets[arc_instances]
        blocks.append(
            (
                np.add.outer(offsets, subgraph.source).ravel(),
                np.add.outer(offsets, subgraph.target).ravel(),
                np.tile(_relabel_words(subgraph.word, subgraph.words, word_ids), instance_count),
                np.tile(subgraph.weight, instance_count),
            )
        )
        blocks.append(
            (
                np.add.outer(offsets, final_states).ravel(),
                return_states.repeat(len(final_states)),
                np.full(instance_count * len(final_states), EPSILON, np.int32),
                np.tile(subgraph.final[final_states], instance_count),
            )
        )
        state_count += instance_count * len(subgraph.final)
        instance_subgraphs += [subgraph] * instance_count

    source, target, word, weight = map(np.concatenate, zip(*blocks, strict=True))
    final = np.pad(root.final, (0, state_count - len(root.final)), constant_values=-np.inf)
    sizes = [len(root.final), *(len(subgraph.final) for subgraph in instance_subgraphs)]
    return ReplacedGraph(
        WordGraph(tuple(word_ids), source.astype(np.int32), target.astype(np.int32), word, weight, final),
        row_splits_to_row_ids(lengths_to_row_splits(sizes)) + np.int32(ROOT),
        instance_subgraphs,
    )


def _relabel_words(labels: Ints, words: Sequence[str], word_ids: dict[str, int]) -> Ints:
    """Map `labels`, which index `words`, to ids of `word_ids`. Adds only the words that occur."""
    new_labels = np.full(len(words) + 1, EPSILON, np.int32)
    used_labels = np.unique(labels[labels != EPSILON])
    new_labels[used_labels] = [word_ids.setdefault(words[label], len(word_ids)) for label in used_labels.tolist()]
    return new_labels[labels]


def _connect_graph(graph: WordGraph, arc_mask: Bools) -> WordGraph:
    """Keep the arcs of `arc_mask` that lie on a complete path, their states, and the start state."""
    source, target = graph.source[arc_mask], graph.target[arc_mask]
    is_kept = _find_reachable_states(source, target, np.arange(len(graph.final)) == 0)
    is_kept &= _find_reachable_states(target, source, graph.final > -np.inf)
    arcs = np.flatnonzero(arc_mask & is_kept[graph.source] & is_kept[graph.target])
    is_kept[0] = True
    new_ids = np.cumsum(is_kept, dtype=np.int32) - np.int32(1)
    source, target = new_ids[graph.source[arcs]], new_ids[graph.target[arcs]]
    return WordGraph(graph.words, source, target, graph.word[arcs], graph.weight[arcs], graph.final[is_kept])


def _find_reachable_states(source: Ints, target: Ints, is_reached: Bools) -> Bools:
    """Extend the mask `is_reached` along the arcs, in place."""
    while len(frontier := target[is_reached[source] & ~is_reached[target]]):
        is_reached[frontier] = True
    return is_reached
