"""Scalar and vector arithmetic for compiled code."""

import numpy as np

from engine.jit.decorators import Floats, Record, define_record, jit_kernel, jit_leaf
from engine.jit.simd import (
    VECTOR_WIDTH,
    broadcast_scalar,
    load_vector,
    multiply_add,
    reduce_sum,
    reduce_sums,
    store_vector,
)

RANDOM = define_record(state="u8")


@jit_kernel
def sample_uniform(random: Record) -> float:
    """Return the next number in [0, 1) from `random`, a SplitMix64 generator."""
    random.state += np.uint64(0x9E3779B97F4A7C15)
    bits = random.state
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@jit_kernel
def clip(value: float, limit: float) -> float:
    """Return `value` limited to [-`limit`, `limit`]."""
    return min(max(value, -limit), limit)


@jit_leaf
def select_min(left: np.float32, right: np.float32) -> np.float32:
    """Return the smaller of `left` and `right`. Unlike `min`, this is one vector instruction."""
    return left if left < right else right


@jit_leaf
def clip_single(value: np.float32, limit: np.float32) -> np.float32:
    """Like `clip` on `value` and `limit`, for vectorized loops in single precision."""
    return -select_min(-select_min(value, limit), limit)


@jit_kernel
def compute_ewma_weight(count: int, min_weight: float) -> float:
    """Return the weight of value number `count`: 1 / `count`, but at least `min_weight`."""
    if count * min_weight > 2:  # The usual case needs no division.
        return min_weight
    return max(1.0 / count, min_weight)


@jit_leaf
def dot_product(left: Floats, right: Floats) -> float:
    """Multiply `left` and `right`: float32 rows padded to whole vectors, as in the next three."""
    total = broadcast_scalar(0)
    for offset in range(0, len(left), VECTOR_WIDTH):
        total = multiply_add(total, load_vector(left, offset), load_vector(right, offset))
    return reduce_sum(total)  # type: ignore[no-any-return]


@jit_kernel
def multiply_matrix_vector(rows: Floats, vector: Floats, products: Floats) -> None:
    """Write to `products` the row-major matrix `rows` times `vector`."""
    size, grouped_count = len(vector), len(products) // VECTOR_WIDTH * VECTOR_WIDTH
    # Eight independent sums hide the latency of the multiply-add, and share one reduction.
    for row in range(0, grouped_count, VECTOR_WIDTH):
        a = b = c = d = e = f = g = h = broadcast_scalar(0)
        for offset in range(0, size, VECTOR_WIDTH):
            factor, start = load_vector(vector, offset), row * size + offset
            a = multiply_add(a, load_vector(rows, start), factor)
            b = multiply_add(b, load_vector(rows, start + size), factor)
            c = multiply_add(c, load_vector(rows, start + 2 * size), factor)
            d = multiply_add(d, load_vector(rows, start + 3 * size), factor)
            e = multiply_add(e, load_vector(rows, start + 4 * size), factor)
            f = multiply_add(f, load_vector(rows, start + 5 * size), factor)
            g = multiply_add(g, load_vector(rows, start + 6 * size), factor)
            h = multiply_add(h, load_vector(rows, start + 7 * size), factor)
        store_vector(products, row, reduce_sums((a, b, c, d, e, f, g, h)))
    for row in range(grouped_count, len(products)):
        products[row] = dot_product(vector, rows[row * size :])


@jit_leaf
def add_outer_product(rows: Floats, factors: Floats, vector: Floats, scale: float) -> None:
    """To each row of the matrix `rows`, add `vector` times `scale` and its element of `factors`."""
    size = len(vector)
    for offset in range(0, size, VECTOR_WIDTH):
        values = load_vector(vector, offset)
        values = multiply_add(broadcast_scalar(0), values, broadcast_scalar(scale))
        for row in range(len(factors)):
            start, factor = row * size + offset, broadcast_scalar(factors[row])
            store_vector(rows, start, multiply_add(load_vector(rows, start), values, factor))


@jit_leaf
def add_scaled(total: Floats, values: Floats, factor: float) -> None:
    """Add `values` times `factor` to `total`."""
    for offset in range(0, len(total), VECTOR_WIDTH):
        old, addend = load_vector(total, offset), load_vector(values, offset)
        store_vector(total, offset, multiply_add(old, addend, broadcast_scalar(factor)))


@jit_leaf
def copy_array(target: Floats, source: Floats) -> None:
    """Copy `source` to the start of `target`."""
    for index in range(len(source)):
        target[index] = source[index]


@jit_leaf
def fill_array(values: Floats, value: float) -> None:
    """Set each element of `values` to `value`."""
    for index in range(len(values)):
        values[index] = value


@jit_kernel
def argmax(values: Floats) -> int:
    """Return the index of the first maximum of `values`."""
    best = 0
    for index in range(len(values)):
        if values[index] > values[best]:
            best = index
    return best


@jit_kernel
def push_front(values: Floats, newest: float) -> None:
    """Insert `newest` at the start of `values`, and drop the last element."""
    for index in range(len(values) - 1, 0, -1):
        values[index] = values[index - 1]
    values[0] = newest


@jit_kernel
def select_kth_smallest(values: Floats, rank: int) -> float:
    """Return the element at `rank` in sorted `values`. It takes quadratic time."""
    best = np.inf
    for candidate in values:
        count = 0
        for other in values:
            count += other <= candidate
        if count > rank:
            best = min(best, candidate)
    return best
