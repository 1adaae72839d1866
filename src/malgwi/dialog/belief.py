"""Belief state over the speaker's intended command, accumulated across utterances."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from malgwi.recognition.result import Alternative

MIN_UNASSIGNED_MASS = 1e-3  # per utterance, so that two certain but conflicting ones leave a nonzero normalizer


class BeliefState:
    """Combines utterances by Dempster's rule.

    Each utterance assigns its confidences as mass to the semantic keys of its hypotheses, and leaves the rest
    unassigned. Agreeing utterances reinforce each other, conflicting ones weaken each other, and one with no hypothesis
    has no effect.
    """

    def __init__(self, has_slots: bool) -> None:
        self._has_slots = has_slots
        self._hypotheses: dict[Hashable, Alternative] = {}  # `confidence` holds the belief mass
        self._unassigned_mass = 1.0
        self._excluded: set[Hashable] = set()  # semantic keys and ("slot", name, value) keys

    def get_semantic_key(self, hypothesis: Alternative) -> Hashable:
        """The intent and slot values if the grammar has slots, otherwise the case-folded text."""
        return (
            (hypothesis.intent, repr(sorted(hypothesis.values.items())))
            if self._has_slots
            else hypothesis.text.casefold()
        )

    def rank_hypotheses(self) -> list[Alternative]:
        return sorted(self._hypotheses.values(), key=lambda hypothesis: -hypothesis.confidence)

    def is_allowed(self, hypothesis: Alternative) -> bool:
        exclusion_keys = (self._get_exclusion_key(hypothesis, slot) for slot in (None, *hypothesis.values))
        return self._excluded.isdisjoint(exclusion_keys)

    def add_evidence(self, hypotheses: Iterable[Alternative]) -> None:
        """Combine the hypotheses of one utterance with the belief. The mass of excluded ones stays unassigned."""
        utterance_masses: dict[Hashable, float] = {}
        for hypothesis in filter(self.is_allowed, hypotheses):
            key = self.get_semantic_key(hypothesis)
            if key not in utterance_masses:  # the latest utterance's best wording represents the key
                previous = self._hypotheses.get(key)
                self._hypotheses[key] = replace(hypothesis, confidence=previous.confidence if previous else 0.0)
            utterance_masses[key] = utterance_masses.get(key, 0.0) + hypothesis.confidence
        unassigned_mass = max(1 - sum(utterance_masses.values()), MIN_UNASSIGNED_MASS)
        masses = {
            key: hypothesis.confidence * unassigned_mass
            + (hypothesis.confidence + self._unassigned_mass) * utterance_masses.get(key, 0.0)
            for key, hypothesis in self._hypotheses.items()
        }
        self._normalize_masses(masses, self._unassigned_mass * unassigned_mass)

    def discount_evidence(self, factor: float) -> None:
        """Multiply each hypothesis's mass by `factor`, and leave the remainder unassigned."""
        masses = {key: factor * hypothesis.confidence for key, hypothesis in self._hypotheses.items()}
        self._normalize_masses(masses, 1 - sum(masses.values()))

    def exclude_hypothesis(self, hypothesis: Alternative, slot: str | None = None) -> None:
        """Permanently exclude `hypothesis` or, with `slot`, every hypothesis that has the same value in that slot."""
        self._excluded.add(self._get_exclusion_key(hypothesis, slot))
        masses = {key: other.confidence for key, other in self._hypotheses.items() if self.is_allowed(other)}
        self._normalize_masses(masses, self._unassigned_mass)

    def _normalize_masses(self, masses: dict[Hashable, float], unassigned_mass: float) -> None:
        total = sum(masses.values()) + unassigned_mass
        self._hypotheses = {key: replace(self._hypotheses[key], confidence=masses[key] / total) for key in masses}
        self._unassigned_mass = unassigned_mass / total

    def _get_exclusion_key(self, hypothesis: Alternative, slot: str | None) -> Hashable:
        return self.get_semantic_key(hypothesis) if slot is None else ("slot", slot, repr(hypothesis.values.get(slot)))
