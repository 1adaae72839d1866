"""Render an evaluation as one self-contained HTML file with no scripts or network requests."""

import os
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

from malgwi.core.files import write_file
from malgwi.core.types import PathName
from malgwi.corpus.recording import Recording
from malgwi.evaluation.metrics import RATE_NAMES, Metrics
from malgwi.evaluation.plots import render_det_plot, render_reliability_plot
from malgwi.evaluation.scoring import OUTCOME_NAMES, Evaluation
from malgwi.evaluation.trials import ScoredTrial

MAX_MATRIX_PHRASES = 20
MAX_LISTED_CONFUSIONS = 30
MAX_WORST_RECORDINGS = 50


@dataclass(frozen=True)
class ConfusionMatrix:
    phrases: list[str]
    rows: list[list[int]]  # (phrase_count, phrase_count + 1); the last column counts any other or empty hypothesis
    omitted_count: int  # phrases beyond MAX_MATRIX_PHRASES


def write_report(evaluation: Evaluation, path: PathName, title: str) -> None:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("malgwi.evaluation", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda rate: "–" if rate is None else f"{rate:.1%}"
    environment.filters["decimal"] = lambda value: "–" if value is None else f"{value:.3f}"
    environment.filters["number"] = "{:,}".format
    environment.filters["link"] = partial(_build_audio_link, report_directory=Path(path).resolve().parent)
    errors = sorted(
        (scored for scored in evaluation.scored_trials if scored.is_error), key=_get_severity_key, reverse=True
    )
    confidences = {
        name.capitalize(): metrics for name, metrics in evaluation.confidences.items() if metrics.accuracy.total
    }
    det_curves = {name: metrics.det for name, metrics in confidences.items() if metrics.det}
    page = environment.get_template("report.html").render(
        title=title,
        overall=evaluation.overall,
        outside=evaluation.outside_grammar,
        outcome_names=OUTCOME_NAMES,
        rate_names=RATE_NAMES,
        confidences=confidences,
        det_plot=render_det_plot(det_curves) if det_curves else None,
        reliability_plot=render_reliability_plot({name: metrics.reliability for name, metrics in confidences.items()}),
        speakers=sorted(evaluation.speakers.items(), key=lambda item: _get_speaker_sort_key(item[1])),
        matrix=build_confusion_matrix(evaluation) if evaluation.is_command_set and evaluation.phrase_pairs else None,
        confusions=evaluation.confusions.most_common(MAX_LISTED_CONFUSIONS),
        mistakes=len(errors),
        worst=errors[:MAX_WORST_RECORDINGS],
        failures=evaluation.failures,
    )
    write_file(path, page.encode(errors="replace"))  # A file name may not be valid Unicode.


def build_confusion_matrix(evaluation: Evaluation) -> ConfusionMatrix:
    """Build the phrase confusion matrix. Above MAX_MATRIX_PHRASES phrases, keep the most confused pairs."""
    totals: Counter[str] = Counter()
    for (reference, _), count in evaluation.phrase_pairs.items():
        totals[reference] += count
    confused = [phrase for pair, _ in evaluation.phrase_confusions.most_common() for phrase in pair if phrase in totals]
    phrases = sorted(list(dict.fromkeys([*confused, *totals]))[:MAX_MATRIX_PHRASES])
    rows = [[evaluation.phrase_pairs[reference, hypothesis] for hypothesis in phrases] for reference in phrases]
    rows = [[*row, totals[reference] - sum(row)] for reference, row in zip(phrases, rows, strict=True)]
    return ConfusionMatrix(phrases, rows, len(totals) - len(phrases))


def _get_severity_key(scored: ScoredTrial) -> tuple[bool, int, float]:
    """Sort key for errors. An accepted error is acted on, so it outranks any error that was not accepted."""
    error_count = (
        scored.word_edits.errors or sum(not is_correct for is_correct in (scored.slot_matches or {}).values()) or 1
    )
    return scored.trial.decision == "accept", error_count, scored.trial.confidence


def _get_speaker_sort_key(metrics: Metrics) -> tuple[float, float, int]:
    """Sort key: lowest accuracy first, then highest word error rate, then largest recording count."""
    accuracy = metrics.texts.rate if metrics.texts.total else metrics.slots.rate
    return 1.0 if accuracy is None else accuracy, -(metrics.words.rate or 0.0), -metrics.recordings


def _build_audio_link(recording: Recording, report_directory: Path) -> str:
    """Link relative to `report_directory`, so it stays valid when the report is moved together with the data."""
    audio = Path(recording.audio).resolve()
    if audio.anchor == report_directory.anchor:
        link = quote(os.fsencode(Path(os.path.relpath(audio, report_directory)).as_posix()))
    else:  # another Windows drive
        link = audio.as_uri()
    if recording.start is None:
        return link
    return f"{link}#t={recording.start:.3f}" + ("" if recording.end is None else f",{recording.end:.3f}")
