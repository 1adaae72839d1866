"""Keyword spotting in continuous speech of any length."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath
from typing import Any

from numpy.typing import ArrayLike

from malgwi.audio.io import Audio, as_audio
from malgwi.audio.sample_buffer import SampleBuffer
from malgwi.confidence.antiphones import AntiPhoneSettings, AntiPhoneVerifier
from malgwi.core.errors import AudioError, UsageError
from malgwi.core.progress import track_progress
from malgwi.core.settings import apply_settings, setting
from malgwi.core.types import PathName, Seconds
from malgwi.corpus.recording import Recording
from malgwi.features.front_end import FeatureStream
from malgwi.kws.calibration import load_calibration
from malgwi.kws.candidates import CandidateFinder, KeywordCandidate, KeywordSearch
from malgwi.kws.keyword_graph import compile_keywords, read_keywords
from malgwi.kws.nms import MIN_CANDIDATE_PROBABILITY, NonMaxSuppressor, ScoredCandidate
from malgwi.model.model import Model, ensure_model
from malgwi.parallel.executor import create_executor
from malgwi.recognition.inputs import Source, to_recordings
from malgwi.recognition.result import frame_to_seconds

MIN_NEAR_MISS_PROBABILITY = 1e-4
# Each step has a fixed cost, so short chunks are buffered. No keyword can both start and be decided within the idle
# step.
ACTIVE_STEP_SECONDS, IDLE_STEP_SECONDS = 0.1, 0.4
MAX_STEP_SECONDS = 10


@dataclass(frozen=True)
class Detection:
    keyword: str  # as the user wrote it
    start: Seconds
    end: Seconds
    confidence: float
    near_miss: bool = False  # below the threshold or suppressed by another keyword; do not act on it

    def to_json(self) -> dict[str, Any]:
        return {"keyword": self.keyword, "start": self.start, "end": self.end, "confidence": self.confidence}


@dataclass(frozen=True)
class SpotSettings(AntiPhoneSettings):
    anti_threshold: float = setting(0.0, -1000, 1000)


class Spotter:
    """Finds `keywords`: a list of phrases, or a file with one per line. Thread-safe.

    `threshold` is the minimum confidence of a detection; the default depends on the model. `near_misses` also returns
    candidates below it. Any `settings` enable the published anti-phone verification, which rejects candidates that
    score below `anti_threshold`.
    """

    def __init__(
        self,
        model: Model | PathName,
        keywords: PathName | Sequence[str],
        *,
        threshold: float | None = None,
        lexicon: PathName | None = None,
        near_misses: bool = False,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        model = ensure_model(model)
        calibration = load_calibration(model)
        if model.pronouncer and model.pronouncer.language == "ko":
            calibration = replace(
                calibration,
                weights=calibration.weights | {"bias": calibration.weights["bias"] - calibration.korean_logit_penalty},
            )
        self.model, self.near_misses = model, near_misses
        self.threshold = calibration.threshold if threshold is None else threshold
        if not 0 <= self.threshold <= 1:
            raise UsageError(f"The threshold must be a probability from 0 to 1, not {threshold}.")
        self._verification_settings = apply_settings(SpotSettings(), "Spotting", settings) if settings else None
        self.keywords = read_keywords(keywords)
        graph = compile_keywords(self.keywords, model.acoustic, model.get_pronouncer(lexicon))
        min_probability = (
            MIN_NEAR_MISS_PROBABILITY
            if near_misses or self.threshold < MIN_CANDIDATE_PROBABILITY
            else MIN_CANDIDATE_PROBABILITY
        )
        self._search = KeywordSearch(
            graph, model.acoustic, calibration, math.log(min_probability / (1 - min_probability))
        )
        vocabulary, whole_words = {unit for units in graph.units for unit in units}, model.unit_type == "word"
        self._anti_phones = self._verification_settings and AntiPhoneVerifier(
            model.acoustic,
            model.monophones,
            whole_words=whole_words,
            settings=self._verification_settings,
            vocabulary=vocabulary,
        )

    def spot(self, source: Source, sample_rate: int | None = None) -> list[Detection]:
        """Return the detections in `source`: an audio file, or samples at `sample_rate`."""
        if isinstance(source, str | PathLike):
            return self._spot_chunks(Recording(fspath(source), fspath(source)).read_chunks())
        return self._spot_chunks([source if isinstance(source, Audio) else as_audio(source, sample_rate)])

    def spot_all(
        self, recordings: Iterable[Recording | PathName], jobs: int | None = None
    ) -> Iterator[list[Detection] | AudioError]:
        """Yield the detections, or the error for an unreadable file, of each recording in input order."""
        recording_list = to_recordings(recordings)
        with create_executor(jobs) as executor:
            yield from track_progress(executor.map(self._try_spot, recording_list), "Spotting", len(recording_list))

    def stream(self, sample_rate: int) -> SpotStream:
        """Return a stream for chunked audio."""
        return SpotStream(self, sample_rate)

    def _try_spot(self, recording: Recording) -> list[Detection] | AudioError:
        try:
            return self._spot_chunks(recording.read_chunks(), recording.start or 0.0)
        except AudioError as error:
            return error

    def _spot_chunks(self, chunks: Iterable[Audio], offset: Seconds = 0.0) -> list[Detection]:
        stream, detections = None, []
        for chunk in chunks:
            stream = stream or SpotStream(self, chunk.rate, offset)
            detections += stream.feed(chunk.samples)
        return sorted(detections + stream.finish(), key=lambda detection: detection.start) if stream else []

    def _verify_candidate(self, candidate: KeywordCandidate, finder: CandidateFinder) -> ScoredCandidate:
        """Convert the candidate's logit to a probability, which is 0 if anti-phone verification rejects it."""
        keyword_graph, probability = self._search.keyword_graph, 1 / (1 + math.exp(-candidate.logit))
        if self._anti_phones and self._verification_settings and probability >= MIN_CANDIDATE_PROBABILITY:
            score = self._anti_phones.verify_word(
                (keyword_graph.units[candidate.hmm_index],), finder.get_candidate_frames(candidate)
            )
            probability *= score >= self._verification_settings.anti_threshold
        keyword_id = int(keyword_graph.hmms.keyword[candidate.hmm_index])
        return ScoredCandidate(keyword_id, candidate.start, candidate.end, candidate.llr, probability)


class SpotStream:
    """Created by `Spotter.stream`. Detected keywords and times do not depend on how the audio is chunked."""

    def __init__(self, spotter: Spotter, sample_rate: int, offset: Seconds = 0.0) -> None:
        self._spotter, self._offset, self._buffer = spotter, offset, SampleBuffer(sample_rate)
        self._feature_stream: FeatureStream | None = FeatureStream(spotter.model.front_end, self._buffer.rate)
        self._finder = CandidateFinder(spotter._search)
        max_keyword_frames = int(spotter._search.tables.max_frames.max())
        self._suppressor = NonMaxSuppressor(spotter.threshold, spotter.model.search.language_weight, max_keyword_frames)
        self._step_seconds = IDLE_STEP_SECONDS

    def feed(self, chunk: ArrayLike | bytes) -> list[Detection]:
        """Process mono samples, or bytes of 16-bit PCM. Return the detections that are final."""
        buffer, detections = self._buffer, []
        self._require_feature_stream()
        buffer.append(chunk)
        while buffer.end - buffer.start >= self._step_seconds * buffer.rate:
            detections += self._process_buffer(is_last=False)
        return detections

    def finish(self) -> list[Detection]:
        """End the audio and return the remaining detections."""
        detections = self._process_buffer(is_last=True)
        self._feature_stream = None
        return detections

    def _require_feature_stream(self) -> FeatureStream:
        if self._feature_stream is None:
            raise UsageError("This stream has finished. Make another with Spotter.stream.")
        return self._feature_stream

    def _process_buffer(self, is_last: bool) -> list[Detection]:
        spotter, finder, buffer, decided = self._spotter, self._finder, self._buffer, []
        samples = buffer.get_samples(buffer.start, buffer.start + MAX_STEP_SECONDS * buffer.rate)
        buffer.discard_before(buffer.start + len(samples))
        for candidates in finder.feed(self._require_feature_stream().feed(samples, is_last), is_last):
            decided += self._suppressor.select_candidates(
                [spotter._verify_candidate(candidate, finder) for candidate in candidates], finder.score_buffer, False
            )
        if is_last:
            decided += self._suppressor.select_candidates([], finder.score_buffer, True)
        self._step_seconds = ACTIVE_STEP_SECONDS if finder.is_active else IDLE_STEP_SECONDS
        return [
            Detection(
                spotter.keywords[scored.keyword_id],
                frame_to_seconds(scored.start, self._offset),
                frame_to_seconds(scored.end, self._offset),
                round(scored.confidence, 4),
                near_miss=scored.status == "near miss",
            )
            for scored in decided
            if spotter.near_misses or scored.status == "detection"
        ]
