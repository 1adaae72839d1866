"""Loading of recordings into shards of static features."""

import heapq
import logging
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress, groupby

import numpy as np

from malgwi.audio.io import Audio
from malgwi.audio.resampling import TELEPHONE_RATE
from malgwi.augmentation.perturbation import crop_tightly, perturb_audio
from malgwi.core.errors import AudioError, DataError, UtteranceError
from malgwi.core.progress import track_progress
from malgwi.core.types import Floats
from malgwi.features.bandwidth import BandPrior
from malgwi.features.front_end import (
    SILENCE_MARGIN_FRAMES,
    WIDEBAND_RATE,
    Features,
    FrontEnd,
    PowerFeatureStream,
    StaticFeatureStream,
    find_speech_span,
)
from malgwi.features.mfcc import Mfcc
from malgwi.features.spectrum import FRAME_RATE
from malgwi.numerics.ragged import lengths_to_row_splits
from malgwi.parallel.disk_cache import (
    FEATURES_DIRECTORY,
    CacheError,
    check_disk_space,
    compute_digest,
    get_cache_directory,
    get_file_stamp,
    read_mapped,
    write_mapped,
)
from malgwi.parallel.executor import Executor
from malgwi.training.data.checkpoint import Checkpoint, current_checkpoint
from malgwi.training.data.pretrained import add_pca
from malgwi.training.data.resumable import ResumableShards
from malgwi.training.data.shard_files import StepCall
from malgwi.training.data.shards import Shard, Shards, TrainingUtterance
from malgwi.training.settings import RecipeSettings

MAX_UTTERANCE_SECONDS = 180.0
FRONT_END_SAMPLE_SIZE = 100  # utterances used to estimate the front end
LARGE_CORPUS_UTTERANCES = 10_000
DURATION_SAMPLE_SIZE = 12  # utterances read to estimate the corpus duration
MAX_FRAMES_IN_MEMORY = 720_000  # two hours
SHARD_TOKENS = 2500  # about a quarter of an hour of sentences
MIN_SHARD_COUNT, MIN_SHARD_TOKENS = 16, 500  # a small corpus gets smaller shards, so that every core has work
UTTERANCE_OVERHEAD_TOKENS = 6  # fixed cost of an utterance, in tokens
UNTRIMMED_INTERVAL = 16  # every nth utterance keeps its silence far from speech, which is normalized differently

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PerturbationConfig:
    """Perturbation ranges for augmented copies, and how many pause frames to keep around each utterance."""

    seed: int
    color_db: float
    snr_db: tuple[float, float]
    max_pause_seconds: float
    margin_frames: int = SILENCE_MARGIN_FRAMES
    tight_crop_prob: float = 0.0  # fraction of copies that go through `crop_tightly`


def estimate_front_end(
    features: str | FrontEnd, utterances: Sequence[TrainingUtterance], settings: RecipeSettings
) -> FrontEnd:
    """Choose the sample rate and estimate the prior spectrum from a sample of `utterances`."""
    originals = [utterance for utterance in utterances if utterance.tokens and not utterance.copy_index]
    sample = []
    for utterance in _sample_utterances(originals):
        with suppress(AudioError):  # reported when its shard is read
            audio = utterance.recording.read()
            sample.append(Audio(audio.samples[: 5 * audio.rate].copy(), audio.rate))
    if isinstance(features, FrontEnd):
        return add_pca(features, sample, settings.components)
    is_narrowband = 10 * sum(audio.rate < WIDEBAND_RATE for audio in sample) > len(sample)
    rate = settings.sample_rate or (TELEPHONE_RATE if is_narrowband else WIDEBAND_RATE)
    front_end = replace(FrontEnd.create_untrained(features, rate), floor_db=settings.floor_db)
    analysis = front_end.extractor
    normalized = [
        front_end.create_level_normalizer().feed(_analyze_audio(audio, front_end), last=True) for audio in sample
    ]
    speech_measurements = [measurements[is_speech] for measurements, is_speech in normalized]
    if not sum(map(len, speech_measurements)):
        return front_end
    all_measurements = np.concatenate([measurements for measurements, _ in normalized])
    return replace(
        front_end,
        prior_mean=analysis.compute_statics(np.concatenate(speech_measurements)).mean(axis=0),
        prior_frames=settings.mean_prior,
        band_prior=BandPrior.from_energies(analysis.center_frequencies.astype(np.float32), all_measurements)
        if isinstance(analysis, Mfcc)
        else None,
    )


def _sample_utterances(utterances: list[TrainingUtterance]) -> list[TrainingUtterance]:
    if len(utterances) < LARGE_CORPUS_UTTERANCES:
        return utterances[:: -(-len(utterances) // FRONT_END_SAMPLE_SIZE)]
    # Sample by path hash, so that adding or removing a few rarely changes the front end, which keys the feature cache.
    return heapq.nsmallest(
        FRONT_END_SAMPLE_SIZE,
        utterances,
        lambda utterance: compute_digest(utterance.recording.path[-32:], utterance.recording.start),
    )


def load_shards(
    utterances: Sequence[TrainingUtterance],
    group_key: Callable[[TrainingUtterance], object],
    front_end: FrontEnd,
    perturbation: PerturbationConfig,
    executor: Executor,
) -> Shards:
    """Read `utterances` in order. Consecutive ones with equal `group_key` go in one shard unless they overfill it."""
    partitions = list(_partition_utterances(utterances, group_key))
    if checkpoint := current_checkpoint.get():
        shards = _load_resumably(partitions, front_end, perturbation, executor, checkpoint)
    else:
        shards = Shards(
            list(
                track_progress(
                    executor.map(_read_shard, partitions, front_end, perturbation), "Reading", len(partitions)
                )
            ),
            executor,
        )
    if not shards.map_reduce(lambda shard: sum(bool(utterance.tokens) for utterance in shard.utterances)):
        errors = shards.map_reduce(lambda shard: shard.errors)
        raise DataError(f"None of the recordings of speech can be used. The first error: {errors[0]}")
    return shards


def _load_resumably(
    partitions: list[list[TrainingUtterance]],
    front_end: FrontEnd,
    perturbation: PerturbationConfig,
    executor: Executor,
    checkpoint: Checkpoint,
) -> Shards:
    """Load a small corpus into memory, and a large one onto disk, where its features are cached for later runs."""
    frame_count = _estimate_frame_count(list(chain.from_iterable(partitions)))
    checkpoint.frame_count += frame_count
    if (is_large := frame_count > MAX_FRAMES_IN_MEMORY) or executor.is_remote:
        if not (
            executor.is_remote or checkpoint.replaying
        ):  # statics are cached too, and old frames are kept until the new ones are written
            check_disk_space(2 * 4 * frame_count * (front_end.static_dim + front_end.dim))
        checkpoint.ensure_directory()
    read_call = StepCall(_read_shard_cached if is_large else _read_shard, (front_end, perturbation))
    shards = ResumableShards.from_sources(
        read_call, partitions, [_estimate_cost(partition) for partition in partitions], executor, checkpoint
    )
    if is_large and (cached_count := shards.map_reduce(lambda shard: shard.from_cache * len(shard.utterances))):
        log.info("The features of %s recordings came from the cache.", f"{cached_count:,}")
    return shards


def _estimate_frame_count(utterances: list[TrainingUtterance]) -> int:
    sample, durations = utterances[:: -(-len(utterances) // DURATION_SAMPLE_SIZE)], []
    for utterance in sample:
        with suppress(AudioError):
            durations.append(min(utterance.recording.read().duration, MAX_UTTERANCE_SECONDS))
    return int(FRAME_RATE * len(utterances) * np.mean(durations or [0]))


def _estimate_cost(utterances: Sequence[TrainingUtterance]) -> int:
    return UTTERANCE_OVERHEAD_TOKENS * len(utterances) + sum(len(utterance.tokens) for utterance in utterances)


def _partition_utterances(
    utterances: Sequence[TrainingUtterance], group_key: Callable[[TrainingUtterance], object]
) -> Iterator[list[TrainingUtterance]]:
    partition: list[TrainingUtterance] = []
    size, target_size = 0, min(SHARD_TOKENS, max(MIN_SHARD_TOKENS, _estimate_cost(utterances) // MIN_SHARD_COUNT))
    for _, group in groupby(utterances, group_key):
        for index, utterance in enumerate(group):
            if size >= (target_size if index == 0 else 2 * target_size):
                yield partition
                partition, size = [], 0
            partition.append(utterance)
            size += UTTERANCE_OVERHEAD_TOKENS + len(utterance.tokens)
    yield partition


def _read_shard_cached(
    utterances: list[TrainingUtterance], front_end: FrontEnd, perturbation: PerturbationConfig
) -> Shard:
    """Read a shard through the feature cache. The key omits transcripts, so correcting one does not invalidate it."""
    from malgwi.parallel.code_version import CODE_VERSION

    sources = [
        (
            get_file_stamp(recording.audio),
            recording.audio,
            recording.start,
            recording.end,
            recording.channel,
            copy_index,
            bool(tokens),
        )
        for recording, tokens, copy_index in utterances
    ]
    file = (
        get_cache_directory()
        / FEATURES_DIRECTORY
        / compute_digest(CODE_VERSION, repr(sources), front_end, perturbation)
    )
    with suppress(CacheError, OSError):
        loaded_mask, *arrays = read_mapped(file, verify=True)
        os.utime(file)
        # Retry the recordings that failed: the error may have been transient, and its message is needed otherwise.
        retried = _read_shard(
            [utterance for utterance, was_loaded in zip(utterances, loaded_mask, strict=True) if not was_loaded],
            front_end,
            perturbation,
        )
        if not retried.utterances:
            return replace(
                Shard(tuple(compress(utterances, loaded_mask)), *arrays), errors=retried.errors, from_cache=True
            )
    shard = _read_shard(utterances, front_end, perturbation)
    loaded_ids = set(map(id, shard.utterances))
    write_mapped(
        file,
        ([id(utterance) in loaded_ids for utterance in utterances], shard.row_splits, shard.statics, shard.is_speech),
    )
    return shard


def _read_shard(utterances: list[TrainingUtterance], front_end: FrontEnd, perturbation: PerturbationConfig) -> Shard:
    loaded, errors = [], []
    statics, speech_masks = [np.empty((0, front_end.static_dim), np.float32)], [np.empty(0, np.bool_)]
    originals: dict[int, tuple[Audio, Features] | None] = {}
    for index, utterance in enumerate(utterances):
        if id(utterance.recording) not in originals:
            originals = {id(utterance.recording): None}
            try:
                originals[id(utterance.recording)] = _read_utterance(utterance, front_end)
            except (AudioError, UtteranceError) as error:
                errors += [] if utterance.copy_index else [error.with_traceback(None)]
        if not (original := originals[id(utterance.recording)]):
            continue
        audio, features = original
        if utterance.copy_index:
            rng = np.random.default_rng(
                [perturbation.seed, utterance.copy_index, zlib.crc32(audio.samples[::97].tobytes())]
            )
            audio = perturb_audio(
                audio, rng, perturbation.color_db, perturbation.snr_db, perturbation.max_pause_seconds
            )
            features = _compute_statics(
                crop_tightly(audio, rng) if rng.random() < perturbation.tight_crop_prob else audio, front_end
            )
        frame_slice = (
            find_speech_span(features.is_speech, perturbation.margin_frames)
            if utterance.tokens and (index + 1) % UNTRIMMED_INTERVAL
            else slice(None)
        )
        loaded.append(utterance)
        statics.append(features.frames[frame_slice])
        speech_masks.append(features.is_speech[frame_slice])
    row_splits = lengths_to_row_splits([len(mask) for mask in speech_masks[1:]])
    return Shard(tuple(loaded), row_splits, np.concatenate(statics), np.concatenate(speech_masks), tuple(errors))


def _read_utterance(utterance: TrainingUtterance, front_end: FrontEnd) -> tuple[Audio, Features]:
    audio = utterance.recording.read()
    if not utterance.tokens:
        audio = Audio(audio.samples[: int(MAX_UTTERANCE_SECONDS * audio.rate)], audio.rate)
    if audio.duration > MAX_UTTERANCE_SECONDS:
        raise AudioError(
            f"{utterance.recording.name} lasts {audio.duration:.0f} s; "
            f"a training recording may last {MAX_UTTERANCE_SECONDS:.0f} s. "
            "Cut it into sentences, or list them in a Kaldi segments file."
        )
    features = _compute_statics(audio, front_end)
    if not len(features.is_speech):
        raise UtteranceError(f"{utterance.recording.name} is too short to contain a word.")
    if utterance.tokens and not features.is_speech.any():
        raise UtteranceError(f"{utterance.recording.name} holds no speech: it is silent, or only steady noise.")
    return audio, features


def _analyze_audio(audio: Audio, front_end: FrontEnd) -> Floats:
    return PowerFeatureStream(front_end, audio.rate).feed(audio.samples, last=True)


def _compute_statics(audio: Audio, front_end: FrontEnd) -> Features:
    return StaticFeatureStream(front_end, audio.rate).feed(_analyze_audio(audio, front_end), last=True)
