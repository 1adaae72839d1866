"""Features of an aligned keyword candidate. For a whole-word model, a "phone" is three consecutive states."""

import numpy as np

from malgwi.core.types import Doubles, Ints
from malgwi.kws.fillers import FillerRelativeScores
from malgwi.kws.keyword_graph import NO_PHONE
from malgwi.numerics.jit import inlined

KWS_FEATURE_NAMES = (
    "bias",
    "log_phone_count",  # log of the phone count
    "sqrt_llr",  # square root of the LLR against the fillers
    "background_llr",  # per-frame LLR against the background pdf
    "phone_llr_sum",  # that LLR summed over the phones, divided by the square root of the phone count
    "mean_gop_cost",  # GOP cost: per-frame log likelihood below the best pdf, averaged over the phones
    "max_gop_cost",  # largest GOP cost of a phone
    "edge_gop_cost",  # mean GOP cost of the first and last phones
    "min_duration_fraction",  # fraction of the phones that have the minimum duration
    "excess_duration",  # sum of log(duration / LONG_PHONE_FRAMES) over the phones that exceed it
    "speech_fraction",  # fraction of speech frames
    "pause_before",  # fraction of pause frames in the adjacent context
    "pause_after",
    "isolation",  # near 1 if there is a pause on both sides
    "relative_score",  # position of the score between the background (0) and the best pdfs (1)
    "log_pdf_count",  # log of the model's pdf count: with fewer pdfs, a low GOP cost is weaker evidence
)
_BIAS, _LOG_PHONE_COUNT, SQRT_LLR, _BACKGROUND_LLR, _PHONE_LLR_SUM, _MEAN_GOP_COST, _MAX_GOP_COST, _EDGE_GOP_COST = (
    range(8)
)
(
    _MIN_DURATION_FRACTION,
    _EXCESS_DURATION,
    SPEECH_FRACTION,
    _PAUSE_BEFORE,
    _PAUSE_AFTER,
    _ISOLATION,
    _RELATIVE_SCORE,
    LOG_PDF_COUNT,
) = range(8, len(KWS_FEATURE_NAMES))

LONG_PHONE_FRAMES = 40


@inlined
def compute_phone_features(
    state_columns: Ints,
    state_phone_positions: Ints,
    path: Ints,
    frames: FillerRelativeScores,
    start: int,
    phone_stats: Doubles,
    features: Doubles,
) -> None:
    """Reset `features` and fill the phone-level ones.

    `path` holds the HMM state of each frame from row `start`, and indexes `state_columns` and `state_phone_positions`.
    """
    phone_count = state_phone_positions[len(state_phone_positions) - 1] + 1
    background_llr, gop_cost, duration, state_count = phone_stats[0], phone_stats[1], phone_stats[2], phone_stats[3]
    phone_stats[:, :phone_count], features[:] = 0.0, 0.0
    phone_frame_count = 0
    for t in range(len(path)):
        row, phone = start + t, state_phone_positions[path[t]]
        if phone != NO_PHONE:
            score = frames.column_scores[row, state_columns[path[t]]]
            gop_cost[phone] += frames.best_scores[row] - score
            duration[phone] += 1
            state_count[phone] += t == 0 or path[t] != path[t - 1]
            background_llr[phone] += score - frames.background_scores[row]
            features[SPEECH_FRACTION] += frames.is_speech[row]
            phone_frame_count += 1
    for phone in range(phone_count):
        features[_MEAN_GOP_COST] += gop_cost[phone] / duration[phone] / phone_count
        features[_BACKGROUND_LLR] += background_llr[phone] / phone_frame_count
        features[_PHONE_LLR_SUM] += background_llr[phone] / duration[phone] / np.sqrt(phone_count)
        features[_MAX_GOP_COST] = max(features[_MAX_GOP_COST], gop_cost[phone] / duration[phone])
        features[_MIN_DURATION_FRACTION] += (duration[phone] == state_count[phone]) / phone_count
        features[_EXCESS_DURATION] += max(0.0, np.log(duration[phone] / LONG_PHONE_FRAMES))
    features[_BIAS], features[_LOG_PHONE_COUNT] = 1.0, np.log(phone_count)
    features[_EDGE_GOP_COST] = (gop_cost[0] / duration[0] + gop_cost[phone_count - 1] / duration[phone_count - 1]) / 2
    features[SPEECH_FRACTION] /= phone_frame_count
    features[_RELATIVE_SCORE] = max(0.0, features[_BACKGROUND_LLR]) / (
        max(0.0, features[_BACKGROUND_LLR]) + features[_MEAN_GOP_COST] + 1
    )


@inlined
def compute_pause_features(
    frames: FillerRelativeScores, start: int, end: int, context_frames: int, row_count: int, features: Doubles
) -> None:
    """Fill the pause features. Rows outside [0, `row_count`) count as pause."""
    pause_frames_before = pause_frames_after = 0
    for offset in range(context_frames):
        pause_frames_before += start - 1 - offset < 0 or frames.is_pause[start - 1 - offset]
        pause_frames_after += end + offset >= row_count or frames.is_pause[end + offset]
    features[_PAUSE_BEFORE] = pause_frames_before / context_frames
    features[_PAUSE_AFTER] = pause_frames_after / context_frames
    features[_ISOLATION] = (features[_PAUSE_BEFORE] * features[_PAUSE_AFTER]) ** 2
