"""Builds the decision tree that ties triphone states. The questions are clustered from the same statistics."""

import heapq
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from malgwi.acoustic.gaussians import GaussianStats
from malgwi.acoustic.model import BACKGROUND, Units
from malgwi.acoustic.tree import LEAF, LEFT, POSITION, POSITION_COUNT, RIGHT, STATE, DecisionTree
from malgwi.core.types import Bools, Doubles, Ints, Longs

_QUESTION_COLUMNS = (LEFT, RIGHT, POSITION)


@dataclass(frozen=True)
class ContextStats:
    """Single-Gaussian statistics for each observed pair of state and context."""

    contexts: Ints  # (rows, 4) unique
    moments: Doubles  # (rows, 1 + 2 * dim)

    def __add__(self, other: ContextStats) -> ContextStats:
        contexts, row = find_unique_contexts(np.concatenate([self.contexts, other.contexts]))
        moments = np.zeros((len(contexts), self.moments.shape[1]))
        moments[row[: len(self.contexts)]] = self.moments
        moments[row[len(self.contexts) :]] += other.moments
        return ContextStats(contexts, moments)

    def sum_by_group(self, group_ids: Ints, group_count: int) -> GaussianStats:
        moments = np.zeros((group_count, self.moments.shape[1]))
        np.add.at(moments, group_ids, self.moments)
        return GaussianStats(moments)


def find_unique_contexts(contexts: Ints) -> tuple[Ints, Ints]:
    """Return the unique rows of `contexts`, and each row's index among them."""
    _, first_indices, inverse = np.unique(contexts.astype(np.uint16).view(np.uint64).ravel(), True, True)
    return contexts[first_indices], inverse.astype(np.int32)


class _Split(NamedTuple):
    loss: float  # negated log likelihood gain, so that a min-heap yields the best split first
    node: int
    question: int
    rows: Longs


def build_tree(stats: ContextStats, units: Units, max_leaves: int, min_frame_count: float) -> tuple[DecisionTree, int]:
    """Greedily split the leaf with the highest gain, up to `max_leaves`. Returns the tree and its pdf count.

    Both children of a split must have at least `min_frame_count` frames.
    """
    width = max(len(units.names), POSITION_COUNT)
    question_columns, members = learn_questions(stats, units, width)
    # Index a row's three context values into one vector, so that one matrix product answers all questions.
    values = stats.contexts[:, _QUESTION_COLUMNS] + width * np.arange(len(_QUESTION_COLUMNS))
    by_column = np.zeros((len(question_columns), len(_QUESTION_COLUMNS), width))
    by_column[np.arange(len(question_columns)), question_columns] = members
    questions = by_column.reshape(len(question_columns), -1)
    variance_floor = _compute_variance_floor(stats.moments)
    splits: list[_Split] = []

    def push_best_split(node: int, rows: Longs) -> None:
        present_values, value_indices = np.unique(values[rows], return_inverse=True)
        moments, indicator = stats.moments[rows], np.zeros((len(present_values), len(rows)))
        indicator[value_indices.reshape(len(rows), len(_QUESTION_COLUMNS)).T, np.arange(len(rows))] = 1
        total_moments, answers, sums = moments.sum(axis=0), questions[:, present_values], indicator @ moments
        yes_counts = answers @ sums[:, 0]
        usable = np.flatnonzero(np.minimum(yes_counts, total_moments[0] - yes_counts) >= min_frame_count)
        if len(usable):
            yes_moments = answers[usable] @ sums
            gains = (
                _compute_log_likelihood(yes_moments, variance_floor)
                + _compute_log_likelihood(total_moments - yes_moments, variance_floor)
                - _compute_log_likelihood(total_moments, variance_floor)
            )
            heapq.heappush(splits, _Split(-gains.max(), node, usable[gains.argmax()], rows))

    for state in range(units.background_pdf + 1, units.state_count):
        push_best_split(state, np.flatnonzero(stats.contexts[:, STATE] == state))
    question, link = [LEAF] * units.state_count, [0] * units.state_count
    while splits and (len(link) + units.state_count) // 2 < max_leaves:
        best_split = heapq.heappop(splits)
        question[best_split.node], link[best_split.node] = best_split.question, len(link)
        answers = members[best_split.question, stats.contexts[best_split.rows, question_columns[best_split.question]]]
        for rows in (best_split.rows[~answers], best_split.rows[answers]):
            push_best_split(len(link), rows)
            question.append(LEAF)
            link.append(0)

    is_leaf = np.array(question) == LEAF
    column = np.where(is_leaf, LEAF, question_columns[question]).astype(np.int32)
    links = np.where(is_leaf, np.cumsum(is_leaf) - 1, link).astype(np.int32)
    return DecisionTree(column, members[question] & ~is_leaf[:, None], links), int(is_leaf.sum())


def learn_questions(stats: ContextStats, units: Units, width: int) -> tuple[Ints, Bools]:
    """Return each question's column and value set. Phone sets cluster the first, middle or last states."""
    state_moments = stats.sum_by_group(stats.contexts[:, STATE], units.state_count).moments
    first, last = units.first_state[:-1], units.first_state[1:] - 1
    phones = np.delete(np.arange(len(units.names)), BACKGROUND)
    start, middle, end = (
        np.eye(width, dtype=np.bool_)[:, phones] @ _cluster_agglomeratively(state_moments[state[phones]]).T
        for state in (first, (first + last) // 2, last)
    )
    position_sets = np.zeros((7, width), np.bool_)
    position_sets[:, :POSITION_COUNT] = np.arange(1, 8)[:, None] >> np.arange(POSITION_COUNT) & 1
    # A left context is adjacent through its last state, and a right context through its first.
    sets = [
        np.unique(np.hstack([end, middle]).T, axis=0),
        np.unique(np.hstack([start, middle]).T, axis=0),
        position_sets,
    ]
    return np.repeat(np.array(_QUESTION_COLUMNS, np.int32), [len(group) for group in sets]), np.concatenate(sets)


def _cluster_agglomeratively(moments: Doubles) -> Bools:
    """Merge greedily by minimum likelihood loss.

    Returns all intermediate clusters, shape (cluster_count, row_count).
    """
    variance_floor = _compute_variance_floor(moments)
    # Equalize the counts, so that a rare phone merges with similar phones and not with arbitrary ones.
    moments = moments / np.maximum(moments[:, :1], 1)
    members = np.eye(len(moments), dtype=np.bool_)
    clusters = list(members.copy())
    while len(moments) > 2:
        log_likelihoods = _compute_log_likelihood(moments, variance_floor)
        losses = (
            log_likelihoods[:, None]
            + log_likelihoods
            - _compute_log_likelihood(moments[:, None] + moments, variance_floor)
        )
        np.fill_diagonal(losses, np.inf)
        first, second = divmod(int(losses.argmin()), len(moments))
        moments[first] += moments[second]
        members[first] |= members[second]
        clusters.append(members[first].copy())
        moments, members = np.delete(moments, second, axis=0), np.delete(members, second, axis=0)
    return np.array(clusters)


def _compute_variances(moments: Doubles) -> Doubles:
    dim = moments.shape[-1] // 2
    averages = moments[..., 1:] / np.maximum(moments[..., :1], 1e-9)
    variances: Doubles = averages[..., dim:] - averages[..., :dim] ** 2
    return variances


def _compute_variance_floor(moments: Doubles) -> Doubles:
    return 0.01 * _compute_variances(moments.sum(axis=0)) + 1e-6


def _compute_log_likelihood(moments: Doubles, variance_floor: Doubles) -> Doubles:
    """Log likelihood of the frames under their maximum-likelihood Gaussian, minus a term that splits do not change."""
    log_variances = np.log(np.maximum(_compute_variances(moments), variance_floor), dtype=np.float32)
    log_likelihood: Doubles = -0.5 * moments[..., 0] * log_variances.sum(axis=-1, dtype=np.float64)
    return log_likelihood
