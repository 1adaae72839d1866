"""Leave-one-speaker-out adaptation: the paper's experiment, and `malgwi adapt` on the default model.

python -m benchmarks.adaptation

Settings were tuned on other utterances of the new speaker: indices 25 to 36 of fsdd/train and 7 to 9 of kdigits.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import malgwi
from benchmarks.experiment_utils import Recordings, score_best_hypotheses
from benchmarks.harness import print_table
from benchmarks.new_speakers import SPLITS, list_speakers, select_utterances
from benchmarks.plotting import create_plot

# Indices among a speaker's utterances of one word. Models are trained on the other speakers.
TRAIN_INDICES = {"fsdd": range(1, 13), "kdigits": range(1, 10)}
ADAPTATION_INDICES = {"fsdd": range(1, 5), "kdigits": (1, 2, 0)}
TEST_INDICES = {"fsdd": range(5, 25), "kdigits": range(3, 7)}
ORIGINAL_SPEAKER_TEST_INDICES = (0,)  # utterances of the training speakers that are held out from training

ITERATION_COUNTS, UTTERANCE_COUNTS = (1, 2, 3, 4), (1, 2, 3)
PAPER_ACCURACIES = ("52.5", "75", "80", "80", "82.5", "64 to 73")
NO_PRIOR = {"prior": 0, "variance_prior": 0, "weight_prior": 0}
UPDATE_METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "FCM as published": ("fcm", NO_PRIOR | {"guided": False, "keep": 0, "spread": False}),
    "Maximum likelihood": ("map", NO_PRIOR),
    "FCM with priors": ("fcm", {"guided": False, "keep": 0, "spread": False}),
    "FCM with priors and guidance": ("fcm", {"keep": 0, "spread": False}),
    "FCM with all four (`fcm`)": ("fcm", {}),
    "MAP (`map`)": ("map", {}),
}


class SpeakerFold(NamedTuple):
    corpus: str
    speaker: str
    model: malgwi.Model
    original_speaker_test_set: Recordings

    def get_adaptation_set(self, utterances_per_word: int, noisy: bool = False) -> Recordings:
        return select_utterances(
            self.corpus, [self.speaker], ADAPTATION_INDICES[self.corpus][:utterances_per_word], noisy
        )

    def get_test_set(self, noisy: bool = False) -> Recordings:
        return select_utterances(self.corpus, [self.speaker], TEST_INDICES[self.corpus], noisy)

    def adapt_model(self, utterances: Recordings, method: str, **settings: Any) -> malgwi.Model:
        return malgwi.adapt(self.model, utterances, method=method, settings={"check": False} | settings, jobs=1)


class AccuracyStats(defaultdict):
    """For each condition key, whether each 1-best hypothesis is correct, pooled over the folds."""

    def __init__(self) -> None:
        super().__init__(list)

    def add_results(self, key: tuple, model: malgwi.Model, recordings: Recordings) -> None:
        self[key].extend(score_best_hypotheses(model, recordings))

    def compute_accuracy(self, *key: object) -> float:
        """Accuracy for `key`, in percent."""
        return 100 * np.mean(self[key])

    def count_errors(self, *key: object) -> int:
        return len(self[key]) - sum(self[key])


def generate_folds(corpus: str, recipe: str, **settings: Any) -> Iterator[SpeakerFold]:
    for speaker in list_speakers(corpus):
        train_speakers = set(list_speakers(corpus)) - {speaker}
        model = malgwi.train(
            select_utterances(corpus, train_speakers, TRAIN_INDICES[corpus]), recipe=recipe, settings=settings, jobs=1
        )
        yield SpeakerFold(
            corpus, speaker, model, select_utterances(corpus, train_speakers, ORIGINAL_SPEAKER_TEST_INDICES)
        )


def run_paper_experiment() -> None:
    """Adapt semi-continuous models of ten Korean words that were trained with fuzzy c-means."""
    stats = AccuracyStats()
    for fold in generate_folds("kdigits", "semicontinuous", update="fcm", copies=1):
        stats.add_results(("new",), fold.model, fold.get_test_set())
        stats.add_results(("original",), fold.model, fold.original_speaker_test_set)
        for name, (method, settings) in UPDATE_METHODS.items():
            for iterations, utterance_count in [(count, 2) for count in ITERATION_COUNTS] + [
                (2, count) for count in UTTERANCE_COUNTS if count != 2
            ]:
                adapted_model = fold.adapt_model(
                    fold.get_adaptation_set(utterance_count), method, iterations=iterations, **settings
                )
                stats.add_results(("new", name, iterations, utterance_count), adapted_model, fold.get_test_set())
                if utterance_count == 2:
                    stats.add_results(
                        ("original", name, iterations, utterance_count), adapted_model, fold.original_speaker_test_set
                    )

    def compute_curve(speaker_group: str, name: str, by_utterance_count: bool = False) -> list[float]:
        points = (
            [(2, utterance_count) for utterance_count in UTTERANCE_COUNTS]
            if by_utterance_count
            else [(iterations, 2) for iterations in ITERATION_COUNTS]
        )
        return [
            stats.compute_accuracy(speaker_group),
            *(stats.compute_accuracy(speaker_group, name, *point) for point in points),
        ]

    def format_cells(values: list[float]) -> list[str]:
        return [f"{value:.1f}" for value in values]

    rows = [
        (
            name,
            *format_cells(compute_curve("new", name)),
            " to ".join(format_cells(compute_curve("original", name)[:: len(ITERATION_COUNTS)])),
        )
        for name in UPDATE_METHODS
    ]
    header = ("% right, two takes", "Before", "1 iteration", *ITERATION_COUNTS[1:], "Original speakers")
    print_table(header, [("The paper, on its own data", *PAPER_ACCURACIES), *rows])
    header = ("% right, two iterations", "1 take", *UTTERANCE_COUNTS[1:])
    print_table(
        header,
        [(name, *format_cells(compute_curve("new", name, by_utterance_count=True)[1:])) for name in UPDATE_METHODS],
    )

    with create_plot("adaptation", 3) as panels:
        views = (("new", False), ("new", True), ("original", False))
        for panel, (speaker_group, by_utterance_count) in zip(panels, views, strict=True):
            for name in UPDATE_METHODS:
                panel.plot(
                    compute_curve(speaker_group, name, by_utterance_count),
                    "o-",
                    label=name.replace("`", ""),
                    markersize=4,
                )
            ticks = (0, *(UTTERANCE_COUNTS if by_utterance_count else ITERATION_COUNTS))
            label = "takes a word" if by_utterance_count else "iterations"
            panel.set(title=f"{speaker_group.capitalize()} speakers", xlabel=label, ylabel="% right", xticks=ticks)
        panels[1].legend(loc="lower right", fontsize="x-small")


def evaluate_fold(fold: SpeakerFold, noisy: bool, stats: AccuracyStats) -> None:
    key, utterances, test_set = (fold.corpus, noisy), fold.get_adaptation_set(2, noisy), fold.get_test_set(noisy)
    stats.add_results((*key, "none"), fold.model, test_set)
    stats.add_results((*key, "none", "original"), fold.model, fold.original_speaker_test_set)
    for method in ("auto", "fcm", "map", "fmllr"):
        adapted_model = fold.adapt_model(utterances, method, check=method in ("auto", "fcm"))
        stats.add_results((*key, method), adapted_model, test_set)
        if method in ("auto", "fcm"):
            stats.add_results((*key, method, "original"), adapted_model, fold.original_speaker_test_set)

    adapted_words = sorted({utterance.text for utterance in utterances})[::2]
    for name, model in (
        ("none", fold.model),
        ("auto", fold.adapt_model([utterance for utterance in utterances if utterance.text in adapted_words], "auto")),
    ):
        stats.add_results(
            (*key, name, "said"), model, [utterance for utterance in test_set if utterance.text in adapted_words]
        )
        stats.add_results(
            (*key, name, "unsaid"), model, [utterance for utterance in test_set if utterance.text not in adapted_words]
        )

    mislabeled_index = list_speakers(fold.corpus).index(fold.speaker)
    mislabeled = replace(utterances[mislabeled_index], text=utterances[mislabeled_index + 6].text, path="mislabelled")
    adapted_model = fold.adapt_model(
        [*utterances[:mislabeled_index], mislabeled, *utterances[mislabeled_index + 1 :]], "auto", check=True
    )
    stats.add_results((*key, "mislabelled"), adapted_model, test_set)
    stats[*key, "flagged"].append(any(str(error).startswith("mislabelled") for error in adapted_model.skipped))


def benchmark_default_models() -> None:
    stats = AccuracyStats()
    for corpus in SPLITS:
        for fold in generate_folds(corpus, "words"):
            for noisy in (False, True):
                evaluate_fold(fold, noisy, stats)
    keys = [(corpus, noisy) for corpus in SPLITS for noisy in (False, True)]

    def format_baseline_errors(*subkey: str) -> list[str]:
        return [f"{stats.count_errors(*key, 'none', *subkey)} of {len(stats[*key, 'none', *subkey])}" for key in keys]

    def format_error_reduction(method: str, *subkey: str) -> list[str]:
        pairs = [(stats.count_errors(*key, method, *subkey), stats.count_errors(*key, "none", *subkey)) for key in keys]
        return [
            f"{error_count} ({1 - error_count / max(baseline_error_count, 1):.0%})"
            for error_count, baseline_error_count in pairs
        ]

    def format_accuracy_loss(method: str) -> list[str]:
        return [
            f"{stats.compute_accuracy(*key, 'none', 'original') - stats.compute_accuracy(*key, method, 'original'):.1f}"
            for key in keys
        ]

    flagged_cells = [f"{sum(stats[*key, 'flagged'])} of {len(stats[*key, 'flagged'])}" for key in keys]
    print_table(
        ("Errors (share removed)", *(f"`{corpus}`{' in noise' * noisy}" for corpus, noisy in keys)),
        [
            ("Before", *format_baseline_errors()),
            ("`auto`", *format_error_reduction("auto")),
            ("`fcm`", *format_error_reduction("fcm")),
            ("`map`", *format_error_reduction("map")),
            ("`fmllr`", *format_error_reduction("fmllr")),
            ("`auto`, one take mislabelled", *format_error_reduction("mislabelled")),
            ("Such takes flagged", *flagged_cells),
            ("Only five words recorded: those, before", *format_baseline_errors("said")),
            ("Those, after `auto`", *format_error_reduction("auto", "said")),
            ("The other five, before", *format_baseline_errors("unsaid")),
            ("The other five, after `auto`", *format_error_reduction("auto", "unsaid")),
            ("Points that the original speakers lose, `fcm`", *format_accuracy_loss("fcm")),
            ("The same, `auto`", *format_accuracy_loss("auto")),
        ],
    )


if __name__ == "__main__":
    run_paper_experiment()
    benchmark_default_models()
