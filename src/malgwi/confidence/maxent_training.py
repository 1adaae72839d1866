"""Training of a maximum-entropy classifier by L-BFGS."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from malgwi.confidence.features.schema import MONOTONICITY, ConfidenceFeatures, Indicators
from malgwi.confidence.maxent import MaxEnt
from malgwi.core.types import Doubles, Longs

KNOT_QUANTILES = (0.15, 0.5, 0.85)  # of each piecewise-linear feature
CLIP_QUANTILES = (0.002, 0.998)  # features are clipped here, except on a side that is known to lower the confidence
MIN_INDICATOR_COUNT = 4  # occurrences that an indicator needs to get weights
MIN_STD = 0.15  # keeps a nearly constant feature from getting a huge weight from a few examples
MAX_ITERATIONS = 150


class MaxEntDataset(NamedTuple):
    feature_matrix: Doubles  # (example_count, feature_count)
    labels: Longs  # (example_count,) class ids
    weights: Doubles  # (example_count,)
    indicators: Sequence[Indicators] = ()


class RidgePenalties(NamedTuple):
    """The precisions of Gaussian priors on the weights."""

    features: float = 10.0  # on weights scaled by the feature's standard deviation
    smoothness: float = 10.0  # likewise, on the difference between adjacent segments
    indicators: float = 3.0
    bias: float = 0.1


DEFAULT_RIDGE = RidgePenalties()


def fit_sign_constrained_weights(
    compute_loss: Callable[[Doubles], Any],
    signs: Doubles | Longs,
    max_magnitudes: Doubles | float = np.inf,
    *,
    origin: Doubles | float = 0.0,
    has_gradient: bool = True,
    options: dict[str, float] | None = None,
) -> Doubles:
    """Minimize a logistic model's loss by L-BFGS-B, starting from zeros. Shape (signs.size,).

    A parameter stays at or above `origin` where `signs` is positive, at or below it where negative, and within
    `max_magnitudes` of it. `compute_loss` returns (loss, gradient) if `has_gradient`, and otherwise the loss.
    """
    from scipy.optimize import Bounds, minimize

    lower = np.where(signs > 0, origin, origin - max_magnitudes).ravel()
    upper = np.where(signs < 0, origin, origin + max_magnitudes).ravel()
    initial, bounds = np.zeros(signs.size), Bounds(lower, upper)
    result = minimize(compute_loss, initial, jac=has_gradient, method="L-BFGS-B", bounds=bounds, options=options)
    return np.asarray(result.x)


def expand_features(
    initial: MaxEnt, feature_names: Sequence[str], feature_matrix: Doubles, knots: Sequence[float] = KNOT_QUANTILES
) -> MaxEnt:
    """A classifier equivalent to `initial`, with `feature_names` added, and they and its linear ones split at `knots`.

    The bounded segments of `initial` are kept as they are.
    """
    is_linear, initial_names = np.isinf(initial.segments).all(axis=1), np.array(initial.feature_names, str)
    linear_weights = dict(zip(initial_names[is_linear].tolist(), initial.weights[is_linear], strict=True))
    names, segments = list[str](), list[tuple[float, float]]()
    for name in dict.fromkeys((*linear_weights, *feature_names)):
        edges = np.unique(
            np.quantile(
                feature_matrix[:, ConfidenceFeatures._fields.index(name)],
                [CLIP_QUANTILES[0], *knots, CLIP_QUANTILES[1]],
            )
        ).tolist()
        if name in linear_weights:
            edges = [-np.inf, *edges[1:-1], np.inf]
        elif len(edges) > 1 and (direction := getattr(MONOTONICITY, name)):
            edges[0 if direction > 0 else -1] = -direction * np.inf
        names += [name] * (len(edges) - 1)
        segments += pairwise(edges)
    weights = np.array([linear_weights.get(name, (0.0, 0.0)) for name in names]).reshape(-1, 2)
    # Adjacent segments both include the knot between them, so the bias compensates.
    knot_offsets = [
        low if previous_name == name else 0
        for previous_name, name, (low, _) in zip(["", *names], names, segments, strict=False)
    ]
    return MaxEnt(
        (*names, *initial_names[~is_linear].tolist()),
        np.vstack([np.array(segments).reshape(-1, 2), initial.segments[~is_linear]]),
        np.vstack([weights, initial.weights[~is_linear]]),
        initial.bias - np.array(knot_offsets) @ weights,
    )


def fit_maxent(
    initial: MaxEnt, examples: MaxEntDataset, ridge: RidgePenalties = DEFAULT_RIDGE, *, monotonic: bool = True
) -> MaxEnt:
    """The MAP weights under Gaussian priors centered on `initial`. If `monotonic`, their signs follow MONOTONICITY."""
    from scipy.sparse import csr_array

    feature_matrix, labels, example_weights, example_indicators = examples
    counts = Counter(indicator for active in example_indicators for indicator in active)
    indicators = tuple(
        dict.fromkeys(
            (
                *initial.indicators,
                *sorted(indicator for indicator, count in counts.items() if count >= MIN_INDICATOR_COUNT),
            )
        )
    )
    indicator_ids = {indicator: index for index, indicator in enumerate(indicators)}
    nonzeros = [
        (row, indicator_ids[indicator])
        for row, active in enumerate(example_indicators)
        for indicator in active
        if indicator in indicator_ids
    ]
    indicator_matrix = csr_array(
        (np.ones(len(nonzeros)), np.array(nonzeros, int).reshape(-1, 2).T), (len(feature_matrix), len(indicators))
    )

    values = np.clip(feature_matrix[:, initial.columns], *initial.segments.T)
    mean, std = values.mean(axis=0), feature_matrix[:, initial.columns].std(axis=0).clip(MIN_STD)
    design = np.column_stack([(values - mean) / std, np.ones(len(feature_matrix))]).astype(np.float32)
    dense_count = design.shape[1]
    prior = np.vstack(
        [
            initial.weights * std[:, None],
            initial.bias + mean @ initial.weights,
            np.pad(initial.indicator_weights, ((0, len(indicators) - len(initial.indicators)), (0, 0))),
        ]
    )
    differences = np.diff(np.eye(dense_count)[:-1], axis=0)[np.diff(initial.columns) == 0]
    precision = ridge.smoothness * differences.T @ differences + np.diag(
        [*[ridge.features] * (dense_count - 1), ridge.bias]
    )
    targets = np.eye(3)[labels].T[1:]
    # Diagonal preconditioning by each weight's curvature converges several times faster.
    curvature = np.concatenate(
        [
            0.1 * example_weights @ design**2 + np.diag(precision),
            0.1 * example_weights @ indicator_matrix + ridge.indicators,
        ]
    )
    step_scale = curvature[:, None] ** -0.5

    def compute_loss(steps: Doubles) -> tuple[float, Doubles]:
        delta = steps.reshape(-1, 2) * step_scale
        weights = prior + delta
        logits = np.ascontiguousarray(
            (design @ weights[:dense_count].astype(np.float32) + indicator_matrix @ weights[dense_count:]).T
        )
        max_logit = np.maximum(logits.max(axis=0), 0)
        exp_logits = np.exp(logits - max_logit)
        normalizer = np.exp(-max_logit) + exp_logits.sum(axis=0)
        residuals = ((exp_logits / normalizer - targets) * example_weights).T
        prior_gradient = np.vstack([precision @ delta[:dense_count], ridge.indicators * delta[dense_count:]])
        gradient = np.vstack([design.T @ residuals.astype(np.float32), indicator_matrix.T @ residuals]) + prior_gradient
        cross_entropy = example_weights @ (max_logit + np.log(normalizer) - (logits * targets).sum(axis=0))
        return float(cross_entropy + (prior_gradient * delta).sum() / 2), (gradient * step_scale).ravel()

    direction = np.pad(monotonic * np.array(MONOTONICITY)[initial.columns], (0, 1 + len(indicators)))[:, None]
    signs = np.broadcast_to(-direction, prior.shape)  # the logits are those of the two error classes
    options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-6}
    steps = fit_sign_constrained_weights(compute_loss, signs, origin=-prior / step_scale, options=options)
    solution = prior + steps.reshape(-1, 2) * step_scale
    weights = solution[: dense_count - 1] / std[:, None]
    return MaxEnt(
        initial.feature_names,
        initial.segments,
        weights,
        solution[dense_count - 1] - mean @ weights,
        indicators,
        solution[dense_count:],
    )
