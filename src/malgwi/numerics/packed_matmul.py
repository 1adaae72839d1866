"""Matrix multiplication with prepacked weights.

BLAS repacks a matrix on every call. For the few rows of a streaming chunk, that costs more than the arithmetic.
"""

from typing import NamedTuple

import numpy as np

from malgwi.core.types import Floats, Halves, Longs
from malgwi.numerics.jit import inlined, kernel
from malgwi.numerics.simd import LANES, allocate_vectors, broadcast_scalar, load_vector, store_vector

TILE_ROWS = 6  # their accumulators fill the registers
CACHED_FLOATS = 100_000  # size of a row block that is multiplied by every panel; fits in the L2 cache


class PackedMatrix(NamedTuple):
    panels: Floats  # (panels, input_dim, LANES) LANES columns each; the last panel is zero-padded
    output_dim: int

    @classmethod
    def from_matrix(cls, matrix: Floats | Halves) -> PackedMatrix:
        """Pack `matrix`, of shape (input_dim, output_dim)."""
        input_dim, output_dim = matrix.shape
        panels = allocate_vectors(-(-output_dim // LANES) * input_dim).reshape(-1, input_dim, LANES)
        panels[-1] = 0
        for panel, start in zip(panels, range(0, output_dim, LANES), strict=True):
            panel[:, : output_dim - start] = matrix[:, start : start + LANES]
        return cls(panels, output_dim)

    def to_matrix(self) -> Floats:
        return np.hstack(list(self.panels))[:, : self.output_dim]

    def get_columns(self, indices: Longs) -> Floats:
        """The columns `indices`, with shape (len(indices), input_dim)."""
        return self.panels[indices // LANES, :, indices % LANES]

    def multiply_rows(self, rows: Floats) -> Floats:
        """`rows @ matrix`. Each row's result is bit-identical regardless of the other rows."""
        panel_count, input_dim, _ = self.panels.shape
        assert rows.shape[1] == input_dim
        products = np.empty((len(rows), panel_count * LANES), np.float32)
        block_rows = TILE_ROWS * max(8, CACHED_FLOATS // (TILE_ROWS * input_dim))
        _multiply_panels(np.ascontiguousarray(rows, np.float32), self.panels, block_rows, products)
        return np.ascontiguousarray(products[:, : self.output_dim])


@kernel
def _multiply_panels(rows: Floats, panels: Floats, block_rows: int, products: Floats) -> None:
    for start in range(0, len(rows), block_rows):
        for panel_index in range(len(panels)):
            for tile_start in range(start, min(start + block_rows, len(rows)), TILE_ROWS):
                _multiply_tile(rows[tile_start:], panels[panel_index], panel_index, products[tile_start:])


@inlined
def _multiply_tile(rows: Floats, weights: Floats, panel_index: int, products: Floats) -> None:
    """Multiply `TILE_ROWS` rows by one panel. With fewer rows, the last is repeated."""
    last_row = len(rows) - 1
    r1, r2, r3, r4, r5 = min(1, last_row), min(2, last_row), min(3, last_row), min(4, last_row), min(5, last_row)
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = broadcast_scalar(0)
    for i in range(len(weights)):
        vector = load_vector(weights, i)
        sum0, sum1, sum2 = sum0 + rows[0][i] * vector, sum1 + rows[r1][i] * vector, sum2 + rows[r2][i] * vector
        sum3, sum4, sum5 = sum3 + rows[r3][i] * vector, sum4 + rows[r4][i] * vector, sum5 + rows[r5][i] * vector
    store_vector(products[0], panel_index, sum0)
    store_vector(products[r1], panel_index, sum1)
    store_vector(products[r2], panel_index, sum2)
    store_vector(products[r3], panel_index, sum3)
    store_vector(products[r4], panel_index, sum4)
    store_vector(products[r5], panel_index, sum5)
