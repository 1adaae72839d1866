"""Decorators for Numba kernels, and shared arithmetic helpers."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic
from numpy.typing import NDArray

from malgwi.numerics.kernel_cache import KernelCache

# Sums may be reassociated so that loops vectorize. Infinities keep their IEEE semantics.
_FASTMATH_FLAGS = {"reassoc", "contract", "arcp", "nsz"}
# Kernels fill arrays that their callers allocate. Without reference counting (`_nrt`) they compile faster, and passing
# a tuple of arrays to an inlined function costs nothing.
_JIT_OPTIONS = {
    "nogil": True,
    "fastmath": _FASTMATH_FLAGS,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}

MIN_EXPONENT, LOG2_E = np.float32(-80.0), np.float32(1.442695041)

log = logging.getLogger(__name__)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """JIT-compile `function` on first use, and cache the machine code on disk."""
    compiled: Any = numba.njit(**_JIT_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package directory nor the user's cache directory is writable
        compiled._cache = KernelCache(compiled)
    return cast(Function, compiled)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """JIT-compile a function that is inlined into kernels and cannot be called from Python."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_JIT_OPTIONS)(function))


@intrinsic  # type: ignore[untyped-decorator]
def select_branchless(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Select one of two integers without a branch, for a `condition` that the CPU cannot predict."""

    def generate_code(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        selected = builder.select(*values)
        selected.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selected

    return numba.int64(numba.boolean, numba.int64, numba.int64), generate_code


@inlined
def find_lower_bound(sorted_values: NDArray[Any], value: Any) -> int:
    """Equivalent to `np.searchsorted`, which makes a kernel import `scipy.linalg` on loading (0.1 s)."""
    low, high = 0, len(sorted_values)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sorted_values[middle] < value else (low, middle)
    return low


@inlined
def fast_exp(x: np.float32) -> np.float32:
    """exp(x) for x <= 0, to five significant digits. Unlike the C library's, it vectorizes."""
    log2_value = max(x, MIN_EXPONENT) * LOG2_E
    exponent = np.floor(log2_value)
    return np.float32(
        approximate_exp2(log2_value - exponent) * np.int32((np.int32(exponent) + 127) << 23).view(np.float32)
    )


@inlined
def approximate_exp2(fraction: Any) -> Any:
    """Polynomial approximation of 2 ** `fraction`, for a scalar or SIMD vector in [0, 1]."""
    power = np.float32(0.0135341679) * fraction + np.float32(0.0520114606)
    power = power * fraction + np.float32(0.2414427569)
    power = power * fraction + np.float32(0.6930038345)
    return power * fraction + np.float32(1.0000025934)


def grow_array[Element: np.generic](array: NDArray[Element], size: int) -> NDArray[Element]:
    """An array of length `size` that starts with `array`.

    The rest is uninitialized and uses no memory until written.
    """
    grown = np.empty(size, array.dtype)
    grown[: len(array)] = array
    return grown


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Logs one message when a kernel is not cached and must be compiled."""

    is_logged = False

    def on_start(self, compile_event: Any) -> None:
        if not self.is_logged and str(compile_event.data["dispatcher"].py_func.__module__).startswith("malgwi."):
            self.is_logged = True
            log.info("Compiling for this processor. It takes some seconds, the first time only.")

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
