"""Keeps a snapshot of Home Assistant current, and stores it for a start while Home Assistant is down."""

import asyncio
import hashlib
import json
import logging
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path

from malgwi.core.errors import MalgwiError
from malgwi.core.files import write_file
from malgwi.parallel.disk_cache import get_cache_directory
from malgwi.serving.home_assistant.client import (
    AuthenticationError,
    HomeAssistantError,
    build_websocket_url,
    open_client,
)
from malgwi.serving.home_assistant.snapshot import HomeSnapshot

DEBOUNCE_SECONDS = 0.5  # one edit fires several events, and the entity's state is written after them
REFRESH_INTERVAL_SECONDS = 60.0  # exposing an entity that has no unique ID fires no event
RETRY_INTERVAL_SECONDS = 3.0

log = logging.getLogger(__name__)


class HomeFollower:
    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = build_websocket_url(url), token
        self._snapshot, self._last_error_message = HomeSnapshot(), ""

    def load_initial_snapshot(self) -> HomeSnapshot:
        """Fetch a snapshot, else return the stored one, else an empty one. Raises `AuthenticationError`."""

        async def fetch_snapshot() -> HomeSnapshot:
            async with open_client(self._url, self._token) as client:
                return await client.fetch_snapshot()

        try:
            self._store_snapshot(asyncio.run(fetch_snapshot()))
        except AuthenticationError:
            raise
        except HomeAssistantError as error:
            self._report_error(error)
            self._snapshot = self._read_stored_snapshot()
        return self._snapshot

    async def follow_changes(self, on_change: Callable[[HomeSnapshot], Awaitable[None]]) -> None:
        """Call `on_change` with each snapshot that differs from the last. Reconnects until cancelled."""
        while True:
            try:
                await self._follow_connection(on_change)
            except AuthenticationError as error:  # Home Assistant can ban an address after repeated failed logins
                log.error("%s The last names stay in use. Restart with a valid token.", error)
                return
            except HomeAssistantError as error:
                self._report_error(error)
            await asyncio.sleep(RETRY_INTERVAL_SECONDS)

    async def _follow_connection(self, on_change: Callable[[HomeSnapshot], Awaitable[None]]) -> None:
        async with open_client(self._url, self._token) as client:
            await client.subscribe_to_changes()
            while True:
                snapshot = await client.fetch_snapshot()
                if self._last_error_message:
                    log.info("Connected to Home Assistant.")
                    self._last_error_message = ""
                if snapshot != self._snapshot:
                    self._store_snapshot(snapshot)
                    await on_change(snapshot)
                await client.wait_for_event(REFRESH_INTERVAL_SECONDS)
                await asyncio.sleep(DEBOUNCE_SECONDS)

    def _report_error(self, error: HomeAssistantError) -> None:
        if str(error) != self._last_error_message:
            log.warning("%s Retrying; until then, the last known names stay in use.", error)
        self._last_error_message = str(error)

    def _get_storage_path(self) -> Path:
        return get_cache_directory() / "home-assistant" / f"{hashlib.sha256(self._url.encode()).hexdigest()[:16]}.json"

    def _store_snapshot(self, snapshot: HomeSnapshot) -> None:
        self._snapshot = snapshot
        try:
            write_file(self._get_storage_path(), json.dumps(asdict(snapshot)))
        except MalgwiError as error:
            log.warning("Cannot store Home Assistant's names for the next start. %s", error)

    def _read_stored_snapshot(self) -> HomeSnapshot:
        try:
            return HomeSnapshot(**json.loads(self._get_storage_path().read_bytes()))
        except MalgwiError, OSError, ValueError, TypeError:
            log.warning("No names are stored from an earlier start, so only sentences without a name are recognized.")
            return HomeSnapshot()
