"""The thread executor for `--jobs`. Kernels and matrix products release the GIL."""

import logging
import operator
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from malgwi.core.errors import ClusterError, UsageError

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor


TREE_FANOUT = 4  # children per node of a tree sum; each level keeps one partial sum in memory
MAX_WORKER_LOSSES = 5  # per step

log = logging.getLogger(__name__)


class WorkerLostError(ClusterError):
    """A worker was lost, and the current operation must be retried."""


class Executor:
    """Runs work on a thread pool, or in the calling thread if `pool` is None. `DaskExecutor` is the cluster version."""

    is_remote = False

    def __init__(self, jobs: int, pool: ThreadPoolExecutor | None) -> None:
        self.jobs, self._pool = jobs, pool

    def __reduce__(self) -> tuple[Any, ...]:
        return Executor, (1, None)  # an executor sent to a worker uses only that worker's thread

    def map[Item, ResultType](
        self, function: Callable[..., ResultType], items: Iterable[Item], *arguments: Any
    ) -> Iterator[ResultType]:
        """Yield `function(item, *arguments)` in item order, with at most `2 * jobs` results pending."""
        if self._pool is None:
            yield from (function(item, *arguments) for item in items)
            return
        running: deque[Future[ResultType]] = deque()
        for item in items:
            running.append(self._pool.submit(function, item, *arguments))
            if len(running) >= 2 * self.jobs:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def map_sum[Item, ResultType](
        self, function: Callable[..., ResultType], items: Sequence[Item], *arguments: Any
    ) -> ResultType:
        """The sum of the results of `map`.

        The summation order is fixed, so the result is bit-identical on any executor.
        """
        return tree_sum(self.map(function, items, *arguments), len(items))

    def pin_items(self, weights: Sequence[float]) -> Executor:
        """An executor for repeated passes over one item list, which keeps each item on one worker.

        `weights` are the items' costs.
        """
        return self

    def assign_workers(self) -> tuple[str, ...]:
        """The worker of each pinned item, valid until the next call. Assignments change after a `WorkerLostError`."""
        return ()

    def broadcast_call(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call `function` once in each remote worker process."""


def split_range(span: range) -> list[range]:
    """Split `span` into at most `TREE_FANOUT` contiguous ranges of nearly equal length."""
    branch_count = min(TREE_FANOUT, len(span))
    return [
        span[low:high]
        for low, high in pairwise(len(span) * branch_index // branch_count for branch_index in range(branch_count + 1))
    ]


def tree_sum[ResultType](results: Iterator[ResultType], count: int) -> ResultType:
    """Sum the next `count` values of `results` in a fixed tree order."""
    if count == 1:
        return next(results)
    return reduce(operator.add, (tree_sum(results, len(branch)) for branch in split_range(range(count))))


def retry_on_worker_loss[ResultType](operation: Callable[[], ResultType]) -> ResultType:
    """Call `operation`, retrying after a `WorkerLostError`, for at most `MAX_WORKER_LOSSES` attempts."""
    for _ in range(MAX_WORKER_LOSSES):
        try:
            return operation()
        except WorkerLostError as error:
            log.warning("%s", error)
    raise ClusterError(f"One step has lost {MAX_WORKER_LOSSES} workers. Look at their logs: they may need more memory.")


remote_executor: ContextVar[Executor | None] = ContextVar("remote_executor", default=None)  # set by `cluster`


def count_available_cores() -> int:
    """The number of CPU cores that this process may use."""
    return os.process_cpu_count() or 1


@contextmanager
def create_executor(jobs: int | None, *, local_only: bool = False) -> Iterator[Executor]:
    """An executor with `jobs` threads (default: one per core).

    Inside `cluster`, the Dask executor, unless `local_only`.

    BLAS is limited to one thread inside the block.
    """
    if jobs is None:
        jobs = count_available_cores()
    if jobs < 1:
        raise UsageError(f"The number of jobs must be 1 or more, not {jobs}.")
    with threadpool_limits(1, "blas"):
        if (cluster_executor := None if local_only else remote_executor.get()) or jobs == 1:
            yield cluster_executor or Executor(jobs, None)
            return
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(jobs, "malgwi")
        try:
            yield Executor(jobs, pool)
        finally:
            pool.shutdown(cancel_futures=True)
