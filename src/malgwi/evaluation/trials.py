"""A trial (one recording and its recognition result), and its score against the reference."""

from dataclasses import dataclass, field
from typing import Any, Literal

from malgwi.confidence.decision import Decision
from malgwi.corpus.recording import Recording
from malgwi.evaluation.correctness import is_correct_result
from malgwi.text.edit_distance import (
    EditCounts,
    WordAlignment,
    align_words,
    compare_slots,
    count_character_edits,
    count_word_edits,
    normalize_words,
)

type TrialOutcome = Literal["right", "wrong", "to_reject"]


@dataclass(frozen=True)
class Trial:
    recording: Recording
    hypothesis: str  # the best hypothesis, regardless of the decision; "" if no speech was detected
    slots: dict[str, Any]  # of the best hypothesis
    decision: Decision
    confidence: float
    words: tuple[tuple[str, float], ...] = ()  # (word, confidence) of the best hypothesis
    is_out_of_grammar: bool = False  # the reference text is not a sentence of the grammar
    is_semantic_match: bool = False  # hypothesis and reference have the same intent and slot values
    values: dict[str, Any] = field(default_factory=dict)  # slot values of the best hypothesis


@dataclass(frozen=True)
class ScoredTrial:
    trial: Trial
    outcome: TrialOutcome  # from the reference slots if there are any, else from the text or its semantic parse
    alignment: WordAlignment  # empty unless the recording has a reference text
    word_edits: EditCounts
    character_edits: EditCounts
    slot_matches: dict[str, bool] | None  # None unless the recording has reference slots

    @property
    def is_error(self) -> bool:
        return self.trial.decision == "accept" if self.outcome == "to_reject" else self.outcome == "wrong"

    @property
    def word_samples(self) -> list[tuple[float, bool]]:
        """(confidence, is_correct) of each hypothesis word. Empty if the recording has no reference text."""
        if not self.alignment and self.outcome != "to_reject":
            return []
        hypothesis_words = [
            (normalized, confidence) for word, confidence in self.trial.words for normalized in normalize_words(word)
        ]
        alignment = align_words(
            normalize_words(self.trial.recording.text or ""), tuple(word for word, _ in hypothesis_words)
        )
        word_matches = [reference == hypothesis for reference, hypothesis in alignment if hypothesis]
        return [
            (confidence, is_correct) for (_, confidence), is_correct in zip(hypothesis_words, word_matches, strict=True)
        ]

    def to_json(self) -> dict[str, Any]:
        trial, recording = self.trial, self.trial.recording
        span = {} if recording.start is None else {"start": recording.start, "end": recording.end}
        slots = {} if self.slot_matches is None else {"slots": recording.slots, "guessed_slots": trial.slots}
        return {
            "path": recording.path,
            **({"id": recording.id} if recording.id else {}),
            **span,
            "speaker": recording.speaker,
            "text": recording.text,
            "guess": trial.hypothesis,
            **slots,
            "outcome": self.outcome,
            "decision": trial.decision,
            "confidence": float(trial.confidence),
            "word_errors": self.word_edits.errors,
            "alignment": [[reference or None, hypothesis or None] for reference, hypothesis in self.alignment],
        }


def score_trial(trial: Trial) -> ScoredTrial:
    """Compare the trial's hypothesis with its reference text and slots."""
    recording = trial.recording
    reference = normalize_words(recording.text or "")
    should_reject = not reference or (trial.is_out_of_grammar and reference != normalize_words(trial.hypothesis))
    if should_reject and not recording.slots and recording.text is not None:
        return ScoredTrial(trial, "to_reject", [], EditCounts(), EditCounts(), None)
    hypothesis = normalize_words(trial.hypothesis) if reference else ()
    alignment = align_words(reference, hypothesis)
    slot_matches = None if recording.slots is None else compare_slots(recording.slots, trial.slots, trial.values)
    is_correct = is_correct_result(
        recording.text or "",
        trial.hypothesis if reference else "",
        is_semantic_match=trial.is_semantic_match,
        slot_matches=slot_matches if recording.slots or not reference else None,
    )
    outcome: TrialOutcome = "right" if is_correct else "wrong"
    return ScoredTrial(
        trial,
        outcome,
        alignment,
        count_word_edits(alignment),
        count_character_edits(reference, hypothesis),
        slot_matches,
    )
