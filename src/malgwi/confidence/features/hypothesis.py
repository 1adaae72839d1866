"""The confidence features of one hypothesis: of each word, of the result and of each slot."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from malgwi.confidence.classes import CORRECT, OUT_OF_VOCABULARY, ClassPosteriors
from malgwi.confidence.features.schema import (
    MAX_PROBABILITY,
    ConfidenceFeatures,
    Indicators,
    compute_logit,
    stack_features,
)
from malgwi.core.types import Doubles


class SpanFeatures(NamedTuple):
    """The features of a whole result, or of one of its slots."""

    features: ConfidenceFeatures  # without those derived from the word classifier
    key_word_indices: Sequence[int]  # the words that carry its semantics, without duplicates


class HypothesisFeatures(NamedTuple):
    """All confidence features of one best hypothesis."""

    word_features: Doubles  # (word_count, feature_count), excluding GARBAGE
    indicators: list[Indicators]  # per word
    spans: list[SpanFeatures]  # the result, then each slot
    is_command: bool

    def with_speech_prob(self, speech_prob: float) -> HypothesisFeatures:
        """With `nonspeech_cost` set in every word and span."""
        cost, word_features = -math.log(max(speech_prob, 1 - MAX_PROBABILITY)), self.word_features.copy()
        word_features[:, ConfidenceFeatures._fields.index("nonspeech_cost")] = cost
        spans = [span._replace(features=span.features._replace(nonspeech_cost=cost)) for span in self.spans]
        return self._replace(word_features=word_features, spans=spans)

    def build_span_matrix(self, word_posteriors: Sequence[ClassPosteriors]) -> Doubles:
        """Shape (span_count, feature_count), including the features derived from `word_posteriors`."""
        frame_count_column = ConfidenceFeatures._fields.index("log_frame_count")
        in_vocabulary_sum = frame_count = 0.0
        for word_index, posteriors in enumerate(word_posteriors):
            length = math.exp(self.word_features.item(word_index, frame_count_column))
            in_vocabulary_sum = in_vocabulary_sum - compute_logit(posteriors[OUT_OF_VOCABULARY]) * length
            frame_count = frame_count + length
        rows, correct_probs = [], [posteriors[CORRECT] for posteriors in word_posteriors]
        for features, key_word_indices in self.spans:
            key_probs = [correct_probs[word_index] for word_index in key_word_indices]
            key_logit, other_count = compute_logit(math.prod(key_probs)), len(correct_probs) - len(key_probs)
            other_logit = (
                compute_logit((sum(correct_probs) - sum(key_probs)) / other_count) if other_count else key_logit
            )
            rows.append(
                features._replace(
                    key_words_logit=key_logit,
                    min_word_logit=compute_logit(min(key_probs)),
                    other_words_logit=other_logit,
                    in_vocabulary_logit=in_vocabulary_sum / frame_count,
                )
            )
        return stack_features(rows)
