"""The acoustic model: units, their left-to-right HMM states, and the emission model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from malgwi.acoustic.emissions import Emissions
from malgwi.acoustic.tree import DecisionTree
from malgwi.core.types import Doubles, Floats, Ints
from malgwi.numerics.ragged import lengths_to_row_splits

# Every model has these two units. The background unit is a one-state model of all speech.
SILENCE, BACKGROUND = 0, 1
FILLER_NAMES = ("<silence>", "<background>")


@dataclass(frozen=True)
class Units:
    """Whole words or phones. Unit u has the states `first_state[u] : first_state[u + 1]`."""

    names: tuple[str, ...]
    first_state: Ints  # (units + 1,)

    @classmethod
    def from_state_counts(cls, state_counts: dict[str, int], silence_state_count: int) -> Units:
        return cls(
            (*FILLER_NAMES, *state_counts), lengths_to_row_splits([silence_state_count, 1, *state_counts.values()])
        )

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: unit for unit, name in enumerate(self.names)}

    @property
    def state_count(self) -> int:
        return int(self.first_state[-1])

    @property
    def background_pdf(self) -> int:
        """Silence pdfs precede this pdf, and speech pdfs follow it.

        Fillers are never split, so their pdf is their state.
        """
        return int(self.first_state[BACKGROUND])


@dataclass(frozen=True)
class AcousticModel:
    units: Units
    tree: DecisionTree
    emissions: Emissions
    self_loop_probs: Floats  # (pdfs,)


def estimate_self_loop_probs(frame_counts: Doubles, self_loop_counts: Doubles) -> Floats:
    """Self-loop probabilities from expected counts, smoothed and clipped away from 0 and 1."""
    return np.clip((self_loop_counts + 3) / (frame_counts + 4), 0.2, 0.95).astype(np.float32)
