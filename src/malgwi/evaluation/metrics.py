"""Metrics over a group of recordings: a whole test set, or one speaker."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, get_args

import numpy as np

from malgwi.confidence.decision import Decision
from malgwi.evaluation import detection
from malgwi.evaluation.detection import DetCurve
from malgwi.evaluation.trials import ScoredTrial, TrialOutcome
from malgwi.text.edit_distance import EditCounts

RATE_NAMES = {
    "CA": "Correct accepts",
    "FAI": "Wrong accepts",
    "FR": "False rejects",
    "CR": "Correct rejects",
    "FAO": "False accepts",
}


@dataclass(frozen=True)
class Proportion:
    """`count` out of `total`. The field names are JSON keys."""

    count: int
    total: int

    @classmethod
    def from_flags(cls, flags: Iterable[bool]) -> Proportion:
        counts = Counter(flags)
        return cls(counts[True], counts.total())

    @property
    def rate(self) -> float | None:
        return self.count / self.total if self.total else None


@dataclass(frozen=True)
class Metrics:
    """Error and decision counts of a group of recordings. The field names are JSON keys."""

    recordings: int
    texts: Proportion  # recordings whose whole text is correct, out of those with a reference text
    words: EditCounts
    characters: EditCounts
    slots: Proportion  # recordings with every slot correct, out of those with reference slots
    each_slot: dict[str, Proportion]
    decisions: dict[TrialOutcome, dict[Decision, int]]

    @property
    def rates(self) -> dict[str, Proportion]:
        """Keyword verification rates, keyed as in RATE_NAMES.

        Only `accept` is acted on, so `confirm` counts as not accepted.
        """
        correct, incorrect, to_reject = (self.decisions[outcome] for outcome in get_args(TrialOutcome.__value__))
        in_grammar_count, to_reject_count = sum(correct.values()) + sum(incorrect.values()), sum(to_reject.values())
        return {
            "CA": Proportion(correct["accept"], in_grammar_count),
            "FAI": Proportion(incorrect["accept"], in_grammar_count),
            "FR": Proportion(in_grammar_count - correct["accept"] - incorrect["accept"], in_grammar_count),
            "CR": Proportion(to_reject_count - to_reject["accept"], to_reject_count),
            "FAO": Proportion(to_reject["accept"], to_reject_count),
        }

    @property
    def false_accepts(self) -> Proportion:
        """Accepted recordings out of those that should be rejected."""
        return self.rates["FAO"]

    def to_json(self) -> dict[str, Any]:
        return {
            "accuracy": self.texts.rate,
            "word_error_rate": self.words.rate,
            "character_error_rate": self.characters.rate,
            "slot_accuracy": self.slots.rate,
            "false_accept_rate": self.false_accepts.rate,
            **{name.lower(): proportion.rate for name, proportion in self.rates.items()},
            **asdict(self),
        }


class ConfidenceMetrics:
    """Discrimination and calibration of result or word confidences, from (confidence, is_correct) samples."""

    def __init__(self, samples: Sequence[tuple[float, bool]]) -> None:
        self.confidence = np.array([confidence for confidence, _ in samples], np.float64)
        self.is_correct = np.array([is_correct for _, is_correct in samples], np.bool_)
        self.accuracy = Proportion(int(self.is_correct.sum()), len(samples))
        self.auroc = detection.compute_auroc(self.confidence, self.is_correct)
        self.nce = detection.compute_normalized_cross_entropy(self.confidence, self.is_correct)
        self.calibration_error = detection.compute_calibration_error(self.confidence, self.is_correct)
        self.det = detection.compute_det_curve(self.confidence, self.is_correct)
        self.reliability = detection.compute_reliability_curve(self.confidence, self.is_correct)

    def to_json(self) -> dict[str, Any]:
        det = self.det and DetCurve(*(column[:-1] for column in self.det))  # JSON has no infinity
        return {
            **asdict(self.accuracy),
            "auroc": self.auroc,
            "nce": self.nce,
            "calibration_error": self.calibration_error,
            "det": det and {name: column.tolist() for name, column in det._asdict().items()},
            "reliability": {name: column.tolist() for name, column in self.reliability._asdict().items()},
        }


def aggregate_metrics(scored_trials: Sequence[ScoredTrial]) -> Metrics:
    slot_matches = [scored.slot_matches for scored in scored_trials if scored.slot_matches is not None]
    slot_names = sorted({name for matches in slot_matches for name in matches})
    counts = Counter((scored.outcome, scored.trial.decision) for scored in scored_trials)
    return Metrics(
        recordings=len(scored_trials),
        texts=Proportion.from_flags(
            scored.word_edits.errors == 0 for scored in scored_trials if scored.word_edits.total
        ),
        words=sum((scored.word_edits for scored in scored_trials), EditCounts()),
        characters=sum((scored.character_edits for scored in scored_trials), EditCounts()),
        slots=Proportion.from_flags(all(matches.values()) for matches in slot_matches),
        each_slot={
            name: Proportion.from_flags(matches[name] for matches in slot_matches if name in matches)
            for name in slot_names
        },
        decisions={
            outcome: {decision: counts[outcome, decision] for decision in get_args(Decision)}
            for outcome in get_args(TrialOutcome.__value__)
        },
    )
