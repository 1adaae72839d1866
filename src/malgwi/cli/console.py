"""Output on standard error: log messages, progress bars and one-line errors."""

import gc
import io
import logging
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from malgwi.cli import EXIT_INTERRUPTED
from malgwi.core.errors import MalgwiError, UsageError
from malgwi.core.progress import progress_callback

if TYPE_CHECKING:
    from rich.progress import Progress

    from malgwi import Model, Result
    from malgwi.recognition.result import Doubt

PROGRESS_BAR_DELAY_SECONDS = 0.5  # shorter jobs show no progress bar


def print_message(message: object) -> None:
    """Print `message` to standard error."""
    print(message, file=sys.stderr)


def format_rejection(result: Result) -> str:
    """Describe a result that has no text: its decision, reason, best hypothesis, doubt and fallback transcript."""
    hypothesis_text = (
        f"; best hypothesis {result.alternatives[0].text!r} at {result.confidence:.2f}" if result.alternatives else ""
    )
    doubt_text = f"; {_format_doubt(result.doubt)}" if result.doubt else ""
    transcript_text = f"; transcript {result.transcript!r}" if result.transcript else ""
    return f"{result.decision} ({result.reason}){hypothesis_text}{doubt_text}{transcript_text}"


def _format_doubt(doubt: Doubt) -> str:
    match doubt.kind:
        case "extra":
            return f"extra speech, perhaps {doubt.competitor!r}"
        case "missing":
            return f"{doubt.word!r} may not have been said"
    return f"{doubt.word!r} may have been {doubt.competitor!r}" if doubt.competitor else f"{doubt.word!r} is unclear"


def warn_if_no_grammar(model: Model, search_options: Mapping[str, Any]) -> None:
    """Warn if a pretrained model decodes with no grammar or LM, where its accuracy is far below its best."""
    if "ready" in model.about and not (model.phrases or search_options["grammar"] or search_options["lm"]):
        print_message(
            "With no --grammar, this model uses a small general vocabulary. A phrase list gives far fewer errors."
        )


@contextmanager
def suppress_warnings(logger_name: str) -> Iterator[None]:
    """Drop records below ERROR from the logger `logger_name` inside the block."""
    logger = logging.getLogger(logger_name)
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(logging.NOTSET)


def tune_gc_for_long_running() -> None:
    """Freeze the objects allocated so far, and collect new ones frequently.

    Call once a long-running command has loaded.
    """
    gc.freeze()
    gc.set_threshold(2_000, 10, 10)


class CommandGroup(click.Group):
    """Maps errors to the exit status: 0 for success, 1 for an unusable input, 2 for a usage error, 130 for Ctrl-C."""

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdin, sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="replace" if stream is sys.stdin else "backslashreplace")
        try:
            with _report_to_stderr():
                return super().invoke(ctx)
        except MalgwiError as error:
            print_message(error)
            ctx.exit(2 if isinstance(error, UsageError) else 1)
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class _StderrLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


class _ProgressBar:
    """A single progress bar that shows the current stage."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._progress: Progress | None = None

    def update_progress(self, description: str, completed: int, total: int) -> None:
        if completed == total:
            self.close()
        elif self._progress:
            self._progress.update(self._progress.task_ids[0], description=description, completed=completed, total=total)
        elif time.monotonic() - self._start_time > PROGRESS_BAR_DELAY_SECONDS:
            from rich.console import Console
            from rich.progress import Progress

            # If stdout is a terminal, results are printed above the bar. Piped stdout is not redirected.
            console = Console(stderr=True, soft_wrap=True)
            self._progress = Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty())
            self._progress.add_task(description, completed=completed, total=total)
            self._progress.start()

    def close(self) -> None:
        if self._progress:
            self._progress.stop()
            self._progress = None


@contextmanager
def _report_to_stderr() -> Iterator[None]:
    logger, handler, progress_bar = logging.getLogger("malgwi"), _StderrLogHandler(), _ProgressBar()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    context_token = progress_callback.set(
        progress_bar.update_progress if sys.stderr.isatty() else progress_callback.get()
    )
    try:
        yield
    finally:
        progress_bar.close()
        progress_callback.reset(context_token)
        logger.removeHandler(handler)
