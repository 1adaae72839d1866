"""Evaluation on held-out recordings: the data of the confusion matrix and the DET curve."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from malgwi.evaluation.detection import compute_det_curve
from malgwi.evaluation.evaluate import evaluate
from malgwi.evaluation.trials import ScoredTrial
from malgwi.grammar import Grammar
from malgwi.model.model import Model
from malgwi.recognition.recognizer import Recognizer
from malgwi.serving.studio.prompts import normalize_phrase
from malgwi.serving.studio.recordings import StoredRecording

FOLD_COUNT = 3
EXCLUSION_GROUP_COUNT = 4  # groups of phrases; each costs one more decoding graph


def split_folds(recordings: Sequence[StoredRecording], require_phrase_coverage: bool) -> list[list[StoredRecording]]:
    """Assign each phrase's recordings to folds round-robin. The complement of every fold contains speech.

    With `require_phrase_coverage`, which training from scratch needs, a phrase's only recording is never held out.
    """
    by_phrase = defaultdict(list)
    for recording in recordings:
        by_phrase[normalize_phrase(recording.phrase)].append(recording)
    if sum(bool(recording.phrase) for recording in recordings) < 2:
        return []
    eligible_groups = [
        group for words, group in by_phrase.items() if words and (len(group) > 1 or not require_phrase_coverage)
    ]
    ordered_recordings = [
        recording for group in (*eligible_groups, by_phrase[()] if eligible_groups else []) for recording in group
    ]
    return [fold for offset in range(FOLD_COUNT) if (fold := ordered_recordings[offset::FOLD_COUNT])]


@dataclass
class FoldEvaluator:
    """Accumulates scored trials over folds."""

    grammar: Grammar
    recordings: Sequence[StoredRecording]
    jobs: int | None
    notes: list[str] = field(default_factory=list)
    _scored_trials: list[ScoredTrial] = field(default_factory=list)
    _simulated_negative_trials: list[ScoredTrial] = field(default_factory=list)

    def evaluate_fold(self, model: Model, fold: Sequence[StoredRecording]) -> None:
        phrase_keys = {normalize_phrase(phrase) for phrase in self.grammar.phrases}
        corpus_recordings = [
            recording.corpus_recording
            if not phrase_keys or normalize_phrase(recording.phrase) in phrase_keys
            else replace(recording.corpus_recording, text="")
            for recording in fold
        ]
        evaluation = evaluate(Recognizer(model, self.grammar), corpus_recordings, self.jobs)
        self._scored_trials += evaluation.scored_trials
        self.notes += [error for _, error in evaluation.failures]
        if len(phrase_keys) > 1 and all(
            normalize_phrase(recording.phrase) in phrase_keys for recording in self.recordings
        ):
            self._simulate_negatives(model, fold)

    def _simulate_negatives(self, model: Model, fold: Sequence[StoredRecording]) -> None:
        """Simulate negative examples: decode each recording against a phrase list that excludes its phrase."""
        phrases = self.grammar.phrases
        keys = list(dict.fromkeys(map(normalize_phrase, phrases)))
        for offset in range(EXCLUSION_GROUP_COUNT):
            excluded_keys = set(keys[offset::EXCLUSION_GROUP_COUNT])
            if negative_examples := [
                replace(recording.corpus_recording, text="")
                for recording in fold
                if normalize_phrase(recording.phrase) in excluded_keys
            ]:
                recognizer = Recognizer(
                    model, [phrase for phrase in phrases if normalize_phrase(phrase) not in excluded_keys]
                )
                self._simulated_negative_trials += evaluate(recognizer, negative_examples, self.jobs).scored_trials

    def to_json(self) -> dict[str, Any]:
        """The evaluation report. It is stored in studio.json, so its keys are part of that file's format."""
        ids = {str(recording.path): recording.id for recording in self.recordings}
        display_texts = {normalize_phrase(phrase): phrase for phrase in reversed(self.grammar.phrases)}
        trials, observed_phrases = [], set()
        for scored_trial in self._scored_trials:
            trial, text = scored_trial.trial, scored_trial.trial.recording.text or ""
            hypothesis_text = text if scored_trial.outcome == "right" else trial.hypothesis
            reference, hypothesis = (
                display_texts.setdefault(normalize_phrase(phrase), phrase) for phrase in (text, hypothesis_text)
            )
            observed_phrases |= {reference, hypothesis}
            trials.append(
                {
                    "take": ids[trial.recording.path],
                    "said": reference,
                    "heard": hypothesis,
                    "confidence": trial.confidence,
                }
            )
        return {
            "trials": trials,
            "phrases": [phrase for phrase in self.grammar.phrases if phrase in observed_phrases],
            "withheld": len(self._simulated_negative_trials),
            "curve": self._compute_curve(),
            "notes": list(dict.fromkeys(self.notes)),
        }

    def _compute_curve(self) -> list[list[float]] | None:
        """Rows of (threshold, miss rate, false accept rate). JSON has no infinity, so the last threshold is 2."""
        scored_trials = [*self._scored_trials, *self._simulated_negative_trials]
        is_correct = [scored_trial.outcome == "right" for scored_trial in scored_trials]
        curve = compute_det_curve([scored_trial.trial.confidence for scored_trial in scored_trials], is_correct)
        return None if curve is None else np.minimum(np.column_stack(curve), 2).tolist()
