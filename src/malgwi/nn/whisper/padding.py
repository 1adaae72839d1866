"""The cached keys and values of a silent window, which stand in for the padding of an utterance to 30 s.

Keys of silence are redundant. So each block of positions is pooled by k-means, separately for each head, and a centroid
has the weight of all its members in the softmax.
"""

from typing import NamedTuple

import numpy as np

from malgwi.core.types import Floats
from malgwi.nn.whisper.blocks import HEAD_DIM, KeyValues

BLOCK_POSITIONS, BLOCK_CLUSTERS = 125, 16  # a window has 12 blocks
KMEANS_ITERATIONS = 6
EMPTY_CLUSTER_COUNT = np.float32(1e-9)


class Padding(NamedTuple):
    """Of one attention layer."""

    exact: KeyValues
    pooled: KeyValues

    @classmethod
    def from_window(cls, window: KeyValues) -> Padding:
        head_count = len(window.keys)
        keys, values = (array.reshape(-1, BLOCK_POSITIONS, HEAD_DIM) for array in (window.keys, window.values))
        memberships = _cluster_keys(keys)
        counts = np.maximum(memberships.sum(axis=2, keepdims=True), EMPTY_CLUSTER_COUNT)
        pooled_keys, pooled_values = (
            (memberships @ array / counts).reshape(head_count, -1, HEAD_DIM) for array in (keys, values)
        )
        pooled = KeyValues(pooled_keys, pooled_values, np.log(counts).reshape(head_count, 1, -1))
        return cls(KeyValues(window.keys.copy(), window.values.copy()), pooled)

    def pad_window(self, utterance: KeyValues) -> KeyValues:
        """`utterance`, then the exact padding to the end of its last block, then the pooled blocks."""
        head_count, position_count, _ = utterance.keys.shape
        block_count = -(-position_count // BLOCK_POSITIONS)
        exact, pooled = slice(position_count, block_count * BLOCK_POSITIONS), slice(block_count * BLOCK_CLUSTERS, None)
        assert self.pooled.log_counts is not None
        return KeyValues(
            np.hstack([utterance.keys, self.exact.keys[:, exact], self.pooled.keys[:, pooled]]),
            np.hstack([utterance.values, self.exact.values[:, exact], self.pooled.values[:, pooled]]),
            np.dstack([np.zeros((head_count, 1, exact.stop), np.float32), self.pooled.log_counts[..., pooled]]),
        )


def _cluster_keys(keys: Floats) -> Floats:
    """One-hot memberships, (blocks, BLOCK_CLUSTERS, positions), for `keys` of shape (blocks, positions, HEAD_DIM).

    Farthest-point initialization is deterministic, and gives outliers such as attention sinks their own clusters.
    """
    centroids = keys[:, :1]
    while centroids.shape[1] < BLOCK_CLUSTERS:
        farthest = _compute_squared_distances(centroids, keys).min(axis=1).argmax(axis=1)
        centroids = np.hstack([centroids, keys[np.arange(len(keys)), farthest, None]])
    for _ in range(KMEANS_ITERATIONS):
        assignments = _compute_squared_distances(centroids, keys).argmin(axis=1, keepdims=True)
        memberships: Floats = (assignments == np.arange(BLOCK_CLUSTERS)[:, None]).astype(np.float32)
        centroids = memberships @ keys / np.maximum(memberships.sum(axis=2, keepdims=True), EMPTY_CLUSTER_COUNT)
    return memberships


def _compute_squared_distances(centroids: Floats, keys: Floats) -> Floats:
    """Shape (blocks, centroids, positions)."""
    distances: Floats = (
        np.vecdot(centroids, centroids)[..., None] - 2 * centroids @ keys.mT + np.vecdot(keys, keys)[:, None]
    )
    return distances
