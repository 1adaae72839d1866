"""Normalization and activation functions for network inference."""

import numpy as np

from malgwi.core.types import Floats, Ints
from malgwi.numerics.jit import fast_exp, inlined, kernel

EPSILON = np.float32(1e-5)


def apply_layer_norm(frames: Floats) -> Floats:
    """Layer normalization without gain or bias."""
    return splice_normalized(frames, np.zeros(1, np.int32), len(frames))


def splice_normalized(frames: Floats, taps: Ints, row_count: int) -> Floats:
    """(row_count, taps * dim): row t concatenates the layer-normalized frames t + tap."""
    rows = np.empty((row_count, len(taps), frames.shape[1]), np.float32)
    _normalize_and_splice(frames, taps, rows)
    return rows.reshape(row_count, len(taps) * frames.shape[1])


@kernel
def _normalize_and_splice(frames: Floats, taps: Ints, rows: Floats) -> None:
    for t in range(len(frames)):
        frame = frames[t]
        mean, scale = _compute_mean_and_scale(frame)
        for tap_index in range(len(taps)):
            if 0 <= t - taps[tap_index] < len(rows):
                row = rows[t - taps[tap_index], tap_index]
                for i in range(len(frame)):
                    row[i] = (frame[i] - mean) * scale


@inlined
def _compute_mean_and_scale(frame: Floats) -> tuple[np.float32, np.float32]:
    total = sum_of_squares = np.float32(0)
    for i in range(len(frame)):
        total += frame[i]
    mean = total / np.float32(len(frame))
    for i in range(len(frame)):
        sum_of_squares += (frame[i] - mean) * (frame[i] - mean)
    return mean, np.float32(1) / np.sqrt(sum_of_squares / np.float32(len(frame)) + EPSILON)


@kernel
def add_relu(rows: Floats, bias: Floats) -> None:
    for row in rows:
        for i in range(len(bias)):
            row[i] = max(row[i] + bias[i], np.float32(0))


@kernel
def add_gelu(rows: Floats, bias: Floats) -> None:
    """The exact GELU, with the error function of Abramowitz and Stegun, 7.1.26."""
    for row in rows:
        for i in range(len(bias)):
            x = row[i] + bias[i]
            t = np.float32(1) / (np.float32(1) + np.float32(0.231641888) * abs(x))
            series = np.float32(0.5307027145) * t - np.float32(0.7265760135)
            series = (series * t + np.float32(0.7107068705)) * t - np.float32(0.142248368)
            tail = (series * t + np.float32(0.127414796)) * t * fast_exp(np.float32(-0.5) * x * x)
            row[i] = max(x, np.float32(0)) - abs(x) * tail


@kernel
def exponentiate_rows(rows: Floats, row_maxima: Floats, row_sums: Floats) -> None:
    """Replace each row with its softmax numerators, exp(row - row_max), and write their sums to `row_sums`."""
    for t in range(len(rows)):
        row, row_max, total = rows[t], row_maxima[t], np.float32(0)
        for i in range(len(row)):
            row[i] = fast_exp(row[i] - row_max)
            total += row[i]
        row_sums[t] = total


def compute_softmax(logits: Floats) -> Floats:
    """Softmax over the last axis."""
    numerators, _, row_sums = _exponentiate_logits(logits)
    return (numerators / row_sums[:, None]).reshape(logits.shape)


def compute_log_softmax(logits: Floats) -> Floats:
    """Log softmax of (rows, classes)."""
    _, row_maxima, row_sums = _exponentiate_logits(logits)
    log_probs: Floats = logits - (row_maxima + np.log(row_sums))[:, None]
    return log_probs


def _exponentiate_logits(logits: Floats) -> tuple[Floats, Floats, Floats]:
    rows = logits.reshape(-1, logits.shape[-1]).copy()
    row_maxima, row_sums = rows.max(axis=1), np.empty(len(rows), np.float32)
    exponentiate_rows(rows, row_maxima, row_sums)
    return rows, row_maxima, row_sums
