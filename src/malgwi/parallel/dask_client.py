"""Dask worker management: discovery, version checks, task submission and failure detection."""

import asyncio
import logging
import operator
import pkgutil
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any

import distributed
from distributed import Client, KilledWorker, Security, connect

from malgwi.core.errors import ClusterError, UsageError
from malgwi.parallel.code_version import CODE_VERSION
from malgwi.parallel.executor import WorkerLostError
from malgwi.parallel.serialization import SerializedTask, serialize_items

type DaskFuture = distributed.Future
type TaskHandle = DaskFuture | SerializedTask

CONNECT_TIMEOUT = 5
RESPONSE_TIMEOUT = 60  # seconds; a busy scheduler may respond slowly
POLL_INTERVAL = 0.5
MAX_INLINE_BYTES = 500_000

log = logging.getLogger(__name__)


def _connect_client(address: str) -> Client:
    """Connect with a handshake timeout.

    Dask's timeout covers only opening the port, so it would hang on a server that never responds.
    """

    async def probe_scheduler() -> None:
        async with asyncio.timeout(CONNECT_TIMEOUT):
            await (await connect(address, **Security().get_connection_args("client"))).close()

    with ThreadPoolExecutor(1) as thread_pool:  # the calling thread may already run an event loop, as in a notebook
        thread_pool.submit(asyncio.run, probe_scheduler()).result()
    return Client(address, timeout=2 * CONNECT_TIMEOUT, set_as_default=False)


class DaskWorkerPool:
    """Submits each task to a named worker through a standard library function, so the scheduler needs no malgwi
    installation.

    Dask would keep a dead worker's tasks pending indefinitely, so every wait also polls the list of workers.
    """

    def __init__(self, address: str, worker_timeout: float) -> None:
        self.thread_counts: dict[str, int] = {}  # per worker that passed the version check
        self._address, self._worker_timeout, self._last_poll_time = address, worker_timeout, 0.0
        try:
            self._client = _connect_client(address)
        except (ValueError, TypeError) as cause:
            raise UsageError(f"{address!r} is not a scheduler's address, such as tcp://host:8786: {cause}.") from None
        except OSError, MemoryError:  # another protocol's handshake parses as a huge message length
            raise ClusterError(
                f"No Dask scheduler answers at {address}. Check the address, or start one with: dask scheduler"
            ) from None

    def close(self) -> None:
        with suppress(OSError):
            self._client.close(CONNECT_TIMEOUT)

    def wait_for_workers(self) -> None:
        """Register new workers and remove lost ones. If there are none, wait up to the worker timeout for one."""
        self._poll_workers(accept_new_workers=True)
        deadline = time.monotonic() + self._worker_timeout
        if not self.thread_counts:
            log.info("Waiting for a worker. Start one with: dask worker %s", self._address)
        while not self.thread_counts:
            if time.monotonic() >= deadline:
                raise ClusterError(
                    f"The scheduler at {self._address} has had no worker for {self._worker_timeout:g} s."
                )
            time.sleep(POLL_INTERVAL)
            self._poll_workers(accept_new_workers=True)

    def scatter_task(self, task: SerializedTask) -> TaskHandle:
        """Send `task` to one worker; the others fetch it from peers.

        A task of at most `MAX_INLINE_BYTES` is inlined in each submission, which is faster.
        """
        if task.size <= MAX_INLINE_BYTES:
            return task
        with self._translate_errors():
            return self._client.scatter(task, workers=list(self.thread_counts), hash=False)

    def submit_items(
        self, worker: str, task: TaskHandle, items: Sequence[Any], sum_results: bool = False
    ) -> DaskFuture:
        return self.submit_call(worker, operator.call, task, serialize_items(items), worker, sum_results)

    def submit_call(self, worker: str, *call: Any) -> DaskFuture:
        with self._translate_errors():
            return self._client.submit(*call, workers=[worker], pure=False)

    def fetch_result(self, future: DaskFuture) -> Future[Any]:
        """A local future that receives the result of `future` as soon as it is available."""

        async def gather_result() -> Any:
            try:
                return await self._client.gather(future, asynchronous=True)
            except (asyncio.CancelledError, CancelledError, KilledWorker) as cause:
                raise ConnectionError(cause) from None

        return asyncio.run_coroutine_threadsafe(gather_result(), self._client.loop.asyncio_loop)

    def wait_for_first(
        self, fetches: Collection[Future[Any]], accept_new_workers: bool = False
    ) -> dict[Future[Any], Any]:
        """Wait for at least one of `fetches` and return the completed results.

        `accept_new_workers` registers workers that join meanwhile.
        """
        while True:
            completed = wait(fetches, POLL_INTERVAL, FIRST_COMPLETED).done
            if time.monotonic() - self._last_poll_time >= POLL_INTERVAL:
                self._poll_workers(accept_new_workers)
            if completed:
                with self._translate_errors():
                    return {fetch: fetch.result().value for fetch in completed}

    def cancel_futures(self, futures: Collection[DaskFuture]) -> None:
        if futures and self._client.status == "running":
            with suppress(OSError):
                self._client.cancel(list(futures))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert Dask's connection errors to errors that name the lost worker or scheduler."""
        try:
            yield
        except OSError as cause:
            time.sleep(POLL_INTERVAL)  # let the scheduler detect the loss
            self._poll_workers(accept_new_workers=False)
            raise WorkerLostError(f"A task was lost, and will be retried: {cause}") from None
        except Exception:
            self._query_workers()
            raise

    def _query_workers(self) -> dict[str, int]:
        with suppress(OSError):
            if self._client.status == "running":
                return dict(self._client.nthreads(callback_timeout=RESPONSE_TIMEOUT))
        raise ClusterError(f"The Dask scheduler at {self._address} has stopped answering.") from None

    def _poll_workers(self, accept_new_workers: bool) -> None:
        live_workers, self._last_poll_time = self._query_workers(), time.monotonic()
        if lost_workers := [worker for worker in self.thread_counts if worker not in live_workers]:
            self.thread_counts = {
                worker: thread_count for worker, thread_count in self.thread_counts.items() if worker in live_workers
            }
            raise WorkerLostError(
                f"Lost the worker {' and '.join(lost_workers)}. Its tasks are reassigned to the other workers."
            )
        if accept_new_workers:
            self._register_workers(sorted(live_workers.keys() - self.thread_counts.keys()))

    def _register_workers(self, workers: list[str]) -> None:
        futures = {
            worker: self.submit_call(worker, pkgutil.resolve_name, "malgwi.parallel.code_version:CODE_VERSION")
            for worker in workers
        }
        for worker, version_fetch in [(worker, self.fetch_result(future)) for worker, future in futures.items()]:
            while not wait([version_fetch], POLL_INTERVAL).done and worker in self._query_workers():
                pass
            if worker not in (live_workers := self._query_workers()):
                self.cancel_futures([futures[worker]])
                continue
            worker_version = "no malgwi, or another version" if version_fetch.exception() else version_fetch.result()
            if worker_version != CODE_VERSION:
                raise ClusterError(
                    f"The worker {worker} runs {worker_version}, and this is {CODE_VERSION}. "
                    "Install the same version on every machine, and restart the workers."
                )
            self.thread_counts[worker] = live_workers[worker]
