"""Feature streams of a discrete model: projections of the spliced statics to one equal-sized block per codebook."""

from typing import NamedTuple

import numpy as np

from malgwi.acoustic.transforms import LdaStats, estimate_lda
from malgwi.core.types import Floats
from malgwi.features.extractors import ALL_LPC
from malgwi.features.lpc import LPC_TYPES
from malgwi.features.splicing import SPLICE_CONTEXT, build_delta_projection, splice_frames
from malgwi.rescoring.similarity_patterns import SUBSPACE_COUNT
from malgwi.training.estimation.projections import accumulate_scatter
from malgwi.training.recipes.codebooks import bootstrap_alignment
from malgwi.training.recipes.words import WordData

SCALING_FRAMES = 2000  # per shard
DISCRIMINANTS_PER_VIEW = 11


class StreamProjection(NamedTuple):
    projection: Floats  # (spliced_dim, codebook_count * stream_dim)
    codebook_count: int


def build_feature_streams(word_data: WordData, delta_weight: float, energy_weight: float) -> StreamProjection:
    """One codebook per feature kind, over its statics and deltas."""
    statics, slopes, _ = _build_derivative_projections(word_data)
    blocks = [block for pair in zip(statics, slopes, strict=True) for block in pair]
    return StreamProjection(
        _scale_blocks(word_data, blocks, [1.0, delta_weight] * len(statics), energy_weight), len(statics)
    )


def build_temporal_views(word_data: WordData, energy_weight: float) -> StreamProjection:
    """Three codebooks per feature kind: statics, their slope over the whole splicing window, and delta-deltas."""
    statics, _, curvatures = _build_derivative_projections(word_data)
    slopes = np.kron(np.arange(-SPLICE_CONTEXT, SPLICE_CONTEXT + 1)[:, None], np.eye(word_data.front_end.static_dim))
    blocks = [*statics, *np.split(slopes, len(statics), axis=1), *curvatures]
    return StreamProjection(_scale_blocks(word_data, blocks, [1.0] * len(blocks), energy_weight), len(blocks))


def build_discriminant_views(word_data: WordData, rng: np.random.Generator) -> StreamProjection:
    """Three codebooks per feature kind, among which its linear discriminants are partitioned.

    The partition is random per kind, since the cepstra have nearly the same discriminants and their errors should
    differ.
    """
    stats = word_data.shards.map_reduce(accumulate_scatter, bootstrap_alignment(word_data))
    spliced_indices = np.arange(len(stats.outer_products)).reshape(
        -1, _count_feature_kinds(word_data), word_data.front_end.static_dim // _count_feature_kinds(word_data)
    )
    projection = np.zeros(
        (spliced_indices.size, SUBSPACE_COUNT, _count_feature_kinds(word_data), DISCRIMINANTS_PER_VIEW), np.float32
    )
    for kind in range(_count_feature_kinds(word_data)):
        rows = spliced_indices[:, kind].ravel()
        kind_stats = LdaStats(stats.counts, stats.sums[:, rows], stats.outer_products[np.ix_(rows, rows)])
        assignment = rng.permuted(
            np.arange(SUBSPACE_COUNT * DISCRIMINANTS_PER_VIEW).reshape(-1, SUBSPACE_COUNT), axis=1
        ).T
        projection[rows, :, kind] = estimate_lda(kind_stats, assignment.size)[:, assignment]
    return StreamProjection(
        projection.reshape(spliced_indices.size, -1), SUBSPACE_COUNT * _count_feature_kinds(word_data)
    )


def _count_feature_kinds(word_data: WordData) -> int:
    return len(LPC_TYPES) if word_data.front_end.name == ALL_LPC else 1


def _build_derivative_projections(word_data: WordData) -> list[list[Floats]]:
    """Return projections indexed by derivative order (statics, deltas, delta-deltas), then by feature kind."""
    orders = np.split(build_delta_projection(word_data.front_end.static_dim), 3, axis=1)
    return [np.split(order, _count_feature_kinds(word_data), axis=1) for order in orders]


def _scale_blocks(word_data: WordData, blocks: list[Floats], target_stds: list[float], energy_weight: float) -> Floats:
    """Scale each block's spectral coefficients to its `target_stds` entry, and its gain column to `energy_weight` times
    that.

    The coefficients are scaled jointly, since only their relative scales distinguish some feature kinds.
    """
    projection = np.hstack(blocks, dtype=np.float32)
    statics = np.concatenate(word_data.shards.map_reduce(lambda shard: [shard.statics[:SCALING_FRAMES].copy()]))
    variances = (splice_frames(statics) @ projection).var(axis=0).reshape(len(blocks), -1) + 1e-12
    scales = np.empty_like(variances)
    scales[:, 0] = energy_weight / np.sqrt(variances[:, 0])
    scales[:, 1:] = 1 / np.sqrt(variances[:, 1:].sum(axis=1, keepdims=True))
    scales *= np.array(target_stds)[:, None]
    return np.ascontiguousarray((projection * scales.ravel())[:, scales.ravel() > 0])
