"""State shared by the clients of both protocols: the model, the thread pools and the limits."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from malgwi.core.errors import MalgwiError
from malgwi.core.types import Seconds
from malgwi.kws.spotter import Spotter
from malgwi.model.model import Model
from malgwi.recognition.endpointing import DEFAULT_PAUSE, check_pause
from malgwi.recognition.recognizer import Recognizer
from malgwi.serving import limits
from malgwi.serving.home_assistant.snapshot import HomeSnapshot
from malgwi.serving.limits import ClientError, ServerBusyError
from malgwi.serving.recognizer_cache import CompilerPool, RecognizerCache
from malgwi.serving.recognizer_loader import RecognizerLoader

log = logging.getLogger(__name__)


class RecognitionService:
    """`search_options` are keyword arguments of `Recognizer`.

    Clients' phrase lists inherit its lexicon and thresholds.

    `connections` is the maximum number of concurrent clients, and `idle` is their idle timeout in seconds.
    `partials` is the default of the WebSocket's config key. `home` fills the grammar's lists.
    """

    def __init__(
        self,
        model: Model,
        search_options: Mapping[str, Any] | None = None,
        spotter: Spotter | None = None,
        *,
        pause: Seconds = DEFAULT_PAUSE,
        jobs: int | None = None,
        connections: int = limits.MAX_CONNECTIONS,
        idle: Seconds = limits.IDLE_TIMEOUT,
        partials: bool = False,
        home: HomeSnapshot | None = None,
    ) -> None:
        check_pause(pause)
        self.model, self.spotter, self.pause, self.connection_count = model, spotter, pause, 0
        self._max_connections, self._idle_timeout = connections, idle
        self.include_partials = partials
        self.loader, self._compilers = RecognizerLoader(model, search_options or {}), CompilerPool()
        self.replace_recognizer(self.loader.load_recognizer(home))
        jobs = jobs or os.cpu_count() or 1
        # Decoding files and compiling grammars are slow, so they have separate pools and never delay a stream.
        self._stream_executor = ThreadPoolExecutor(jobs, "malgwi-stream")
        self._file_executor = ThreadPoolExecutor(jobs, "malgwi-file")

    @property
    def recognizer(self) -> Recognizer | None:
        """The recognizer of the server's own grammar or n-gram, if it has one."""
        return self.recognizers.base if self.loader.has_grammar else None

    def replace_recognizer(self, recognizer: Recognizer) -> None:
        """Use `recognizer` for new connections. Clients get only its siblings, so none can make it read a file."""
        self.recognizers = RecognizerCache(recognizer, self.loader.has_grammar, self._compilers)

    def warm_up(self) -> None:
        """Load the JIT kernels now, so that the first client does not wait for them."""
        self.recognizers.base.engine.warm_up()
        if self.spotter:
            self.spotter.spot(bytes(4 * limits.MIN_RATE), limits.MIN_RATE)

    def close(self) -> None:
        self._compilers.close()
        for executor in (self._stream_executor, self._file_executor):
            executor.shutdown(wait=False, cancel_futures=True)

    async def run_stream_task[ReturnT](self, task: Callable[[], ReturnT]) -> ReturnT:
        """Run `task`, a step of a stream, on the stream thread pool."""
        return await asyncio.get_running_loop().run_in_executor(self._stream_executor, task)

    async def run_file_task[ReturnT](self, task: Callable[[], ReturnT]) -> ReturnT:
        """Run `task`, which is too slow for the stream pool, on the file thread pool."""
        return await asyncio.get_running_loop().run_in_executor(self._file_executor, task)

    @contextmanager
    def reserve_connection(self) -> Iterator[None]:
        """Hold one connection slot inside the block, or raise `ServerBusyError`.

        Call only from the event loop's thread.
        """
        if self.connection_count >= self._max_connections:
            raise ServerBusyError(
                f"The server is at its limit of {self._max_connections} connections. Try again later."
            )
        self.connection_count += 1
        try:
            yield
        finally:
            self.connection_count -= 1

    @asynccontextmanager
    async def enforce_idle_timeout(self) -> AsyncIterator[None]:
        """Raise `ClientError` if the block takes longer than the idle timeout."""
        try:
            async with asyncio.timeout(self._idle_timeout):
                yield
        except TimeoutError:
            raise ClientError(f"The connection has stalled for {self._idle_timeout:g} seconds.") from None


def log_client_error(error: Exception, client_address: Any) -> str:
    """Log the `error` that ends a connection, and return a message that is safe to send to the client."""
    client_name = client_address[0] if client_address else "a local client"
    if isinstance(error, MalgwiError):
        log.warning("%s: %s", client_name, error)
        return str(error)
    log.error("%s: the server failed", client_name, exc_info=error)
    return "The server failed. Its log has the cause."
