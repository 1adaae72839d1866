"""Codebook training from shards."""

import logging
from dataclasses import dataclass

import numpy as np

from malgwi.acoustic.codebooks import train_fcm_codebook, train_kmeans_codebook, train_lbg_codebook
from malgwi.acoustic.model import AcousticModel
from malgwi.core.types import Floats
from malgwi.training.data.shards import Shard, Shards
from malgwi.training.estimation.em import run_em
from malgwi.training.estimation.mixtures import MixtureSplittingUpdate, create_flat_start_model
from malgwi.training.recipes.words import WholeWordSettings, WordData, make_word_schedule
from malgwi.training.settings import setting

LARGE_DATA_UTTERANCES_PER_WORD = 300  # from this size on, LDA helps a codebook and perturbed copies do not
BOOTSTRAP_STEPS = 6
MIN_FRAMES_PER_CODE = 4  # not counting perturbed copies
SAMPLED_FRAMES_PER_CODE = 80  # more frames barely change a code
SILENCE_FRAME_STRIDE = 3  # silence needs few codes, so non-speech frames are subsampled

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CodebookSettings(WholeWordSettings):
    codebook: int = setting(512, 2, 4096)
    clustering: str = setting("splitting", choices=("splitting", "k-means", "fcm"))
    fuzziness: float = setting(1.1, 1.01, 10)


def bootstrap_alignment(word_data: WordData) -> AcousticModel:
    """Align the shards with one Gaussian per state, which is far cheaper than a codebook."""
    update = MixtureSplittingUpdate(np.ones_like, variance_prior_frames=50.0, rng=np.random.default_rng(0))
    initial_model = create_flat_start_model(word_data.units, word_data.shards)
    return run_em(initial_model, word_data.shards, make_word_schedule(BOOTSTRAP_STEPS), update, "Initial alignment")


def limit_codebook_size(shards: Shards, requested_size: int) -> int:
    frame_count = shards.map_reduce(_count_original_frames)
    max_size = max(2, frame_count // MIN_FRAMES_PER_CODE)
    if max_size < requested_size:
        log.warning(
            "The codebook shrinks from %d to %d: the recordings have only %d frames.",
            requested_size,
            max_size,
            frame_count,
        )
    return min(max_size, requested_size)


def sample_frames(shards: Shards, codebook_size: int) -> Floats:
    """Return enough frames to train `codebook_size` codes, evenly spaced over the data."""
    frame_stride = max(
        1, shards.map_reduce(lambda shard: len(shard.frames)) // (SAMPLED_FRAMES_PER_CODE * codebook_size * 3 // 2)
    )
    sample = np.concatenate(shards.map_reduce(_sample_shard_frames, frame_stride))
    return np.resize(sample, (max(codebook_size, len(sample)), sample.shape[1]))


def train_codebook(frames: Floats, codebook_size: int, settings: CodebookSettings, seed: int) -> Floats:
    frames = np.ascontiguousarray(frames)
    if settings.clustering == "splitting":
        return train_lbg_codebook(frames, codebook_size)
    codes = train_kmeans_codebook(frames, codebook_size, np.random.default_rng(seed))
    return train_fcm_codebook(frames, codes, settings.fuzziness) if settings.clustering == "fcm" else codes


def _count_original_frames(shard: Shard) -> int:
    return sum(
        int(frame_count)
        for utterance, frame_count in zip(shard.utterances, np.diff(shard.row_splits), strict=True)
        if not utterance.copy_index
    )


def _sample_shard_frames(shard: Shard, frame_stride: int) -> list[Floats]:
    return [
        shard.frames[
            np.flatnonzero(shard.is_speech | (np.arange(len(shard.is_speech)) % SILENCE_FRAME_STRIDE == 0))[
                ::frame_stride
            ]
        ]
    ]
