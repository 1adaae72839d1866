"""Compute the metrics that ``malgwi evaluate`` prints from a recognizer's hypotheses."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from malgwi.evaluation.metrics import RATE_NAMES, ConfidenceMetrics, Metrics, Proportion, aggregate_metrics
from malgwi.evaluation.trials import ScoredTrial, Trial, score_trial
from malgwi.text.edit_distance import EditCounts

__all__ = ["Evaluation", "Trial", "score_trials"]

type PairCounts = Counter[tuple[str, str]]  # count of each (reference, hypothesis) pair

HARD_NEGATIVE_NAMES = {
    "exact": "Accepted as its own text",
    "extra": "Accepted with an extra word",
    "replaced": "Accepted with another word",
    "missing": "Accepted with a word missing",
}
MAX_SUMMARY_CONFUSIONS = 5
OUTCOME_NAMES = {"right": "Right guesses", "wrong": "Wrong guesses", "to_reject": "To be rejected"}


@dataclass(frozen=True)
class Evaluation:
    """Metrics of a test set, overall and per speaker, with the scored trial of each recording."""

    overall: Metrics
    speakers: dict[str, Metrics]
    result_confidence: ConfidenceMetrics  # over the recordings with a non-empty hypothesis
    word_confidence: ConfidenceMetrics
    phrase_pairs: PairCounts  # whole texts, including correct ones
    word_confusions: PairCounts  # substitutions only
    scored_trials: list[ScoredTrial]
    failures: list[tuple[str, str]]  # (path, error); excluded from all metrics
    hard_negatives: dict[str, Proportion] = field(default_factory=dict)  # accepted, by kind; empty unless requested

    @property
    def is_command_set(self) -> bool:
        """Whether the references are single words or repeated phrases, rather than sentences that each occur once."""
        texts = {reference for reference, _ in self.phrase_pairs}
        return 2 * len(texts) <= self.phrase_pairs.total() or not any(" " in text for text in texts)

    @property
    def phrase_confusions(self) -> PairCounts:
        return Counter({pair: count for pair, count in self.phrase_pairs.items() if pair[0] != pair[1]})

    @property
    def confusions(self) -> PairCounts:
        """Phrase confusions for a command set, otherwise word confusions."""
        return self.phrase_confusions if self.is_command_set else self.word_confusions

    @property
    def outside_grammar(self) -> list[str]:
        """References that should be rejected only because they are out of grammar.

        They are excluded from error rates.
        """
        texts = (scored.trial.recording.text for scored in self.scored_trials if scored.outcome == "to_reject")
        return [text for text in texts if text]

    @property
    def confidences(self) -> dict[str, ConfidenceMetrics]:
        return {"results": self.result_confidence, "words": self.word_confidence}

    def to_json(self) -> dict[str, Any]:
        hard_negatives = {
            kind: {"count": rate.count, "total": rate.total} for kind, rate in self.hard_negatives.items()
        }
        return {
            **self.overall.to_json(),
            "outside_grammar": len(self.outside_grammar),
            "confidence": {name: metrics.to_json() for name, metrics in self.confidences.items()},
            "speakers": {name: metrics.to_json() for name, metrics in self.speakers.items()},
            "confusions": [
                {"expected": reference, "guessed": hypothesis, "count": count}
                for (reference, hypothesis), count in self.confusions.most_common()
            ],
            **({"hard_negatives": hard_negatives} if hard_negatives else {}),
            "results": [scored.to_json() for scored in self.scored_trials],
            "failures": [{"path": path, "error": error} for path, error in self.failures],
        }

    def summary(self) -> str:
        """Format the metrics for the terminal, omitting those that are undefined for this data."""
        overall = self.overall
        failure_note = f" (and {len(self.failures):,} that could not be read)" if self.failures else ""
        rows = [("Recordings", f"{overall.recordings:,}{failure_note}")]
        if out_of_grammar := self.outside_grammar:
            rows.append(
                (
                    "Outside the grammar",
                    f'{len(out_of_grammar):,}, such as "{out_of_grammar[0]}"; these are to be rejected',
                )
            )
        if overall.texts.total:
            rows.append(("Accuracy", _format_proportion(overall.texts)))
            rows.append(("Word error rate", _format_edits(overall.words)))
            rows.append(("Character error rate", _format_edits(overall.characters)))
        if overall.slots.total:
            rows.append(("Slot accuracy", _format_proportion(overall.slots)))
            rows += [(f"  {name}", _format_proportion(proportion)) for name, proportion in overall.each_slot.items()]
        rows += [
            (f"{RATE_NAMES[name]}, {name}", _format_proportion(proportion))
            for name, proportion in overall.rates.items()
            if proportion.total
        ]
        for outcome, counts in overall.decisions.items():
            if any(counts.values()):
                rows.append((OUTCOME_NAMES[outcome], ", ".join(f"{n:,} {decision}" for decision, n in counts.items())))
        rows += [
            (f"Confidence, {name}", _format_confidence_metrics(metrics))
            for name, metrics in self.confidences.items()
            if metrics.accuracy.total
        ]
        rows += [(HARD_NEGATIVE_NAMES[kind], _format_proportion(rate)) for kind, rate in self.hard_negatives.items()]
        if top_confusions := self.confusions.most_common(MAX_SUMMARY_CONFUSIONS):
            pairs = (
                f"{reference} -> {hypothesis or '(nothing)'} ({count})"
                for (reference, hypothesis), count in top_confusions
            )
            rows.append(("Most confused", ", ".join(pairs)))
        return "\n".join(f"{name:<21} {value}" for name, value in rows)


def score_trials(trials: Iterable[Trial], failures: Iterable[tuple[str, str]] = ()) -> Evaluation:
    """Score each best hypothesis regardless of its decision, and aggregate the metrics."""
    scored_trials = [score_trial(trial) for trial in trials]
    by_speaker = defaultdict(list)
    for scored in scored_trials:
        if speaker := scored.trial.recording.speaker:
            by_speaker[speaker].append(scored)
    alignments = [scored.alignment for scored in scored_trials if scored.alignment]
    return Evaluation(
        overall=aggregate_metrics(scored_trials),
        speakers={name: aggregate_metrics(by_speaker[name]) for name in sorted(by_speaker)},
        result_confidence=ConfidenceMetrics(
            [
                (scored.trial.confidence, scored.outcome == "right")
                for scored in scored_trials
                if scored.trial.hypothesis
            ]
        ),
        word_confidence=ConfidenceMetrics([sample for scored in scored_trials for sample in scored.word_samples]),
        phrase_pairs=Counter((_join_aligned_words(pairs, 0), _join_aligned_words(pairs, 1)) for pairs in alignments),
        word_confusions=Counter(pair for pairs in alignments for pair in pairs if all(pair) and pair[0] != pair[1]),
        scored_trials=scored_trials,
        failures=list(failures),
    )


def _join_aligned_words(alignment: list[tuple[str, str]], side: int) -> str:
    return " ".join(pair[side] for pair in alignment if pair[side])


def _format_proportion(proportion: Proportion) -> str:
    return f"{proportion.rate:.1%} ({proportion.count:,} of {proportion.total:,})"


def _format_confidence_metrics(metrics: ConfidenceMetrics) -> str:
    values_by_name = {"AUROC": metrics.auroc, "NCE": metrics.nce, "calibration error": metrics.calibration_error}
    return ", ".join(f"{name} {value:.3f}" for name, value in values_by_name.items() if value is not None)


def _format_edits(edits: EditCounts) -> str:
    breakdown = f"{edits.substitutions:,} substituted, {edits.deletions:,} deleted, {edits.insertions:,} inserted"
    return f"{edits.rate:.1%} ({breakdown}, of {edits.total:,})"
