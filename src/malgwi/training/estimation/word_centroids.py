"""Estimation of whole-word centroids from aligned shards."""

import numpy as np

from malgwi.acoustic.model import AcousticModel
from malgwi.acoustic.transforms import LdaStats
from malgwi.confidence.features.word_centroids import (
    FIRST_WORD_UNIT,
    WordCentroids,
    compute_word_embeddings,
    map_states_to_segments,
)
from malgwi.numerics.ragged import row_splits_to_row_ids
from malgwi.training.data.shards import Shard, Shards
from malgwi.training.estimation.alignment import compute_pdf_occupancy

SHRINKAGE = 0.2  # fraction of the mean variance added to each eigenvalue


def estimate_word_centroids(model: AcousticModel, shards: Shards) -> WordCentroids | None:
    """Whitened unit-length word centroids, or None with fewer than two observed words, which cannot be centered."""
    stats = shards.map_reduce(_accumulate_scatter, model)
    if np.count_nonzero(is_observed := stats.counts > 0) < 2:
        return None
    means = stats.means
    eigenvalues, eigenvectors = np.linalg.eigh((stats.outer_products - stats.sums.T @ means) / stats.counts.sum())
    eigenvalues = eigenvalues.clip(0)
    whitening = eigenvectors / np.sqrt(eigenvalues + SHRINKAGE * eigenvalues.mean() + 1e-6)
    center = means[is_observed].mean(axis=0)
    directions = (means - center) @ whitening
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12
    return WordCentroids(*(np.ascontiguousarray(array, np.float32) for array in (center, whitening, directions)))


def _accumulate_scatter(shard: Shard, model: AcousticModel) -> LdaStats:
    segment_occupancy = compute_pdf_occupancy(shard, model).map_columns(map_states_to_segments(model.units))
    embeddings, word_ids, _ = compute_word_embeddings(
        shard.frames, segment_occupancy, row_splits_to_row_ids(shard.row_splits)
    )
    sums = np.zeros((len(model.units.names) - FIRST_WORD_UNIT, embeddings.shape[1]))
    np.add.at(sums, word_ids, embeddings)
    return LdaStats(np.bincount(word_ids, minlength=len(sums)).astype(np.float64), sums, embeddings.T @ embeddings)
