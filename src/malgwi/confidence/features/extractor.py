"""Extracts the confidence features of the best hypothesis."""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.model import AcousticModel
from malgwi.audio.io import Audio
from malgwi.confidence.decision import SignalQuality
from malgwi.confidence.features.competitors import ScoredEdit, pool_edit_features
from malgwi.confidence.features.gop import GOP_FEATURE_NAMES, GopScorer
from malgwi.confidence.features.hypothesis import HypothesisFeatures, SpanFeatures
from malgwi.confidence.features.levels import Background
from malgwi.confidence.features.likelihood import LikelihoodFeatures, compute_likelihood_features
from malgwi.confidence.features.nbest_posterior import NbestPosterior
from malgwi.confidence.features.phone_confusion import PhoneConfusionScorer
from malgwi.confidence.features.schema import (
    MAX_PROBABILITY,
    MIN_MISMATCH_SCORE,
    ConfidenceFeatures,
    Indicators,
    compute_logit,
    stack_features,
)
from malgwi.confidence.features.verifier import CommandVerifier
from malgwi.confidence.features.word_centroids import WordCentroids, distance_to_mismatch
from malgwi.core.types import Floats
from malgwi.decoder.beam_search import BeamSearch
from malgwi.decoder.decoded_utterance import DecodedUtterance
from malgwi.decoder.lattice import LatticePath
from malgwi.decoder.state_alignment import StateAligner
from malgwi.decoder.surface_words import SurfaceWord, widen_wildcards
from malgwi.text.pos_tags import get_pos_tag
from malgwi.text.pronouncer import Pronouncer

MAX_MARGIN = 6.0  # in graph weight units; every lattice beam is at least this wide, whatever `nbest` is
# In graph weight units. A phone edit of a wildcard's neighbor gains about this much by taking the wildcard's frames.
WILDCARD_LLR_ALLOWANCE = 5.5


class Baseline(Protocol):
    """What feature extraction needs from a ConfidenceModel."""

    @property
    def token_to_tag(self) -> dict[str, str]: ...

    def compute_baseline_logit(self, likelihood_features: LikelihoodFeatures) -> float: ...


class ScoredModel(Protocol):
    """What feature extraction needs from a Model."""

    @property
    def acoustic(self) -> AcousticModel: ...
    @property
    def confidence_model(self) -> Baseline: ...
    @property
    def pronouncer(self) -> Pronouncer | None: ...
    @property
    def monophones(self) -> Gaussians | None: ...
    @property
    def word_centroids(self) -> WordCentroids | None: ...


# The recognizers of one model share these.
_GOP_SCORERS: WeakKeyDictionary[ScoredModel, GopScorer] = WeakKeyDictionary()
_VERIFIERS: WeakKeyDictionary[ScoredModel, CommandVerifier] = WeakKeyDictionary()


class ConfidenceFeatureExtractor:
    """Extracts confidence features for one decoder. Thread-safe."""

    def __init__(self, model: ScoredModel, search: BeamSearch, tokens: Sequence[str], *, is_command: bool) -> None:
        self._model, self._tokens, self._is_command = model, tokens, is_command
        self._state_aligner, self._gop_scorer = StateAligner(search), _get_gop_scorer(model)
        self._confusion_scorer, self._verifier = None, None
        if is_command and model.pronouncer:
            arguments = model.acoustic, self._gop_scorer.pdf_to_state, model.pronouncer, search.settings.language_weight
            if model not in _VERIFIERS:
                _VERIFIERS[model] = CommandVerifier(*arguments)
            self._confusion_scorer, self._verifier = PhoneConfusionScorer(*arguments), _VERIFIERS[model]

    def extract_features(
        self,
        decoded: DecodedUtterance,
        path: LatticePath,
        surface_words: list[SurfaceWord],
        nbest_posteriors: list[NbestPosterior],
        signal_quality: SignalQuality,
        audio: Audio,
    ) -> tuple[HypothesisFeatures, list[ScoredEdit]]:
        """The features, and the edits of the competitor search. `audio` starts at the first frame of `decoded`.

        Some of `surface_words` must be of the kind "word". Only those get features, and count in key word indices.
        """
        confidence_model, lattice = self._model.confidence_model, decoded.lattice
        words = [word for word in surface_words if word.kind == "word"]
        background = None
        if self._verifier:
            background = Background.from_audio(audio, decoded.reference_scores.is_speech, surface_words)
        gop_features, gap_llr, edits = self._score_blocks(
            decoded, path, widen_wildcards(surface_words, len(decoded.frames)), background
        )
        likelihoods = [
            compute_likelihood_features(word.spans, decoded.reference_scores, False, decoded.pattern_distance)
            for word in words
        ]
        lattice_stats = [min([lattice.compute_word_stats(span, MAX_MARGIN) for span in word.spans]) for word in words]
        all_spans = [span for word in surface_words if word.kind != "wildcard" for span in word.spans]
        has_no_garbage = all(word.kind != "wildcard" for word in surface_words)
        utterance_features = compute_likelihood_features(
            all_spans,
            background.mask_scores(decoded.reference_scores) if background else decoded.reference_scores,
            has_no_garbage,
            decoded.pattern_distance,
        )
        utterance_posterior = sum([stats.posterior for stats in lattice_stats]) / len(words)
        rows, last_index = [], len(words) - 1
        for index, (word, likelihood, stats) in enumerate(zip(words, likelihoods, lattice_stats, strict=True)):
            spans, start, end = word.spans, word.start, word.end
            previous_span = words[index - 1].spans[-1] if index else None
            next_span = words[index + 1].spans[0] if index < last_index else None
            # A word at an edge uses its one neighbor, and a single word itself.
            left = index - 1 if previous_span else min(1, last_index)
            right = index + 1 if next_span else left
            acoustic_score = lm_log_prob = 0.0
            for span in spans:
                acoustic_score += span.acoustic_score
                lm_log_prob += span.language_score
            total_score = acoustic_score + lattice.language_weight * (lm_log_prob - lattice.word_penalty * len(spans))
            pause_count = (not previous_span or previous_span.end < start) + (not next_span or next_span.start > end)
            likelihood_values = likelihood._asdict() | {
                "unaligned_speech_fraction": utterance_features.unaligned_speech_fraction,
                "unaligned_speech": utterance_features.unaligned_speech,
            }
            row = ConfidenceFeatures(
                posterior_logit=compute_logit(stats.posterior),
                baseline_logit=_add_log_posterior(confidence_model.compute_baseline_logit(likelihood), stats.posterior),
                **likelihood_values,
                **gop_features[index],
                frame_posterior_logit=compute_logit(stats.mean_posterior),
                margin=stats.margin,
                log_lattice_density=math.log1p(stats.density),
                acoustic_score=acoustic_score / (end - start),
                lm_log_prob=lm_log_prob,
                total_score=total_score / (end - start),
                log_frame_count=math.log(end - start),
                neighbor_posterior_logit=compute_logit(
                    min(lattice_stats[left].posterior, lattice_stats[right].posterior)
                ),
                neighbor_gop_cost=max(likelihoods[left].gop_cost, likelihoods[right].gop_cost),
                next_lm_log_prob=next_span.language_score if next_span else 0.0,
                adjacent_pause_count=pause_count,
                utterance_posterior=utterance_posterior,
                utterance_gop_cost=utterance_features.gop_cost,
                utterance_llr=utterance_features.background_llr,
                gap_speech_llr=math.log1p(gap_llr),
                snr_deficit_db=signal_quality.snr_deficit_db,
                level_deficit_db=signal_quality.level_deficit_db,
                pattern_missing=float(not decoded.pattern_distance),
                word_level_deficit_db=max(0.0, -float(background.levels[start:end].max())) if background else 0.0,
                **pool_edit_features(edit for edit in edits if word in edit.affected_words),
            )
            rows.append(row)
        if mismatch_scores := self._compute_mismatch_scores(rows):
            rows = [
                row._replace(mismatch_score=max(0.0, score - MIN_MISMATCH_SCORE))
                for row, score in zip(rows, mismatch_scores, strict=True)
            ]
        baseline_logit, span_features = confidence_model.compute_baseline_logit(utterance_features), []
        for index, nbest_posterior in enumerate(nbest_posteriors):
            features = _build_span_features(
                baseline_logit, utterance_features, nbest_posterior, rows, is_slot=index > 0
            )
            span_features.append(
                _add_verification_features(features, words, rows, edits) if self._is_command else features
            )
        indicators = self._build_indicators(words)
        return HypothesisFeatures(stack_features(rows), indicators, span_features, self._is_command), edits

    def _compute_mismatch_scores(self, words: list[ConfidenceFeatures]) -> Sequence[float]:
        if self._model.word_centroids:
            return [distance_to_mismatch(word.centroid_cosine_distance) for word in words]
        return self._confusion_scorer.compute_mismatch_scores(words) if self._confusion_scorer else ()

    def _score_blocks(
        self,
        decoded: DecodedUtterance,
        path: LatticePath,
        surface_words: list[SurfaceWord],
        background: Background | None,
    ) -> tuple[list[dict[str, float]], float, list[ScoredEdit]]:
        """What needs the frame scores: GOP features of each word, the largest speech LLR in a gap, and the edits."""
        gop_rows, gap_llr, edits = list[dict[str, float]](), 0.0, list[ScoredEdit]()
        gap_scores = background.mask_scores(decoded.reference_scores) if background else decoded.reference_scores
        for start, scores, words in _iter_score_blocks(decoded, surface_words):
            frames, reference_scores = slice(start, start + len(scores)), decoded.reference_scores
            alignment = self._state_aligner.align_path(decoded.lattice, path, scores, start)
            bounds = np.array([(word.start - start, word.end - start) for word in words], np.int32)
            block_features, block_gap_llr = self._gop_scorer.compute_features(
                decoded.frames[frames], scores, gap_scores.best[frames], alignment, bounds, self._confusion_scorer
            )
            for index, word in enumerate(words):
                if word.kind == "wildcard":
                    block_features["phone_edit_llr"][max(index - 1, 0) : index + 2] -= WILDCARD_LLR_ALLOWANCE
            for word, row in zip(words, block_features.tolist(), strict=True):
                if word.kind == "word":
                    gop_rows.append(dict(zip(GOP_FEATURE_NAMES, row, strict=True)))
            gap_llr = max(gap_llr, block_gap_llr)
            if self._verifier and background:
                edits += self._verifier.find_edits(words, start, scores, alignment, reference_scores.best, background)
        return gop_rows, gap_llr, edits

    def _build_indicators(self, words: list[SurfaceWord]) -> list[Indicators]:
        """Indicators for each word, its tag and its neighbors' tags.

        A phone-based model gets none for a grammar, whose words are unseen in training.
        """
        pronouncer, token_to_tag = self._model.pronouncer, self._model.confidence_model.token_to_tag
        if pronouncer is None:
            return [(f"word {word.text.casefold()}",) for word in words]
        if self._is_command:
            return [()] * len(words)
        first_tags, last_tags = (
            [
                get_pos_tag(self._tokens[word.spans[span_index].label], pronouncer.language, token_to_tag)
                for word in words
            ]
            for span_index in (0, -1)
        )
        return [
            (f"word {word.text.casefold()}", f"tag {tag}", f"after {previous_tag}", f"before {next_tag}")
            + (f"ending {final_tag}",) * (len(word.spans) > 1)
            for word, tag, final_tag, previous_tag, next_tag in zip(
                words, first_tags, last_tags, ["", *last_tags], [*first_tags[1:], ""], strict=False
            )
        ]


def _get_gop_scorer(model: ScoredModel) -> GopScorer:
    """The model's GopScorer, cached so that its recognizers share it."""
    if model not in _GOP_SCORERS:
        _GOP_SCORERS[model] = GopScorer(model.acoustic, model.monophones, model.word_centroids)
    return _GOP_SCORERS[model]


def _iter_score_blocks(
    decoded: DecodedUtterance, surface_words: list[SurfaceWord]
) -> Iterator[tuple[int, Floats, list[SurfaceWord]]]:
    """Yields (start frame, pdf scores, words) for blocks of frames.

    If the scores were not cached, each word is rescored as one block.
    """
    if decoded.scores is not None:
        yield 0, decoded.scores, surface_words
        return
    start = 0
    for word in surface_words:
        end = len(decoded.frames) if word is surface_words[-1] else word.spans[-1].end
        yield start, decoded.emissions.score_frames(decoded.frames[start:end]), [word]
        start = end


def _build_span_features(
    baseline_logit: float,
    utterance_features: LikelihoodFeatures,
    nbest_posterior: NbestPosterior,
    words: list[ConfidenceFeatures],
    is_slot: bool,
) -> SpanFeatures:
    max_gop_cost = max_sqrt_cost = max_competitor_llr = -math.inf
    for word_index in nbest_posterior.key_word_indices:
        word = words[word_index]
        max_gop_cost = max(max_gop_cost, word.max_phone_gop_cost)
        max_sqrt_cost = max(max_sqrt_cost, word.max_phone_sqrt_cost)
        max_competitor_llr = max(max_competitor_llr, word.max_competitor_llr)
    agreement = frame_count = 0.0
    for word in words:
        agreement, frame_count = agreement + word.frame_agreement, frame_count + math.exp(word.log_frame_count)
    features = ConfidenceFeatures(
        posterior_logit=compute_logit(nbest_posterior.posterior),
        baseline_logit=_add_log_posterior(baseline_logit, nbest_posterior.posterior),
        **utterance_features._asdict(),
        max_phone_gop_cost=max_gop_cost,
        max_phone_sqrt_cost=max_sqrt_cost,
        max_competitor_llr=max_competitor_llr,
        frame_agreement=agreement / len(words),
        margin=min(nbest_posterior.margin, MAX_MARGIN),
        log_frame_count=math.log(frame_count),
        gap_speech_llr=words[0].gap_speech_llr,
        snr_deficit_db=words[0].snr_deficit_db,
        level_deficit_db=words[0].level_deficit_db,
        log_key_word_count=math.log(len(nbest_posterior.key_word_indices)),
        is_slot=is_slot,
    )
    return SpanFeatures(features, nbest_posterior.key_word_indices)


def _add_verification_features(
    span: SpanFeatures, words: list[SurfaceWord], rows: list[ConfidenceFeatures], edits: list[ScoredEdit]
) -> SpanFeatures:
    """A result is affected by every word and edit, and a slot by those at its own words."""
    key_words = [words[index] for index in span.key_word_indices]
    key_rows = [rows[index] for index in span.key_word_indices]
    if span.features.is_slot:
        rows, edits = key_rows, [edit for edit in edits if any(word in key_words for word in edit.affected_words)]
    key_edits = (
        edit
        for edit in edits
        if edit.competitors is not None and any(word in key_words for word in edit.replaced_words)
    )
    features = span.features._replace(
        nbest_ambiguity=max(0.0, 1 - span.features.posterior_logit),
        mismatch_score=max(row.mismatch_score for row in rows),
        word_level_deficit_db=max(row.word_level_deficit_db for row in key_rows),
        key_edit_llr=max((edit.relative_llr for edit in key_edits), default=0.0),
        **pool_edit_features(edits),
    )
    return span._replace(features=features)


def _add_log_posterior(logit: float, posterior: float) -> float:
    return logit + math.log(max(posterior, 1 - MAX_PROBABILITY))
