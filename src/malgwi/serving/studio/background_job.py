"""A cancellable job that runs in a background thread, independently of the page that started it."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread, main_thread
from typing import Any, Literal

from malgwi.core.errors import MalgwiError
from malgwi.core.progress import ProgressEstimator, progress_callback

type JobStatus = Literal["running", "done", "failed", "cancelled"]

log = logging.getLogger(__name__)


class _JobCancelled(Exception):
    pass


class BackgroundJob:
    """`marker_file` is removed when the job ends, so it remains if the process exits first."""

    def __init__(
        self,
        method: str,
        round_count: int,
        target: Callable[[ProgressEstimator], None],
        marker_file: Path | None = None,
    ) -> None:
        self._marker_file = marker_file
        self.status: JobStatus = "running"
        self._method, self._error = method, ""
        self._progress = ProgressEstimator(round_count)
        self._cancel_requested = Event()
        self._thread = Thread(target=self._run_target, args=(target,), name="malgwi-studio", daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        """Request cancellation, which takes effect at the job's next progress update."""
        self._cancel_requested.set()

    def to_json(self) -> dict[str, Any]:
        progress = self._progress
        return {
            "status": self.status,
            "method": self._method,
            "error": self._error,
            "fraction": progress.fraction_done,
            "round": progress.round,
            "rounds": progress.rounds,
            "step": progress.step,
            "done": progress.done,
            "total": progress.total,
        }

    def _update_progress(self, description: str, done: int, total: int) -> None:
        if self._cancel_requested.is_set():
            raise _JobCancelled
        self._progress.update_progress(description, done, total)

    def _run_target(self, target: Callable[[ProgressEstimator], None]) -> None:
        progress_callback.set(self._update_progress)
        try:
            target(self._progress)
            self._finish_job("done")
        except _JobCancelled:
            self._finish_job("cancelled")
        except Exception as error:  # every failure must set the status, or the page would poll indefinitely
            if not isinstance(error, MalgwiError):
                log.exception("The studio's training failed.")
            self._error = str(error) or repr(error)
            self._finish_job("failed")

    def _finish_job(self, status: JobStatus) -> None:
        # After Ctrl-C, the interpreter's shutdown makes the job fail. That is an interruption.
        if self._marker_file and main_thread().is_alive():
            with suppress(OSError):
                self._marker_file.unlink()
        self.status = status
