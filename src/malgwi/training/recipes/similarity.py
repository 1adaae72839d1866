"""The `similarity` recipe: discrete HMMs on four streams, and a decision by the pattern of their scores."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from malgwi.acoustic.discrete import Quantizer
from malgwi.acoustic.model import AcousticModel
from malgwi.confidence.model import load_baseline
from malgwi.core.errors import DataError
from malgwi.core.progress import track_progress
from malgwi.core.types import Floats, Ints
from malgwi.features.extractors import ALL_LPC
from malgwi.features.front_end import find_speech_span
from malgwi.model.model import Model
from malgwi.numerics.ragged import lengths_to_row_splits
from malgwi.rescoring.similarity_patterns import PatternBatch, PatternExtractor, Sentence
from malgwi.training.confidence.fitting import SMALL_WORD_BUDGET, choose_folds, fit_held_out_confidence
from malgwi.training.data.shards import Shard, Shards, TrainingUtterance
from malgwi.training.estimation.em import EmStep, run_em_step
from malgwi.training.estimation.folds import (
    Fold,
    assign_folds_by_speaker,
    assign_folds_by_utterance,
    exclude_fold,
    filter_shards,
    reestimate_without_fold,
)
from malgwi.training.job import TrainingJob
from malgwi.training.recipes.codebooks import LARGE_DATA_UTTERANCES_PER_WORD
from malgwi.training.recipes.discrete import (
    BEAM,
    SEARCH,
    DiscreteSettings,
    SymbolData,
    build_discrete_model,
    load_word_data,
    make_smoothed_update,
    quantize_features,
    run_baum_welch,
)
from malgwi.training.recipes.references import HeldOutScores, PatternFit, fit_published_rule, fit_states_rule
from malgwi.training.recipes.streams import (
    StreamProjection,
    build_discriminant_views,
    build_feature_streams,
    build_temporal_views,
)
from malgwi.training.recipes.words import WordData
from malgwi.training.settings import setting

FOLD_COUNT = 3  # the paper trains on 20 speakers, and takes references from 10
MAX_PHRASES = 200  # every reference utterance is aligned with every phrase
MAX_ALIGNMENTS = 100_000
MIN_REFERENCES_PER_PHRASE = 9  # where available, even if that exceeds `MAX_ALIGNMENTS`
# The lattice must contain every phrase that the patterns may select. The published rule ignores the search scores.
WIDE_SEARCH, FULL_SEARCH = replace(SEARCH, beam=30.0, lattice_beam=20.0), replace(SEARCH, beam=1e3, lattice_beam=1e3)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SimilaritySettings(DiscreteSettings):
    rule: str = setting("states", choices=("states", "published", "sum"))
    smoothing: float = setting(120.0)
    lda: bool | None = setting(None, kind=bool)


def train_similarity(job: TrainingJob, settings: SimilaritySettings) -> Model:
    if (phrase_count := len({recording.text for recording in job.recordings})) > MAX_PHRASES:
        raise DataError(
            f"Similarity patterns suit up to {MAX_PHRASES} phrases, not {phrase_count}. Use --recipe words."
        )
    word_data = load_word_data(job, settings, job.features or ALL_LPC)
    data = quantize_features(job, word_data, _build_streams(word_data, settings, job.seed), settings)
    model = run_baum_welch(data, settings)
    utterances = job.collect_aligned_utterances(data.shards)
    usable = {utterance.recording for utterance in utterances}
    utterances_with_copies = data.shards.map_reduce(
        lambda shard: [utterance for utterance in shard.utterances if utterance.recording in usable]
    )
    kind, fold_ids = _assign_folds(utterances_with_copies)
    estimator = _ReferenceEstimator(tuple(dict.fromkeys(utterance.tokens for utterance in utterances)), fold_ids)
    uses_states_rule = settings.rule == "states"
    fit = (
        estimator.fit_by_states(data, model, settings) if uses_states_rule else estimator.fit_by_streams(data, settings)
    )

    trained = build_discrete_model("similarity", data, model, utterances)
    accuracy_summary = f"{fit.accuracy:.1%} by patterns, {fit.baseline_accuracy:.1%} by the plain sum"
    log.info("Accuracy on held-out %s: %s.", kind, accuracy_summary)
    patterns = fit.patterns
    if settings.rule == "sum":
        patterns = replace(patterns, distance_weight=0.0, likelihood_weight=1 / SEARCH.language_weight)
    search, confidence_model = (
        (WIDE_SEARCH, load_baseline("state_patterns"))
        if uses_states_rule
        else (FULL_SEARCH, load_baseline("published_patterns"))
    )
    about = trained.about | {"rule": settings.rule, "references": f"from unseen {kind}", "held_out": accuracy_summary}
    trained = replace(trained, search=search, confidence_model=confidence_model, about=about, patterns=patterns)

    # Confidence folds must be held out from the references too. Under the published rule, only the first fold is.
    folds, patterns_by_fold = choose_folds(data.shards, settings, whole_words=True), {}
    if folds:
        for fold_id, fold_patterns in enumerate(fit.held_out_patterns or [patterns]):
            patterns_by_fold[
                Fold(kind, tuple(utterance.recording for utterance in utterances if fold_ids[utterance] == fold_id))
            ] = fold_patterns
        folds = list(patterns_by_fold)[: len(folds)]

    def build_held_out_model(fold: Fold) -> Model:
        tables = reestimate_without_fold(model, data.shards, fold, make_smoothed_update(data.quantizer, settings))
        acoustic = build_discrete_model("similarity", data, tables, utterances).acoustic
        return replace(trained, acoustic=acoustic, patterns=patterns_by_fold[fold])

    return fit_held_out_confidence(trained, job, folds, build_held_out_model, SMALL_WORD_BUDGET)


@dataclass(frozen=True)
class _ReferenceEstimator:
    sentences: tuple[Sentence, ...]
    fold_ids: dict[TrainingUtterance, int]

    def fit_by_streams(self, data: SymbolData, settings: SimilaritySettings) -> PatternFit:
        """The published rule: train separate HMMs per stream, with the first fold held out."""
        stream_models = []
        for stream_index, codes in enumerate(data.quantizer.codes):
            stream_shards = exclude_fold(data.shards, self.fold_ids, 0)
            stream_shards.apply_step(_select_stream, stream_index)
            stream_data = data._replace(shards=stream_shards, quantizer=Quantizer(codes[None]))
            stream_models.append(run_baum_welch(stream_data, settings, f"Stream {stream_index + 1}"))
        score = partial(PatternExtractor(self.sentences, data.units).extract_stream_patterns, stream_models)
        return fit_published_rule(
            self.sentences, tuple(stream_models), _concatenate_scores(self._score_fold(0, data.shards, score))
        )

    def fit_by_states(self, data: SymbolData, model: AcousticModel, settings: SimilaritySettings) -> PatternFit:
        """Score each fold in turn, with tables and transitions estimated from the other folds only."""
        scorer, held_out = PatternExtractor(self.sentences, data.units), []
        for fold_id in track_progress(range(FOLD_COUNT), "Reference patterns", FOLD_COUNT):
            training_shards = exclude_fold(data.shards, self.fold_ids, fold_id)
            held_out_model = run_em_step(
                model, training_shards, EmStep(BEAM), make_smoothed_update(data.quantizer, settings)
            )
            held_out += self._score_fold(fold_id, data.shards, partial(scorer.extract_state_patterns, held_out_model))
        return fit_states_rule(self.sentences, _concatenate_scores(held_out))

    def _score_fold(
        self, fold_id: int, shards: Shards, score: Callable[[Floats, Ints], PatternBatch]
    ) -> list[HeldOutScores]:
        """Score one fold's utterances, originals before copies, up to the `MAX_ALIGNMENTS` budget."""
        max_per_text = max(MIN_REFERENCES_PER_PHRASE, MAX_ALIGNMENTS // len(self.sentences) ** 2) // FOLD_COUNT
        by_transcript = defaultdict(list)
        for utterance in sorted(
            (utterance for utterance, assigned_fold in self.fold_ids.items() if assigned_fold == fold_id),
            key=lambda utterance: utterance.copy_index,
        ):
            by_transcript[utterance.tokens].append(utterance)
        subset = {utterance for utterances in by_transcript.values() for utterance in utterances[:max_per_text]}

        def score_shard(shard: Shard) -> list[HeldOutScores]:
            if not shard.utterances:
                return []
            segments = zip(
                *(np.split(array, shard.row_splits[1:-1]) for array in (shard.frames, shard.is_speech)), strict=True
            )
            symbols = [frames[find_speech_span(is_speech)] for frames, is_speech in segments]
            phrase_ids = np.array([self.sentences.index(utterance.tokens) for utterance in shard.utterances])
            scores = score(np.concatenate(symbols), lengths_to_row_splits([len(sequence) for sequence in symbols]))
            return [HeldOutScores(*scores, phrase_ids, np.full_like(phrase_ids, fold_id))]

        return filter_shards(shards, subset.__contains__).map_reduce(score_shard)


def _build_streams(word_data: WordData, settings: SimilaritySettings, seed: int) -> StreamProjection:
    if settings.rule != "states":
        return build_feature_streams(word_data, settings.deltas, settings.energy)
    if word_data.utterances_per_word >= LARGE_DATA_UTTERANCES_PER_WORD if settings.lda is None else settings.lda:
        return build_discriminant_views(word_data, np.random.default_rng(seed))
    return build_temporal_views(word_data, settings.energy)


def _assign_folds(utterances: list[TrainingUtterance]) -> tuple[str, dict[TrainingUtterance, int]]:
    """Split by speaker, else by utterance, else by copy, so that every phrase is in the first fold and in another."""
    counts = Counter(utterance.tokens for utterance in utterances if not utterance.copy_index)
    strategies = {
        "speakers": assign_folds_by_speaker(utterances, FOLD_COUNT)
        if any(utterance.recording.speaker for utterance in utterances)
        else {},
        "takes": assign_folds_by_utterance(utterances, FOLD_COUNT, staggered=False),
        "perturbed copies": {utterance: (utterance.copy_index + 1) % FOLD_COUNT for utterance in utterances},
    }
    for kind, fold_ids in strategies.items():
        if len({(utterance.tokens, fold_id == 0) for utterance, fold_id in fold_ids.items()}) == 2 * len(counts):
            return kind, fold_ids
    rarest_phrase = " ".join(min(counts, key=counts.__getitem__))
    raise DataError(
        f"Reference patterns need two recordings of each phrase, and {rarest_phrase!r} has one. Record another."
    )


def _select_stream(shard: Shard, stream_index: int) -> Shard:
    return replace(shard, frames=shard.frames[:, stream_index : stream_index + 1].copy())


def _concatenate_scores(scores: list[HeldOutScores]) -> HeldOutScores:
    return HeldOutScores(*map(np.concatenate, zip(*scores, strict=True)))
