"""Open-vocabulary transcription with Whisper's decoder."""

import math
import os
import threading
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from malgwi.audio.io import Audio, as_audio, read_audio, read_audio_chunks
from malgwi.audio.resampling import WIDEBAND_RATE, Resampler
from malgwi.core.errors import AudioError, UsageError
from malgwi.core.progress import track_progress
from malgwi.core.types import Floats, PathName, Seconds
from malgwi.corpus.recording import Recording
from malgwi.features.extractors import get_whisper_extractor
from malgwi.features.filterbank import WHISPER_WINDOW
from malgwi.model.model import Model, ensure_model
from malgwi.nn.whisper.download import HUB_NAME, find_checkpoint, is_directory
from malgwi.nn.whisper.encoder import compute_whisper_input
from malgwi.nn.whisper.model import WINDOW_FRAMES, Whisper, load_whisper
from malgwi.nn.whisper.search import WindowSearch
from malgwi.nn.whisper.vocabulary import VOCABULARY_FILES, ScoredWord, Vocabulary
from malgwi.parallel.executor import create_executor
from malgwi.recognition.inputs import Inputs, Source, to_recordings
from malgwi.recognition.segmentation import (
    MAX_SEGMENT_SECONDS,
    MIN_SEGMENT_SECONDS,
    SpeechSegment,
    iter_speech_segments,
)

DEFAULT_WHISPER = "openai/whisper-base"
MAX_BEAM_SIZE = 10
WINDOW_SECONDS = 30
MIN_TOKEN_LIMIT, MAX_TOKENS_PER_SECOND = 16, 24  # about twice the rate of fast Korean
MIN_TOKENS_PER_SECOND = 1.5  # of speech, about half the usual rate; under it, Whisper has stopped early
NO_SPEECH_WEIGHT, LOG_PROB_WEIGHT, MIN_SPEECH_SCORE = 8.0, 2.0, 0.5  # of `_is_noise`, in the detector's logits


@dataclass(frozen=True)
class Segment:
    start: Seconds
    end: Seconds
    text: str
    confidence: float  # the geometric mean of its tokens' probabilities; not calibrated
    language: str


@dataclass(frozen=True)
class Transcript:
    segments: tuple[Segment, ...] = ()

    @property
    def text(self) -> str:
        """Empty where there is no speech."""
        return " ".join(segment.text for segment in self.segments)

    def to_json(self) -> dict[str, Any]:
        return {"text": self.text, "segments": [dict(vars(segment)) for segment in self.segments]}


class Transcriber:
    """Transcribes any speech. Thread-safe.

    `model` is a Whisper model, by hub name or directory, or a malgwi model that has a Whisper encoder. `language`
    defaults to that of a malgwi model; with a Whisper model, English or Korean is detected in each segment. A recording
    is cut at pauses into segments of at most `segment_duration` seconds, where its pauses permit.
    """

    def __init__(
        self,
        model: Model | PathName = DEFAULT_WHISPER,
        language: str | None = None,
        *,
        beam_size: int = 1,
        segment_duration: Seconds = MAX_SEGMENT_SECONDS,
    ) -> None:
        if not 1 <= beam_size <= MAX_BEAM_SIZE:
            raise UsageError(f"The beam size must be from 1 to {MAX_BEAM_SIZE}, not {beam_size}.")
        if not MIN_SEGMENT_SECONDS <= segment_duration <= MAX_SEGMENT_SECONDS:
            raise UsageError(
                f"The segment duration must be from {MIN_SEGMENT_SECONDS} to {MAX_SEGMENT_SECONDS} seconds, "
                f"not {segment_duration}."
            )
        self.source, model_language = _resolve_source(model)
        self.language, self._beam_size, self._segment_duration = language or model_language, beam_size, segment_duration
        _, vocabulary = self._load_model()
        if self.language:
            vocabulary.check_language(self.language)

    def transcribe(self, source: Source, sample_rate: int | None = None) -> Transcript:
        """Transcribe an audio file of any length, or samples with their `sample_rate`."""
        if isinstance(source, str | PathLike):
            return self.transcribe_chunks(read_audio_chunks(source))
        return self.transcribe_chunks([_to_audio(source, sample_rate)])

    def transcribe_all(self, recordings: Inputs, jobs: int | None = None) -> Generator[Transcript | AudioError]:
        """Yields a transcript or an AudioError for each recording, in order."""
        recording_list = to_recordings(recordings)
        with create_executor(jobs) as executor:
            yield from track_progress(
                executor.map(self._try_transcribe, recording_list), "Transcribing", len(recording_list)
            )

    def transcribe_chunks(self, chunks: Iterable[Audio], offset: Seconds = 0.0, draft: str = "") -> Transcript:
        """Transcribe consecutive `chunks`, whose times start at `offset`. A `draft` of the text only saves time."""
        speech_segments = iter_speech_segments(chunks, self._segment_duration)
        return Transcript(
            tuple(segment for speech in speech_segments for segment in self._transcribe_segment(speech, offset, draft))
        )

    def score_hypotheses(self, source: Source, texts: Sequence[str], sample_rate: int | None = None) -> list[float]:
        """The natural log probability of each of `texts` as the whole transcript of an utterance of at most 30 s.

        Whisper writes capitals, punctuation and digits, so compare only texts that are written in one style.
        """
        if isinstance(texts, str):
            raise UsageError("texts must be a list of strings, not one string.")
        search, (_, vocabulary) = (
            self._start_search(_resample_window(_to_audio(source, sample_rate))),
            self._load_model(),
        )
        return search.score_sequences([vocabulary.encode_text(text) for text in texts])

    def decode_words(self, audio: Audio, prefix: str = "", draft: str = "") -> list[ScoredWord]:
        """The words of an utterance of at most 30 s that follow `prefix`, the text with which it is known to begin."""
        (_, vocabulary), search = self._load_model(), self._start_search(_resample_window(audio))
        sequence = search.search_greedy(
            _compute_token_limit(audio.duration), vocabulary.encode_text(prefix), vocabulary.encode_text(draft)
        )
        if not prefix:
            peak_logit = max(
                (speech.peak_logit for speech in iter_speech_segments([audio], MAX_SEGMENT_SECONDS)), default=0.0
            )
            if _is_noise(peak_logit, search.no_speech_prob, sequence.mean_log_prob):
                return []
        return vocabulary.group_words(sequence.tokens, sequence.log_probs)

    def _try_transcribe(self, recording: Recording) -> Transcript | AudioError:
        try:
            return self.transcribe_chunks(recording.read_chunks(), recording.start or 0.0)
        except AudioError as error:
            return error

    def _transcribe_segment(self, speech: SpeechSegment, offset: Seconds, draft: str) -> list[Segment]:
        """Empty for noise. Whisper may end its text at a pause, so a segment with too few tokens is cut further."""
        if _is_noise(speech.peak_logit):
            return []
        (_, vocabulary), search = self._load_model(), self._start_search(speech.samples)
        if _is_noise(speech.peak_logit, search.no_speech_prob):
            return []
        start, duration = offset + speech.start, len(speech.samples) / WIDEBAND_RATE
        sequence = (
            search.search_beam(_compute_token_limit(duration), self._beam_size)
            if self._beam_size > 1
            else search.search_greedy(_compute_token_limit(duration), draft=vocabulary.encode_text(draft))
        )
        text = " ".join(vocabulary.decode_tokens(sequence.tokens).split())
        if _is_noise(speech.peak_logit, search.no_speech_prob, sequence.mean_log_prob) or not any(
            map(str.isalnum, text)
        ):
            return []
        if len(sequence.tokens) < MIN_TOKENS_PER_SECOND * speech.speech_duration:
            parts = list(iter_speech_segments([Audio(speech.samples, WIDEBAND_RATE)], duration / 2))
            if len(parts) > 1:
                return [segment for part in parts for segment in self._transcribe_segment(part, start, draft)]
        confidence = round(math.exp(sequence.mean_log_prob), 4)
        return [Segment(round(start, 3), round(start + duration, 3), text, confidence, search.language)]

    def _start_search(self, samples: Floats) -> WindowSearch:
        whisper, vocabulary = self._load_model()
        analyzer = get_whisper_extractor(whisper.band_count, WIDEBAND_RATE).spectrum_analyzer
        energies = analyzer.compute_power_features(np.pad(samples, WHISPER_WINDOW // 2))  # Whisper centers its frames
        memory = whisper.encode_window(compute_whisper_input(energies[:WINDOW_FRAMES]))
        return WindowSearch(whisper.decoder, vocabulary, memory, self.language)

    def _load_model(self) -> tuple[Whisper, Vocabulary]:
        """Not an attribute, so that a transcriber pickles without its weights."""
        with _LOAD_LOCK:
            return _load_checkpoint(self.source)


_LOAD_LOCK = threading.Lock()


@lru_cache(maxsize=4)
def _load_checkpoint(source: str) -> tuple[Whisper, Vocabulary]:
    path = find_checkpoint(source, VOCABULARY_FILES)
    return load_whisper(path), Vocabulary(path.parent)


def _resolve_source(model: Model | PathName) -> tuple[str, str | None]:
    """The Whisper model's hub name or directory, and the language of `model` if it is a malgwi model."""
    if not isinstance(model, Model):
        name = fspath(model)
        if is_directory(name):
            return str(Path(name).resolve()), None
        if HUB_NAME.fullmatch(name) and not name.endswith(".malgwi") and not os.path.exists(name):  # noqa: PTH110
            return name, None
    loaded = ensure_model(model)
    if loaded.front_end.encoder is None:
        raise UsageError(
            f"{'This model' if model is loaded else model} has no Whisper encoder, so it cannot transcribe. "
            f"Use en-accurate, ko, or a Whisper model such as {DEFAULT_WHISPER}."
        )
    return loaded.front_end.encoder.source, loaded.language


def _to_audio(source: Source, sample_rate: int | None) -> Audio:
    if isinstance(source, str | PathLike):
        return read_audio(source)
    return source if isinstance(source, Audio) else as_audio(source, sample_rate)


def _resample_window(audio: Audio) -> Floats:
    if audio.duration > WINDOW_SECONDS:
        raise AudioError(
            f"The audio lasts {audio.duration:.1f} s, and Whisper's window is {WINDOW_SECONDS} s. Split it."
        )
    return Resampler(audio.rate, WIDEBAND_RATE).feed(audio.samples, last=True)


def _compute_token_limit(duration: Seconds) -> int:
    return MIN_TOKEN_LIMIT + round(MAX_TOKENS_PER_SECOND * duration)


def _is_noise(peak_logit: float, no_speech_prob: float = 0.0, mean_log_prob: float = 0.0) -> bool:
    """Combines the voice activity detector with Whisper's scores. Each alone passes animals, laughter and applause.

    The defaults are the most speech-like values, so a segment can be rejected before the others are computed.
    """
    return peak_logit - NO_SPEECH_WEIGHT * no_speech_prob + LOG_PROB_WEIGHT * mean_log_prob < MIN_SPEECH_SCORE
