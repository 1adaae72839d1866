"""Verifies that a recording contains speech, with the voice activity detector (VAD) of the pretrained model `en`.

A model trained on a few utterances has no examples of noise or music, and one of its words may match them by accident.
The VAD was trained on thousands of such examples, and is language independent.
"""

import math

import numpy as np

from malgwi.audio.io import Audio
from malgwi.core.types import Floats
from malgwi.features.front_end import FeatureStream, FrontEnd
from malgwi.nn.tdnn import Tdnn

SMOOTHING_FRAMES = 12  # about one syllable; the VAD's logits are averaged over it
SATURATION_LOGIT = 2.5  # the mean logit at which the speech probability reaches 1
BLOCK_SECONDS = 1.5  # the VAD stops after the first block that is certainly speech


def compute_speech_prob(frames: Floats, network: Tdnn) -> float:
    """The probability of speech, from the output `frames` of a neural model's own `network`."""
    return _logits_to_speech_prob(_compute_speech_logits(frames, network))


def run_vad(front_end: FrontEnd, audio: Audio) -> float:
    """The probability that `audio` contains speech; 1 if any smoothing window reaches SATURATION_LOGIT."""
    block_size = round(BLOCK_SECONDS * audio.rate)
    assert front_end.network
    stream, speech_prob, logits = FeatureStream(front_end, audio.rate), 0.0, np.empty(0, np.float32)
    for start in range(0, len(audio.samples), block_size):
        frames, _ = stream.feed(
            audio.samples[start : start + block_size], last=start + block_size >= len(audio.samples)
        )
        logits = np.append(logits[-SMOOTHING_FRAMES:], _compute_speech_logits(frames, front_end.network))
        if (speech_prob := max(speech_prob, _logits_to_speech_prob(logits))) == 1:
            break
    return speech_prob


def _compute_speech_logits(frames: Floats, network: Tdnn) -> Floats:
    """The speech logit of each frame."""
    logits: Floats = frames @ network.vad_weights[:-1] + network.vad_weights[-1]
    return logits


def _logits_to_speech_prob(logits: Floats) -> float:
    if not len(logits):
        return 0.0
    max_mean_logit = float(np.convolve(logits, np.ones(SMOOTHING_FRAMES), "valid").max()) / SMOOTHING_FRAMES
    return math.exp(min(0.0, max_mean_logit - SATURATION_LOGIT))
