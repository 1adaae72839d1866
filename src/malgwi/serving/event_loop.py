"""Runs the Wyoming and web servers on one event loop."""

import asyncio
import signal
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, closing, nullcontext, suppress
from typing import Any

from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits
from wyoming.info import Info

from malgwi.serving.reloading import Reloader
from malgwi.serving.service import RecognitionService
from malgwi.serving.sockets import BACKLOG
from malgwi.serving.web import SHUTDOWN_TIMEOUT_SECONDS, create_web_server
from malgwi.serving.wyoming import WyomingConnection


@asynccontextmanager
async def serve_wyoming(service: RecognitionService, info: Info, listener: socket.socket) -> AsyncIterator[None]:
    """Accept Wyoming clients on `listener` inside the block.

    On exit, wait for the transcriptions in progress, up to SHUTDOWN_TIMEOUT_SECONDS, then close all connections.
    """
    connections: dict[asyncio.Task[None], WyomingConnection] = {}

    def accept_client(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = WyomingConnection(service, info, reader, writer)
        connections[client_task := asyncio.create_task(connection.serve_client())] = connection
        client_task.add_done_callback(connections.pop)

    server = await asyncio.start_server(accept_client, sock=listener, backlog=BACKLOG)
    try:
        yield
    finally:
        server.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(SHUTDOWN_TIMEOUT_SECONDS):
                await asyncio.gather(*(connection.is_idle.wait() for connection in connections.values()))
        for client_task in connections:
            client_task.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


def run_servers(
    service: RecognitionService,
    wyoming: tuple[Info, socket.socket] | None,
    web: tuple[ASGIApp, socket.socket] | None,
    reloader: Reloader,
    background_jobs: Sequence[Callable[[], Coroutine[Any, Any, None]]],
    on_ready: Callable[[], None],
) -> None:
    """Serve until SIGINT or SIGTERM; SIGHUP reloads. `on_ready` is called once the signal handlers are installed.

    BLAS is limited to one thread, since `service` has its own thread pools.
    """

    async def serve_until_stopped() -> None:
        loop, should_stop = asyncio.get_running_loop(), asyncio.Event()
        # While Uvicorn runs, it handles SIGINT and SIGTERM itself, and raises them again after its shutdown.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(should_stop.set))
        if hasattr(signal, "SIGHUP"):
            loop.add_signal_handler(signal.SIGHUP, reloader.request_reload)
        web_server = create_web_server(web[0]) if web else None
        async with serve_wyoming(service, *wyoming) if wyoming else nullcontext(), asyncio.TaskGroup() as group:
            background_tasks = [group.create_task(job()) for job in (reloader.watch_files, *background_jobs)]
            on_ready()
            if web and web_server:
                group.create_task(web_server.serve([web[1]]))
            await should_stop.wait()
            if web_server:
                web_server.should_exit = True
            for task in background_tasks:
                task.cancel()

    with threadpool_limits(1, "blas"), closing(service):
        asyncio.run(serve_until_stopped())
