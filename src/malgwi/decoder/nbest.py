"""The entries of an n-best list."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from malgwi.decoder.lattice import LatticePath
from malgwi.grammar import SemanticParse


@dataclass(frozen=True)
class Hypothesis:
    """One sentence of the lattice, with its best path. Rescorers and verifiers add named `scores`."""

    tokens: tuple[str, ...]  # without skip words
    text: str
    parse: SemanticParse
    path: LatticePath = field(repr=False)
    scores: Mapping[str, float]  # in graph weight units; "search" is the path's score less that of the best path

    def with_scores(self, **scores: float) -> Hypothesis:
        return replace(self, scores={**self.scores, **scores})

    def has_same_meaning(self, other: Hypothesis) -> bool:
        """Whether the intent and values agree, whichever words were matched."""
        return (self.parse.intent, self.parse.values) == (other.parse.intent, other.parse.values)
