"""A symmetric float32 matrix that stores about half of its elements.

It is cut into square blocks of `VECTOR_WIDTH`. Each row is stored from its diagonal block on,
cyclically, through half of the other blocks. The rest are the transposes of stored ones.
"""

import numpy as np
from numpy.typing import NDArray

from engine.jit.arithmetic import fill_array
from engine.jit.decorators import Floats, jit_hot_loop, jit_leaf
from engine.jit.simd import (
    VECTOR_WIDTH,
    broadcast_scalar,
    load_vector,
    multiply_add,
    reduce_sums,
    store_vector,
)


def _list_columns(size: int) -> NDArray[np.intp]:
    width = min((size // VECTOR_WIDTH // 2 + 1) * VECTOR_WIDTH, size)
    return (np.arange(size)[:, None] // VECTOR_WIDTH * VECTOR_WIDTH + np.arange(width)) % max(
        size, 1
    )


def pack_matrix(full: Floats) -> Floats:
    """Return the stored form of `full`, whose size is a multiple of `VECTOR_WIDTH`."""
    return np.take_along_axis(full, _list_columns(len(full)), 1)


def unpack_matrix(matrix: Floats) -> Floats:
    """Return the full form of the stored `matrix`."""
    full = np.zeros((size := len(matrix), size), np.float32)
    for view in (full.T, full):
        np.put_along_axis(view, _list_columns(size), matrix, 1)
    return full


@jit_leaf
def get_column(matrix: Floats, row: int, offset: int) -> int:
    """Return the column of the element that is stored at `offset` in `row` of `matrix`."""
    column = row - row % VECTOR_WIDTH + offset
    return column - len(matrix) if column >= len(matrix) else column


@jit_hot_loop
def multiply_symmetric(matrix: Floats, vector: Floats, products: Floats) -> None:
    """Write to `products` the stored `matrix` times `vector`."""
    size, width = matrix.shape
    fill_array(products, 0.0)
    for row in range(0, size, VECTOR_WIDTH):
        a = b = c = d = e = f = g = h = broadcast_scalar(0)
        rows = matrix[row]  # It stands for all the rows of the block.
        for offset in range(0, width, VECTOR_WIDTH):
            column = get_column(matrix, row, offset)
            factor = load_vector(vector, column)
            a = multiply_add(a, load_vector(rows, offset), factor)
            b = multiply_add(b, load_vector(rows, offset + width), factor)
            c = multiply_add(c, load_vector(rows, offset + 2 * width), factor)
            d = multiply_add(d, load_vector(rows, offset + 3 * width), factor)
            e = multiply_add(e, load_vector(rows, offset + 4 * width), factor)
            f = multiply_add(f, load_vector(rows, offset + 5 * width), factor)
            g = multiply_add(g, load_vector(rows, offset + 6 * width), factor)
            h = multiply_add(h, load_vector(rows, offset + 7 * width), factor)
            if 0 < 2 * offset < size:  # The transpose of this block is not stored.
                total = load_vector(products, column)
                for index in range(VECTOR_WIDTH):
                    weight = broadcast_scalar(vector[np.uint64(row + index)])
                    total = multiply_add(total, load_vector(rows, offset + index * width), weight)
                store_vector(products, column, total)
        sums = reduce_sums((a, b, c, d, e, f, g, h))
        store_vector(
            products, row, multiply_add(load_vector(products, row), sums, broadcast_scalar(1))
        )


@jit_hot_loop
def subtract_outer_square(matrix: Floats, vector: Floats) -> None:
    """Subtract from the stored `matrix` the outer product of `vector` with itself."""
    size, width = matrix.shape
    for row in range(0, size, VECTOR_WIDTH):
        rows, factors = matrix[row], vector[row:]
        a, b, c, d = -factors[0], -factors[1], -factors[2], -factors[3]
        e, f, g, h = -factors[4], -factors[5], -factors[6], -factors[7]
        for offset in range(0, width, VECTOR_WIDTH):
            values = load_vector(vector, get_column(matrix, row, offset))
            for index, factor in enumerate((a, b, c, d, e, f, g, h)):
                start = offset + index * width
                old = load_vector(rows, start)
                store_vector(rows, start, multiply_add(old, values, broadcast_scalar(factor)))
