"""Similarity patterns: the paper's experiment on real speech, and the default recipes.

python -m benchmarks.similarity [dev]
"""

import sys
from dataclasses import replace

import numpy as np

import malgwi
from benchmarks.experiment_utils import Recordings, load_recordings, score_best_hypotheses
from benchmarks.harness import print_table
from benchmarks.plotting import create_plot
from malgwi.features.lpc import LPC_TYPES
from malgwi.grammar import load_grammar
from malgwi.recognition.pattern_rescoring import PatternRescorer

AS_PUBLISHED = {"rule": "published", "deltas": 0, "energy": 0, "copies": 0}
MEL_STREAM_INDEX = LPC_TYPES.index("mel-lpcc")
PUBLISHED_ROWS = {  # values: the paper's gain over its mel-cepstrum HMM, where it reports one
    "`lpc`": "worst stream",
    "`lpcc`": "",
    "`weighted-lpcc`": "",
    "`mel-lpcc`": "best stream",
    "Patterns, `mel-lpcc`": "+0.9",
    "Patterns, four streams": "+6.3",
    "Plain sum, four streams": "",
}
DEFAULT_ROWS = [*(f"`discrete`, `{kind}`" for kind in LPC_TYPES), "`similarity`, plain sum", "`similarity`"]

Folds = list[tuple[Recordings, Recordings]]


def evaluate_published(train: Recordings, test: Recordings) -> np.ndarray:
    """Return whether each hypothesis is correct. Shape (row_count, recording_count).

    All rows use one set of HMMs and reference patterns, as in the paper.
    """
    model = malgwi.train(train, recipe="similarity", settings=AS_PUBLISHED, jobs=1)
    rescorer = PatternRescorer.from_model(model, load_grammar(model.phrases).graph)
    references = model.patterns.references.reshape(len(model.phrases), len(LPC_TYPES), -1)
    is_correct = []
    for recording in test:
        pattern, likelihoods = rescorer.extract_patterns(model.front_end.compute_features(recording.read()))
        distances = ((pattern.reshape(len(LPC_TYPES), -1) - references) ** 2).sum(axis=2)
        scores = [*likelihoods[0], -distances[:, MEL_STREAM_INDEX], -distances.sum(axis=1), likelihoods[0].sum(axis=0)]
        is_correct.append([model.patterns.sentences[row_scores.argmax()] == (recording.text,) for row_scores in scores])
    return np.transpose(is_correct)


def evaluate_defaults(train: Recordings, test: Recordings) -> np.ndarray:
    models = [malgwi.train(train, recipe="discrete", features=kind, jobs=1) for kind in LPC_TYPES]
    similarity = malgwi.train(train, recipe="similarity", jobs=1)
    return np.array(
        [score_best_hypotheses(model, test) for model in (*models, replace(similarity, patterns=None), similarity)]
    )


def build_korean_folds() -> Folds:
    """Two folds, each with four training speakers and four test speakers."""
    recordings = load_recordings("kdigits/all")
    speakers = sorted({recording.speaker for recording in recordings})
    halves = [[recording for recording in recordings if recording.speaker in speakers[offset::2]] for offset in (0, 1)]
    return [(halves[0], halves[1]), (halves[1], halves[0])]


def main(split: str = "test") -> None:
    corpora = {
        f"commands {split}": [(load_recordings("commands/train"), load_recordings(f"commands/{split}"))],
        "kdigits": build_korean_folds(),
    }
    published_accuracies, default_accuracies = (
        np.transpose(
            [100 * np.hstack([experiment(*fold) for fold in folds]).mean(axis=1) for folds in corpora.values()]
        )
        for experiment in (evaluate_published, evaluate_defaults)
    )
    names = [f"`{name.replace(' ', '` ')}" if " " in name else f"`{name}`" for name in corpora]

    def format_cells(row: np.ndarray, baselines: np.ndarray) -> list[str]:
        return [f"{value:.1f} ({value - baseline:+.1f})" for value, baseline in zip(row, baselines, strict=True)]

    rows = zip(PUBLISHED_ROWS.items(), published_accuracies, strict=True)
    print_table(
        ("As published: % right (over `mel-lpcc`)", "Paper", *names),
        [(*label, *format_cells(row, published_accuracies[MEL_STREAM_INDEX])) for label, row in rows],
    )
    best_stream_accuracies = default_accuracies[: len(LPC_TYPES)].max(axis=0)
    print_table(
        ("Defaults: % right (over the best stream)", *names),
        [
            (label, *format_cells(row, best_stream_accuracies))
            for label, row in zip(DEFAULT_ROWS, default_accuracies, strict=True)
        ],
    )
    print(
        f"\nOn commands {split}, similarity gains {default_accuracies[-1, 0] - best_stream_accuracies[0]:.1f} "
        "points. Paper: 6.3."
    )

    with create_plot("similarity", 2) as panels:
        tables = (
            (PUBLISHED_ROWS, published_accuracies, "As published"),
            (DEFAULT_ROWS, default_accuracies, "Defaults"),
        )
        for panel, (labels, table, title) in zip(panels, tables, strict=True):
            for name, column, marker in zip(corpora, table.T, "os", strict=True):
                panel.plot(column, [label.replace("`", "") for label in labels], marker, label=name)
            panel.set(
                title=title, xlabel="% right", xlim=(min(published_accuracies.min(), default_accuracies.min()) - 3, 100)
            )
            panel.invert_yaxis()
            panel.grid(alpha=0.3)
        panels[1].legend(loc="lower left", fontsize="small")


if __name__ == "__main__":
    main(*sys.argv[1:])
