"""`--scheduler`: runs parallel work on Dask workers instead of threads."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from malgwi.core.extras import require_extra
from malgwi.parallel.executor import remote_executor, retry_on_worker_loss


@contextmanager
def cluster(address: str, *, patience: float = 60.0) -> Iterator[None]:
    """Inside this block, training and batches run on the workers of the Dask scheduler at `address`.

    `patience` is the timeout, in seconds, for waiting while the scheduler has no worker. Anyone who can connect to a
    scheduler can execute code on its workers and clients, so use it only on a trusted network.
    """
    with require_extra("cluster", "A scheduler"):
        from malgwi.parallel.dask_client import DaskWorkerPool
        from malgwi.parallel.dask_executor import DaskExecutor

    with closing(DaskWorkerPool(address, patience)) as worker_pool:
        retry_on_worker_loss(worker_pool.wait_for_workers)
        token = remote_executor.set(DaskExecutor(worker_pool))
        try:
            yield
        finally:
            remote_executor.reset(token)
