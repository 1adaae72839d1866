"""Matrix multiplication with int8 weights, int16 activations and int32 accumulators.

The weights take a quarter of the memory traffic of float32, which bounds an autoregressive decoder. On x86, the inner
loop compiles to `pmaddwd`, which has twice the products of a float32 multiply-add.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from malgwi.core.types import Floats, Ints, Longs
from malgwi.numerics.jit import kernel
from malgwi.numerics.packed_matmul import CACHED_FLOATS, TILE_ROWS
from malgwi.numerics.simd import LANES

MAX_WEIGHT, MAX_ACTIVATION, MAX_SUM = 2**7 - 1, 2**15 - 1, 2**31 - 1
MIN_MAGNITUDE = np.float32(1e-20)  # keeps the scale of an all-zero row or column finite


class QuantizedMatrix(NamedTuple):
    """A replacement for `PackedMatrix`, with one scale for each column. `input_dim` must be even."""

    panels: NDArray[np.int8]  # (panels, input_dim / 2, LANES, 2) pairs of consecutive rows; zero-padded columns
    scales: Floats  # (panels, LANES)
    output_dim: int

    @classmethod
    def from_matrix(cls, matrix: Floats) -> QuantizedMatrix:
        """Quantize `matrix`, of shape (input_dim, output_dim)."""
        input_dim, output_dim = matrix.shape
        panels = np.zeros((-(-output_dim // LANES), input_dim // 2, LANES, 2), np.int8)
        scales = np.zeros((len(panels), LANES), np.float32)
        for panel, panel_scales, start in zip(panels, scales, range(0, output_dim, LANES), strict=True):
            columns = matrix[:, start : start + LANES].T
            column_scales = np.maximum(np.abs(columns).max(axis=1), MIN_MAGNITUDE) / MAX_WEIGHT
            pairs = np.rint(columns / column_scales[:, None]).reshape(len(columns), -1, 2)
            panel[:, : len(columns)], panel_scales[: len(columns)] = pairs.swapaxes(0, 1), column_scales
        return cls(panels, scales, output_dim)

    def to_matrix(self) -> Floats:
        return self.get_columns(np.arange(self.output_dim)).T

    def get_columns(self, indices: Longs) -> Floats:
        """The dequantized columns `indices`, with shape (len(indices), input_dim)."""
        panel_indices, lanes = np.divmod(indices, LANES)
        weights = self.panels[panel_indices, :, lanes].reshape(len(indices), -1)
        columns: Floats = weights * self.scales[panel_indices, lanes, None]
        return columns

    def multiply_rows(self, rows: Floats) -> Floats:
        """`rows @ matrix`. Each row is quantized with its own scale."""
        input_dim = 2 * self.panels.shape[1]
        assert rows.shape[1] == input_dim
        activations, row_scales = np.empty(rows.shape, np.int16), np.empty(len(rows), np.float32)
        max_activation = min(MAX_ACTIVATION, MAX_SUM // (MAX_WEIGHT * input_dim))  # so that no sum can overflow
        _quantize_rows(np.ascontiguousarray(rows, np.float32), max_activation, activations, row_scales)
        products = np.empty((len(rows), self.scales.size), np.float32)
        block_rows = TILE_ROWS * max(8, CACHED_FLOATS // (TILE_ROWS * input_dim))
        _multiply_panels(activations.view(np.int32), row_scales, self.panels, self.scales, block_rows, products)
        return np.ascontiguousarray(products[:, : self.output_dim])


@kernel
def _quantize_rows(rows: Floats, max_activation: int, activations: NDArray[np.int16], row_scales: Floats) -> None:
    for row_index in range(len(rows)):
        row, quantized, max_bits = rows[row_index], activations[row_index], np.int32(0)
        for i in range(len(row)):  # magnitudes have the order of their bit patterns, and an integer maximum vectorizes
            max_bits = max(max_bits, np.int32(np.float32(row[i]).view(np.int32) & 0x7FFFFFFF))
        magnitude = max(np.int32(max_bits).view(np.float32), MIN_MAGNITUDE)
        factor = np.float32(max_activation) / magnitude
        for i in range(len(row)):
            quantized[i] = np.int32(np.rint(row[i] * factor))
        row_scales[row_index] = np.float32(1) / factor


@kernel
def _multiply_panels(
    pairs: Ints, row_scales: Floats, panels: NDArray[np.int8], scales: Floats, block_rows: int, products: Floats
) -> None:
    """Each element of `pairs` holds two consecutive int16 activations."""
    for start in range(0, len(pairs), block_rows):
        stop = min(start + block_rows, len(pairs))
        for panel_index in range(len(panels)):
            panel, panel_scales, row, column = panels[panel_index], scales[panel_index], start, panel_index * LANES
            while row + TILE_ROWS <= stop:
                _multiply_tile(pairs[row:], row_scales[row:], panel, panel_scales, products[row:], column, TILE_ROWS)
                row += TILE_ROWS
            while row + 2 <= stop:
                _multiply_tile(pairs[row:], row_scales[row:], panel, panel_scales, products[row:], column, 2)
                row += 2
            if row < stop:
                _multiply_tile(pairs[row:], row_scales[row:], panel, panel_scales, products[row:], column, 1)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _multiply_tile(
    _: Any, pairs: Any, row_scales: Any, panel: Any, scales: Any, products: Any, column: Any, row_count: Any
) -> Any:
    """Multiply the first `row_count` rows, a compile-time constant, by `panel`. Writes LANES columns from `column`."""
    if not isinstance(row_count, types.IntegerLiteral):
        return None

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = [context.make_array(signature.args[index])(context, builder, values[index]) for index in range(5)]
        _emit_tile(builder, arrays, values[5], row_count.literal_value)
        return context.get_dummy_value()

    return types.none(pairs, row_scales, panel, scales, products, column, row_count), generate_code


def _emit_tile(builder: Any, arrays: list[Any], column: Any, row_count: int) -> None:
    """Emit portable LLVM IR. The x86 backend matches its widening multiply and pairwise sum to `pmaddwd`."""
    pairs, row_scales, panel, scales, products = arrays
    int32 = ir.IntType(32)
    sums_type, floats_type = ir.VectorType(int32, LANES), ir.VectorType(ir.FloatType(), LANES)
    int8_type, int16_type, int32_type = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (8, 16, 32))

    def get_element_pointer(array: Any, row: int, offset: Any) -> Any:
        row_length = builder.extract_value(array.shape, 1)
        return builder.gep(array.data, [builder.add(builder.mul(row_length, row_length.type(row)), offset)])

    def broadcast_value(value: Any, vector_type: Any) -> Any:
        first_lane = builder.insert_element(vector_type(None), value, int32(0))
        return builder.shuffle_vector(first_lane, first_lane, sums_type(None))

    sums = [cgutils.alloca_once_value(builder, sums_type(None)) for _ in range(row_count)]
    with cgutils.for_range(builder, builder.extract_value(pairs.shape, 1)) as loop:
        weights_pointer = builder.gep(builder.bitcast(panel.data, int8_type.as_pointer()), [loop.index])
        weights = builder.sext(builder.load(weights_pointer, align=1), int32_type)
        for row, row_sums in enumerate(sums):
            pair = broadcast_value(builder.load(get_element_pointer(pairs, row, loop.index)), sums_type)
            terms = builder.mul(builder.sext(builder.bitcast(pair, int16_type), int32_type), weights)
            even, odd = (
                builder.shuffle_vector(terms, terms, sums_type(list(range(parity, 2 * LANES, 2)))) for parity in (0, 1)
            )
            builder.store(builder.add(builder.load(row_sums), builder.add(even, odd)), row_sums)
    column_scales = builder.load(builder.bitcast(scales.data, floats_type.as_pointer()), align=4)
    for row, row_sums in enumerate(sums):
        row_scale = broadcast_value(builder.load(builder.gep(row_scales.data, [int32(row)])), floats_type)
        scaled = builder.fmul(
            builder.fmul(builder.sitofp(builder.load(row_sums), floats_type), column_scales), row_scale
        )
        target = builder.bitcast(get_element_pointer(products, row, column), floats_type.as_pointer())
        builder.store(scaled, target, align=4)
