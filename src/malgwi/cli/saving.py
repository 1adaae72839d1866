"""Helpers for the commands that write a model or a report."""

from collections.abc import Iterable

import click

import malgwi
from malgwi.core.errors import UsageError, UtteranceError
from malgwi.core.outputs import ALIGNMENT_REPORT, MODEL, OutputGuard


def check_model_output(output: str | None, inputs: Iterable[str | None], report: str | None = None) -> None:
    """Raise before any processing unless a model may be written to `output`, and a training report to `report`."""
    from malgwi.model.container import PRETRAINED_MODELS

    if output in PRETRAINED_MODELS:
        raise UsageError(f"-m {output} always means the pretrained model. Use another name, such as {output}.malgwi.")
    guard = OutputGuard(inputs)
    guard.reserve_path(output, MODEL)
    guard.reserve_path(report, ALIGNMENT_REPORT)


def format_skipped_count(model: malgwi.Model) -> str:
    return f"; {len(model.skipped)} skipped" if model.skipped else ""


def exit_with_skipped_status(model: malgwi.Model) -> None:
    """Exit with status 1 if a skipped recording could not be read, and otherwise with 0."""
    # A recording that was read but is unusable, such as a silent one, needs no action. An unreadable one does.
    click.get_current_context().exit(0 if all(isinstance(error, UtteranceError) for error in model.skipped) else 1)
