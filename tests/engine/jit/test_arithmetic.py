import numpy as np
import pytest

from engine.jit.arithmetic import add_outer_product, add_scaled, dot_product, multiply_matrix_vector

GUARD = 16


def generate_numbers(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(("height", "width"), [(1, 8), (3, 16), (4, 8), (7, 56), (24, 64)])
def test_loops_over_lanes_agree_with_numpy_and_stay_inside_their_rows(height, width):
    matrix, vector, factors = (
        generate_numbers(height, width),
        generate_numbers(width),
        generate_numbers(height),
    )
    rows = np.append(matrix, np.full(GUARD, np.nan, np.float32))
    products = np.empty(height, np.float32)

    multiply_matrix_vector(rows, vector, products)
    assert products == pytest.approx(matrix @ vector, abs=1e-4)
    assert dot_product(vector, rows) == products[0]

    rows[-GUARD:] = 7
    add_outer_product(rows, factors, vector, -1.0)
    assert rows[:-GUARD] == pytest.approx((matrix - np.outer(factors, vector)).ravel(), abs=1e-5)
    before = rows[-width - GUARD : -GUARD].copy()
    add_scaled(rows[-width - GUARD : -GUARD], vector, 0.5)
    assert rows[-width - GUARD : -GUARD] == pytest.approx(before + vector / 2, abs=1e-5)
    assert (rows[-GUARD:] == 7).all()


def test_a_symmetric_matrix_stays_exactly_so():
    matrix, gain = np.eye(56, dtype=np.float32), generate_numbers(56)
    for _ in range(3):
        add_outer_product(matrix.reshape(-1), gain, gain, -1.0)
    assert (matrix == matrix.T).all()


def test_double_precision_is_rejected_rather_than_misread():
    with pytest.raises(TypeError, match="contiguous float32"):
        dot_product(np.ones(8), np.ones(8))
