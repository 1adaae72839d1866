"""Ragged arrays, stored as flat values and row splits, as in k2."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from malgwi.core.types import Ints


def lengths_to_row_splits(lengths: ArrayLike) -> Ints:
    """Row splits of shape (row_count + 1,): row i is `values[row_splits[i]:row_splits[i + 1]]`."""
    lengths = np.asarray(lengths)
    row_splits = np.zeros(len(lengths) + 1, np.int32)
    row_splits[1:] = lengths.cumsum()
    return row_splits


def row_splits_to_row_ids(row_splits: Ints) -> Ints:
    """The row index of each element."""
    return np.repeat(np.arange(len(row_splits) - 1, dtype=np.int32), row_splits[1:] - row_splits[:-1])


def gather_rows(row_splits: Ints, row_indices: NDArray[np.integer[Any]]) -> tuple[Ints, Ints]:
    """The flat element indices of the rows `row_indices`, concatenated, and the row splits of that selection."""
    lengths = row_splits[row_indices + 1] - row_splits[row_indices]
    new_row_splits = lengths_to_row_splits(lengths)
    return np.arange(new_row_splits[-1], dtype=np.int32) + np.repeat(
        row_splits[row_indices] - new_row_splits[:-1], lengths
    ), new_row_splits
