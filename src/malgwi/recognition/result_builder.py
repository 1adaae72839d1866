"""Builds a result from a lattice: words, alternatives, confidence and the decision."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from malgwi.audio.io import Audio
from malgwi.confidence.classes import CORRECT, MISRECOGNIZED, OUT_OF_VOCABULARY, ClassPosteriors
from malgwi.confidence.decision import Decision, Reason, SignalQuality, Thresholds, detect_signal_fault
from malgwi.confidence.features.competitors import ScoredEdit
from malgwi.confidence.features.extractor import ConfidenceFeatureExtractor
from malgwi.confidence.features.hypothesis import HypothesisFeatures
from malgwi.confidence.features.nbest_posterior import (
    POSTERIOR_NBEST_SIZE,
    compute_nbest_confidences,
    compute_nbest_posteriors,
    is_equivalent,
)
from malgwi.core.types import Seconds
from malgwi.decoder.decoded_utterance import DecodedUtterance
from malgwi.decoder.lattice import Lattice
from malgwi.decoder.nbest import Hypothesis
from malgwi.decoder.surface_words import SurfaceWord, merge_surface_words, widen_wildcards
from malgwi.grammar import SemanticParse
from malgwi.graph.word_graph import GARBAGE
from malgwi.recognition.doubt import describe_doubt
from malgwi.recognition.online_decoder import Decoder
from malgwi.recognition.result import Alternative, Result, Word, frame_to_seconds
from malgwi.recognition.search_space import SearchSpace
from malgwi.recognition.speech_verifier import SpeechVerifier
from malgwi.text.tokens import join_tokens

NO_SPEECH = Result("reject", 0.0, "no_speech")
MIN_WILDCARD_FRAMES = 20  # of speech; fewer may be the end of the word before it
MAX_PATHS_PER_TEXT = 20  # different token sequences can have the same text; this bounds the n-best search


class ResultBuilder:
    """Builds results from the lattices of one decoder. Thread-safe."""

    def __init__(
        self,
        search_space: SearchSpace,
        decoder: Decoder,
        thresholds: Thresholds,
        nbest: int,
        *,
        keep_features: bool = False,
    ) -> None:
        self.search_space, self.thresholds, self.nbest = search_space, thresholds, nbest
        self._keep_features = keep_features
        model, grammar = decoder.model, search_space.grammar
        self._has_slots, is_command = grammar is not None and grammar.has_slots, grammar is not None
        self._feature_extractor = ConfidenceFeatureExtractor(
            model, decoder.search, decoder.word_graph.words, is_command=is_command
        )
        self._classifiers = model.confidence_model.get_classifiers(for_commands=is_command)
        self._speech_verifier = SpeechVerifier(model, is_command=is_command)

    def build_result(self, decoded: DecodedUtterance | None, audio: Audio, offset: Seconds) -> Result:
        """`audio` starts at the first frame of `decoded`, and at `offset` on the clock of the result."""
        if decoded is None:
            return NO_SPEECH
        grammar, tokens = self.search_space.grammar, self.search_space.graph.words
        nbest = list(islice(self._iter_hypotheses(decoded), max(self.nbest, POSTERIOR_NBEST_SIZE if grammar else 2)))
        spans = decoded.lattice.get_word_spans(nbest[0].path)
        surface_words = merge_surface_words(spans, tokens, self.search_space.first_skip_label)
        if not (printed_words := [word for word in surface_words if word.kind != "skip"]):
            return NO_SPEECH
        nbest_posteriors = compute_nbest_posteriors(nbest, printed_words, tokens, self._has_slots)
        if any(word.kind == "word" for word in printed_words):
            signal_quality = SignalQuality.from_samples(audio.samples, audio.rate)
            features, edits = self._feature_extractor.extract_features(
                decoded, nbest[0].path, surface_words, nbest_posteriors, signal_quality, audio
            )
            features, word_posteriors, span_posteriors = self._classify(
                features, surface_words, decoded, audio, signal_quality
            )
        else:  # a wildcard matches anything, so only the n-best posterior applies
            features, edits, word_posteriors = None, list[ScoredEdit](), []
            span_posteriors = [(span.posterior, 1 - span.posterior, 0.0) for span in nbest_posteriors]
        if edits:
            nbest[0] = nbest[0].with_scores(competitor_llr=max(edit.llr for edit in edits))
        words = _build_words(decoded.lattice, printed_words, iter(word_posteriors), offset)
        result = self._assemble_result(nbest, words, span_posteriors)
        if result.reason:
            competitor = next(
                (other.text for other in nbest if not is_equivalent(nbest[0], other, self._has_slots)), None
            )
            doubt = describe_doubt(edits, words, competitor, offset) if grammar else None
            result = replace(
                result, reason=detect_signal_fault(audio.samples, audio.rate) or result.reason, doubt=doubt
            )
        return replace(result, case=features) if self._keep_features else result

    def labels_to_tokens(self, labels: Sequence[int]) -> list[str]:
        """The tokens of `labels`, without skip words, and with consecutive GARBAGE collapsed to one."""
        tokens = [
            self.search_space.graph.words[label] for label in labels if label < self.search_space.first_skip_label
        ]
        return [
            token for index, token in enumerate(tokens) if token != GARBAGE or tokens[index - 1 : index] != [GARBAGE]
        ]

    def _classify(
        self,
        features: HypothesisFeatures,
        surface_words: list[SurfaceWord],
        decoded: DecodedUtterance,
        audio: Audio,
        signal_quality: SignalQuality,
    ) -> tuple[HypothesisFeatures, list[ClassPosteriors], list[ClassPosteriors]]:
        """The complete features, and the posteriors of words and spans. The VAD runs only if the rest is plausible."""
        word_posteriors, span_posteriors = self._classifiers.predict_posteriors(features)
        max_confidence = max(posteriors[CORRECT] for posteriors in (span_posteriors[0], *word_posteriors))
        speech_prob = self._speech_verifier.compute_speech_prob(
            len(word_posteriors), max_confidence, audio, signal_quality, decoded.frames
        )
        for word in widen_wildcards(surface_words, len(decoded.frames)):
            if word.kind == "wildcard":
                speech_frames = int(decoded.reference_scores.is_speech[word.start : word.end].sum())
                speech_prob = min(speech_prob, speech_frames / MIN_WILDCARD_FRAMES)
        if speech_prob == 1:
            return features, word_posteriors, span_posteriors
        features = features.with_speech_prob(speech_prob)
        return features, *self._classifiers.predict_posteriors(features)

    def _assemble_result(
        self, nbest: list[Hypothesis], words: tuple[Word, ...], span_posteriors: list[ClassPosteriors]
    ) -> Result:
        best, (result_posteriors, *slot_posteriors) = nbest[0], span_posteriors
        decision, reason = self._make_decision(result_posteriors, words)
        confidences = compute_nbest_confidences(nbest, result_posteriors, self._has_slots)
        alternatives = tuple(
            Alternative(hypothesis.text, round(confidence, 4), **vars(hypothesis.parse))
            for hypothesis, confidence in zip(nbest[: self.nbest], confidences, strict=False)
        )
        slot_confidences = {
            name: round(posteriors[CORRECT], 4)
            for name, posteriors in zip(best.parse.slots, slot_posteriors, strict=True)
        }
        include_text = decision == "accept" or (decision == "confirm" and not self.search_space.grammar)
        return Result(
            decision,
            alternatives[0].confidence,
            reason,
            **({"text": best.text, **vars(best.parse)} if include_text else {}),
            words=words,
            alternatives=alternatives,
            slot_confidences=slot_confidences,
            hypotheses=tuple(nbest[: self.nbest]),
        )

    def _make_decision(self, posteriors: ClassPosteriors, words: tuple[Word, ...]) -> tuple[Decision, Reason | None]:
        """The decision and its reason. A transcription is rejected only if every word is under the reject threshold."""
        decision = self.thresholds.make_decision(round(posteriors[CORRECT], 4))
        if decision == "accept":
            return decision, None
        if self.search_space.grammar:
            is_out_of_vocabulary = posteriors[OUT_OF_VOCABULARY] > posteriors[MISRECOGNIZED]
            return decision, "out_of_vocabulary" if is_out_of_vocabulary else "ambiguous"
        if max(word.confidence for word in words) < self.thresholds.reject:
            return "reject", "out_of_vocabulary"
        return "confirm", "ambiguous"

    def _iter_hypotheses(self, decoded: DecodedUtterance) -> Iterator[Hypothesis]:
        grammar, seen_texts = self.search_space.grammar, set()
        # Commands are scored by sentence error, so use the MAP path; transcriptions by word error, so use the MBR path.
        paths = chain(() if grammar else [decoded.lattice.find_mbr_path()], decoded.lattice.iterate_nbest())
        for path in islice(paths, MAX_PATHS_PER_TEXT * max(self.nbest, POSTERIOR_NBEST_SIZE)):
            tokens = self.labels_to_tokens(path.words)
            text = grammar.format_text(tokens) if grammar else join_tokens(tokens)
            if text not in seen_texts:
                seen_texts.add(text)
                parse = grammar.interpret(tokens) if grammar else SemanticParse()
                yield Hypothesis(tuple(tokens), text, parse, path, {"search": -path.relative_cost})


def _build_words(
    lattice: Lattice, surface_words: list[SurfaceWord], posteriors: Iterator[ClassPosteriors], offset: Seconds
) -> tuple[Word, ...]:
    """`posteriors` has no entry for a wildcard, whose confidence is its lattice posterior."""
    words = []
    for text, spans, kind in surface_words:
        posterior = min(map(lattice.compute_word_posterior, spans))
        confidence = posterior if kind == "wildcard" else next(posteriors)[CORRECT]
        acoustic, lm_log_prob = sum(span.acoustic_score for span in spans), sum(span.language_score for span in spans)
        times = frame_to_seconds(spans[0].start, offset), frame_to_seconds(spans[-1].end, offset)
        scores = round(confidence, 4), round(posterior, 4), round(acoustic, 2), round(lm_log_prob, 3)
        words.append(Word(text, *times, *scores))
    return tuple(words)
