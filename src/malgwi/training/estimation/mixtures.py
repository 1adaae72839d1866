"""Gaussian mixtures in the EM loop: flat start and mixture splitting."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.gaussians import Gaussians, GaussianStats, accumulate_moments
from malgwi.acoustic.model import AcousticModel, Units
from malgwi.acoustic.tree import DecisionTree
from malgwi.acoustic.updates import estimate_single_gaussians, split_mixtures, update_mle
from malgwi.core.types import Doubles
from malgwi.training.data.shards import Shard, Shards
from malgwi.training.estimation.em import EmStats, EmStep

INITIAL_SELF_LOOP_PROB = 0.75


def create_flat_start_model(units: Units, shards: Shards) -> AcousticModel:
    """Initialize silence from the VAD's non-speech frames, and every other state from its speech frames."""
    silence_moments, speech_moments = shards.map_reduce(_accumulate_vad_stats).moments
    is_silence = np.arange(units.state_count) < units.background_pdf
    stats = GaussianStats(np.where(is_silence[:, None], silence_moments, speech_moments + 0.1 * silence_moments))
    self_loop_probs = np.full(units.state_count, INITIAL_SELF_LOOP_PROB, np.float32)
    # Both get the same variance, so that only energy determines the first alignment.
    return AcousticModel(
        units,
        DecisionTree.create_untied(units.state_count),
        estimate_single_gaussians(stats, variance_prior_count=1e12),
        self_loop_probs,
    )


def _accumulate_vad_stats(shard: Shard) -> GaussianStats:
    frame_indices = np.arange(len(shard.is_speech), dtype=np.int32)
    return accumulate_moments(
        shard.frames,
        Occupancy(frame_indices, shard.is_speech.astype(np.int32), np.ones(len(frame_indices), np.float32)),
        2,
    )


@dataclass(frozen=True)
class MixtureSplittingUpdate:
    """Maximum-likelihood update, then splitting toward `target_sizes(frame_counts)` Gaussians per pdf."""

    target_sizes: Callable[[Doubles], Doubles]
    variance_prior_frames: float
    rng: np.random.Generator

    def __call__(self, model: Gaussians, stats: EmStats, step: EmStep) -> Gaussians:
        sizes = np.maximum(self.target_sizes(stats.frame_counts), 1) ** step.growth
        updated = update_mle(model, stats.emissions, self.variance_prior_frames)
        return split_mixtures(updated, sizes.round().astype(np.int32), self.rng)


def make_splitting_schedule(
    step_count: int,
    beam_for_step: Callable[[int], float | None],
    acoustic_scale: float,
    single_gaussian_steps: int,
    full_size_steps: int,
) -> list[EmStep]:
    """Use one Gaussian for the first `single_gaussian_steps` and full mixtures for the last `full_size_steps`.

    Both phases are shortened if `step_count` is too small.
    """
    growth_end = max(1, step_count - full_size_steps)
    growth_start = min(single_gaussian_steps, growth_end) - 1
    return [
        EmStep(
            beam_for_step(step_index),
            acoustic_scale,
            float(np.interp(step_index + 1, [growth_start, growth_end], [0, 1])),
        )
        for step_index in range(step_count)
    ]
