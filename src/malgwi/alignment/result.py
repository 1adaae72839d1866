"""Alignment results and their mismatch spans. `to_json` returns the objects that `--format json` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from malgwi.alignment.cues import build_cues
from malgwi.alignment.layout import TextLayout
from malgwi.alignment.window import AlignedSegment, CompiledTranscript
from malgwi.core.types import Seconds
from malgwi.recognition.result import Phone, frame_to_seconds
from malgwi.text.subtitles import Cue

MIN_UNALIGNED_SPEECH_FRAMES = 15  # less speech outside the transcript is a breath or a click
POOR_FIT_LLR = -50.0  # threshold on a word's log-likelihood ratio against GARBAGE

MismatchReason = Literal["not_spoken", "not_in_text", "differs", "poor_fit", "unpronounceable"]


@dataclass(frozen=True)
class AlignedWord:
    """A transcript word with its times. An unspoken word has zero duration, at the time where it was expected."""

    word: str
    start: Seconds
    end: Seconds
    confidence: float
    spoken: bool = True


@dataclass(frozen=True)
class MismatchSpan:
    """A span where the recording and the transcript disagree.

    It covers `words[first_word : first_word + word_count]`.
    """

    reason: MismatchReason
    start: Seconds
    end: Seconds
    first_word: int
    word_count: int
    text: str


@dataclass(frozen=True)
class TextSpan:
    """A line or sentence, timed from its first to its last spoken word. With none, it has zero duration."""

    text: str  # with its punctuation and case
    start: Seconds
    end: Seconds
    first_word: int
    word_count: int
    spoken: bool  # whether any of its words is
    number: int  # 1-based; that of a line counts blank lines too


@dataclass(frozen=True)
class Alignment:
    words: tuple[AlignedWord, ...]  # every word of the transcript
    phones: tuple[Phone, ...]  # empty for a whole-word model
    doubtful: tuple[MismatchSpan, ...]
    start: Seconds  # of the recording, or of its segment
    end: Seconds
    lines: tuple[TextSpan, ...] = ()
    sentences: tuple[TextSpan, ...] = ()
    cues: tuple[Cue, ...] = field(default=(), repr=False)  # for subtitles; not in the JSON

    def to_json(self) -> dict[str, Any]:
        list_names = ("words", "phones", "doubtful", "lines", "sentences")
        return {"start": self.start, "end": self.end} | {
            name: [dict(vars(item)) for item in getattr(self, name)] for name in list_names
        }


def build_alignment(
    transcript: CompiledTranscript, layout: TextLayout, segments: Sequence[AlignedSegment], start: Seconds, end: Seconds
) -> Alignment:
    """Convert `segments`, whose frame 0 is at `start` seconds, to an alignment of every word of `layout`."""
    model, text = transcript.model, layout.words
    unpronounceable_indices = {index for index, word in enumerate(text) if word in transcript.unpronounceable_words}
    mismatches = [
        MismatchSpan(
            reason,
            frame_to_seconds(start_frame, start),
            frame_to_seconds(end_frame, start),
            word_indices.start,
            len(word_indices),
            " ".join(text[word_indices.start : word_indices.stop]),
        )
        for reason, start_frame, end_frame, word_indices in _find_mismatches(
            segments, len(text), unpronounceable_indices
        )
    ]
    words = {
        word_index: AlignedWord(text[word_index], mismatch.start, mismatch.start, 0.0, spoken=False)
        for mismatch in mismatches
        for word_index in range(mismatch.first_word, mismatch.first_word + mismatch.word_count)
    }
    for word in segments:
        if word.word_index is not None:
            times = frame_to_seconds(word.start, start), frame_to_seconds(word.end, start)
            is_pronounceable = word.word_index not in unpronounceable_indices
            confidence = model.confidence_model.compute_probability(word.evidence) if is_pronounceable else 0.0
            words[word.word_index] = AlignedWord(text[word.word_index], *times, round(confidence, 4))
    unit_names = model.acoustic.units.names
    phones = tuple(
        Phone(unit_names[phone.label], frame_to_seconds(phone.start, start), frame_to_seconds(phone.end, start))
        for word in (segments if model.unit_type == "phone" else ())
        for phone in word.phones
    )
    ordered_words = tuple(words[word_index] for word_index in range(len(text)))
    return Alignment(
        ordered_words,
        phones,
        tuple(mismatches),
        start,
        end,
        lines=tuple(_build_text_span(layout, ordered_words, *line) for line in layout.lines.items()),
        sentences=tuple(
            _build_text_span(layout, ordered_words, *sentence) for sentence in enumerate(layout.sentences, 1)
        ),
        cues=build_cues(layout, {index: (word.start, word.end) for index, word in words.items() if word.spoken}, end),
    )


def _build_text_span(layout: TextLayout, words: Sequence[AlignedWord], number: int, indices: range) -> TextSpan:
    timed_words = [words[index] for index in indices if words[index].spoken] or [words[indices.start]]
    first, last = timed_words[0], timed_words[-1]
    return TextSpan(layout.get_text(indices), first.start, last.end, indices.start, len(indices), first.spoken, number)


def _find_mismatches(
    segments: Sequence[AlignedSegment], word_count: int, unpronounceable_indices: set[int]
) -> Iterator[tuple[MismatchReason, int, int, range]]:
    """Yield (reason, start frame, end frame, word indices) of each mismatch, in time order."""
    next_word_index, previous_end = 0, 0
    garbage_segments: list[AlignedSegment] = []
    for segment in segments:
        if segment.word_index is None:
            garbage_segments.append(segment)
            continue
        yield from _find_gap_mismatches(
            garbage_segments, previous_end, segment.start, range(next_word_index, segment.word_index)
        )
        word_indices = range(segment.word_index, segment.word_index + 1)
        if segment.word_index in unpronounceable_indices:
            yield "unpronounceable", segment.start, segment.end, word_indices
        elif segment.llr < POOR_FIT_LLR:
            yield "poor_fit", segment.start, segment.end, word_indices
        next_word_index, previous_end, garbage_segments = segment.word_index + 1, segment.end, []
    yield from _find_gap_mismatches(
        garbage_segments, previous_end, max(previous_end + 1, segments[-1].end), range(next_word_index, word_count)
    )


def _find_gap_mismatches(
    garbage_segments: list[AlignedSegment], start: int, end: int, skipped_indices: range
) -> Iterator[tuple[MismatchReason, int, int, range]]:
    """Yield the mismatch, if any, in the gap between two aligned words."""
    if sum(segment.speech_frame_count for segment in garbage_segments) >= MIN_UNALIGNED_SPEECH_FRAMES:
        yield (
            "differs" if skipped_indices else "not_in_text",
            garbage_segments[0].start,
            garbage_segments[-1].end,
            skipped_indices,
        )
    elif skipped_indices:
        yield "not_spoken", start, end, skipped_indices
