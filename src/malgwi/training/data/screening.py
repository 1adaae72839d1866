"""Detection of wrong transcripts: by duration before training, and by alignment score after it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress

import numpy as np

from malgwi.acoustic.model import AcousticModel
from malgwi.core.outputs import escape_spreadsheet_cell
from malgwi.core.types import Doubles
from malgwi.corpus.recording import Recording
from malgwi.features.spectrum import FRAME_RATE
from malgwi.numerics.ragged import lengths_to_row_splits
from malgwi.training.data.shards import Shard, Shards, TrainingUtterance

MAX_DURATION_RATIO = 3.0  # between the speech duration and that expected from the transcript
SMOOTHING_FRAMES = 30  # added to both durations, since short utterances vary more
MEDIAN_PRIOR_COUNT = 2  # copies of the global median added per speaker, so that a sole recording can be an outlier


@dataclass(frozen=True)
class AlignmentScores:
    """Alignment scores of the speech utterances."""

    utterances: list[TrainingUtterance]
    scores: Doubles  # (utterance_count,) log likelihood per frame; -inf where alignment failed

    def __add__(self, other: AlignmentScores) -> AlignmentScores:
        return AlignmentScores(self.utterances + other.utterances, np.concatenate([self.scores, other.scores]))

    def get_aligned_utterances(self) -> list[TrainingUtterance]:
        return list(compress(self.utterances, np.isfinite(self.scores).tolist()))

    def iter_worst_first(self) -> Iterator[tuple[Recording, float]]:
        """Yield recordings by ascending score minus the speaker's median, as an atypical voice lowers all scores."""
        speaker_to_id: dict[str | None, int] = {}
        speaker_ids = np.array(
            [speaker_to_id.setdefault(utterance.recording.speaker, len(speaker_to_id)) for utterance in self.utterances]
        )
        is_aligned = np.isfinite(self.scores)
        row_ids = np.append(speaker_ids[is_aligned], np.arange(len(speaker_to_id)).repeat(MEDIAN_PRIOR_COUNT))
        scores = np.append(
            self.scores[is_aligned],
            np.full(len(speaker_to_id) * MEDIAN_PRIOR_COUNT, np.median(self.scores[is_aligned])),
        )
        row_splits = lengths_to_row_splits(np.bincount(row_ids))
        medians = scores[np.lexsort((scores, row_ids))][(row_splits[:-1] + row_splits[1:]) // 2]
        relative_scores = self.scores - medians[speaker_ids]
        return (
            (self.utterances[index].recording, float(relative_scores[index]))
            for index in relative_scores.argsort(kind="stable")
        )

    def to_tsv(self) -> str:
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter="\t", lineterminator="\n")
        writer.writerow(["fit", "path", "start", "speaker", "text", "origin"])
        for recording, score in self.iter_worst_first():
            path, *labels = (
                escape_spreadsheet_cell(cell or "")
                for cell in (recording.path, recording.speaker, recording.text, recording.origin)
            )
            writer.writerow([f"{score:.2f}", path, recording.start, *labels])
        return buffer.getvalue()


def compute_alignment_scores(shard: Shard, model: AcousticModel | None) -> AlignmentScores:
    """With `model`, subtract each frame's best silence or background score, since noise lowers that score too."""
    indices, utterances = _select_speech_originals(shard)
    log_likelihoods = shard.aligned.log_likelihoods
    if model and utterances:
        filler_scores = model.emissions.score_frames(
            shard.frames, np.arange(model.units.background_pdf + 1, dtype=np.int32)
        )
        log_likelihoods = log_likelihoods - np.add.reduceat(
            filler_scores.max(axis=1), shard.row_splits[:-1], dtype=np.float64
        )
    return AlignmentScores(utterances, (log_likelihoods / np.diff(shard.row_splits))[indices])


def find_duration_outliers(shards: Shards) -> list[tuple[Recording, str]]:
    """Return (recording, reason) where the speech is far too long or short for the text at the median speaking rate."""
    frames_per_char = np.concatenate(shards.map_reduce(lambda shard: [np.divide(*_measure_lengths(shard)[1:])]))
    return shards.map_reduce(_find_shard_outliers, float(np.median(frames_per_char)))


def _measure_lengths(shard: Shard) -> tuple[list[TrainingUtterance], Doubles, Doubles]:
    """Return the original speech utterances, their speech frame counts and their text lengths."""
    indices, utterances = _select_speech_originals(shard)
    speech_frame_counts = np.diff(np.flatnonzero(shard.is_speech).searchsorted(shard.row_splits))[indices]
    return (
        utterances,
        speech_frame_counts.astype(np.float64),
        np.array([_compute_text_length(utterance.tokens) for utterance in utterances], np.float64),
    )


@lru_cache(maxsize=256)  # commands repeat
def _compute_text_length(tokens: tuple[str, ...]) -> int:
    """Return the UTF-8 length plus one per word boundary. A Hangul syllable counts as 3 and a digit as 5."""
    text = " ".join(tokens)
    return 1 + len(text.encode()) + 4 * len(re.findall(r"\d", text))


def _find_shard_outliers(shard: Shard, frames_per_char: float) -> list[tuple[Recording, str]]:
    utterances, speech_frame_counts, text_lengths = _measure_lengths(shard)
    ratios = (speech_frame_counts + SMOOTHING_FRAMES) / (frames_per_char * text_lengths + SMOOTHING_FRAMES)
    return [
        (
            utterances[index].recording,
            f"holds {speech_frame_counts[index] / FRAME_RATE:.1f} s of speech, "
            f"where a text of its length takes about {frames_per_char * text_lengths[index] / FRAME_RATE:.1f} s",
        )
        for index in np.flatnonzero(np.maximum(ratios, 1 / ratios) > MAX_DURATION_RATIO).tolist()
    ]


def _select_speech_originals(shard: Shard) -> tuple[list[int], list[TrainingUtterance]]:
    indices = [
        index for index, utterance in enumerate(shard.utterances) if utterance.tokens and not utterance.copy_index
    ]
    return indices, [shard.utterances[index] for index in indices]
