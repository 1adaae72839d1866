"""The shared-tree search against a plain Viterbi alignment of each edited sentence."""

from itertools import product

import numpy as np
import pytest

from malgwi.rescoring.competitor_trie import NO_WORD, build_trie
from malgwi.rescoring.edit_search import align_hypothesis, search_edits

PDF_COUNT, SILENCE_PDF, STATE_COST = 13, 12, 0.7
WORDS = [[(0,), (1,)], [(2,), (3, 4), (5,)], [(6,), (7,)], [(2,), (8,)], [(9, 10), (11,)]]  # a pdf set for each state
COSTS = np.array([1, 2, 3, 4, 5], np.float32)


def score_sentence(word_ids, scores):
    """Viterbi over the words' states, with an optional pause before, between and after the words."""
    states = [None]
    for word_id in word_ids:
        states += [*WORDS[word_id], None]
    best = {-1: 0.0}
    for frame in scores:
        previous, best = best, {}
        for index, pdfs in enumerate(states):
            sources = [index - 1, *([index - 2] if index and states[index - 1] is None else [])]
            entering = max(previous.get(source, -np.inf) for source in sources) - (STATE_COST if pdfs else 0)
            best[index] = max(previous.get(index, -np.inf), entering) + max(frame[list(pdfs or [SILENCE_PDF])])
    return max(best[len(states) - 1], best.get(len(states) - 2, -np.inf))


def synthesize_scores(word_ids, rng):
    pdfs = [SILENCE_PDF] * 3 + [state[-1] for word_id in word_ids for state in WORDS[word_id] for _ in range(3)]
    pdfs += [SILENCE_PDF] * 3
    scores = rng.normal(-8, 1, (len(pdfs), PDF_COUNT)).astype(np.float32)
    scores[np.arange(len(pdfs)), pdfs] = 0
    return scores


def run_search(hypothesis, scores):
    alignment = align_hypothesis(
        [WORDS[word] for word in hypothesis], scores, scores[:, SILENCE_PDF].copy(), STATE_COST
    )
    return alignment, search_edits(build_trie(WORDS, COSTS), alignment, np.array(hypothesis, np.int32), scores, 1e6)


@pytest.mark.parametrize("seed", range(5))
def test_alignment_and_deletions_equal_plain_viterbi(seed):
    scores, hypothesis = np.random.default_rng(seed).normal(0, 3, (25, PDF_COUNT)).astype(np.float32), [1, 0, 4]
    alignment, _ = run_search(hypothesis, scores)
    expected = score_sentence(hypothesis, scores)
    assert alignment.score == pytest.approx(expected, abs=1e-3)
    assert alignment.forward[-1, -1] == pytest.approx(expected, abs=1e-3)
    shortened = [score_sentence(hypothesis[:index] + hypothesis[index + 1 :], scores) for index in range(3)]
    assert alignment.score_deletions()[0] == pytest.approx(np.array(shortened) - expected, abs=1e-3)


@pytest.mark.parametrize(
    ("spoken", "position", "span", "competitors"),
    [
        ([4, 0, 1, 2], 0, 0, [4]),
        ([0, 1, 4, 2], 2, 0, [4]),
        ([0, 1, 2, 3, 4], 3, 0, [3, 4]),
        ([0, 3, 2], 1, 1, [3]),
        ([0, 4], 1, 2, [4]),
    ],
)
def test_best_edit_is_the_spoken_sentence_with_its_exact_llr(spoken, position, span, competitors):
    scores, hypothesis = synthesize_scores(spoken, np.random.default_rng(0)), [0, 1, 2]
    _, edits = run_search(hypothesis, scores)
    expected = score_sentence(spoken, scores) - COSTS[competitors].sum() - score_sentence(hypothesis, scores)
    assert np.unravel_index(edits.best["llr"].argmax(), edits.best.shape) == (position, span)
    assert edits.best["llr"][position, span] == pytest.approx(expected, abs=1e-3)
    assert edits.trace_words(position, span)[0] == competitors


@pytest.mark.parametrize("seed", range(5))
def test_no_edit_scores_above_the_sentence_that_it_names(seed):
    scores, hypothesis = np.random.default_rng(seed).normal(0, 3, (30, PDF_COUNT)).astype(np.float32), [1, 0]
    alignment, edits = run_search(hypothesis, scores)
    cells = [cell for cell in product(range(3), range(3)) if edits.best["last_word"][cell] != NO_WORD]
    assert cells
    for position, span in cells:
        competitors = edits.trace_words(position, span)[0]
        sentence = hypothesis[:position] + competitors + hypothesis[position + span :]
        assert sentence != hypothesis or span > 1
        bound = score_sentence(sentence, scores) - COSTS[competitors].sum() - alignment.score
        assert edits.best["llr"][position, span] <= bound + 1e-3
