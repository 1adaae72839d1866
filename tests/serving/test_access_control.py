import socket

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from malgwi.core.errors import UsageError
from malgwi.serving import web
from malgwi.serving.access_control import AccessControlMiddleware
from malgwi.serving.sockets import bind_tcp, bind_uri, parse_host_port

APP = PlainTextResponse("served")


def get_status(headers=None, path="/", server_address="127.0.0.1", **access_options):
    """Return the HTTP status of an in-process GET request. No socket is opened."""
    return (
        TestClient(AccessControlMiddleware(APP, **access_options), f"http://{server_address}:2700")
        .get(path, headers=headers)
        .status_code
    )


@pytest.mark.parametrize("host", ["localhost:2700", "LOCALHOST", "127.0.0.1:9", "[::1]:2700", "pi.local:2700"])
def test_loopback_and_allowed_hosts_are_accepted(host):
    assert get_status({"host": host}, hosts=["Pi.local"]) == 200


@pytest.mark.parametrize("host", ["other.example", "localhost.other.example", "192.0.2.1", "", "[::1"])
def test_other_hosts_are_rejected(host):
    assert get_status({"host": host}) == 403


def test_non_loopback_server_accepts_ip_literals_but_not_host_names():
    assert get_status({"host": "192.0.2.7:80"}, server_address="192.0.2.1") == 200
    assert get_status({"host": "other.example"}, server_address="192.0.2.1") == 403


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"origin": "http://127.0.0.1:2700"}, 200),
        ({"origin": "https://kiosk.example"}, 200),
        ({"origin": "http://127.0.0.1:8000"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "audio"}, 403),
        ({"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 200),
    ],
)
def test_only_same_origin_and_allowed_origins_are_accepted(headers, expected):
    assert get_status(headers, origins=["https://Kiosk.example/"]) == expected


@pytest.mark.parametrize(
    ("headers", "path", "expected"),
    [
        ({}, "/", 401),
        ({"authorization": "Bearer open"}, "/", 401),
        ({}, "/?token=열려라", 401),
        ({"authorization": "bearer sesame"}, "/", 200),
        ({}, "/?token=sesame", 200),
        ({}, "/health", 200),
    ],
)
def test_token_is_read_from_header_or_query(headers, path, expected):
    assert get_status(headers, path, token="sesame", public_paths=["/health"]) == expected


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("2700", ("127.0.0.1", 2700)),
        (":2700", ("127.0.0.1", 2700)),
        ("tcp://0.0.0.0:10300", ("0.0.0.0", 10300)),
        ("[::1]:0", ("::1", 0)),
    ],
)
def test_address_defaults_to_loopback(address, expected):
    assert parse_host_port(address) == expected


@pytest.mark.parametrize("address", ["localhost", "localhost:99999", "stdio://", "udp://localhost:1"])
def test_address_requires_valid_port_and_scheme(address):
    with pytest.raises(UsageError, match="HOST:PORT"):
        parse_host_port(address)


def test_port_in_use_is_usage_error():
    with bind_tcp() as listener, pytest.raises(UsageError, match="already in use"):
        bind_tcp(port=listener.getsockname()[1])


def test_only_stale_socket_file_is_replaced(tmp_path):
    uri = f"unix://{tmp_path}/s"
    with bind_uri(uri), pytest.raises(UsageError, match="already in use"):
        bind_uri(uri)
    bind_uri(uri).close()
    (regular_file := tmp_path / "notes").write_text("kept")
    with pytest.raises(UsageError):
        bind_uri(f"unix://{regular_file}")
    assert regular_file.read_text() == "kept"


def test_incomplete_request_is_closed_after_header_timeout(serve_app, monkeypatch):
    monkeypatch.setattr(web, "HEADER_TIMEOUT_SECONDS", 0.05)
    with socket.create_connection(parse_host_port(serve_app(APP)), timeout=30) as client:
        client.sendall(b"GET / HT")
        assert client.recv(1) == b""
