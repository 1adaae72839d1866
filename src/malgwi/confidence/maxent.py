"""A maximum-entropy classifier: p(y | x) ∝ exp(Σ λ f(x, y)), for three classes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from malgwi.confidence.features.schema import ConfidenceFeatures, Indicators
from malgwi.core.types import Doubles, Ints
from malgwi.numerics.jit import kernel

MAX_LOGIT = 30.0


@dataclass(frozen=True)
class MaxEnt:
    """Each input is one feature clipped to a segment of its range; a feature's segments sum to a piecewise-linear
    function.

    The weights give the logits of MISRECOGNIZED and of OUT_OF_VOCABULARY against CORRECT.
    """

    feature_names: tuple[str, ...]  # per segment, a field of ConfidenceFeatures
    segments: Doubles  # (segment_count, 2) lower and upper bounds
    weights: Doubles  # (segment_count, 2)
    bias: Doubles  # (2,)
    indicators: tuple[str, ...] = ()
    indicator_weights: Doubles = field(default_factory=lambda: np.zeros((0, 2)))

    @property
    def is_untrained(self) -> bool:
        """True if some segment is unbounded on both sides, which never holds after training."""
        return bool(np.isinf(self.segments).all(axis=1).any())

    def add_segments(self, feature_names: Sequence[str], segments: Doubles, weights: Doubles) -> MaxEnt:
        """The new segments add nothing to the logits at or below their lower bounds."""
        return replace(
            self,
            feature_names=(*self.feature_names, *feature_names),
            segments=np.vstack([self.segments, segments]),
            weights=np.vstack([self.weights, weights]),
            bias=self.bias - segments[:, 0] @ weights,
        )

    @cached_property
    def columns(self) -> Ints:
        return np.array([ConfidenceFeatures._fields.index(name) for name in self.feature_names], np.int32)

    @cached_property
    def indicator_ids(self) -> dict[str, int]:
        return {indicator: index for index, indicator in enumerate(self.indicators)}

    def predict_posteriors(self, feature_matrix: Doubles, indicators: Sequence[Indicators] = ()) -> Doubles:
        """Shape (example_count, 3), from one row of ConfidenceFeatures per example."""
        posteriors = np.zeros((len(feature_matrix), 3))
        if self.indicators:
            for row, active in enumerate(indicators):
                for indicator in active:
                    if (indicator_id := self.indicator_ids.get(indicator)) is not None:
                        posteriors[row, 1:] += self.indicator_weights[indicator_id]
        _compute_posteriors(feature_matrix, self.columns, self.segments, self.weights, self.bias, posteriors)
        return posteriors


# Without training, P(correct) is the lattice posterior times the baseline probability that the words were spoken.
UNTRAINED_CLASSIFIER = MaxEnt(
    ("posterior_logit", "baseline_logit"), np.tile([-np.inf, np.inf], (2, 1)), -np.eye(2), np.zeros(2)
)


@kernel
def _compute_posteriors(
    feature_matrix: Doubles, columns: Ints, segments: Doubles, weights: Doubles, bias: Doubles, out: Doubles
) -> None:
    """Writes the posteriors to `out`, whose columns 1 and 2 hold the indicators' logits on entry."""
    for row in range(len(feature_matrix)):
        misrecognized, out_of_vocabulary = bias[0] + out[row, 1], bias[1] + out[row, 2]
        for segment in range(len(columns)):
            value = min(max(feature_matrix[row, columns[segment]], segments[segment, 0]), segments[segment, 1])
            misrecognized += weights[segment, 0] * value
            out_of_vocabulary += weights[segment, 1] * value
        shift = max(0.0, max(misrecognized, out_of_vocabulary) - MAX_LOGIT)
        misrecognized, out_of_vocabulary = np.exp(misrecognized - shift), np.exp(out_of_vocabulary - shift)
        total = 1 + misrecognized + out_of_vocabulary
        out[row, 0], out[row, 1], out[row, 2] = 1 / total, misrecognized / total, out_of_vocabulary / total
