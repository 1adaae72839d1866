"""The confidence model: maps confidence features to class posteriors."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from operator import mul
from pathlib import Path
from typing import Literal

import numpy as np

from malgwi.confidence.classes import CORRECT, MISRECOGNIZED, OUT_OF_VOCABULARY, ClassPosteriors
from malgwi.confidence.decision import Thresholds
from malgwi.confidence.features.hypothesis import HypothesisFeatures
from malgwi.confidence.features.likelihood import LikelihoodFeatures
from malgwi.confidence.features.schema import MIN_MISMATCH_SCORE, ConfidenceFeatures, compute_logit
from malgwi.confidence.maxent import MAX_LOGIT, UNTRAINED_CLASSIFIER, MaxEnt

type BaselineName = Literal["words", "phones", "discrete", "semicontinuous", "state_patterns", "published_patterns"]

BASELINES_FILE = Path(__file__).with_name("data") / "baselines.json"
PENALTIES_FILE = BASELINES_FILE.with_name("penalties.json")
RESULT_LOGIT_COLUMN = ConfidenceFeatures._fields.index("result_logit")


@dataclass(frozen=True)
class ConfidenceClassifiers:
    """The classifiers for one kind of search space: grammar or n-gram. Each takes the outputs of those before it."""

    word_classifier: MaxEnt
    span_classifier: MaxEnt  # of the result
    slot_classifier: MaxEnt | None = None  # None if slots use `span_classifier`

    def predict_posteriors(self, features: HypothesisFeatures) -> tuple[list[ClassPosteriors], list[ClassPosteriors]]:
        """The class posteriors of each word, and of each span. Training, calibration and recognition all use this."""
        word_posteriors = self.word_classifier.predict_posteriors(features.word_features, features.indicators).tolist()
        span_matrix = features.build_span_matrix(word_posteriors)
        span_posteriors = self.span_classifier.predict_posteriors(span_matrix).tolist()
        if self.slot_classifier and len(span_matrix) > 1:
            span_matrix[:, RESULT_LOGIT_COLUMN] = compute_logit(span_posteriors[0][CORRECT])
            span_posteriors[1:] = self.slot_classifier.predict_posteriors(span_matrix[1:]).tolist()
        if features.is_command:
            span_posteriors = [
                _cap_correct_posterior(posteriors, 1 / (1 + math.exp(-span.features.posterior_logit)))
                for posteriors, span in zip(span_posteriors, features.spans, strict=True)
            ]
        return word_posteriors, span_posteriors

    def add_default_penalties(self, mismatch_tolerance: float) -> ConfidenceClassifiers:
        """With the weights of PENALTIES_FILE, for features that these classifiers were not fitted on.

        `mismatch_tolerance` raises the mismatch score at which its penalty starts.
        """
        return ConfidenceClassifiers(
            _add_penalties(self.word_classifier, "word", mismatch_tolerance),
            _add_penalties(self.span_classifier, "span", mismatch_tolerance),
        )

    def add_final_penalties(self, groups: Sequence[str], mismatch_tolerance: float) -> ConfidenceClassifiers:
        """With the `groups` of PENALTIES_FILE: for non-speech, near misses, extra speech and critical competitors.

        They are added after a fit, which weighs every false acceptance equally and so underestimates their cost.
        """
        classifier = self.span_classifier
        for group in groups:
            classifier = _add_penalties(classifier, group, mismatch_tolerance)
        return replace(self, span_classifier=classifier)


def _cap_correct_posterior(posteriors: ClassPosteriors, nbest_posterior: float) -> ClassPosteriors:
    """A good acoustic fit cannot resolve a tie, as of homophones, so the excess goes to MISRECOGNIZED."""
    excess = max(0.0, posteriors[CORRECT] - nbest_posterior)
    return [posteriors[CORRECT] - excess, posteriors[MISRECOGNIZED] + excess, posteriors[OUT_OF_VOCABULARY]]


def _add_penalties(classifier: MaxEnt, group: str, mismatch_tolerance: float) -> MaxEnt:
    penalties = json.loads(PENALTIES_FILE.read_bytes())[group]
    names = [penalty["feature"] for penalty in penalties]
    segments = np.array([(penalty["from"], penalty.get("to", np.inf)) for penalty in penalties])
    segments[np.array(names) == "mismatch_score"] += mismatch_tolerance - MIN_MISMATCH_SCORE
    return classifier.add_segments(names, segments, np.array([penalty["weights"] for penalty in penalties]))


# A transcription is correct if every word is.
_ALL_WORDS_CORRECT = MaxEnt(("key_words_logit",), np.array([[-np.inf, np.inf]]), -np.ones((1, 2)), np.log([0.5, 0.5]))


@dataclass(frozen=True)
class ConfidenceModel:
    """`bias` and `weights` are a built-in logistic regression for whether the hypothesized words were spoken.

    Alignment uses that baseline alone. Recognition's classifiers take it as a feature, and are trained on the model's
    own errors.
    """

    bias: float
    weights: dict[str, float]  # for a subset of the fields of LikelihoodFeatures
    fitted_on: str
    thresholds: Thresholds = field(default_factory=Thresholds)
    command_classifiers: ConfidenceClassifiers | None = None  # for grammars
    sentence_classifiers: ConfidenceClassifiers | None = None  # for n-grams
    pos_tags: tuple[str, ...] = ()  # "token tag" for the tokens of the training text
    expects_speech: bool = True  # False if trained on non-speech, such as whistles or claps
    mismatch_tolerance: float = 0.0  # shifts the default penalty of `mismatch_score`

    @cached_property
    def token_to_tag(self) -> dict[str, str]:
        return {token: tag for token, _, tag in (entry.rpartition(" ") for entry in self.pos_tags)}

    @cached_property
    def _weight_vector(self) -> list[float]:
        return [self.weights.get(name, 0.0) for name in LikelihoodFeatures._fields]

    def get_classifiers(self, for_commands: bool) -> ConfidenceClassifiers:
        fitted = self.command_classifiers if for_commands else self.sentence_classifiers
        return fitted or build_untrained_classifiers(for_commands, self.mismatch_tolerance)

    def compute_baseline_logit(self, likelihood_features: LikelihoodFeatures) -> float:
        return max(-MAX_LOGIT, self.bias + float(sum(map(mul, self._weight_vector, likelihood_features, strict=True))))

    def compute_probability(self, likelihood_features: LikelihoodFeatures) -> float:
        return 1 / (1 + math.exp(-self.compute_baseline_logit(likelihood_features)))


@cache
def build_untrained_classifiers(for_commands: bool, mismatch_tolerance: float) -> ConfidenceClassifiers:
    """The lattice posterior times the baseline probability, with the default penalties. Training starts from these."""
    classifiers = ConfidenceClassifiers(
        UNTRAINED_CLASSIFIER, UNTRAINED_CLASSIFIER if for_commands else _ALL_WORDS_CORRECT
    )
    return classifiers.add_default_penalties(mismatch_tolerance)


@cache
def load_baseline(name: BaselineName) -> ConfidenceModel:
    """The built-in confidence model of one kind of acoustic model, without classifiers.

    scripts/fit_confidence.py and scripts/fit_codebook_confidence.py write BASELINES_FILE.
    """
    return ConfidenceModel(**json.loads(BASELINES_FILE.read_bytes())[name])
