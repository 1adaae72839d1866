"""The inputs of a recipe, and its reports on the training data."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.model import AcousticModel
from malgwi.core.errors import DataError, MalgwiError, UtteranceError
from malgwi.core.files import write_file
from malgwi.core.types import PathName
from malgwi.corpus.recording import Recording
from malgwi.features.front_end import FrontEnd
from malgwi.parallel.executor import Executor
from malgwi.training.data.checkpoint import current_checkpoint
from malgwi.training.data.screening import AlignmentScores, compute_alignment_scores, find_duration_outliers
from malgwi.training.data.shards import Shards, TrainingUtterance

MIN_RECORDINGS_TO_RANK, MAX_RECORDINGS_LOGGED = 20, 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingJob:
    recordings: list[Recording]  # each has a text, which is empty for a recording to reject
    features: str | FrontEnd | None  # a name, or a pretrained front end
    lexicon: PathName | None
    seed: int
    executor: Executor
    skipped: list[MalgwiError] = field(default_factory=list)
    after_check: Callable[[list[MalgwiError]], object] | None = None
    _duration_warnings: dict[Recording, MalgwiError] = field(default_factory=dict)
    # set by `collect_aligned_utterances`; common to all copies of a job
    _alignment_scores: list[AlignmentScores] = field(default_factory=list)

    def record_skipped(self, *errors: MalgwiError) -> None:
        """Log each error as a warning, and add it to `skipped`."""
        for error in errors:
            log.warning("%s", error)
        self.skipped.extend(errors)

    def ensure_checkpoint_directory(self) -> Path:
        """Return the directory for recipe-specific checkpoints.

        It persists for a command until its model is written.
        """
        checkpoint = current_checkpoint.get()
        assert checkpoint, "only `train` keeps a checkpoint"
        return checkpoint.ensure_directory()

    def check_data(self, shards: Shards) -> None:
        """Before training, report unusable recordings and those whose duration does not match their transcript."""
        self.record_skipped(*shards.map_reduce(lambda shard: shard.errors))
        for recording, reason in find_duration_outliers(shards):
            self._duration_warnings[recording] = UtteranceError(f"{recording.name} {reason}. Check its text.")
            log.warning("%s", self._duration_warnings[recording])
        if self.after_check:
            self.after_check([*self.skipped, *self._duration_warnings.values()])

    def collect_aligned_utterances(self, shards: Shards, model: AcousticModel | None = None) -> list[TrainingUtterance]:
        """Return the speech utterances that aligned in the last pass, and report the others unless already reported.

        If that pass used an acoustic scale of 1, pass its `model`, so that `report_alignment_scores` can distinguish a
        wrong transcript from noise.
        """
        self._alignment_scores[:] = [alignment_scores := shards.map_reduce(compute_alignment_scores, model)]
        for utterance in compress(alignment_scores.utterances, np.isinf(alignment_scores.scores).tolist()):
            if utterance.recording in self._duration_warnings:
                self.skipped.append(self._duration_warnings[utterance.recording])
            else:
                self.record_skipped(
                    UtteranceError(f"{utterance.recording.name} does not fit its text, or is too short for it.")
                )
        if not (aligned := alignment_scores.get_aligned_utterances()):
            raise DataError("No recording fits its text. Check the texts, or train with fewer --states.")
        return aligned

    def get_used_recordings(self) -> list[Recording]:
        """Return the recordings from the last call of `collect_aligned_utterances`."""
        return [
            utterance.recording
            for alignment_scores in self._alignment_scores
            for utterance in alignment_scores.get_aligned_utterances()
        ]

    def report_alignment_scores(self, report: PathName | None) -> None:
        """After training, log the worst-aligned recordings, and write all scores to `report` as TSV."""
        [alignment_scores] = self._alignment_scores
        if (aligned_count := int(np.isfinite(alignment_scores.scores).sum())) >= MIN_RECORDINGS_TO_RANK:
            log.info("These aligned worst, so check their texts (log likelihood per frame minus the speaker's median):")
            worst = (entry for entry in alignment_scores.iter_worst_first() if entry[1] > -np.inf)
            for recording, score in islice(worst, min(MAX_RECORDINGS_LOGGED, aligned_count // 10)):
                log.info("%7.1f  %s", score, recording.name)
        if report is not None:
            write_file(report, alignment_scores.to_tsv())


def summarize_model(
    recipe: str, front_end: FrontEnd, acoustic: AcousticModel, utterances: list[TrainingUtterance]
) -> dict[str, Any]:
    """Return the fields that `malgwi info` prints."""
    emissions = acoustic.emissions
    return {
        "recipe": recipe,
        **front_end.info,
        "units": len(acoustic.units.names) - 2,
        "pdfs": emissions.pdf_count,
        **({"gaussians": len(emissions.weights)} if isinstance(emissions, Gaussians) else {}),
        "vocabulary": len({token for utterance in utterances for token in utterance.tokens}),
        "recordings": len(utterances),
        "speakers": len({utterance.recording.speaker for utterance in utterances} - {None}),
    }
