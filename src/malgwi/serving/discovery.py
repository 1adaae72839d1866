"""Announces the Wyoming service over mDNS, so that Home Assistant discovers it."""

import asyncio
import logging
import socket
from typing import Any

from malgwi.core.errors import UsageError
from malgwi.serving.access_control import is_loopback

MAX_HOST_LABEL_CHARACTERS = 40  # a DNS label has at most 63 bytes, including the prefix and the port

log = logging.getLogger(__name__)


def get_announced_address(bound_address: Any) -> tuple[str | None, int]:
    """The host and port to announce for a socket's `bound_address`. The host is None for all interfaces."""
    if isinstance(bound_address, str) or ":" in bound_address[0] or is_loopback(bound_address[0]):
        raise UsageError("--zeroconf needs an IPv4 address on the network, such as --wyoming tcp://0.0.0.0:10300.")
    host, port = bound_address
    return None if host == "0.0.0.0" else host, port


async def announce_wyoming(host: str | None, port: int) -> None:
    """Answer mDNS queries until cancelled. A failure is logged, since clients can still connect by address."""
    from wyoming.zeroconf import HomeAssistantZeroconf
    from zeroconf import Error as ZeroconfError

    # Home Assistant derives its unique ID from this name, so it must not change between starts.
    name = f"malgwi-{socket.gethostname().partition('.')[0][:MAX_HOST_LABEL_CHARACTERS]}-{port}"
    try:
        announcer = HomeAssistantZeroconf(port, name, host)
        await announcer.register_server()
    except (OSError, ZeroconfError) as error:
        log.warning("--zeroconf: cannot announce %s: %r. Add the Wyoming integration by host and port.", name, error)
        return
    await asyncio.Event().wait()
