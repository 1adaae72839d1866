import numpy as np
import pytest

from malgwi.graph.word_graph import EPSILON, WordGraph

# "a" has two paths, one through an epsilon arc; "b" has one
AMBIGUOUS_GRAPH = WordGraph.from_arcs(
    ("a", "b"),
    [(0, 2, 0, -1.0), (0, 2, 1, -2.0), (0, 1, EPSILON, -0.5), (1, 2, 0, -4.0)],
    [-np.inf, -np.inf, -0.25],
)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [((0,), -4.75), ((1,), -2.25), ((0,), -1.25)]),
        ({"merge_paths": True, "max_count": 2}, [((0,), -4.75), ((1,), -2.25)]),
        ({"max_count": 2}, None),
    ],
)
def test_sentences_are_enumerated_depth_first_with_weights(options, expected):
    assert AMBIGUOUS_GRAPH.enumerate_sentences(lambda _: True, **options) == expected


def test_invalid_prefix_ends_enumeration_of_cyclic_graph():
    graph = WordGraph.from_arcs(("a",), [(0, 0, 0, -1.0)], [-np.inf])
    assert graph.enumerate_sentences(lambda labels: len(labels) <= 5) is None
