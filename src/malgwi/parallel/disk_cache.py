"""The cache directory for training features and checkpoints, and its memory-mapped file format."""

import hashlib
import mmap
import os
import pickle
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from malgwi.core.errors import MalgwiError, UsageError
from malgwi.core.files import resolve_path, write_atomically

FEATURES_DIRECTORY, RUNS_DIRECTORY, PRUNE_MARKER = "features", "runs", "tidied"
SECONDS_PER_DAY = 86_400
RETENTION_DAYS = 14  # since a file was last used
DEFAULT_FEATURE_GIGABYTES = 5.0
MIN_MAPPED_BYTES = 1 << 16  # smaller arrays are copied, because each mapping keeps a file descriptor open
ALIGNMENT_BYTES = 64  # of the start of each part of a file
DISK_SPACE_HINT = "Free some disk space, or set MALGWI_CACHE to another directory."


class CacheError(MalgwiError):
    """The cache directory cannot be used."""


def get_cache_directory() -> Path:
    """Create and return the cache directory.

    Only its owner may have write access, because loading its pickles can execute code.
    """
    user_id = os.getuid() if hasattr(os, "getuid") else 0
    home_cache = os.path.expanduser("~/.cache")  # noqa: PTH111  # (Path.expanduser raises without a home directory)
    default_parent = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or home_cache
    configured_parent = os.environ.get("MALGWI_CACHE")
    for parent in (configured_parent,) if configured_parent else (Path(default_parent, "malgwi"), None):
        directory = Path(parent or tempfile.gettempdir(), f"malgwi-training-{user_id}").absolute()
        try:
            directory.mkdir(0o700, parents=True, exist_ok=True)
            stat_result = directory.lstat()
        except OSError as cause:
            problem = cause.strerror
            continue
        if os.name != "posix" or (stat_result.st_uid == user_id and not stat_result.st_mode & 0o022):
            return directory
        problem = "others can write to it"
    raise CacheError(f"{directory} cannot hold the cache: {problem}. Set MALGWI_CACHE to a directory that you own.")


def check_disk_space(required_bytes: float) -> None:
    """Raise `CacheError` unless the cache's file system has `required_bytes` free."""
    directory = get_cache_directory()
    if (free_bytes := shutil.disk_usage(directory).free) < required_bytes:
        raise CacheError(
            f"{directory}: training needs about {required_bytes / 1e6:,.0f} MB of disk space, "
            f"and {free_bytes / 1e6:,.0f} MB are free. " + DISK_SPACE_HINT
        )


def write_mapped(path: Path, value: object) -> None:
    """Write `value` as an int64 header (part count, checksum, part sizes), a pickle, and its large arrays."""
    arrays: list[memoryview] = []

    def route_buffer(buffer: pickle.PickleBuffer) -> bool:
        if not (is_in_band := buffer.raw().nbytes < MIN_MAPPED_BYTES):
            arrays.append(buffer.raw())
        return is_in_band

    parts = [memoryview(pickle.dumps(value, 5, buffer_callback=route_buffer)), *arrays]
    header = np.array([len(parts), _compute_checksum(parts), *map(len, parts)], np.uint64)
    try:
        # An fsync would cost more than a training step. The checksum detects corruption after a power failure.
        with write_atomically(path, durable=False) as temporary_path, temporary_path.open("wb") as file:
            for part in (header.data, *parts):
                file.write(bytes(-file.tell() % ALIGNMENT_BYTES))
                file.write(part)
    except MalgwiError as error:
        raise CacheError(f"{error} {DISK_SPACE_HINT}") from None


def read_mapped(path: Path, *, verify: bool = False) -> Any:
    """Load a file from `write_mapped`. Large arrays are mapped copy-on-write. `verify` also validates the checksum."""
    try:
        with path.open("rb") as file:
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        part_count, checksum = content[:16].cast("Q")
        parts, end = [], 16 + 8 * part_count
        for size in content[16:end].cast("Q"):
            end += -end % ALIGNMENT_BYTES + size
            parts.append(content[end - size : end])
        if end != len(content) or (verify and _compute_checksum(parts) != checksum):
            raise ValueError
    except (OSError, TypeError, ValueError) as cause:
        problem = cause.strerror if isinstance(cause, OSError) else "it is damaged"
        raise CacheError(f"{path} cannot be read: {problem}. Rerun the command to regenerate it.") from None
    return pickle.loads(parts[0], buffers=parts[1:])


def _compute_checksum(parts: list[memoryview]) -> int:
    part_sums = (
        int(np.frombuffer(part, np.uint64, len(part) // 8).sum()) + sum(part[len(part) & ~7 :]) for part in parts
    )
    return sum(part_sums) % 2**64


def compute_digest(*values: object) -> str:
    """A 16-digit hex hash of numbers, strings, arrays, and tuples and dataclasses of them.

    Other objects contribute only their type name.
    """
    hasher = hashlib.sha256()
    for chunk in _serialize_for_digest(values):
        hasher.update(chunk)
    return hasher.hexdigest()[:16]


def _serialize_for_digest(value: object) -> Iterator[bytes | memoryview]:
    if isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode()
        yield np.ascontiguousarray(value).data
    elif isinstance(value, str | int | float | np.number | os.PathLike | None):
        yield ascii(value).encode() + b","
    else:
        yield type(value).__name__.encode() + b"("
        if is_dataclass(value):
            value = tuple(getattr(value, field.name) for field in fields(value))
        for part in value if isinstance(value, tuple) else ():
            yield from _serialize_for_digest(part)
        yield b")"


def get_file_stamp(path: str | os.PathLike[str]) -> tuple[int, ...]:
    """(size, mtime_ns, ctime_ns) for change detection; zeros if the file is inaccessible."""
    try:
        stat_result = os.stat(resolve_path(path))  # noqa: PTH116  # (constructing a Path is slower)
    except OSError, ValueError:
        return (0, 0, 0)
    return stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns


def prune_cache() -> None:
    """Delete entries unused for `RETENTION_DAYS`, and the oldest features beyond the quota."""
    directory, cutoff_time, remaining_bytes = (
        get_cache_directory(),
        time.time() - RETENTION_DAYS * SECONDS_PER_DAY,
        _get_feature_quota(),
    )
    for run_directory in directory.glob(f"{RUNS_DIRECTORY}/*"):
        if get_file_stamp(run_directory)[1] < cutoff_time * 1e9:
            shutil.rmtree(run_directory, ignore_errors=True)
    stamps = {file: get_file_stamp(file) for file in directory.glob(f"{FEATURES_DIRECTORY}/*")}
    for file, (size, last_used_ns, _) in sorted(stamps.items(), key=lambda item: -item[1][1]):
        remaining_bytes -= size
        # another process may be writing a .part file
        if (remaining_bytes < 0 and file.suffix != ".part") or last_used_ns < cutoff_time * 1e9:
            with suppress(OSError):
                file.unlink()
    with suppress(OSError):
        (directory / PRUNE_MARKER).touch()


def _get_feature_quota() -> float:
    gigabytes = os.environ.get("MALGWI_CACHE_GB") or DEFAULT_FEATURE_GIGABYTES
    try:
        return float(gigabytes) * 1e9
    except ValueError:
        raise UsageError(f"MALGWI_CACHE_GB must be a number of gigabytes, not {gigabytes!r}.") from None
