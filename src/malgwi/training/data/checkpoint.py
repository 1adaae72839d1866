"""Checkpoints. A recipe is deterministic, so it resumes by running again and replaying the stored step results."""

import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from functools import cached_property, reduce
from itertools import chain
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakSet

from malgwi.core.errors import ClusterError, DataError, MalgwiError, UsageError
from malgwi.core.types import PathName
from malgwi.corpus.recording import Recording
from malgwi.parallel.disk_cache import (
    PRUNE_MARKER,
    RUNS_DIRECTORY,
    SECONDS_PER_DAY,
    CacheError,
    compute_digest,
    get_cache_directory,
    get_file_stamp,
    prune_cache,
    read_mapped,
    write_mapped,
)
from malgwi.parallel.executor import Executor
from malgwi.training.data.shard_files import StepCall, get_run_directory

# Training stays in memory until it has used this much CPU time, so that writing to disk is a small overhead.
MIN_CPU_SECONDS, CPU_SECONDS_PER_FRAME = 1.0, 1 / 60_000

log = logging.getLogger(__name__)


class ShardHolder(Protocol):
    def move_to_disk(self, run_name: str) -> None: ...


class Checkpoint:
    """The stored step results of one training command.

    `config` holds everything that determines the model, `sources` is DATA as passed, and `files` are the inputs other
    than recordings.
    """

    def __init__(
        self, config: object, sources: Sequence[object], recordings: Sequence[Recording], files: Sequence[PathName]
    ) -> None:
        self.run_name: str | None = None  # directory name; None until the checkpoint is on disk
        self.resumed = False
        self.replaying = False  # whether the last step's result was read from disk
        self.frame_count = 0  # frames held in memory
        self.holders: WeakSet[ShardHolder] = WeakSet()
        self._config_digest = compute_digest(config)
        self._sources = sources
        self._recordings = recordings
        self._files = files
        self._start_time_ns, self._start_cpu_seconds = time.time_ns(), time.process_time()
        self._last_step_name = ""
        self._pending_results: dict[str, Any] = {}
        self._locks = ExitStack()

    def run_step(self, call: StepCall, compute: Callable[[str], Any]) -> Any:
        """Return this step's stored result from an earlier run, or else `compute(step_name)`."""
        if (
            self.run_name is None
            and time.process_time() - self._start_cpu_seconds
            > MIN_CPU_SECONDS + CPU_SECONDS_PER_FRAME * self.frame_count
        ):
            self.ensure_directory()
        # The name hashes all steps so far, so a run that diverges from the earlier one matches no later result.
        step_name = self._last_step_name = compute_digest(
            self._last_step_name, getattr(call.step, "__qualname__", ""), call.arguments
        )
        if self.replaying:
            with suppress(CacheError):
                return read_mapped(self.ensure_directory() / f"{step_name}.step", verify=True)
        self.replaying = False
        result = compute(step_name)
        if self.run_name:
            write_mapped(self.ensure_directory() / f"{step_name}.step", result)
        else:
            self._pending_results[step_name] = copy(result)
        return result

    def ensure_directory(self) -> Path:
        """Return the checkpoint directory. The first call moves all state to disk, where it stays."""
        if self.run_name is None:
            for holder in list(self.holders):
                holder.move_to_disk(self._locked_run_name)
            for step_name, result in self._pending_results.items():
                write_mapped(get_run_directory(self._locked_run_name) / f"{step_name}.step", result)
            self.run_name, self._pending_results = self._locked_run_name, {}
            prune_cache()
        return get_run_directory(self.run_name)

    def try_resume(self) -> None:
        """Start replaying the checkpoint of the same command, if one exists. Delete its outdated checkpoints."""
        try:
            cache_root = get_cache_directory()
        except CacheError:  # reported later if the job needs the cache
            return
        for directory in (
            cache_root.glob(f"{RUNS_DIRECTORY}/{self._command_digest}-*")
            if any(cache_root.glob(f"{RUNS_DIRECTORY}/{self._config_digest}-*"))
            else ()
        ):
            if directory.name != self._expected_run_name:
                if self._try_lock(directory):
                    log.info("The data or malgwi has changed since the checkpoint, so training restarts.")
                    shutil.rmtree(directory, ignore_errors=True)
            elif self._locked_run_name == self._expected_run_name and (
                step_count := len(list(directory.glob("*.step")))
            ):
                log.info("Resuming from the checkpoint in %s, after %d steps.", directory, step_count)
                os.utime(directory)  # so that cache eviction treats it as in use
                self.run_name, self.resumed, self.replaying = self._expected_run_name, True, True
        if (
            any(cache_root.iterdir())
            and get_file_stamp(cache_root / PRUNE_MARKER)[1] < self._start_time_ns - SECONDS_PER_DAY * 1e9
        ):
            prune_cache()

    def flush_to_disk(self) -> None:
        """Persist the checkpoint of an interrupted run."""
        if (
            (self.run_name or self._pending_results)
            and self._locked_run_name == self._expected_run_name
            and any(self.ensure_directory().glob("*.step"))
        ):
            log.info("The checkpoint is in %s. The same command resumes from it.", self.ensure_directory())

    def delete_files(self, executor: Executor) -> None:
        if self.run_name:
            with suppress(ClusterError):  # files left on a worker are evicted by age
                executor.broadcast_call(_remove_run_directory, self.run_name)
            _remove_run_directory(self.run_name)

    def close(self) -> None:
        self._locks.close()

    @cached_property
    def _command_digest(self) -> str:
        return f"{self._config_digest}-{reduce(compute_digest, map(repr, self._sources), str(Path.cwd()))}"

    @cached_property
    def _expected_run_name(self) -> str:
        """Digest of the command, the input file stamps and the code version. Lazy, so a small job never computes it."""
        from malgwi.parallel.code_version import CODE_VERSION

        stamps = [get_file_stamp(file) for file in (*(recording.audio for recording in self._recordings), *self._files)]
        if self._pending_results and any(
            self._start_time_ns < change_time_ns <= time.time_ns() for *_, change_time_ns in stamps
        ):
            stamps.append((self._start_time_ns,))  # a file changed after it was read, so no later run may match
        return (
            f"{self._command_digest}-{reduce(compute_digest, map(repr, chain(self._recordings, stamps)), CODE_VERSION)}"
        )

    @cached_property
    def _locked_run_name(self) -> str:
        if self._try_lock(get_run_directory(self._expected_run_name)):
            return self._expected_run_name
        log.info("The same command is already running and has locked its checkpoint, so this run uses a separate one.")
        return f"second-{os.urandom(8).hex()}"

    def _try_lock(self, directory: Path) -> bool:
        from filelock import FileLock, Timeout

        try:
            self._locks.enter_context(FileLock(directory / "lock", timeout=0))
        except Timeout:
            return False
        except OSError, NotImplementedError:  # no lock support, or a full disk, which a later write reports
            pass
        return True


current_checkpoint: ContextVar[Checkpoint | None] = ContextVar("current_checkpoint", default=None)


@contextmanager
def use_checkpoint(checkpoint: Checkpoint, executor: Executor) -> Iterator[None]:
    """Make shards loaded inside this block use `checkpoint`. It is deleted on success, or if a retry would fail too."""
    context_token = current_checkpoint.set(checkpoint)
    try:
        checkpoint.try_resume()
        yield
    except DataError, UsageError:  # the same command would only fail again
        if not checkpoint.resumed:
            checkpoint.delete_files(executor)
        raise
    except KeyboardInterrupt, MalgwiError:
        with suppress(CacheError):
            checkpoint.flush_to_disk()
        raise
    else:
        checkpoint.delete_files(executor)
    finally:
        checkpoint.close()
        current_checkpoint.reset(context_token)


def _remove_run_directory(run_name: str) -> None:
    shutil.rmtree(get_run_directory(run_name), ignore_errors=True)
    prune_cache()
