"""Verifies a whole word by the cosine distance between its embedding and the centroid of its training utterances.

An encoder maps an unknown word between the known ones, where it gets a high Gaussian likelihood under one of them. A
clearly spoken word lies far from the global mean, where its likelihood is low. The angle around that mean separates the
two cases.
"""

from dataclasses import dataclass, replace

import numpy as np

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.gaussians import accumulate_moments
from malgwi.acoustic.model import BACKGROUND, Units
from malgwi.core.types import Doubles, Floats, Ints, Longs
from malgwi.numerics.ragged import row_splits_to_row_ids

SEGMENTS_PER_WORD = 2  # equal divisions of a word's states
FIRST_WORD_UNIT = BACKGROUND + 1
DISTANCE_THRESHOLD, MISMATCH_SCALE = 0.5, 20.0  # correct words are at 0.3 ± 0.1, others at 0.75 ± 0.1


@dataclass(frozen=True)
class WordCentroids:
    """A word's embedding is the concatenation of the mean frames of its segments."""

    global_mean: Floats  # (SEGMENTS_PER_WORD * dim,) over all words
    whitening: Floats  # square; makes the within-word covariance isotropic
    directions: Floats  # (word_count, SEGMENTS_PER_WORD * dim) centered, whitened centroids of unit length

    def compute_cosine_distances(self, embeddings: Doubles, word_ids: Longs) -> Doubles:
        """1 minus the cosine between each embedding and the centroid of its word."""
        points = (embeddings - self.global_mean) @ self.whitening
        distances: Doubles = 1 - np.vecdot(points, self.directions[word_ids]) / (np.linalg.norm(points, axis=1) + 1e-12)
        return distances

    def shift_mean(self, offset: Floats) -> WordCentroids:
        """A copy for frames that have `offset` added."""
        return replace(self, global_mean=self.global_mean + np.tile(offset, SEGMENTS_PER_WORD))


def distance_to_mismatch(cosine_distance: float) -> float:
    """Convert a cosine distance to the scale of `HypothesisFeatures.mismatch_scores`."""
    return MISMATCH_SCALE * (cosine_distance - DISTANCE_THRESHOLD)


def map_states_to_segments(units: Units) -> Ints:
    """Shape (state_count,): SEGMENTS_PER_WORD * word id + segment index. Negative for fillers."""
    unit, sizes = row_splits_to_row_ids(units.first_state), np.diff(units.first_state)
    segment = SEGMENTS_PER_WORD * (np.arange(units.state_count) - units.first_state[unit]) // sizes[unit]
    return np.asarray(SEGMENTS_PER_WORD * (unit - FIRST_WORD_UNIT) + segment, np.int32)


def compute_word_embeddings(
    frames: Floats, segments: Occupancy, span_ids: Ints | Longs
) -> tuple[Doubles, Longs, Longs]:
    """The embedding of each distinct word in each span of frames, with its word id and span id.

    The columns of `segments` come from `map_states_to_segments`. `span_ids` has shape (frame_count,).
    """
    segments = segments.select_entries(segments.column >= 0)
    word_count = 1 + int(segments.column.max(initial=0)) // SEGMENTS_PER_WORD
    keys, row = np.unique(
        span_ids[segments.frame] * np.int64(word_count) + segments.column // SEGMENTS_PER_WORD, return_inverse=True
    )
    occupancy = segments._replace(
        column=(SEGMENTS_PER_WORD * row + segments.column % SEGMENTS_PER_WORD).astype(np.int32)
    )
    stats = accumulate_moments(frames, occupancy, SEGMENTS_PER_WORD * len(keys))
    means = stats.sums / np.maximum(stats.counts, 1e-9)[:, None]
    return means.reshape(len(keys), SEGMENTS_PER_WORD * frames.shape[1]), keys % word_count, keys // word_count
