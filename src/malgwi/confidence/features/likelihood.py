"""Likelihood-based confidence features of a word sequence."""

import math
from typing import NamedTuple

import numpy as np

from malgwi.core.types import Bools, Floats
from malgwi.decoder.decoded_utterance import FrameReferenceScores
from malgwi.decoder.lattice import LatticeSpan
from malgwi.features.spectrum import FRAME_RATE
from malgwi.numerics.jit import kernel

MAX_LOW_ENERGY_SECONDS = 0.35  # expected within one word, as in “six”


class LikelihoodFeatures(NamedTuple):
    """The likelihood features of one or more words."""

    background_llr: float  # per frame
    gop_cost: float  # best pdfs' log likelihood minus the aligned one, per frame
    unaligned_speech_fraction: float  # fraction of the speech frames outside the words
    speech_fraction: float  # fraction of the words' frames that are speech
    pattern_distance: float = 0.0  # log(1 + distance to the reference pattern), if the model has similarity patterns
    normalized_llr: float = 0.0  # scaled so that the background is 0 and the best pdfs are 1
    worst_word_gop_gap: float = 0.0  # the worst word's GOP cost minus `gop_cost`
    unaligned_speech: float = 0.0  # log(1 + seconds) of speech outside the words
    excess_silence: float = 0.0  # the most non-speech seconds in one word, beyond MAX_LOW_ENERGY_SECONDS


def compute_likelihood_features(
    words: list[LatticeSpan],
    reference_scores: FrameReferenceScores,
    is_whole_hypothesis: bool,
    pattern_distance: float = 0.0,
) -> LikelihoodFeatures:
    """Speech outside `words` counts as unaligned only if `is_whole_hypothesis`."""
    background = best = acoustic = max_word_cost = 0.0
    speech_count = frame_count = max_silence_count = 0
    for _, start, end, word_score, _ in words:
        word_background, word_best, word_speech_count = _sum_reference_scores(*reference_scores, start, end)
        speech_count = speech_count + word_speech_count
        max_silence_count = max(max_silence_count, end - start - word_speech_count)
        background = background + word_background
        best = best + word_best
        acoustic = acoustic + word_score
        frame_count = frame_count + end - start
        max_word_cost = max(max_word_cost, (word_best - word_score) / (end - start))
    gop_cost = (best - acoustic) / frame_count
    unaligned_count = int(np.count_nonzero(reference_scores.is_speech)) - speech_count if is_whole_hypothesis else 0
    return LikelihoodFeatures(
        background_llr=(acoustic - background) / frame_count,
        gop_cost=gop_cost,
        unaligned_speech_fraction=unaligned_count / max(1, unaligned_count + speech_count),
        speech_fraction=speech_count / frame_count,
        pattern_distance=pattern_distance,
        normalized_llr=max(-1.0, (acoustic - background) / (best - background + frame_count)),
        worst_word_gop_gap=max_word_cost - gop_cost,
        unaligned_speech=math.log1p(unaligned_count / FRAME_RATE),
        excess_silence=max(0.0, max_silence_count / FRAME_RATE - MAX_LOW_ENERGY_SECONDS),
    )


@kernel
def _sum_reference_scores(
    background: Floats, best: Floats, is_speech: Bools, start: int, end: int
) -> tuple[float, float, int]:
    background_sum, best_sum, speech_count = 0.0, 0.0, 0
    for t in range(start, end):
        background_sum = background_sum + background[t]
        best_sum = best_sum + best[t]
        speech_count = speech_count + is_speech[t]
    return background_sum, best_sum, speech_count
