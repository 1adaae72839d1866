from itertools import product

import numpy as np
import pytest

from malgwi.acoustic.model import Units
from malgwi.acoustic.tree import LEFT, POSITION, RIGHT, STATE, WORD_END
from malgwi.acoustic.tying import ContextStats, build_tree

# one state per unit, so unit ids equal state ids
UNITS = Units.from_state_counts(dict.fromkeys("aoemns", 1), silence_state_count=1)
A, O, E, M, N, S = range(2, 8)  # noqa: E741
UNIT_MEANS = np.array([-30, 0, 10, 11, 12, -10, -11, 30])  # the vowels are close together, and so are the nasals
CONTEXTS = np.int32([*product([0, A, O, E, M, N, S], [0, A, O, E, M, N, S], [0, WORD_END], [0, A, O, E, M, N, S])])


def get_true_classes(contexts):
    """`a` has an allophone after nasals, `s` before vowels, and `m` at the end of a word."""
    left, right, position, state = (contexts[:, column] for column in (LEFT, RIGHT, POSITION, STATE))
    is_allophone = (state == A) & np.isin(left, [M, N]) | (state == S) & np.isin(right, [A, O, E])
    return 2 * state + (is_allophone | (state == M) & (position == WORD_END))


def make_context_stats(contexts, frame_count=50):
    classes = get_true_classes(contexts)
    means = np.column_stack([UNIT_MEANS[classes // 2], 2.0 * (classes % 2)])
    return ContextStats(contexts, frame_count * np.column_stack([np.ones(len(means)), means, means**2 + 1]))


def test_tree_recovers_true_classes_including_unobserved_contexts():
    observed_contexts = CONTEXTS[np.random.default_rng(0).random(len(CONTEXTS)) < 0.5]
    tree, pdf_count = build_tree(
        make_context_stats(observed_contexts), UNITS, max_leaves=UNITS.state_count + 3, min_frame_count=10
    )
    pairs = set(zip(tree.look_up_pdfs(CONTEXTS).tolist(), get_true_classes(CONTEXTS).tolist(), strict=True))
    assert (pdf_count, len(pairs), len(dict(pairs))) == (11, 10, 10)  # no context has the background's state


def test_every_leaf_has_min_frame_count():
    tree, _ = build_tree(make_context_stats(CONTEXTS, frame_count=1), UNITS, max_leaves=1000, min_frame_count=30)
    frame_counts = np.bincount(tree.look_up_pdfs(CONTEXTS))
    assert frame_counts[frame_counts > 0].min() >= 30


def test_silence_is_never_split_and_keeps_its_pdf():
    tree, _ = build_tree(make_context_stats(CONTEXTS), UNITS, max_leaves=200, min_frame_count=1)
    assert set(tree.look_up_pdfs(CONTEXTS[CONTEXTS[:, STATE] == 0]).tolist()) == {0}


def test_unobserved_phone_has_separate_pdf():
    tree, _ = build_tree(
        make_context_stats(CONTEXTS[CONTEXTS[:, STATE] != O]), UNITS, max_leaves=20, min_frame_count=10
    )
    pdfs, is_unobserved = tree.look_up_pdfs(CONTEXTS), CONTEXTS[:, STATE] == O
    assert len(set(pdfs[is_unobserved]) - set(pdfs[~is_unobserved])) == 1


def test_stats_of_same_context_are_summed():
    total = make_context_stats(CONTEXTS[:3], frame_count=1) + make_context_stats(CONTEXTS[2:4], frame_count=10)
    counts = dict(zip(map(tuple, total.contexts), total.moments[:, 0], strict=True))
    assert [counts[tuple(context)] for context in CONTEXTS[:4]] == pytest.approx([1, 1, 11, 10])
