"""The EM loop. Recipes differ in their schedule and in the update that they pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from malgwi.acoustic.emissions import Emissions, Occupancy
from malgwi.acoustic.model import AcousticModel, estimate_self_loop_probs
from malgwi.core.errors import DataError
from malgwi.core.progress import track_progress
from malgwi.core.types import Doubles
from malgwi.training.data.shards import Shard, Shards
from malgwi.training.estimation.alignment import align_shard

BACKGROUND_FRAME_STRIDE = 8  # the background model is trained on every nth speech frame; must be a power of two
BACKGROUND_SELF_LOOP_PROB = 0.9


@dataclass(frozen=True)
class EmStats:
    emissions: Any
    frame_counts: Doubles  # (pdf_count,)
    self_loop_counts: Doubles  # (pdf_count,)

    def __add__(self, other: EmStats) -> EmStats:
        return EmStats(
            self.emissions + other.emissions,
            self.frame_counts + other.frame_counts,
            self.self_loop_counts + other.self_loop_counts,
        )


class EmStep(NamedTuple):
    """Parameters of one EM iteration."""

    beam: float | None  # None reuses the last alignment
    acoustic_scale: float = 1.0
    growth: float = 1.0  # mixture size after the step: 0 is one Gaussian, 1 the target size


EmissionUpdate = Callable[[Any, EmStats, EmStep], Emissions]


def run_em(
    model: AcousticModel, shards: Shards, schedule: Sequence[EmStep], update: EmissionUpdate, title: str
) -> AcousticModel:
    for step in track_progress(schedule, title, len(schedule)):
        model = run_em_step(model, shards, step, update)
    return model


def run_em_step(model: AcousticModel, shards: Shards, step: EmStep, update: EmissionUpdate) -> AcousticModel:
    """Realign `shards` unless `step.beam` is None, then reestimate the emissions and self-loop probabilities."""
    if step.beam is not None:
        shards.apply_step(align_shard, model, step.beam, step.acoustic_scale)
    stats = shards.map_reduce(accumulate_stats, model)
    if not stats.frame_counts[model.units.background_pdf + 1 :].any():
        raise DataError("No recording fits its text. Check the texts, or train with fewer --states.")
    self_loop_probs = estimate_self_loop_probs(stats.frame_counts, stats.self_loop_counts)
    self_loop_probs[model.units.background_pdf] = BACKGROUND_SELF_LOOP_PROB
    return replace(model, emissions=update(model.emissions, stats, step), self_loop_probs=self_loop_probs)


def accumulate_stats(shard: Shard, model: AcousticModel) -> EmStats:
    pdf_ids, pdf_count = model.tree.look_up_pdfs(shard.contexts), model.emissions.pdf_count
    occupancy = add_background_occupancy(shard.aligned.occupancy.map_columns(pdf_ids), model.units.background_pdf)
    return EmStats(
        model.emissions.accumulate_stats(shard.frames, occupancy),
        np.bincount(occupancy.column, occupancy.weight, pdf_count).astype(np.float64),
        np.bincount(pdf_ids, shard.aligned.self_loop_counts, pdf_count).astype(np.float64),
    )


def add_background_occupancy(occupancy: Occupancy, background_pdf: int) -> Occupancy:
    """Assign a subsample of the speech frames to `background_pdf` as well."""
    is_sampled = occupancy.frame & (BACKGROUND_FRAME_STRIDE - 1) == 0
    speech = occupancy.select_entries(np.flatnonzero(is_sampled & (occupancy.column > background_pdf)))
    return Occupancy.from_parts([occupancy, speech._replace(column=np.full_like(speech.column, background_pdf))])
