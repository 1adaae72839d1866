"""Adds cross-word triphone contexts to a phone graph.

An output state is a triple of phone graph state, previous phone and required next phone. A context-independent unit
does not constrain the next phone, so fillers, whole words and monophones add no states.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.acoustic.model import BACKGROUND, SILENCE
from malgwi.acoustic.tree import POSITION_COUNT
from malgwi.core.errors import GrammarError
from malgwi.core.types import Bools, Floats, Ints, Longs
from malgwi.graph.phone_graph import PhoneGraph
from malgwi.graph.word_graph import EPSILON
from malgwi.numerics.jit import inlined, kernel

MAX_ARCS = 100_000_000
ANY_PHONE = BACKGROUND  # as a context, the background maps to silence, so its id is free to mean "unconstrained"
TRIPHONE_ARC = np.dtype(
    [("source", "i4"), ("target", "i4"), ("origin", "i4"), ("left", "i2"), ("right", "i2"), ("next_word_weight", "f4")]
)


class TriphoneGraph(NamedTuple):
    """`origin` is an arc of the phone graph. Arcs with the same source and origin are contiguous."""

    arcs: NDArray[np.void]  # TRIPHONE_ARC
    final: Floats


class _StateTable(NamedTuple):
    """A hash table from (state, left phone, next phone) to state ids, in order of insertion."""

    keys: Longs
    buckets: Ints  # 0 where empty, else 1 + an index into `keys`
    key_count: Longs  # (1,)


def add_contexts(graph: PhoneGraph, unit_count: int) -> TriphoneGraph:
    """Expand to triphones. The units in `range(2, unit_count)` are context-dependent."""
    can_follow = np.zeros((len(graph.final), max(unit_count, 2)), np.bool_)
    _find_next_phones(graph, can_follow)
    # Initial capacity: twice the number of (arc, next phone) pairs. It grows if many words meet at one state.
    capacity = 2 * int(can_follow.sum(axis=1)[graph.arcs["target"]].sum()) + len(graph.arcs) + 1
    while capacity < MAX_ARCS:
        arcs = np.empty(capacity, TRIPHONE_ARC)
        states = _StateTable(np.empty(capacity + 1, np.int64), np.zeros(capacity + 2, np.int32), np.zeros(1, np.int64))
        arc_count = _expand_contexts(graph, can_follow, states, arcs)
        if arc_count >= 0:
            keys = states.keys[: states.key_count[0]]
            can_be_final = keys & 0xFFFF <= ANY_PHONE
            return TriphoneGraph(arcs[:arc_count], np.where(can_be_final, graph.final[keys >> 32], np.float32(-np.inf)))
        capacity *= 3
    raise GrammarError(f"The search graph would have over {MAX_ARCS:,} arcs. Prune the n-gram or shrink the grammar.")


@inlined
def _get_context_phone(phone_id: int, can_follow: Bools) -> int:
    """The unit that `phone_id` represents as a left or right context."""
    unit = phone_id // POSITION_COUNT
    return unit if BACKGROUND < unit < can_follow.shape[1] else SILENCE


@kernel
def _find_next_phones(graph: PhoneGraph, can_follow: Bools) -> None:
    """Fill `can_follow[state, phone]`: whether `phone` can be the next from `state`.

    The sentence end counts as silence.
    """
    for state in range(len(graph.final)):
        can_follow[state, SILENCE] = graph.final[state] > -np.inf
    changed = True
    while changed:
        changed = False
        for index in range(len(graph.arcs) - 1, -1, -1):
            arc = graph.arcs[index]
            if arc["phone"] != EPSILON:
                phone = _get_context_phone(arc["phone"], can_follow)
                changed |= not can_follow[arc["source"], phone]
                can_follow[arc["source"], phone] = True
                continue
            for phone in range(can_follow.shape[1]):
                if can_follow[arc["target"], phone] and not can_follow[arc["source"], phone]:
                    can_follow[arc["source"], phone] = changed = True


@kernel
def _expand_contexts(graph: PhoneGraph, can_follow: Bools, states: _StateTable, arcs: NDArray[np.void]) -> int:
    """Expand breadth-first from the start. Returns the arc count, or -1 if `arcs` is too small."""
    _get_or_add_state(states, 0, SILENCE, ANY_PHONE)
    arc_count = source = 0
    while source < states.key_count[0]:
        key = states.keys[source]
        state, left, next_phone = key >> 32, (key >> 16) & 0xFFFF, key & 0xFFFF
        for origin in range(graph.first_arc[state], graph.first_arc[state + 1]):
            next_state, phone_id = graph.arcs[origin]["target"], graph.arcs[origin]["phone"]
            if phone_id == EPSILON:
                center, first, last = left, next_phone, next_phone + 1
            else:
                center = _get_context_phone(phone_id, can_follow)
                if next_phone != ANY_PHONE and next_phone != center:
                    continue
                first, last = (ANY_PHONE, ANY_PHONE + 1) if center == SILENCE else (0, can_follow.shape[1])
            for right in range(first, last):
                if not (can_follow[next_state, right] or (right == ANY_PHONE and last == first + 1)):
                    continue
                if arc_count == len(arcs):
                    return -1
                arc = arcs[arc_count]
                target_state, arc["next_word_weight"] = _skip_epsilons(graph, can_follow, next_state, right)
                arc["source"], arc["target"] = source, _get_or_add_state(states, target_state, center, right)
                arc["origin"], arc["left"], arc["right"] = origin, left, SILENCE if right == ANY_PHONE else right
                arc_count += 1
        source += 1
    return arc_count


@inlined
def _skip_epsilons(graph: PhoneGraph, can_follow: Bools, state: int, next_phone: int) -> tuple[int, float]:
    """Follow epsilon arcs while one is the only path to `next_phone`, as is typical of back-off arcs.

    Returns the state reached and the accumulated weight.
    """
    weight = 0.0
    while next_phone != ANY_PHONE and not (next_phone == SILENCE and graph.final[state] > -np.inf):
        epsilon_arc = -1
        for index in range(graph.first_arc[state], graph.first_arc[state + 1]):
            arc = graph.arcs[index]
            if arc["phone"] != EPSILON:
                if _get_context_phone(arc["phone"], can_follow) == next_phone:
                    return state, weight
            elif can_follow[arc["target"], next_phone]:
                if epsilon_arc >= 0:
                    return state, weight
                epsilon_arc = index
        weight += graph.arcs[epsilon_arc]["weight"]
        state = graph.arcs[epsilon_arc]["target"]
    return state, weight


@inlined
def _get_or_add_state(states: _StateTable, state: int, left: int, next_phone: int) -> int:
    key = (state << 32) | (left << 16) | next_phone
    bucket = (state * 2_654_435_761 + left * 40_503 + next_phone) % len(states.buckets)
    while states.buckets[bucket] and states.keys[states.buckets[bucket] - 1] != key:
        bucket = (bucket + 1) % len(states.buckets)
    if not states.buckets[bucket]:
        states.keys[states.key_count[0]] = key
        states.key_count[0] += 1
        states.buckets[bucket] = states.key_count[0]
    return int(states.buckets[bucket]) - 1
