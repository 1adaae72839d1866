"""The steps of speaker-adaptive training that work on shards."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.fmllr_prior import MAX_SPEAKER_TRANSFORMS, FmllrPrior
from malgwi.acoustic.gaussians import Gaussians, GaussianStats, accumulate_moments
from malgwi.acoustic.model import AcousticModel
from malgwi.acoustic.transforms import accumulate_fmllr_stats, apply_affine
from malgwi.core.types import Floats
from malgwi.training.data.shards import Shard, Shards, TrainingUtterance, project_shard
from malgwi.training.estimation.alignment import compute_pdf_occupancy
from malgwi.training.estimation.em import add_background_occupancy

MAX_FMLLR_FRAMES = 20_000  # per speaker; beyond this a uniform subsample gives as good a transform


def get_speaker_key(utterance: TrainingUtterance) -> object:
    """Return the key under which utterances get one transform. A recording with no speaker gets its own key."""
    return utterance.copy_index, utterance.recording.speaker or id(utterance.recording)


def apply_speaker_fmllr(model: AcousticModel, shards: Shards, projection: Floats) -> None:
    """Estimate each speaker's fMLLR transform under `model`, and apply it to the projected frames."""
    assert isinstance(model.emissions, Gaussians)
    shards.apply_step(
        _apply_shard_fmllr, model, FmllrPrior(model.emissions, model.units.background_pdf + 1), projection
    )


def sample_speaker_transforms(shards: Shards) -> Floats:
    transforms = shards.map_reduce(lambda shard: shard.speaker_transforms)
    return np.array(transforms[:: -(-len(transforms) // MAX_SPEAKER_TRANSFORMS)])


def accumulate_unadapted_stats(shard: Shard, model: AcousticModel, projection: Floats) -> GaussianStats:
    """Accumulate statistics of the frames before fMLLR, with Gaussian posteriors from the frames after it."""
    assert isinstance(model.emissions, Gaussians)
    occupancy = add_background_occupancy(compute_pdf_occupancy(shard, model), model.units.background_pdf)
    posteriors = model.emissions.compute_component_posteriors(shard.frames, occupancy)
    return accumulate_moments(project_shard(shard, projection).frames, posteriors, len(model.emissions.weights))


def _apply_shard_fmllr(shard: Shard, model: AcousticModel, prior: FmllrPrior, projection: Floats) -> Shard:
    assert isinstance(model.emissions, Gaussians)
    occupancy = compute_pdf_occupancy(shard, model)
    speech = occupancy.select_entries(occupancy.column > model.units.background_pdf)
    utterance_ids = shard.row_splits.searchsorted(speech.frame, "right") - 1  # the occupancy is sorted by utterance
    frames, start_utterance, transforms = project_shard(shard, projection).frames, 0, []
    for _, utterances in groupby(shard.utterances, get_speaker_key):
        end_utterance = start_utterance + len(list(utterances))
        start, end = shard.row_splits[[start_utterance, end_utterance]]
        frame_stride = 1 + (end - start) // MAX_FMLLR_FRAMES
        speaker_occupancy = speech.select_entries(slice(*utterance_ids.searchsorted([start_utterance, end_utterance])))
        speaker_occupancy = speaker_occupancy.select_entries((speaker_occupancy.frame - start) % frame_stride == 0)
        speaker_occupancy = Occupancy(
            (speaker_occupancy.frame - start) // frame_stride,
            speaker_occupancy.column,
            speaker_occupancy.weight * np.float32(frame_stride),
        )
        posteriors = model.emissions.compute_component_posteriors(
            shard.frames[start:end:frame_stride], speaker_occupancy
        )
        stats = accumulate_fmllr_stats(model.emissions, frames[start:end:frame_stride], posteriors)
        transforms.append(prior.estimate_map_transform(stats))
        frames[start:end], start_utterance = apply_affine(transforms[-1], frames[start:end]), end_utterance
    return replace(shard, frames=frames, speaker_transforms=tuple(transforms[:MAX_SPEAKER_TRANSFORMS]))
