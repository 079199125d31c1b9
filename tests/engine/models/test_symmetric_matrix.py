import numpy as np
import pytest

from engine.models.symmetric_matrix import (
    multiply_symmetric,
    pack_matrix,
    subtract_outer_square,
    unpack_matrix,
)


@pytest.mark.parametrize("size", range(8, 65, 8))
def test_the_stored_form_computes_like_the_full_matrix(size):
    random = np.random.default_rng(size)
    full, vector = (
        random.normal(size=(size, size)).astype("f4"),
        random.normal(size=size).astype("f4"),
    )
    full += full.T.copy()
    matrix, products = pack_matrix(full), np.empty_like(vector)
    assert matrix.size <= size * (size // 2 + 8)
    multiply_symmetric(matrix, vector, products)
    np.testing.assert_allclose(products, full @ vector, atol=1e-4)
    subtract_outer_square(matrix, vector)
    np.testing.assert_allclose(unpack_matrix(matrix), full - np.outer(vector, vector), atol=1e-5)
    assert np.array_equal(unpack_matrix(matrix), unpack_matrix(matrix).T)
