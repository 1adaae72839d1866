"""The `words` recipe: a left-to-right HMM for each word, with shared silence and a background model."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from malgwi.acoustic.model import AcousticModel, Units
from malgwi.confidence.features.word_centroids import distance_to_mismatch
from malgwi.confidence.model import load_baseline
from malgwi.core.errors import UsageError
from malgwi.core.types import Doubles
from malgwi.decoder.beam_search import SearchSettings
from malgwi.features.front_end import SILENCE_MARGIN_FRAMES, FrontEnd
from malgwi.grammar import load_grammar
from malgwi.graph.lexicon import compile_lexicon, get_unit_name
from malgwi.model.model import Model
from malgwi.text.normalization import split_words
from malgwi.training.confidence.fitting import (
    LARGE_WORD_BUDGET,
    SMALL_WORD_BUDGET,
    choose_folds,
    fit_held_out_confidence,
)
from malgwi.training.data.loading import PerturbationConfig, estimate_front_end, load_shards
from malgwi.training.data.shards import Shard, Shards, TrainingUtterance, project_shard
from malgwi.training.estimation.alignment import compile_transcripts
from malgwi.training.estimation.em import EmStep, run_em, run_em_step
from malgwi.training.estimation.folds import (
    Fold,
    make_fixed_size_update,
    mask_utterances,
    reestimate_without_fold,
    subsample_per_transcript,
)
from malgwi.training.estimation.mixtures import MixtureSplittingUpdate, create_flat_start_model, make_splitting_schedule
from malgwi.training.estimation.mmi import MmiConfig, train_mmi
from malgwi.training.estimation.projections import add_lda, add_mllt
from malgwi.training.estimation.word_centroids import estimate_word_centroids
from malgwi.training.job import TrainingJob, summarize_model
from malgwi.training.settings import RecipeSettings, setting

SEARCH = SearchSettings(language_weight=20.0, beam=16.0, lattice_beam=6.0, max_active=5000)
MIN_STATES, MAX_STATES = 3, 60
MIN_LDA_UTTERANCES = 10  # per word; with fewer, LDA overfits the utterances
LDA_DIM, BOOTSTRAP_STEPS, MLLT_STEPS = 44, 5, 3
# with --iterations, the projection is smaller and estimated from a sample
PLAIN_LDA_DIM, PLAIN_LDA_UTTERANCES = 31, 110
HELD_OUT_MODEL_COPIES = 1  # per recording, for the MMI of a model that is used only to fit confidence
# with few training speakers, new speakers' correct words lie further from the centroids
DEFAULT_CENTROID_DISTANCE = 0.7
TIGHT_CROP_PROB = 0.3  # per copy; an encoder's output for a word changes when it has no surrounding pause
FLAT_START_BEAM, BEAM = 200.0, 40.0
SILENCE_MIXTURE_FACTOR, BACKGROUND_MIXTURE_FACTOR = 4, 4  # relative to a word state's mixture size


@dataclass(frozen=True)
class WholeWordSettings(RecipeSettings):
    """Settings of every recipe whose units are words."""

    states: int | None = setting(None, 1, 200, kind=int)
    iterations: int | None = setting(None, 1, 1000, kind=int)
    copies: int | None = setting(None, 0, 1000, kind=int)
    frames_per_state: float = setting(2.0, 1, 50)
    margin: int = setting(SILENCE_MARGIN_FRAMES, 0, 1000)
    colour_db: float = setting(3.0, 0, 20)
    least_snr_db: float = setting(15.0, -10, 60)


@dataclass(frozen=True)
class WordSettings(WholeWordSettings):
    margin: int = setting(11, 0, 1000)
    floor_db: float = setting(-4.0, -60, 30)
    components: int = setting(256, 2, 4096)
    mixtures: int | None = setting(None, 1, 1024, kind=int)
    shared_variance: float = setting(100.0)
    lda: int | None = setting(None, 0, 100, kind=int)
    mmi: int | None = setting(None, 0, 100, kind=int)
    mmi_sharpness: float = setting(0.02, 0.001, 1)
    mmi_boost: float = setting(1.5, 0, 10)
    mmi_inertia: float = setting(0.6)
    mmi_prior: float = setting(20.0, 1)


class WordData(NamedTuple):
    front_end: FrontEnd
    units: Units
    shards: Shards  # with frames and graphs
    utterances_per_word: float  # median, excluding copies


def train_words(job: TrainingJob, settings: WordSettings) -> Model:
    # An explicit iteration count selects plain EM on the original recordings, with no copies or MMI.
    is_plain_em = settings.iterations is not None
    front_end, units, shards, utterances_per_word = prepare_word_data(job, settings, job.features or "mfcc")
    has_encoder = isinstance(job.features, FrontEnd)
    mixture_size = settings.mixtures or _choose_mixture_size(utterances_per_word, has_encoder)
    update = MixtureSplittingUpdate(
        partial(_compute_mixture_sizes, mixture_size, units), settings.shared_variance, np.random.default_rng(job.seed)
    )
    schedule = make_word_schedule(settings.iterations or 12)
    lda_dim = settings.lda
    if lda_dim is None:
        lda_dim = 0 if utterances_per_word < MIN_LDA_UTTERANCES else PLAIN_LDA_DIM if is_plain_em else LDA_DIM
    if not lda_dim:
        model = create_flat_start_model(units, shards)
    elif is_plain_em:
        front_end, model = _estimate_projection(
            front_end, units, subsample_per_transcript(shards, PLAIN_LDA_UTTERANCES), update, lda_dim
        )
        shards.apply_step(project_shard, front_end.projection)
        schedule[0] = schedule[0]._replace(beam=BEAM)
    else:
        front_end, model = _estimate_projection(front_end, units, shards, update, lda_dim)
        schedule[0] = schedule[0]._replace(beam=None)  # the shards are aligned already
    model = run_em(model, shards, schedule, update, "Training")
    utterances = job.collect_aligned_utterances(shards, None if is_plain_em else model)
    phrases = collect_phrases(utterances)
    mmi_iterations = 0 if len(phrases) == 1 else (0 if is_plain_em else 6) if settings.mmi is None else settings.mmi
    mmi_config = MmiConfig(settings.mmi_sharpness, settings.mmi_boost, settings.mmi_inertia, settings.mmi_prior)

    def finalize_model(model: AcousticModel, shards: Shards) -> Model:
        if mmi_iterations:
            model = train_mmi(model, shards, load_grammar(list(phrases)).graph, mmi_config, mmi_iterations)
        about = summarize_model("words", front_end, model, utterances)
        word_centroids = estimate_word_centroids(model, shards) if has_encoder else None
        confidence_model = (
            replace(load_baseline("words"), mismatch_tolerance=distance_to_mismatch(DEFAULT_CENTROID_DISTANCE))
            if word_centroids
            else load_baseline("words")
        )
        return Model(front_end, model, SEARCH, confidence_model, about, phrases=phrases, word_centroids=word_centroids)

    def build_held_out_model(fold: Fold) -> Model:
        training_shards = (
            shards.derive_shards(mask_utterances, frozenset(fold.recordings), HELD_OUT_MODEL_COPIES)
            if mmi_iterations or has_encoder
            else shards
        )
        return finalize_model(
            reestimate_without_fold(model, shards, fold, make_fixed_size_update(settings.shared_variance)),
            training_shards,
        )

    confidence_word_count = SMALL_WORD_BUDGET if is_plain_em else LARGE_WORD_BUDGET
    folds = choose_folds(shards, settings, whole_words=True, word_budget=confidence_word_count)
    return fit_held_out_confidence(
        finalize_model(model, shards), job, folds, build_held_out_model, confidence_word_count
    )


def _estimate_projection(
    front_end: FrontEnd, units: Units, shards: Shards, update: MixtureSplittingUpdate, dim: int
) -> tuple[FrontEnd, AcousticModel]:
    """Estimate LDA and MLLT. Return the front end, and a single-Gaussian model of its features."""
    bootstrap_schedule = [step._replace(growth=0) for step in make_word_schedule(BOOTSTRAP_STEPS)]
    model = run_em(create_flat_start_model(units, shards), shards, bootstrap_schedule, update, "Initial alignment")
    front_end, model = add_lda(front_end, model, shards, dim), create_flat_start_model(units, shards)
    for _ in range(MLLT_STEPS):
        front_end, model = add_mllt(front_end, run_em_step(model, shards, EmStep(None, growth=0), update), shards)
    return front_end, model


def prepare_word_data(job: TrainingJob, settings: WholeWordSettings, features: str | FrontEnd) -> WordData:
    """Read and perturb the utterances, choose each word's state count, and compile the transcripts."""
    if job.lexicon:
        raise UsageError("A lexicon is for --recipe phones. Whole-word models do not use one.")
    originals = [
        TrainingUtterance(recording, tuple(map(get_unit_name, split_words(recording.text or ""))))
        for recording in job.recordings
    ]
    originals.sort(key=lambda utterance: utterance.tokens)
    utterances_per_word = float(
        np.median([*Counter(token for utterance in originals for token in utterance.tokens).values()])
    )
    copy_count = settings.copies
    if copy_count is None:
        # with an encoder, a copy costs more and helps less
        limits = (1, 4) if isinstance(features, FrontEnd) else (2, 12)
        copy_count = 0 if settings.iterations else int(np.clip(600 / utterances_per_word, *limits))
    utterances = [
        utterance._replace(copy_index=copy_index) for utterance in originals for copy_index in range(1 + copy_count)
    ]

    front_end = estimate_front_end(features, utterances, settings)
    snr_db, tight_crop_prob = (settings.least_snr_db, 60.0), TIGHT_CROP_PROB * isinstance(features, FrontEnd)
    perturbation = PerturbationConfig(
        job.seed,
        settings.colour_db,
        snr_db,
        max_pause_seconds=0.3,
        margin_frames=settings.margin,
        tight_crop_prob=tight_crop_prob,
    )
    shards = load_shards(utterances, lambda utterance: id(utterance.recording), front_end, perturbation, job.executor)
    job.check_data(shards)
    units = Units.from_state_counts(
        _count_states(shards.map_reduce(_estimate_word_durations), settings), silence_state_count=1
    )
    words = units.names[2:]
    shards.apply_step(project_shard, front_end.projection)
    shards.apply_step(
        compile_transcripts,
        {word: index for index, word in enumerate(words)},
        compile_lexicon(words, units, None),
        units,
        False,
    )
    return WordData(front_end, units, shards, utterances_per_word)


def make_word_schedule(iterations: int) -> list[EmStep]:
    return make_splitting_schedule(
        iterations,
        lambda index: BEAM if index else FLAT_START_BEAM,
        1.0,
        single_gaussian_steps=iterations // 3,
        full_size_steps=iterations // 2,
    )


def collect_phrases(utterances: list[TrainingUtterance]) -> tuple[str, ...]:
    """Return each distinct transcript once, in its most frequent written form."""
    text_counts: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for utterance in utterances:
        text_counts[utterance.tokens][utterance.recording.text or ""] += 1
    return tuple(counts.most_common(1)[0][0] for counts in text_counts.values())


def _choose_mixture_size(utterances_per_word: float, has_encoder: bool) -> int:
    """Use fewer Gaussians with an encoder: it removes most speaker variation, so more would overfit the speakers."""
    return int(np.clip(utterances_per_word**0.5 / (7.5 if has_encoder else 2.5), 1, 16))


def _compute_mixture_sizes(mixture_size: int, units: Units, frame_counts: Doubles) -> Doubles:
    sizes = np.full(len(frame_counts), float(mixture_size))
    sizes[: units.background_pdf] = max(4, SILENCE_MIXTURE_FACTOR * mixture_size)
    sizes[units.background_pdf] = max(8, BACKGROUND_MIXTURE_FACTOR * mixture_size)
    return sizes


def _estimate_word_durations(shard: Shard) -> list[tuple[str, float]]:
    """Return (word, frames) pairs, dividing each utterance's speech frames by the words' UTF-8 lengths."""
    durations = []
    for utterance, speech_frame_count in zip(
        shard.utterances, np.diff(np.append(0, shard.is_speech.cumsum())[shard.row_splits]).tolist(), strict=True
    ):
        if not utterance.copy_index:
            sizes = [len(token.encode()) + 2 for token in utterance.tokens]
            durations += [
                (token, speech_frame_count * size / sum(sizes))
                for token, size in zip(utterance.tokens, sizes, strict=True)
            ]
    return durations


def _count_states(durations: list[tuple[str, float]], settings: WholeWordSettings) -> dict[str, int]:
    by_word = defaultdict(list)
    for word, frame_counts in durations:
        by_word[word].append(frame_counts)
    return {
        word: settings.states
        or int(np.clip(round(np.median(frame_counts) / settings.frames_per_state), MIN_STATES, MAX_STATES))
        for word, frame_counts in by_word.items()
    }
