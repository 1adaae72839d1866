"""Cross-validation folds of the training utterances."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from malgwi.acoustic.model import AcousticModel
from malgwi.acoustic.updates import update_mle
from malgwi.corpus.recording import Recording
from malgwi.numerics.ragged import gather_rows
from malgwi.training.data.shards import Shard, Shards, TrainingUtterance
from malgwi.training.estimation.em import EmissionUpdate, EmStats, EmStep, accumulate_stats

REESTIMATION_STEPS = 2


class Fold(NamedTuple):
    """Recordings that are held out to evaluate a model."""

    kind: str  # "speakers" or "takes"
    recordings: tuple[Recording, ...]


def assign_folds_by_speaker(utterances: Sequence[TrainingUtterance], fold_count: int) -> dict[TrainingUtterance, int]:
    """Assign speakers to folds round-robin, sorted by name. A recording with no speaker counts as its own speaker."""
    speakers = [
        utterance.recording.speaker or f"{utterance.recording.audio} {utterance.recording.start}"
        for utterance in utterances
    ]
    speaker_ids = {speaker: index for index, speaker in enumerate(sorted(set(speakers)))}
    return {
        utterance: speaker_ids[speaker] % fold_count for utterance, speaker in zip(utterances, speakers, strict=True)
    }


def assign_folds_by_utterance(
    utterances: Sequence[TrainingUtterance], fold_count: int, staggered: bool
) -> dict[TrainingUtterance, int]:
    """Assign each transcript's recordings to folds round-robin. Copies get the fold of their original.

    With `staggered`, each transcript starts one fold after the previous one.
    """
    first_fold = {
        tokens: index * staggered
        for index, tokens in enumerate(dict.fromkeys(utterance.tokens for utterance in utterances))
    }
    counts = Counter[tuple[str, ...]]()
    fold_ids = {}
    for recording, tokens in dict.fromkeys((utterance.recording, utterance.tokens) for utterance in utterances):
        fold_ids[recording] = (first_fold[tokens] + counts[tokens]) % fold_count
        counts[tokens] += 1
    return {utterance: fold_ids[utterance.recording] for utterance in utterances}


def list_utterances(shards: Shards) -> list[TrainingUtterance]:
    return shards.map_reduce(lambda shard: list(shard.utterances))


def filter_shards(shards: Shards, predicate: Callable[[TrainingUtterance], bool]) -> Shards:
    """Return unaligned shards with the frames and graphs of the utterances that satisfy `predicate`."""
    return shards.derive_shards(_filter_shard, predicate)


def exclude_fold(shards: Shards, fold_ids: dict[TrainingUtterance, int], fold_id: int) -> Shards:
    return filter_shards(shards, lambda utterance: fold_ids.get(utterance) != fold_id)


def subsample_per_transcript(shards: Shards, min_count: int) -> Shards:
    """Select evenly spaced utterances of each transcript: at least `min_count`, or all if there are fewer."""
    by_transcript = defaultdict(list)
    for utterance in list_utterances(shards):
        by_transcript[utterance.tokens].append(utterance)
    subset = {
        utterance
        for utterances in by_transcript.values()
        for utterance in utterances[:: max(1, len(utterances) // min_count)]
    }
    return filter_shards(shards, subset.__contains__)


def reestimate_without_fold(model: AcousticModel, shards: Shards, fold: Fold, update: EmissionUpdate) -> AcousticModel:
    """Reestimate the emissions from the current alignments, excluding `fold`. Far cheaper than retraining."""
    for _ in range(REESTIMATION_STEPS):
        stats = shards.map_reduce(_accumulate_without, model, frozenset(fold.recordings))
        model = replace(model, emissions=update(model.emissions, stats, EmStep(None)))
    return model


def make_fixed_size_update(variance_prior_frames: float) -> EmissionUpdate:
    """Return a maximum-likelihood GMM update without mixture splitting, for `reestimate_without_fold`."""
    return lambda model, stats, _step: update_mle(model, stats.emissions, variance_prior_frames)


def mask_utterances(shard: Shard, held_out: frozenset[Recording], max_copy_index: float = np.inf) -> Shard:
    """Clear the tokens and occupancy of `held_out` recordings and of copies above `max_copy_index`, so no update uses
    them.
    """
    keep_mask = np.array(
        [
            utterance.recording not in held_out and utterance.copy_index <= max_copy_index
            for utterance in shard.utterances
        ],
        np.bool_,
    )
    utterances = tuple(
        utterance if is_retained else utterance._replace(tokens=())
        for utterance, is_retained in zip(shard.utterances, keep_mask, strict=True)
    )
    occupancy = shard.aligned.occupancy
    occupancy = occupancy.select_entries(keep_mask.repeat(np.diff(shard.row_splits))[occupancy.frame])
    return replace(shard, utterances=utterances, alignment=shard.aligned._replace(occupancy=occupancy))


def _accumulate_without(shard: Shard, model: AcousticModel, held_out: frozenset[Recording]) -> EmStats:
    return accumulate_stats(mask_utterances(shard, held_out), model)


def _filter_shard(shard: Shard, predicate: Callable[[TrainingUtterance], bool]) -> Shard:
    keep_mask = np.array([predicate(utterance) for utterance in shard.utterances], np.bool_)
    frame_indices, row_splits = gather_rows(shard.row_splits, np.flatnonzero(keep_mask))
    return replace(
        shard,
        utterances=tuple(
            utterance for utterance, is_retained in zip(shard.utterances, keep_mask, strict=True) if is_retained
        ),
        row_splits=row_splits,
        statics=shard.statics[frame_indices],
        is_speech=shard.is_speech[frame_indices],
        frames=shard.frames[frame_indices],
        graph_ranges=shard.graph_ranges[keep_mask],
        alignment=None,
    )
