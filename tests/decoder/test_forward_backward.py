import numpy as np
import pytest
from mixtures import compute_reference_scores, make_random_gmm
from scipy.special import logsumexp, softmax
from search_graphs import (
    SELF_LOOP_PROBS,
    UNITS,
    WORD_LOOP,
    WORDS,
    compile_test_graph,
    compute_reference_score,
    enumerate_paths,
    make_random_scores,
    make_random_word_graph,
    make_sentence_scores,
)

from malgwi.acoustic.scoring import PDF_BATCH_SIZE
from malgwi.decoder.forward_backward import MAX_BEAM, MIN_POSTERIOR, run_forward_backward
from malgwi.graph.decoding_graph import concatenate_graphs, extract_subgraph
from malgwi.graph.word_graph import WordGraph
from malgwi.numerics.simd import LANES


def run_on_utterances(graph, *utterances, beam=MAX_BEAM, acoustic_scale=1.0):
    row_splits = np.cumsum([0, *map(len, utterances)], dtype=np.int32)
    columns = np.arange(UNITS.state_count, dtype=np.int32)
    return run_forward_backward(
        graph, columns, SELF_LOOP_PROBS, np.concatenate(utterances), row_splits, beam, acoustic_scale
    )


def to_dense(occupancy, frame_count):
    matrix = np.zeros((frame_count, UNITS.state_count))
    np.add.at(matrix, (occupancy.frame, occupancy.column), occupancy.weight)
    return matrix


@pytest.fixture(scope="module", params=range(8))
def small_case(request):
    rng = np.random.default_rng(request.param)
    graph, scores = compile_test_graph(make_random_word_graph(rng)), make_random_scores(rng, 5)
    return graph, scores, enumerate_paths(graph, scores)


def compute_expected_counts(graph, paths):
    """Return (frame_count, pdf_count) posteriors and (pdf_count,) self-loop counts, omitting visits under
    MIN_POSTERIOR.
    """
    frame_count, path_posteriors = len(paths[0].nodes), softmax([path.compute_total_score() for path in paths])
    visits, loops = np.zeros((2, frame_count, len(graph.pdf)))
    for path, posterior in zip(paths, path_posteriors, strict=True):
        visits[np.arange(frame_count), path.nodes] += posterior
        for t in path.self_loop_frames:
            loops[t, path.nodes[t]] += posterior
    node_to_pdf = graph.pdf[:, None] == np.arange(UNITS.state_count)
    is_retained = visits >= MIN_POSTERIOR
    return (visits * is_retained) @ node_to_pdf, (loops * is_retained).sum(axis=0) @ node_to_pdf


def test_the_likelihood_is_the_sum_over_all_paths(small_case):
    graph, scores, paths = small_case
    assert run_on_utterances(graph, scores).log_likelihoods[0] == pytest.approx(
        logsumexp([path.compute_total_score() for path in paths]), abs=1e-4
    )


def test_posteriors_match_path_enumeration(small_case):
    graph, scores, paths = small_case
    assert to_dense(run_on_utterances(graph, scores).occupancy, 5) == pytest.approx(
        compute_expected_counts(graph, paths)[0], abs=1e-4
    )


def test_self_loop_counts_match_path_enumeration(small_case):
    graph, scores, paths = small_case
    assert run_on_utterances(graph, scores).self_loop_counts == pytest.approx(
        compute_expected_counts(graph, paths)[1], abs=1e-4
    )


def test_acoustic_scale_multiplies_scores(small_case):
    graph, scores, _ = small_case
    expected = compute_reference_score(graph, 0.3 * scores, 1.0, np.logaddexp)
    assert run_on_utterances(graph, scores, acoustic_scale=0.3).log_likelihoods[0] == pytest.approx(expected, abs=1e-3)


def test_batched_utterances_are_independent(small_case):
    graph, scores, _ = small_case
    other_scores = make_random_scores(np.random.default_rng(99), 8)
    batched, separate = run_on_utterances(graph, other_scores, scores[:0], scores), run_on_utterances(graph, scores)
    assert to_dense(batched.occupancy, 13)[8:] == pytest.approx(to_dense(separate.occupancy, 5), abs=1e-6)


def test_buffer_growth_preserves_results():
    """Flat scores keep hundreds of nodes active at each frame, about a dozen of them above MIN_POSTERIOR."""
    rng = np.random.default_rng(0)
    graph = compile_test_graph(WordGraph.from_sentence(WORDS, [0, 2, 1] * 15))
    utterances = [make_random_scores(rng, frame_count, std=0.1) for frame_count in (150, 220, 180)]
    actual = run_on_utterances(graph, *utterances)
    assert len(actual.occupancy.frame) > 3 * 550 + 64
    assert actual.log_likelihoods == pytest.approx(
        [compute_reference_score(graph, utterance_scores, 1.0, np.logaddexp) for utterance_scores in utterances]
    )
    separate = [run_on_utterances(graph, utterance_scores) for utterance_scores in utterances]
    expected = np.concatenate(
        [
            to_dense(result.occupancy, len(utterance_scores))
            for result, utterance_scores in zip(separate, utterances, strict=True)
        ]
    )
    assert to_dense(actual.occupancy, 550) == pytest.approx(expected, abs=1e-6)
    assert actual.self_loop_counts == pytest.approx(sum(result.self_loop_counts for result in separate))


def test_narrow_beam_finds_true_path_in_long_utterance():
    rng = np.random.default_rng(0)
    scores = make_sentence_scores(rng, rng.choice(WORDS, 500).tolist())
    actual = to_dense(run_on_utterances(compile_test_graph(WORD_LOOP), scores, beam=20.0).occupancy, len(scores))
    assert actual[np.arange(len(scores)), scores.argmax(axis=1)].min() > 0.99


def test_pruned_final_state_is_recovered_with_max_beam():
    graph = compile_test_graph(WordGraph.from_sentence(WORDS, [0, 2]))
    scores = make_sentence_scores(np.random.default_rng(0), ["a"])
    assert run_on_utterances(graph, scores, beam=5.0).log_likelihoods[0] == pytest.approx(
        compute_reference_score(graph, scores, 1.0, np.logaddexp)
    )


def test_utterance_too_short_for_transcript_has_no_likelihood_or_counts():
    actual = run_on_utterances(
        compile_test_graph(WordGraph.from_sentence(WORDS, [2])), make_random_scores(np.random.default_rng(0), 2)
    )
    assert (actual.log_likelihoods.tolist(), len(actual.occupancy.frame), actual.self_loop_counts.sum()) == (
        [-np.inf],
        0,
        0,
    )


@pytest.mark.parametrize("beam", [8.0, MAX_BEAM])
def test_on_demand_gmm_scoring_matches_precomputed_scores(beam):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 9, 3 * PDF_BATCH_SIZE).tolist()
    model, graph = make_random_gmm(rng, sizes), compile_test_graph(WordGraph.from_sentence(WORDS, [0, 2, 1] * 4))
    graph = graph._replace(
        pdf=np.where(graph.pdf < 0, graph.pdf, rng.integers(len(sizes), size=len(graph.pdf), dtype="i4"))
    )
    features, row_splits = rng.normal(0, 2, (190, 4)).astype(np.float32), np.int32([0, 2 * LANES + 1, 120, 190])
    graph_args = graph, np.arange(len(sizes), dtype=np.int32), np.full(len(sizes), 0.6, np.float32)
    on_demand = run_forward_backward(*graph_args, features, row_splits, beam, scorer=model.create_scorer())
    precomputed = run_forward_backward(
        *graph_args, compute_reference_scores(model, features).astype(np.float32), row_splits, beam
    )
    assert np.isfinite(precomputed.log_likelihoods).all()
    assert on_demand.log_likelihoods == pytest.approx(precomputed.log_likelihoods, rel=1e-5)
    assert on_demand.self_loop_counts == pytest.approx(precomputed.self_loop_counts, abs=0.05)


def test_concatenated_graphs_match_separate_graphs():
    rng = np.random.default_rng(0)
    graphs = [compile_test_graph(WordGraph.from_sentence(WORDS, sentence)) for sentence in ([2, 0], [1, 2, 0, 2], [2])]
    combined = concatenate_graphs(graphs)
    utterances = [make_random_scores(rng, frame_count) for frame_count in (30, 50, 20)]
    node_splits = np.cumsum([0, *(len(graph.pdf) for graph in graphs)], dtype=np.int32)
    columns, row_splits = np.tile(np.arange(UNITS.state_count, dtype=np.int32), 3), np.int32([0, 30, 80, 100])
    node_ranges = np.column_stack([node_splits[:-1], node_splits[1:]])
    batched = run_forward_backward(
        combined, columns, SELF_LOOP_PROBS, np.concatenate(utterances), row_splits, MAX_BEAM, node_ranges=node_ranges
    )
    separate = [
        run_on_utterances(graph, utterance_scores) for graph, utterance_scores in zip(graphs, utterances, strict=True)
    ]
    assert batched.self_loop_counts == pytest.approx(np.concatenate([result.self_loop_counts for result in separate]))
    for actual, expected in zip(
        extract_subgraph(combined, slice(*node_ranges[1]), UNITS.state_count), graphs[1], strict=True
    ):
        np.testing.assert_array_equal(actual, expected)
