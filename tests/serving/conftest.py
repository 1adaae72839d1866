import asyncio
import threading
from contextlib import ExitStack, closing, contextmanager

import pytest

from malgwi.serving.service import RecognitionService
from malgwi.serving.sockets import bind_tcp, format_address
from malgwi.serving.web import create_web_server
from malgwi.serving.websocket import create_websocket_app


@contextmanager
def _serve_in_thread(app):
    server, listener = create_web_server(app), bind_tcp()
    thread = threading.Thread(target=asyncio.run, args=[server.serve([listener])])
    thread.start()
    try:
        yield format_address(listener)
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture
def serve_app():
    """`serve_app(app)` serves `app` on a free loopback port until the test ends, and returns HOST:PORT."""
    with ExitStack() as servers:
        yield lambda app: servers.enter_context(_serve_in_thread(app))


@pytest.fixture
def service_factory(digits_model):
    with ExitStack() as services:
        yield lambda model=digits_model, **service_options: services.enter_context(
            closing(RecognitionService(model, jobs=2, **service_options))
        )


@pytest.fixture
def server_factory(serve_app, service_factory):
    return lambda service=None, **access_options: serve_app(
        create_websocket_app(service or service_factory(), **access_options)
    )


@pytest.fixture
def address(server_factory):
    return server_factory()
