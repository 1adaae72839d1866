"""A read-only client of Home Assistant's WebSocket API."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from malgwi.core.errors import MalgwiError, UsageError
from malgwi.serving.home_assistant.snapshot import HomeSnapshot, build_entity_entries, build_location_entries

RESPONSE_TIMEOUT_SECONDS = 10.0
MAX_RESPONSE_BYTES = 64 * 2**20  # `get_states` returns every entity with its attributes
CHANGE_EVENTS = (
    "entity_registry_updated",
    "device_registry_updated",
    "area_registry_updated",
    "floor_registry_updated",
    "automation_reloaded",
    "homeassistant_started",
)

_WEBSOCKET_SCHEMES = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}
_frame_log = logging.getLogger(f"{__name__}.frames")
_frame_log.setLevel(logging.CRITICAL)  # at DEBUG, websockets logs each frame, including the token


class HomeAssistantError(MalgwiError):
    """Home Assistant is unreachable, is still starting, or sent an unexpected reply."""


class AuthenticationError(HomeAssistantError):
    """Home Assistant refused the token, or its user is not an administrator."""


def build_websocket_url(url: str) -> str:
    """The API endpoint for an instance's base `url`. A `url` that ends in /websocket keeps its path."""
    with suppress(ValueError, KeyError):
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0 and "@" not in parts.netloc and not parts.query:
            path = parts.path.rstrip("/")
            path += "" if path.endswith("/websocket") else "/api/websocket"
            return f"{_WEBSOCKET_SCHEMES[parts.scheme]}://{parts.netloc}{path}"
    # The value is not echoed, since it may contain credentials.
    raise UsageError("--home-assistant takes a URL with no credentials or query: http://homeassistant.local:8123.")


class _DirectConnect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Follow no redirect, which would send the token to another server."""
        return exc


@asynccontextmanager
async def open_client(websocket_url: str, token: str) -> AsyncIterator[HomeAssistantClient]:
    """Connect and authenticate. Network and protocol failures inside the block raise `HomeAssistantError`."""
    try:
        async with _DirectConnect(
            websocket_url,
            proxy=None,
            max_size=MAX_RESPONSE_BYTES,
            max_queue=None,  # events arrive while a grammar compiles, and must not block the keepalive
            open_timeout=RESPONSE_TIMEOUT_SECONDS,
            logger=_frame_log,
        ) as connection:
            client = HomeAssistantClient(connection)
            await client.authenticate(token)
            yield client
    except (OSError, WebSocketException) as cause:
        raise HomeAssistantError(f"Cannot reach Home Assistant: {str(cause) or 'timed out'}.") from None
    except ValueError, LookupError, TypeError, AttributeError:
        raise HomeAssistantError("The server's reply is not that of Home Assistant's WebSocket API.") from None


class HomeAssistantClient:
    """Sends one command at a time."""

    def __init__(self, connection: ClientConnection) -> None:
        self._connection, self._command_id, self._has_pending_event = connection, 0, False

    async def authenticate(self, token: str) -> None:
        async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
            if (await self._receive_message())["type"] != "auth_required":
                raise ValueError
            await self._connection.send(json.dumps({"type": "auth", "access_token": token}))
            if (await self._receive_message())["type"] != "auth_ok":
                raise AuthenticationError("Home Assistant refused the token in MALGWI_HOME_ASSISTANT_TOKEN.")

    async def subscribe_to_changes(self) -> None:
        for event_type in CHANGE_EVENTS:
            await self._send_command("subscribe_events", event_type=event_type)

    async def wait_for_event(self, timeout_seconds: float) -> None:
        """Return once an event has arrived since the last `fetch_snapshot` began, or after `timeout_seconds`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                while not self._has_pending_event:
                    await self._receive_message()

    async def fetch_snapshot(self) -> HomeSnapshot:
        self._has_pending_event = False
        if (await self._send_command("get_config"))["state"] != "RUNNING":  # its entities would be incomplete
            raise HomeAssistantError("Home Assistant is starting or stopping.")
        exposure = (await self._send_command("homeassistant/expose_entity/list"))["exposed_entities"]
        entity_ids = [entity_id for entity_id, assistants in exposure.items() if assistants.get("conversation")]
        registry_entries = await self._send_command("config/entity_registry/get_entries", entity_ids=entity_ids)
        lists = {
            "name": build_entity_entries(await self._send_command("get_states"), registry_entries),
            "area": build_location_entries(await self._send_command("config/area_registry/list")),
            "floor": build_location_entries(await self._send_command("config/floor_registry/list")),
        }
        sentences = (await self._send_command("conversation/sentences/list"))["trigger_sentences"]
        return HomeSnapshot(lists, sorted(set(sentences)))

    async def _send_command(self, command_type: str, **fields: Any) -> Any:
        self._command_id += 1
        async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
            await self._connection.send(json.dumps({"id": self._command_id, "type": command_type, **fields}))
            while (reply := await self._receive_message())["type"] != "result" or reply["id"] != self._command_id:
                pass
        if reply["success"]:
            return reply["result"]
        if (code := reply["error"]["code"]) == "unauthorized":
            raise AuthenticationError("The token in MALGWI_HOME_ASSISTANT_TOKEN must belong to an administrator.")
        raise HomeAssistantError(f"Home Assistant answered {command_type} with the error {code!r:.40}.")

    async def _receive_message(self) -> Any:
        message = json.loads(await self._connection.recv())
        self._has_pending_event |= message["type"] == "event"
        return message
