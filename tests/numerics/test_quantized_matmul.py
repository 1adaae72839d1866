import numpy as np
import pytest

from malgwi.numerics.quantized_matmul import QuantizedMatrix


@pytest.mark.parametrize("row_count", [0, 1, 2, 5, 6, 7, 55])
@pytest.mark.parametrize("shape", [(2, 4), (66, 33), (3000, 16)])
def test_product_matches_numpy_on_dequantized_weights(row_count, shape):
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(row_count, shape[0])), rng.normal(size=shape).astype(np.float32)
    matrix = QuantizedMatrix.from_matrix(weights)
    assert (np.abs(matrix.to_matrix() - weights) <= np.abs(weights).max(axis=0) / 253).all()
    np.testing.assert_allclose(matrix.multiply_rows(np.float32(rows)), rows @ matrix.to_matrix(), atol=0.05)


def test_largest_sum_does_not_overflow():
    matrix = QuantizedMatrix.from_matrix(np.ones((5120, 3), np.float32))
    rows = np.float32([[1], [-1], [0]]).repeat(5120, axis=1)
    np.testing.assert_allclose(matrix.multiply_rows(rows)[:, 0], [5120, -5120, 0], rtol=1e-5)


def test_small_row_keeps_its_precision_beside_a_large_one():
    rng = np.random.default_rng(0)
    row, matrix = np.float32(rng.normal(size=300)), QuantizedMatrix.from_matrix(rng.normal(size=(300, 70)))
    products = matrix.multiply_rows(np.stack([row, row * 2**20]))
    np.testing.assert_allclose(products[0], row @ matrix.to_matrix(), atol=0.01)
