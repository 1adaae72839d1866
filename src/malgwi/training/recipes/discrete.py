"""The `discrete` recipe: a codebook, and for each word a left-right HMM over its symbols."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from malgwi.acoustic.discrete import DiscreteEmissions, Quantizer, SymbolTables, estimate_tables
from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.model import AcousticModel, Units
from malgwi.acoustic.tree import DecisionTree
from malgwi.confidence.model import load_baseline
from malgwi.core.errors import AudioError
from malgwi.core.types import Doubles
from malgwi.decoder.beam_search import SearchSettings
from malgwi.features.front_end import FrontEnd
from malgwi.model.model import Model
from malgwi.training.confidence.fitting import SMALL_WORD_BUDGET, choose_folds, fit_held_out_confidence
from malgwi.training.data.shards import Shard, Shards, TrainingUtterance, project_shard
from malgwi.training.estimation.em import EmissionUpdate, EmStats, EmStep, run_em
from malgwi.training.estimation.folds import reestimate_without_fold, subsample_per_transcript
from malgwi.training.estimation.mixtures import INITIAL_SELF_LOOP_PROB
from malgwi.training.job import TrainingJob, summarize_model
from malgwi.training.recipes.codebooks import (
    LARGE_DATA_UTTERANCES_PER_WORD,
    CodebookSettings,
    limit_codebook_size,
    sample_frames,
    train_codebook,
)
from malgwi.training.recipes.streams import StreamProjection, build_feature_streams
from malgwi.training.recipes.words import WordData, collect_phrases, prepare_word_data
from malgwi.training.settings import setting

SEARCH = SearchSettings(language_weight=5.0, beam=16.0, lattice_beam=8.0, max_active=5000)
LPC_RATE = 11_000  # Hz; twelve poles are too few for a wider band
ITERATIONS, FULL_ITERATIONS = 10, 2
SAMPLED_UTTERANCES_PER_TEXT = 100
FLAT_START_BEAM, BEAM = 30.0, 12.0


@dataclass(frozen=True)
class DiscreteSettings(CodebookSettings):
    deltas: float = setting(1.2, 0, 10)
    energy: float = setting(0.5, 0, 10)
    smoothing: float = setting(50.0)


class SymbolData(NamedTuple):
    front_end: FrontEnd
    units: Units
    shards: Shards  # their frames are codebook symbols
    quantizer: Quantizer


def train_discrete(job: TrainingJob, settings: DiscreteSettings) -> Model:
    word_data = load_word_data(job, settings, job.features or "mel-lpcc")
    data = quantize_features(
        job, word_data, build_feature_streams(word_data, settings.deltas, settings.energy), settings
    )
    model = run_baum_welch(data, settings)
    utterances, update = job.collect_aligned_utterances(data.shards), make_smoothed_update(data.quantizer, settings)
    return fit_held_out_confidence(
        build_discrete_model("discrete", data, model, utterances),
        job,
        choose_folds(data.shards, settings, whole_words=True),
        lambda fold: build_discrete_model(
            "discrete", data, reestimate_without_fold(model, data.shards, fold, update), utterances
        ),
        SMALL_WORD_BUDGET,
    )


def build_discrete_model(
    recipe: str, data: SymbolData, model: AcousticModel, utterances: list[TrainingUtterance]
) -> Model:
    assert isinstance(model.emissions, SymbolTables)
    model = replace(model, emissions=DiscreteEmissions(data.quantizer, model.emissions))
    about = summarize_model(recipe, data.front_end, model, utterances) | {"codebook": data.quantizer.codes.shape[1]}
    return Model(data.front_end, model, SEARCH, load_baseline("discrete"), about, phrases=collect_phrases(utterances))


def load_word_data(job: TrainingJob, settings: DiscreteSettings, features: str | FrontEnd) -> WordData:
    if features != "mfcc" and settings.sample_rate is None and _is_wideband(job):
        settings = replace(settings, sample_rate=LPC_RATE)
    if settings.copies is None and len(job.recordings) >= LARGE_DATA_UTTERANCES_PER_WORD * len(
        {recording.text for recording in job.recordings}
    ):
        settings = replace(settings, copies=0)
    return prepare_word_data(job, settings, features)


def quantize_features(
    job: TrainingJob, word_data: WordData, streams: StreamProjection, settings: DiscreteSettings
) -> SymbolData:
    """Train a codebook for each stream, and replace the shards' frames with symbols."""
    front_end, shards = replace(word_data.front_end, projection=streams.projection), word_data.shards
    shards.apply_step(project_shard, streams.projection)
    codebook_size = limit_codebook_size(shards, settings.codebook)
    stream_samples = np.split(sample_frames(shards, codebook_size), streams.codebook_count, axis=1)
    quantizer = Quantizer(
        np.stack(list(job.executor.map(train_codebook, stream_samples, codebook_size, settings, job.seed)))
    )
    shards.apply_step(lambda shard: replace(shard, frames=quantizer.quantize_frames(shard.frames)))
    return SymbolData(front_end, word_data.units, shards, quantizer)


def run_baum_welch(data: SymbolData, settings: DiscreteSettings, title: str = "Training") -> AcousticModel:
    """Train the tables. If `settings.iterations` is None, the early iterations, which only locate states, use a
    subsample.
    """
    schedule = [
        EmStep(BEAM if iteration else FLAT_START_BEAM) for iteration in range(settings.iterations or ITERATIONS)
    ]
    model, update = _create_flat_start_model(data), make_smoothed_update(data.quantizer, settings)
    if settings.iterations is None:
        model = run_em(
            model,
            subsample_per_transcript(data.shards, SAMPLED_UTTERANCES_PER_TEXT),
            schedule[:-FULL_ITERATIONS],
            update,
            title,
        )
        schedule = schedule[-FULL_ITERATIONS:]
    return run_em(model, data.shards, schedule, update, title)


def make_smoothed_update(quantizer: Quantizer, settings: DiscreteSettings) -> EmissionUpdate:
    def update_tables(_model: SymbolTables, stats: EmStats, _step: EmStep) -> SymbolTables:
        return estimate_tables(stats.emissions, quantizer, settings.smoothing)

    return update_tables


def _is_wideband(job: TrainingJob) -> bool:
    rates = []
    for recording in job.recordings[:: -(-len(job.recordings) // 20)]:
        with suppress(AudioError):  # reported when its shard is read
            rates.append(recording.read_sample_rate())
    return min(rates, default=0) >= LPC_RATE


def _create_flat_start_model(data: SymbolData) -> AcousticModel:
    """Initialize silence from the VAD's non-speech frames, and every other state from its speech frames."""
    units, empty_tables = data.units, SymbolTables(np.zeros((*data.quantizer.codes.shape[:2], 2), np.float32))
    silence_counts, speech_counts = np.split(data.shards.map_reduce(_accumulate_vad_counts, empty_tables), 2, axis=2)
    counts = np.where(
        np.arange(units.state_count) < units.background_pdf, silence_counts, speech_counts + 0.1 * silence_counts
    )
    tables = estimate_tables(counts, data.quantizer, prior_count=0)
    return AcousticModel(
        units,
        DecisionTree.create_untied(units.state_count),
        tables,
        np.full(units.state_count, INITIAL_SELF_LOOP_PROB, np.float32),
    )


def _accumulate_vad_counts(shard: Shard, empty_tables: SymbolTables) -> Doubles:
    frame_indices = np.arange(len(shard.is_speech), dtype=np.int32)
    return empty_tables.accumulate_stats(
        shard.frames, Occupancy(frame_indices, shard.is_speech.astype(np.int32), np.ones(len(frame_indices), "f4"))
    )
