"""Forced alignment of a known transcript to its recording."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike, fspath

from malgwi.alignment.layout import parse_layout
from malgwi.alignment.long_audio import SlidingWindow, align_long_audio
from malgwi.alignment.result import Alignment, build_alignment
from malgwi.alignment.window import AlignedSegment, CompiledTranscript
from malgwi.audio.io import Audio, as_audio
from malgwi.core.errors import AudioError, DataError, MalgwiError, PronunciationError, UtteranceError
from malgwi.core.progress import track_progress
from malgwi.core.types import PathName, Seconds
from malgwi.corpus.loader import Data, load_recordings
from malgwi.corpus.recording import Recording, normalize_label
from malgwi.graph.lexicon import compile_lexicon, get_unit_name
from malgwi.graph.word_graph import GARBAGE
from malgwi.model.model import Model, ensure_model
from malgwi.parallel.executor import create_executor
from malgwi.recognition.inputs import Source

MIN_MATCHED_FRACTION = 0.3  # of the transcript's words, or of the speech frames, that must be outside mismatch spans
MAX_UNPRONOUNCEABLE_FRACTION = 0.5  # of the transcript's words; more suggests a model of another language


class Aligner:
    """Finds the times of each word and phone of a text, and the spans where speech and text disagree. Thread-safe."""

    def __init__(self, model: Model | PathName, lexicon: PathName | None = None) -> None:
        self.model = ensure_model(model)
        self._pronouncer = self.model.get_pronouncer(lexicon)

    def align(self, source: Source, text: str, sample_rate: int | None = None) -> Alignment:
        """Align `text` to `source`: an audio file, or samples at `sample_rate`, of any length."""
        if isinstance(source, str | PathLike):
            return self._align_recording(Recording(fspath(source), fspath(source), text))
        audio = source if isinstance(source, Audio) else as_audio(source, sample_rate)
        return self._align_chunks([audio], text, "The audio", 0.0)

    def align_all(self, recordings: Data, jobs: int | None = None) -> Iterator[Alignment | MalgwiError]:
        """Yield an alignment or an error for each recording, in input order."""
        recording_list = load_recordings(recordings)
        with create_executor(jobs) as executor:
            yield from track_progress(executor.map(self._try_align, recording_list), "Aligning", len(recording_list))

    def _try_align(self, recording: Recording) -> Alignment | MalgwiError:
        try:
            return self._align_recording(recording)
        except (AudioError, DataError, PronunciationError, UtteranceError) as error:
            return error

    def _align_recording(self, recording: Recording) -> Alignment:
        text = recording.text or ""
        if recording.raw_text and normalize_label(recording.raw_text) == text:  # `text` may have been replaced since
            text = recording.raw_text
        return self._align_chunks(recording.read_chunks(), text, recording.name, recording.start or 0.0)

    def _align_chunks(self, chunks: Iterable[Audio], text: str, name: str, start: Seconds) -> Alignment:
        layout = parse_layout(text)
        transcript, sliding_window = self._compile_transcript(layout.words, name), SlidingWindow(chunks)
        segments = align_long_audio(transcript, sliding_window)
        if not any(segment.speech_frame_count for segment in segments):
            raise UtteranceError(f"{name}: no speech was found. Check that this is the right recording.")
        alignment = build_alignment(transcript, layout, segments, start, round(start + sliding_window.duration, 3))
        if not _is_acceptable_match(alignment, segments):
            raise UtteranceError(
                f"{name}: the speech does not fit the text. Check that they belong together, and the model's language."
            )
        return alignment

    def _compile_transcript(self, words: Sequence[str], name: str) -> CompiledTranscript:
        if not words:
            raise DataError(f"{name}: its text has no words, so there is nothing to align.")
        units, labels = self.model.acoustic.units, (*words, GARBAGE)
        try:
            return CompiledTranscript(self.model, labels, compile_lexicon(labels, units, self._pronouncer))
        except PronunciationError as cause:
            unpronounceable_words = self._find_unpronounceable_words(words)
            if sum(word in unpronounceable_words for word in words) > MAX_UNPRONOUNCEABLE_FRACTION * len(words):
                raise PronunciationError(f"{name}: {cause}") from None
        entries = [GARBAGE if word in unpronounceable_words else word for word in labels]
        lexicon = compile_lexicon(entries, units, self._pronouncer)
        return CompiledTranscript(self.model, labels, lexicon, unpronounceable_words)

    def _find_unpronounceable_words(self, words: Sequence[str]) -> frozenset[str]:
        if self._pronouncer is None:
            return frozenset(word for word in words if get_unit_name(word) not in self.model.acoustic.units.index)
        pronunciations = self._pronouncer.try_pronounce_all(words)
        return frozenset(word for word, variants in zip(words, pronunciations, strict=True) if not variants)


def _is_acceptable_match(alignment: Alignment, segments: list[AlignedSegment]) -> bool:
    """Whether enough of the words or of the speech match.

    This admits a clip of a long text, and a text for part of a long recording.
    """
    mismatched_indices = {
        mismatch.first_word + offset for mismatch in alignment.doubtful for offset in range(mismatch.word_count)
    }
    matched_words = [
        segment
        for segment in segments
        if segment.word_index is not None and segment.word_index not in mismatched_indices
    ]
    speech_fraction = sum(word.speech_frame_count for word in matched_words) / sum(
        segment.speech_frame_count for segment in segments
    )
    return max(len(matched_words) / len(alignment.words), speech_fraction) >= MIN_MATCHED_FRACTION
