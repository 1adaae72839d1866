"""One utterance of a stream, from its first frame to its result."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from malgwi.audio.io import Audio
from malgwi.core.types import Seconds
from malgwi.decoder.decoded_utterance import DecodedUtterance
from malgwi.features.front_end import Features
from malgwi.recognition.online_decoder import Decoder
from malgwi.recognition.result import Result
from malgwi.recognition.result_builder import ResultBuilder
from malgwi.text.tokens import join_tokens

MAX_FINAL_COST = 8.0  # a sentence is incomplete if it scores further than this below the best partial path
MAX_PENDING_FRAMES = 100  # more would delay the result, and fewer are scored less efficiently


class Engine(NamedTuple):
    """The components of a recognizer that a stream needs."""

    decoder: Decoder
    result_builder: ResultBuilder
    finish_utterance: Callable[[DecodedUtterance | None, Audio, Seconds], Result]

    def warm_up(self) -> None:
        """Load the kernels now, so that the first utterance does not wait for them."""
        front_end = self.decoder.model.front_end
        noise = np.random.default_rng(0).normal(0, 0.1, 2 * front_end.sample_rate).astype(np.float32)
        audio, online_decoder = Audio(noise, front_end.sample_rate), self.decoder.start_utterance()
        frames, is_speech = front_end.compute_features(audio)
        online_decoder.feed(Features(frames, np.ones_like(is_speech)))
        self.finish_utterance(online_decoder.finish(), audio, 0.0)


class StreamingUtterance:
    """Decodes frames as they arrive.

    They are buffered until there are MAX_PENDING_FRAMES, or until an output is requested.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._online_decoder = engine, engine.decoder.start_utterance()
        self._pending: list[Features] = []
        self._partial: str | None = ""

    def append_features(self, features: Features) -> None:
        self._pending.append(features)
        if sum(len(block.is_speech) for block in self._pending) >= MAX_PENDING_FRAMES:
            self._decode_pending()

    def get_partial_text(self) -> str:
        self._decode_pending()
        if self._partial is None:
            self._partial = join_tokens(
                self._engine.result_builder.labels_to_tokens(self._online_decoder.state.get_partial_words())
            )
        return self._partial

    def can_end(self, audio: Audio) -> bool:
        """Whether the best hypothesis for the audio so far is a complete sentence."""
        self._decode_available(audio)
        return self._online_decoder.state.compute_final_relative_cost() < MAX_FINAL_COST

    def build_result(self, audio: Audio, start: Seconds) -> Result:
        self._decode_available(audio)
        return self._engine.finish_utterance(self._online_decoder.finish(), audio, start)

    def _decode_available(self, audio: Audio) -> None:
        self._decode_pending()

    def _decode_pending(self) -> None:
        if self._pending:
            self._online_decoder.feed(concatenate_features(*self._pending))
            self._pending, self._partial = [], None


class BufferedUtterance(StreamingUtterance):
    """For a non-causal front end: features are recomputed from the samples at every candidate endpoint."""

    _decoded_sample_count = 0

    def append_features(self, features: Features) -> None:
        """Ignores `features`: they are for speech detection, and not from the model's front end."""

    def _decode_available(self, audio: Audio) -> None:
        if len(audio.samples) != self._decoded_sample_count:
            decoder, self._decoded_sample_count = self._engine.decoder, len(audio.samples)
            self._online_decoder = decoder.start_utterance()
            self._pending = [decoder.model.front_end.compute_features(audio)]
            self._decode_pending()


def concatenate_features(*blocks: Features) -> Features:
    return Features(
        np.concatenate([block.frames for block in blocks]), np.concatenate([block.is_speech for block in blocks])
    )


def slice_features(features: Features, frame_slice: slice) -> Features:
    return Features(features.frames[frame_slice], features.is_speech[frame_slice])
