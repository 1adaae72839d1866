"""Exits with 0 if the Wyoming server on loopback answers a ping. Usage: check_health.py [PORT]"""

import json
import socket
import sys

DEFAULT_PORT = 10300
TIMEOUT_SECONDS = 10


def check_health(port: int) -> None:
    try:
        with socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS) as client, client.makefile("rb") as reader:
            client.sendall(b'{"type": "ping"}\n')
            event_type = json.loads(reader.readline())["type"]
    except (OSError, ValueError) as error:
        sys.exit(f"Port {port} did not answer a Wyoming ping: {error}")
    if event_type != "pong":
        sys.exit(f"Port {port} answered a Wyoming ping with {event_type!r}.")


if __name__ == "__main__":
    check_health(int(sys.argv[1]) if sys.argv[1:] else DEFAULT_PORT)
