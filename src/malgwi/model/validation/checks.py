"""Validation primitives."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from malgwi.core.types import Ints
from malgwi.model.serialization import ModelValidationError

MAX_MAGNITUDE = 1e5  # of any parameter
Shape = tuple[int | None, ...]  # None matches any nonzero size


def require(condition: object, component: str) -> None:
    if not condition:
        raise ModelValidationError(f"validation failed for {component}")


def check_array(
    array: NDArray[Any],
    shape: Shape,
    component: str,
    min_value: float = -MAX_MAGNITUDE,
    max_value: float = MAX_MAGNITUDE,
) -> None:
    """Raises ModelValidationError unless `array` has `shape` and all its values are from `min_value` to `max_value`."""
    size_matches = (
        size > 0 if expected is None else size == expected for size, expected in zip(array.shape, shape, strict=False)
    )
    if array.ndim != len(shape) or not all(size_matches):
        raise ModelValidationError(f"an array of {component} has the wrong shape")
    if not array.size:
        return
    # NumPy compares float16 slowly. Without the sign bit, the bit patterns have the same order.
    if array.dtype == np.float16:
        high = float((array.view(np.uint16) & 0x7FFF).max().view(np.float16))
        low = -high
    else:
        low, high = float(array.min()), float(array.max())
    if not min_value <= low <= high <= max_value:
        raise ModelValidationError(f"a number in {component} is out of range")


def check_row_splits(row_splits: Ints, row_count: int, component: str) -> Ints:
    """Checks that `row_splits` describes `row_count` non-empty rows, and returns their lengths."""
    check_array(row_splits, (row_count + 1,), component, 0, 2**31)
    lengths = np.diff(row_splits)
    require(row_splits[0] == 0 and (lengths > 0).all(), component)
    return lengths
