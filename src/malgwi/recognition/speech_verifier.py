"""Decides for which results the voice activity detector (VAD) runs."""

from malgwi.audio.io import Audio
from malgwi.confidence.decision import SignalQuality
from malgwi.confidence.features.vad import compute_speech_prob, run_vad
from malgwi.core.types import Floats
from malgwi.model.model import Model, load_vad_front_end

MIN_CONFIDENCE = 0.1  # results under this confidence are not verified
MAX_VERIFIED_WORDS = 2  # noise does not match longer word sequences well


class SpeechVerifier:
    """The VAD costs more than whole-word decoding, so it runs only where confidence can mistake noise for speech."""

    def __init__(self, model: Model, *, is_command: bool) -> None:
        confidence_model = model.confidence_model
        classifiers = confidence_model.command_classifiers if is_command else confidence_model.sentence_classifiers
        self._is_enabled, self._has_classifiers = confidence_model.expects_speech, classifiers is not None
        self._network = model.front_end.network if model.emission_type == "softmax" else None
        self._stationary_only = model.unit_type == "word" and model.emission_type == "gaussian"

    def compute_speech_prob(
        self, word_count: int, max_confidence: float, audio: Audio, signal_quality: SignalQuality, frames: Floats
    ) -> float:
        """The probability that `audio` is speech, or 1 if it is not verified. A neural model's VAD reuses `frames`."""
        is_unlike_noise = word_count > MAX_VERIFIED_WORDS or (self._stationary_only and signal_quality.has_varying_tilt)
        if not self._is_enabled or (self._has_classifiers and is_unlike_noise) or max_confidence < MIN_CONFIDENCE:
            return 1.0
        return compute_speech_prob(frames, self._network) if self._network else run_vad(load_vad_front_end(), audio)
