"""Extracts the intent, slots and values of a sentence by parsing it with the grammar's NFA."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product

from malgwi.grammar.automaton import FINAL_STATE, START_STATE, Automaton, Marker
from malgwi.grammar.slot_matches import SlotMatch, collect_slot_matches
from malgwi.grammar.syntax import Rule, SlotValue, Words
from malgwi.text.normalization import fold_case
from malgwi.text.tokens import ATTACH_PREFIX

TRANSITION_CACHE_SIZE = 2048
_END_TOKEN = ""  # end-of-sentence sentinel

type _MarkerPath = "tuple[Marker, _MarkerPath] | None"  # linked list of the markers traversed, last first
type _Backpointers = dict[int, tuple[int, _MarkerPath]]  # target state -> (source state, markers between them)


@dataclass(frozen=True)
class SemanticParse:
    """The intent and slots of a sentence.

    `slots` and `values` have the same keys, and hold a list where a slot matched more than once. A slot's value is that
    of its tag, else the number or the only ``{=value}`` inside it, else its text.
    """

    intent: str | None = None
    slots: dict[str, str | list[str]] = field(default_factory=dict)
    values: dict[str, SlotValue | list[SlotValue]] = field(default_factory=dict)


class SemanticParser:
    """Simulates the NFA on all parses in parallel, in priority order, then backtraces the first one."""

    def __init__(self, automaton: Automaton) -> None:
        self._automaton = automaton
        self._get_transitions = lru_cache(TRANSITION_CACHE_SIZE)(self._compute_transitions)

    def __reduce__(self) -> tuple[type[SemanticParser], tuple[Automaton]]:
        return SemanticParser, (self._automaton,)  # the transition cache cannot be pickled

    def parse_tokens(self, tokens: Sequence[str]) -> SemanticParse:
        """Return the parse of `tokens`; empty if the grammar does not accept them."""
        states: tuple[int, ...] = (START_STATE,)
        trellis = []
        for token in (*tokens, _END_TOKEN):
            backpointers = self._get_transitions(states).get(token)
            if backpointers is None:
                return SemanticParse()
            trellis.append(backpointers)
            states = tuple(backpointers)
        markers = []
        state = FINAL_STATE
        for position in reversed(range(len(trellis))):
            state, marker_path = trellis[position][state]
            while marker_path:
                marker, marker_path = marker_path
                markers.append((position, marker))
        return _build_parse(markers[::-1], tokens)

    def tokenize_text(self, text: str) -> Words | None:
        """Return the grammar's tokens that spell `text`, ignoring case, or None.

        A word may be several attached tokens.
        """
        # indexed by the number of characters consumed
        chart: list[dict[tuple[int, ...], Words]] = [{(START_STATE,): ()}, *({} for _ in text)]
        for position in range(len(text)):
            start = position + (text[position] == " ")
            prefixes = ("",) if start > position else (ATTACH_PREFIX,) if position else ("", ATTACH_PREFIX)
            for states, tokens in chart[position].items():
                transitions = self._get_transitions(states)
                for end, prefix in product(range(start + 1, f"{text} ".index(" ", start) + 1), prefixes):
                    candidate = prefix + text[start:end]
                    for token in (candidate, *self._tokens_by_folded_form.get(fold_case(candidate), ())):
                        if backpointers := transitions.get(token):
                            chart[end].setdefault(tuple(backpointers), (*tokens, token))
        return next(
            (tokens for states, tokens in chart[-1].items() if _END_TOKEN in self._get_transitions(states)), None
        )

    @cached_property
    def _tokens_by_folded_form(self) -> dict[str, list[str]]:
        """The grammar's tokens, keyed by their case-folded form."""
        tokens_by_form: dict[str, list[str]] = {}
        for token in dict.fromkeys(token for arcs in self._automaton.arcs for token, _, _ in arcs):
            tokens_by_form.setdefault(fold_case(token), []).append(token)
        return tokens_by_form

    def _compute_transitions(self, states: tuple[int, ...]) -> dict[str, _Backpointers]:
        """Map each token to its backpointers from `states`.

        Of two paths into a state, the higher-priority one is kept.
        """
        automaton = self._automaton
        transitions: dict[str, _Backpointers] = {}
        visited = set()
        for origin in states:
            pending: list[tuple[int, _MarkerPath]] = [(origin, None)]
            while pending:
                state, marker_path = pending.pop()
                if state in visited:
                    continue
                visited.add(state)
                if state in automaton.markers:
                    marker_path = automaton.markers[state], marker_path
                backpointer = origin, marker_path
                for token, target, _ in (
                    [(_END_TOKEN, FINAL_STATE, 0.0)] if state == FINAL_STATE else automaton.arcs[state]
                ):
                    transitions.setdefault(token, {}).setdefault(target, backpointer)
                pending += [(target, marker_path) for target, _ in reversed(automaton.epsilon_arcs[state])]
        return transitions


def _build_parse(markers: Sequence[tuple[int, Marker]], tokens: Sequence[str]) -> SemanticParse:
    intent = next((marker.name or None for _, marker in reversed(markers) if isinstance(marker, Rule)), None)
    matches_by_slot: dict[str, list[SlotMatch]] = {}
    for match in collect_slot_matches(markers, tokens):
        if match.slot:
            matches_by_slot.setdefault(match.slot, []).append(match)
    return SemanticParse(
        intent,
        {
            slot: [match.text for match in slot_matches] if slot_matches[1:] else slot_matches[0].text
            for slot, slot_matches in matches_by_slot.items()
        },
        {
            slot: [match.value for match in slot_matches] if slot_matches[1:] else slot_matches[0].value
            for slot, slot_matches in matches_by_slot.items()
        },
    )
