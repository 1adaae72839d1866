import tracemalloc
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from search_graphs import (
    LANGUAGE_WEIGHT,
    ONE_WORD,
    SELF_LOOP_PROBS,
    UNPRUNED,
    WORD_LOOP,
    WORDS,
    compile_test_graph,
    compute_path_score,
    compute_reference_score,
    decode_lattice,
    make_random_scores,
    make_random_word_graph,
    make_sentence_scores,
)

from malgwi.decoder import beam_search
from malgwi.decoder.beam_search import BeamSearch, DecoderState
from malgwi.graph.word_graph import WordGraph

PRUNED = replace(UNPRUNED, beam=10.0, lattice_beam=3.0)


def list_nbest(lattice):
    return [(lattice.get_word_spans(path), path.relative_cost) for path in islice(lattice.iterate_nbest(), 10)]


@pytest.mark.parametrize("seed", range(20))
def test_best_score_matches_reference_viterbi(seed):
    rng = np.random.default_rng(seed)
    graph, scores = compile_test_graph(make_random_word_graph(rng, state_count=6)), make_random_scores(rng, 40)
    lattice = decode_lattice(graph, scores)
    assert compute_path_score(lattice, next(lattice.iterate_nbest())) == pytest.approx(
        compute_reference_score(graph, scores, LANGUAGE_WEIGHT, max), abs=1e-3
    )


@pytest.mark.parametrize("seed", range(5))
def test_lattice_is_independent_of_chunking(seed):
    rng = np.random.default_rng(seed)
    graph, scores = compile_test_graph(WORD_LOOP), make_random_scores(rng, 600)
    split_indices = np.sort([0, 0, 1, *rng.integers(0, 601, 40), 600])
    assert list_nbest(decode_lattice(graph, scores, PRUNED, split_indices)) == list_nbest(
        decode_lattice(graph, scores, PRUNED)
    )


def test_word_spans_match_synthetic_alignment():
    scores = make_sentence_scores(np.random.default_rng(0), [None, "c", "a", None, "b", "a"])
    lattice = decode_lattice(compile_test_graph(WORD_LOOP), scores, PRUNED)
    actual = [
        (WORDS[span.label], span.start, span.end) for span in lattice.get_word_spans(next(lattice.iterate_nbest()))
    ]
    assert actual == [("c", 4, 16), ("a", 16, 24), ("b", 28, 32), ("a", 32, 40)]


@pytest.mark.parametrize("seed", range(5))
def test_frequent_history_pruning_loses_no_path(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    graph, scores = compile_test_graph(make_random_word_graph(rng)), make_random_scores(rng, 150)
    settings = replace(UNPRUNED, lattice_beam=3.0)
    expected = list_nbest(decode_lattice(graph, scores, settings))
    monkeypatch.setattr(beam_search, "SPARE_EDGES", 1)
    assert list_nbest(decode_lattice(graph, scores, settings)) == expected


def test_a_long_input_keeps_every_word():
    rng = np.random.default_rng(0)
    sentence = rng.choice([0, 2], 3000).tolist()
    lattice = decode_lattice(
        compile_test_graph(WORD_LOOP), make_sentence_scores(rng, [WORDS[word] for word in sentence]), PRUNED
    )
    assert list(next(lattice.iterate_nbest()).words) == sentence


def test_memory_does_not_grow_with_the_frames_of_one_long_pause():
    decoder = DecoderState(
        BeamSearch(compile_test_graph(WORD_LOOP), SELF_LOOP_PROBS, replace(PRUNED, beam=30.0, lattice_beam=0.1))
    )
    block = make_sentence_scores(np.random.default_rng(0), [None], frames_per_state=1000)
    decoder.feed(block)
    tracemalloc.start()
    for _ in range(50):
        decoder.feed(block)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000  # one edge per frame would use 1.2 MB


def make_garden_path_scores():
    """`b` scores 6 higher after the first frame, but `c` has the best total score."""
    scores = make_sentence_scores(np.random.default_rng(0), ["c"])
    scores[0] = [-99, -99, -99, -99, -30, -34, -99, -99]
    return scores


@pytest.mark.parametrize(
    ("limits", "expected_word"), [({"beam": 50.0}, "c"), ({"beam": 2.0}, "b"), ({"beam": 50.0, "max_active": 1}, "b")]
)
def test_beam_and_max_active_prune_path_with_poor_start(limits, expected_word):
    scores = make_garden_path_scores()
    scores[1:, 4] += 5
    lattice = decode_lattice(compile_test_graph(ONE_WORD), scores, replace(UNPRUNED, **limits))
    assert next(lattice.iterate_nbest()).words == (WORDS.index(expected_word),)


def test_narrower_word_end_beam_keeps_best_path_with_fewer_edges():
    scores = make_sentence_scores(np.random.default_rng(0), [None, "c", "a", None, "b", "a"]) / 8
    settings = replace(UNPRUNED, beam=10.0, lattice_beam=10.0)
    wide, narrow = (
        decode_lattice(compile_test_graph(WORD_LOOP), scores, replace(settings, word_end_beam_fraction=fraction))
        for fraction in (1, 0.5)
    )
    assert next(narrow.iterate_nbest()).words == next(wide.iterate_nbest()).words
    assert len(narrow.raw_lattice.edges) < len(wide.raw_lattice.edges)


def test_lattice_is_none_without_complete_path():
    assert (
        decode_lattice(
            compile_test_graph(WordGraph.from_sentence(WORDS, [2])), make_random_scores(np.random.default_rng(0), 2)
        )
        is None
    )


def decode_partial_sentence():
    decoder = DecoderState(
        BeamSearch(compile_test_graph(WordGraph.from_sentence(WORDS, [0, 2, 0])), SELF_LOOP_PROBS, UNPRUNED)
    )
    scores = make_sentence_scores(np.random.default_rng(0), ["a", "c", "a", None])
    decoder.feed(scores[:14])
    return decoder, scores[14:]


def test_partial_result_has_only_completed_words():
    assert decode_partial_sentence()[0].get_partial_words() == [0]


def test_final_relative_cost_is_high_mid_sentence_and_low_at_end():
    decoder, remaining_scores = decode_partial_sentence()
    mid_sentence_cost = decoder.compute_final_relative_cost()
    decoder.feed(remaining_scores)
    assert decoder.compute_final_relative_cost() < 1 < 10 < mid_sentence_cost
