"""Compiles grammar rules to a weighted NFA with tag markers, the source of both the word graph and semantic parses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

from malgwi.grammar.syntax import (
    Alternation,
    Attached,
    Concatenation,
    Expansion,
    Repetition,
    Rule,
    RuleReference,
    Tag,
    Tagged,
    Words,
)
from malgwi.text.korean.hangul import HANGUL
from malgwi.text.particles import PARTICLE_PAIRS
from malgwi.text.tokens import ATTACH_PREFIX

MAX_ARCS = 1_000_000  # word arcs, after every rule reference is expanded
MAX_NODES = 300_000  # non-word nodes (groups, references, ...), after the same expansion
FINAL_STATE, START_STATE = 0, 1


class GrammarSizeError(Exception):
    """A limit on the grammar's size was exceeded. The argument describes the limit."""


class TagOpen(NamedTuple):
    """Marks the start of a tagged item."""


class TagClose(NamedTuple):
    """Marks the end of a tagged item.

    An item of plain words has a `length` in tokens instead of a TagOpen, so that it can share one state with the other
    entries of a word list.
    """

    tag: Tag
    length: int | None


class TailTagOpen(NamedTuple):
    """Marks the start of a tagged item that ends where the enclosing tagged item ends.

    It needs no TagClose, so a tagged tail-recursive reference keeps the same continuation, and the NFA stays finite.
    """

    tag: Tag


type Marker = TagOpen | TagClose | TailTagOpen | Rule
type Arc = tuple[str, int, float]  # token, target, log weight
type EpsilonArc = tuple[int, float]  # target, log weight


@dataclass
class Automaton:
    """A weighted NFA. A state has token arcs or epsilon arcs, never both; earlier arcs have priority.

    Every accessible state reaches FINAL_STATE, and its outgoing probabilities sum to 1.
    """

    arcs: list[Sequence[Arc]] = field(default_factory=lambda: [(), ()])
    epsilon_arcs: list[Sequence[EpsilonArc]] = field(default_factory=lambda: [(), ()])
    markers: dict[int, Marker] = field(default_factory=dict)  # emitted on entering the state
    # states whose only token must agree with the preceding word
    particle_states: dict[int, str] = field(default_factory=dict)

    @property
    def has_slots(self) -> bool:
        return any(isinstance(marker, TagClose | TailTagOpen) and marker.tag.slot for marker in self.markers.values())


def build_automaton(rules: Sequence[Rule]) -> Automaton:
    """Build the NFA of the union of `rules`, with equal probability for each rule."""
    builder = _AutomatonBuilder()
    automaton = builder.automaton
    automaton.epsilon_arcs[START_STATE] = [
        (builder.get_marker_state(rule, builder.get_entry_state(rule.body, FINAL_STATE, False)), 0.0) for rule in rules
    ]
    while builder.pending:
        state, node, next_state, attach = builder.pending.pop()
        automaton.epsilon_arcs[state] = builder.expand_node(node, next_state, attach)
    _trim_and_normalize(automaton)
    return automaton


class _AutomatonBuilder:
    """Builds the NFA right to left, with one state per (node, next state) pair.

    A rule is therefore shared among references with the same continuation, and a tail-recursive reference finds the
    existing state, which closes the loop.
    """

    def __init__(self) -> None:
        self.automaton = Automaton()
        self.pending: list[tuple[int, Expansion, int, bool]] = []
        self._state_cache: dict[tuple[object, int], int] = {}  # keyed by (token or marker, next state)
        self._node_states: dict[tuple[Expansion, int, bool], int] = {}
        self._arc_count = 0

    def get_entry_state(self, node: Expansion, next_state: int, attach: bool) -> int:
        """Return the state that matches `node` and continues at `next_state`."""
        if isinstance(node, tuple):
            return self._get_token_state(*self._build_word_chain(node, next_state, attach)) if node else next_state
        key = node, next_state, attach
        if key not in self._node_states:
            if len(self._node_states) >= MAX_NODES:
                raise GrammarSizeError(f"{MAX_NODES:,} groups and references")
            self._node_states[key] = self._add_state()
            self.pending.append((self._node_states[key], *key))
        return self._node_states[key]

    def get_marker_state(self, marker: Marker, next_state: int) -> int:
        if (marker, next_state) not in self._state_cache:
            state = self._state_cache[marker, next_state] = self._add_state(epsilon_arcs=((next_state, 0.0),))
            self.automaton.markers[state] = marker
        return self._state_cache[marker, next_state]

    def expand_node(self, node: Expansion, next_state: int, attach: bool) -> list[EpsilonArc]:
        match node:
            case Alternation():
                return self._expand_alternation(node, next_state, attach)
            case Concatenation(items):
                entry_state = self.get_entry_state(items[0], self._build_suffix(items, next_state), attach)
            case Repetition(item):
                loop_state = self._add_state()
                entry_state = self.get_entry_state(item, loop_state, attach)
                self.automaton.epsilon_arcs[loop_state] = ((entry_state, 0.0), (next_state, 0.0))
            case Attached(item):
                entry_state = self.get_entry_state(item, next_state, True)
            case Tagged(tuple() as words, tag):
                entry_state = self.get_entry_state(
                    words, self.get_marker_state(TagClose(tag, len(words)), next_state), attach
                )
            case Tagged(item, tag) if self._is_tag_end(next_state):
                entry_state = self.get_marker_state(TailTagOpen(tag), self.get_entry_state(item, next_state, attach))
            case Tagged(item, tag):
                entry_state = self.get_marker_state(
                    TagOpen(),
                    self.get_entry_state(item, self.get_marker_state(TagClose(tag, None), next_state), attach),
                )
            case RuleReference(rule=Rule(body=body)):
                entry_state = self.get_entry_state(body, next_state, attach)
        return [(entry_state, 0.0)]

    def _is_tag_end(self, state: int) -> bool:
        """Whether `state` closes a TagOpen."""
        marker = self.automaton.markers.get(state)
        return isinstance(marker, TagClose) and marker.length is None

    def _build_suffix(self, items: Sequence[Expansion], next_state: int) -> int:
        for item in items[:0:-1]:
            next_state = self.get_entry_state(item, next_state, False)
        return next_state

    def _expand_alternation(self, alternation: Alternation, next_state: int, attach: bool) -> list[EpsilonArc]:
        """Adjacent options that start with a word share one state, so a long list needs a lookup instead of
        backtracking.
        """
        particles = _find_paired_particles(alternation) if attach else {}
        epsilon_arcs: list[EpsilonArc] = []
        shared_arcs: list[Arc] = []
        for option, weight in zip(
            alternation.options, alternation.weights or [1.0] * len(alternation.options), strict=True
        ):
            if not weight:
                continue
            words, end_state = option, next_state
            if isinstance(option, Tagged) and isinstance(option.item, tuple) and option.item:
                words = option.item
                end_state = self.get_marker_state(TagClose(option.tag, len(option.item)), next_state)
            elif isinstance(option, Concatenation) and isinstance(option.items[0], tuple):
                words, end_state = option.items[0], self._build_suffix(option.items, next_state)
            if not isinstance(words, tuple) or not words:
                epsilon_arcs.append((self.get_entry_state(option, next_state, attach), math.log(weight)))
                shared_arcs = []
            elif option in particles:
                state = self._add_state(arcs=((ATTACH_PREFIX + particles[option], next_state, 0.0),))
                self.automaton.particle_states[state] = particles[option]
                epsilon_arcs.append((state, math.log(weight)))
                shared_arcs = []
            else:
                if not shared_arcs:
                    epsilon_arcs.append((self._add_state(arcs=shared_arcs), 0.0))
                shared_arcs.append((*self._build_word_chain(words, end_state, attach), math.log(weight)))
        return epsilon_arcs

    def _build_word_chain(self, words: Words, next_state: int, attach: bool) -> tuple[str, int]:
        self._arc_count += len(words)
        if self._arc_count > MAX_ARCS:
            raise GrammarSizeError(f"{MAX_ARCS:,} words")
        for word in words[:0:-1]:
            next_state = self._get_token_state(word, next_state)
        return ATTACH_PREFIX + words[0] if attach and HANGUL.match(words[0]) else words[0], next_state

    def _get_token_state(self, token: str, next_state: int) -> int:
        state = self._state_cache.get((token, next_state))
        if state is None:
            state = self._state_cache[token, next_state] = self._add_state(arcs=((token, next_state, 0.0),))
        return state

    def _add_state(self, arcs: Sequence[Arc] = (), epsilon_arcs: Sequence[EpsilonArc] = ()) -> int:
        self.automaton.arcs.append(arcs)
        self.automaton.epsilon_arcs.append(epsilon_arcs)
        return len(self.automaton.arcs) - 1


def _find_paired_particles(alternation: Alternation) -> dict[Expansion, str]:
    """Return the options that are a particle whose other allomorph is also an option."""
    options = set(compress(alternation.options, alternation.weights) if alternation.weights else alternation.options)
    return {(form,): form for pair in PARTICLE_PAIRS if options.issuperset(zip(pair)) for form in pair}


def compute_logsumexp(log_values: Sequence[float]) -> float:
    max_value = max(log_values, default=0.0)
    return (
        max_value + math.log(sum([math.exp(value - max_value) for value in log_values]))
        if len(log_values) > 1
        else max_value
    )


def _trim_and_normalize(automaton: Automaton) -> None:
    """Remove states that lead only to <VOID> or to infinite recursion, and renormalize the remaining weights."""
    predecessors: list[list[int]] = [[] for _ in automaton.arcs]
    for state, (arcs, epsilon_arcs) in enumerate(zip(automaton.arcs, automaton.epsilon_arcs, strict=True)):
        for _, target, _ in arcs:
            predecessors[target].append(state)
        for target, _ in epsilon_arcs:
            predecessors[target].append(state)
    coaccessible = [False] * len(predecessors)
    pending = [FINAL_STATE]
    while pending:
        if not coaccessible[state := pending.pop()]:
            coaccessible[state] = True
            pending += predecessors[state]
    log_totals: dict[int, float] = {}  # the weight of a shared word-list state is the sum over its options
    for state, arcs in enumerate(automaton.arcs):
        if isinstance(arcs, list):
            log_total = log_totals[state] = compute_logsumexp(
                [weight for _, target, weight in arcs if coaccessible[target]]
            )
            automaton.arcs[state] = [
                (token, target, weight - log_total) for token, target, weight in arcs if coaccessible[target]
            ]
    for state, epsilon_arcs in enumerate(automaton.epsilon_arcs):
        if epsilon_arcs:
            epsilon_arcs = [
                (target, weight + log_totals.get(target, 0.0))
                for target, weight in epsilon_arcs
                if coaccessible[target]
            ]
            log_total = compute_logsumexp([weight for _, weight in epsilon_arcs])
            automaton.epsilon_arcs[state] = [(target, weight - log_total) for target, weight in epsilon_arcs]
