"""An `Executor` that runs on a Dask cluster."""

import operator
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial, reduce
from itertools import accumulate, groupby
from typing import Any

from malgwi.parallel.dask_client import DaskFuture, DaskWorkerPool, TaskHandle
from malgwi.parallel.executor import (
    Executor,
    count_available_cores,
    retry_on_worker_loss,
    split_range,
)
from malgwi.parallel.serialization import SerializedTask

MAX_ITEMS_PER_TASK = 16  # each task has a few milliseconds of overhead
MIN_TASKS_PER_THREAD = 16  # if there are enough items, so that all threads finish together


class DaskExecutor(Executor):
    """Schedules items on any free worker, and reassigns the items of a lost worker."""

    is_remote = True

    def __init__(self, worker_pool: DaskWorkerPool) -> None:
        super().__init__(count_available_cores(), None)  # for work that stays local
        self._worker_pool = worker_pool

    def map[Item, ResultType](
        self, function: Callable[..., ResultType], items: Iterable[Item], *arguments: Any
    ) -> Iterator[ResultType]:
        if not (item_list := list(items)):
            return
        chunk_size = max(
            1,
            min(
                MAX_ITEMS_PER_TASK,
                len(item_list) // (MIN_TASKS_PER_THREAD * sum(self._worker_pool.thread_counts.values()) or 1),
            ),
        )
        chunks = _split_chunks(item_list, chunk_size)
        scheduler = _ChunkScheduler(self._worker_pool, SerializedTask.from_function(function, arguments), chunks)
        try:
            for chunk_index in range(len(chunks)):
                yield from retry_on_worker_loss(partial(scheduler.wait_for_chunk, chunk_index))
        finally:
            scheduler.cancel_running()

    def pin_items(self, weights: Sequence[float]) -> Executor:
        return _PinnedDaskExecutor(self._worker_pool, weights)

    def broadcast_call(self, function: Callable[..., object], *arguments: Any) -> None:
        def run_on_all_workers() -> None:
            self._worker_pool.wait_for_workers()
            task = SerializedTask.from_function(lambda _: function(*arguments), ())
            list(
                _map_on_workers(
                    self._worker_pool, task, [(worker, [None]) for worker in self._worker_pool.thread_counts]
                )
            )

        retry_on_worker_loss(run_on_all_workers)


class _ChunkScheduler:
    """Keeps two chunks in flight per worker thread, so that no thread idles between chunks."""

    def __init__(self, worker_pool: DaskWorkerPool, task: SerializedTask, chunks: Sequence[Sequence[Any]]) -> None:
        self._worker_pool, self._task, self._chunks = worker_pool, task, chunks
        self._task_handle: TaskHandle | None = None
        self._pending = deque(range(len(chunks)))
        self._running: dict[Future[Any], tuple[int, str, DaskFuture]] = {}
        self._results: dict[int, list[Any]] = {}

    def wait_for_chunk(self, chunk_index: int) -> list[Any]:
        try:
            while chunk_index not in self._results:
                self._submit_pending()
                for fetch, results in self._worker_pool.wait_for_first(self._running, accept_new_workers=True).items():
                    self._results[self._running.pop(fetch)[0]] = results
        except BaseException:
            self.cancel_running()
            raise
        return self._results.pop(chunk_index)

    def cancel_running(self) -> None:
        self._worker_pool.cancel_futures([future for *_, future in self._running.values()])
        self._pending.extendleft(sorted((chunk_index for chunk_index, *_ in self._running.values()), reverse=True))
        self._running, self._task_handle = {}, None

    def _submit_pending(self) -> None:
        if self._task_handle is None:
            self._worker_pool.wait_for_workers()
            self._task_handle = self._worker_pool.scatter_task(self._task)
        thread_counts, running_counts = (
            self._worker_pool.thread_counts,
            Counter(worker for _, worker, _ in self._running.values()),
        )
        while self._pending:
            worker = min(thread_counts, key=lambda worker: running_counts[worker] / thread_counts[worker])
            if running_counts[worker] >= 2 * thread_counts[worker]:
                return
            future = self._worker_pool.submit_items(worker, self._task_handle, self._chunks[self._pending[0]])
            self._running[self._worker_pool.fetch_result(future)] = self._pending.popleft(), worker, future
            running_counts[worker] += 1


class _PinnedDaskExecutor(DaskExecutor):
    """Assigns each item to a fixed worker. Adjacent items share a worker, so that most of a tree sum is local."""

    def __init__(self, worker_pool: DaskWorkerPool, weights: Sequence[float]) -> None:
        super().__init__(worker_pool)
        self._weights = weights
        self._thread_counts: dict[str, int] = {}
        self._task_sizes: dict[str, int] = {}
        self._assignments: tuple[str, ...] = ("",) * len(weights)

    def assign_workers(self) -> tuple[str, ...]:
        self._worker_pool.wait_for_workers()
        if self._thread_counts != self._worker_pool.thread_counts:
            self._thread_counts = dict(self._worker_pool.thread_counts)
            self._assignments = rebalance_assignments(self._assignments, self._weights, self._thread_counts)
            # A single thread can process all its items in one task. Multiple threads need a few tasks each to finish
            # together.
            self._task_sizes = {
                worker: max(1, item_count // (3 * self._thread_counts[worker] - 2))
                for worker, item_count in Counter(self._assignments).items()
            }
        return self._assignments

    def map[Item, ResultType](
        self, function: Callable[..., ResultType], items: Iterable[Item], *arguments: Any
    ) -> Iterator[ResultType]:
        chunks = []
        for worker, group in groupby(zip(self._assignments, items, strict=True), operator.itemgetter(0)):
            chunk_size = min(MAX_ITEMS_PER_TASK, self._task_sizes[worker])
            chunks += [(worker, chunk) for chunk in _split_chunks([item for _, item in group], chunk_size)]
        return _map_on_workers(self._worker_pool, SerializedTask.from_function(function, arguments), chunks)

    def map_sum[Item, ResultType](
        self, function: Callable[..., ResultType], items: Sequence[Item], *arguments: Any
    ) -> ResultType:
        task_handle = self._worker_pool.scatter_task(SerializedTask.from_function(function, arguments))

        def submit_sum(span: range) -> DaskFuture:
            [(worker, item_count)] = Counter(self._assignments[span.start : span.stop]).most_common(1)
            if len(span) == item_count <= self._task_sizes[worker]:
                return self._worker_pool.submit_items(
                    worker, task_handle, items[span.start : span.stop], sum_results=True
                )
            return self._worker_pool.submit_call(
                worker, reduce, operator.add, [submit_sum(branch) for branch in split_range(span)]
            )

        return next(_gather_results(self._worker_pool, [submit_sum(range(len(items)))]))  # type: ignore[no-any-return]


def _map_on_workers(
    worker_pool: DaskWorkerPool, task: SerializedTask, chunks: Iterable[tuple[str, Sequence[Any]]]
) -> Iterator[Any]:
    """Yield the results of `task` for each (worker, items) chunk, run on that worker."""
    task_handle = worker_pool.scatter_task(task)
    for results in _gather_results(
        worker_pool, [worker_pool.submit_items(worker, task_handle, items) for worker, items in chunks]
    ):
        yield from results


def _split_chunks[Item](items: Sequence[Item], chunk_size: int) -> list[Sequence[Item]]:
    return [items[start : start + chunk_size] for start in range(0, len(items), chunk_size)]


def _gather_results(worker_pool: DaskWorkerPool, futures: list[DaskFuture]) -> Iterator[Any]:
    """Yield the results in order. An error in any future is raised immediately."""
    fetches = [worker_pool.fetch_result(future) for future in futures]
    results: dict[Future[Any], Any] = {}
    running = set(fetches)
    try:
        for fetch in fetches:
            while fetch in running:
                results |= (completed := worker_pool.wait_for_first(running))
                running -= completed.keys()
            yield results.pop(fetch)
    finally:
        worker_pool.cancel_futures(futures if running else ())


def rebalance_assignments(
    assignments: Sequence[str], weights: Sequence[float], thread_counts: dict[str, int]
) -> tuple[str, ...]:
    """The worker of each item, with total weight proportional to `thread_counts`.

    Existing assignments are kept where possible, because a moved item must be recomputed.
    """
    weight_per_thread = sum(weights) / sum(thread_counts.values())
    capacity = {worker: weight_per_thread * thread_count for worker, thread_count in thread_counts.items()}
    unassigned = []
    for item_index, assigned_worker in enumerate(assignments):
        if capacity.get(assigned_worker, 0) >= weights[item_index] / 2:
            capacity[assigned_worker] -= weights[item_index]
        else:
            unassigned.append(item_index)
    # On a cumulative weight axis, each unassigned item goes to the worker whose free capacity contains its midpoint.
    available_workers = [worker for worker in capacity if capacity[worker] > 0] or list(capacity)
    capacity_ends, new_assignments, cumulative_weight = (
        list(accumulate(capacity[worker] for worker in available_workers)),
        list(assignments),
        0.0,
    )
    scale = capacity_ends[-1] / (sum(weights[item_index] for item_index in unassigned) or 1)
    for item_index in unassigned:
        midpoint, cumulative_weight = (
            (cumulative_weight + weights[item_index] / 2) * scale,
            cumulative_weight + weights[item_index],
        )
        new_assignments[item_index] = available_workers[sum(end < midpoint for end in capacity_ends[:-1])]
    return tuple(new_assignments)
