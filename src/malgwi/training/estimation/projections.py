"""Estimation of the front end's LDA and MLLT projection from aligned shards."""

from dataclasses import replace

import numpy as np

from malgwi.acoustic.gaussians import Gaussians, accumulate_moments
from malgwi.acoustic.model import AcousticModel
from malgwi.acoustic.transforms import LdaStats, TransformStats, accumulate_mllt_stats, estimate_lda, estimate_transform
from malgwi.core.types import Floats
from malgwi.features.front_end import FrontEnd
from malgwi.features.splicing import get_splice_width
from malgwi.training.data.shards import Shard, Shards, project_shard
from malgwi.training.estimation.alignment import compute_pdf_occupancy

MLLT_FRAMES = 100_000  # approximate sample size; more frames are not needed


def add_lda(front_end: FrontEnd, model: AcousticModel, shards: Shards, dim: int) -> FrontEnd:
    """Estimate LDA with the speech pdfs as classes, and reproject `shards`. This invalidates the model's emissions."""
    front_end = replace(front_end, projection=estimate_lda(shards.map_reduce(accumulate_scatter, model), dim))
    shards.apply_step(project_shard, front_end.projection)
    return front_end


def add_mllt(front_end: FrontEnd, model: AcousticModel, shards: Shards) -> tuple[FrontEnd, AcousticModel]:
    """Estimate MLLT, and apply it to the projection, the shards' frames and the means."""
    gaussians = model.emissions
    assert isinstance(gaussians, Gaussians)
    frame_stride = max(1, shards.map_reduce(lambda shard: len(shard.frames)) // MLLT_FRAMES)
    rotation = estimate_transform(shards.map_reduce(_accumulate_mllt_stats, model, frame_stride)).T
    shards.apply_step(_rotate_frames, rotation)
    rotated = replace(model, emissions=replace(gaussians, means=gaussians.means @ rotation))
    return replace(front_end, projection=front_end.projection @ rotation), rotated


def accumulate_scatter(shard: Shard, model: AcousticModel) -> LdaStats:
    occupancy = compute_pdf_occupancy(shard, model)
    speech = occupancy.select_entries(occupancy.column > model.units.background_pdf)
    spliced = np.empty((len(shard.statics), get_splice_width(dim := shard.statics.shape[1]) * dim), np.float32)
    for frame_slice, utterance_frames in shard.iter_spliced():
        spliced[frame_slice] = utterance_frames
    class_stats = accumulate_moments(spliced, speech, model.emissions.pdf_count)
    spliced *= np.sqrt(np.bincount(speech.frame, speech.weight, len(spliced)), dtype=np.float32)[:, None]
    return LdaStats(class_stats.counts, class_stats.sums, (spliced.T @ spliced).astype(np.float64))


def _accumulate_mllt_stats(shard: Shard, model: AcousticModel, frame_stride: int) -> TransformStats:
    assert isinstance(model.emissions, Gaussians)
    occupancy = compute_pdf_occupancy(shard, model)
    is_sampled = (occupancy.column > model.units.background_pdf) & (occupancy.frame % frame_stride == 0)
    return accumulate_mllt_stats(model.emissions, shard.frames, occupancy.select_entries(is_sampled))


def _rotate_frames(shard: Shard, rotation: Floats) -> Shard:
    return replace(shard, frames=shard.frames @ rotation)
