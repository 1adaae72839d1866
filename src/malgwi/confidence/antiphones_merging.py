"""Selects an anti-model's Gaussians: those of highest weight in each phone, optionally merged by phonetic class or
cluster.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from malgwi.acoustic.gaussians import Gaussians
from malgwi.core.errors import UsageError
from malgwi.core.types import Doubles, Ints
from malgwi.numerics.ragged import lengths_to_row_splits
from malgwi.text.phones import ENGLISH_PHONES, KOREAN_PHONES

# Plosives, fricatives, affricates, and nasals with liquids. The rest are vowels and glides.
CONSONANT_CLASSES = (
    "B D G K P T g kk k d tt t b pp p kf tf pf",
    "DH F HH S SH TH V Z ZH s ss h",
    "CH JH j jj ch",
    "L M N NG R m n r mf nf ng lf",
)
MAX_ITERATIONS = 20  # of k-means, per cluster count


class Mixture(NamedTuple):
    weights: Doubles
    means: Doubles
    variances: Doubles

    @classmethod
    def from_top_components(cls, gaussians: Gaussians, pdf: int, count: int | None = None) -> Mixture:
        start, end = gaussians.row_splits[pdf : pdf + 2]
        rows = start + np.argsort(-gaussians.weights[start:end], kind="stable")[:count]
        return cls(*(array[rows].astype(float) for array in (gaussians.weights, gaussians.means, gaussians.variances)))

    @classmethod
    def concatenate_mixtures(cls, mixtures: Sequence[Mixture]) -> Mixture:
        return cls(*map(np.concatenate, zip(*mixtures, strict=True)))

    def merge_components(self) -> Mixture:
        """The single Gaussian with the same total weight, mean and variance (moment matching)."""
        normalized_weights = self.weights / self.weights.sum()
        mean = normalized_weights @ self.means
        variance = normalized_weights @ (self.variances + (self.means - mean) ** 2)
        return Mixture(self.weights.sum(keepdims=True), mean[None], variance[None])

    def select_components(self, rows: Ints) -> Mixture:
        return Mixture(self.weights[rows], self.means[rows], self.variances[rows])


def pool_gaussians(gaussians: Gaussians, pdf_sets: Sequence[Sequence[int]], component_count: int) -> Gaussians:
    """One pdf per set in `pdf_sets`: the `component_count` highest-weight Gaussians of each member, merged down to that
    count.
    """
    mixtures = []
    for pdf_set in pdf_sets:
        mixture = Mixture.concatenate_mixtures(
            [Mixture.from_top_components(gaussians, pdf, component_count) for pdf in pdf_set]
        )
        if len(pdf_set) > 1:
            mixture = mixture._replace(weights=mixture.weights / len(pdf_set))
            clusters = run_modified_k_means(
                compute_distance_matrix(mixture.means[:, None], mixture.variances[:, None]), component_count
            )
            mixture = Mixture.concatenate_mixtures(
                [mixture.select_components(rows).merge_components() for rows in clusters]
            )
        mixtures.append(mixture)
    weights, means, variances = (array.astype(np.float32) for array in Mixture.concatenate_mixtures(mixtures))
    return Gaussians(lengths_to_row_splits([len(mixture.weights) for mixture in mixtures]), weights, means, variances)


def group_by_phonetic_class(names: Sequence[str]) -> list[Ints]:
    """The phone indices of each non-empty phonetic class."""
    if not set(names) <= {*ENGLISH_PHONES, *KOREAN_PHONES}:
        raise UsageError("anti_cut=classes needs a model of the built-in Korean or English phones. Try clusters.")
    phone_to_class = {
        name: class_index for class_index, members in enumerate(CONSONANT_CLASSES) for name in members.split()
    }
    return _group_by_label(np.array([phone_to_class.get(name, -1) for name in names]))


def cluster_phones(gaussians: Gaussians, pdfs: Ints, cluster_count: int) -> list[Ints]:
    """The phone indices of each cluster. `pdfs` has shape (phone_count, states_per_phone)."""
    states = Mixture.concatenate_mixtures(
        [Mixture.from_top_components(gaussians, pdf).merge_components() for pdf in pdfs.ravel().tolist()]
    )
    return run_modified_k_means(
        compute_distance_matrix(states.means.reshape(*pdfs.shape, -1), states.variances.reshape(*pdfs.shape, -1)),
        cluster_count,
    )


def compute_distance_matrix(means: Doubles, variances: Doubles) -> Doubles:
    """D(i, j) = Σ_states (1/dim) Σ_d (μ_i − μ_j)² / (σ_i σ_j), from arrays of (items, states, dim)."""
    mean, scale = means.reshape(len(means), -1), variances.reshape(len(means), -1) ** -0.5
    squares = (mean**2 * scale) @ scale.T
    distances: Doubles = np.maximum(squares + squares.T - 2 * (mean * scale) @ (mean * scale).T, 0) / means.shape[2]
    np.fill_diagonal(distances, 0)
    return distances


def run_modified_k_means(distances: Doubles, cluster_count: int) -> list[Ints]:
    """Cluster by a distance matrix alone: each center is a medoid, and the cluster with the largest distortion is split
    next.
    """
    centers, clusters = [int(distances.sum(axis=1).argmin())], [np.arange(len(distances), dtype=np.int32)]
    for _ in range(cluster_count - 1):
        distortions = [distances[center, members].sum() for center, members in zip(centers, clusters, strict=True)]
        if not max(distortions):
            break
        members = clusters[split_index := int(np.argmax(distortions))]
        farthest = np.unravel_index(distances[np.ix_(members, members)].argmax(), (len(members),) * 2)
        centers[split_index : split_index + 1] = members[list(farthest)].tolist()
        for _ in range(MAX_ITERATIONS):
            clusters, previous_centers = _group_by_label(distances[centers].argmin(axis=0).astype(np.int64)), centers
            centers = [int(cluster[distances[np.ix_(cluster, cluster)].sum(axis=1).argmin()]) for cluster in clusters]
            if centers == previous_centers:
                break
    return clusters


def _group_by_label(labels: Ints) -> list[Ints]:
    return [np.flatnonzero(labels == label).astype(np.int32) for label in np.unique(labels)]
