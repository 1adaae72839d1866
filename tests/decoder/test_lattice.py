import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.special import softmax
from search_graphs import (
    LANGUAGE_WEIGHT,
    ONE_WORD,
    UNPRUNED,
    WORDS,
    compile_test_graph,
    compute_path_score,
    decode_lattice,
    enumerate_paths,
    make_random_scores,
    make_random_word_graph,
    make_sentence_scores,
)

from malgwi.acoustic.model import AcousticModel, Units
from malgwi.acoustic.tree import DecisionTree
from malgwi.decoder.beam_search import BeamSearch, DecoderState
from malgwi.decoder.lattice import Lattice
from malgwi.decoder.slf import to_slf
from malgwi.graph.compiler import compile_graph
from malgwi.graph.decoding_graph import NO_LABEL
from malgwi.graph.lexicon import compile_lexicon
from malgwi.graph.pronunciation_graph import PauseWeights
from malgwi.graph.word_graph import EPSILON, WordGraph
from malgwi.text.pronouncer import Pronouncer


@pytest.fixture(scope="module", params=range(8))
def small_case(request):
    rng = np.random.default_rng(request.param)
    graph, scores = compile_test_graph(make_random_word_graph(rng)), make_random_scores(rng, 6)
    return decode_lattice(graph, scores), enumerate_paths(graph, scores)


def get_best_score_per_text(scored):
    """Map each word sequence in the (words, score) pairs to its best score, best first."""
    best = {}
    for words, score in sorted(scored, key=lambda pair: -pair[1]):
        best.setdefault(words, score)
    return best


def enumerate_lattice_paths(lattice):
    """Yield the (label, start, end) word spans and the score of every path through the raw lattice."""
    vertices, edges = lattice.raw_lattice
    stack = [(0, (), 0, 0.0)]
    while stack:
        vertex, spans, start, score = stack.pop()
        node, frame = vertices[vertex]["node"], vertices[vertex]["frame"]
        if frame == lattice.frame_count and lattice.graph.final[node] > -np.inf:
            yield spans, score + LANGUAGE_WEIGHT * lattice.graph.final.item(node)
        for edge in edges[edges["source"] == vertex]:
            label, end = lattice.graph.label[edge["arc"]], vertices[edge["target"]]["frame"]
            extended_spans = (*spans, (label, start, end)) if label >= 0 else spans
            edge_score = edge["score"] - vertices[vertex]["score"]
            stack.append((edge["target"], extended_spans, start if label == NO_LABEL else end, score + edge_score))


def test_words_have_the_frames_and_acoustic_scores_of_the_best_path(small_case):
    lattice, paths = small_case
    word_ends = [(None, 0, 0.0), *max(paths, key=lambda path: path.compute_total_score(LANGUAGE_WEIGHT)).word_ends]
    expected = [
        (current[0], previous[1], current[1], current[2] - previous[2]) for previous, current in pairwise(word_ends)
    ]
    actual = [span[:4] for span in lattice.get_word_spans(next(lattice.iterate_nbest()))]
    assert np.ravel(actual) == pytest.approx(np.ravel([span for span in expected if span[0] >= 0]), abs=1e-3)


def test_n_best_lists_each_text_in_the_lattice_once_best_first(small_case):
    lattice, _ = small_case
    best = get_best_score_per_text(
        (tuple(span[0] for span in spans), score) for spans, score in enumerate_lattice_paths(lattice)
    )
    actual = list(lattice.iterate_nbest())
    best_score = max(best.values())
    assert len(actual) == len(best)
    assert [path.relative_cost for path in actual] == pytest.approx(
        [(best_score - score) / LANGUAGE_WEIGHT for score in best.values()], abs=1e-4
    )
    assert {path.words: compute_path_score(lattice, path) for path in actual} == pytest.approx(best, abs=1e-3)


def test_every_alternative_is_a_path_of_the_graph(small_case):
    lattice, paths = small_case
    scores = defaultdict(list)
    for path in paths:
        scores[path.words].append(path.compute_total_score(LANGUAGE_WEIGHT))
    for actual in lattice.iterate_nbest():
        assert np.abs(np.subtract(scores[actual.words], compute_path_score(lattice, actual))).min() < 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_competing_commands_have_exact_scores(seed):
    graph, scores = compile_test_graph(ONE_WORD.add_pause_states()), make_random_scores(np.random.default_rng(seed), 7)
    best = get_best_score_per_text(
        (path.words, path.compute_total_score(LANGUAGE_WEIGHT)) for path in enumerate_paths(graph, scores)
    )
    lattice = decode_lattice(graph, scores)
    assert {path.words: compute_path_score(lattice, path) for path in lattice.iterate_nbest()} == pytest.approx(
        best, abs=1e-3
    )


def test_lattice_beam_keeps_only_competitors_within_it():
    graph, scores = compile_test_graph(ONE_WORD.add_pause_states()), make_random_scores(np.random.default_rng(0), 7)
    best = get_best_score_per_text(
        (path.words, path.compute_total_score(LANGUAGE_WEIGHT)) for path in enumerate_paths(graph, scores)
    )
    first, second, third = best.values()
    lattice = decode_lattice(
        graph, scores, replace(UNPRUNED, lattice_beam=(first - (second + third) / 2) / LANGUAGE_WEIGHT)
    )
    assert [path.words for path in lattice.iterate_nbest()] == list(best)[:2]


def test_word_posterior_matches_path_enumeration(small_case):
    lattice, _ = small_case
    path_spans, scores = zip(*enumerate_lattice_paths(lattice), strict=True)
    path_posteriors = softmax(np.divide(scores, LANGUAGE_WEIGHT))
    for word in lattice.get_word_spans(next(lattice.iterate_nbest())):
        middle = (word.start + word.end) // 2
        has_word = [
            any(label == word.label and start <= middle < end for label, start, end in spans) for spans in path_spans
        ]
        assert lattice.compute_word_posterior(word) == pytest.approx(path_posteriors[has_word].sum(), abs=1e-4)


class ContextFreeTree:
    """Makes the compiler expand triphone contexts, although the pdfs are context-independent."""

    is_context_dependent = True
    look_up_pdfs = DecisionTree.create_untied(8).look_up_pdfs


def decode_with_phone_model(**options):
    """`ab c ab` with a back-off before each later word. Phones have the pdfs of the words a, b and c."""
    units = Units.from_state_counts({"a": 2, "b": 1, "c": 3}, silence_state_count=1)
    pronouncer = Pronouncer("lexicon", {"ab": [("a", "b")], "c": [("c",)], "ac": [("a", "c")]})
    arcs = [(0, 1, 0, -1.0), (0, 1, 2, -0.1), (1, 2, EPSILON, -0.5), (2, 3, 1, -2.0), (3, 0, EPSILON, -0.25)]
    words = WordGraph.from_arcs(("ab", "c", "ac"), arcs, [-np.inf, 0.0, -np.inf, -np.inf])
    model = AcousticModel(units, ContextFreeTree(), None, None)
    graph = compile_graph(words, compile_lexicon(words.words, units, pronouncer), PauseWeights(-1.0), model, **options)
    lattice = decode_lattice(graph, make_sentence_scores(np.random.default_rng(0), ["a", "b", "c", "a", "b", None]))
    return lattice, next(lattice.iterate_nbest())


def test_backoff_weight_is_attributed_to_next_word():
    lattice, path = decode_with_phone_model()
    assert [span.language_score for span in lattice.get_word_spans(path)] == pytest.approx(
        [-1.0, -2.5, -1.25], abs=1e-5
    )


def test_phone_spans_match_synthetic_alignment():
    lattice, path = decode_with_phone_model(keep_phone_ends=True)
    expected = [(2, 0, 8), (3, 8, 12), (4, 12, 24), (2, 24, 32), (3, 32, 36), (0, 36, 40)]
    assert [span[:3] for span in lattice.get_phone_spans(path)] == expected


def read_slf(text):
    """The header, the times of the nodes, and the links."""
    lines = [dict(re.findall(r"(\w+)=(\S+)", line)) for line in text.splitlines()]
    header = {key: value for line in lines if not {"I", "J"} & set(line) for key, value in line.items()}
    return header, {line["I"]: float(line["t"]) for line in lines if "I" in line}, [x for x in lines if "J" in x]


def enumerate_slf_paths(text):
    header, times, links = read_slf(text)
    assert (int(header["N"]), int(header["L"])) == (len(times), len(links))
    (start,), (end,) = (set(times) - {link[side] for link in links} for side in "ES")
    stack = [(start, (), 0.0)]
    while stack:
        node, words, score = stack.pop()
        if node == end:
            yield words, score
        for link in (link for link in links if link["S"] == node):
            word = () if link["W"] == "!NULL" else ((link["W"], times[node], times[link["E"]]),)
            edge_score = float(link["a"]) + float(header["lmscale"]) * float(link["l"])
            edge_score += float(header["wdpenalty"]) * len(word)
            stack.append((link["E"], words + word, score + edge_score))


def test_slf_contains_best_path_with_times_and_score(small_case):
    lattice, paths = small_case
    best = max(paths, key=lambda path: path.compute_total_score(LANGUAGE_WEIGHT))
    starts = [0, *(frame for _, frame, _ in best.word_ends)]
    expected = [
        (WORDS[label], round(2 + start / 100, 2), round(2 + end / 100, 2))
        for start, (label, end, _) in zip(starts, best.word_ends, strict=False)
        if label >= 0
    ]
    words, score = max(
        enumerate_slf_paths(to_slf(lattice, WORDS, "name", offset=2.0)), key=lambda slf_path: slf_path[1]
    )
    assert (list(words), score) == (expected, pytest.approx(best.compute_total_score(LANGUAGE_WEIGHT), abs=0.01))


@pytest.mark.parametrize("seed", range(8))
def test_word_penalty_affects_search_but_not_word_scores(seed):
    rng = np.random.default_rng(seed)
    graph, scores = compile_test_graph(make_random_word_graph(rng)), make_random_scores(rng, 6)
    total, best = max(
        (path.compute_total_score(LANGUAGE_WEIGHT) - LANGUAGE_WEIGHT * 1.5 * len(path.words), path)
        for path in enumerate_paths(graph, scores)
    )
    lattice = decode_lattice(graph, scores, replace(UNPRUNED, word_penalty=1.5))
    actual = next(lattice.iterate_nbest())
    assert (actual.words, compute_path_score(lattice, actual)) == (
        best.words,
        pytest.approx(best.compute_total_score(LANGUAGE_WEIGHT), abs=1e-3),
    )
    assert max(score for _, score in enumerate_slf_paths(to_slf(lattice, WORDS, "name"))) == pytest.approx(
        total, abs=0.01
    )


def test_slf_escapes_htk_special_characters():
    lattice = decode_lattice(compile_test_graph(ONE_WORD), make_random_scores(np.random.default_rng(0), 5))
    header, _, links = read_slf(to_slf(lattice, ["'em", "a\\b", "불"], "my clip.wav"))
    assert header["UTTERANCE"] == r"my\040clip.wav"
    assert {link["W"] for link in links} == {r"\'em", r"a\\b", "불", "!NULL"}


def test_mbr_path_selects_word_with_highest_posterior():
    """Of "a b" (40%), "b a" (35%) and "b c" (25%), the first is the most probable, but 60% start with b."""
    units = Units.from_state_counts(dict.fromkeys(WORDS, 1), silence_state_count=1)
    model = AcousticModel(
        units, DecisionTree.create_untied(units.state_count), None, np.full(units.state_count, 0.5, np.float32)
    )
    arcs = [(0, 1, 0, np.log(0.4)), (1, 3, 1, 0), (0, 2, 1, 0), (2, 3, 0, np.log(0.35)), (2, 3, 2, np.log(0.25))]
    words = WordGraph.from_arcs(WORDS, arcs, [-np.inf] * 3 + [0])
    search = BeamSearch(
        compile_graph(words, compile_lexicon(WORDS, units, None), PauseWeights(-1.0), model),
        model.self_loop_probs,
        UNPRUNED,
    )
    decoder = DecoderState(search)
    decoder.feed(np.zeros((2, units.state_count), np.float32))
    lattice = Lattice(decoder.finish(), search, 2)
    assert (next(lattice.iterate_nbest()).words, lattice.find_mbr_path().words) == ((0, 1), (1, 0))
