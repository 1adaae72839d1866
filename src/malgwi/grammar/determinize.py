"""Determinizes a grammar's NFA into a word graph: one path per sentence, weighted by its most probable parse."""

import heapq
import math
from collections.abc import Collection

import numpy as np

from malgwi.grammar.automaton import FINAL_STATE, MAX_ARCS, START_STATE, Automaton, GrammarSizeError, compute_logsumexp
from malgwi.graph.word_graph import EPSILON, GARBAGE, WordGraph
from malgwi.text.particles import select_particle_form

MAX_COPIED_ARCS = 200  # a state with more arcs is entered by an epsilon arc instead of being copied
MAX_STEPS_PER_ARC = 8  # step budget per NFA arc, added to BASE_STEP_BUDGET; beyond it determinization is abandoned
BASE_STEP_BUDGET = 300_000
MAX_STEPS = 4 * MAX_ARCS
WEIGHT_DECIMALS = 6  # weights equal to this many decimals are treated as equal

type Subset = dict[int, float]  # NFA state -> residual log weight


def determinize_automaton(automaton: Automaton) -> WordGraph:
    """Return the deterministic word graph. If that exceeds the step budget, return one with a path per parse."""
    arc_count = sum(map(len, automaton.arcs)) + sum(map(len, automaton.epsilon_arcs))
    try:
        return _Determinizer(
            automaton, min(BASE_STEP_BUDGET + MAX_STEPS_PER_ARC * arc_count, MAX_STEPS), merge=True
        ).build_graph()
    except GrammarSizeError:
        return _Determinizer(automaton, MAX_STEPS, merge=False).build_graph()


class _Determinizer:
    """Weighted subset construction. Residual weights in a subset sum to 1, so arc weights stay local probabilities."""

    def __init__(self, automaton: Automaton, max_steps: int, merge: bool) -> None:
        self._automaton, self._remaining_steps, self._merge = automaton, max_steps, merge
        self._subsets: list[Subset] = []
        self._parents: list[int] = []
        self._subset_ids: dict[object, int] = {}
        self._visited_member_sets: set[frozenset[int]] = set()
        self._closures: dict[int, Subset] = {}
        self._singleton_targets: dict[int, tuple[int, float]] = {}  # cached (state, weight) for a single NFA target
        self._vocabularies: dict[int, set[str]] = {}

    def build_graph(self) -> WordGraph:
        self._get_subset_state(self._compute_epsilon_closure(START_STATE), -1)
        word_ids: dict[str, int] = {}
        arcs: list[tuple[int, int, int, float]] = []
        for state, subset in enumerate(self._subsets):  # grows as subsets are discovered
            transitions: dict[str, Subset] = {}
            for member, weight in subset.items():
                outgoing_arcs = self._automaton.arcs[member]
                if (
                    len(outgoing_arcs) > MAX_COPIED_ARCS
                    and len(subset) > 1
                    and self._has_disjoint_vocabulary(member, subset)
                ):
                    arcs.append((state, self._get_subset_state({member: 0.0}, state), EPSILON, weight))
                    continue
                self._consume_steps(len(outgoing_arcs))
                for token, target, arc_weight in outgoing_arcs:
                    target = self._skip_markers(target)
                    targets = transitions.setdefault(token, {})
                    targets[target] = max(weight + arc_weight, targets.get(target, -math.inf))
            for token, targets in transitions.items():
                word_id = word_ids.setdefault(token, len(word_ids))
                for target_subset in (
                    [targets] if self._merge else [{target: weight} for target, weight in targets.items()]
                ):
                    target, weight = self._resolve_target(token, target_subset, state)
                    arcs.append((state, target, word_id, weight))
        arc_table = np.array(arcs).reshape(-1, 4).T
        arc_sources, arc_targets, arc_words = arc_table[:3].astype(np.int32, order="C")
        final_weights = np.array([subset.get(FINAL_STATE, -math.inf) for subset in self._subsets], np.float32)
        return WordGraph(
            tuple(word_ids), arc_sources, arc_targets, arc_words, arc_table[3].astype(np.float32), final_weights
        )

    def _resolve_target(self, token: str, targets: Subset, parent: int) -> tuple[int, float]:
        """Return the destination state and weight of the arc for `token`, whose NFA targets are `targets`."""
        first_target, first_weight = next(iter(targets.items()))
        if len(targets) == 1 and first_target in self._singleton_targets:
            state, weight = self._singleton_targets[first_target]
            return state, first_weight + weight
        subset: Subset = {}
        for target, weight in targets.items():
            closure = self._compute_epsilon_closure(target)
            self._consume_steps(len(closure))
            for member, closure_weight in closure.items():
                subset[member] = max(weight + closure_weight, subset.get(member, -math.inf))
        particles = subset.keys() & self._automaton.particle_states.keys()
        if particles and token != GARBAGE:
            self._filter_particles(token, particles, subset)
        log_total = compute_logsumexp(list(subset.values()))
        state = self._get_subset_state({member: weight - log_total for member, weight in subset.items()}, parent)
        if len(targets) == 1 and not particles:
            self._singleton_targets[first_target] = state, log_total - first_weight
        return state, log_total

    def _filter_particles(self, token: str, particles: Collection[int], subset: Subset) -> None:
        forms = self._automaton.particle_states
        mismatched = [member for member in particles if select_particle_form(token, forms[member]) != forms[member]]
        if mismatched:
            for member in particles:
                subset[member] += math.log(2)  # receives the probability of the other allomorph
            for member in mismatched:
                del subset[member]

    def _get_subset_state(self, subset: Subset, parent: int) -> int:
        key = frozenset([(member, round(weight, WEIGHT_DECIMALS)) for member, weight in subset.items()])
        if key not in self._subset_ids:
            if self._merge and (ancestor := self._find_ancestor_with_same_members(subset, parent)) is not None:
                return ancestor
            self._subset_ids[key] = len(self._subsets)
            self._subsets.append(subset)
            self._parents.append(parent)
        return self._subset_ids[key]

    def _find_ancestor_with_same_members(self, subset: Subset, state: int) -> int | None:
        """Return the ancestor of `state`, or `state` itself, that has the members of `subset`; None if there is none.

        The residual weights of two loops over the same words diverge without bound. Reusing the ancestor closes the
        loop with the weight ratio of the first iteration.
        """
        if len(subset) == 1:
            return None
        members = frozenset(subset)
        if members in self._visited_member_sets:
            while state >= 0:
                self._consume_steps(1)
                if self._subsets[state].keys() == members:
                    return state
                state = self._parents[state]
        self._visited_member_sets.add(members)
        return None

    def _skip_markers(self, state: int) -> int:
        """Follow single epsilon arcs from `state`, so that individually tagged list entries share their successor."""
        while len(epsilon_arcs := self._automaton.epsilon_arcs[state]) == 1:
            self._consume_steps(1)
            state = epsilon_arcs[0][0]
        return state

    def _compute_epsilon_closure(self, origin: int) -> Subset:
        """Return the epsilon closure of `origin` with best-path weights (Dijkstra): states with token arcs, and
        FINAL_STATE.
        """
        epsilon_arcs = self._automaton.epsilon_arcs
        if not epsilon_arcs[origin]:
            return {origin: 0.0}
        if origin not in self._closures:
            best_weights: Subset = {}
            frontier = [(0.0, origin)]
            while frontier:
                cost, state = heapq.heappop(frontier)
                if state not in best_weights:
                    best_weights[state] = -cost
                    for target, weight in epsilon_arcs[state]:
                        heapq.heappush(frontier, (cost - weight, target))
            self._consume_steps(len(best_weights))
            self._closures[origin] = {
                state: weight for state, weight in best_weights.items() if not epsilon_arcs[state]
            }
        return self._closures[origin]

    def _has_disjoint_vocabulary(self, member: int, subset: Subset) -> bool:
        """Whether `member` shares no token with the rest of `subset`, so an epsilon arc to it adds no second path."""
        self._consume_steps(len(subset))
        vocabulary = self._get_vocabulary(member)
        return all(vocabulary.isdisjoint(self._get_vocabulary(other)) for other in subset if other != member)

    def _get_vocabulary(self, state: int) -> set[str]:
        if state not in self._vocabularies:
            self._vocabularies[state] = {token for token, _, _ in self._automaton.arcs[state]}
        return self._vocabularies[state]

    def _consume_steps(self, step_count: int) -> None:
        self._remaining_steps -= step_count
        if self._remaining_steps < 0:
            raise GrammarSizeError(f"{MAX_STEPS:,} steps to connect its words")
