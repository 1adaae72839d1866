"""Replaces the server's recognizer when its files or Home Assistant's names change."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from malgwi.core.errors import MalgwiError
from malgwi.grammar.loader import YAML_SUFFIXES
from malgwi.grammar.syntax import JSGF_SUFFIXES
from malgwi.recognition.recognizer import Recognizer
from malgwi.serving.home_assistant.snapshot import HomeSnapshot
from malgwi.serving.service import RecognitionService

POLL_INTERVAL_SECONDS = 0.5  # polling also works on network and container mounts, which deliver no events

log = logging.getLogger(__name__)


class FileWatcher:
    """Polls `paths`, the YAML files below a directory, and the possible imports beside a JSGF file."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = [Path(path) for path in paths]
        self._reported_state = self._polled_state = self._read_state()

    def poll_for_change(self) -> bool:
        """True once for each change, after two polls agree, so that a file is not read while it is being written."""
        previous_state, self._polled_state = self._polled_state, self._read_state()
        if self._polled_state == self._reported_state or self._polled_state != previous_state:
            return False
        self._reported_state = self._polled_state
        return True

    def _read_state(self) -> dict[Path, tuple[int, int, int]]:
        state = {}
        for path in self._iter_files():
            with suppress(OSError):
                if path.is_file():
                    status = path.stat()
                    state[path] = (status.st_ino, status.st_size, status.st_mtime_ns)
        return state

    def _iter_files(self) -> Iterator[Path]:
        for path in self._paths:
            yield path
            if path.is_dir():
                yield from (file for suffix in YAML_SUFFIXES for file in path.rglob(f"*{suffix}"))
            elif path.suffix.lower() in JSGF_SUFFIXES:
                yield from (file for suffix in JSGF_SUFFIXES for file in path.parent.glob(f"*{suffix}"))


class Reloader:
    """Compiles in a worker thread, one recognizer at a time. After a failure, the previous recognizer stays in use."""

    def __init__(self, service: RecognitionService, watcher: FileWatcher, home: HomeSnapshot | None = None) -> None:
        self._service, self._watcher, self._home = service, watcher, home
        self._lock, self._is_reload_requested = asyncio.Lock(), False

    def request_reload(self) -> None:
        self._is_reload_requested = True

    async def watch_files(self) -> None:
        """Reload after each file change and each `request_reload`, until cancelled."""
        while True:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            if await asyncio.to_thread(self._watcher.poll_for_change) or self._is_reload_requested:
                self._is_reload_requested = False
                await self.reload_files()

    async def reload_files(self) -> None:
        await self._replace_recognizer(lambda: self._service.loader.load_recognizer(self._home), "the grammar")

    async def apply_snapshot(self, home: HomeSnapshot) -> None:
        self._home = home
        await self._replace_recognizer(lambda: self._service.loader.apply_snapshot(home), "Home Assistant's names")

    async def _replace_recognizer(self, build_recognizer: Callable[[], Recognizer], subject: str) -> None:
        async with self._lock:
            try:
                self._service.replace_recognizer(await asyncio.to_thread(build_recognizer))
            except MalgwiError as error:
                log.error("Cannot reload %s, so the previous version stays in use. %s", subject, error)
            except Exception as error:
                log.exception("Reloading %s failed, so the previous version stays in use: %r", subject, error)
            else:
                log.info("Reloaded %s.", subject)
