import numpy as np
import pytest

from malgwi.numerics.packed_matmul import PackedMatrix


@pytest.mark.parametrize("row_count", [0, 1, 5, 6, 7, 55])
@pytest.mark.parametrize("shape", [(1, 4), (67, 33), (256, 320), (3000, 16)])
def test_product_matches_numpy(row_count, shape):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(row_count, shape[0])), rng.normal(size=shape).astype(np.float32)
    np.testing.assert_allclose(PackedMatrix.from_matrix(right).multiply_rows(np.float32(left)), left @ right, atol=1e-3)
    np.testing.assert_array_equal(PackedMatrix.from_matrix(right).to_matrix(), right)


def test_row_result_is_independent_of_other_rows():
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(20, 300)).astype(np.float32), PackedMatrix.from_matrix(rng.normal(size=(300, 70)))
    np.testing.assert_array_equal(
        np.vstack([weights.multiply_rows(row[None]) for row in rows]), weights.multiply_rows(rows)
    )
