"""A disk cache for kernels' machine code, built on Numba's private API. pyproject.toml bounds Numba's version.

Numba's own cache (`cache=True`) imports the whole compiler on loading, ignores inlined functions and constants of other
files, and has an index that concurrent processes can corrupt.

Here each kernel has one file per signature and processor, written atomically. It holds a checksum, then the pickled
code. The checksum also covers the cache key, so a stale or damaged file is a cache miss and gets overwritten.
"""

import hashlib
import pickle
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, EnumType
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite  # type: ignore[import-untyped]
import numba
import numpy as np
from numba.core import config, serialize, types
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.runtime import rtsys
from numba.core.types import containers

from malgwi.core.errors import MalgwiError
from malgwi.core.files import write_atomically

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_LIBRARIES = (llvmlite, numba, np)
_NUMBA_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE")


class KernelCache(FunctionCache):  # type: ignore[misc]
    """The cache of one kernel. `dispatcher` is the result of `numba.njit`."""

    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher.py_func)
        self._dispatcher = dispatcher

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel, or None on a miss. Imports neither Numba's compiler nor `scipy.linalg`."""
        path, key = self._locate_entry(signature, context.codegen())
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(key + payload).digest():
            return None
        rtsys.initialize(context)
        return self._impl.rebuild(context, pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        path, key = self._locate_entry(signature, compiled.codegen)
        payload = serialize.dumps(self._impl.reduce(compiled))
        # A write error, such as a full disk, only slows the next start.
        with suppress(MalgwiError), write_atomically(path, durable=False) as temporary_path:
            temporary_path.write_bytes(hashlib.sha256(key + payload).digest() + payload)

    def _locate_entry(self, signature: Any, codegen: Any) -> tuple[Path, bytes]:
        """Return the entry's path, and its key: a digest of every input that determines the machine code."""
        overload_digest = _compute_digest(signature, codegen.magic_tuple())
        key = _compute_digest(
            overload_digest,
            self._dispatcher,
            self._impl.locator.get_source_stamp(),
            tuple(library.__version__ for library in _LIBRARIES),
            tuple(repr(getattr(config, name)) for name in _NUMBA_SETTINGS),
        )
        return Path(self.cache_path, f"{self._impl.filename_base}.{overload_digest.hex()[:16]}.nbc"), key


def _compute_digest(*values: object) -> bytes:
    return hashlib.sha256(repr(list(_describe_value(values, set()))).encode()).digest()


def _describe_value(value: Any, visited: set[FunctionType]) -> Iterator[object]:
    """Yield what Numba compiles in from `value`, as objects whose `repr` is the same in every process."""
    yield type(value).__qualname__
    match value:
        case None | int() | float() | complex() | str() | bytes() | slice() | np.dtype() | Enum():
            yield value
        case np.ndarray() | np.generic():
            yield value.dtype, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
        case tuple():
            yield len(value), getattr(value, "_fields", None)
            for element in value:
                yield from _describe_value(element, visited)
        case containers.BaseNamedTuple():  # the name of this Numba type omits the fields
            yield from _describe_value((value.instance_class, tuple(value)), visited)
        case containers.BaseTuple():
            yield from _describe_value(tuple(value), visited)
        case types.Type():
            yield value.name
        case EnumType():
            yield list(value)
        case type():
            yield value.__module__, value.__qualname__, getattr(value, "_fields", None)
            yield from _describe_value(tuple(getattr(value, "_field_defaults", {}).values()), visited)
        case Dispatcher():
            options = value.targetoptions | value.locals
            yield {name: sorted(option) if isinstance(option, set) else option for name, option in options.items()}
            yield from _describe_value(value.py_func, visited)
        case _Intrinsic():
            yield from _describe_intrinsic(value.__wrapped__)
        case FunctionType() if value not in visited:
            visited.add(value)
            yield from _describe_function(value, visited)
        case _ if callable(value) or isinstance(value, ModuleType):
            yield getattr(value, "__name__", None)


def _describe_intrinsic(definition: FunctionType) -> Iterator[object]:
    """An intrinsic's code generator can use anything in its module: yield the source, and numbers such as `LANES`."""
    yield definition.__qualname__, _hash_file(definition.__code__.co_filename)
    yield {name: value for name, value in definition.__globals__.items() if isinstance(value, int | float | np.number)}


def _describe_function(function: FunctionType, visited: set[FunctionType]) -> Iterator[object]:
    closure_values = tuple(cell.cell_contents for cell in function.__closure__ or ())
    yield from _describe_value((function.__defaults__, closure_values), visited)
    for code in _iter_code_objects(function.__code__):
        yield code.co_code, code.co_names, code.co_varnames
        constants = tuple(constant for constant in code.co_consts if not isinstance(constant, CodeType))
        yield [sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant for constant in constants]
        yield from _describe_value(tuple(_iter_globals(function.__globals__, code.co_names)), visited)


def _iter_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_code_objects(constant)


def _iter_globals(namespace: dict[str, Any], names: tuple[str, ...]) -> Iterator[object]:
    """The values of `names` in `namespace` and, for `module.CONSTANT`, in the modules among those values."""
    for name in names:
        if name in namespace:
            yield (value := namespace[name])
            if isinstance(value, ModuleType) and value not in _LIBRARIES:
                yield from _iter_globals(vars(value), tuple(other for other in names if other != name))


@cache
def _hash_file(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()
