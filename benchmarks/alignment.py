"""Align an hour of read English with a corrupted transcript: `python -m benchmarks.alignment [-m MODEL]`.

The audio is a concatenation of LibriSpeech recordings. Each is also aligned separately with its correct transcript,
which gives the reference times. The recording boundaries are ground truth that is independent of the aligner.
"""

import argparse
import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from benchmarks.harness import MALGWI_COMMAND, WORK_DIRECTORY, Row, load_rows, print_table, run_command, write_manifest
from malgwi.augmentation.tones import sum_sinusoids

SAMPLE_RATE = 16_000
TIME_TOLERANCE = 0.1  # seconds, for both ends of a word
SPAN_TOLERANCE = 0.3  # max seconds between a doubtful span and the edit that it detects
NEIGHBOR_COUNT = 3  # words on each side of an edit
CLEAN_RECORDING_COUNT = 4  # between two edits
EDIT_KINDS = (
    *("wrong word", "text lacks a sentence", "text adds a sentence", "text lacks a word", "text adds a word"),
    *("wrong word", "text lacks a paragraph", "text adds a paragraph", "a minute of silence"),
)


class TranscriptEdit(NamedTuple):
    kind: str
    start: float
    end: float
    inserted_word_indices: range  # words in the transcript that are not in the audio


@dataclass
class Chapter:
    audio: soundfile.SoundFile
    words: list[str] = field(default_factory=list)
    # (start, end) of each spoken word, by word index
    reference_times: dict[int, tuple[float, float]] = field(default_factory=dict)
    # (start, end) of the recording that contains it
    recording_spans: dict[int, tuple[float, float]] = field(default_factory=dict)
    edits: list[TranscriptEdit] = field(default_factory=list)

    @property
    def duration(self) -> float:
        return float(self.audio.frames / SAMPLE_RATE)

    def append_audio(self, row: Row) -> tuple[float, float]:
        """Append the recording in `row`. Returns its (start, end) in the chapter, in seconds."""
        start = self.duration
        self.audio.write(soundfile.read(row["path"], dtype="int16")[0])
        return start, self.duration

    def append_words(self, words: list[dict[str, Any]], recording_span: tuple[float, float]) -> None:
        for word in words:
            self.reference_times[len(self.words)] = recording_span[0] + word["start"], recording_span[0] + word["end"]
            self.recording_spans[len(self.words)] = recording_span
            self.words.append(word["word"])

    def add_edit(self, kind: str, start: float, end: float, inserted_words: list[str]) -> None:
        self.edits.append(
            TranscriptEdit(kind, start, end, range(len(self.words), len(self.words) + len(inserted_words)))
        )
        self.words += inserted_words


def synthesize_music(seconds: int, rng: random.Random) -> NDArray[np.float64]:
    """Plucked chords, two a second."""
    time = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    chords = [[110 * 2 ** (rng.randrange(30) / 12) for _ in range(3)] for _ in range(2 * seconds)]
    harmonics = np.arange(1, 9)
    amplitudes = np.tile(1 / harmonics, 3)
    notes = (sum_sinusoids(2 * np.pi * time, np.outer(chord, harmonics), amplitudes, np.float64) for chord in chords)
    return np.concatenate([0.06 * note * np.exp(-5 * time) for note in notes])


def build_chapter(path: Path, recordings: list[tuple[Row, dict[str, Any]]], unrelated_rows: list[Row]) -> Chapter:
    rng = random.Random(0)
    unrelated_sentences = (row["text"].split() for row in cycle(unrelated_rows))
    remaining_recordings, kinds = iter(recordings), cycle(EDIT_KINDS)
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "PCM_16") as audio:
        chapter = Chapter(audio)
        audio.write(synthesize_music(40, rng))
        chapter.add_edit("music before it", 0.0, chapter.duration, [])
        for recording_number, (row, alignment) in enumerate(remaining_recordings, 1):
            kind = "" if recording_number % (CLEAN_RECORDING_COUNT + 1) else next(kinds)
            words, start = alignment["words"], chapter.duration
            if kind in ("text lacks a sentence", "text lacks a paragraph"):
                for untranscribed_row in [
                    row,
                    *(next_row for next_row, _ in islice(remaining_recordings, 7 if "paragraph" in kind else 0)),
                ]:
                    chapter.append_audio(untranscribed_row)
                chapter.add_edit(kind, start, chapter.duration, [])
                continue
            if kind in ("text adds a sentence", "text adds a paragraph"):
                inserted_words = [
                    word for text in islice(unrelated_sentences, 15 if "paragraph" in kind else 1) for word in text
                ]
                chapter.add_edit(kind, start - 0.5, start + 0.5, inserted_words)
            elif kind == "a minute of silence":
                audio.write(np.random.default_rng(0).normal(0, 1e-4, 60 * SAMPLE_RATE))
                chapter.add_edit(kind, start, chapter.duration, [])
            recording_span = chapter.append_audio(row)
            if kind.endswith("word"):
                word_index = rng.randrange(len(words))
                chapter.append_words(words[:word_index], recording_span)
                keeps_word = kind == "text adds a word"
                edit_start, edit_end = (
                    start + words[word_index][edge] for edge in ("start", "start" if keeps_word else "end")
                )
                chapter.add_edit(
                    kind, edit_start, edit_end, [] if "lacks" in kind else [rng.choice(next(unrelated_sentences))]
                )
                words = words[word_index if keeps_word else word_index + 1 :]
            chapter.append_words(words, recording_span)
    path.with_suffix(".txt").write_text(" ".join(chapter.words), "utf-8")
    return chapter


def print_report(chapter: Chapter, alignment: dict[str, Any]) -> None:
    words, doubtful_spans = alignment["words"], alignment["doubtful"]

    def overlaps_edit(span: dict[str, Any], edit: TranscriptEdit) -> bool:
        return bool(span["start"] - SPAN_TOLERANCE <= edit.end and edit.start <= span["end"] + SPAN_TOLERANCE)

    def is_within_tolerance(word_index: int) -> bool:
        errors = np.subtract(
            (words[word_index]["start"], words[word_index]["end"]), chapter.reference_times[word_index]
        )
        return bool(words[word_index]["spoken"] and abs(errors).max() <= TIME_TOLERANCE + 1e-6)

    rows = []
    for kind, count in Counter(edit.kind for edit in chapter.edits).items():
        edits = [edit for edit in chapter.edits if edit.kind == kind]
        inserted_indices = [word_index for edit in edits for word_index in edit.inserted_word_indices]
        neighbor_indices = [
            word_index
            for edit in edits
            for word_index in range(
                edit.inserted_word_indices.start - NEIGHBOR_COUNT, edit.inserted_word_indices.stop + NEIGHBOR_COUNT
            )
            if word_index in chapter.reference_times
        ]
        detected_count = sum(any(overlaps_edit(span, edit) for span in doubtful_spans) for edit in edits)
        unspoken_cell = (
            f"{sum(not words[word_index]['spoken'] for word_index in inserted_indices)} of {len(inserted_indices)}"
            if inserted_indices
            else ""
        )
        rows.append(
            (
                kind,
                f"{detected_count} of {count}",
                unspoken_cell,
                f"{sum(map(is_within_tolerance, neighbor_indices))} of {len(neighbor_indices)}",
            )
        )
    print_table(("Edit", "Marked", "Added words reported as not spoken", "Neighbours within 0.1 s"), rows)

    in_recording_count = sum(
        words[word_index]["spoken"]
        and start - TIME_TOLERANCE <= words[word_index]["start"]
        and words[word_index]["end"] <= end + TIME_TOLERANCE
        for word_index, (start, end) in chapter.recording_spans.items()
    )
    false_alarms = [span for span in doubtful_spans if not any(overlaps_edit(span, edit) for edit in chapter.edits)]
    metrics = {
        "Minutes": f"{alignment['end'] / 60:.0f}",
        "Spoken words": len(chapter.reference_times),
        "Within 0.1 s": f"{sum(map(is_within_tolerance, chapter.reference_times)) / len(chapter.reference_times):.1%}",
        "Inside their recording": f"{in_recording_count / len(chapter.reference_times):.1%}",
        "Reported as not spoken": sum(not words[word_index]["spoken"] for word_index in chapter.reference_times),
        "False marks": f"{len(false_alarms)} ({sum(span['end'] - span['start'] for span in false_alarms):.0f} s)",
    }
    print_table(list(metrics), [list(metrics.values())])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--model", help="default: one trained on librispeech/train")
    parser.add_argument("--split", default="extra", help="settings are chosen on dev")
    parser.add_argument("--minutes", type=float, default=55, help="of speech; music and silences are added")
    options = parser.parse_args()
    model = options.model or WORK_DIRECTORY / "alignment.malgwi"
    if not options.model:
        run_command(
            *MALGWI_COMMAND,
            "train",
            write_manifest("alignment-train", load_rows("librispeech/train")),
            "-o",
            model,
            "--jobs",
            1,
        )

    rows = load_rows(f"librispeech/{options.split}")
    end_times = np.cumsum([soundfile.info(row["path"]).duration for row in rows])
    rows = rows[: end_times.searchsorted(60 * options.minutes) + 1]
    separate_run = run_command(
        *MALGWI_COMMAND, "align", "-m", model, write_manifest("alignment", rows), "--jobs", 1, allowed_status=1
    )
    aligned_recordings = [
        (row, alignment)
        for row, alignment in zip(rows, separate_run.parse_json_lines(), strict=True)
        if "error" not in alignment
    ]
    path = WORK_DIRECTORY / "chapter.wav"
    chapter = build_chapter(path, aligned_recordings, load_rows("librispeech/test"))
    chapter_run = run_command(*MALGWI_COMMAND, "align", "-m", model, path, "--jobs", 1)
    print_report(chapter, chapter_run.parse_json_lines()[0])
    doubtful_count = sum(bool(alignment["doubtful"]) for _, alignment in aligned_recordings)
    summary = f"{doubtful_count} marked, {len(rows) - len(aligned_recordings)} refused"
    runs = {"The chapter": chapter_run, f"Its {len(rows)} recordings alone ({summary})": separate_run}
    print_table(
        ("Run", "CPU s", "Peak MB"),
        [(name, f"{result.seconds:.0f}", f"{result.megabytes:.0f}") for name, result in runs.items()],
    )


if __name__ == "__main__":
    main()
