"""Streaming recognition: audio arrives in chunks, and is split into utterances at its pauses.

Chunks are only buffered. Processing runs in steps at positions that depend only on the audio: one block apart, or
sooner where a pause may be complete. Frames lag their samples, so at those steps the stream uses the front end's
provisional lookahead frames.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from malgwi.audio.energy_vad import EnergyVad
from malgwi.audio.io import Audio
from malgwi.audio.sample_buffer import SampleBuffer
from malgwi.core.errors import UsageError
from malgwi.core.types import Bools, Seconds
from malgwi.features.front_end import WIDEBAND_RATE, Features, FeatureStream, FrontEnd
from malgwi.features.spectrum import FRAME_RATE
from malgwi.recognition.endpointing import Endpointer, check_pause
from malgwi.recognition.result import Result, frame_to_seconds
from malgwi.recognition.utterance import (
    BufferedUtterance,
    Engine,
    StreamingUtterance,
    concatenate_features,
    slice_features,
)

PREROLL_FRAMES = 30  # kept before the first speech frame, for low-energy onsets
ONSET_GUARD_FRAMES = 25  # less than PREROLL_FRAMES, so that speech that follows immediately is not truncated
POSTROLL_FRAMES = 100  # of a whole recording, kept after the last speech frame
MIN_BLOCK_FRAMES, MAX_BLOCK_FRAMES = 10, 50  # between steps
MIN_WORD_FRAMES = 25  # the result of a shorter word may be late by the difference
PEEK_THRESHOLD_FRAMES = 15  # during speech, one peek costs less than this many single-frame steps


class HasEngine(Protocol):
    """A Recognizer. A protocol avoids the circular import."""

    @property
    def engine(self) -> Engine: ...


class Stream:
    """Created by `Recognizer.stream`. Text and times do not depend on how the audio is split into chunks."""

    def __init__(self, engine: Engine, sample_rate: int, pause: Seconds, offset: Seconds = 0.0) -> None:
        check_pause(pause)
        self._engine, self._pause, self._offset = engine, pause, offset
        self._select_recognizer: Callable[[], HasEngine] | None = None
        self._buffer, self._is_finished = SampleBuffer(sample_rate), False
        model_front_end = engine.decoder.model.front_end
        self._utterance_class = StreamingUtterance if model_front_end.is_causal else BufferedUtterance
        front_end = model_front_end if model_front_end.is_causal else FrontEnd.create_untrained("mfcc", WIDEBAND_RATE)
        self._feature_stream = FeatureStream(front_end, self._buffer.rate)
        self._gate = None if front_end.network else EnergyVad(self._buffer.rate, FRAME_RATE)
        self._empty_features = self._feature_stream.feed(np.empty(0, np.float32))
        self._preroll = self._pending = self._empty_features  # the latest silent frames; frames not yet consumed
        self._active: tuple[StreamingUtterance, Endpointer] | None = None
        # Positions, in frames from the start of the stream.
        self._analyzed_end, self._next_step = 0, MIN_BLOCK_FRAMES  # in the waveform
        self._finalized_end = 0  # of the frames that the front end has finalized
        self._consumed_end = 0  # can exceed `_finalized_end` after a peek
        self._utterance_start = 0
        self._min_frame = self._min_onset_frame = 0  # that an utterance may contain, and may start at

    @property
    def partial(self) -> str:
        """The best hypothesis for the current utterance so far."""
        return self._active[0].get_partial_text() if self._active else ""

    @property
    def in_speech(self) -> bool:
        """Whether an utterance has begun and not yet ended."""
        return self._active is not None

    @property
    def speech_start(self) -> Seconds | None:
        """The `start` of the current utterance; None outside one."""
        return frame_to_seconds(self._utterance_start, self._offset) if self._active else None

    @property
    def seconds(self) -> Seconds:
        """The time of the last step, on the same time base as the results."""
        return frame_to_seconds(self._analyzed_end, self._offset)

    def follow(self, choose: Callable[[], HasEngine]) -> None:
        """Call `choose()` for the recognizer of each utterance as it begins. All must share this stream's model."""
        self._select_recognizer = choose

    def skip_to(self, time: Seconds) -> None:
        """Call before feeding. Audio up to `time` only sets the levels, and no utterance starts within
        ONSET_GUARD_FRAMES after it.
        """
        self._min_frame = round((time - self._offset) * FRAME_RATE)
        self._min_onset_frame = self._min_frame + ONSET_GUARD_FRAMES

    def feed(self, chunk: ArrayLike | bytes) -> list[Result]:
        """Mono samples, or bytes of 16-bit PCM. Returns a result for each utterance that has ended."""
        return list(self._run_steps()) if self.gather(chunk) else []

    def results(self, chunk: ArrayLike | bytes = b"", *, last: bool = False) -> Iterator[Result]:
        """Like `feed`, or `finish` if `last`, but yields each result before the next utterance begins."""
        self.gather(chunk)
        self._is_finished = last
        return self._run_final_steps() if last else self._run_steps()

    def gather(self, chunk: ArrayLike | bytes) -> bool:
        """Only buffer `chunk`, which is fast enough for an event loop.

        Returns True if `results()` now has work to do.
        """
        if self._is_finished:
            raise UsageError("This stream has finished. Create another with Recognizer.stream.")
        self._buffer.append(chunk)
        return self._buffer.end >= self._frame_to_sample(self._next_step)

    def finish(self) -> list[Result]:
        """End the audio, and return the remaining results."""
        return list(self.results(last=True))

    def _run_steps(self) -> Iterator[Result]:
        while self._buffer.end >= self._frame_to_sample(self._next_step):
            self._extract_features(self._frame_to_sample(self._next_step), last=False)
            yield from self._consume_pending()
            next_step = self._schedule_next_step(self._empty_features.is_speech)
            while (
                self._active and next_step <= self._analyzed_end + PEEK_THRESHOLD_FRAMES * self._active[1].is_speaking
            ):
                lookahead = slice_features(
                    self._feature_stream.peek(), slice(self._consumed_end - self._finalized_end, None)
                )
                if not (endpoint := self._active[1].find_endpoint(is_speech := self._detect_speech(lookahead))):
                    next_step = self._schedule_next_step(is_speech)
                    break
                self._pending = slice_features(lookahead, slice(endpoint.frame_count))
                yield from self._consume_pending()
                next_step = self._schedule_next_step(self._empty_features.is_speech)
            self._next_step = max(next_step, self._analyzed_end + 1)

    def _run_final_steps(self) -> Iterator[Result]:
        yield from self._run_steps()
        self._extract_features(self._buffer.end, last=True)
        yield from self._consume_pending()
        if self._active:
            yield self._end_utterance(self._active[0])

    def _extract_features(self, end: int, last: bool) -> None:
        """Queue the frames that the samples up to `end` finalize, except those already consumed through a peek."""
        samples = self._buffer.get_samples(self._frame_to_sample(self._analyzed_end), end)
        features = self._feature_stream.feed(samples, last)
        if self._gate:
            self._gate.feed(samples)
        new_features = slice_features(
            features, slice(self._consumed_end + len(self._pending.is_speech) - self._finalized_end, None)
        )
        self._pending = (
            concatenate_features(self._pending, new_features) if len(self._pending.is_speech) else new_features
        )
        self._analyzed_end = end * FRAME_RATE // self._buffer.rate
        self._finalized_end = self._finalized_end + len(features.is_speech)

    def _schedule_next_step(self, lookahead: Bools) -> int:
        """The frame of the next step. A word that is just starting must be finalized before its trailing pause ends."""
        block_frames = MIN_WORD_FRAMES + round(self._pause * FRAME_RATE) - (self._analyzed_end - self._finalized_end)
        block_end = self._analyzed_end + min(max(block_frames, MIN_BLOCK_FRAMES), MAX_BLOCK_FRAMES)
        return (
            min(block_end, self._consumed_end + self._active[1].count_frames_to_endpoint(lookahead))
            if self._active
            else block_end
        )

    def _consume_pending(self) -> Iterator[Result]:
        while len(is_speech := self._detect_speech(self._pending)):
            if not self._active:
                self._seek_onset(is_speech)
                continue
            utterance, endpointer = self._active
            endpoint = endpointer.find_endpoint(is_speech)
            frame_count = endpoint.frame_count if endpoint else len(is_speech)
            utterance.append_features(self._pop_frames(frame_count))
            endpointer.advance_frames(is_speech[:frame_count])
            if endpoint and (endpoint.is_forced or utterance.can_end(self._get_utterance_audio())):
                yield self._end_utterance(utterance)

    def _detect_speech(self, features: Features) -> Bools:
        """The speech mask of the next frames.

        An energy-based mask also passes through the noise gate; a network's does not.
        """
        if self._gate and features.is_speech.any():
            return features.is_speech & self._gate.detect_speech(self._consumed_end, len(features.is_speech))
        return features.is_speech

    def _seek_onset(self, is_speech: Bools) -> None:
        """Consume the silent frames, and start an utterance at the first speech frame."""
        skip_count = max(self._min_onset_frame - self._consumed_end, 0)
        onsets = skip_count + np.flatnonzero(is_speech[skip_count:])
        silence = self._pop_frames(int(onsets[0]) if len(onsets) else len(is_speech))
        preroll_count = min(PREROLL_FRAMES, self._consumed_end - self._min_frame)
        self._preroll = (
            slice_features(concatenate_features(self._preroll, silence), slice(-preroll_count, None))
            if preroll_count > 0
            else self._empty_features
        )
        self._utterance_start = self._consumed_end - len(self._preroll.is_speech)
        self._buffer.discard_before(self._frame_to_sample(self._utterance_start))
        if len(self._pending.is_speech):
            utterance = self._utterance_class(self._select_engine())
            utterance.append_features(self._preroll)
            self._active = (utterance, Endpointer(self._pause, len(self._preroll.is_speech)))
            self._preroll = self._empty_features

    def _pop_frames(self, frame_count: int) -> Features:
        features = slice_features(self._pending, slice(frame_count))
        self._pending = slice_features(self._pending, slice(frame_count, None))
        self._consumed_end += frame_count
        return features

    def _select_engine(self) -> Engine:
        engine = self._select_recognizer().engine if self._select_recognizer else self._engine
        if engine.decoder.model.front_end is not self._engine.decoder.model.front_end:
            raise UsageError("The recognizers of one stream must share one model.")
        return engine

    def _end_utterance(self, utterance: StreamingUtterance) -> Result:
        self._active = None
        start = frame_to_seconds(self._utterance_start, self._offset)
        end = frame_to_seconds(self._consumed_end, self._offset)
        return replace(utterance.build_result(self._get_utterance_audio(), start), start=start, end=end)

    def _get_utterance_audio(self) -> Audio:
        """The waveform of the current utterance so far."""
        return Audio(
            self._buffer.get_samples(
                self._frame_to_sample(self._utterance_start), self._frame_to_sample(self._consumed_end)
            ),
            self._buffer.rate,
        )

    def _frame_to_sample(self, frame: int) -> int:
        return -(-frame * self._buffer.rate // FRAME_RATE)


def trim_to_speech(features: Features) -> tuple[Features, int]:
    """The speech of a whole recording with its pre-roll and post-roll, and the index of its first frame.

    Silence far from speech is not normalized by a speech level, so a word can match it better than the silence model
    does.
    """
    speech_frames = np.flatnonzero(features.is_speech)
    if not len(speech_frames):
        return features, 0
    first, last = max(0, int(speech_frames[0]) - PREROLL_FRAMES), int(speech_frames[-1]) + POSTROLL_FRAMES
    return slice_features(features, slice(first, last + 1)), first
