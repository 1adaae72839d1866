"""Shard storage, one file per field. A step memory-maps only the fields that it reads and writes those it changes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from malgwi.parallel.disk_cache import RUNS_DIRECTORY, CacheError, get_cache_directory, read_mapped, write_mapped
from malgwi.training.data.shards import Shard

SHARD_FIELDS = tuple(shard_field.name for shard_field in fields(Shard))

FieldFiles = dict[str, str]  # field name to file name


class StepCall(NamedTuple):
    step: Callable[..., Any]
    arguments: tuple[Any, ...]


class ShardHandle(NamedTuple):
    """Reference to one shard. Its files are in the run directory, in the cache of the machine that processes it."""

    shard_index: int
    files: FieldFiles
    in_memory: Any = None  # the shard while it is in memory; before the first step, its source
    stale_files: tuple[str, ...] = ()  # files that no shard references


def get_run_directory(run_name: str) -> Path:
    return get_cache_directory() / RUNS_DIRECTORY / run_name


def evaluate_step(handle: ShardHandle, run_name: str | None, call: StepCall) -> Any:
    return call.step(_open_shard(handle, run_name), *call.arguments)


def transform_shard(handle: ShardHandle, run_name: str | None, call: StepCall, step_name: str) -> ShardHandle:
    """Apply `call` and return the new shard's handle. Without `run_name` it stays in memory and no file is written."""
    old_shard = _open_shard(handle, run_name)
    new_shard = call.step(old_shard, *call.arguments)
    changed_fields = [
        field_name
        for field_name in SHARD_FIELDS
        if not handle.files or getattr(new_shard, field_name) is not getattr(old_shard, field_name)
    ]
    files = {field_name: f"{step_name}-{handle.shard_index}.{field_name}" for field_name in changed_fields}
    if run_name:
        save_fields(new_shard, files, run_name)
    return ShardHandle(handle.shard_index, handle.files | files, None if run_name else new_shard)


def save_fields(shard: Shard, files: FieldFiles, run_name: str) -> None:
    directory = get_run_directory(run_name)
    for field_name, file in files.items():
        write_mapped(directory / file, getattr(shard, field_name))


def find_damaged_files(handle: ShardHandle, run_name: str) -> FieldFiles:
    """Return the files that are missing on this machine or fail verification."""
    directory, damaged = get_run_directory(run_name), {}
    for field_name, file in handle.files.items():
        try:
            read_mapped(directory / file, verify=True)
        except CacheError:
            damaged[field_name] = file
    return damaged


def rebuild_shard(source_and_files: tuple[Any, FieldFiles], run_name: str, history: Sequence[StepCall]) -> None:
    """Replay `history` on the source, and write the listed files again."""
    shard, files = source_and_files
    if files:
        for step, arguments in history:
            shard = step(shard, *arguments)
        save_fields(shard, files, run_name)


def _open_shard(handle: ShardHandle, run_name: str | None) -> Any:
    if run_name is None or not handle.files:
        return handle.in_memory
    directory = get_run_directory(run_name)
    for file in handle.stale_files:
        with suppress(OSError):
            (directory / file).unlink()
    shard: Any = object.__new__(_MappedShard)
    vars(shard).update(directory=directory, files=handle.files)
    return shard


class _MappedField:
    """Non-data descriptor that maps its file on first access. The instance attribute then shadows it."""

    def __init__(self, field_name: str) -> None:
        self._field_name = field_name

    def __get__(self, shard: Any, _owner: type) -> Any:
        return vars(shard).setdefault(self._field_name, read_mapped(shard.directory / shard.files[self._field_name]))


_MappedShard = type("_MappedShard", (Shard,), {field_name: _MappedField(field_name) for field_name in SHARD_FIELDS})
