"""The `phones` recipe: monophones, tied triphones, LDA and MLLT, then speaker-adaptive training."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from malgwi.acoustic.emissions import Emissions
from malgwi.acoustic.gaussians import Gaussians, accumulate_moments
from malgwi.acoustic.model import AcousticModel, Units
from malgwi.acoustic.tree import DecisionTree
from malgwi.acoustic.tying import ContextStats, build_tree, find_unique_contexts
from malgwi.acoustic.updates import estimate_single_gaussians, update_mle
from malgwi.confidence.model import load_baseline
from malgwi.core.errors import DataError, PronunciationError
from malgwi.core.progress import track_progress
from malgwi.core.types import Doubles
from malgwi.decoder.beam_search import SearchSettings
from malgwi.features.front_end import FrontEnd
from malgwi.graph.lexicon import compile_lexicon
from malgwi.model.model import Model
from malgwi.recognition.search_space import NGRAM_ORDER, estimate_ngram_graph, tokenize_for_lm
from malgwi.text.normalization import split_words
from malgwi.text.pronouncer import Pronouncer, make_pronunciation_error
from malgwi.training.confidence.fitting import choose_folds, fit_held_out_confidence
from malgwi.training.data.loading import PerturbationConfig, estimate_front_end, load_shards
from malgwi.training.data.shards import Shard, Shards, TrainingUtterance, project_shard
from malgwi.training.estimation.alignment import align_shard, compile_transcripts
from malgwi.training.estimation.em import EmStep, run_em, run_em_step
from malgwi.training.estimation.folds import Fold, make_fixed_size_update, reestimate_without_fold
from malgwi.training.estimation.mixtures import (
    INITIAL_SELF_LOOP_PROB,
    MixtureSplittingUpdate,
    create_flat_start_model,
    make_splitting_schedule,
)
from malgwi.training.estimation.projections import add_lda, add_mllt
from malgwi.training.estimation.speakers import (
    accumulate_unadapted_stats,
    apply_speaker_fmllr,
    get_speaker_key,
    sample_speaker_transforms,
)
from malgwi.training.job import TrainingJob, summarize_model
from malgwi.training.settings import RecipeSettings, setting

SEARCH = SearchSettings(
    language_weight=16.0, beam=15.0, lattice_beam=6.0, max_active=3500, word_penalty=1.3, word_end_beam_fraction=0.7
)
# Korean tokens are short, and prone to deletion errors.
KOREAN_SEARCH = replace(SEARCH, language_weight=10.0, word_penalty=-0.5, word_end_beam_fraction=0.75)
FLAT_START_BEAM, BEAM, ACOUSTIC_SCALE = 200.0, 25.0, 0.3
MONOPHONE_FRAMES = 250_000  # more frames do not improve monophones
MONOPHONE_GAUSSIANS = 10  # mean per state
MIN_FRAMES_PER_GAUSSIAN = 20
MAX_FOLD_NGRAM_TOKENS = 100_000  # bounds a fold's n-gram, whose graph would otherwise dominate training memory


@dataclass(frozen=True)
class PhoneSettings(RecipeSettings):
    states: int = setting(3, 1, 10)
    iterations: int = setting(18, 1, 1000)
    mixtures: int | None = setting(None, 1, 1024, kind=int)
    leaves: int | None = setting(None, 1, 30_000, kind=int)
    copies: int | None = setting(None, 0, 100, kind=int)
    components: int = setting(128, 2, 4096)
    lda: int = setting(40, 2, 100)
    sat: bool = setting(True)
    order: int = setting(NGRAM_ORDER, 1, 9)
    shared_variance: float = setting(5.0)
    mean_prior: float = setting(500.0, 1)
    floor_db: float = setting(-18.0, -60, 30)
    colour_db: float = setting(2.0, 0, 20)
    least_snr_db: float = setting(20.0, -10, 60)


@dataclass(frozen=True)
class _TrainingPlan:
    """Model sizes and EM schedules for the amount of data."""

    settings: PhoneSettings
    leaf_count: int
    gaussian_count: int
    rng: np.random.Generator

    def make_update(self, gaussian_count: float) -> MixtureSplittingUpdate:
        return MixtureSplittingUpdate(
            partial(_allocate_gaussians, gaussian_count), self.settings.shared_variance, self.rng
        )

    def make_schedule(self, realignment_count: int) -> list[EmStep]:
        """Realign in only some iterations, since alignment dominates their cost."""
        step_count = self.settings.iterations
        realignment_steps = set(np.linspace(0, step_count, realignment_count + 2).astype(int).tolist()) - {0}
        return make_splitting_schedule(
            step_count,
            lambda index: BEAM if index in realignment_steps else None,
            ACOUSTIC_SCALE,
            single_gaussian_steps=1,
            full_size_steps=step_count // 4,
        )


def train_phones(job: TrainingJob, settings: PhoneSettings) -> Model:
    pronouncer = Pronouncer.from_texts([recording.text or "" for recording in job.recordings], job.lexicon)
    units = Units.from_state_counts(dict.fromkeys(pronouncer.phones, settings.states), silence_state_count=3)
    front_end, shards = _prepare_shards(job, settings, pronouncer, units)
    plan = _make_plan(settings, units, shards, job.seed)

    model = _train_monophones(units, shards, plan)
    model = _tie_states(model, shards, plan.leaf_count * 2 // 3)
    model = run_em(
        model, shards, plan.make_schedule(realignment_count=2), plan.make_update(plan.gaussian_count / 3), "Triphones"
    )
    front_end, model = _train_lda_mllt(front_end, model, shards, plan)
    folds = choose_folds(shards, settings, whole_words=False)
    fold_update = make_fixed_size_update(settings.shared_variance)
    sat_emissions = speaker_transforms = None
    held_out_sat_emissions: dict[Fold, Emissions] = {}
    if settings.sat:
        model = _train_sat(front_end, model, shards, plan)
        sat_emissions, speaker_transforms = model.emissions, sample_speaker_transforms(shards)
        held_out_sat_emissions = {
            fold: reestimate_without_fold(model, shards, fold, fold_update).emissions for fold in folds or ()
        }
        model = _train_alignment_model(front_end, model, shards, plan)

    utterances = job.collect_aligned_utterances(shards)
    sentences = tokenize_for_lm([utterance.recording.text or "" for utterance in utterances], pronouncer)
    about = summarize_model("phones", front_end, model, utterances) | {"language": pronouncer.language}
    monophones = _retrain_mixtures(
        replace(model, tree=DecisionTree.create_untied(units.state_count)), shards, plan
    ).emissions
    assert isinstance(monophones, Gaussians)
    ngram = estimate_ngram_graph(sentences, settings.order)
    search = KOREAN_SEARCH if pronouncer.language == "ko" else SEARCH
    trained = Model(
        front_end,
        model,
        search,
        load_baseline("phones"),
        about,
        (),
        ngram,
        pronouncer,
        sat_emissions,
        speaker_transforms,
        monophones,
    )

    def build_held_out_model(fold: Fold) -> Model:
        held_out = set(fold.recordings)
        training_sentences = [
            tokens
            for utterance, tokens in zip(utterances, sentences, strict=True)
            if utterance.recording not in held_out
        ]
        training_sentences = training_sentences[:: 1 + sum(map(len, training_sentences)) // MAX_FOLD_NGRAM_TOKENS]
        acoustic = reestimate_without_fold(model, shards, fold, fold_update)
        ngram = estimate_ngram_graph(training_sentences or sentences, settings.order)
        return replace(trained, acoustic=acoustic, adapted_emissions=held_out_sat_emissions.get(fold), ngram=ngram)

    return fit_held_out_confidence(trained, job, folds, build_held_out_model)


def _prepare_shards(
    job: TrainingJob, settings: PhoneSettings, pronouncer: Pronouncer, units: Units
) -> tuple[FrontEnd, Shards]:
    originals = [TrainingUtterance(recording, tuple(split_words(recording.text or ""))) for recording in job.recordings]
    words = sorted({token for utterance in originals for token in utterance.tokens})
    oov_words = {
        word
        for word, pronunciations in zip(words, pronouncer.try_pronounce_all(words), strict=True)
        if not pronunciations
    }
    for utterance in originals:
        if oov_tokens := [token for token in utterance.tokens if token in oov_words]:
            job.record_skipped(
                PronunciationError(
                    f"{utterance.recording.name}: {make_pronunciation_error(oov_tokens, pronouncer.language)}"
                )
            )
    originals = [utterance for utterance in originals if oov_words.isdisjoint(utterance.tokens)]
    if not any(utterance.tokens for utterance in originals):
        raise DataError("No text can be pronounced, so there is nothing to train on.")
    copy_count = settings.copies or 0
    utterances = [
        utterance._replace(copy_index=copy_index) for copy_index in range(1 + copy_count) for utterance in originals
    ]
    utterances.sort(key=lambda utterance: (utterance.copy_index, utterance.recording.speaker or ""))

    front_end = estimate_front_end(job.features or "mfcc", utterances, settings)
    perturbation = PerturbationConfig(
        job.seed, settings.colour_db, (settings.least_snr_db, 60.0), max_pause_seconds=0.2
    )
    shards = load_shards(utterances, get_speaker_key, front_end, perturbation, job.executor)
    job.check_data(shards)
    words = [word for word in words if word not in oov_words]
    shards.apply_step(project_shard, front_end.projection)
    shards.apply_step(
        compile_transcripts,
        {word: index for index, word in enumerate(words)},
        compile_lexicon(words, units, pronouncer),
        units,
        True,
    )
    return front_end, shards


def _make_plan(settings: PhoneSettings, units: Units, shards: Shards, seed: int) -> _TrainingPlan:
    # Beyond about five hours, a larger model gains little for what it costs.
    relative_size = shards.map_reduce(lambda shard: len(shard.frames)) / 2e6
    vocabulary_size = len(
        set(shards.map_reduce(lambda shard: [*{token for utterance in shard.utterances for token in utterance.tokens}]))
    )
    # A small vocabulary has few contexts, so more leaves would only separate speakers.
    leaf_count = settings.leaves or int(
        min(2500 * min(relative_size**0.6, relative_size**0.25), units.state_count + 1.25 * vocabulary_size, 8000)
    )
    default_gaussian_count = int(min(20_000 * min(relative_size**0.75, relative_size**0.3), 150_000))
    gaussian_count = leaf_count * settings.mixtures if settings.mixtures else default_gaussian_count
    return _TrainingPlan(settings, leaf_count, gaussian_count, np.random.default_rng(seed))


def _train_monophones(units: Units, shards: Shards, plan: _TrainingPlan) -> AcousticModel:
    small_subset, large_subset = shards.select_subset(MONOPHONE_FRAMES // 4), shards.select_subset(MONOPHONE_FRAMES)
    step_count = plan.settings.iterations
    schedule = make_splitting_schedule(
        step_count,
        lambda index: BEAM if index > 1 else FLAT_START_BEAM,
        ACOUSTIC_SCALE,
        single_gaussian_steps=step_count // 3,
        full_size_steps=3,
    )
    model = create_flat_start_model(units, small_subset)
    update = plan.make_update(MONOPHONE_GAUSSIANS * units.state_count)
    for step in track_progress(schedule, "Monophones", step_count):  # early steps align slowest and need the least data
        model = run_em_step(model, small_subset if step.growth < 0.5 else large_subset, step, update)
    shards.apply_step(align_shard, model, BEAM, ACOUSTIC_SCALE)
    return model


def _train_lda_mllt(
    front_end: FrontEnd, model: AcousticModel, shards: Shards, plan: _TrainingPlan
) -> tuple[FrontEnd, AcousticModel]:
    front_end = add_lda(front_end, model, shards, plan.settings.lda)
    model = _tie_states(model, shards, plan.leaf_count)
    update = plan.make_update(plan.gaussian_count / (2 if plan.settings.sat else 1))
    for iteration, step in enumerate(
        track_progress(plan.make_schedule(realignment_count=2), "LDA and MLLT", plan.settings.iterations)
    ):
        if step.growth < 0.6 and iteration % 2 == 0:
            front_end, model = add_mllt(front_end, model, shards)
        model = run_em_step(model, shards, step, update)
    return front_end, model


def _train_sat(front_end: FrontEnd, model: AcousticModel, shards: Shards, plan: _TrainingPlan) -> AcousticModel:
    """Speaker-adaptive training. Leaves the shards' frames fMLLR-transformed."""
    apply_speaker_fmllr(model, shards, front_end.projection)
    model = _tie_states(model, shards, plan.leaf_count)
    update, schedule = plan.make_update(plan.gaussian_count), plan.make_schedule(realignment_count=3)
    for iteration, step in enumerate(track_progress(schedule, "Speaker-adaptive training", len(schedule))):
        if iteration in (2, 5, 9):
            apply_speaker_fmllr(model, shards, front_end.projection)
        model = run_em_step(model, shards, step, update)
    return model


def _train_alignment_model(
    front_end: FrontEnd, model: AcousticModel, shards: Shards, plan: _TrainingPlan
) -> AcousticModel:
    """Reestimate the SAT mixtures on untransformed frames, giving the speaker-independent first-pass model."""
    assert isinstance(model.emissions, Gaussians)
    stats = shards.map_reduce(accumulate_unadapted_stats, model, front_end.projection)
    alignment_model = replace(model, emissions=update_mle(model.emissions, stats, plan.settings.shared_variance))
    shards.apply_step(project_shard, front_end.projection)
    return run_em(
        alignment_model, shards, [EmStep(None)] * 2, plan.make_update(plan.gaussian_count), "First-pass model"
    )


def _retrain_mixtures(model: AcousticModel, shards: Shards, plan: _TrainingPlan) -> AcousticModel:
    """Train new mixtures for the model's tree from the current alignment."""
    subset = shards.select_subset(2 * MONOPHONE_FRAMES)
    schedule = make_splitting_schedule(6, lambda _: None, ACOUSTIC_SCALE, single_gaussian_steps=1, full_size_steps=2)
    initial_model = replace(create_flat_start_model(model.units, subset), tree=model.tree)
    return run_em(
        initial_model,
        subset,
        schedule,
        plan.make_update(MONOPHONE_GAUSSIANS * model.units.state_count),
        "Retraining monophones",
    )


def _tie_states(model: AcousticModel, shards: Shards, leaf_count: int) -> AcousticModel:
    """Build a new tree with one Gaussian per leaf. Alignments index contexts rather than pdfs, so they remain valid."""
    stats = shards.map_reduce(_accumulate_context_stats)
    tree, pdf_count = build_tree(stats, model.units, leaf_count, min_frame_count=60)
    pooled = stats.sum_by_group(tree.look_up_pdfs(stats.contexts), pdf_count)
    return AcousticModel(
        model.units,
        tree,
        estimate_single_gaussians(pooled, variance_prior_count=5),
        np.full(pdf_count, INITIAL_SELF_LOOP_PROB, np.float32),
    )


def _accumulate_context_stats(shard: Shard) -> ContextStats:
    contexts, context_ids = find_unique_contexts(shard.contexts)
    moments = accumulate_moments(shard.frames, shard.aligned.occupancy.map_columns(context_ids), len(contexts)).moments
    return ContextStats(contexts[moments[:, 0] > 0], moments[moments[:, 0] > 0])


def _allocate_gaussians(gaussian_count: float, frame_counts: Doubles) -> Doubles:
    weights = frame_counts**0.3
    sizes: Doubles = np.minimum(
        gaussian_count * weights / max(weights.sum(), 1), frame_counts / MIN_FRAMES_PER_GAUSSIAN
    )
    return sizes
