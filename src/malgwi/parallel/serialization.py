"""Serialization of tasks and results for workers in other processes."""

import io
import pickle
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self

import cloudpickle
from threadpoolctl import threadpool_limits

from malgwi.core.errors import ClusterError
from malgwi.core.files import working_directory
from malgwi.parallel.disk_cache import CacheError, get_file_stamp
from malgwi.parallel.executor import tree_sum

_CACHED_FUNCTION = type(lru_cache(len))
_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}


@dataclass(frozen=True)
class TaskResult:
    """Wraps a result, because Dask traverses bare lists and tuples and may convert one to the other."""

    value: Any

    def __add__(self, other: TaskResult) -> TaskResult:
        return TaskResult(self.value + other.value)


class SerializedTask:
    """A pickled function and its arguments. It is sent to each worker once, regardless of the number of items."""

    def __init__(self, payload: bytes, directory: Path) -> None:
        self._payload, self._working_directory = payload, directory
        self._deserialized: tuple[Callable[..., Any], tuple[Any, ...]] | None = None
        self._deserialize_lock = threading.Lock()

    @classmethod
    def from_function(cls, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Self:
        return cls(_TaskPickler().serialize_value((function, arguments)), Path.cwd())

    @property
    def size(self) -> int:
        """In bytes."""
        return len(self._payload)

    def __reduce__(self) -> tuple[Any, ...]:
        return SerializedTask, (self._payload, self._working_directory)

    def __call__(self, serialized_items: bytes, worker: str, sum_results: bool) -> TaskResult:
        """Run on a worker: the results for the items from `serialize_items`, or their sum if `sum_results`."""
        with self._deserialize_lock:
            _limit_blas_threads()
            function, arguments = self._deserialized = self._deserialized or pickle.loads(self._payload)
        stream = io.BytesIO(serialized_items)
        items, file_sizes = pickle.load(stream), pickle.load(stream)
        for file, size in file_sizes.items():
            if not file.is_file() or get_file_stamp(file)[0] != size:
                raise ClusterError(
                    f"The worker {worker} cannot see {file}, or has another file there. "
                    "Every machine needs the recordings at the same path, as on a shared file system."
                )
        token = working_directory.set(str(self._working_directory))
        try:
            results = (function(item, *arguments) for item in items)
            return TaskResult(tree_sum(results, len(items)) if sum_results else list(results))
        except CacheError as error:
            raise CacheError(f"On the worker {worker}: {error}") from None
        finally:
            working_directory.reset(token)


def serialize_items(items: Sequence[Any]) -> bytes:
    """Pickle `items` and the sizes of their audio files.

    Files missing on the client are omitted, and fail as ordinary bad recordings.
    """
    pickler = _TaskPickler()
    payload = pickler.serialize_value(items)
    stamps = {Path(file).absolute(): get_file_stamp(file) for file in pickler.audio_files}
    return payload + pickle.dumps({file: stamp[0] for file, stamp in stamps.items() if any(stamp)})


class _TaskPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles lambdas and objects with locks or cached methods. Locks are restored unlocked, and caches empty."""

    def __init__(self) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream, 5)
        self.audio_files: list[str] = []

    def serialize_value(self, value: object) -> bytes:
        self.dump(value)
        return self._stream.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(file := getattr(value, "audio", None), str) and file:  # a Recording
            self.audio_files.append(file)
        if type(value) in _LOCKS:
            return _LOCKS[type(value)], ()
        if isinstance(value, _CACHED_FUNCTION) and hasattr(value.__wrapped__, "__self__"):
            return _restore_lru_cache, (value.__wrapped__, value.cache_info().maxsize)
        return super().reducer_override(value)


def _restore_lru_cache(method: Callable[..., Any], max_size: int | None) -> Callable[..., Any]:
    return lru_cache(max_size)(method)


@cache
def _limit_blas_threads() -> None:
    threadpool_limits(1, "blas")  # a worker must use only its configured threads
