"""The emission model interface that the decoder and the EM loop use."""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from malgwi.core.types import Floats, Ints

type EmissionType = Literal["gaussian", "semicontinuous", "discrete", "softmax"]


class Occupancy(NamedTuple):
    """A sparse (frames, columns) matrix of posterior probabilities. Columns are pdfs, Gaussians or graph states."""

    frame: Ints
    column: Ints
    weight: Floats

    @classmethod
    def allocate_entries(cls, capacity: int) -> Occupancy:
        """Return `capacity` uninitialized entries for a kernel to fill."""
        return cls(np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity, np.float32))

    @classmethod
    def from_parts(cls, parts: Iterable[Occupancy]) -> Occupancy:
        """Concatenate the entries of `parts`."""
        return cls(*map(np.concatenate, zip(cls.allocate_entries(0), *parts, strict=True)))

    def map_columns(self, column_map: Ints) -> Occupancy:
        """Replace each column c with `column_map[c]`."""
        return Occupancy(self.frame, column_map[self.column], self.weight)

    def select_entries(self, selector: Any) -> Occupancy:
        """Select entries by a mask, a slice or indices."""
        return Occupancy(self.frame[selector], self.column[selector], self.weight[selector])


class Emissions(Protocol):
    emission_type: ClassVar[EmissionType]

    @property
    def pdf_count(self) -> int: ...

    def score_frames(self, frames: Floats, pdfs: Ints | None = None) -> Floats:
        """Log likelihoods of `pdfs`, or of all pdfs if None. Shape (frame_count, selected_pdf_count)."""

    def accumulate_stats(self, frames: Floats, occupancy: Occupancy) -> Any:
        """Sufficient statistics for an update. Statistics of separate shards can be summed with `+`."""
